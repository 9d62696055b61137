"""GPUs for Docker and Podman."""

import json
from typing import Literal

from provision.planner.linux.repositories import MANAGED
from provision.planner.linux.steps import ConfigureDocker, DescribeDevices, WriteFile
from provision.planner.linux.transaction import Wanted
from provision.planner.steps import Reboot, packages_in
from provision.planner.target import Plan, Target
from provision.snapshot import Snapshot
from provision.versions import Dotted

Engine = Literal["docker", "podman"]

DAEMON_FILE = "/etc/docker/daemon.json"
REFRESH_FILE = "/etc/systemd/system/nvidia-cdi-refresh.service.d/provision.conf"
TOOLKIT = "nvidia-container-toolkit"


def installed_engines(snapshot: Snapshot) -> list[Engine]:
    docker: list[Engine] = ["docker"] if snapshot.docker else []
    return [*docker, "podman"] if "podman" in snapshot.programs else docker


def with_runtime(settings: str | None) -> str | None:
    """Docker's settings with NVIDIA's runtime added, or None if they have it. Raises ValueError."""
    document = json.loads(settings) if settings and settings.strip() else {}
    if not isinstance(document, dict) or not isinstance(document.get("runtimes") or {}, dict):
        raise ValueError("it is not an object with an object of runtimes")
    runtimes = document.get("runtimes") or {}
    if "nvidia" in runtimes:
        return None
    document["runtimes"] = {**runtimes, "nvidia": {"path": "nvidia-container-runtime", "args": []}}
    return json.dumps(document, indent=4, ensure_ascii=False) + "\n"


def feature_flags(snapshot: Snapshot) -> str:
    """For `nvidia-ctk cdi generate`. Its additionalGids need CDI 0.7.0, which Podman reads from 5.1 on."""
    podman = snapshot.packages.get("podman")
    is_old = podman is not None and podman.upstream is not None and podman.upstream < Dotted("5.1")
    return "no-additional-gids-for-device-nodes" if is_old else ""


def stale_description(snapshot: Snapshot) -> str | None:
    """The CDI file to write, unless the one that counts names the driver's present libraries."""
    refreshed, lasting = "/var/run/cdi/nvidia.yaml", "/etc/cdi/nvidia.yaml"
    described = snapshot.cdi.get(refreshed) or snapshot.cdi.get(lasting)
    is_unreadable = snapshot.cdi_has_groups and feature_flags(snapshot)
    if described and snapshot.library_version in (None, described) and not is_unreadable:
        return None
    # From 1.18 on, the toolkit's own service writes the first of them at each boot.
    return (
        refreshed
        if refreshed in snapshot.cdi or snapshot.service("nvidia-cdi-refresh.service").enabled
        else lasting
    )


def add_packages(target: Target, wanted: Wanted) -> None:
    if not target.request.spec.containers:
        return
    if not target.snapshot.installed(TOOLKIT):
        wanted.add("the Container Toolkit", [TOOLKIT])
        wanted.repositories.add("container_toolkit")
    if not installed_engines(target.snapshot):
        engine = target.request.system.container_engine
        wanted.add(
            "Podman" if "podman" in engine else "Docker",
            (n for n in engine if not target.snapshot.installed(n)),
        )
        wanted.needs_components |= target.request.system.family == "ubuntu"


def add_steps(target: Target, plan: Plan) -> None:
    if not target.request.spec.containers:
        return
    snapshot = target.snapshot
    if "docker-snap" in snapshot.programs and not snapshot.docker:
        plan.conflicts.append(
            "The host's Docker is a snap, which keeps settings of its own and cannot "
            "be set up by provision. Replace it with Docker's ordinary packages."
        )
    arriving = packages_in(plan.steps)
    if snapshot.docker or "docker.io" in arriving:
        _add_docker_step(snapshot, plan, TOOLKIT in arriving)
    _add_refresh_settings(snapshot, plan)
    driver_will_run = not target.is_image and not any(isinstance(step, Reboot) for step in plan.steps)
    if (
        ("podman" in snapshot.programs or "podman" in arriving)
        and driver_will_run
        and stale_description(snapshot)
    ):
        plan.steps.append(DescribeDevices(reason="it finds the driver's devices and libraries there"))


def _add_refresh_settings(snapshot: Snapshot, plan: Plan) -> None:
    flags = feature_flags(snapshot)
    content = (
        f"{MANAGED}[Service]\nEnvironment=NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS={flags}\n" if flags else None
    )
    if not snapshot.has_file(REFRESH_FILE, content):
        plan.steps.append(
            WriteFile(
                title="Keep the GPUs' description readable for this Podman"
                if flags
                else "Remove provision's settings for an older Podman",
                path=REFRESH_FILE,
                content=content,
                reason="the Container Toolkit's service writes it again at each boot",
            )
        )


def _add_docker_step(snapshot: Snapshot, plan: Plan, toolkit_arrives: bool) -> None:
    docker = snapshot.docker
    is_busy = docker is not None and docker.has_running_containers
    try:
        lacks_runtime = with_runtime(snapshot.files.get(DAEMON_FILE)) is not None
    except ValueError as error:
        plan.conflicts.append(
            f"{DAEMON_FILE} needs an entry for NVIDIA's runtime, but cannot be understood: {error}. "
            "Correct the file."
        )
        return
    if docker and not docker.settings_readable and not toolkit_arrives:
        lacks_runtime = False
        plan.warnings.append(
            f"Only root can read {DAEMON_FILE}, so provision assumes that it has NVIDIA's runtime."
        )
    needs_restart = toolkit_arrives or (docker is not None and docker.predates_toolkit)
    if lacks_runtime or (needs_restart and not is_busy):
        how = (
            "reloaded, since containers are running"
            if is_busy
            else "restarted, unless containers are running by then"
        )
        plan.steps.append(ConfigureDocker(reason=f"it is merged into {DAEMON_FILE}, and Docker is {how}"))
    if needs_restart and is_busy:
        plan.warnings.append(
            "Docker has running containers, so it is not restarted. `--runtime=nvidia` works without that; "
            "`--gpus` works after `systemctl restart docker`."
        )
