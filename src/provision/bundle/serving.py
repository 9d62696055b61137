"""Changes a host's plan so that it takes everything from a bundle."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import PurePosixPath, PureWindowsPath

from provision.bundle import names
from provision.bundle.packages import Packages, sources_of
from provision.bundle.source_packages import Origin
from provision.bundle.sources import system_key
from provision.layout import BUNDLED_FILES, BUNDLED_PACKAGES, ROOT, WINDOWS_ROOT
from provision.planner.bundle_steps import BundledFile, CopyFromBundle
from provision.planner.linux.environments.prefix import UsePrefix
from provision.planner.linux.steps import (
    InstallBazel,
    InstallCudnn,
    InstallPackages,
    KeepDriver,
    RepairDriverFiles,
)
from provision.planner.steps import BuildEnvironment, InstallUv, Step
from provision.planner.target import Plan, Target
from provision.planner.windows.steps import Delivery, InstallPython
from provision.text import size


class Serving:
    """For one plan of one host."""

    def __init__(self, packages: Packages, target: Target) -> None:
        self.packages, self.store, self.target = packages, packages.store, target
        self.platform = target.request.system.platform
        self.root = (PureWindowsPath if self.platform == "windows" else PurePosixPath)(
            BUNDLED_FILES[self.platform]
        )
        self.to_copy: dict[str, str] = {}  # each name, by its path on the host
        self.used: list[str] = []  # the names of those that their own step sends
        self.absent: list[str] = []

    def steps(self, plan: Plan, sent: Collection[BundledFile]) -> list[Step]:
        """Raises Unusable unless the bundle has all that they need. The host has `sent` already."""
        lacking = self._add_packages(plan) if any(map(_installs_packages, plan.steps)) else []
        steps = [self._served(step, plan) for step in plan.steps]
        if not (self.to_copy or self.used or self.absent):
            return steps
        self.packages.require_system(self.target)
        self.store.require([*self.to_copy.values(), *self.used], self.absent, lacking)
        files = (self.store.file(name, path) for path, name in self.to_copy.items())
        if unsent := tuple(file for file in files if file not in sent):
            protects = all(
                new.protection for new, old in zip(steps, plan.steps, strict=True) if new is not old
            )
            place = max(
                (place + 1 for place, one in enumerate(steps) if isinstance(one, UsePrefix)), default=0
            )
            steps.insert(place, self._copy(unsent, protects))
        return steps

    def _copy(self, files: tuple[BundledFile, ...], protects: bool) -> Step:
        packages = sum(file.size for file in files if file.path.startswith(BUNDLED_PACKAGES))
        total = sum(file.size for file in files)
        space = {"/var": packages, WINDOWS_ROOT if self.platform == "windows" else ROOT: total - packages}
        return CopyFromBundle(
            files=files,
            reason=f"the next steps need {len(files)} ({size(total)}); "
            "files that the host already has are skipped",
            download=total,
            space={folder: count for folder, count in space.items() if count},
            protection=protects,
        )

    def _add_packages(self, plan: Plan) -> list[str]:
        """Returns the packages that the bundle lacks."""
        needed, _ = self.packages.needed(self.target, plan)
        entries, sources = self.store.manifest.files, sources_of(self.target, plan.steps, {})
        wrong = [
            one.name
            for one in needed
            if one.name not in entries or one.sha256 not in (None, entries[one.name].sha256)
        ]
        self.absent += (name.rpartition("/")[2] for name in wrong)
        for name in (*self.packages.indexes, *(one.name for one in needed if one.name not in wrong)):
            self.to_copy[f"{BUNDLED_PACKAGES}/{name}"] = name
        return [sources.package_in(name.rpartition("/")[2]) for name in wrong]

    def _served(self, step: Step, plan: Plan) -> Step:
        if isinstance(step, InstallPackages | KeepDriver | RepairDriverFiles):
            sources = sources_of(self.target, plan.steps, step.variables)
            own = sources.variables_for(self.store, BUNDLED_PACKAGES, self.packages.addresses)
            return replace(step, variables={**step.variables, **own}, download=None)
        if isinstance(step, InstallUv):
            wheel = self._wheel([step.sha256], f"uv {step.version}")
            file = self.store.file(wheel, "") if self._use(wheel) else None
            return replace(step, wheel=file.source, download=file.size) if file else step
        if isinstance(step, BuildEnvironment):
            return self._environment(step)
        if isinstance(step, InstallPython):
            return replace(step, variables=self._uv_variables(step))
        if download := names.download_of(step):
            if isinstance(step, InstallCudnn | InstallBazel):
                return replace(step, url=self._place([download[0]])[0])
            if isinstance(step, Delivery) and self._use(download[0]):
                file = self.store.file(download[0], "")
                return replace(
                    step, payload=replace(step.payload, bundled=str(file.source)), download=file.size
                )
        return step

    def _environment(self, step: BuildEnvironment) -> Step:
        environment, variables = step.environment, self._uv_variables(step)
        if not environment.pins:
            self.absent.append(
                f"the packages of the environment {environment.name}, as it is declared for this host"
            )
            return step
        self._place([name for pin in environment.pins if (name := self._wheel(pin.hashes, str(pin)))])
        variables["ADDRESSES_TO_BUILD"] = "\n".join(
            f"{origin.lead}{url}{origin.fragment}"
            for address, origin in ((one, Origin.of(one)) for one in environment.addresses)
            for url in self._place(
                self._group(names.address_group(address), address.name or address.declared)
            )
        )
        if not environment.builds_packages:
            return replace(step, variables=variables)
        self._place(
            self._group(
                names.build_group(self.target, environment), f"the build tools for {environment.name}"
            )
        )
        toolkit, cards = (
            self.target.stack.toolkit,
            sorted({str(card.capability) for card in self.target.request.cards}),
        )
        alike = (
            system_key(self.target),
            names.contents_of(environment),
            toolkit and str(toolkit.cuda),
            cards,
        )
        return replace(
            step, variables=variables, build_key=names.digest(*alike, sorted(step.cuda_variables.items()))
        )

    def _uv_variables(self, step: BuildEnvironment | InstallPython) -> dict[str, str]:
        if python := names.python_to_download(self.target, step):
            self._place(self._group(names.python_group(self.target, python), f"Python {python}"))
        return {name: value for name, value in step.variables.items() if not name.startswith("UV_")} | {
            "UV_FIND_LINKS": str(self.root / "wheels"),
            # An index with no page. UV_OFFLINE would also stop uv from unpacking a Python.
            "UV_DEFAULT_INDEX": (self.root / "wheels").as_uri(),
            "UV_PYTHON_INSTALL_MIRROR": (self.root / "pythons").as_uri(),
        }

    def _wheel(self, hashes: Sequence[str], title: str) -> str:
        name = self.store.wheel_with(hashes)
        self.absent += [] if name else [title]
        return name or ""

    def _group(self, key: str, title: str) -> list[str]:
        self.absent += [] if key in self.store.manifest.groups else [title]
        return self.store.manifest.groups.get(key, [])

    def _use(self, name: str) -> bool:
        self.used += filter(None, [name])
        return name in self.store.manifest.files

    def _place(self, found: Sequence[str]) -> list[str]:
        """Returns the addresses that these files will have on the host. Wheels share one folder there."""
        paths = [
            self.root / (f"wheels/{n.rpartition('/')[2]}" if n.startswith("wheels/") else n) for n in found
        ]
        self.to_copy |= dict(zip(map(str, paths), found, strict=True))
        return [path.as_uri() for path in paths]


def _installs_packages(step: Step) -> bool:
    return isinstance(step, InstallPackages | KeepDriver | RepairDriverFiles)
