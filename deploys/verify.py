"""The GPU job alone. It changes nothing."""

from provision.deploy import verify

verify(name="GPU job")
