#!/bin/sh
# private-libvirt.sh FOLDER: the first process of new namespaces. Its libvirtd knows nothing of this machine's.
set -eu
cd "$1"
mkdir -p etc lib/images mirror
cp -a /etc/libvirt/. etc/
rm -rf etc/qemu/*.xml etc/qemu/autostart etc/qemu/networks/* etc/storage
printf '%s\n' 'user = "root"' 'group = "root"' 'security_driver = "none"' 'cgroup_controllers = [ ]' \
    'namespaces = [ ]' 'remember_owner = 0' 'stdio_handler = "file"' >>etc/qemu.conf
for folder in /run /var/log/libvirt /var/cache/libvirt; do mount -t tmpfs tmpfs "$folder"; done
mount --bind etc /etc/libvirt
mount --bind lib /var/lib/libvirt
ip link set lo up
python3 -m http.server --directory mirror 8080 &
libvirtd &
wait
