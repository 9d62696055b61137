"""Converts Ansible's extra ssh arguments, such as a jump host, to an SSH configuration."""

import getopt
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

_WITH_VALUE = {
    "B": "BindInterface",
    "b": "BindAddress",
    "c": "Ciphers",
    "I": "PKCS11Provider",
    "i": "IdentityFile",
    "J": "ProxyJump",
    "l": "User",
    "m": "MACs",
    "p": "Port",
}
_SWITCHES = {
    "4": "AddressFamily inet",
    "6": "AddressFamily inet6",
    "A": "ForwardAgent yes",
    "a": "ForwardAgent no",
    "C": "Compression yes",
    "K": "GSSAPIAuthentication yes",
}
_WITHOUT_EFFECT = "qvtTxXY"
_FLAGS = "o:F:" + "".join(f"{flag}:" for flag in _WITH_VALUE) + "".join(_SWITCHES) + _WITHOUT_EFFECT
# provision shares connections in its own way, and always checks host keys.
_DROPPED = re.compile(
    r"Control(Master|Path|Persist) .*|StrictHostKeyChecking (no|off|false)|UserKnownHostsFile /dev/null",
    re.IGNORECASE,
)
_INCLUDE = "Include "


def configuration_lines(arguments: str) -> list[str]:
    try:
        options, rest = getopt.getopt(shlex.split(arguments), _FLAGS)
    except getopt.GetoptError as error:
        raise ValueError(
            f"provision cannot pass -{error.opt} to ssh like this: write it as -o Option=value"
        ) from None
    except ValueError:
        raise ValueError("a quotation mark is not closed") from None
    if rest:
        raise ValueError(
            'this has a word that is not an option of ssh: quote as in -o ProxyCommand="ssh ..."'
        )
    lines = [_line(flag[1], value) for flag, value in options if flag[1] not in _WITHOUT_EFFECT]
    return [line for line in lines if not _DROPPED.fullmatch(line)]


def _line(flag: str, value: str) -> str:
    if "\n" in value or "\r" in value:
        raise ValueError(f"the value of -{flag} holds a line break")
    if flag == "F":
        return f'{_INCLUDE}"{Path(value).expanduser().absolute()}"'
    if flag == "i":
        return f'IdentityFile "{value}"'
    if flag != "o":
        return _SWITCHES.get(flag) or f"{_WITH_VALUE[flag]} {value}"
    option = re.fullmatch(r"\s*(\w+)[\s=]+(\S.*)", value)
    if option is None or option[1].lower() in ("host", "match", "include"):
        raise ValueError("write each option of ssh as -o Option=value")
    return f"{option[1]} {option[2]}"


def configuration(destination: str, lines: Sequence[str], own: str | None) -> str:
    """An ssh_config with the options for this host only, since its jump host reads the same file."""
    usual = [own] if own else [Path.home() / ".ssh/config", "/etc/ssh/ssh_config"]
    # As on the command line, the last -F takes the place of the usual files.
    given = [] if own else [line for line in lines if line.startswith(_INCLUDE)][-1:]
    return "\n".join(
        [
            f"Host {destination.rpartition('@')[2]}",
            *(line for line in lines if not line.startswith(_INCLUDE)),
            "Host *",
            *(given or [f'{_INCLUDE}"{path}"' for path in usual]),
            "",
        ]
    )
