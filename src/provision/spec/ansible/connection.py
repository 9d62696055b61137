"""Converts Ansible's connection and become variables to SSH or WinRM settings and a sudo password."""

import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from provision.spec import loose
from provision.spec.ansible import ssh_arguments
from provision.spec.ansible.settings import Defaults
from provision.spec.ansible.values import Values
from provision.spec.inventory import authority_mistakes
from provision.spec.models import SSH, WinRM
from provision.spec.secrets import Secret
from provision.spec.variables import Mistakes, Sourced, declare, keys_of

OVERRIDE = "provision_connection"
SUDO_OVERRIDE = "provision_sudo_password"

# Each field's names, in the order of Ansible's plugins.
_SSH = {
    "host": ("ansible_host", "ansible_ssh_host"),
    "port": ("ansible_port", "ansible_ssh_port"),
    "user": ("ansible_user", "ansible_ssh_user"),
    "key": ("ansible_private_key_file", "ansible_ssh_private_key_file"),
}
# The names with "ssh" come first here: Windows hosts of old inventories use them too.
_WINDOWS_PASSWORD = ("ansible_ssh_pass", "ansible_password", "ansible_winrm_pass", "ansible_winrm_password")
_WINDOWS = {
    plugin: {
        **{
            field: (*reversed(_SSH[field]), f"ansible_{plugin}_{field}") for field in ("host", "port", "user")
        },
        "password": _WINDOWS_PASSWORD,
        "https": (scheme,),
        "auth": (auth,),
        "certificate_authority": authority,
    }
    for plugin, scheme, auth, authority in (
        ("winrm", "ansible_winrm_scheme", "ansible_winrm_transport", ("ansible_winrm_ca_trust_path",)),
        (
            "psrp",
            "ansible_psrp_protocol",
            "ansible_psrp_auth",
            ("ansible_psrp_cert_trust_path", "ansible_psrp_ca_cert"),
        ),
    )
}
_SUDO_PASSWORD = ("ansible_become_password", "ansible_become_pass", "ansible_sudo_pass")
_SSH_ARGUMENTS = ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args")
_SSH_PLUGINS = ("ssh", "smart", "paramiko", "paramiko_ssh")
_AUTHENTICATIONS = {
    "ntlm": "ntlm",
    "kerberos": "kerberos",
    "basic": "basic",
    "ssl": "basic",
    "plaintext": "basic",
}
# Settings that would redirect the connection, with the only values that provision accepts.
_REDIRECTING_SETTINGS = {
    "ssh": {
        "ansible_ssh_executable": ("ssh", "/usr/bin/ssh"),
        "ansible_paramiko_proxy_command": (),
    },
    "winrm": {"ansible_winrm_path": ("/wsman", "wsman"), "ansible_winrm_proxy": ()},
    "psrp": {
        "ansible_psrp_path": ("/wsman", "wsman"),
        "ansible_psrp_proxy": (),
        "ansible_psrp_configuration_name": ("Microsoft.PowerShell",),
    },
}


@dataclass(frozen=True)
class InventoryContext:
    inventory: Path
    defaults: Defaults
    # Takes the text of an SSH configuration, and gives the path of a file that holds it.
    keep_ssh_configuration: Callable[[str], str]


class ConnectionReader:
    """Reads only the variables that this host's kind of connection needs."""

    def __init__(self, name: str, values: Values, context: InventoryContext, mistakes: Mistakes) -> None:
        self.name, self.values, self.context, self.mistakes = name, values, context, mistakes
        self.skips_certificate_check = False
        self.plugin = _short(self._setting("ansible_connection")[1] or "ssh")

    @property
    def is_local(self) -> bool:
        return self.plugin == "local"

    def connection(self) -> SSH | WinRM | None:
        if self.is_local:
            self._check_is_this_machine()
        elif self.plugin in _SSH_PLUGINS:
            return self._ssh()
        elif self.plugin in _WINDOWS:
            return self._winrm()
        else:
            message = f"provision connects with ssh, winrm, psrp or local, and not with {self.plugin}"
            self.mistakes.append((self._setting("ansible_connection")[0], message))
        return None

    def sudo_password(self, connection: SSH | WinRM | None) -> Secret | None:
        if isinstance(connection, WinRM) or (connection and connection.user == "root"):
            return None
        for name in ("ansible_become_method", "ansible_become_exe"):
            variable, method = self._setting(name)
            if method and _short(Path(str(method)).name) != "sudo":
                # Its password may be root's, which sudo must not be tried with.
                self.mistakes.append(
                    (
                        variable,
                        f"provision becomes root with sudo alone. Log in as root with {OVERRIDE}: "
                        f"{{user: root}}, or set {SUDO_OVERRIDE} (to null, if sudo asks for none)",
                    )
                )
                return None
        if name_set := self.values.last_set(*_SUDO_PASSWORD):
            with self.mistakes.of(name_set):
                return self.values.secret(self.values.raw[name_set], name_set, SUDO_OVERRIDE)
        return None

    def _setting(self, *aliases: str, override: str | None = None) -> tuple[str, Any]:
        """A setting as (source, value). The value is None if it is unset or invalid."""
        if variable := self.values.last_set(*aliases):
            with self.mistakes.of(variable):
                return variable, self.values.plain(self.values.raw[variable], override)
            return variable, None
        return self.context.defaults.get(aliases[0], (aliases[0], None))

    def _fields(self, names: Mapping[str, tuple[str, ...]]) -> Sourced:
        overrides: Sourced = {}
        if self.values.last_set(OVERRIDE):
            with self.mistakes.of(OVERRIDE):
                overrides = keys_of(OVERRIDE, self.values.raw[OVERRIDE], "{user: admin}")
        fields: Sourced = {}
        for field in dict.fromkeys([*names, *overrides]):
            instead = None if field in overrides else f"{OVERRIDE}.{field}"
            if field in overrides:
                variable, value = overrides[field]
            elif name := self.values.last_set(*names[field]):
                variable, value = name, self.values.raw[name]
            else:
                continue
            fields[field] = (variable, None)
            with self.mistakes.of(variable):
                if field == "password" and value is not None:
                    value = self.values.secret(value, variable, instead)
                else:
                    value = self.values.plain(value, instead)
                if field in ("key", "certificate_authority") and instead and isinstance(value, str):
                    value = _as_ansible_finds(value)
                fields[field] = (variable, str(value) if field == "user" and type(value) is int else value)
        return fields

    def _refuse_redirection(self, plugin: str) -> None:
        for name, usual in _REDIRECTING_SETTINGS[plugin].items():
            variable, value = self._setting(name)
            if value and value not in usual:
                self.mistakes.append(
                    (
                        variable,
                        "provision does not support this setting, "
                        "and would connect to the wrong place without it",
                    )
                )

    def _check_is_this_machine(self) -> None:
        """Refuses `local` for another machine: inventories also use it for hosts managed through an API."""
        variable, address = self._setting(*_SSH["host"])
        own = socket.gethostname().lower().partition(".")[0]
        address = str(address or "localhost").lower()
        if address not in ("127.0.0.1", "::1") and address.partition(".")[0] not in ("localhost", own):
            self.mistakes.append(
                (
                    variable,
                    f"the connection `local` would change this machine, {own}, and not {address}. "
                    "If that is meant, set ansible_host to localhost",
                )
            )

    def _ssh(self) -> SSH | None:
        self._refuse_redirection("ssh")
        defaults = self.context.defaults
        fields: Sourced = {field: defaults[names[0]] for field, names in _SSH.items() if names[0] in defaults}
        ssh = declare(SSH, fields | self._fields(_SSH), self.mistakes)
        lines = []
        for name in _SSH_ARGUMENTS:
            variable, arguments = self._setting(name)
            # An empty variable turns off the jump host of ansible.cfg for one host.
            if arguments and self.values.raw.get(name) != "":
                with self.mistakes.of(variable):
                    lines += ssh_arguments.configuration_lines(str(arguments))
        if lines:
            own = ssh.config and str(self.context.inventory.absolute().parent / Path(ssh.config).expanduser())
            text = ssh_arguments.configuration(ssh.host or self.name, lines, own)
            ssh = ssh.model_copy(update={"config": self.context.keep_ssh_configuration(text)})
        return ssh if ssh.model_fields_set else None

    def _winrm(self) -> WinRM:
        self._refuse_redirection(self.plugin)
        fields = self._fields(_WINDOWS[self.plugin])
        if "user" not in fields and "ansible_user" in self.context.defaults:
            fields["user"] = self.context.defaults["ansible_user"]
        # By default, Ansible uses a Kerberos ticket for a domain account without a password.
        has_ticket = "password" not in fields and "@" in str(fields.get("user", ("", ""))[1])
        variable, methods = fields.pop("auth", ("ansible_winrm_transport", None))
        with self.mistakes.of(variable):
            fields["auth"] = (variable, _authentication(methods, has_ticket))
        scheme_variable, scheme = fields.get("https", ("", None))
        if scheme is not None and not scheme_variable.startswith(OVERRIDE):
            fields["https"] = (scheme_variable, {"https": True, "http": False}.get(str(scheme).lower()))
            if fields["https"][1] is None:
                self.mistakes.append((scheme_variable, "write http or https"))
        winrm = declare(WinRM, fields, self.mistakes)
        if winrm.auth == "basic" and not winrm.uses_https:
            self.mistakes.append((variable, "Basic would send the password in the clear: use HTTPS, or ntlm"))
        for field in ("user", "password") if winrm.auth != "kerberos" else ():
            if field not in fields:
                self.mistakes.append((f"ansible_{field}", "a WinRM login needs a user and a password"))
        for field, message in authority_mistakes(winrm, self.context.inventory):
            self.mistakes.append((fields[field][0], message))
        validation = self.values.last_set(
            "ansible_winrm_server_cert_validation", "ansible_psrp_cert_validation"
        )
        self.skips_certificate_check = (
            self.values.raw.get(validation or "") == "ignore"
            and winrm.uses_https
            and not winrm.certificate_authority
        )
        return winrm


def _short(plugin: object) -> str:
    return str(plugin).removeprefix("ansible.builtin.").removeprefix("ansible.legacy.")


def _authentication(methods: object, has_ticket: bool) -> str:
    for method in map(str, loose.many(methods or "negotiate")):
        if method.lower() == "negotiate":
            return "kerberos" if has_ticket else "ntlm"
        if method.lower() in _AUTHENTICATIONS:
            return _AUTHENTICATIONS[method.lower()]
    raise ValueError(f"provision logs in with ntlm, kerberos or basic: name one here, or in {OVERRIDE}.auth")


def _as_ansible_finds(path: str) -> str:
    """Resolves a path from the working directory, as Ansible does, or leaves it relative to the inventory."""
    return str(Path(path).absolute()) if Path(path).is_file() else path
