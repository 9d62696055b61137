"""Secrets, a host's own text and root's paths, with the real ssh, sudo, apt and uv.

The packages, the wheels, the cards and mokutil are stand-ins.
"""

import json
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from support.cli import STANDINS, provision
from support.repositories.mirror import PLAIN
from support.stacks import FEIGN_COMPILERS, give_cards
from support.terminal import HOSTILE, SHOWN, foreign_codes, on_terminal
from support.traces import CALLS, Trace
from support.ubuntu import offer

from provision.testbed.access import free_port

DRIVER = 'gpu="T4", toolkit=False, driver=595'
# From NVIDIA's repository, both package indexes, and with curl.
EVERY_DOWNLOAD = (
    'gpu="GTX 1080", python="3.11", cudnn="9.10", '
    'framework=[PyTorch("2.10.0"), TensorFlow("2.20", from_source=True, cuda="12.9")]'
)
# Every secret has this word in it, so that one search finds them all.
WORD = "hush4711"
SECRETS = {"LAB_SUDO": f"sudo's ${WORD}", "LAB_ENROL": f"enrol-{WORD}"}
PASSWORDS = 'sudo_password=env("LAB_SUDO"), enrolment_password=env("LAB_ENROL")'
SIGNED_MODULES = '#!/bin/sh\ncase $* in *sig*) echo signed ;; *) exec /usr/sbin/modinfo "$@" ;; esac\n'
MOKUTIL = """#!/bin/sh
case $1 in
--import) sleep 0.3; cat >/root/typed ;;
*) [ -e /root/typed ] && echo "in the enrollment request" || echo "is not enrolled" ;;
esac
"""


@contextmanager
def private_index(machine, wheels):
    """One address that wants a password, and serves both the controller and the host."""
    port, login, program = free_port(), f"lab:index-{WORD}", STANDINS / "private_index.py"
    machine.copy_in(wheels)
    shutil.copy(program, machine.root / "srv")
    machine.write("/root/login", f"{login}\n", 0o600)
    machine.run(f"systemd-run -p StandardInput=file:/root/login python3 /srv/{program.name} {port} {wheels}")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, program, str(port), wheels], **pipes) as server:
        try:
            print(login, file=server.stdin, flush=True)
            server.stdout.readline()
            yield f"http://{login}@127.0.0.1:{port}"
        finally:
            server.terminate()


def leaks(machine, *results):
    """Each line with a secret in it: in the output, the logs, the journal, and what a student can see."""
    # The bracket keeps the search, which is on a command line too, from finding itself.
    folders = "/etc /opt /var /run /tmp /home /usr/local /dev/shm"
    files = machine.run(f"grep -rlsD skip '[{WORD[0]}]{WORD[1:]}' {folders} || :", user="student")
    texts = [machine.run("journalctl --all --output=verbose"), machine.run("cat /home/student/seen")]
    texts += [text for result in results for text in (result.stdout, result.stderr, result.log)]
    found = [line[:300] for text in texts for line in text.splitlines() if WORD in line]
    return [*files.split(), *found]


@pytest.mark.slow
class TestSecrets:
    FIELDS = f"{EVERY_DOWNLOAD}, {PASSWORDS}"

    @pytest.fixture
    def machine(self, ubuntu):
        with ubuntu() as booted:
            booted.write("/root/password", f"careful:{SECRETS['LAB_SUDO']}\n", 0o600)
            booted.run("useradd -m -G sudo careful; chpasswd </root/password; useradd -m -p '*' student")
            shutil.copy(STANDINS / "onlooker.py", booted.root / "srv")
            booted.run("systemd-run --uid=student python3 /srv/onlooker.py /home/student/seen")
            yield booted

    @pytest.fixture
    def addresses(self, machine, mirror, wheels):
        with private_index(machine, wheels) as index:
            yield {
                "python_index": f"{index}/simple",
                "pytorch": f"{index}/pytorch",
                "python_builds": f"{index}/none",
                "bazel": f"https://lab:bazel-{WORD}@mirror.test/bazel",
                "proxy": f"http://lab:proxy-{WORD}@127.0.0.1:8080",
                "no_proxy": "127.0.0.1",
                "certificate_authority": str(mirror.folder / "authority.pem"),
            }

    @pytest.fixture
    def run(self, machine, mirror, addresses):
        def command(verb, *options, fields=self.FIELDS, **changes):
            preamble = mirror.settings("https://mirror.test", **addresses | changes)
            return machine.provision(verb, fields, *options, login="careful", preamble=preamble, env=SECRETS)

        return command

    def test_failures_quote_no_password(self, machine, run, addresses):
        closed = f"http://lab:proxy-{WORD}@127.0.0.1:8081"
        refused = run("apply", "--yes", "--without-gpu", proxy=closed).expect(3, "refused")
        wrong = addresses["pytorch"].replace("index-", "wrong-")
        failed = run("apply", "--yes", "--without-gpu", pytorch=wrong).expect(1, "failed")
        assert "Build the environment" in failed.host["error"]
        assert leaks(machine, refused, failed) == []

    def test_nor_does_an_apply_or_its_lock_or_a_saved_snapshot(self, machine, run, tmp_path):
        results = [
            run("apply", "--yes", "--without-gpu").expect(0, "installed"),
            run("lock", "--without-gpu").expect(0, "locked"),
            run("status", "--without-gpu").expect(0),
            run("doctor", "--without-gpu", "--save", tmp_path / "saved.json"),
        ]
        assert leaks(machine, *results) == []
        lock = (machine.folder / "inventory.lock").read_text()
        assert "torch==2.10.0+cu126" in lock
        assert WORD not in lock + (tmp_path / "saved.json").read_text()
        # The onlooker did see the commands that had the secrets, and the one that held the host's lock.
        seen = machine.run("cat /home/student/seen")
        assert all(
            words in seen for words in ("sudo -H -S", "apt-get", "curl", "uv pip install", "timeout 45 head")
        )

    def test_nor_the_become_password_of_an_ansible_inventory(self, machine, run, tmp_path):
        run("apply", "--yes", "--without-gpu", fields=f"{DRIVER}, {PASSWORDS}").expect(0, "installed")
        ssh = machine.connection
        variables = {
            "ansible_host": ssh.host,
            "ansible_port": ssh.port,
            "ansible_user": "careful",
            "ansible_private_key_file": ssh.key,
            "ansible_ssh_common_args": f"-F {ssh.config}",
            "ansible_become_password": SECRETS["LAB_SUDO"],
            "provision_gpu": "T4",
        }
        (tmp_path / "lab.yml").write_text(json.dumps({"all": {"hosts": {"lab": variables}}}))
        result = provision("release", tmp_path / "lab.yml", "--yes", "--json").expect(0, "released")
        assert result.steps
        assert leaks(machine, result) == []

    def test_nor_the_enrolment_password(self, machine, run, standin_libcuda):
        fields = f'gpu="T4", toolkit=False, driver=620, {PASSWORDS}'
        run("apply", "--yes", "--without-gpu", fields=fields).expect(0, "installed")
        give_cards(machine, standin_libcuda)
        machine.write("/usr/local/bin/mokutil", MOKUTIL, 0o755)
        machine.write("/usr/local/bin/modinfo", SIGNED_MODULES, 0o755)
        machine.run(
            ": >/run/cards/modules; mount -t tmpfs none /sys/firmware; mkdir -p /sys/firmware/efi/efivars; "
            r"printf '\6\0\0\0\1' >/sys/firmware/efi/efivars/SecureBoot-0"
        )
        result = run("apply", "--yes", fields=fields).expect(4, "needs-person")
        assert machine.run("cat /root/typed").split() == [SECRETS["LAB_ENROL"]] * 2
        assert "mokutil --import" in machine.run("cat /home/student/seen")
        assert leaks(machine, result) == []

    def test_the_search_would_find_one(self, machine):
        machine.write("/var/tmp/note", WORD)
        machine.run(f"sh -c 'sleep 1; :' {WORD}")
        found = leaks(machine)
        assert {"/var/tmp/note", "/home/student/seen"} <= set(found)
        assert any("MESSAGE=" in line for line in found)


@pytest.mark.slow
class TestTextFromAHost:
    @pytest.fixture
    def machine(self, ubuntu_with_cards):
        with ubuntu_with_cards() as booted:
            cards = (STANDINS / "nvidia-smi.sh").read_text().replace("580.178.04", "595.91.07")
            booted.write("/usr/local/bin/nvidia-smi", cards.replace("T4", f"T4 {HOSTILE}"), 0o755)
            booted.write("/etc/banner", f"{HOSTILE}\n")
            booted.write("/etc/ssh/sshd_config.d/banner.conf", "Banner /etc/banner\n")
            booted.write(f"/opt/provision/envs/{HOSTILE}/bin/activate", "")
            booted.write("/etc/os-release", f'ID=ubuntu\nVERSION_ID=24.04\nPRETTY_NAME="Ubuntu {HOSTILE}"\n')
            booted.run("echo VERSION_CODENAME=noble >>/etc/os-release; systemctl reload ssh")
            yield booted

    @pytest.fixture
    def screen(self, machine, tmp_path):
        def of(verb, *options, fields=DRIVER, login=None):
            inventory = machine.inventory(fields, login)
            _, shown = on_terminal(verb, inventory, *options, "--log-dir", tmp_path)
            logs = "".join(path.read_text() for path in tmp_path.rglob("*.log"))
            assert "\x1b[?25l" in shown, "there was no live view"
            assert "Traceback" not in shown + logs
            assert foreign_codes(shown) == []
            assert logs.replace("\n", "").replace("\t", "").isprintable()
            return shown

        return of

    def test_a_folders_name_in_a_plan(self, screen):
        assert SHOWN in screen("plan")

    def test_a_systems_name_in_the_status(self, machine, screen):
        machine.run("sed -i 's/^ID=.*/ID=other/' /etc/os-release")
        assert SHOWN in screen("status")

    def test_a_setting_in_a_diagnosis(self, machine, screen):
        machine.write("/etc/modprobe.d/odd.conf", f"install nvidia /bin/false {HOSTILE}\n")
        machine.run("rm /run/cards/modules")
        assert SHOWN in screen("doctor")

    def test_a_banner_before_a_refused_login(self, screen):
        assert "odd" in screen("plan", login="stranger")

    def test_the_name_of_a_job(self, machine, screen):
        offer(machine, "ubuntu", "sound")
        name = shlex.quote("/srv/\x1bc[blink]odd")
        machine.run(
            f"cp /bin/sleep {name}; systemd-run --unit=job -p StandardInput=file:/dev/nvidia-uvm {name} 600"
        )
        assert SHOWN in screen("apply", "--yes", "--reboot", "--upgrade-driver")

    def test_a_package_managers_output_in_the_live_view_and_the_error(self, machine, screen):
        offer(machine, "ubuntu", "sound")
        machine.write("/srv/said", f"Waiting for {HOSTILE}\nE: {HOSTILE}\n")
        machine.write("/etc/apt/apt.conf.d/odd", 'DPkg::Pre-Invoke { "cat /srv/said; sleep 3; false"; };\n')
        shown = screen("apply", "--yes", "--reboot", "--upgrade-driver")
        assert f"waiting for c2J{SHOWN}" in shown
        assert f"E: c2J{SHOWN}" in shown


class TestWhatAUserHasPrepared:
    FIELDS = 'framework=PyTorch("2.10.0"), user="student"'

    @pytest.fixture
    def machine(self, start, gpu_host_without_python):
        return start(gpu_host_without_python)

    @pytest.fixture
    def refusal(self, machine):
        def of(*options):
            before = machine.fingerprint()
            result = machine.provision("apply", self.FIELDS, "--yes", *options)
            assert machine.fingerprint() == before
            return result.expect(1, "failed").host["error"]

        return of

    @pytest.mark.parametrize("folder", ["/opt/provision", "/var/lib/provision", "/run/provision"])
    def test_a_folder_stops_the_apply_before_any_change(self, machine, refusal, folder):
        machine.run(f"install -d -o student {folder}")
        assert f"{folder} is writable by users other than root" in refusal()
        assert machine.run(f"ls -A {folder}") == ""

    def test_root_does_not_run_their_uv(self, machine, refusal, catalog):
        folder = f"/opt/provision/tools/uv-{catalog.tools['uv'].version}"
        machine.write(f"{folder}/uv", "#!/bin/sh\nid -un >/home/student/ran\n", 0o755)
        machine.run(f"chown -R student {folder}")
        assert f"{folder} is writable by" in refusal()

    def test_nor_follow_their_link(self, machine, refusal):
        machine.run(
            "mkdir /srv/roots; ln -s /srv/roots /home/student/way; ln -s /home/student/way /opt/provision"
        )
        assert "/home/student is writable by" in refusal()

    def test_nor_restore_the_files_of_their_record(self, machine, refusal):
        point = {"os": "debian-12", "driver": None, "links": {}, "cuda_homes": {}, "toolkit": None}
        record = {
            "format": 1,
            "state": "returning",
            "environments": [],
            "toolkit": None,
            "toolkit_packages": {},
        }
        previous = point | {"files": {"/etc/profile.d/theirs.sh": "true\n"}}
        machine.write("/var/lib/provision/rollback/record.json", json.dumps(record | {"previous": previous}))
        machine.run("chown -R student /var/lib/provision")
        assert "/var/lib/provision is writable by" in refusal()

    def test_a_name_in_their_environment_cannot_pass_for_a_part_of_the_snapshot(self, machine):
        site = "/home/student/env/lib/python3.11/site-packages"
        machine.write(f"{site}/x\n\x1eos-release\nID=forged\nVERSION_ID=1\n#.dist-info/METADATA", "")
        machine.write("/home/student/env/bin/python", "", 0o755)
        result = machine.provision("status", 'framework=PyTorch(interpreter="/home/student/env/bin/python")')
        assert "debian" in result.host["found"]["os"].lower()


@pytest.mark.slow
def test_shell_characters_stay_text(request, ubuntu, mirror, wheels, standin_libcuda):
    """Each mirror really has such a name, so the apply passes only if the name arrives unchanged."""
    in_repository = "a'`>ran`'&b|(c)"
    odd = f'{in_repository};$(>ran)"$(>ran)"'
    with ubuntu() as machine:
        machine.copy_in(wheels)
        (wheels / in_repository).symlink_to(".")
        request.addfinalizer((wheels / in_repository).unlink)
        machine.run(
            f"ln -s . {wheels}/{shlex.quote(in_repository)}; cd /srv/mirror; "
            f"ln -s nvidia {shlex.quote(in_repository)}; ln -s bazel {shlex.quote(odd)}"
        )
        addresses = {
            "nvidia": f"{PLAIN}/{in_repository}",
            "bazel": f"{PLAIN}/{odd}",
            "python_index": f"file://{wheels}/{in_repository}/simple",
            "pytorch": f"file://{wheels}/{in_repository}/pytorch",
            "python_builds": f"{PLAIN}/{odd}",
            "proxy": "http://lab:'`>ran`'$(>ran)@127.0.0.1:8080",
            "no_proxy": "127.0.0.1",
        }
        machine.run("useradd -m -p '*' 'lab$'")
        fields, preamble = f'{EVERY_DOWNLOAD}, user="lab$"', mirror.settings(**addresses)
        machine.prepare(fields, preamble=preamble).expect(0, "installed")

        give_cards(machine, standin_libcuda)
        folder = f"/srv/{odd} *"
        machine.run(f"ln -s /opt/provision/envs/pytorch {shlex.quote(folder)}")
        adopted = f'framework=PyTorch(interpreter={folder + "/bin/python"!r}), toolkit=False, user="lab$"'
        result = machine.provision("verify", adopted, preamble=preamble).expect(0, "verified")
        assert result.host["checks"][-1]["stage"] == "3-pytorch"
        assert machine.run("find / /run /tmp -xdev -name ran") == ""


@pytest.mark.slow
def test_nothing_that_root_runs_lies_where_another_user_can_write(
    ubuntu, bare_root, mirror, wheels, standin_libcuda
):
    with ubuntu() as machine:
        debian = machine.root / "etc/apt/sources.list"
        shutil.copy(bare_root / "etc/apt/sources.list", debian)
        machine.run("apt-get update; apt-get -y --no-install-recommends install strace")
        debian.unlink()
        machine.copy_in(wheels)
        # Under a tracer sudo cannot gain root, so the login is root's. That traces the snapshot as root too.
        traced = (
            f"strace -ff -y -qq -s 300 --seccomp-bpf -e trace={CALLS} -o /root/trace/of /usr/sbin/sshd -D"
        )
        machine.write(
            "/etc/systemd/system/ssh.service.d/traced.conf",
            f"[Service]\nType=simple\nExecStart=\nExecStart={traced}\n",
        )
        machine.connection = machine.connection.model_copy(update={"user": "root"})
        machine.run(
            "apt-get update; mkdir /root/trace; systemctl daemon-reload; systemctl restart ssh; sleep 2"
        )
        preamble = mirror.settings(python_index=f"file://{wheels}/simple", python_builds=f"{PLAIN}/none")

        def apply(framework, *options, status="verified"):
            fields = f'{DRIVER}, python="3.11", framework={framework}'
            result = machine.provision("apply", fields, "--yes", *options, preamble=preamble)
            return " ".join(result.expect(0, status).steps)

        machine.run(FEIGN_COMPILERS)
        apply('[PyTorch("2.9.1"), PyTorch("2.10.0")]', "--without-gpu", status="installed")
        give_cards(machine, standin_libcuda)
        apply('"pytorch==2.9.1"')
        offer(machine, "ubuntu", "sound")
        apply('"pytorch==2.10.0"', "--upgrade-driver", "--reboot")
        undone, pruned = apply('"pytorch"', "--rollback", "--reboot"), apply('"pytorch"', "--prune")

        trace = Trace(machine.root / "root/trace")
        for part in ("/opt/provision/tools/", "/var/lib/provision/jobs/", "/var/lib/dpkg/info/"):
            assert any(path.startswith(part) for path in trace.run_by_root), part
        assert trace.open_to_others(machine.root) == {}
        assert "595.91.07" in undone
        assert "pytorch-2.9.1" in pruned
        machine.run("chown nobody /opt")
        assert set(trace.open_to_others(machine.root).values()) == {"/opt"}
