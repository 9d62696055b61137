"""A blocking WinRM client, with one PowerShell runspace pool on one host."""

import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NoReturn
from xml.etree.ElementTree import ParseError

import requests
from pypsrp.complex_objects import PSInvocationState
from pypsrp.exceptions import AuthenticationError, WinRMError, WSManFaultError
from pypsrp.host import PSHost
from pypsrp.powershell import PowerShell, RunspacePool
from pypsrp.wsman import WSMan
from spnego.exceptions import SpnegoError

from provision.transport.errors import LONGEST_ANSWER_MB, AnswerTooLong, LoginRefused, Unreachable

_ACCESS_DENIED = 5
# Windows closes an idle connection after two minutes, and its encryption goes with it.
_IDLE_SECONDS = 60
# While Windows starts or stops, WinRM can answer when logins do not work.
_SECOND_TRY_SECONDS = 30
NEEDS_ADMINISTRATOR = (
    "has no administrator's rights over WinRM. Add it to the group Administrators; "
    "a local account also needs LocalAccountTokenFilterPolicy set to 1"
)


@dataclass(frozen=True)
class Settings:
    host: str
    port: int
    https: bool
    auth: str
    user: str | None
    password: str | None = field(repr=False)
    certificate_authority: str | None


class ScriptFailed(OSError):
    pass


class Client:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._pool: RunspacePool | None = None
        self._refusal: LoginRefused | None = None
        self._last_used = self._next_login = 0.0
        self._login_works = False
        self._console = PSHost(None, None, False, None, None, None, "5.1")

    @property
    def exit_code(self) -> int | None:
        """Set if the last script ended with `exit`."""
        return self._console.rc

    def invoke(self, script: str, parameters: Mapping[str, object], seconds: float) -> list[str]:
        """A few failed logins lock the account, so only one that has worked gets a second try."""
        if self._refusal:
            raise self._refusal
        if (pause := self._next_login - time.monotonic()) > 0:
            time.sleep(pause)
        was_open = self._pool is not None
        try:
            return self._invoke(script, parameters, seconds)
        except (requests.RequestException, WinRMError, SpnegoError, ParseError, ImportError) as error:
            self.forget()
            if isinstance(error, AuthenticationError) and self._login_works:
                self._login_works, self._next_login = False, time.monotonic() + _SECOND_TRY_SECONDS
                raise Unreachable(
                    f"Windows rejected the login of {self.settings.user}, which had worked before"
                ) from None
            explained = self._explained(error, was_open)
            self._refusal = explained if isinstance(explained, LoginRefused) else None
            raise explained from None
        finally:
            self._last_used = time.monotonic()

    def _invoke(self, script: str, parameters: Mapping[str, object], seconds: float) -> list[str]:
        deadline, shell = time.monotonic() + seconds, PowerShell(self._opened())
        self._console.rc = None
        shell.add_script(script, use_local_scope=True).add_parameters(dict(parameters)).begin_invoke()
        counted = length = 0
        while shell.state == PSInvocationState.RUNNING:
            if length > LONGEST_ANSWER_MB * 10**6:
                self._abandon(shell, AnswerTooLong(LONGEST_ANSWER_MB))
            if time.monotonic() > deadline:
                self._abandon(shell, Unreachable(f"the host did not answer within {seconds:g} seconds"))
            shell.poll_invoke(timeout=max(1, min(20, round(seconds))))
            length += sum(len(str(record)) for record in shell.output[counted:])
            counted = len(shell.output)
        shell.close()
        if shell.state != PSInvocationState.COMPLETED:
            raise ScriptFailed("; ".join(map(str, shell.streams.error)) or "PowerShell stopped")
        return list(map(str, shell.output))

    def _abandon(self, shell: PowerShell, error: Unreachable) -> NoReturn:
        shell.stop()
        self.close()
        raise error

    def _opened(self) -> RunspacePool:
        if self._pool and time.monotonic() - self._last_used > _IDLE_SECONDS:
            transport = self._pool.connection.transport
            transport.close()
            transport.session = transport.encryption = None
        if self._pool is None:
            settings = self.settings
            if settings.auth == "basic" and not settings.https:
                raise Unreachable("Basic would send the password in the clear: use HTTPS, or NTLM")
            connection = WSMan(
                settings.host,
                port=settings.port,
                ssl=settings.https,
                auth=settings.auth,
                username=settings.user,
                password=settings.password,
                cert_validation=settings.certificate_authority or True,  # type: ignore[arg-type]
                no_proxy=True,
                read_timeout=60,
            )
            pool = RunspacePool(connection, host=self._console)
            pool.open()
            self._pool, self._login_works = pool, True
        return self._pool

    def _explained(self, error: Exception, was_open: bool) -> Unreachable:
        settings = self.settings
        place = f"{settings.host} port {settings.port}"
        if isinstance(error, AuthenticationError):
            return LoginRefused(
                f"Windows rejected the login of {settings.user}, which is not tried again. "
                "Check the password, and write a domain's account as user@domain. "
                f"If both are right, the account probably {NEEDS_ADMINISTRATOR}"
            )
        if isinstance(error, WSManFaultError) and error.code == _ACCESS_DENIED:
            return LoginRefused(f"the account {settings.user} {NEEDS_ADMINISTRATOR}")
        if isinstance(error, ImportError):
            return LoginRefused("Kerberos needs an extra on this machine: install provision with [kerberos]")
        if isinstance(error, SpnegoError):
            advice = ". Get a ticket with kinit, and use the host's full name" * (settings.auth == "kerberos")
            return LoginRefused(f"{settings.auth} failed: {error}{advice}")
        if was_open:
            return Unreachable(f"the connection was lost ({type(error).__name__})")
        if isinstance(error, requests.exceptions.SSLError):
            if "mismatch" in str(error).lower() or "doesn't match" in str(error):
                return Unreachable(
                    f"the certificate of {place} is for another name. Use that name as the host"
                )
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                return Unreachable(
                    f"the certificate of {place} is not trusted, or has expired. "
                    'Name it, or its authority, with WinRM(certificate_authority="file.pem")'
                )
            return Unreachable(f"{place} does not speak HTTPS. For HTTP, write WinRM(https=False)")
        if isinstance(error, requests.ConnectionError) and "resolve" in str(error):
            return Unreachable(f"the name {settings.host} is not known")
        if isinstance(error, requests.ConnectionError | requests.Timeout):
            other = (
                ". Enable-PSRemoting alone opens only HTTP, which needs WinRM(https=False)" * settings.https
            )
            return Unreachable(
                f"WinRM does not answer on {place}. Enable it there, and open the firewall{other}"
            )
        return Unreachable(f"WinRM on {place} failed: {error}")

    def forget(self) -> None:
        """Drops the connection without telling the host, which may be gone."""
        pool, self._pool = self._pool, None
        if pool:
            pool.connection.close()

    def close(self) -> None:
        with contextlib.suppress(requests.RequestException, WinRMError, SpnegoError, ParseError):
            if self._pool:
                self._opened().close()
        self.forget()
