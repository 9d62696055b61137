#!/bin/sh
# bare.sh BUNDLE UV_REQUIREMENT SSH...: the controller's half. One connection carries everything.
set -eu
bundle=$1 requirement=$2
shift 2

# A bare Debian has nothing to download uv with.
uv pip install --quiet --only-binary :all: --target "$bundle/uv" "$requirement"
cp "${0%/*}/bare-on-host.sh" "$bundle"
tar -C "$bundle" -cf - settings files uv/bin/uv bare-on-host.sh |
    "$@" 'sudo sh -ec "mkdir /root/bundle; cd /root/bundle; tar -xf -; sh bare-on-host.sh </dev/null"'
