"""Chooses the format of `provision status`, and writes its file."""

import io
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from provision.cli import tables
from provision.cli.console import for_file, messages, say
from provision.cli.output_files import Kind, require_same_kind
from provision.cli.parameters import Format
from provision.cli.plan_summary import show_counts
from provision.cli.report.metrics import metrics_text
from provision.cli.report.page import page_text
from provision.cli.report.rows import rows_of
from provision.cli.report.spreadsheet import csv_text
from provision.engine.report import HostReport
from provision.engine.summary import Difference
from provision.problems import InvalidInput, Problem
from provision.spec.inventory import Inventory

_BY_SUFFIX = {".csv": Format.CSV, ".prom": Format.PROMETHEUS, ".html": Format.HTML, ".htm": Format.HTML}
_REPORT = Kind(
    "a report of `provision status`",
    rb'\A(host,groups,|# HELP provision_|Host +Status |<!doctype html>[^\0]{0,100}content="provision")',
)


@dataclass(frozen=True)
class Export:
    format: Format
    path: Path | None  # None is standard output

    @classmethod
    def chosen(cls, given: Format | None, path: Path | None, as_json: bool) -> "Export | None":
        """None for the usual table or JSON. Without --format, the file's name decides."""
        path = None if path == Path("-") else path
        if as_json and (given or path):
            raise InvalidInput([Problem("cannot be combined with --format or --output", field="--json")])
        if path:
            if path.is_dir() or not path.resolve().parent.is_dir():
                raise InvalidInput(
                    [Problem(f"{path} is not a file in a folder that exists", field="--output")]
                )
            require_same_kind(path, _REPORT, "--output")
        wanted = given or _BY_SUFFIX.get(path.suffix.lower() if path else "", Format.TABLE)
        return cls(wanted, path) if path or wanted != Format.TABLE else None

    def write(
        self, inventory: Inventory, reports: Sequence[HostReport], differences: Sequence[Difference]
    ) -> None:
        rows, now = rows_of(inventory, reports), datetime.now().astimezone()
        if self.format == Format.CSV:
            text = csv_text(rows)
        elif self.format == Format.PROMETHEUS:
            text = metrics_text(rows, now)
        elif self.format == Format.HTML:
            text = page_text(inventory.path.name, rows, differences, now)
        else:
            tables.status(for_file(table := io.StringIO()), reports, differences)
            text = table.getvalue()
        if self.path is None:
            sys.stdout.write(text)
            return
        try:
            _replace(self.path, text.encode())
        except OSError as error:
            raise InvalidInput(
                [Problem(f"{self.path} cannot be written: {error.strerror}", field="--output")]
            ) from None
        say(messages(), f"Wrote {self.path}.")
        show_counts(messages(), reports)


def _replace(path: Path, content: bytes) -> None:
    """A reader gets the old file or the new one, never a part. node_exporter runs as another user."""
    if path.exists() and not path.is_file():  # such as /dev/stdout
        path.write_bytes(content)
        return
    path = path.resolve()
    descriptor, staged = tempfile.mkstemp(".tmp", f".{path.name}.", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            os.fchmod(descriptor, path.stat().st_mode & 0o777 if path.exists() else 0o644)
        Path(staged).replace(path)
    finally:
        Path(staged).unlink(missing_ok=True)
