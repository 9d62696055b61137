"""Under Secure Boot, a module that the host builds loads only once the host's key is enrolled."""

from provision.planner.linux.driver_packages import DriverWork
from provision.planner.linux.kernels import KernelWork
from provision.planner.linux.steps import EnrolKey
from provision.planner.linux.transaction import Wanted
from provision.planner.target import Plan, Target

_PROGRAMS = ("mokutil", "openssl")


def must_enrol(target: Target, work: DriverWork, kernels: KernelWork) -> bool:
    """A loaded module that the host built proves that its key is known."""
    snapshot = target.snapshot
    is_own_loaded = "nvidia" in snapshot.modules and not snapshot.driver.has_prebuilt_for(snapshot.kernel)
    is_proven = is_own_loaded and not work.replaces
    return snapshot.secure_boot and bool(kernels.built_on_host) and not (target.is_image or is_proven)


def would_lose_driver(target: Target, work: DriverWork) -> bool:
    return work.replaces and "nvidia" in target.snapshot.modules


def add_packages(target: Target, plan: Plan, wanted: Wanted, work: DriverWork) -> None:
    missing = [name for name in _PROGRAMS if name not in target.snapshot.programs]
    if missing and would_lose_driver(target, work):
        plan.conflicts.append(
            "Secure Boot must trust the new module before the old one is removed, "
            f"but {missing[0]} is missing. "
            "Install it."
        )
    wanted.add("the tools for Secure Boot", missing)


def step(target: Target, certificate: str) -> EnrolKey:
    return EnrolKey(
        certificate=certificate,
        password=target.request.spec.enrolment_password,
        reason=f"unless {certificate} is enrolled already, someone must confirm that at the console",
    )
