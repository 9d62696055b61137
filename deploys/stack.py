"""The whole stack from each host's provision_* data, proven by a GPU job."""

from pyinfra import host

from provision.deploy import stack

stack(name="GPU stack", without_gpu=host.data.get("without_gpu", False))
