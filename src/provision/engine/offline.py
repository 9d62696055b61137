"""Solves and plans for fresh installs of the declared systems, with no connection."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from provision.engine import solving
from provision.engine.report import HostReport, build_report
from provision.engine.results import Outcome, Proposal
from provision.engine.solving import SolveOptions
from provision.spec import WinRM
from provision.spec.inventory import Inventory

if TYPE_CHECKING:
    from provision.engine.goals.bundles import Fill


def solve_offline(inventory: Inventory, options: SolveOptions) -> list[HostReport]:
    return [build_report(name, Outcome.of(proposal)) for name, proposal in _solved(inventory, options)]


def plan_offline(inventory: Inventory, options: SolveOptions) -> list[HostReport]:
    plan = Proposal.as_upgrade_preview if options.as_os else Proposal.without_simulation
    return [build_report(name, Outcome.of(plan(proposal))) for name, proposal in _solved(inventory, options)]


def fill_offline(inventory: Inventory, options: SolveOptions, fill: "Fill") -> Iterator[HostReport]:
    for name, proposal in _solved(inventory, options):
        outcome = Outcome.of(proposal)
        yield build_report(name, outcome.then(partial(_filled, fill)) if proposal.target else outcome)


def _filled(fill: "Fill", outcome: Outcome) -> Outcome:
    return Outcome.of(outcome.proposal.planned(*fill.plan_offline(outcome.target)))


def _solved(inventory: Inventory, options: SolveOptions) -> Iterator[tuple[str, Proposal]]:
    inventory.require_declared("--offline")
    for spec in inventory.hosts:
        proposal = Proposal.solved(solving.solve_offline(spec, inventory.catalog, options))
        is_windows = proposal.target and proposal.target.request.system.platform == "windows"
        if is_windows and not isinstance(spec.connection, WinRM):
            proposal = proposal.warned("To apply this plan, a Windows host needs connection=WinRM(...).")
        yield spec.name, proposal
