"""The stack among operations of your own."""

from io import StringIO

from pyinfra import host
from pyinfra.operations import files, server

from provision.deploy import stack

server.group(name="A group for the lab", group="lab", _sudo=True)
files.directory(name="Scratch space", path="/srv/scratch", group="lab", mode="2775", _sudo=True)

gpu_stack = stack(name="GPU stack", without_gpu=host.data.get("without_gpu", False))

files.put(
    name="Say where the environments are",
    src=StringIO("The shared Python environments are in /opt/provision/envs.\n"),
    dest="/etc/motd",
    mode="644",
    _sudo=True,
)
server.shell(name="Log the change", commands="logger the GPU stack has changed", _if=gpu_stack.did_change)
