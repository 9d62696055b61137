"""The fleet in Prometheus's text format, for node_exporter's textfile collector."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from provision.cli.report.rows import Row
from provision.text import printable

Sample = tuple[Mapping[str, str], float]
_LEVELS = ("ok", "unknown", "warning", "failed")


def metrics_text(rows: Sequence[Row], now: datetime) -> str:
    return "".join(line for metric in _metrics(rows, now) for line in _lines(*metric))


def _metrics(rows: Sequence[Row], now: datetime) -> Iterator[tuple[str, str, Iterable[Sample]]]:
    hosts = [({"host": row.report.name}, row) for row in rows]
    read = [(host, row) for host, row in hosts if row.report.summary]
    yield "status_timestamp_seconds", "When the hosts were read.", [({}, round(now.timestamp()))]
    yield "host_up", "Whether the host could be read.", ((h, bool(row.report.summary)) for h, row in hosts)
    yield (
        "host_status",
        "The host's status, in a label.",
        ((h | {"status": row.report.status}, 1) for h, row in hosts),
    )
    yield "host_info", "What the host has, in labels.", ((h | _software(row), 1) for h, row in read)
    yield (
        "host_pending_steps",
        "The steps that an apply would take.",
        ((h, len(row.report.steps)) for h, row in read),
    )
    yield (
        "host_reboot_pending",
        "Whether the host is waiting for a reboot.",
        ((h, bool(r.found.pending_reboot)) for h, r in read),
    )
    yield (
        "host_unverified",
        "Whether the host's last change was not verified.",
        ((h, r.report.was_unverified) for h, r in read),
    )
    yield (
        "host_driver_update_available",
        "Whether a newer driver is available for the host.",
        ((h, bool(r.report.update)) for h, r in read),
    )
    yield "gpu_health_level", "A health check: 0 ok, 1 unknown, 2 warning, 3 failed.", _health(read)


def _software(row: Row) -> dict[str, str]:
    found = row.found
    lists = {"cards": found.cards, "cuda": found.cuda, "frameworks": found.frameworks}
    own = {"os": found.os, "kernel": found.kernel or "", "driver": found.driver or ""}
    return own | {name: ", ".join(values) for name, values in lists.items()}


def _health(read: Iterable[tuple[dict[str, str], Row]]) -> Iterator[Sample]:
    for host, row in read:
        for check in row.report.health:
            yield host | {"gpu": check.gpu, "check": check.check}, _LEVELS.index(check.level)


def _lines(name: str, meaning: str, samples: Iterable[Sample]) -> Iterator[str]:
    """A series that came twice would spoil the whole scrape, so the highest value stands for both."""
    series: dict[str, int] = {}
    for labels, value in samples:
        text = ",".join(f'{label}="{_escaped(given)}"' for label, given in labels.items())
        series[text] = max(series.get(text, 0), int(value))
    yield f"# HELP provision_{name} {meaning}\n# TYPE provision_{name} gauge\n"
    yield from (
        f"provision_{name}{f'{{{text}}}' if text else ''} {value}\n" for text, value in series.items()
    )


def _escaped(text: str) -> str:
    return printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
