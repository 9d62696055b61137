#!/bin/sh
# The same installs as provision's, in a row. It plans nothing, checks nothing and reads nothing back.
# shellcheck disable=SC2086
set -eu
umask 022
# shellcheck source=/dev/null
. ./settings
export DEBIAN_FRONTEND=noninteractive

cp -R files/. /

# The packages' triggers would rebuild the initramfs several times.
initramfs=/etc/initramfs-tools/update-initramfs.conf
sed -i 's/^update_initramfs=yes/update_initramfs=no/' "$initramfs"
apt-get -q update
apt-get -q -y --no-install-recommends -o Dpkg::Use-Pty=0 install $PACKAGES
sed -i 's/^update_initramfs=no/update_initramfs=yes/' "$initramfs"
update-initramfs -u -k all

apt-mark hold $HELD
systemctl enable $SERVICES

install -D uv/bin/uv "$UV"
# On the environment's disk, so that uv links files and does not copy them.
export UV_CACHE_DIR=/opt/provision/cache
"$UV" venv --no-project --no-python-downloads --python "$PYTHON" "$ENVIRONMENT"
printf '%s\n' "$REQUIREMENTS" >requirements.txt
"$UV" pip install --compile-bytecode --python "$ENVIRONMENT" -r requirements.txt
