"""The flags of `provision test` and `provision box`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from provision.cli.help import Command
from provision.cli.parameters import InventoryPath, Json, Limit, LogDir
from provision.problems import InvalidInput, Problem

commands = typer.Typer()


class Backend(StrEnum):
    CONTAINER = "container"
    VAGRANT = "vagrant"


class Provider(StrEnum):
    LIBVIRT = "libvirt"
    VIRTUALBOX = "virtualbox"


@commands.command("test", cls=Command)
def rehearse(
    inventory: InventoryPath,
    backend: Annotated[
        Backend, typer.Option(help="Whether to rehearse in containers or in Vagrant VMs.")
    ] = Backend.CONTAINER,
    provider: Annotated[
        Provider | None, typer.Option(help="Vagrant's provider. By default, the one that is installed.")
    ] = None,
    passthrough: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ADDRESS", help="Pass this card through to the VMs, such as 0000:03:00.0. libvirt only."
        ),
    ] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Keep the containers or VMs afterwards.")] = False,
    upgrade_from: Annotated[
        str | None,
        typer.Option(metavar="OS", help="Provision this release first, and upgrade it to the declared one."),
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the results as JUnit XML.")
    ] = None,
    limit: Limit = None,
    without_gpu: Annotated[
        bool, typer.Option("--without-gpu", hidden=True, help="Twins have no card unless one is lent.")
    ] = False,
    as_json: Json = False,
    log_dir: LogDir = None,
) -> None:
    """Rehearse on throwaway twins of the hosts."""
    from provision.cli.commands import Invocation
    from provision.cli.twins.rehearsal import rehearse_on_twins
    from provision.testbed.backends import Containers, VirtualMachines

    for_vms = {"--provider": provider, "--passthrough": passthrough}
    if backend == Backend.CONTAINER and any(for_vms.values()):
        why = "a container twin has no provider or card: add --backend vagrant"
        raise InvalidInput(Problem(why, field=option) for option, given in for_vms.items() if given)
    if passthrough and without_gpu:
        raise InvalidInput([Problem("cannot be combined with --without-gpu", field="--passthrough")])
    twins = (
        VirtualMachines(provider, passthrough or [], keep) if backend == Backend.VAGRANT else Containers(keep)
    )
    call = Invocation(inventory, limit, as_json, log_dir)
    raise typer.Exit(rehearse_on_twins(call, twins, junit, upgrade_from))


@commands.command(cls=Command)
def box(
    system: Annotated[str, typer.Argument(metavar="SYSTEM", help="Such as debian-13 or ubuntu-24.04.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write the box there, and do not add it."),
    ] = None,
    script: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A script of your own to run in the box, as root.")
    ] = None,
    provider: Annotated[Provider, typer.Option(help="The provider that the box is for.")] = Provider.LIBVIRT,
    cloud_image: Annotated[
        bool, typer.Option("--cloud-image", help="For Debian too, start from the published cloud image.")
    ] = False,
    image: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Another cloud image or .box: an address or a file.")
    ] = None,
    checksum: Annotated[
        str | None,
        typer.Option(metavar="HASH", help="The image's hash, or the address or file of a list of hashes."),
    ] = None,
) -> None:
    """Make a Vagrant box, with no registry."""
    from provision.cli.twins.box import Origin, make_box

    raise typer.Exit(make_box(system, provider.value, Origin(cloud_image, image, checksum), output, script))
