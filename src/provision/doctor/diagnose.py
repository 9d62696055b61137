"""Diagnoses a host from the driver rules, the framework rules and the output of failed jobs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from provision.catalog import Catalog
from provision.doctor import framework_rules, package_rules
from provision.doctor.architectures import architecture_findings, architecture_notes
from provision.doctor.caveats import caveats
from provision.doctor.declared import declared_findings
from provision.doctor.driver_rules import driver_findings
from provision.doctor.explain import explain_text
from provision.doctor.findings import Finding, finding, ranked
from provision.doctor.framework_rules import Installation
from provision.doctor.jobs import BUSY, DRIVER_JOB, JOB, job_section
from provision.doctor.slurm_rules import slurm_findings, slurm_notes
from provision.health.model import HealthCheck
from provision.health.passive import passive_checks
from provision.planner.linux.grace import grace_warnings
from provision.snapshot import Snapshot
from provision.solver.observe import cards_of, system_of
from provision.text import listed

_IN_AN_ENVIRONMENT = (
    "environment-python-gone",
    "cpu-only-build",
    "gpu-too-new-for-build",
    "gpu-too-old-for-build",
)
_LASTING = ("gpu-off-bus", "closed-module-on-blackwell", "pci-bar-unassigned")


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    failures: list[str]  # failed GPU jobs, whether or not a cause is known
    warnings: list[str]
    health: list[HealthCheck]
    busy: str  # on which GPUs, and because of whom, the jobs could not run

    @property
    def is_broken(self) -> bool:
        return bool(self.findings or self.failures)


def diagnose(snapshot: Snapshot, catalog: Catalog, as_image: bool = False, said: str = "") -> Diagnosis:
    """`said` is the output of what has just failed on the host."""
    installed, catalog = list(framework_rules.installations(snapshot)), catalog.for_arch(snapshot.machine)
    passed = [one for one in installed if snapshot.sections.get(job_section(one)) == ""]
    # If one framework works, another's CPU build or an unused toolkit gives only a note.
    unused = [one for one in installed if _is_unused_cpu_build(one, passed)]
    on_toolkit = list(framework_rules.toolkit_findings(snapshot, catalog))
    outputs = [
        body
        for name, body in snapshot.sections.items()
        if name.startswith(JOB) and body and name not in map(job_section, unused)
    ]
    works = passed and not (said or outputs)
    health = [] if as_image else passive_checks(snapshot)
    faults = [check for check in health if check.level == "failed"]
    found = [
        *(finding(check.cause, f"{check.gpu}: {check.message}.") for check in faults if check.cause),
        *driver_findings(snapshot, catalog, as_image),
        *declared_findings(snapshot),
        *([] if as_image else slurm_findings(snapshot)),
        *([] if as_image else architecture_findings(snapshot, catalog)),
        *([] if works else on_toolkit),
        *_in_environments(snapshot, catalog, unused),
        *_from_text(snapshot, "\n".join([*outputs, said]), as_image),
    ]
    if system_of(snapshot, catalog).family == "other":
        found = [
            replace(one, out_of_reach=one.out_of_reach or one.cause not in _IN_AN_ENVIRONMENT)
            for one in found
        ]
    failures = [*(body.partition("\n")[0] for body in outputs), *map(str, faults)]
    if snapshot.gpus and not (as_image or found) and (lost := _cards_without_gpu(snapshot)):
        failures.append(f"The driver does not list the card at {listed(lost)}.")
    if not (as_image or snapshot.own_cards or snapshot.gpus or found):
        failures.append("No NVIDIA card can be seen. In a container or a VM, it must be passed through.")
    notes = [f"{one} is a CPU build." for one in unused]
    notes += (f"For builds with nvcc only ({one.cause}): {one.evidence[0]}" for one in on_toolkit if works)
    notes += package_rules.notes(snapshot, installed)
    notes += [] if as_image else architecture_notes(snapshot, catalog)
    notes += [] if as_image else slurm_notes(snapshot)
    notes += grace_warnings(cards_of(snapshot, catalog), snapshot)
    warnings = [*caveats(snapshot, as_image), *notes]
    return Diagnosis(ranked(found), failures, warnings, health, snapshot.sections.get(BUSY, ""))


def _cards_without_gpu(snapshot: Snapshot) -> list[str]:
    if snapshot.borrows_driver or snapshot.windows or snapshot.in_slurm_job:
        return []
    listed_by_driver = {gpu.address for gpu in snapshot.gpus}
    return [
        c.address for c in snapshot.own_cards if c.driver == "nvidia" and c.address not in listed_by_driver
    ]


def _is_unused_cpu_build(found: Installation, passed: list[Installation]) -> bool:
    environment = found.environment
    return not environment.is_gpu_build(found.framework) and any(
        one.environment is environment for one in passed
    )


def _in_environments(snapshot: Snapshot, catalog: Catalog, unused: list[Installation]) -> Iterator[Finding]:
    for found in framework_rules.installations(snapshot):
        # The job ran in a fresh login, so it says nothing of this process's LD_LIBRARY_PATH.
        yield from framework_rules.shadowing(snapshot, found)
        findings = list(package_rules.despite_a_job(snapshot, catalog, found))
        if snapshot.sections.get(job_section(found)) != "" and found not in unused:
            findings += framework_rules.framework_findings(snapshot, catalog, found)
            findings += package_rules.mismatches(catalog, found)
        yield from (replace(one, out_of_reach=not found.is_own) for one in findings)


def _from_text(snapshot: Snapshot, said: str, as_image: bool) -> Iterator[Finding]:
    lacks_gpu = bool(_cards_without_gpu(snapshot))
    works = snapshot.sections.get(DRIVER_JOB) == "" and not lacks_gpu
    if not (as_image or snapshot.borrows_driver or works):
        # The kernel log also has faults since fixed, so with the driver loaded only lasting ones count.
        lasting = _LASTING if "nvidia" in snapshot.modules else None
        for logged in explain_text(snapshot.symptoms.messages or "").findings:
            # The host's own log lacks no line that would give a better reason.
            if logged.cause == "gpu-init-failed" and lacks_gpu:
                yield finding(logged.cause, *logged.evidence)
            elif logged.is_certain and (
                logged.cause in lasting if lasting else logged.cause != "driver-library-mismatch"
            ):
                yield logged
    ruled_out = set(_ruled_out(snapshot))
    for found in explain_text(said).findings:
        if (
            found.cause == "stale-after-suspend"
            and snapshot.upkeep.suspends
            and "nvidia_uvm" in snapshot.modules
        ):
            yield finding(
                found.cause,
                *found.evidence,
                f"The host has been suspended {snapshot.upkeep.suspends} times since its boot.",
            )
        elif found.is_certain or found.cause not in ruled_out:
            yield found


def _ruled_out(snapshot: Snapshot) -> Iterator[str]:
    """Causes that the snapshot rules out, although the output may suggest them."""
    if "nvidia" in snapshot.modules or snapshot.gpus:
        yield from (
            "module-not-built-for-kernel",
            "kernel-headers-missing",
            "kernel-too-new-for-driver",
            "nouveau-owns-gpu",
        )
        yield "driver-not-installed"
    if "/dev/nvidia-uvm" in snapshot.nodes and "/dev/nvidia-uvm" not in snapshot.unusable_nodes:
        yield "uvm-not-loaded"
    found = list(framework_rules.installations(snapshot))
    environments = [one.environment for one in found]
    conditions = {
        "gpu-off-bus": len(snapshot.gpus) < max(len(snapshot.own_cards), 1),
        "cpu-only-build": not found or not all(one.environment.is_gpu_build(one.framework) for one in found),
        "cudnn-missing": not found or not all(e.cudnn for e in environments),
        "cuda-libs-missing": not found or not all(e.cuda_runtime for e in environments),
        "wsl-linux-driver": snapshot.wsl,
        "secure-boot-rejects-module": snapshot.secure_boot,
        "stale-after-suspend": snapshot.upkeep.suspends,
        "device-permissions": snapshot.nodes_restricted or snapshot.unusable_nodes,
        "gpus-hidden-by-env": snapshot.gpus,
        "gpu-init-failed": len(snapshot.gpus) < max(len(snapshot.own_cards), 1),
        "wsl-gpu-not-shared": snapshot.wsl,
        "container-lost-gpu": snapshot.container,
        "vc-runtime-missing": snapshot.windows,
        "cuda-wheels-mixed": any(any(package_rules.mixed_wheels(e)) for e in environments),
    }
    yield from (cause for cause, is_possible in conditions.items() if not is_possible)
