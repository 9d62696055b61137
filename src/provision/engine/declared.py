"""What a spec tells of a host before it is reached. This loads no pyinfra."""

from provision.catalog import Catalog
from provision.spec import Host, WinRM


def is_windows(spec: Host, catalog: Catalog) -> bool:
    return isinstance(spec.connection, WinRM) or bool(
        spec.os and catalog.system(spec.os).platform == "windows"
    )
