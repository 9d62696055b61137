#!/bin/sh
# Makes a box's root what a cloud image is: no account, key or network until cloud-init has run.
set -eu
export DEBIAN_FRONTEND=noninteractive
apt-get -q -y --no-install-recommends install cloud-init cloud-guest-utils netplan.io fdisk
userdel --remove vagrant
rm -r /etc/sudoers.d/vagrant /etc/systemd/network/50-dhcp.network /etc/systemd/system/ssh.service.d
# Emulated, udev can load it too late: cloud-init then sees no interface, and sets up no network.
echo virtio_net >>/etc/initramfs-tools/modules
update-initramfs -u
