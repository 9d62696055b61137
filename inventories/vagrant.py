"""The machines of vagrant/Vagrantfile. They have no card, so apply with --without-gpu."""

from provision import Host


def machine(name: str, **spec: object) -> Host:
    return Host(f"@vagrant/{name}", vagrant="../vagrant", groups=name, gpu="Tesla T4", **spec)


hosts = [
    # Pinned so that it needs only Debian's packages and the Python index.
    machine("debian", os="debian-12", driver=535, python="3.11", framework="pytorch==2.10.0"),
    machine("ubuntu", os="ubuntu-24.04", framework="pytorch"),
    machine("fedora", os="fedora-44", framework="jax"),
    machine("windows", os="windows-server-2022", framework="tensorflow"),
]
