"""Rollback on Windows, which restores a driver by running its kept installer."""

from collections.abc import Iterator

from provision.layout import WINDOWS_ROOT
from provision.planner import network, rollback_record
from provision.planner.steps import Reboot, Step
from provision.planner.target import Plan, Target
from provision.planner.windows import libraries, releases
from provision.planner.windows.reboots import with_pending_reboot
from provision.planner.windows.steps import KeepInstaller, RebootFirst, RunKeptInstaller, ShortenPath
from provision.snapshot.rollback import OldDriver, RestorePoint
from provision.snapshot.windows_rollback import PENDING
from provision.versions import Dotted

GB = 10**9


def keeping(target: Target, plan: Plan) -> Iterator[Step]:
    """The step that keeps the present driver's installer, before that driver is replaced."""
    old, kept = target.request.installed.driver, target.snapshot.rollback
    if not (old and old.version and rollback_record.is_worth_keeping(target)):
        return
    payload = releases.catalog_installer(target, old.branch)
    if kept.is_unreadable:
        why = "the host's record is damaged, or was written by a newer version of provision"
    elif str(old.version) in kept.kept_packages:
        return
    elif payload and releases.catalog_release(target, old.branch) == old.version:
        # A host that is given its installer may well have no internet.
        is_optional = releases.own_installer(target) is not None
        yield KeepInstaller(
            version=old.version,
            payload=payload,
            variables=network.variables(target),
            is_optional=is_optional,
            reason="--rollback needs it"
            + "; if it cannot be fetched, the driver cannot be rolled back" * is_optional,
            space={WINDOWS_ROOT: GB},
        )
        return
    else:
        why = "its installer is not on the host, and the catalog has no download of that release"
    plan.lasting_warnings.append(f"A rollback cannot restore driver {old.version}: {why}.")


def add_driver(target: Target, result: Plan, old: OldDriver) -> None:
    snapshot, version, works = target.snapshot, Dotted(old.version), target.request.installed.driver_works
    kept, has_begun = snapshot.rollback.kept_packages, snapshot.rollback.state == "returning"
    awaits_reboot = snapshot.windows is not None and snapshot.windows.installer_asks_reboot
    if snapshot.loaded_version == version and not awaits_reboot:
        return
    if target.without_gpu:
        result.warnings.append(f"NVIDIA's installer needs its card, so driver {version} is not restored.")
    elif old.version not in kept and (snapshot.loaded_version != version or PENDING in kept):
        # Refusing a rollback that has begun would refuse every later run too.
        said = result.warnings if has_begun else result.conflicts
        said.append(f"A rollback cannot restore driver {version}: its installer was not kept.")
    elif awaits_reboot and has_begun and PENDING not in kept:
        result.steps.append(Reboot(reason="an installer has requested a reboot"))
    elif awaits_reboot:
        reason = (
            f"an installer has requested a reboot; then driver {version} is restored, which may take another"
        )
        result.steps.append(RebootFirst(reason=reason))
    else:
        present = f", in place of {snapshot.loaded_version}" if snapshot.loaded_version else ""
        steps: list[Step] = [
            RunKeptInstaller(
                version=version,
                replaces_loaded_driver=works,
                reason=f"from the installer that was kept on the host{present}",
                space={WINDOWS_ROOT: 3 * GB},
            ),
            Reboot(reason="only if the driver's installer asks for it", is_fallback=True),
        ]
        result.steps += with_pending_reboot(steps, snapshot.windows)


def path_steps(target: Target, point: RestorePoint) -> Iterator[Step]:
    added = [folder for folder, was in point.files.items() if was is None]
    if folders := libraries.on_path(target.snapshot, added):
        yield ShortenPath(folders=tuple(folders), reason=rollback_record.AS_BEFORE)
