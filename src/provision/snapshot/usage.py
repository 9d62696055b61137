"""Who would lose work if the GPU were disturbed, and what would stop a reboot."""

from dataclasses import dataclass, replace
from typing import Self

from provision.snapshot import SnapshotError
from provision.tags import tagged
from provision.text import shortened


@dataclass(frozen=True)
class HostUsage:
    gpu_processes: tuple[str, ...] = ()  # each as "python (pid 4242, student)"
    logins: tuple[str, ...] = ()  # each as "student (tty2)"
    passphrase_volumes: tuple[str, ...] = ()  # encrypted volumes that wait for a person at boot
    path_users: tuple[str, ...] = ()  # processes that use a folder which is to be deleted
    jobs: tuple[str, ...] = ()  # Slurm's, whether or not they use a GPU
    scheduler_error: str = ""  # why Slurm could not be asked for them
    scheduler_reboots: bool = False  # whether Slurm will reboot the node once that is idle

    @classmethod
    def parse(cls, output: str) -> Self:
        """From the output of usage.sh or usage.ps1."""
        if "usage-end" not in output.splitlines():
            raise SnapshotError(
                f"provision could not find out who is using the host: {output.strip()[-400:]}"
            )
        processes, logins, volumes = (
            tuple(dict.fromkeys(tagged(output, tag))) for tag in ("gpu-process", "login", "passphrase")
        )
        return cls(processes, logins, volumes)

    def without_logins_of(self, *users: str | None) -> Self:
        return replace(self, logins=tuple(one for one in self.logins if one.split()[0] not in users))

    @property
    def users(self) -> str:
        """The GPU processes and the logins, in words. Empty if the host is idle."""
        parts = {
            "Slurm is running": self.jobs,
            "the GPU is in use by": self.gpu_processes,
            "its files are in use by": self.path_users,
            "logged in:": self.logins,
        }
        return "; ".join(f"{lead} {shortened(names)}" for lead, names in parts.items() if names)
