"""The catalog's systems, by the names that people and os-release give them."""

import re
from collections.abc import Sequence

from provision.catalog.cards import UnknownName
from provision.catalog.processors import ARM
from provision.catalog.schema import CatalogFile, Source, System
from provision.text import compact, listed, nearest

# Their releases are a year and a month. For the others, what follows a dot is a minor release.
_DATED = ("ubuntu", "pop", "wsl-ubuntu")
_WITHOUT_RELEASES = ("arch", "opensuse-tumbleweed")


_EDITION = re.compile(
    r"\b(microsoft|release|stream|edition|desktop|(for )?workstations?|minimal|cloud|live|kde|plasma|gnome"
    r"|xfce|cinnamon|mate|pro|professional|home|enterprise|education|standard|datacenter|evaluation"
    r"|ltsc( 20\d\d)?|\d\dh[12]|64.?bit|x64|x86.64|amd64)\b"
)


class Systems:
    def __init__(self, files: Sequence[CatalogFile], arch: str) -> None:
        self.rows: dict[str, System] = {}
        for row in (row for file in files for row in file.system):
            self.rows[row.id] = _extended(self.rows.get(row.id) or self._copy_of(row.like), row)
        if arch == ARM:
            sources = {name: rows for file in files for name, rows in file.arm_sources.items()}
            self.rows = {
                name: _on_arm(row, sources.get(name) or sources.get(row.like or "", ()))
                for name, row in self.rows.items()
            }
        self._distributions = {os_id: name for file in files for os_id, name in file.distributions.items()}
        self._spellings = {text: system for system in self.rows.values() for text in _spellings(system)}

    def _copy_of(self, parent: str | None) -> System | None:
        known = self.rows.get(parent or "")
        return known.model_copy(update={"aliases": ()}) if known else None

    def identified(self, os_id: str, version: str) -> System | None:
        if os_id in self._distributions or os_id in _DATED:
            version = "" if os_id in _WITHOUT_RELEASES else version
            version = ".".join(version.split(".")[: 2 if os_id in _DATED else 1])
        name = f"{os_id}-{version}".strip("-")
        if name in self.rows or os_id not in self._distributions:
            return self.rows.get(name)
        return System.model_construct(id=name, name=f"{self._distributions[os_id]} {version}".strip())

    def named(self, text: str) -> System:
        typed = _plain(text)
        if found := self._spellings.get(typed) or self._other_release(typed):
            return found
        stem = typed.rstrip("0123456789")
        family = [s for s in self.rows.values() if stem and stem in map(_stem, (s.id, s.name, *s.aliases))]
        family = family or [s for s in self.rows.values() if typed.startswith(s.family) and not s.like]
        if (
            family
            and typed == stem
            and typed in map(_stem, (family[0].id, family[0].name, *family[0].aliases))
        ):
            raise UnknownName(f"{text!r} needs its release: {listed((repr(s.id) for s in family), 'or')}")
        # After a typo in "ubuntu", the .04 of 24.04 has been taken for a point release.
        misspelt = nearest(text, self._spellings) or nearest(typed, self._spellings)
        closest = _closest_release(typed, family) or self._spellings.get(misspelt or "")
        raise UnknownName(
            f"{text!r} is not a known system{f'; the nearest is {closest.id!r}' if closest else ''}. "
            "For any other Linux, leave os out of the inventory: provision then uses the installed driver"
        )

    def _other_release(self, typed: str) -> System | None:
        """A release that has no row, of a distribution that is known."""
        for os_id, name in self._distributions.items():
            release = r"(\d\d)(04|10)" if os_id in _DATED else r"([1-9]\d?|20\d\d)"
            release = "" if os_id in _WITHOUT_RELEASES else release
            if found := re.fullmatch(f"(?:{_plain(os_id)}|{_plain(name)}){release}", typed):
                return self.identified(os_id, ".".join(found.groups()))
        return None


def _plain(text: str) -> str:
    """Without an edition, a code name in brackets, or a point release as in Ubuntu 24.04.3."""
    text = _EDITION.sub("", re.sub(r"\(.*\)", "", text.lower()))
    text = text if "win" in text else re.sub(r"\bserver\b", "", text)
    is_dated = re.search("ubuntu|pop|wsl|jammy|noble", text)
    text = re.sub(r"(\d\d\.\d\d)\.\d+" if is_dated else r"(\d+)(\.\d+)+", r"\1", text)
    return re.sub("gnulinux|linux|lts", "", compact(text))


def _stem(name: str) -> str:
    return _plain(name).rstrip("0123456789")


def _spellings(system: System) -> set[str]:
    names = {system.id, system.name, *system.aliases}
    if system.codename and not system.like:
        names |= {system.codename, system.id + system.codename, _stem(system.id) + system.codename}
    return set(map(_plain, names))


def _closest_release(typed: str, family: Sequence[System]) -> System | None:
    def major(text: str) -> int:
        return int(found[0]) if (found := re.search(r"\d\d?", text)) else 0

    if not major(typed) or "server" in typed:
        return None
    return min(family, key=lambda system: abs(major(system.id) - major(typed)), default=None)


def _on_arm(system: System, sources: Sequence[Source]) -> System:
    offers = {
        "driver": tuple(offer for offer in system.driver if offer.source in sources),
        "toolkit": tuple(offer for offer in system.toolkit if offer.source in sources),
    }
    only_adopted = {} if sources else {"name": f"{system.name} on {ARM}"}
    only_adopted |= {} if sources or system.family in ("windows", "wsl") else {"family": "other"}
    return system.model_copy(update={**offers, **only_adopted})


def _extended(known: System | None, row: System) -> System:
    """A second row for a system adds to its offers, and replaces the other fields that it sets."""
    if known is None:
        return row
    drivers = {(offer.source, offer.branch): offer for offer in (*known.driver, *row.driver)}
    changes = {field: getattr(row, field) for field in row.model_fields_set}
    return known.model_copy(
        update={**changes, "driver": tuple(drivers.values()), "toolkit": known.toolkit + row.toolkit}
    )
