"""onlooker.py FILE: notes each command line that an ordinary user sees, as often as it can."""

import contextlib
import sys
import time
from pathlib import Path

seen = set()
with Path(sys.argv[1]).open("wb", buffering=0) as notes:
    while True:
        for process in Path("/proc").iterdir():
            with contextlib.suppress(OSError):
                if process.name.isdigit() and (line := (process / "cmdline").read_bytes()) not in seen:
                    seen.add(line)
                    notes.write(line.replace(b"\0", b" ") + b"\n")
        time.sleep(0.005)
