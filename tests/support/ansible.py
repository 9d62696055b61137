"""Keeps the Ansible settings of whoever runs the tests out of them."""

import os

import pytest


@pytest.fixture(autouse=True)
def ansible_home(tmp_path, tmp_path_factory, monkeypatch):
    """An empty home, and the test's folder as the working directory."""
    for name in [name for name in os.environ if name.startswith("ANSIBLE_")]:
        monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("home")
    (home / ".ansible.cfg").touch()  # or the one under /etc would apply
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
