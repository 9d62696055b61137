"""Removes a leftover, unless a process uses it."""

from collections.abc import Iterable, Sequence

from pyinfra import host
from pyinfra.api import FactBase, OperationError, StringCommand

from provision.operations.commands import SNAPSHOT_SECONDS
from provision.operations.linux.commands import Task, environment_script, package_script, read_host, script
from provision.operations.registry import LINUX
from provision.planner.leftovers import paths_in_use
from provision.planner.steps import Prune
from provision.tags import tagged
from provision.text import listed
from provision.transport.pyinfra_adapter import Commands, current_host
from provision.transport.remote import ScriptCommand, observer_of


class Users(FactBase[list[str] | None]):
    """The processes that use one of these paths. Only root sees them all."""

    def command(self, paths: Sequence[str]) -> StringCommand:
        return ScriptCommand(script("users.sh", *paths))

    def process(self, output: Iterable[str]) -> list[str] | None:
        lines = list(output)
        return list(tagged("\n".join(lines), "user")) if "provision-users-end" in lines else None


@LINUX.operation(Prune)
def pruned(step: Prune) -> Commands:
    """The leftover, removed if it is unused and still what the plan saw."""
    snapshot, item = read_host("packages", "rollback"), step.item
    if not any(
        (found.path, found.number) == (item.path, item.number) and (found.is_ours or step.packages)
        for found in snapshot.rollback.stored
    ):
        host.noop("it is gone")
        return
    users = host.get_fact(Users, paths=paths_in_use(item), _timeout=SNAPSHOT_SECONDS)
    if users is None:
        raise OperationError(f"provision could not find out whether a process uses {item.path}")
    if users:
        observer_of(current_host()).warning(
            f"{step.title[0].upper()}{step.title[1:]} stays, in use by {listed(users[:5])}."
        )
    elif step.packages:
        yield Task(package_script(step.manager, "remove", *step.packages, variables={}))
    else:
        yield Task(environment_script("prune.sh", item.kind, item.path))
