"""The commands and their flags. Each command imports its work when it runs, so that --help stays quick."""

import atexit
import gc
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from provision.cli.help import Command, usage_error
from provision.cli.parameters import (
    PARALLEL,
    Bundle,
    Format,
    IgnoreLogins,
    InventoryPath,
    Json,
    Limit,
    LogDir,
    Offline,
    Parallel,
    Prune,
    Rollback,
    UpgradeDriver,
    Verbose,
    WaitIdle,
    WaitMinutes,
    WithoutGpu,
)
from provision.cli.streams import survive_code_page, survive_lost_output
from provision.cli.twins import commands as twin_commands
from provision.problems import InvalidInput, Problem, merged

BAD_USAGE = 2
INTERRUPTED = 130

app = typer.Typer(
    name="provision",
    help=(
        "Declare each GPU host, and get the matching NVIDIA driver, CUDA and framework, proven by a GPU job."
    ),
    epilog=(
        "Exit codes: 0 done; 1 a host failed; 2 bad usage or inventory; 3 a host was refused; "
        "4 a person must act; 5 drift."
    ),
    add_completion=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"provision {version('gpu-provision')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    if sys.platform == "win32" and context.invoked_subcommand not in ("doctor", "resolve", "explain"):
        why = "on Windows, only doctor, resolve and explain run. Run the other commands from Linux or WSL"
        raise InvalidInput([Problem(why)])


@app.command(cls=Command)
def init(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE | --from HOST...]", show_default=False, help="The file to write, or the hosts."
        ),
    ] = None,
    from_hosts: Annotated[bool, typer.Option("--from", help="Describe the named hosts as they are.")] = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Where to write; - is standard output. [default: inventory.py]",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    as_json: Json = False,
    log_dir: LogDir = None,
) -> None:
    """Write an inventory: a template, or one from existing hosts."""
    from provision.cli import init as command

    raise typer.Exit(command.init(names or [], from_hosts, output, force, as_json, log_dir))


@app.command(cls=Command)
def resolve(
    system: Annotated[
        str, typer.Option("--os", metavar="SYSTEM", help="Such as ubuntu-24.04 or windows-11.")
    ],
    gpu: Annotated[
        list[str],
        typer.Option(metavar="CARD", help="A card's name or PCI id. Repeat it for each kind of card."),
    ],
    framework: Annotated[
        list[str] | None,
        typer.Option(metavar="REQUIREMENT", help="Such as pytorch or tf==2.18. May be repeated."),
    ] = None,
    package: Annotated[
        list[str] | None,
        typer.Option(metavar="REQUIREMENT", help="A Python package, such as vllm. May be repeated."),
    ] = None,
    requirements: Annotated[
        Path | None,
        typer.Option(
            "--requirements",
            "-r",
            metavar="FILE",
            help="A requirements.txt, environment.yml or pyproject.toml.",
        ),
    ] = None,
    no_index: Annotated[
        bool, typer.Option("--no-index", help="Ask no package index: decide from the pins and the catalog.")
    ] = False,
    python: Annotated[str | None, typer.Option(metavar="VERSION", help="Such as 3.12.")] = None,
    cuda: Annotated[str | None, typer.Option(metavar="VERSION", help="Such as 12 or 12.8.")] = None,
    cudnn: Annotated[str | None, typer.Option(metavar="VERSION", help="Such as 9 or 9.10.")] = None,
    driver: Annotated[
        str | None, typer.Option(metavar="BRANCH", help="Such as 580, open or 580-open.")
    ] = None,
    toolkit: Annotated[
        bool | None,
        typer.Option("--toolkit/--no-toolkit", help="Whether to install nvcc and a system-wide cuDNN."),
    ] = None,
    arch: Annotated[
        str | None,
        typer.Option(metavar="PROCESSOR", help="x86_64 or aarch64. Cards such as the GH200 imply aarch64."),
    ] = None,
    catalog: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A catalog file of your own.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show which driver, CUDA and framework fit a card, and why. Needs no host."""
    from provision.cli import resolve as command

    fields = {"os": system, "gpu": gpu, "framework": framework, "toolkit": toolkit, "arch": arch}
    pins = {"python": python, "cuda": cuda, "cudnn": cudnn, "driver": driver}
    raise typer.Exit(
        command.resolve(fields | pins, package or [], requirements, not no_index, catalog or [], as_json)
    )


@app.command(cls=Command)
def plan(
    inventory: InventoryPath,
    limit: Limit = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 5 if any host, or the lock, would change.")
    ] = False,
    offline: Offline = False,
    as_os: Annotated[
        str | None,
        typer.Option(
            "--as-os", metavar="SYSTEM", help="Show what an upgrade to this OS release would change."
        ),
    ] = None,
    upgrade_driver: UpgradeDriver = False,
    rollback: Rollback = False,
    prune: Prune = False,
    bundle: Bundle = None,
    without_gpu: WithoutGpu = False,
    parallel: Parallel = PARALLEL,
    verbose: Verbose = False,
    as_json: Json = False,
    log_dir: LogDir = None,
) -> None:
    """Show what apply would do, and why. Changes nothing."""
    from provision.cli.inventories import load_hosts

    hosts = load_hosts(inventory, limit, 0 if offline else parallel, without_gpu)
    from provision.cli.change import Change
    from provision.cli.commands import Invocation

    change = Change(without_gpu, upgrade_driver, rollback, prune).with_bundle(bundle, inventory)
    raise typer.Exit(
        Invocation(hosts, limit, as_json, log_dir, parallel, verbose).plan(change, check, offline, as_os)
    )


@app.command(cls=Command)
def apply(
    inventory: InventoryPath,
    limit: Limit = None,
    yes: Annotated[
        bool,
        typer.Option("--yes", "-y", help="Accept the plan and its licences. This does not allow reboots."),
    ] = False,
    reboot: Annotated[bool, typer.Option("--reboot", help="Allow the reboots that the plan shows.")] = False,
    manual_reboot: Annotated[
        bool,
        typer.Option(
            "--manual-reboot", help="Allow a change that needs a reboot, and leave the reboot to you."
        ),
    ] = False,
    replace_existing: Annotated[
        bool,
        typer.Option(
            "--replace-existing", help="Allow removing a driver that was installed from a .run file."
        ),
    ] = False,
    upgrade_driver: UpgradeDriver = False,
    rollback: Rollback = False,
    rollback_on_failure: Annotated[
        bool, typer.Option("--rollback-on-failure", help="Roll back each host on which a change fails.")
    ] = False,
    prune: Prune = False,
    bundle: Bundle = None,
    serial: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Change the hosts in batches of N.")
    ] = None,
    max_failures: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="Stop after more than N hosts fail. Without --serial, batches have N+1 hosts.",
        ),
    ] = None,
    wait_idle: WaitIdle = False,
    wait_minutes: WaitMinutes = None,
    ignore_logins: IgnoreLogins = False,
    reboot_minutes: Annotated[
        float, typer.Option(min=0.1, metavar="N", help="How long to wait for a host to reboot.")
    ] = 20,
    without_gpu: WithoutGpu = False,
    parallel: Parallel = PARALLEL,
    verbose: Verbose = False,
    as_json: Json = False,
    log_dir: LogDir = None,
) -> None:
    """Plan, confirm, make the changes, and run the GPU job."""
    from provision.cli.change import Change
    from provision.cli.commands import Invocation
    from provision.engine.consent import Consent, Rollout

    change = Change(without_gpu, upgrade_driver, rollback, prune, rollback_on_failure).with_bundle(
        bundle, inventory
    )
    consent = Consent(
        reboot,
        replace_existing=replace_existing,
        ignore_logins=ignore_logins,
        wait_minutes=_minutes(wait_idle, wait_minutes),
        reboot_minutes=reboot_minutes,
    )
    consent = consent.with_manual_reboot() if manual_reboot else consent
    invocation = Invocation(inventory, limit, as_json, log_dir, parallel, verbose)
    raise typer.Exit(invocation.apply(change, consent, Rollout(serial, max_failures), yes))


@app.command(cls=Command)
def bundle(
    inventory: InventoryPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="A new folder, or a bundle to complete.")
    ],
    limit: Limit = None,
    offline: Offline = False,
    add: Annotated[
        list[str] | None,
        typer.Option(metavar="PACKAGES", help="Further system packages, such as another kernel's headers."),
    ] = None,
    upgrade_driver: UpgradeDriver = False,
    without_gpu: WithoutGpu = False,
    parallel: Parallel = PARALLEL,
    as_json: Json = False,
    log_dir: LogDir = None,
) -> None:
    """Download all that the hosts need, once, for `apply --bundle`. Changes no host."""
    from provision.cli.bundle import Bundling
    from provision.cli.change import Change

    change = Change(without_gpu, upgrade_driver, rollback=False, prune=False)
    raise typer.Exit(
        Bundling(inventory, limit, as_json, log_dir, parallel).bundle(output, change, offline, add or [])
    )


@app.command(cls=Command)
def status(
    inventory: InventoryPath,
    limit: Limit = None,
    report_format: Annotated[
        Format | None,
        typer.Option("--format", help="By default a table, or what the output file's name implies."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the report to this file.")
    ] = None,
    without_gpu: WithoutGpu = False,
    parallel: Parallel = PARALLEL,
    as_json: Json = False,
    log_dir: LogDir = None,
) -> None:
    """Show what each host has, and what it needs. Needs no root, and changes nothing."""
    export = None
    if report_format or output:
        from provision.cli.report.export import Export

        export = Export.chosen(report_format, output, as_json)
    from provision.cli.inventories import load_hosts

    hosts = load_hosts(inventory, limit, parallel, without_gpu, health=True)
    from provision.cli.commands import Invocation

    raise typer.Exit(Invocation(hosts, limit, as_json, log_dir, parallel).status(without_gpu, export))


@app.command(cls=Command)
def verify(
    inventory: InventoryPath,
    limit: Limit = None,
    parallel: Parallel = PARALLEL,
    as_json: Json = False,
    log_dir: LogDir = None,
    deep: Annotated[
        bool,
        typer.Option(
            "--deep", help="Also test the memory, bandwidth and cooling of idle GPUs. Takes a minute."
        ),
    ] = False,
) -> None:
    """Run the GPU job on every GPU, and check its health. Changes nothing."""
    from provision.cli.commands import Invocation

    raise typer.Exit(Invocation(inventory, limit, as_json, log_dir, parallel).verify(deep))


@app.command(cls=Command)
def doctor(
    inventory: Annotated[
        Path | None,
        typer.Argument(metavar="[INVENTORY]", help="The hosts to examine. By default, this machine."),
    ] = None,
    limit: Limit = None,
    python: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Examine this venv or conda environment too.")
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save what was read, without secrets, to send to someone."),
    ] = None,
    saved: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="Diagnose a file that --save wrote.")
    ] = None,
    without_gpu: WithoutGpu = False,
    as_json: Json = False,
    log_dir: LogDir = None,
) -> None:
    """Find out why a GPU does not work. Needs no root, and changes nothing."""
    from provision.cli import doctor as command

    raise typer.Exit(
        command.doctor(inventory, limit or [], python or [], save, saved, without_gpu, as_json, log_dir)
    )


@app.command(cls=Command)
def explain(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A log, or pasted output; - is standard input.")
    ],
    as_json: Json = False,
) -> None:
    """Find the cause of a GPU error in a log."""
    from provision.cli.diagnosis import explain_file

    raise typer.Exit(explain_file(file, as_json))


@app.command(cls=Command)
def release(
    inventory: InventoryPath,
    limit: Limit = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    without_gpu: Annotated[
        bool, typer.Option("--without-gpu", hidden=True, help="It never looks at cards.")
    ] = False,
    parallel: Parallel = PARALLEL,
    as_json: Json = False,
    log_dir: LogDir = None,
) -> None:
    """Remove provision's holds and pins before an OS upgrade. The driver stays."""
    from provision.cli.commands import Invocation

    raise typer.Exit(Invocation(inventory, limit, as_json, log_dir, parallel).release(yes))


@app.command(cls=Command)
def uninstall(
    inventory: InventoryPath,
    limit: Limit = None,
    driver: Annotated[
        bool, typer.Option("--driver", help="Remove the driver too, if provision installed it.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    wait_idle: WaitIdle = False,
    wait_minutes: WaitMinutes = None,
    ignore_logins: IgnoreLogins = False,
    without_gpu: Annotated[
        bool, typer.Option("--without-gpu", hidden=True, help="It never looks at cards.")
    ] = False,
    parallel: Parallel = PARALLEL,
    verbose: Verbose = False,
    as_json: Json = False,
    log_dir: LogDir = None,
) -> None:
    """Remove what provision added. The driver keeps working, unless --driver is given."""
    from provision.cli.commands import Invocation
    from provision.engine.consent import IN_AN_UNINSTALL, Consent

    consent = Consent(
        ignore_logins=ignore_logins, wait_minutes=_minutes(wait_idle, wait_minutes), advice=IN_AN_UNINSTALL
    )
    invocation = Invocation(inventory, limit, as_json, log_dir, parallel, verbose)
    raise typer.Exit(invocation.uninstall(driver, consent, yes, dry_run))


def _minutes(wait_idle: bool, wait_minutes: float | None) -> float:
    return 720 * wait_idle if wait_minutes is None else wait_minutes


@app.command(cls=Command)
def lock(
    inventory: InventoryPath,
    limit: Limit = None,
    offline: Offline = False,
    upgrade: Annotated[
        bool,
        typer.Option(
            "--upgrade", help="Choose the newest versions that fit, whatever is locked or installed."
        ),
    ] = False,
    without_gpu: WithoutGpu = False,
    parallel: Parallel = PARALLEL,
    verbose: Verbose = False,
    as_json: Json = False,
    log_dir: LogDir = None,
) -> None:
    """Record each host's exact versions in a lock file."""
    from provision.cli.commands import Invocation

    raise typer.Exit(
        Invocation(inventory, limit, as_json, log_dir, parallel, verbose).lock(offline, upgrade, without_gpu)
    )


app.add_typer(twin_commands.commands)


def main() -> None:
    # Start-up makes many objects and frees few, and the last collection would walk them all for nothing.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if sys.platform == "win32":
        survive_code_page()
    else:
        # So that twins and connections are cleaned up, as after Ctrl-C.
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, signal.default_int_handler)
        survive_lost_output()
    sys.exit(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    try:
        code = app(arguments or ["--help"], prog_name="provision", standalone_mode=False) or 0
    except InvalidInput as error:
        return _complain(error.problems, "--json" in arguments)
    except typer.TyperException as error:
        return _complain((Problem(usage_error(error.format_message(), arguments)),), "--json" in arguments)
    except (typer.Abort, KeyboardInterrupt):
        code = INTERRUPTED
    if code == INTERRUPTED:
        advice = (
            " Any long step that has started keeps running on its host. Run the command again to continue."
        )
        print(
            "\nInterrupted." + advice * (arguments[:1] in (["apply"], ["release"], ["uninstall"])),
            file=sys.stderr,
        )
    return int(code)


def _complain(problems: tuple[Problem, ...], as_json: bool) -> int:
    import json
    from dataclasses import asdict

    from provision.text import printable

    if as_json:
        print(json.dumps({"errors": [asdict(problem) for problem in problems]}, indent=2))
    for problem in merged(problems):
        print(printable(f"error: {problem}"), file=sys.stderr)
    return BAD_USAGE
