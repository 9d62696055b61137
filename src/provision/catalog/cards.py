"""Finds a card, and its limits, from a PCI id or from a name as people type it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Literal

from provision.catalog.card_names import count_and_model, readings, words_of
from provision.catalog.processors import NO_JETSON, is_jetson
from provision.catalog.schema import Architecture, CardRow, Flavor
from provision.text import compact, listed, nearest
from provision.versions import Dotted

_PCI_ID = re.compile(r"(?:(?:0x)?10de:(?:0x)?|nvidia corporation device )([0-9a-f]{4})\b")
_BRANDS = {"geforce", "tesla"}
# A suffix names a different model with the same number; a qualifier names a variant of one model.
_MODEL_SUFFIXES = {"ti", "super"}
_QUALIFIER = re.compile(r"\d+gb?|gb|hbm\w*|sxm\d?|pcie|nvl|laptop|mobile|gpu|with|max|q|design|generation")


class UnknownName(ValueError):
    """An unknown card or system. The message suggests the nearest valid name."""


@dataclass(frozen=True)
class Card:
    name: str
    device_id: str | None
    architecture: str
    capability: Dotted
    first_branch: int
    last_branch: int | None
    flavors: tuple[Flavor, ...]
    first_cuda: Dotted
    last_cuda: Dotted | None
    verified: bool
    arch: str | None = None  # of the processor that it is joined to

    @property
    def product_line(self) -> Literal["geforce", "workstation", "data-centre"]:
        """The product line, which decides the Windows driver to download."""
        if re.search(r"GeForce|TITAN|\bMX ?\d|^[GR]TX \d\d[5-9]0(?! Ada)", self.name, re.IGNORECASE):
            return "geforce"
        is_workstation = re.search(r"Quadro|RTX|NVS|^T\d{3,4}\b", self.name) and "Server" not in self.name
        return "workstation" if is_workstation else "data-centre"

    def __str__(self) -> str:
        return f"{self.name} ({self.architecture}, compute capability {self.capability})"


class Cards:
    def __init__(
        self,
        architectures: Sequence[Architecture],
        rows: Sequence[CardRow],
        pci: Mapping[str, tuple[str, str]],
    ) -> None:
        self.architectures = sorted(architectures, key=lambda architecture: architecture.capability)
        self.rows = rows
        self.pci = pci
        self._row_of = {device_id: row for row in rows for device_id in row.ids}
        self._found: dict[str, list[tuple[bool, int, str]]] = {}

    def by_id(self, device_id: str) -> Card | None:
        chip, listed_name = self.pci.get(device_id, ("", f"NVIDIA card 10de:{device_id}"))
        row = self._row_of.get(device_id)
        if row and row.capability:
            card = replace(self.by_capability(row.name, row.capability), device_id=device_id)
        else:
            by_chip = (a for a in self.architectures if chip and chip.startswith(a.chips))
            by_range = (a for a in self.architectures if any(low <= device_id <= high for low, high in a.ids))
            architecture = next(by_chip, None) or next(by_range, None)
            if architecture is None:
                return None
            card = _card(row.name if row and not chip else listed_name, device_id, architecture)
        if row is None:
            return card
        return replace(
            card,
            first_branch=row.first_branch or card.first_branch,
            last_branch=row.last_branch or card.last_branch,
            flavors=row.flavors or card.flavors,
            verified=row.verified and card.verified,
            arch=row.arch,
        )

    def by_capability(self, name: str, capability: Dotted) -> Card:
        """A card that is not in the catalog, with the limits of the nearest older architecture."""
        older = [a for a in self.architectures if a.capability <= capability] or self.architectures[:1]
        card = _card(name, None, older[-1])
        if card.capability == capability:
            return card
        return replace(card, capability=capability, architecture="unknown architecture", verified=False)

    def by_name(self, text: str) -> Card:
        """The closest match for a name. All matches must have the same compute capability."""
        cards = self.matching(text)
        if not cards:
            raise UnknownName(self._unknown(text))
        kinds = {card.capability: card for card in reversed(cards)}
        if len(kinds) > 1:
            choices = (f'"10de:{card.device_id}" for the {card}' for _, card in sorted(kinds.items()))
            raise UnknownName(
                f"{text!r} matches several cards that differ in compute capability: "
                f"write {listed(choices, 'or')}"
            )
        return cards[0]

    def matching(self, text: str) -> list[Card]:
        """Every card that the text can mean, the closest first."""
        text = count_and_model(text)[1]
        # A line of lspci has the name, and perhaps the id, in brackets. An unknown card has only the id.
        if found := _PCI_ID.search(text.lower()):
            return [card for card in [self.by_id(found[1])] if card]
        bracketed = re.findall(r"\[([^]]*[a-z][^]]*)\]", text.lower())
        for words in readings(bracketed[-1] if bracketed else text):
            if cards := [card for card in map(self.by_id, self._ids_named(words)) if card]:
                qualifiers = {word for word in words if _QUALIFIER.fullmatch(word)}
                return sorted(cards, key=lambda card: -len(qualifiers.intersection(words_of(card.name))))
        return []

    def spelling(self, card: Card) -> str | None:
        """An unambiguous name for this card in an inventory, if there is one."""
        for text in (re.sub(r"^(GeForce|Tesla) ", "", card.name), f"10de:{card.device_id}"):
            meant = self.matching(text)
            if card.device_id in {c.device_id for c in meant} and len({c.capability for c in meant}) == 1:
                return text
        return None

    def _ids_named(self, words: list[str]) -> list[str]:
        while words:
            for wanted in ("".join(words), "".join(word for word in words if word not in _BRANDS)):
                if matches := self._containing(wanted):
                    plain = [match for match in matches if not match[0]] or matches
                    return self._without_namesakes(wanted, list(dict.fromkeys(m[2] for m in sorted(plain))))
            # The Tesla K40 is sold only as K40m, K40c and so on.
            if re.fullmatch(r"k[24]0", words[-1]):
                return self._ids_named([*words[:-1], f"{words[-1]}m"])
            if not _QUALIFIER.fullmatch(words[-1]):
                break
            words = words[:-1]
        return []

    def _without_namesakes(self, wanted: str, ids: list[str]) -> list[str]:
        """If pci.ids gives one name to several chips, a [[card]] row decides which is meant."""
        for row in reversed(self.rows):
            if wanted.removeprefix("geforce") == compact(row.name) and (meant := self.by_id(row.ids[0])):
                others = (
                    card for card in map(self.by_id, ids) if card and card.capability == meant.capability
                )
                return list(dict.fromkeys([*row.ids, *(card.device_id or "" for card in others)]))
        return ids

    @cached_property
    def _names(self) -> list[tuple[str, str]]:
        names = [(device_id, name) for device_id, (_, name) in self.pci.items()]
        return names + [(device_id, row.name) for row in self.rows for device_id in row.ids]

    @cached_property
    def _spelled(self) -> list[tuple[str, list[str], str]]:
        """Every spelling of every card name, as (joined words, words, device id)."""
        return [
            ("".join(words), words, device_id)
            for device_id, name in self._names
            for words in map(words_of, _spellings(name))
        ]

    def _containing(self, run: str) -> list[tuple[bool, int, str]]:
        """The names with this run of words, as (is another model, words left over, device id)."""
        if run not in self._found:
            self._found[run] = [
                (
                    bool(_MODEL_SUFFIXES.intersection(words[end : end + 1])),
                    len(words) - (end - start),
                    device_id,
                )
                for whole, words, device_id in self._spelled
                if run in whole and _names_a_model(run)
                for start, end in combinations(range(len(words) + 1), 2)
                if "".join(words[start:end]) == run
            ]
        return self._found[run]

    def _unknown(self, text: str) -> str:
        if is_jetson(text):
            return NO_JETSON
        advice = (
            "Name an NVIDIA card as `nvidia-smi -L` or `lspci -nn` shows it. "
            "If it is newer than the catalog, add it in a catalog file of your own"
        )
        if _PCI_ID.fullmatch(text.strip().lower()):
            return f"unknown card {text!r}. {advice}"
        typed = " ".join(word for word in next(readings(count_and_model(text)[1]), []) if word not in _BRANDS)
        names = {one for _, name in self._names for one in (name, re.sub(r"^(GeForce|Tesla) ", "", name))}
        close = nearest(
            typed, sorted(name for name in names if _model_numbers(name) == _model_numbers(typed)), 0.8
        )
        return f"unknown card {text!r}{f'; the nearest is {close!r}' if close else ''}. {advice}"


def _card(name: str, device_id: str | None, row: Architecture) -> Card:
    return Card(
        name=name,
        device_id=device_id,
        architecture=row.name,
        capability=row.capability,
        first_branch=row.first_branch,
        last_branch=row.last_branch,
        flavors=row.flavors,
        first_cuda=row.first_cuda,
        last_cuda=row.last_cuda,
        verified=row.verified,
    )


def _model_numbers(name: str) -> list[str]:
    """A name with another number, letter before it or suffix is another card, and no typo."""
    return re.findall(r"(?:\b[a-z])?\d+|\b(?:ti|super|ada|pro)\b", name.lower())


def _names_a_model(run: str) -> bool:
    return ("titan" in run or not run.isalpha()) and not _QUALIFIER.fullmatch(run)


def _spellings(name: str) -> Iterator[str]:
    """ "Quadro RTX 6000/8000" is two names."""
    yield name
    if "/" in name:
        for side in (r"\1", r"\2"):
            yield re.sub(r"([\w-]+) ?/ ?([\w-]+)", side, name)
