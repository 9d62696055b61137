"""The state that provision converges, in pyinfra's stock operations."""

from io import StringIO
from pathlib import Path, PurePosixPath

from pyinfra import config, host
from pyinfra.facts.files import File
from pyinfra.facts.server import Command
from pyinfra.operations import apt, files, server, systemd, uv

config.SUDO = True
wanted = host.data.wanted

for file in wanted["files"]:
    files.put(
        name=f"Write {file['path']}",
        src=StringIO(file["text"]),
        dest=file["path"],
        mode=file["mode"],
        # Each look at a folder is a command, and those under /etc come with the system.
        create_remote_dir=not file["path"].startswith("/etc/"),
    )

apt.packages(
    name="Install the driver and the kernel headers", packages=wanted["packages"], no_recommends=True
)

probe = (host.get_fact(Command, Path(__file__).with_name("probe.sh").read_text()) or "").split()
if not set(wanted["held"]) <= set(probe):
    server.shell(name="Hold the driver's packages", commands=f"apt-mark hold {' '.join(wanted['held'])}")
if "stale-kernel" in probe:
    server.shell(
        name="Build the modules and the initramfs",
        commands=["ls /lib/modules | xargs -n 1 dkms autoinstall -k", "update-initramfs -u -k all"],
    )

for unit in wanted["services"]:
    # An image has no card, so whether they run is left open.
    systemd.service(name=f"Enable {unit}", service=unit, running=None, enabled=True)

if not host.get_fact(File, wanted["uv"]):
    files.put(name="Install uv", src=host.data.uv_source, dest=wanted["uv"], mode="755")

variables = {
    "PATH": f"{PurePosixPath(wanted['uv']).parent}:/usr/bin:/bin",
    "VIRTUAL_ENV": wanted["environment"],
    "UV_DEFAULT_INDEX": host.data.index,
}
# uv.venv looks for an existing one in a subfolder, and would report a change every time.
if not host.get_fact(File, f"{wanted['environment']}/pyvenv.cfg"):
    uv.venv(name="Make the environment", path=wanted["environment"], python=wanted["python"], _env=variables)
uv.packages(
    name="Install PyTorch", packages=wanted["requirements"], extra_args="--compile-bytecode", _env=variables
)
