"""Warnings in a diagnosis: what could not be checked, and faults that are still to come."""

from collections.abc import Iterator

from provision.catalog.frameworks import FRAMEWORKS
from provision.doctor import framework_rules
from provision.doctor.jobs import BUSY, DRIVER_JOB, job_section
from provision.snapshot import Snapshot, faults
from provision.text import listed, size

_DOCKERS_SHM = 64 * 2**20


def caveats(snapshot: Snapshot, as_image: bool) -> Iterator[str]:
    version = snapshot.driver.version
    owns_kernel = not snapshot.windows and (as_image or not snapshot.borrows_driver)
    for kernel in (
        faults.kernels_without_module(snapshot, version, as_image) if version and owns_kernel else ()
    ):
        if kernel.release != snapshot.kernel:
            yield (
                f"Kernel {kernel.release} boots next, and has no NVIDIA module. "
                "Do not reboot before `provision apply`."
            )
    if owns_kernel and version and (doubt := faults.doubt_about_next_kernel(snapshot, version)):
        yield doubt
    if owns_kernel and not as_image and snapshot.symptoms.messages is None:
        yield "Not checked: the kernel log, which only root may read here."
    if snapshot.upkeep.has_uninstaller and version and not faults.runfile_libraries(snapshot):
        yield (
            "The host has a driver from a .run file as well as the packaged one. "
            "The next update of either will cause a version mismatch. Remove one of them."
        )
    if snapshot.container and (snapshot.symptoms.shared_memory or _DOCKERS_SHM + 1) <= _DOCKERS_SHM:
        yield (
            "For data loaders and NCCL only (shared-memory-too-small): /dev/shm has "
            f"{size(snapshot.symptoms.shared_memory or 0)}. "
            "Start the container with --shm-size or --ipc=host."
        )
    if not as_image and not snapshot.sections.keys() & {DRIVER_JOB, BUSY}:
        yield "Not tried: a GPU job, which needs Python and a loaded driver with nvidia_uvm."
    elif (
        not as_image
        and BUSY not in snapshot.sections
        and not snapshot.sections[DRIVER_JOB]
        and snapshot.is_root
        and not snapshot.windows
    ):
        for found in framework_rules.installations(snapshot):
            if found.environment.runs and job_section(found) not in snapshot.sections:
                yield (
                    f"Not tried: {found}, since doctor does not run a user's programs as root. "
                    "Run doctor as that user."
                )
    if owns_kernel and not snapshot.kernels:
        yield "Not checked: the installed kernels, under /boot."
    if not (as_image or snapshot.environments):
        yield "No environment was examined. Name one with `provision doctor --python PATH`."
    elif not as_image and not any(framework_rules.installations(snapshot)):
        titles = listed((row.title for row in FRAMEWORKS.values()), "or")
        yield f"No {titles} was found in the environments."
