"""`provision resolve`: prints the stack that fits a system, cards and frameworks."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from provision.catalog import Catalog, load_catalog
from provision.catalog.card_names import count_and_model
from provision.catalog.processors import is_jetson
from provision.cli.console import advice, results, say
from provision.controller.wheels import UvIndex
from provision.solver import Environment, Refusal, Solution
from provision.solver.adoption import JETSON
from provision.solver.assume import assume
from provision.solver.packages.solving import solve_with_packages
from provision.solver.stack import Suggestion
from provision.spec.inventory import host_from_options
from provision.text import compact, listed

NO_STACK_FITS = 3


def resolve(
    options: Mapping[str, Any],
    packages: Sequence[str],
    requirements: Path | None,
    asks_index: bool,
    catalog_files: Sequence[Path],
    as_json: bool,
) -> int:
    catalog = load_catalog(catalog_files)
    host = host_from_options(options, catalog, packages, requirements)
    answer: Solution | Refusal = JETSON
    if not any(map(is_jetson, host.gpu)):
        _, answer = solve_with_packages(assume(host, catalog), UvIndex() if asks_index else None)
    if as_json:
        print(json.dumps(_document(answer), indent=2))
    else:
        _show(answer, options)
        advice(results(), (), (), _readings(host.gpu, catalog) if isinstance(answer, Solution) else ())
    return NO_STACK_FITS if isinstance(answer, Refusal) else 0


def _readings(typed: Sequence[str], catalog: Catalog) -> Iterator[str]:
    """The reasons name one card, although the user's words may fit several."""
    for text in typed:
        first, *others = catalog.cards.matching(text)
        is_exact = compact(first.name).endswith(compact(count_and_model(text)[1]))
        if not is_exact and any(other.name != first.name for other in others):
            yield (
                f"{text!r} fits several cards of the same compute capability, "
                f"and is treated as the {first.name}."
            )


def _document(answer: Solution | Refusal) -> dict[str, object]:
    if isinstance(answer, Refusal):
        return {"ok": False, "conflicts": answer.conflicts, "suggestions": answer.suggestions}
    return {
        "ok": True,
        "stack": answer.stack.to_json(),
        "warnings": answer.warnings,
        "reasons": answer.reasons,
    }


def _show(answer: Solution | Refusal, options: Mapping[str, Any]) -> None:
    console = results()
    if isinstance(answer, Refusal):
        say(console, "No stack fits.", "bold")
        advice(console, answer.conflicts, (_flags(s, options) for s in answer.suggestions), ())
        return
    stack = answer.stack
    for layer in filter(None, (stack.driver, stack.toolkit, *stack.environments)):
        say(console, str(layer), "bold")
        if isinstance(layer, Environment) and layer.other_packages:
            say(console, layer.package_list, indent=2)
    console.print()
    for reason in answer.reasons:
        say(console, reason, indent=2)
    advice(console, (), (), answer.warnings)


def _flags(suggestion: Suggestion, options: Mapping[str, Any]) -> str:
    given, dropped = [], []
    for name, value in suggestion.items():
        if value is None:
            dropped.append(f"--no-{name}" if options.get(name) is False else f"--{name}")
        elif isinstance(value, bool):
            given.append(f"--{name}" if value else f"--no-{name}")
        else:
            flag = "--package" if name == "packages" else f"--{name}"
            given += (f"{flag} {shlex.quote(v)}" for v in (value if isinstance(value, list) else [value]))
    return ", ".join(filter(None, [" ".join(given), f"without {listed(dropped)}" if dropped else ""]))
