"""Builds a Debian box for libvirt from this machine's mirror, with no registry involved."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from provision.catalog.schema import System
from provision.shell import SYSTEM_PATH, resource
from provision.testbed import access
from provision.testbed.boxes.packing import GIGABYTES, make_key, pack
from provision.testbed.container import nspawn
from provision.testbed.root import base_root, remove, run, unmet_needs, workshop

_PROGRAMS = {"qemu-img": "qemu-utils", "mke2fs": "e2fsprogs", "sfdisk": "fdisk"}


def building_needs() -> list[str]:
    packages = [name for program, name in _PROGRAMS.items() if not shutil.which(program, path=SYSTEM_PATH)]
    tools = (
        [f"building the disk needs more tools: sudo apt-get install {' '.join(packages)}"] if packages else []
    )
    return tools + unmet_needs()


def build_box(system: System, box: Path, own_script: str | None, announce: Callable[[str], None]) -> None:
    announce(f"Building a bare {system.name}")
    base = base_root(system.codename or "")
    folder = Path(tempfile.mkdtemp(prefix="box-", dir=workshop()))
    try:
        root, parts = folder / "root", folder / "parts"
        parts.mkdir()
        run(["cp", "-a", "--reflink=auto", base, root])
        access.share_trust(root)
        announce("Adding GRUB, the network and Vagrant's account")
        _inside(root, resource("testbed/boxes/furnish.sh"), make_key(parts))
        if own_script is not None:
            announce("Running your script")
            _inside(root, own_script)
        _inside(root, resource("testbed/boxes/seal.sh"), resolver="off")
        announce("Writing the disk")
        recipe = resource("testbed/boxes/make-disk.sh")
        run(["sh", "-c", recipe, "make-disk.sh", root, parts / "box.img", str(GIGABYTES)])
        pack(parts, ["box.img"], {"provider": "libvirt", "format": "qcow2", "virtual_size": GIGABYTES}, box)
    finally:
        remove(folder)


def _inside(root: Path, script: str, *arguments: str, resolver: str = "replace-host") -> None:
    """Runs a command in a container, where GRUB's scripts see none of this machine's disks."""
    file = root / "root/box-script"
    file.write_text(script)
    file.chmod(0o700)
    options = ["--quiet", "--console=pipe", f"--resolv-conf={resolver}", "--as-pid2"]
    run([*nspawn(root), *options, "/root/box-script", *arguments])
    file.unlink()
