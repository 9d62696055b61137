"""Boots a root in QEMU, with a stand-in card that NVIDIA's real module binds to but cannot compute on."""

import re
import socket
import struct
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from provision.testbed import access
from provision.testbed.root import remove, run
from support.machines import Machine

QEMU = Path("/usr/bin/qemu-system-x86_64")
FIRMWARE = "/usr/share/OVMF"
KERNEL_OPTIONS = "root=/dev/vda rw console=ttyS0 quiet mitigations=off"
# What secure_boot=True needs in the root.
BOOT_LOADERS = "cd /srv; apt-get download shim-signed shim-helpers-amd64-signed grub-efi-amd64-signed"
TESLA_T4, TU104_CHIP, CLASS_3D = 0x1EB8, 0x164000A1, 0x0302


def _only(matches):
    found = list(matches)
    if len(found) != 1:
        pytest.skip(
            "the stand-in card is a patch for Debian 12's build of QEMU 7.2, and does not fit this one"
        )
    return found[0]


def qemu_with_card(folder):
    """A private copy of QEMU whose teaching device, edu, answers as a Tesla T4."""
    image = bytearray(QEMU.read_bytes())
    identity = _only(m.start() for m in re.finditer(re.escape(struct.pack("<HH", 0x1234, 0x11E8)), image))
    # The function that loads those ids sets the device's class, 0xff, just after.
    loads = re.finditer(rb"\x8b\x15(?=(....))", image, re.DOTALL)
    load = _only(m.end() for m in loads if m.end() + 4 + struct.unpack("<i", m[1])[0] == identity)
    device_class = load + _only(
        m.start(1) for m in re.finditer(rb"\xba(\xff\0\0\0)", image[load : load + 80])
    )
    # Its register read is the function that holds edu's version number; a table points at its start.
    version = _only(m.start() for m in re.finditer(rb"[\xb8-\xbf]\xed\0\0\x01", image))
    read = max(a for a in range(version // 16 * 16 - 496, version + 1, 16) if struct.pack("<Q", a) in image)
    image[identity : identity + 4] = struct.pack("<HH", 0x10DE, TESLA_T4)
    image[device_class : device_class + 2] = struct.pack("<H", CLASS_3D)
    image[read : read + 6] = struct.pack("<BIB", 0xB8, TU104_CHIP, 0xC3)  # return the chip's id
    program = folder / "bin" / QEMU.name
    program.parent.mkdir()
    program.write_bytes(image)
    program.chmod(0o755)
    for shared in ("lib", "share"):
        (folder / shared).symlink_to(f"/usr/{shared}")
    return program


def _directly(root, folder):
    for part in ("vmlinuz", "initrd.img"):
        (folder / part).write_bytes(next(root.glob(f"boot/{part}-*")).read_bytes())
    return ["-kernel", folder / "vmlinuz", "-initrd", folder / "initrd.img", "-append", KERNEL_OPTIONS]


def _through_shim(root, folder):
    """Debian's signed boot loaders on a second disk, under a firmware that trusts Microsoft's keys."""
    (folder / "grub.cfg").write_text(
        f"search --file --set=root /etc/debian_version\nlinux /vmlinuz {KERNEL_OPTIONS}\ninitrd "
        "/initrd.img\nboot\n"
    )
    script = f"""
        cd {folder}; cp {FIRMWARE}/OVMF_VARS_4M.ms.fd variables.fd
        for package in {root}/srv/*.deb; do dpkg-deb -x $package signed; done
        mkfs.vfat -C esp.img 16384; mmd -i esp.img ::EFI ::EFI/BOOT ::EFI/debian
        mcopy -i esp.img signed/usr/lib/shim/shimx64.efi.signed ::EFI/BOOT/BOOTX64.EFI
        mcopy -i esp.img signed/usr/lib/shim/mmx64.efi.signed ::EFI/BOOT/mmx64.efi
        mcopy -i esp.img signed/usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed ::EFI/BOOT/grubx64.efi
        mcopy -i esp.img grub.cfg ::EFI/debian/; mcopy -i esp.img grub.cfg ::EFI/BOOT/"""
    run(["sh", "-ec", script])
    return [
        *("-machine", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"),
        *("-drive", f"if=pflash,format=raw,readonly=on,file={FIRMWARE}/OVMF_CODE_4M.ms.fd"),
        *("-drive", f"if=pflash,format=raw,file={folder}/variables.fd"),
        *("-drive", f"file={folder}/esp.img,format=raw,if=none,id=esp,snapshot=on"),
        *("-device", "virtio-blk-pci,drive=esp,bootindex=0"),
    ]


@contextmanager
def virtual_machine(base, folder, prepare="", secure_boot=False):
    """`prepare` is a script to run in the root before it boots."""
    root, disk, port = folder / "root", folder / "disk.raw", access.free_port()
    run(["cp", "-a", base, root])
    connection = access.grant_access(root, folder, port)
    bootable = f"""
        printf '[Match]\\nName=en* eth*\\n[Network]\\nDHCP=ipv4\\n' >/etc/systemd/network/50-dhcp.network
        systemctl enable systemd-networkd
        echo '/dev/vda / ext4 defaults 0 1' >/etc/fstab
        printf '%s\\n' virtio_pci virtio_blk ext4 crc32c_generic >>/etc/initramfs-tools/modules
        useradd -m -p '*' student
        {prepare}
        update-initramfs -u"""
    run(["chroot", root, "sh", "-ec", bootable])
    run(["mke2fs", "-q", "-t", "ext4", "-d", root, disk, "8G"])
    start = _through_shim(root, folder) if secure_boot else _directly(root, folder)
    remove(root)
    command = [
        *(qemu_with_card(folder), "-machine", "q35", "-accel", "tcg,thread=multi", "-smp", "2", "-m", "2048"),
        *("-display", "none", "-vga", "none", "-serial", "chardev:console", "-device", "edu"),
        *(
            "-chardev",
            f"socket,id=console,path={folder}/console,server=on,wait=off,logfile={folder}/serial.log",
        ),
        *("-drive", f"file={disk},format=raw,if=none,id=root,cache=unsafe,snapshot=on"),
        *("-monitor", f"unix:{folder}/monitor,server=on,wait=off"),
        *("-device", "virtio-blk-pci,drive=root,bootindex=1", "-device", "virtio-rng-pci", *start),
        *("-nic", f"user,model=virtio-net-pci,hostfwd=tcp:127.0.0.1:{port}-:22"),
    ]
    with subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *command], stdin=subprocess.DEVNULL) as qemu:
        try:
            access.await_login(connection, 600, lambda: qemu.poll() is None)
            machine = Machine(connection, folder)
            machine.run("systemctl is-system-running --wait", check=False)
            yield machine
        finally:
            qemu.kill()
            disk.unlink()


def _tell_qemu(machine, command):
    with socket.socket(socket.AF_UNIX) as monitor:
        monitor.settimeout(600)
        monitor.connect(f"{machine.folder}/monitor")
        monitor.sendall(f"{command}\n".encode())
        said = b""
        while said.count(b"(qemu) ") < 2:
            said += monitor.recv(65536) or pytest.fail("the VM has gone")
    assert b"Error" not in said, said


def save_state(machine):
    """Returns a function that takes the VM back to now, which is much quicker than a boot."""
    # QEMU does not save the stand-in card's own PCI settings.
    card = "$(dirname $(grep -l 0x10de /sys/bus/pci/devices/*/vendor))/config"
    machine.run(f"head -c 64 {card} >/run/card")
    _tell_qemu(machine, "savevm saved")

    def restore():
        _tell_qemu(machine, "loadvm saved")
        machine.run(f"cat /run/card >{card}")
        return machine

    return restore


def reboot(machine, dialogue=()):
    """`dialogue` has pairs of what the console shows, and the keys to press then."""
    before = machine.run("cat /proc/sys/kernel/random/boot_id")
    with socket.socket(socket.AF_UNIX) as console:
        console.settimeout(600)
        console.connect(f"{machine.folder}/console")
        machine.run("systemctl reboot", check=False)
        for prompt, keys in dialogue:
            shown = b""
            while prompt.encode() not in shown:
                shown += console.recv(65536) or pytest.fail("the VM has gone")
            # The firmware drops keys that come too early.
            for key in keys:
                time.sleep(1)
                console.sendall(key.encode())
    while True:
        access.await_login(machine.connection, 600, lambda: True)
        if machine.run("cat /proc/sys/kernel/random/boot_id", check=False) not in ("", before):
            machine.run("systemctl is-system-running --wait", check=False)
            return
