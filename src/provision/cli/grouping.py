"""Groups hosts with identical output, so that a large fleet fits on a screen."""

from collections.abc import Callable, Hashable, Sequence

from provision.engine.report import HostReport
from provision.text import counted, folded

# Up to this many hosts, each gets its own result, and a plan shows every step.
FEW = 8


def alike(
    reports: Sequence[HostReport], key: Callable[[HostReport], Hashable], even_few: bool = False
) -> list[list[HostReport]]:
    groups: dict[Hashable, list[HostReport]] = {}
    for report in reports:
        groups.setdefault(key(report) if even_few or len(reports) > FEW else report.name, []).append(report)
    return list(groups.values())


def title(group: Sequence[HostReport], most: int = FEW) -> str:
    return f"{folded((r.name for r in group), most)} ({len(group)} hosts)" if group[1:] else group[0].name


def remarks(
    group: Sequence[HostReport], texts: Callable[[HostReport], Sequence[str]], every: bool = False
) -> list[str]:
    """Each distinct text once. One that only some hosts have is prefixed with their names.

    A large group shows only the first few of those, unless `every` is set.
    """
    owners: dict[str, list[str]] = {}
    for report in group:
        for text in dict.fromkeys(texts(report)):
            owners.setdefault(text, []).append(report.name)
    shared = [text for text, names in owners.items() if len(names) == len(group)]
    own = [f"{folded(names)}: {text}" for text, names in owners.items() if len(names) < len(group)]
    if every or len(group) <= FEW or len(own) <= FEW:
        return [*shared, *own]
    rest = counted(len(own) - FEW, "more message")
    return [*shared, *own[:FEW], f"--json lists {rest} about single hosts."]


def errors(group: Sequence[HostReport]) -> list[str]:
    """The hosts' errors and conflicts, as `remarks`."""
    return remarks(group, lambda report: [*filter(None, [report.error]), *report.conflicts])
