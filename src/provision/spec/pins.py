"""Reads versions, drivers and framework requirements as people type them."""

import re
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from provision.catalog.frameworks import WORKLOADS, framework_spellings
from provision.catalog.processors import PROCESSORS
from provision.catalog.schema import Flavor, FrameworkName, Source
from provision.problems import InvalidInput
from provision.spec.projects.reading import read_project
from provision.text import compact, listed, nearest
from provision.versions import Dotted, branch_of


@dataclass(frozen=True)
class DriverPin:
    branch: int | None = None
    flavor: Flavor | None = None
    existing: bool = False
    release: Dotted | None = None

    def __str__(self) -> str:
        parts = (self.release or self.branch, self.flavor)
        return "existing" if self.existing else "-".join(str(part) for part in parts if part)


def parse_driver(value: object) -> DriverPin:
    if isinstance(value, DriverPin):
        return value
    if isinstance(value, float):
        raise ValueError('write the release in quotes, as in "576.80": as a number, 576.80 is 576.8')
    text = str(value).strip().lower()
    text = re.sub(r"closed([ -]source)?$", "proprietary", text)
    if text == "existing":
        return DriverPin(existing=True)
    if named := re.fullmatch(r"(?:nvidia|cuda)[a-z-]*-([0-9]{3}).*|([0-9]{3})-server.*", text):
        meant = (named[1] or named[2]) + "-open" * ("open" in text)
        if "server" in text:
            raise ValueError(f'name the branch, {meant!r}, and add driver_source="ubuntu-server"')
        raise ValueError(f"name the branch, {meant!r}: its packages are chosen for you")
    found = re.fullmatch(
        r"(?:[rv]|==)?([0-9]{3}(?:\.[0-9]{1,3}){0,2})?(?:\.[x*])?[ -]?(open|proprietary)?", text
    )
    if found and any(found.groups()):
        flavor: Flavor | None = "open" if found[2] == "open" else "proprietary" if found[2] else None
        version = Dotted(found[1]) if found[1] else None
        release = version if version and version[1:] else None
        if release and re.search(r"\.[x*]", text):
            raise ValueError(
                f"{value!r} is not one exact release: write the full number, or the branch {release[0]}"
            )
        return DriverPin(branch_of(version) if version else None, flavor, release=_as_published(release))
    if packaged := re.fullmatch(r"(?:[0-9]:)?([0-9]{3}(?:\.[0-9]+)+)-[0-9].*", text):
        raise ValueError(f"name the release, {packaged[1]!r}, without its package's revision")
    close = nearest(text, ["existing", "open", "proprietary"])
    raise ValueError(
        f"{value!r} is not a driver{f'; the nearest is {close!r}' if close else ''}. "
        'Write a branch (580), a release ("580.178.04"), a module ("open" or "proprietary"), '
        'two of them ("580-open") or "existing"'
    )


def _as_published(release: Dotted | None) -> Dotted | None:
    """NVIDIA gives the later parts two digits at least, so 580.65.6 is 580.65.06."""
    return Dotted(".".join(f"{part:02}" for part in release)) if release else None


@dataclass(frozen=True)
class DriverSource:
    name: str
    source: Source
    packaging: str | None = None  # one of that source's, by its name in the catalog

    def __str__(self) -> str:
        return self.name


DRIVER_SOURCES = {
    one.name: one
    for one in (
        DriverSource("distribution", "distribution"),
        DriverSource("ubuntu", "distribution", "ubuntu"),
        DriverSource("ubuntu-server", "distribution", "ubuntu-server"),
        DriverSource("nvidia", "nvidia"),
        DriverSource("rpmfusion", "rpmfusion"),
    )
}
_OTHER_SPELLINGS = {
    "distro": "distribution",
    "debian": "distribution",
    "server": "ubuntu-server",
    "rpm-fusion": "rpmfusion",
}


def parse_driver_source(value: object) -> DriverSource:
    text = "-".join(re.findall(r"[^\s_-]+", str(value).lower()))
    if found := DRIVER_SOURCES.get(_OTHER_SPELLINGS.get(text, text)):
        return found
    raise ValueError(f"{value!r} is not a source of drivers: write {listed(map(repr, DRIVER_SOURCES), 'or')}")


def _numbers(value: object, example: str) -> Dotted:
    if isinstance(value, float):
        raise ValueError(
            f'write the version in quotes, as in "{example}": as a number, {example} is {float(example)}'
        )
    try:
        return Dotted(str(value).strip())
    except ValueError:
        raise ValueError(f'{value!r} is not a version such as "{example}"') from None


def parse_python(value: object) -> Dotted:
    version = _numbers(value, "3.10")
    if len(version) != 2:
        raise ValueError(
            f'name a series such as "{version.first(2) if version[1:] else "3.12"}", not {value!r}'
        )
    return version


def parse_cuda(value: object) -> Dotted:
    # A float is safe here: no CUDA has reached minor version 10.
    return _numbers(str(value) if isinstance(value, float) else value, "12.8").first(2)


def parse_cudnn(value: object) -> Dotted:
    return _numbers(value, "9.10")


def parse_versions(value: object) -> SpecifierSet:
    """A version of one or two parts stands for its whole series."""
    if isinstance(value, SpecifierSet):
        return value
    if isinstance(value, float):
        raise ValueError('write the version in quotes, as in "2.10": as a number, 2.10 is 2.1')
    clauses = []
    for clause in filter(None, (part.strip() for part in str(value).split(","))):
        found = re.fullmatch(r"(==|=|!=|<=|>|)\s*v?([0-9]+(?:\.[0-9]+)?)(\.[x*])?(\.[0-9].*)?", clause)
        if found is None:
            clauses.append(clause)
            continue
        operator, series, patch = "==" if found[1] in ("", "=") else found[1], found[2], found[4]
        if patch:
            clauses.append(operator + series + patch)
        elif operator in ("==", "!="):
            clauses.append(f"{operator}{series}.*")
        else:
            *leading, last = series.split(".")
            clauses.append(("<" if operator == "<=" else ">=") + ".".join([*leading, str(int(last) + 1)]))
    if "+" in str(value):
        variant = re.search(r"\+cu(\d+)(\d)", str(value))
        advice = (
            f'choose the build with cuda="{variant[1]}.{variant[2]}"'
            if variant
            else "a CUDA build is chosen for you"
        )
        raise ValueError(f'leave the part from "+" out of {value!r}: {advice}')
    try:
        return SpecifierSet(",".join(clauses))
    except InvalidSpecifier:
        raise ValueError(f'{value!r} is not a version such as "2.7", "==2.7.1" or ">=2.6,<2.9"') from None


def parse_requirement(text: str) -> tuple[FrameworkName, SpecifierSet]:
    found = re.fullmatch(r"\s*([a-z]+(?:-[a-z]+)?)(\[[^]]*\])?[\s@-]*(.*?)\s*", text.lower(), re.DOTALL)
    known = framework_spellings() | {name: name for name in WORKLOADS}
    if found is None or found[1] not in known:
        name = found[1] if found else text
        close = nearest(name, known)
        advice = (
            f"the nearest is {known[close]!r}"
            if close
            else f"write {listed(sorted({*known.values()}), 'or')}"
        )
        raise ValueError(f"unknown framework {name!r}; {advice}")
    if found[2]:
        major = re.search(r"cuda(\d+)", found[2])
        advice = f'choose the build with cuda="{major[1]}"' if major else "the CUDA build is chosen for you"
        raise ValueError(f"leave {found[2]} out of {text!r}: {advice}")
    return known[found[1]], parse_versions(found[3])


def parse_package(text: str) -> str:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise ValueError(f'{text!r} is not a requirement such as "pandas" or "pandas>=2"') from None
    if not str(requirement).isprintable():
        raise ValueError(f"{text!r} holds a control character")
    if requirement.marker or requirement.url:
        raise ValueError(f"{text!r}: give a name and versions only, without a marker or an address")
    return parse_demand(str(requirement))


def parse_demand(text: str) -> str:
    """As `parse_package`, but with markers and addresses too."""
    if not text.isprintable():
        raise ValueError(f"{text!r} holds a control character")
    try:
        project = read_project([text])
    except InvalidInput as error:
        raise ValueError(error.problems[0].message) from None
    if not project.demands:
        raise ValueError(f"{text!r}: hosts can fetch a package only from an index, or over HTTP and HTTPS")
    return text


def parse_arch(value: object) -> str:
    """Takes Debian's and Windows' names too."""
    for processor in PROCESSORS.values():
        if compact(str(value)) in map(compact, (processor.machine, processor.deb_architecture)):
            return processor.machine
    raise ValueError(f"write {listed(map(repr, PROCESSORS), 'or')}")
