"""Ubuntu, whose archive has signed modules for its own kernels.

Each of those fits one release of the driver, which is held. So that the kernel need not be held too, the
driver's DKMS package is installed beside them, and builds only for a kernel that has none.
"""

from collections.abc import Iterator
from dataclasses import replace

from provision.catalog.processors import Processor
from provision.catalog.schema import System
from provision.layout import DKMS_SETTINGS
from provision.planner.linux.apt.debian import Debian, image_metapackages
from provision.planner.linux.apt.manager import PREBUILT_PINS_FILE
from provision.planner.linux.distribution import own_python
from provision.planner.linux.driver_packages import DriverWork, at_installed_version, driver_work
from provision.planner.linux.kernels import KernelPackages, KernelWork, Prebuilt
from provision.planner.linux.repositories import MANAGED
from provision.planner.linux.steps import WriteFile
from provision.planner.steps import Step
from provision.planner.target import Plan, Target
from provision.shell import resource
from provision.snapshot import Snapshot
from provision.snapshot.packages import PREBUILT
from provision.text import listed

DEPMOD_FILE = "/etc/depmod.d/provision-nvidia.conf"
_MODULES = ("nvidia", "nvidia-uvm", "nvidia-modeset", "nvidia-drm", "nvidia-peermem")
_NEEDS_KEY = (
    "Under Secure Boot, such a module loads only after you have enrolled the host's key at its console"
)


class Ubuntu(Debian):
    origin = "Ubuntu"
    default_certificate = "/var/lib/shim-signed/mok/MOK.der"

    def fresh_install(self, system: System, processor: Processor) -> Snapshot:
        bare = self._bare_host(system, ["main", *system.components], "linux-image-generic")
        return replace(bare, pythons=own_python(system))

    def kernel_packages(self, target: Target, work: DriverWork) -> KernelPackages:
        names = replace(super().kernel_packages(target, work), headers_bring_compiler=False)
        if not (prefix := _prebuilt_prefix(target, work)):
            return names
        # Their metapackage brings the newest kernel, which a hold rules out.
        is_held = any(p.name in target.snapshot.administrators_holds for p in image_metapackages(target))
        # The virtual kernel is the generic one with fewer modules.
        flavours = (name.removeprefix("linux-image-").replace("virtual", "generic") for name in names.images)
        trackers = list(dict.fromkeys(prefix + flavour for flavour in flavours if not is_held))
        missing = [name for name in trackers if work.is_new or not target.snapshot.installed(name)]
        can_build = not _lacks_dkms(target, work)
        return replace(
            names,
            trackers=names.trackers * can_build,
            prebuilt=Prebuilt(prefix, missing),
            can_build=can_build,
        )

    def module_settings(self, target: Target, work: DriverWork, kernels: KernelWork) -> Iterator[WriteFile]:
        if target.request.driver_fixed_by:
            return
        present, settings = target.snapshot.files, resource("planner/linux/files/dkms-fallback.conf")
        prefix = None if _lacks_dkms(target, work) else _prebuilt_prefix(target, work)
        # Settings of the administrator's own stay. depmod prefers the prebuilt modules all the same.
        if prefix and present.get(DKMS_SETTINGS, MANAGED).startswith(MANAGED):
            yield WriteFile(
                title="Have DKMS skip kernels with a prebuilt module",
                path=DKMS_SETTINGS,
                content=settings,
                on_rollback="repeat",
                reason="a DKMS module is not signed by Ubuntu, and takes minutes to build",
            )
        if not (kernels.prebuilt if work.is_new else target.snapshot.driver.prebuilt):
            prefix = None
        if prefix or DEPMOD_FILE in present:
            folder = (prefix or "").removeprefix("linux-modules-").rstrip("-").replace("-server", "srv")
            overrides = "".join(f"override {module} * kernel/{folder}\n" for module in _MODULES)
            yield WriteFile(
                title="Prefer Ubuntu's prebuilt modules" if prefix else "Stop preferring prebuilt modules",
                path=DEPMOD_FILE,
                content=MANAGED + overrides if prefix else None,
                on_rollback="repeat",
                reason="a prebuilt module may be published after DKMS has built its own"
                if prefix
                else "this driver has none",
            )

    def holds(self, target: Target) -> list[Step]:
        if target.request.driver_fixed_by:
            return super().holds(target)
        work = driver_work(target)
        if not _lacks_dkms(target, work):
            holds = super().holds(target)
        elif _stays_held(target):
            # With the driver held alone, the next kernel could be left without a module.
            holds = self.manager.holds(target, with_kernel=True)
        else:
            return []
        return [*holds, *_prebuilt_pins(target, work)]

    def add_module_notes(
        self, target: Target, plan: Plan, names: KernelPackages, kernels: KernelWork
    ) -> None:
        if not names.prebuilt:
            return
        secure_boot, driver = target.snapshot.secure_boot and not target.is_image, target.stack.driver
        if not names.can_build and not target.request.spec.freeze_kernel:
            consequence = (
                "The kernel is held with the driver, and gets no security updates"
                if _stays_held(target)
                else "The driver is not held, so Ubuntu's updates replace it under running jobs"
            )
            plan.warnings.append(
                f"No DKMS package of driver {driver.version} is available for kernels that lack a prebuilt "
                f"module. {consequence}. `provision apply --upgrade-driver` fixes that."
            )
        if built := [build.kernel for build in kernels.builds if build.kernel in kernels.built_on_host]:
            why = (
                "Ubuntu's prebuilt one is for another release of the driver"
                if any(names.prebuilt.prefix + release in target.misfits for release in built)
                else "Ubuntu has no prebuilt one for it"
            )
            plan.lasting_warnings.append(
                f"DKMS builds the module for kernel {listed(built)}, since {why}."
                + f" {_NEEDS_KEY}." * secure_boot
            )
        elif secure_boot and names.can_build and not target.request.spec.freeze_kernel and self.holds(target):
            plan.lasting_warnings.append(
                "Once Ubuntu has a newer release of the driver, new kernels get their module from DKMS. "
                f"{_NEEDS_KEY}. Run `provision plan` before you boot a new kernel, or set freeze_kernel=True."
            )


def _prebuilt_prefix(target: Target, work: DriverWork) -> str | None:
    """None if the driver has no prebuilt modules, or if the administrator chose DKMS for it."""
    present, settings = target.snapshot.driver, target.snapshot.files.get(DKMS_SETTINGS)
    is_ours = settings is not None and settings.startswith(MANAGED)
    if work.is_new and not target.upgrades_driver:
        is_wanted = True
    else:
        is_wanted = present.builder == "prebuilt" or (is_ours and (work.is_new or bool(present.prebuilt)))
    return f"{work.packaging.prebuilt}-" if is_wanted and work.packaging and work.packaging.prebuilt else None


def _prebuilt_pins(target: Target, work: DriverWork) -> Iterator[WriteFile]:
    simulation = target.simulation
    gets_none = work.is_new and simulation and not any(map(PREBUILT.fullmatch, simulation.installs))
    is_wanted = _prebuilt_prefix(target, work) and not gets_none
    content = resource("planner/linux/files/prebuilt-modules.pref") if is_wanted else None
    if not target.snapshot.has_file(PREBUILT_PINS_FILE, content):
        yield WriteFile(
            title="Pin the prebuilt modules" if content else "Remove the pin on prebuilt modules",
            path=PREBUILT_PINS_FILE,
            content=content,
            on_rollback="repeat",
            reason="an upgrade for Ubuntu's next driver would remove them"
            if content
            else "this driver has none",
            protection=True,
        )


def _lacks_dkms(target: Target, work: DriverWork) -> bool:
    """Whether the driver has prebuilt modules alone, and the archive has dropped its release."""
    if work.is_new or work.packaging is None or target.snapshot.driver.builder != "prebuilt":
        return False
    package = at_installed_version(target, work.packaging, work.packaging.module)
    return target.is_rollback or package in target.unavailable


def _stays_held(target: Target) -> bool:
    is_held = any(package.held for package in target.snapshot.driver.parts)
    return is_held or target.is_rollback or target.request.spec.freeze_kernel
