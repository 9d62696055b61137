"""What root ran, from the files of `strace -ff -y`: one for each process."""

import os
import re
import stat
from pathlib import PurePosixPath

CALLS = "execve,openat,mkdir,clone,clone3,fork,vfork,setuid,setresuid"
_CODE = re.compile(r".*\.(sh|py|pyc|pth|zip|so[.\d]*)")


class Trace:
    def __init__(self, folder):
        self.calls = {
            file.suffix[1:]: file.read_text(errors="replace").splitlines() for file in folder.iterdir()
        }
        self.run_by_root, self.made_by_root = set(), set()
        self._follow(min(self.calls, key=int), uid=0, program="")

    def _follow(self, pid, uid, program):
        for call in self.calls.get(pid, ()):
            if found := re.match(r"(?:clone3?|v?fork)\(.* = (\d+)$", call):
                self._follow(found[1], uid, program)
            elif found := re.match(r"set(?:uid\(|resuid\(-?\d+, )(\d+).* = 0$", call):
                uid = int(found[1])
            elif found := re.match(r'execve\("([^"]*)".* = 0$', call):
                program = found[1]
                self.run_by_root |= {program} if uid == 0 else set()
            elif uid == 0 and (found := re.match(r'mkdir\("([^"]*)", 0700\) += 0$', call)):
                self.made_by_root.add(found[1])
            elif uid == 0 and (
                found := re.match(r'openat\(\w+<(.*?)>, "(.*)", O_RDONLY(.*) = \d+<(.*)>$', call)
            ):
                # Whatever a shell reads may be a script.
                is_code = program.endswith(("/sh", "/dash", "/bash")) or _CODE.fullmatch(found[4])
                if is_code and "O_DIRECTORY" not in found[3] and not found[4].startswith(("/dev/", "/proc/")):
                    self.run_by_root |= {str(PurePosixPath(found[1], found[2])), found[4]}

    def open_to_others(self, root):
        """Each path that root ran, with the part of it that someone else could swap."""
        parts = {path: next(self._weak_parts(root, path), None) for path in self.run_by_root}
        return {path: part for path, part in parts.items() if part}

    def _weak_parts(self, root, path, depth=0):
        way = [*reversed(PurePosixPath(path).parents), PurePosixPath(path)]
        for part, below in zip(way, [*way[1:], None], strict=True):
            here = root / str(part).lstrip("/")
            if here.is_symlink() and depth < 20:
                onward = os.path.normpath(part.parent / here.readlink() / way[-1].relative_to(part))
                yield from self._weak_parts(root, onward, depth + 1)
                return
            if not here.exists():
                return
            found = here.stat()
            is_shared = found.st_mode & 0o002 or (found.st_mode & 0o020 and found.st_gid != 0)
            # In a folder such as /tmp, nobody can swap what root has made itself.
            is_guarded = found.st_mode & stat.S_ISVTX and str(below) in self.made_by_root
            if found.st_uid != 0 or (is_shared and not is_guarded):
                yield str(part)
