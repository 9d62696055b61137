"""provision beside its peers, against real sshd targets. docs/speed.md has the method."""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
PEERS = Path(__file__).with_name("peers")


class Unsound(Exception):
    """The run would not measure what it claims to."""
