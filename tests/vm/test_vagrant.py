"""The real Vagrant, vagrant-libvirt and QEMU, on the box of `provision box`. The driver stands in."""

import hashlib
import json
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.cli import COMMAND, REPOSITORY, STANDINS, provision, write_inventory
from support.vms.libvirt import VERSION, build_driver_mirror, private_libvirt

from provision.spec.inventory import load_inventory
from provision.testbed import passthrough
from provision.testbed.boxes import from_mirror
from provision.testbed.boxes.choice import choose_box
from provision.testbed.boxes.from_mirror import building_needs
from provision.testbed.root import workshop

pytestmark = pytest.mark.slow

SPEC = 'os="debian-12", gpu="Tesla T4", driver=535, toolkit=False'
# After it, the reboot goes through the menu that the guest has written for itself.
UPDATE_GRUB = """
from pyinfra import host
from pyinfra.facts.files import FindInFile
from pyinfra.operations import server

if not host.get_fact(FindInFile, "/boot/grub/grub.cfg", "menuentry", _sudo=True):
    server.shell("update-grub", _sudo=True)
"""
INVENTORY = REPOSITORY / "inventories/vagrant.py"
# As the user's own Vagrantfile, which every project takes in.
TELL_BOXES = """
Vagrant.configure("2") do |config|
  config.trigger.before(:halt) { |t| t.ruby { |_, m| puts "box of #{m.name}: #{m.config.vm.box}" } }
end
"""
DESCRIBE_TWIN = """
import sys
from provision.testbed.boxes.choice import Box
from provision.testbed.vagrant import VirtualMachine

box = Box("provision-debian-12")
print(VirtualMachine.describe("card", "libvirt", box, False, sys.argv[1:], None).folder)
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    if needs := [*building_needs(), *(f"no {p}" for p in ("vagrant", "libvirtd") if not shutil.which(p))]:
        pytest.skip(needs[0])
    folder = tmp_path_factory.mktemp("libvirt")
    variables = {
        "VAGRANT_HOME": str(folder / "vagrant"),
        "VAGRANT_CHECKPOINT_DISABLE": "1",
        "VAGRANT_DOTFILE_PATH": str(folder / "by-hand"),
        "LIBVIRT_DEFAULT_URI": "qemu:///system",
        "XDG_STATE_HOME": str(folder / "state"),
        "PROVISION_VM_EMULATE": "1",
        "PROVISION_VM_CPUS": "1",
        "PROVISION_VM_MEMORY": "1024",
        "SUDO_UID": "",
    }
    script = build_driver_mirror(folder / "mirror", tmp_path_factory.mktemp("gpg"))
    # A plan with PyTorch would otherwise need python3.11-dev, which that mirror lacks.
    (folder / "box.sh").write_text(f"{script}\ninstall -D /dev/null /usr/include/python3.11/Python.h\n")
    try:
        provision("box", "debian-12", "--script", folder / "box.sh", env=variables).expect(0)
        assert not list(workshop().glob("box-*"))
        with private_libvirt(folder, variables) as libvirt:
            yield libvirt
    finally:
        shutil.rmtree(folder / "vagrant", ignore_errors=True)


@pytest.fixture
def leaves_nothing(lab):
    before = lab.contents()
    assert before["domains"] == []
    yield
    assert lab.contents() == before
    assert not list(lab.folder.glob("state/provision/twins/*"))


def in_project(lab, *words, **variables):
    settings = [f"{name}={value}" for name, value in variables.items()]
    return lab.run("env", f"VAGRANT_CWD={REPOSITORY / 'vagrant'}", *settings, "vagrant", *words)


def remove_box_copy(lab):
    """Vagrant by itself leaves that."""
    for volume in lab.contents()["volumes"]:
        if "_vagrant_box_image_" in volume:
            lab.run("virsh", "vol-delete", "--pool", "default", volume)


def test_a_twin_is_applied_rebooted_applied_again_and_destroyed(lab, leaves_nothing, tmp_path):
    (tmp_path / "grub.py").write_text(UPDATE_GRUB)
    hosts = (f'Host("{name}.invalid", {SPEC}, after="grub.py")' for name in ("one", "two"))
    inventory = write_inventory(tmp_path / "lab.py", *hosts)
    options = "--backend", "vagrant", "--json", "--junit", tmp_path / "junit.xml"
    result = provision("test", inventory, *options, prefix=lab.prefix).expect(0)
    one, two = json.loads(result.stdout)["hosts"]
    assert (one["status"], two["status"]) == ("installed", "installed")
    assert "nvidia-kernel-dkms" in [name for step in one["steps"] for name in step["packages"]]
    assert [step["outcome"] for step in one["steps"] if "grub.py" in step["name"]] == ["changed"]
    twin = one["twin"]
    assert twin == two["twin"]
    assert twin["image"] == "provision-debian-12 on libvirt"
    assert twin["kernel"].startswith("6.1.0-")
    assert [stage["name"] for stage in twin["stages"] if stage["ok"]] == [
        *("start", "apply", "reboot", "modules", "second apply", "remove")
    ]
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "0")
    assert VERSION in suite.findtext("testcase/system-out")


def test_ctrl_c_while_the_twin_boots_leaves_nothing(lab, leaves_nothing, tmp_path):
    inventory = write_inventory(tmp_path / "lab.py", f'Host("one.invalid", {SPEC})')
    noting_its_id = ["sh", "-c", f'echo $$ >{tmp_path}/id; exec "$@"', "sh"]
    command = [
        *lab.prefix,
        "env",
        "--default-signal=INT",
        *noting_its_id,
        *COMMAND,
        "test",
        inventory,
        "--backend",
        "vagrant",
    ]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        while not lab.run("virsh", "list", "--name").strip():
            assert process.poll() is None
            time.sleep(1)
        lab.run("kill", f"-{signal.SIGINT.value}", (tmp_path / "id").read_text().strip())
    assert process.returncode == 130


def test_the_vagrantfile_is_valid(lab):
    assert "validated successfully" in in_project(lab, "validate")


@pytest.mark.parametrize(
    "overrides",
    [{}, {"PROVISION_BOX_DEBIAN_12": "lab/debian", "PROVISION_BOX_URL_WINDOWS": "file:///srv/windows.box"}],
)
def test_the_vagrantfile_chooses_boxes_as_the_twins_do(lab, catalog, monkeypatch, overrides):
    (lab.folder / "vagrant/Vagrantfile").write_text(TELL_BOXES)
    try:
        chosen = dict(re.findall(r"box of (\w+): (\S+)", in_project(lab, "halt", **overrides)))
    finally:
        (lab.folder / "vagrant/Vagrantfile").unlink()
    for name, value in overrides.items():
        monkeypatch.setenv(name, value)
    systems = {host.vagrant_machine: catalog.system(host.os) for host in load_inventory(INVENTORY).hosts}
    installed = set(chosen.values())
    assert chosen == {name: choose_box(system, "libvirt", installed).name for name, system in systems.items()}


def test_the_vagrantfile_says_how_to_make_a_missing_box(lab):
    command = [*lab.prefix, "env", f"VAGRANT_CWD={REPOSITORY / 'vagrant'}", "vagrant", "up", "ubuntu"]
    started = subprocess.run([*command, "--provider", "libvirt"], capture_output=True, text=True)
    assert started.returncode != 0
    assert "provision box ubuntu-24.04 --provider libvirt" in started.stdout + started.stderr


def test_a_machine_boots_from_a_box_made_of_a_cloud_image(
    lab, leaves_nothing, catalog, tmp_path, monkeypatch
):
    """The image is a Debian 13 of 3 GB, with the real cloud-init."""
    monkeypatch.setattr(from_mirror, "GIGABYTES", 3)
    script = (STANDINS / "cloud-image.sh").read_text()
    from_mirror.build_box(catalog.system("debian-13"), tmp_path / "cloud.box", script, print)
    site = lab.folder / "mirror"
    with tarfile.open(tmp_path / "cloud.box") as box, (site / "cloud.qcow2").open("wb") as image:
        shutil.copyfileobj(box.extractfile("box.img"), image)
    digest = hashlib.sha512((site / "cloud.qcow2").read_bytes()).hexdigest()
    (site / "SHA512SUMS").write_text(f"{digest}  cloud.qcow2\n")
    (site / "WRONG").write_text(f"{digest[::-1]}  cloud.qcow2\n")
    (tmp_path / "own.sh").write_text("echo 'Grüße $HOME' >/etc/greeting\r\n")

    def make(checksums):
        address = "http://127.0.0.1:8080"
        options = "--image", f"{address}/cloud.qcow2", "--checksum", f"{address}/{checksums}"
        return provision("box", "debian-13", *options, "--script", tmp_path / "own.sh", prefix=lab.prefix)

    assert "wrong checksum" in make("WRONG").expect(1).stderr
    assert "provision-debian-13" not in lab.run("vagrant", "box", "list")
    make("SHA512SUMS").expect(0)
    chosen = {"PROVISION_BOX_DEBIAN": "provision-debian-13"}
    try:
        in_project(lab, "up", "debian", "--provider", "libvirt", **chosen)
        asked = "cat /etc/debian_version /etc/greeting; sudo id -un; df --output=size -BG / | tail -1"
        answer = in_project(lab, "ssh", "debian", "-c", asked, **chosen).splitlines()
    finally:
        in_project(lab, "destroy", "--force", "debian", **chosen)
        remove_box_copy(lab)
    version, greeting, account, size = map(str.strip, answer[-4:])
    assert (version[:3], greeting, account) == ("13.", "Grüße $HOME", "root")
    assert int(size.removesuffix("G")) > 55


def test_a_lent_card_reaches_libvirt(lab, leaves_nothing):
    address = "00fe:fd:1c.5"
    assert not (passthrough.DEVICES / address).exists()
    folder = Path(lab.run(sys.executable, "-c", DESCRIBE_TWIN, address).strip())
    there = ["env", "-u", "VAGRANT_DOTFILE_PATH", f"VAGRANT_CWD={folder}", "vagrant"]
    started = subprocess.run(
        [*lab.prefix, *there, "up", "--no-destroy-on-error"], capture_output=True, text=True
    )
    try:
        assert started.returncode != 0, "there is no such device"
        domain = ElementTree.fromstring(lab.run("virsh", "dumpxml", f"{folder.name}_card"))
    finally:
        lab.run(*there, "destroy", "--force")
        shutil.rmtree(folder)
        remove_box_copy(lab)
    lent = domain.find("devices/hostdev[@managed='yes']/source/address").attrib
    assert lent == {"domain": "0x00fe", "bus": "0xfd", "slot": "0x1c", "function": "0x5"}


def test_by_hand_a_machine_is_unreachable_until_it_is_up_and_may_be_rebuilt(lab, leaves_nothing, tmp_path):
    def run(command, inventory, *options):
        options = *options, "--without-gpu", "--limit", "debian", "--json"
        # A connection that is kept for the next run would count as left behind.
        return provision(command, inventory, *options, prefix=[*lab.prefix, "env", "PROVISION_REUSE_SSH=no"])

    @contextmanager
    def machine():
        try:
            in_project(lab, "up", "debian", "--provider", "libvirt")
            yield in_project(lab, "ssh", "debian", "-c", "cat /etc/ssh/ssh_host_ed25519_key.pub")
        finally:
            in_project(lab, "destroy", "--force", "debian")
            remove_box_copy(lab)

    assert "vagrant up debian" in run("plan", INVENTORY).expect(1, "unreachable").host["error"]
    with machine() as first_key:
        assert "Build the environment pytorch" in run("plan", INVENTORY).expect(0, "changes").steps
        # Vagrant gives WinRM's settings for any machine, so their real form can be read here.
        host = f'Host("@vagrant/debian", os="windows-11", groups="debian", vagrant="{REPOSITORY}/vagrant")'
        error = run("plan", write_inventory(tmp_path / "winrm.py", host)).host["error"]
        assert re.match(r"WinRM does not answer on 192\.168\.121\.\d+ port 5985", error)
    # No Python index is in reach here. And with no system declared, Vagrant is asked how to log in.
    fields = f'gpu="Tesla T4", driver=535, toolkit=False, groups="debian", vagrant="{REPOSITORY}/vagrant"'
    driver_alone = write_inventory(tmp_path / "lab.py", f'Host("@vagrant/debian", {fields})')
    with machine() as second_key:
        result = run("apply", driver_alone, "--yes").expect(0, "installed")
    assert "nvidia-kernel-dkms" in result.transaction["packages"]
    assert "ssh-ed25519" in first_key and first_key != second_key
