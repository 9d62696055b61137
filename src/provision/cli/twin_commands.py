"""The shape of the commands that make throwaway hosts."""

from enum import StrEnum
from typing import Annotated

import typer

from provision.cli.parameters import InventoryPath, Json, Limit, LogDir

commands = typer.Typer()


class Backend(StrEnum):
    CONTAINER = "container"


@commands.command("test")
def rehearse(
    inventory: InventoryPath,
    backend: Annotated[Backend, typer.Option(help="What the twins run in.")] = Backend.CONTAINER,
    limit: Limit = None,
    without_gpu: Annotated[
        bool, typer.Option("--without-gpu", hidden=True, help="Twins never have a card.")
    ] = True,
    as_json: Json = False,
    log_dir: LogDir = None,
) -> None:
    """Rehearse on throwaway twins of the hosts."""
    from provision.cli.commands import Invocation
    from provision.cli.rehearsal import rehearse_on_twins

    raise typer.Exit(rehearse_on_twins(Invocation(inventory, limit, as_json, log_dir)))
