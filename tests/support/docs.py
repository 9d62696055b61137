"""Finds the fenced blocks, the commands and the inline code of the README and the docs."""

import re
import shlex
import textwrap
from dataclasses import dataclass

from support.cli import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
SHELLS = ("sh", "bash", "shell")

_FENCED = re.compile(r"^[ \t]*(```+|~~~+)[ \t]*(\w*)[^\n]*\n(.*?)^[ \t]*\1[ \t]*$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


@dataclass(frozen=True)
class Command:
    """One program's call, without the shell's own words."""

    words: tuple[str, ...]
    is_piped_to: bool = False
    output: str | None = None

    def __str__(self):
        return " ".join(self.words)


def blocks():
    for page in PAGES:
        text = page.read_text()
        assert not re.search(r"^\s*(```|~~~)", prose(page), re.MULTILINE), f"{page} leaves a block open"
        for found in _FENCED.finditer(text):
            line = text.count("\n", 0, found.start()) + 1
            yield Block(page.name, line, found[2], textwrap.dedent(found[3]))


def prose(page):
    return _FENCED.sub("", page.read_text())


def commands(script):
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line.replace("2>&1", ""), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words, output, is_piped_to = [], None, False
        for token in (tokens := iter([*lexer, ";"])):
            if token in (">", "<"):
                file = next(tokens)
                output = file if token == ">" else output
            elif token in ("&&", "||", "|", ";", "(", ")"):
                if words:
                    yield Command(tuple(words), is_piped_to, output)
                words, output, is_piped_to = [], None, token == "|"
            elif words or not (token == "sudo" or re.match(r"[A-Z_]+=", token)):
                words.append(token)
