#!/bin/sh
# Lays two Tesla T4s, their modules and their nodes over what a container sees, and hides that it is one.
rm /run/systemd/container
mkdir -p /run/cards/bus/pci/devices
for address in 0000:0a:00.0 0000:0b:00.0; do
    mkdir "/run/cards/bus/pci/devices/$address"
    cd "/run/cards/bus/pci/devices/$address" || exit
    echo 0x10de >vendor && echo 0x1eb8 >device && echo 0x030200 >class && ln -s ../../drivers/nvidia driver
done
mount --bind /run/cards/bus /sys/bus
printf '%s 1 0 - Live 0x0\n' nvidia nvidia_uvm >/run/cards/modules
# Not every kernel has a /proc/modules to mount over.
cat >/usr/local/bin/grep <<'END'
#!/bin/sh
[ "${3-}" != /proc/modules ] || set -- "$1" "$2" /run/cards/modules
exec /usr/bin/grep "$@"
END
chmod 755 /usr/local/bin/grep
for node in nvidia0 nvidia1 nvidiactl nvidia-uvm; do install -m 666 /dev/null "/dev/$node"; done
ldconfig
