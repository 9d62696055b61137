"""Removes a leftover, unless a process uses it."""

from pyinfra import host
from pyinfra.api import OperationError

from provision.layout import generation_path
from provision.operations.registry import WINDOWS
from provision.operations.windows.commands import ScheduledTask, read_host, script
from provision.operations.windows.processes import users_of
from provision.planner.steps import Prune
from provision.text import listed
from provision.transport.pyinfra_adapter import Commands, current_host
from provision.transport.remote import observer_of


@WINDOWS.operation(Prune)
def pruned(step: Prune) -> Commands:
    """The leftover, removed if it is unused and still what the plan saw."""
    item, title = step.item, step.title[0].upper() + step.title[1:]
    stored = read_host(host).rollback.stored
    if not any((found.path, found.number) == (item.path, item.number) and found.is_ours for found in stored):
        host.noop("it is gone")
        return
    folder = item.path if item.number is None else generation_path(item.name, item.number, "windows")
    users = users_of(current_host(), sorted({item.path, folder}))
    if users is None:
        raise OperationError(f"provision could not find out whether a process uses {item.path}")
    if users:
        observer_of(current_host()).warning(f"{title} stays, in use by {listed(users[:5])}.")
    else:
        given = {"Kind": item.kind, "Path": item.path, "Folder": folder, "Name": item.name, "Title": title}
        yield ScheduledTask(script("prune", item.path, **given))
