"""Rehearses each distinct spec on a twin: a container or a VM. The real hosts are never contacted."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

from provision.catalog import Catalog
from provision.catalog.processors import DEFAULT_PROCESSOR, NO_JETSON, is_jetson
from provision.catalog.schema import System
from provision.controller.wheels import UvIndex
from provision.engine.events import Began, Event, Finished, Listener, Told
from provision.engine.report import HostReport, build_report
from provision.engine.results import Outcome, Proposal
from provision.engine.solving import SolveOptions, solve_offline
from provision.engine.status import Status
from provision.package_index import configured_index
from provision.problems import InvalidInput, Problem
from provision.solver import Refusal
from provision.solver.assume import declared_processor
from provision.solver.lock.file import Lock
from provision.spec import Host, Mirrors
from provision.spec.inventory import Inventory
from provision.testbed import TwinError
from provision.testbed.backends import Backend
from provision.testbed.record import Record
from provision.testbed.trial import Trial
from provision.testbed.upgrade import Upgrade, why_no_upgrade


@dataclass(frozen=True)
class Rehearsal:
    report: HostReport
    record: Record | None = None  # None if it got no twin

    def to_json(self) -> dict[str, object]:
        return {**self.report.to_json(), "twin": self.record and self.record.to_json()}


def rehearse(
    inventory: Inventory, lock: Lock, backend: Backend, logs: Path, emit: Listener, old: System | None = None
) -> list[Rehearsal]:
    """With `old`, each twin starts as that release and is upgraded to the declared one."""
    catalog = inventory.catalog
    obstacles = {host.name: _why_not(host, catalog, backend, old) for host in inventory.hosts}
    if all(obstacles.values()):
        raise InvalidInput(
            Problem(str(why), str(inventory.path), host=name) for name, why in obstacles.items()
        )
    eligible = [host for host in inventory.hosts if not obstacles[host.name]]
    backend.prepare([host.changed(os=old.id) if old else host for host in eligible], catalog)
    for notice in backend.remove_abandoned(logs):
        emit(Told(eligible[0].name, notice))
    done: dict[str, Rehearsal] = {}
    rehearsals = []
    for host in inventory.hosts:
        if obstacle := obstacles[host.name]:
            rehearsal = Rehearsal(
                HostReport(host.name, Status.SKIPPED, warnings=[f"Not rehearsed: {obstacle}."])
            )
        else:
            spec = _twin_spec(host)
            likeness = repr((spec.changed(name=""), lock.get(host.name)))
            if likeness not in done:
                done[likeness] = _rehearse(spec, inventory, lock, backend, logs, emit, old)
            rehearsal = done[likeness]
        rehearsals.append(replace(rehearsal, report=replace(rehearsal.report, name=host.name)))
        emit(Finished(host.name, rehearsal.report.status))
    return rehearsals


def _why_not(host: Host, catalog: Catalog, backend: Backend, old: System | None) -> str | None:
    if not host.os or not host.gpu:
        return "a twin is made from the declared os and gpu, so declare both for this host"
    if any(map(is_jetson, host.gpu)):
        return NO_JETSON
    if (processor := declared_processor(host, catalog)) is not DEFAULT_PROCESSOR:
        return f"twins are {DEFAULT_PROCESSOR.machine}, and this host is {processor.machine}"
    if (system := catalog.system(host.os)).is_derivative:
        return f'there is no twin of {system.name}; declare os="{system.like}" to rehearse on its parent'
    if obstacle := backend.why_not(system.family):
        return obstacle
    if (host.driver and host.driver.existing) or host.interpreters:
        return "it adopts a driver or an environment that only the real host has"
    return why_no_upgrade(old, catalog.system(host.os)) if old else None


def _twin_spec(host: Host) -> Host:
    """The host's spec, without its connection, accounts and passwords."""
    local_mirrors = Mirrors.model_construct(python_index=configured_index())
    return host.changed(
        connection=None,
        vagrant=None,
        user=None,
        sudo_password=None,
        enrolment_password=None,
        # A host's own deploys may ask which groups it is in.
        groups=host.groups if host.before or host.after else (),
        mirrors=host.mirrors.over(local_mirrors),
    )


def _rehearse(
    spec: Host,
    inventory: Inventory,
    lock: Lock,
    backend: Backend,
    logs: Path,
    emit: Listener,
    old: System | None,
) -> Rehearsal:
    def as_the_host(event: Event) -> None:
        if not isinstance(event, Finished):
            emit(replace(event, host=spec.name))

    catalog, folder = inventory.catalog, inventory.path.absolute().parent
    began, record = time.monotonic(), Record(spec.name, has_card=backend.lends_card(spec, catalog))
    options = SolveOptions(without_gpu=not record.has_card, lock=lock, index=UvIndex())
    report = HostReport(spec.name)
    if isinstance(solved := solve_offline(spec, catalog, options), Refusal):
        return Rehearsal(build_report(spec.name, Outcome.of(Proposal.solved(solved))))
    try:
        upgrade = Upgrade.to(spec, old, catalog, options) if old else None
        first = upgrade.spec if upgrade else spec
        with backend.twin(first, catalog, record, logs, lambda text: emit(Began(spec.name, text))) as started:
            twin = started.changed(os=spec.os, driver=spec.driver)
            locked = {twin.name: lock[spec.name]} if spec.name in lock else {}
            trial = Trial(twin, catalog, replace(options, lock=locked), folder, logs, as_the_host, record)
            if upgrade:
                upgrade.run(trial, backend.has_own_kernel)
            report = trial.run(backend.has_own_kernel)
    except (TwinError, OSError) as error:
        report = report.failed(str(error))
    for stage in record.stages:
        if stage.name == "remove" and stage.error and stage.error != report.error:
            lines = [report.error, f"removing the twin failed: {stage.error}"]
            report = report.failed("\n".join(filter(None, lines)))
    return Rehearsal(replace(report, seconds=time.monotonic() - began, log=report.log or record.log), record)
