#!/bin/sh
# What neither peer has a stock way to read at once: the held packages, and whether a kernel
# lacks its module or has an initramfs from before nouveau was shut out.
apt-mark showhold
for image in /boot/vmlinuz-*; do
    kernel=${image#/boot/vmlinuz-}
    if ! modinfo -k "$kernel" -F version nvidia-current >/dev/null ||
        [ -z "$(find "/boot/initrd.img-$kernel" -newer /etc/modprobe.d/provision-nvidia.conf)" ]; then
        echo stale-kernel
    fi
done
