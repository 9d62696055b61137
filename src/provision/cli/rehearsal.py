"""provision test."""

from provision.cli import render
from provision.cli.commands import Invocation, print_json
from provision.cli.console import results, say
from provision.engine.log import new_log_folder
from provision.engine.report import Status, exit_code
from provision.testbed.rehearsal import rehearse
from provision.text import listed


def rehearse_on_twins(call: Invocation) -> int:
    with call.display:
        reports = rehearse(
            call.inventory, call.locked, new_log_folder("test", call.log_dir), call.display.show
        )
    if call.as_json:
        print_json(reports)
    else:
        passed = [report.name for report in reports if report.status == Status.INSTALLED]
        summary = (
            f"A second apply changed nothing on {listed(passed)}. The twins had no GPU, and are removed."
        )
        render.outcomes(results(), reports, "On the real host, this would activate")
        if passed:
            say(results(), summary)
    return exit_code(reports)
