"""Saved snapshots for `doctor --save` and `--from`: JSON with secrets and personal names removed."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from provision.layout import AKMODS_MACROS, MODULES_FILE
from provision.problems import InvalidInput, Problem, read_text, shallow
from provision.snapshot.model import Snapshot
from provision.snapshot.parser import SnapshotError, from_sections
from provision.snapshot.windows import parse_windows_snapshot

FORMAT = 1
_LARGEST_MB = 200
# Other files, and the names of package indexes, may hold addresses and passwords.
_KEPT_FILES = (f"file {AKMODS_MACROS}", f"file {MODULES_FILE}")
_LEFT_OUT = (
    *("file ", "origins", "next-boot", "boot-menu", "record", "stored", "lock", "permissions"),
    *("identity", "installed", "mounts", "shared-folders", "slurm"),
)
_IMPERSONAL = {"", "root", "nobody", "user", "admin", "administrator", "localhost"}
_IMPERSONAL |= {"ubuntu", "debian", "fedora", "nvidia", "cuda"}
_ANYWHERE = [
    (r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", "0"),
    (r"(?i)(serial number(?: is|:) *)\w+", r"\g<1>0"),
    (r"\w+://[^\s\"]+", "ADDRESS"),
    (r'("process_(?:name|owner)": )"(?:\\.|[^"\\])*"', r"\1null"),
]
# Only for logs and job output. Elsewhere, four dotted numbers are a version and not an IP address.
_IN_PROSE = [
    (r"\S+@\S+|(?<![\w./-])\d{1,3}(\.\d{1,3}){3}(?![\w-]|\.\d)", "ADDRESS"),
    (r"(?i)((?:token|secret|passw|key)\w*['\"]? *[=:] *|bearer +)\S+", r"\1SECRET"),
]


def saved_text(snapshots: Sequence[Snapshot]) -> str:
    return json.dumps({"format": FORMAT, "snapshots": list(map(_anonymous, snapshots))}, indent=1) + "\n"


def _anonymous(snapshot: Snapshot) -> dict[str, str]:
    kept = {
        name: body
        for name, body in snapshot.sections.items()
        if name in _KEPT_FILES or not name.startswith(_LEFT_OUT)
    }
    whole = "\n".join([*kept, *kept.values()])
    homes = re.findall(r"(?:/home/|/Users/|\\Users\\+)(?:([A-Z][A-Z\d.]+)/)?([^/\\\n\"]+)", whole)
    hosts = [
        part
        for name in re.findall(r"^hostname\t(.*)", whole, re.MULTILINE)
        for part in (name, name.split(".")[0])
    ]
    owners = (environment.owner for environment in snapshot.environments.values())
    people = [snapshot.login, snapshot.sudo_user, *owners, *(part for home in homes for part in home)]
    # Aliases are numbered to keep users distinct. JSON-escaped spellings cover Windows' snapshot.
    aliases = {
        spelling: f"name{number}"
        for number, name in enumerate(dict.fromkeys([*people, *hosts]), 1)
        for spelling in (name, json.dumps(name)[1:-1])
        if name.lower() not in _IMPERSONAL
    }
    names = "|".join(map(re.escape, sorted(aliases, key=len, reverse=True))) or "(?!)"

    def clean(text: str, is_prose: bool = False) -> str:
        for pattern, replacement in _ANYWHERE + _IN_PROSE * is_prose:
            text = re.sub(pattern, replacement, text)
        # Outside logs, replace whole fields only, so that a user called "dkms" alters no package name.
        edge = "[A-Za-z0-9]" if is_prose else r"[\w.+-]"
        return re.sub(rf"(?<!{edge})({names})(?!{edge})", lambda found: aliases[found[1]], text)

    def title(name: str) -> str:
        kind, path = re.split(r"(?=/|\w:\\|$)", name, maxsplit=1)
        return kind + clean(path)

    saved = {title(name): clean(body, name.startswith(("job ", "messages"))) for name, body in kept.items()}
    if "busy" in saved:
        saved["busy"] = re.sub(r" by .*", " by other programs.", saved["busy"])
    if snapshot.slurm:  # its name and its reason stay behind
        state, gpus = "+".join(sorted(snapshot.slurm.states)), snapshot.slurm.gpus
        saved["slurm"] = f"slurm-node node\nslurm-says State={state}\nslurm-says Gres=gpu:{gpus or 0}\n"
    # Keep the next kernel's release, but not GRUB's disk identifiers.
    next_boot = " ".join(kernel.release for kernel in snapshot.kernels if kernel.boots_next)
    return saved | ({"next-boot": f"GRUB_DEFAULT={next_boot}"} if next_boot else {})


def read_saved(path: Path) -> list[Snapshot]:
    text = read_text(path, _LARGEST_MB)
    try:
        document = shallow(json.loads, text, str(path))
        if isinstance(document["format"], int) and document["format"] > FORMAT:
            why = f"format {document['format']} needs a newer version of provision"
            raise InvalidInput([Problem(why, str(path), field="format")])
        if not all(isinstance(body, str) for one in document["snapshots"] for body in one.values()):
            raise TypeError
        if snapshots := [restored(sections) for sections in document["snapshots"]]:
            return snapshots
    except json.JSONDecodeError as error:
        if '"snapshots"' in text:
            why = f"this saved snapshot is damaged ({error.msg}). Ask for the file as --save wrote it"
            raise InvalidInput([Problem(why, str(path), error.lineno)]) from None
    except (ValueError, LookupError, TypeError, AttributeError, SnapshotError):
        pass
    why = "not a file that `provision doctor --save` wrote. For a log, use `provision explain`"
    raise InvalidInput([Problem(why, str(path))])


def restored(sections: Mapping[str, str]) -> Snapshot:
    if "windows" not in sections:
        return from_sections(sections)
    return replace(parse_windows_snapshot(f"provision-snapshot-1 {sections['windows']}"), sections=sections)
