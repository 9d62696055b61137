"""Writes the pages under docs/ that come from the product's data: python scripts/generate_docs.py [FOLDER]"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import typer

from provision.catalog import Catalog, load_catalog
from provision.catalog.builds import Candidate
from provision.catalog.frameworks import FRAMEWORKS
from provision.catalog.schema import FrameworkName, System
from provision.cli.app import app
from provision.cli.help import EXAMPLES
from provision.doctor.findings import causes


def table(title: str, headings: str, rows: Iterable[Sequence[object]]) -> Iterator[str]:
    yield f"\n## {title}\n\n| {headings} |\n|{'---|' * (headings.count('|') + 1)}"
    yield from ("| " + " | ".join("" if cell is None else str(cell) for cell in row) + " |" for row in rows)


def span(first: object, last: object) -> str:
    return f"from {first}" if last is None else str(first) if first == last else f"{first} to {last}"


def marked(value: object, verified: bool) -> str:
    return f"{value}{'' if verified else '†'}"


def joined(values: Iterable[object]) -> str:
    return ", ".join(map(str, values))


def system_row(system: System) -> Sequence[object]:
    def drivers(own: bool) -> str:
        offers = sorted((o for o in system.driver if (o.source != "nvidia") == own), key=lambda o: o.branch)
        return joined(marked(offer.branch, offer.verified) for offer in offers)

    toolkits = sorted({(version, offer.verified) for offer in system.toolkit for version in offer.versions})
    return (
        f"`{system.id}`",
        system.python,
        drivers(True),
        drivers(False),
        joined(marked(*t) for t in toolkits),
    )


def build_rows(catalog: Catalog, framework: FrameworkName) -> Iterator[Sequence[object]]:
    on_windows = {(c.version, c.cuda) for c in catalog.candidates(framework, "windows")}

    def cells(c: Candidate) -> tuple[object, ...]:
        origin = f"`{c.variant}`" if c.variant else "system libraries" if c.system_libraries else "default"
        return (
            f"{c.cuda}{'+' * c.later_cuda}",
            c.cudnn or (f"`{c.cudnn_range}`" if c.uses_cudnn else None),
            origin,
            span(c.pythons[0], c.pythons[-1]),
            marked(joined(c.capabilities), c.verified),
            "yes" if (c.version, c.cuda) in on_windows else "",
        )

    def series(candidate: Candidate) -> tuple[int, ...]:
        return candidate.version.release[:2]

    for _, group in groupby(catalog.candidates(framework, "linux"), series):
        builds = list(group)
        yield from (
            (c.version, *cells(c))
            for c in sorted(builds, key=lambda c: c.cuda)
            if c.version == builds[0].version
        )


def compatibility(catalog: Catalog) -> Iterator[str]:
    yield (
        f"# Compatibility\n\nGenerated from the catalog of {catalog.date} by `scripts/generate_docs.py`. "
        "† marks a row that no primary source confirms.\n"
        "`provision resolve` applies these tables; [Solver and lock](solver.md) says how."
    )
    yield from table(
        "Cards",
        "Architecture | Compute capability | Driver | Kernel module | CUDA",
        (
            (
                marked(a.name, a.verified),
                a.capability,
                span(a.first_branch, a.last_branch),
                joined(a.flavors),
                span(a.first_cuda, a.last_cuda),
            )
            for a in catalog.cards.architectures
        ),
    )
    yield from table(
        "Systems",
        "System | Python | Its own drivers | NVIDIA's drivers | Toolkits",
        (system_row(s) for s in catalog.systems.values() if s.family != "other" and not s.is_derivative),
    )
    yield from table(
        "Derivatives",
        "System | Name | Served as | Driver",
        (
            (f"`{s.id}`", s.name, f"`{s.like}`", s.own_driver and f"`{s.own_driver}` is adopted")
            for s in catalog.systems.values()
            if s.is_derivative
        ),
    )
    yield from table(
        "Driver branches",
        "Branch | Kind | End of life",
        ((b.number, b.kind, b.end_of_life and f"{b.end_of_life:%Y-%m}") for b in catalog.branches.values()),
    )
    yield from table(
        "CUDA",
        "CUDA | Oldest Linux driver | Shipped with | Newest GCC",
        ((c.version, c.driver_floor, c.branch, c.max_gcc) for c in catalog.cudas.values()),
    )
    yield from table(
        "cuDNN",
        "cuDNN | Compute capability",
        (
            (f"`{s.versions}`", marked(span(s.lowest_capability, s.highest_capability), s.verified))
            for s in catalog.cudnn_series
        ),
    )
    for framework in FRAMEWORKS.values():
        yield from table(
            f"{framework.title}: the last patch of each series",
            "Release | CUDA | cuDNN | Build | Python on Linux | Compiled for | Windows",
            build_rows(catalog, framework.name),
        )
    yield "\n## Advisories\n\nThese releases are chosen only if your requirements allow no other.\n"
    yield from (f"- {marked(note.advisory, note.verified)}" for note in catalog.notes if note.advisory)


def causes_page() -> Iterator[str]:
    yield (
        "# Causes\n\nGenerated by `scripts/generate_docs.py`. "
        "[`doctor` and `explain`](diagnosis.md) name these ids."
    )
    yield (
        "`apply` repairs only what the inventory declares. "
        'It never changes an adopted environment, or a driver with `driver="existing"`.'
    )
    rows = (
        (f"`{name}`", cause.summary, cause.remedy, "`apply`" if cause.automatic else "a person")
        for name, cause in causes().items()
    )
    yield from table("From the card up to the framework", "Id | What it is | Remedy | By", rows)


def reference() -> Iterator[str]:
    yield (
        "# Command reference\n\nGenerated from the commands by `scripts/generate_docs.py`. "
        "[Commands](commands.md) explains statuses, exit codes and JSON."
    )
    program: Any = typer.main.get_command(app)
    for name, command in program.commands.items():
        context = command.context_class(command)
        yield f"\n## provision {name}\n\n{command.help}\n\n| Argument or option | Meaning |\n|---|---|"
        for usage, meaning in filter(None, (one.get_help_record(context) for one in command.params)):
            yield "| " + " | ".join(cell.replace("|", "\\|") for cell in (f"`{usage}`", meaning)) + " |"
        yield ""
        yield from (f"- `{line}`: {meaning}" for line, meaning in EXAMPLES[name].items())


def main() -> None:
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parent.parent / "docs"
    pages = {
        "compatibility": compatibility(load_catalog()),
        "causes": causes_page(),
        "reference": reference(),
    }
    for name, lines in pages.items():
        (folder / f"{name}.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
