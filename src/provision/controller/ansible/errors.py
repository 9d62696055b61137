"""Errors and warnings of ansible-inventory. Its output can quote secrets, so only known phrases are shown."""

import re
import shlex
from pathlib import Path

from provision.problems import Problem
from provision.text import printable

_VAULT_ADVICE = (
    "Name the password's file in $ANSIBLE_VAULT_PASSWORD_FILE, or as vault_password_file in ansible.cfg"
)
_VAULT = r"no vault secrets|Decryption failed|vault password file"
_SCRIPT = (
    r"[Ii]nventory script[^\n]{0,300}? (?:returned non-zero exit code \d+|had an execution error)",
    r"[Ii]nventory script result could not be parsed as JSON|failed to parse executable inventory script",
)
_YAML = (
    r"unknown plugin '[\w.]+'",
    r"Colons in unquoted values must be followed by a non-space character",
    r"Tabs are usually invalid in YAML",
    r"YAML parsing failed|Syntax Error while loading YAML",
    r"Invalid \"(?:hosts|vars|children)\" entry for \"[\w.-]+\" group",
    r"YAML inventory has invalid structure",
)
_INI = (
    r"Expected key=value(?: host variable assignment)?|Expected group name|No closing quotation",
    r"Section \[[\w.:-]+\] (?:not valid for undefined group|includes undefined group|has unknown type)",
    r"Invalid section entry|Invalid host pattern|host range must [\w :]+",
)
_SKIPPED = (
    r"Skipping unexpected key \([\w.-]+\) in group \([\w.-]+\)"
    r"|Skipping '[\w.-]+' as this is not a valid group definition"
    r"|Skipping key \([\w.-]+\) in group \([\w.-]+\) as it is not a mapping"
)


def failure(stderr: str, inventory: Path) -> Problem:
    unwrapped = " ".join(stderr.split())  # releases before 2.19 wrap their lines
    if re.search(_VAULT, unwrapped):
        return Problem(f"Ansible cannot decrypt a vault file. {_VAULT_ADVICE}", str(inventory))
    source = re.search(r"Completely failed to parse inventory source\s+(.+)", stderr)
    # If no source is named, the error is in group_vars or host_vars.
    place = re.search(r"^Origin: (/.+?):(\d+)(?::\d+)?$", stderr, re.MULTILINE)
    file = Path(source[1].strip() if source else place[1] if place else inventory)
    # Ansible tries every inventory plugin, so ignore the errors of those for other formats.
    is_yaml = file.suffix in (".yml", ".yaml", ".json") or not source
    phrases = (*_SCRIPT, *(_YAML if is_yaml else (*_INI, *_YAML)))
    reason = next((found[0] for phrase in phrases if (found := re.search(phrase, unwrapped))), None)
    is_placed = (
        place and place[1] == str(file) and (is_yaml or (reason and re.match("|".join(_YAML), reason)))
    )
    message = (
        f"Ansible cannot read this{f' ({printable(reason)})' if reason else ''}. "
        f"`ansible-inventory -i {shlex.quote(str(inventory))} --list` says more"
    )
    if inventory.is_dir() and source:
        message += (
            ". If it is not an inventory, move it, or add it to inventory_ignore_patterns in ansible.cfg"
        )
    if reason and not (source or place):
        message += ". Ansible does not name the file, so look in group_vars and host_vars"
    shown = inventory if file == inventory.absolute() else file
    return Problem(message, str(shown), int(place[2]) if place and is_placed else None)


def skipped(stderr: str) -> list[str]:
    """Warnings about skipped keys. A misspelt `vars:` drops a group's pins, and Ansible only warns."""
    phrases = re.findall(_SKIPPED, " ".join(stderr.split()))
    return [f"Ansible says: {phrase}." for phrase in dict.fromkeys(phrases)]
