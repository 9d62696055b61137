"""Makes a box of a distribution's cloud image. The image is not changed, so this needs no root."""

import json
import os
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from provision.testbed import TwinError
from provision.testbed.boxes.packing import GIGABYTES, make_key, pack
from provision.testbed.download import Image, download
from provision.testbed.root import run
from provision.transport.vagrant import install_command


def converting_needs(image: Image, provider: str) -> list[str]:
    programs = {"qemu-img": ("qemu-utils", "qemu-img"), "ssh-keygen": ("openssh-client", "openssh")}
    programs |= {"VBoxManage": ("virtualbox", "VirtualBox")} if provider == "virtualbox" else {}
    return [
        f"making a box from a cloud image needs {program}: {install_command(*packages)}"
        for program, packages in programs.items()
        if not image.is_box and not shutil.which(program)
    ]


def convert_image(
    image: Image, provider: str, box: Path, own_script: str | None, announce: Callable[[str], None]
) -> None:
    with tempfile.TemporaryDirectory(prefix="provision-box-", dir=box.absolute().parent) as folder:
        parts = Path(folder)
        announce(f"Downloading {image.file_name}, and comparing its checksum")
        download(image, parts / "image")
        if image.is_box:
            if not (tarfile.is_tarfile(parts / "image") or zipfile.is_zipfile(parts / "image")):
                raise TwinError(f"{image.file_name} is not a Vagrant box, which is a tar or zip archive")
            (parts / "image").rename(box)
            return
        _require_disk(parts / "image", image.file_name)
        announce("Writing the disks")
        run(["qemu-img", "convert", "-O", "qcow2", parts / "image", parts / "box.img"])
        (parts / "image").unlink()
        _write_seed(parts, own_script)
        if provider == "libvirt":
            disks = ["box.img", "seed.img"]
            pack(parts, disks, {"provider": provider, "disks": [{"path": disk} for disk in disks]}, box)
        else:
            pack(parts, _export_for_virtualbox(parts), {"provider": provider}, box)


def _require_disk(file: Path, name: str) -> None:
    """qemu-img takes any other file for a raw disk, and the machine would wait for its boot in vain."""
    is_raw = json.loads(run(["qemu-img", "info", "--output=json", file]))["format"] == "raw"
    with file.open("rb") as content:
        if is_raw and content.read(512)[510:] != b"\x55\xaa":
            raise TwinError(f"{name} is not a disk image. If it is compressed, unpack it first")


def _write_seed(parts: Path, own_script: str | None) -> None:
    """A small disk labelled CIDATA, from which cloud-init makes Vagrant's account at the first boot."""
    account = {
        "name": "vagrant",
        "shell": "/bin/bash",
        "sudo": "ALL=(ALL) NOPASSWD:ALL",
        "ssh_authorized_keys": [make_key(parts)],
    }
    settings: dict[str, object] = {"users": [account]}
    if own_script is not None:
        file = "/var/lib/cloud/scripts/per-once/box-script"
        settings["write_files"] = [{"path": file, "permissions": "0700", "content": own_script}]
    seed = parts / "seed"
    seed.mkdir()
    (seed / "meta-data").write_text(json.dumps({"instance-id": "provision-box", "local-hostname": "twin"}))
    (seed / "user-data").write_text(f"#cloud-config\n{json.dumps(settings, ensure_ascii=False)}\n", "utf-8")
    # QEMU presents a folder as a FAT disk. As a floppy, it has no partition table.
    as_disk = {"driver": "vvfat", "dir": str(seed), "label": "CIDATA", "floppy": True, "fat-type": 12}
    run(["qemu-img", "convert", "-O", "qcow2", f"json:{json.dumps(as_disk)}", parts / "seed.img"])


def _export_for_virtualbox(parts: Path) -> list[str]:
    """VirtualBox describes the machine itself. Returns the files that it wrote."""
    name = f"provision-box-{os.getpid()}"
    # Vagrant can grow a disk only on libvirt.
    size = json.loads(run(["qemu-img", "info", "--output=json", parts / "box.img"]))["virtual-size"]
    run(["qemu-img", "resize", parts / "box.img", str(max(size, GIGABYTES * 2**30))])
    run(
        [
            "VBoxManage",
            "createvm",
            "--name",
            name,
            "--ostype",
            "Linux_64",
            "--basefolder",
            parts,
            "--register",
        ]
    )
    try:
        serial = ["--uart1", "0x3F8", "4"]
        run(["VBoxManage", "modifyvm", name, "--ioapic", "on", "--rtcuseutc", "on", "--nic1", "nat", *serial])
        run(["VBoxManage", "storagectl", name, "--name", "SATA", "--add", "sata", "--portcount", "2"])
        for port, disk in enumerate(("box", "seed")):
            run(["qemu-img", "convert", "-O", "vdi", parts / f"{disk}.img", parts / f"{disk}.vdi"])
            place = ["--storagectl", "SATA", "--port", str(port), "--type", "hdd"]
            run(["VBoxManage", "storageattach", name, *place, "--medium", parts / f"{disk}.vdi"])
        run(["VBoxManage", "export", name, "--output", parts / "box.ovf"])
    finally:
        run(["VBoxManage", "unregistervm", name, "--delete"])
    return ["box.ovf", *(file.name for file in parts.glob("*.vmdk"))]
