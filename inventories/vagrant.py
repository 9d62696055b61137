"""The machines of vagrant/Vagrantfile. They have no card, so apply with --without-gpu."""

from provision import Host

hosts = [
    Host(
        f"@vagrant/{name}", os=system, gpu="Tesla T4", framework=framework, groups=name, vagrant="../vagrant"
    )
    for name, system, framework in [
        ("debian", "debian-12", "pytorch"),
        ("ubuntu", "ubuntu-24.04", "pytorch"),
        ("fedora", "fedora-44", "jax"),
        ("windows", "windows-server-2022", "tensorflow"),
    ]
]
