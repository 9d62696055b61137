"""Reads progress from what apt, dnf, curl, uv and DKMS print."""

import re

from provision.text import size

_UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
# Also keeps the numbers within what a float holds.
_LONGEST_LINE = 250


class ProgressReader:
    """For one step. `download` is the size that its plan named."""

    def __init__(self, download: int | None = None) -> None:
        self.download = download
        self.wheels: dict[str, float] = {}
        self.fetched = 0.0
        self.awaited = ""

    @staticmethod
    def is_only_progress(line: str) -> bool:
        """Whether it is one of apt's status lines or curl's bars, which would flood a log."""
        return line.startswith(("dlstatus:", "pmstatus:", "#"))

    def read(self, line: str) -> tuple[str, float | None] | None:
        """What is happening and how far it is, if the line says."""
        text, fraction = self._read(line[:_LONGEST_LINE]) or (None, None)
        return None if text is None else (text, fraction and min(fraction, 1))

    def _read(self, line: str) -> tuple[str, float | None] | None:
        if line.startswith("Waiting for"):
            return self._waiting(line)
        self.awaited = ""
        if found := re.match(r"dlstatus:\d+:(\d+\.?\d*):|[#\s]*(\d+\.\d)%$", line):
            fraction = float(found[1] or found[2]) / 100
            return f"downloading {size(self.download)}" if self.download else "downloading", fraction
        if found := re.match(r"pmstatus:.*?:(\d+\.?\d*):(.*)", line):
            return found[2][:1].lower() + found[2][1:], float(found[1]) / 100
        if found := re.match(r"\[ *(\d+)/(\d+)\] (Installing|Upgrading|Removing)?", line):
            return (found[3] or "downloading").lower(), int(found[1]) / max(int(found[2]), 1)
        if found := re.match(r"Compiling (\S+) (\d+)/(\d+)$", line):
            return f"compiling {found[1]}", int(found[2]) / max(int(found[3]), 1)
        if found := re.match(r"Building (\S+) from source$", line):
            return f"building {found[1]} from source", None
        if found := re.match(r"Downloading (\S+) (?:\(download\) )?\((\d+\.?\d*)([KMG]iB)\)", line):
            self.wheels[found[1]] = float(found[2]) * _UNITS[found[3]]
        elif (found := re.match(r" ?Downloaded (\S+)", line)) and found[1] in self.wheels:
            self.fetched += self.wheels[found[1]]
        elif re.match(r"Building (initial module|module\(s\)|module:)", line):
            return "compiling the module, which takes minutes", None
        elif re.match(r"Installed \d+ packages", line) or line.startswith("Prepared "):
            return "compiling Python files", None
        elif line.startswith(("Testing the", "update-initramfs: Gen", "Running the")):
            return line[0].lower() + line[1:], None
        else:
            return None
        total = sum(self.wheels.values())
        return f"downloading {size(total)}", self.fetched / total if total else None

    def _waiting(self, line: str) -> tuple[str, None] | None:
        """Once, although apt says it every second."""
        holder = re.search(r"held by process \d+(?: \(.*?\))?", line)
        awaited = f"waiting for apt's lock, which is {holder[0]}" if holder else f"w{line[1:]}"
        is_new, self.awaited = awaited != self.awaited, awaited
        return (awaited, None) if is_new else None
