"""Reads pip's requirements files, and single lines of that syntax."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from packaging.markers import InvalidMarker, Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from provision.catalog.frameworks import framework_behind, has_gpu_builds
from provision.problems import InvalidInput, read_text
from provision.spec.projects.project import Demand, Draft, IndexLine, Place
from provision.text import printable
from provision.versions import Dotted

_OPTION = re.compile(r"(?:^|\s+)(?=--[a-z]|-[rcefi])")
_ADDRESS = re.compile(
    r"(?:([A-Za-z0-9][\w.-]*(?:\[[^]]*\])?)\s*@\s*)?([a-z][a-z0-9+]*://\S+|git\+\S+)(?:\s+;(.*))?"
)
_LOCAL = re.compile(r"(\S+\s*@\s*)?(file:|\.|/|~|[A-Za-z]:\\)|[\w.-]+[/\\]\S*$|[^\s:]+\.(whl|zip|tar\.gz)$")
_CONDA_LIST = re.compile(r"[\w.-]+=[^=\s]+(=[^=\s]+)?")
_INDEXES = {"-i": False, "--index-url": False, "--extra-index-url": False, "-f": True, "--find-links": True}
_INCLUDES = {"-r": False, "--requirement": False, "-c": True, "--constraint": True}
_IGNORED = (
    *("--pre", "--trusted-host", "--no-binary", "--only-binary", "--prefer-binary", "--no-index"),
    *("--require-hashes", "--use-feature", "--no-build-isolation", "--no-deps", "--no-cache-dir"),
    *("--config-settings", "--global-option", "--install-option", "--upgrade", "--use-deprecated"),
)


_MOST_INCLUDES = 100


class PipReader:
    def __init__(
        self, draft: Draft, folder: Path, as_constraints: bool = False, parents: tuple[Path, ...] = ()
    ) -> None:
        """`folder` is what the paths in its lines count from."""
        self.draft, self.folder, self.as_constraints, self.parents = draft, folder, as_constraints, parents

    def read_file(self, path: Path) -> None:
        reader = PipReader(self.draft, path.parent, self.as_constraints, (*self.parents, path.resolve()))
        for number, line in _logical_lines(read_text(path)):
            reader.read_line(line, Place(str(path), number))

    def read_line(self, line: str, place: Place) -> None:
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if not line.replace("\t", " ").isprintable():
            self.draft.fail(place, f"{line[:80]!r} holds a control character")
            return
        requirement, *options = _OPTION.split(line)
        if requirement:
            self.read_requirement(requirement, place)
        for option in options:
            name, value = re.fullmatch(r"(--[\w-]+|-\w)[=\s]*(.*)", option).groups()  # type: ignore[union-attr]
            self._read_option(name, value.strip("'\""), place)

    def _read_option(self, name: str, value: str, place: Place) -> None:
        if not value and name in (*_INCLUDES, *_INDEXES, "-e", "--editable"):
            self.draft.fail(place, f"{name} needs a path or an address after it")
        elif name in _INCLUDES:
            self._include(value, place, _INCLUDES[name])
        elif name in _INDEXES:
            self.draft.indexes.append(IndexLine(value.partition(" ")[0], place, _INDEXES[name]))
        elif name in ("-e", "--editable"):
            self.read_requirement(
                value if "://" in value or "git+" in value else f"./{value.removeprefix('./')}", place
            )
        elif name == "--hash":
            self.draft.note(
                Place(place.file), "its hashes are ignored. The lock records the index's hashes instead"
            )
        elif name in _IGNORED:
            self.draft.note(place, f"{name} is left out")
        else:
            self.draft.fail(place, f"{name} is not an option of a requirements file")

    def _include(self, name: str, place: Place, as_constraints: bool) -> None:
        path = self.folder / name.replace("\\", "/").removeprefix("file:")
        if "://" in name:
            self.draft.fail(place, f"{printable(name)} is not fetched. Download it, and name the file")
        elif path.resolve() in self.parents:
            self.draft.fail(place, f"{name} includes itself")
        elif self.draft.includes >= _MOST_INCLUDES:
            self.draft.fail(place, f"{name} is one more than the limit of {_MOST_INCLUDES} included files")
        else:
            self.draft.includes += 1
            reader = PipReader(self.draft, self.folder, self.as_constraints or as_constraints, self.parents)
            try:
                reader.read_file(path)
            except InvalidInput as error:
                self.draft.fail(place, str(error))

    def read_requirement(self, text: str, place: Place) -> None:
        if _LOCAL.match(text):
            self._leave_out_path(text, place)
        elif address := _ADDRESS.fullmatch(text):
            self._read_address(address[1], address[2], address[3], place)
        else:
            self._read_named(text, place)

    def _leave_out_path(self, text: str, place: Place) -> None:
        # `pip freeze` in a conda environment names the folder that conda built a package in.
        if frozen := re.match(r"([\w.-]+) @ file://", text):
            self.draft.note(place, f"{frozen[1]} is taken from the package index, at any version")
            self.draft.demands.append(Demand(frozen[1], place, is_optional=True))
        else:
            shown = "." if text.rstrip("/") == "./." else text
            self.draft.note(place, f"{shown} is left out, since it is a local path. Install it in a layer")

    def _read_address(self, name: str | None, url: str, marker: str | None, place: Place) -> None:
        try:
            parts, marker = urlsplit(url), marker and str(Marker(marker))
        except (ValueError, InvalidMarker):
            self.draft.fail(place, f"{printable(url)} is not an address, or its marker is malformed")
            return
        # pip ignores #egg= too, and projects often get it wrong.
        fragment = "&".join(part for part in parts.fragment.split("&") if not part.startswith("egg="))
        url = url.partition("#")[0] + f"#{fragment}" * bool(fragment)
        if parts.scheme not in ("https", "http", "git+https", "git+http"):
            self.draft.note(
                place, f"{printable(url)} is left out, since hosts fetch only over HTTP and HTTPS"
            )
        elif "@" in parts.netloc:
            self.draft.fail(place, "this address holds a login, which would go into the lock and onto hosts")
        elif not self.as_constraints:
            self._add_address(Demand(f"{name} @ {url}" if name else url, place, marker, is_address=True))

    def _add_address(self, demand: Demand) -> None:
        """The solver must know a framework's release and build, so it takes those only from the catalog."""
        if not has_gpu_builds(demand.name) or not (demand.wheel or framework_behind(demand.name)):
            self._add(demand)
        elif demand.wheel:
            release = f"{demand.name}=={demand.wheel.version}"
            self.draft.note(demand.place, f"this wheel is taken as {release}, from the framework's own index")
            self._add(Demand(release, demand.place, demand.marker))
        else:
            self.draft.fail(demand.place, f"{demand.name} is not built from an address: name a release of it")

    def _add(self, demand: Demand) -> None:
        try:
            demand.applies("linux", "x86_64", Dotted("3.12"))
        except (UndefinedComparison, UndefinedEnvironmentName, ValueError):
            self.draft.fail(demand.place, f"the marker {demand.marker!r} cannot be evaluated")
        else:
            (self.draft.constraints if self.as_constraints else self.draft.demands).append(demand)

    def _read_named(self, text: str, place: Place) -> None:
        try:
            requirement = Requirement(text)
            # pip's === takes any text, but an index has only versions.
            versions = SpecifierSet(str(requirement.specifier).replace("===", "=="))
        except (InvalidRequirement, InvalidSpecifier):
            advice = (
                "pip writes == before a version"
                if _CONDA_LIST.fullmatch(text)
                else 'write one such as "pandas>=2"'
            )
            self.draft.fail(place, f"{printable(text)[:80]!r} is not a requirement: {advice}")
            return
        if requirement.url:
            self._leave_out_path(text, place)
            return
        marker, requirement.marker = requirement.marker, None
        demand = Demand(str(requirement), place, str(marker) if marker else None)
        if place.line and demand.name == "python" and not marker:
            self.draft.note(place, f"{demand.text} is taken as the version of Python")
            self.draft.allow_pythons(place, [versions])
        elif place.line and demand.name == "pkg-resources":
            # `pip freeze` lists it in the virtual environments of older Debian and Ubuntu releases.
            self.draft.note(place, f"{demand.text} is left out, since it is a part of setuptools")
        else:
            self._add(demand)


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Joins the lines that end in a backslash, under the number of the first."""
    first, joined = 0, ""
    for number, line in enumerate([*text.splitlines(), ""], 1):
        first = first or number
        if line.endswith("\\") and not line.lstrip().startswith("#"):
            joined += line[:-1]
        else:
            yield first, joined + line
            first, joined = 0, ""
