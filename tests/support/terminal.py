"""Text that would alter a terminal, and a real terminal to show that it does not."""

import contextlib
import os
import pty
import re
import subprocess
import termios

from support.cli import COMMAND

# A title, a reset, a cleared screen, hidden text, an 8-bit CSI, a backspace, reversed text, and markup.
HOSTILE = "\x1b]0;title\x07\x1bc\x1b[2J\x1b[8m\x9b2J\x08\u202e[blink]odd"
# What is left of it.
SHOWN = "[blink]odd"
_OWN_CODES = re.compile(r"\x1b\[(\?25[lh]|1A|2K|((1|2|0|3[0-7]|9[0-7]|38;5;\d+|38;2;\d+;\d+;\d+);?)+m)")


def foreign_codes(text):
    """Control characters, besides the colours and the redrawing of provision's own display."""
    return re.findall(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202e].{0,12}", _OWN_CODES.sub("", text))


def on_terminal(*arguments):
    """The exit code, and all that reached the screen."""
    screen_end, program_end = pty.openpty()
    termios.tcsetwinsize(program_end, (50, 400))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), program_end)
    env = {name: value for name, value in os.environ.items() if name not in ("NO_COLOR", "COLUMNS")}
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments)], env=env | {"TERM": "xterm"}, **streams
    ) as process:
        os.close(program_end)
        screen = b""
        with contextlib.suppress(OSError):  # how a terminal says that its program has ended
            while data := os.read(screen_end, 65536):
                screen += data
    os.close(screen_end)
    return process.returncode, screen.decode()
