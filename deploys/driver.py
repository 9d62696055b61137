"""The driver that each host's stack needs, and nothing above it."""

from pyinfra import host

from provision.deploy import driver

driver(name="NVIDIA driver", without_gpu=host.data.get("without_gpu", False))
