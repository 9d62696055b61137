"""Gathers what the doctor needs from a host: for `provision doctor`, and to explain a failed run."""

import json
from contextlib import suppress
from dataclasses import replace

from provision.doctor.declared import declared_section, interpreter_of
from provision.doctor.diagnose import Diagnosis, diagnose
from provision.doctor.findings import finding, ranked
from provision.doctor.framework_rules import Installation, installations, is_own
from provision.doctor.jobs import ARCHITECTURES, BUSY, DRIVER_JOB, job_section
from provision.engine import busy
from provision.engine.context import Context
from provision.engine.results import Outcome
from provision.health.occupancy import may_be_shortage
from provision.snapshot import Snapshot, SnapshotError
from provision.snapshot.script import USUAL
from provision.solver import Stack
from provision.transport.errors import NoRoot
from provision.verify.job import GpuJob, architectures_job, driver_job, framework_job
from provision.verify.judge import judge, records, skips
from provision.verify.stages import plain_python
from provision.verify.workload import Workload

_SECTIONS = (*USUAL, "symptoms", "messages")


def examine(context: Context) -> Outcome:
    context.journal.begin("Reading the host")
    snapshot = context.host.snapshot(_SECTIONS, health=True)
    user, warnings = _job_user(context, snapshot)
    added = {
        **declared_section(context.spec, snapshot),
        **_architectures(context, snapshot),
        **_job_results(context, snapshot, user),
    }
    snapshot = replace(snapshot, sections={**snapshot.sections, **added})
    return Outcome.diagnosed(_diagnose(context, snapshot), snapshot).warned(*warnings)


def _job_user(context: Context, snapshot: Snapshot) -> tuple[str, list[str]]:
    """The inventory's user, if the login can become that one without being asked for a password."""
    user = context.spec.user
    if not user or user == snapshot.login or not snapshot.account_exists or snapshot.windows:
        return snapshot.login, []
    try:
        context.connection.gain_root()
    except NoRoot as refusal:
        return snapshot.login, [
            f"Not tried: the GPU job as {user}, since {refusal}. It ran as {snapshot.login}."
        ]
    return user, []


def _architectures(context: Context, snapshot: Snapshot) -> dict[str, str]:
    """The system's Python reads the libraries, so nothing of an environment runs."""
    python = plain_python(snapshot)
    interpreters = list(snapshot.environments)
    is_trusted = python and (snapshot.pythons or is_own(python) or not snapshot.is_root)
    if context.host.without_gpu or not (python and is_trusted and interpreters):
        return {}
    context.journal.begin("Reading what the libraries were compiled for")
    output = run_as_login(context, snapshot, architectures_job(python, interpreters))
    return {
        f"{ARCHITECTURES}{record['interpreter']}": json.dumps(record.get("packages"))
        for record in records(output)
        if record.get("interpreter") in interpreters
    }


def explain_failure(context: Context, outcome: Outcome) -> Outcome:
    """Adds the doctor's findings, if a step or the GPU job has failed."""
    if not outcome.has_failed_on_host:
        return outcome
    context.journal.begin("Looking for the cause")
    # The failure itself matters more than a failure to explain it.
    with suppress(OSError, SnapshotError):
        snapshot = context.host.snapshot(_SECTIONS, health=True)
        if snapshot.symptoms.messages is None and context.connection.has_root:
            snapshot = replace(
                snapshot, symptoms=replace(snapshot.symptoms, messages=context.host.kernel_log())
            )
        failed = {check.stage for check in outcome.checks if not check.ok}
        passed = {check.stage for check in outcome.checks} - failed
        snapshot = _narrowed(snapshot, outcome.target.stack, passed)
        output = "\n".join([outcome.error or "", *outcome.job_outputs])
        proven = [
            finding(one.cause, str(one)) for one in outcome.health if one.level == "failed" and one.cause
        ]
        found = _diagnose(context, snapshot, output)
        findings = [
            *found.findings,
            *(one for one in proven if one.cause not in {f.cause for f in found.findings}),
        ]
        return replace(
            outcome, findings=tuple(ranked(findings)), health=outcome.health or tuple(found.health)
        )
    return outcome


def run_as_login(context: Context, snapshot: Snapshot, job: GpuJob) -> str:
    """Runs a GPU job without root, and returns its output."""
    return context.host.launch(
        job.told(driver="nvcuda.dll" if snapshot.windows else None), snapshot.login, False
    )


def _diagnose(context: Context, snapshot: Snapshot, output: str = "") -> Diagnosis:
    found = diagnose(snapshot, context.catalog, context.host.without_gpu, output)
    if not (context.spec.driver and context.spec.driver.existing):
        return found
    # `apply` is not allowed to repair this host's driver.
    return replace(
        found, findings=[replace(f, out_of_reach=f.out_of_reach or f.is_in_driver) for f in found.findings]
    )


def _job_results(context: Context, snapshot: Snapshot, user: str) -> dict[str, str]:
    """A job runs only on a driver that is up, since it would otherwise load it, and so change the host."""
    python = plain_python(snapshot)
    is_up = (
        snapshot.windows
        or snapshot.borrows_driver
        or (not snapshot.missing_modules and "/dev/nvidia-uvm" in snapshot.nodes)
    )
    has_gpu = snapshot.gpus or (snapshot.own_cards and not snapshot.has_gpus_hidden_by_slurm)
    if context.host.without_gpu or not (python and is_up and has_gpu):
        return {}
    results = _run_jobs(context, snapshot, user, python, [])
    short = {name: failure for name, failure in results.items() if may_be_shortage(failure)}
    if not (occupied := busy.after_failure(context, snapshot, "\n".join(short.values()))):
        return results
    free = [gpu.uuid for gpu in snapshot.gpus if gpu.address not in occupied]
    others = {name: failure for name, failure in results.items() if name not in short}
    if free and all(free):
        others = _run_jobs(context, snapshot, user, python, free)
    return {**others, BUSY: busy.describe(snapshot, occupied)}


def _run_jobs(
    context: Context, snapshot: Snapshot, user: str, python: str, devices: list[str]
) -> dict[str, str]:
    def failure_of(job: GpuJob) -> str:
        """Empty if the job passes. Otherwise its error, and then its output."""
        job = job.told(devices=devices, driver="nvcuda.dll" if snapshot.windows else None)
        output = context.host.launch(job, user, user != snapshot.login)
        for reason in skips([output]):
            context.journal.warn(reason)
        error = next((check.error for check in judge(job, output, []) if check.error), None)
        printed = "\n".join(line for line in output.splitlines() if not line.startswith("provision-"))
        return f"{error}\n{printed[-6000:]}" if error else ""

    workload = Workload.random()
    context.journal.begin("Testing the driver")
    results = {DRIVER_JOB: failure_of(driver_job(python, workload))}
    for found in installations(snapshot) if not results[DRIVER_JOB] else ():
        environment = found.environment
        # Root must not run a program that a user can have changed.
        if environment.runs and not (user == "root" and environment.owner not in ("root", "")):
            context.journal.begin(f"Testing {found}")
            job = framework_job(found.framework, found.framework, environment.interpreter, workload)
            job = replace(job, versions={found.framework: str(found.version)})
            results[job_section(found)] = failure_of(job.told(imports=_to_import(context, snapshot, found)))
    return results


def _to_import(context: Context, snapshot: Snapshot, found: Installation) -> list[str]:
    """The installed packages that are declared, or that are known to be compiled against the framework."""
    declared = (
        demand.name
        for entry in context.spec.framework
        if interpreter_of(entry, snapshot) == found.environment.interpreter
        for demand in entry.project.demands
    )
    known = (n for n in found.environment.packages if context.catalog.framework_of(n) == found.framework)
    return sorted({*declared, *known} & found.environment.packages.keys())


def _narrowed(snapshot: Snapshot, stack: Stack, passed: set[str]) -> Snapshot:
    """Keeps only the stack's environments that did not pass, so that no other's faults are blamed."""
    suspects = {e.interpreter for e in stack.environments if f"3-{e.name}" not in passed}
    return replace(
        snapshot,
        environments={path: found for path, found in snapshot.environments.items() if path in suspects},
        symptoms=snapshot.symptoms if stack.toolkit else replace(snapshot.symptoms, compiler_chosen=True),
        sections={**snapshot.sections, **({DRIVER_JOB: ""} if "1-driver" in passed else {})},
    )
