#!/bin/sh
# Precedes every script that runs as root.
set -eu
umask 022
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
LC_ALL=C.UTF-8
export PATH LC_ALL
# It would translate the messages that these scripts look for.
unset LANGUAGE
cd /

fail() {
    echo "error: $*" >&2
    exit 1
}

# Decodes standard input. A connection that is cut ends that early, and without any sign.
receive() {
    received=$(cat)
    [ "${#received}" = "$INPUT_LENGTH" ] || fail "what was sent to the host was cut short"
    printf %s "$received" | base64 -d
}

# Makes a folder, and stops if anyone but root could swap what is under it.
own_folder() {
    part=$(readlink -m "$1")
    while [ "$part" != / ]; do
        # The group staff may write under /usr/local on older Debian systems, and is as good as root there.
        if [ -e "$part" ] && [ -n "$(find "$part" -maxdepth 0 \( ! -uid 0 -o -perm -o+w -o -perm -g+w ! -gid 0 ! -gid 50 \))" ]; then
            fail "$part is writable by users other than root, so nothing that root runs may be kept under it"
        fi
        part=$(dirname "$part")
    done
    mkdir -p "$1"
}

# The long steps of a lane run one at a time, so they can share this file.
use_network() { trust_authority "/var/lib/provision/authorities${LANE-}.pem"; }

# download FILE SHA256 TITLE: from URL, going on where an earlier try stopped.
download() {
    is_whole() { [ -f "$1" ] && [ "$(sha256sum <"$1")" = "$2  -" ]; }
    fetch() {
        # On standard input, since the address may hold a password.
        printf 'url = "%s"\n' "$(printf '%s' "$URL" | sed 's/[\\"]/\\&/g')" |
            curl --config - --fail --location --globoff --progress-bar --retry 3 --connect-timeout 30 \
                --speed-limit 1000 --speed-time 120 --output "$@"
    }
    use_network
    if [ -f "$1" ] && ! is_whole "$@"; then fetch "$1" --continue-at - || :; fi
    is_whole "$@" || fetch "$1"
    if ! is_whole "$@"; then
        found=$(sha256sum <"$1")
        rm -f "$1"
        fail "$3 has the SHA-256 ${found%% *}, but the catalog says $2. It was deleted. Check the mirror, and apply again"
    fi
}

# only_confirmed MANAGER PACKAGE...: stops unless REMOVES lists them all.
only_confirmed() {
    manager=$1 && shift
    for package in "$@"; do
        case " $REMOVES " in
        *" $package "*) ;;
        *) fail "$manager would now remove $package, which the confirmed plan did not list" ;;
        esac
    done
}

back_up() {
    own_folder /var/lib/provision/backups
    chmod 700 /var/lib/provision/backups
    cp -p --backup=numbered "$1" "/var/lib/provision/backups/$(printf '%s' "${1#/}" | tr / _)"
}
