"""Turns what `ansible-inventory --list` prints into hosts."""
