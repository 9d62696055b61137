"""A host's spec as variables of another tool's inventory: provision_os, provision_gpu and so on."""

from collections.abc import Mapping
from typing import Any

from provision.catalog import Catalog
from provision.spec.inventory import host_from_options
from provision.spec.models import Host

PREFIX = "provision_"


def host_from_variables(variables: Mapping[str, Any], catalog: Catalog) -> Host:
    """For pyinfra's host data. It raises InvalidInput, and the host that it returns is called "host"."""
    fields = {
        name.removeprefix(PREFIX): value for name, value in variables.items() if name.startswith(PREFIX)
    }
    return host_from_options(fields, catalog)
