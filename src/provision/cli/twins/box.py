"""`provision box`: makes a Vagrant box, from Debian's mirror or from a distribution's published image."""

import os
import shlex
import tempfile
from dataclasses import dataclass
from pathlib import Path

from provision.catalog import UnknownName, load_catalog
from provision.catalog.schema import System
from provision.cli.console import messages, results, say
from provision.problems import InvalidInput, Problem, read_text
from provision.testbed import TwinError
from provision.testbed.boxes.choice import is_built_from_mirror, local_name, published_image, ways_to_a_box
from provision.testbed.boxes.from_image import convert_image, converting_needs
from provision.testbed.boxes.from_mirror import build_box, building_needs
from provision.testbed.boxes.packing import add_box, give_to_sudo_user
from provision.testbed.download import Image, Unreachable
from provision.transport.vagrant import missing_vagrant

_ANOTHER_IMAGE = "--image and --checksum name another copy, by its address or as a file."


@dataclass(frozen=True)
class Origin:
    """The flags that say what the box is made of."""

    cloud_image: bool
    image: str | None
    checksum: str | None


def make_box(
    system_name: str, provider: str, origin: Origin, output: Path | None, script: Path | None
) -> int:
    system = _system(system_name)
    image = _image(system, provider, origin)
    own_script = _read_script(script, image) if script else None
    if output and (output.exists() or not os.access(output.absolute().parent, os.W_OK | os.X_OK)):
        raise InvalidInput([Problem("name a new file in a writable folder", str(output), field="--output")])
    tools = converting_needs(image, provider) if image else building_needs()
    if needs := [need for need in (*tools, None if output else missing_vagrant()) if need]:
        raise InvalidInput(map(Problem, needs))
    name = local_name(system)
    try:
        if output:
            _write_box(system, provider, image, own_script, output)
            adding = shlex.join(["vagrant", "box", "add", "--name", name, str(output.absolute())])
            say(results(), f"Wrote {output}. Add it with: {adding}")
            return 0
        # /tmp may be in memory.
        with tempfile.TemporaryDirectory(prefix="provision-box-", dir="/var/tmp") as folder:
            _write_box(system, provider, image, own_script, Path(folder, "new.box"))
            _announce("Adding the box to Vagrant")
            add_box(name, provider, Path(folder, "new.box"))
    except (TwinError, OSError) as error:
        say(messages(), f"error: {error}", "red")
        if isinstance(error, Unreachable):
            say(messages(), _ANOTHER_IMAGE, indent=2)
        return 1
    say(results(), f"Added the box {name} for {provider}. Machines of {system.name} now start from it.")
    return 0


def _write_box(system: System, provider: str, image: Image | None, script: str | None, box: Path) -> None:
    try:
        if image:
            convert_image(image, provider, box, script, _announce)
        else:
            build_box(system, box, script, _announce)
    except BaseException:
        box.unlink(missing_ok=True)
        raise
    give_to_sudo_user(box)


def _announce(activity: str) -> None:
    say(messages(), activity)


def _system(name: str) -> System:
    try:
        return load_catalog().system(name)
    except UnknownName as error:
        raise InvalidInput([Problem(str(error), field="SYSTEM")]) from None


def _image(system: System, provider: str, origin: Origin) -> Image | None:
    """None if the box is built from this machine's Debian mirror."""
    if origin.image:
        if not origin.checksum:
            why = "add --checksum: the image's SHA-256 or SHA-512 hash, or a list such as SHA256SUMS"
            raise InvalidInput([Problem(why, field="--image")])
        image = Image(origin.image, origin.checksum)
        if system.platform == "windows" and not image.is_box:
            raise InvalidInput([Problem("Windows has no cloud-init, so name a .box file", field="--image")])
        return image
    if is_built_from_mirror(system, provider) and not (origin.cloud_image or origin.checksum):
        return None
    if published := published_image(system, provider):
        return Image(published.source, origin.checksum or published.checksum)
    why = f"no published image of {system.name} is known.\n{ways_to_a_box(system, provider)}"
    raise InvalidInput([Problem(why, field="SYSTEM")])


def _read_script(path: Path, image: Image | None) -> str:
    if image and image.is_box:
        why = f"{image.file_name} is a finished box, and takes no script: name a cloud image with --image"
        raise InvalidInput([Problem(why, field="--script")])
    script = read_text(path).replace("\r\n", "\n")
    return script if script.startswith("#!") else f"#!/bin/sh -e\n{script}"
