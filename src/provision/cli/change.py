"""The flags that `plan` and `apply` share, and the goal that they stand for."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from provision.cli.console import messages, say
from provision.controller.wheels import UvIndex
from provision.engine.solving import SolveOptions
from provision.problems import InvalidInput, Problem
from provision.solver.lock.file import Lock
from provision.spec.inventory import Inventory
from provision.text import listed

if TYPE_CHECKING:
    from provision.engine.converge import Goal
    from provision.engine.goals.bundles import Serve


@dataclass(frozen=True)
class Change:
    without_gpu: bool
    upgrade_driver: bool
    rollback: bool
    prune: bool
    rollback_on_failure: bool = False
    bundle: "Serve | None" = None

    def with_bundle(self, folder: Path | None, inventory: Path) -> "Change":
        """Opens the bundle, if there is one, and says how old it is."""
        if folder is None:
            return self
        from provision.bundle.store import Store
        from provision.engine.goals.bundles import Serve

        words = [
            "provision",
            "bundle",
            str(inventory),
            "-o",
            str(folder),
            *["--without-gpu"] * self.without_gpu,
        ]
        store = Store.open(folder, f"{_completion(words)} If none does, add --offline.")
        words += ["--offline"] if store.manifest.is_offline else ["--upgrade-driver"] * self.upgrade_driver
        age = {0: "today", 1: "yesterday"}.get(store.days_old, f"{store.days_old} days ago")
        say(
            messages(),
            f"The bundle was made {age}, on {store.manifest.made:%Y-%m-%d}. It has no newer packages.",
        )

        def remedy(packages: Sequence[str]) -> str:
            return _completion(
                [*words, *(["--add", ",".join(packages)] if packages and store.manifest.is_offline else [])]
            )

        return replace(self, bundle=Serve(store, remedy))

    def check_flags(self, without_host: dict[str, bool]) -> None:
        """--rollback excludes the other flags, and they all need a real host."""
        own = {"--rollback": self.rollback, "--upgrade-driver": self.upgrade_driver, "--prune": self.prune}
        own |= {"--bundle": self.bundle is not None}
        given, assumed = ([flag for flag, is_on in flags.items() if is_on] for flags in (own, without_host))
        if clash := (given[1:] if self.rollback else []) + (assumed if given else []):
            raise InvalidInput([Problem(f"cannot be combined with {listed(clash, 'or')}", field=given[0])])

    def solve_options(self, lock: Lock) -> SolveOptions:
        options = SolveOptions(self.without_gpu, lock, upgrade_driver=self.upgrade_driver)
        return (
            replace(options, spare_lock=self.bundle.store.lock)
            if self.bundle
            else replace(options, index=UvIndex())
        )

    def goal(self, options: SolveOptions, inventory: Inventory) -> "Goal":
        # Importing pyinfra is slow, and --offline does not need it.
        from provision.engine.goals.apply import Apply
        from provision.engine.goals.rollback import Rollback

        if self.rollback:
            return Rollback(options)
        all_hosts = (*inventory.hosts, *inventory.unselected)
        return Apply(options, self.prune, self.rollback_on_failure, all_hosts, self.bundle)


def _completion(words: Sequence[str]) -> str:
    hosts = " and the hosts" * ("--offline" not in words)
    return f"To complete it, run `{shlex.join(words)}` on a machine that reaches the internet{hosts}."
