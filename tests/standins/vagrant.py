"""Stands in for vagrant, virsh and ssh. The folder $STANDIN holds its settings, and the calls that it got."""

import base64
import json
import os
import signal
import sys
import time
from pathlib import Path

program, *words = sys.argv[1:]
home = Path(os.environ["STANDIN"])
settings = json.loads((home / "settings.json").read_text())
project = Path(os.environ.get("VAGRANT_CWD") or ".").absolute()
machine_id = Path(os.environ.get("VAGRANT_DOTFILE_PATH") or project / ".vagrant", "machines/twin/any/id")


def note(*call, **more):
    with (home / "calls").open("a") as calls:
        print(json.dumps({"words": call, **more}), file=calls)


def vagrant(command, *rest):
    assert os.environ["VAGRANT_CHECKPOINT_DISABLE"]
    twin = project / "twin.json"
    note(command, *rest, folder=str(project), twin=json.loads(twin.read_text()) if twin.exists() else None)
    if command == "up":
        machine_id.parent.mkdir(parents=True)
        machine_id.touch()
    if command in settings["slow"]:
        signal.signal(signal.SIGINT, lambda *_: (note("wound down"), sys.exit(1)))
        (home / f"{command}.began").touch()
        while not (home / f"{command}.may-end").exists():
            time.sleep(0.02)
    if command in settings["fails"]:
        sys.exit(settings["fails"][command])
    if command == "destroy":
        machine_id.unlink(missing_ok=True)
    elif command == "plugin":
        print("".join(f"1,,plugin-name,{name}\n" for name in settings["plugins"]))
    elif command == "box":
        for name, provider in settings["boxes"]:
            print(f"1,,box-name,{name}\n1,,box-provider,{provider}\n1,,box-version,0")
    elif command == "status":
        print(f"1,{rest[-1]},provider-name,libvirt\n1,{rest[-1]},state,{settings['state']}")
    elif command == "winrm":
        sys.exit(not settings["winrm"])
    elif command in ("ssh-config", "winrm-config"):
        if settings["state"] != "running":
            sys.exit("The provider for this Vagrant-managed machine is reporting that it is not yet ready")
        moved = (home / "rebooted").exists()
        ssh = {"HostName": "127.0.0.1", "Port": 2 if moved else 1, "StrictHostKeyChecking": "no"}
        print(f"A plugin's notice\nHost {rest[-1]}")
        for name, value in (ssh if command == "ssh-config" else settings["winrm"]).items():
            print(f"  {name} {value}")


def virsh():
    if "virsh" in settings["fails"]:
        sys.exit(settings["fails"]["virsh"])


def ssh():
    """A guest that knows only how to reboot, and then has another port."""
    if "-G" in words:  # it only prints its settings
        return
    included = Path(words[words.index("-F") + 1]).read_text().split('Include "')[1].split('"')[0]
    assert Path(included).is_absolute()
    configuration = Path(included).read_text()
    note("ssh", words[words.index("--") + 1], configuration=configuration)
    script = base64.b64decode(sys.stdin.readline()).decode() + sys.stdin.read()
    if "systemctl reboot" in script:
        (home / "rebooted").touch()
        print("provision-output")
    elif "Port 2" in configuration:
        print("provision-output\nbooted anew")
    else:
        print("ssh: connect to host 127.0.0.1 port 1: Connection refused", file=sys.stderr)
        sys.exit(255)


{"vagrant": lambda: vagrant(*words), "virsh": virsh, "ssh": ssh}[program]()
