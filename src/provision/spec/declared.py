"""Base class of inventory objects. While a file loads, validation errors are collected and not raised."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError

from provision.text import suggesting


@dataclass
class Declaration:
    """The file and line that created an object, and its validation errors as (field, message)."""

    made: "Declared"
    file: str
    line: int
    given: dict[str, Any]
    mistakes: list[tuple[str | None, str]] = field(default_factory=list)


_declarations: ContextVar[list[Declaration] | None] = ContextVar("declarations", default=None)


@contextmanager
def collecting() -> Iterator[list[Declaration]]:
    declarations: list[Declaration] = []
    token = _declarations.set(declarations)
    try:
        yield declarations
    finally:
        _declarations.reset(token)


class Declared(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True, defer_build=True)

    positional: ClassVar[str | None] = None

    def __init__(self, *arguments: object, **fields: Any) -> None:
        kind = type(self).__name__
        if len(arguments) > (1 if self.positional and self.positional not in fields else 0):
            allowed = f"only its {self.positional}" if self.positional else "nothing"
            raise TypeError(f"{kind}() takes {allowed} without a keyword")
        if arguments and self.positional:
            fields[self.positional] = arguments[0]
        declarations = _declarations.get()
        if declarations is None:
            super().__init__(**fields)
            return
        caller = inspect.currentframe()
        while caller and caller.f_globals.get("__name__", "").startswith(("provision.", "pydantic")):
            caller = caller.f_back
        place = (caller.f_code.co_filename, caller.f_lineno) if caller else ("", 0)
        declaration = Declaration(self, *place, dict(fields))
        try:
            super().__init__(**fields)
        except ValidationError as error:
            declaration.mistakes = list(self._mistakes(error))
            # The valid fields stay, so that the checks which follow can report on them too.
            wrong = {name for name, _ in declaration.mistakes}
            valid = {name: value for name, value in fields.items() if name not in wrong}
            super().__init__(**{**self._placeholders(), **({} if None in wrong else valid)})
        declarations.append(declaration)

    @classmethod
    def _placeholders(cls) -> dict[str, str]:
        return {name: "unnamed" for name, info in cls.model_fields.items() if info.is_required()}

    @classmethod
    def _advice_on(cls, unknown_field: str) -> str:
        return suggesting(unknown_field, cls.model_fields)

    @classmethod
    def _mistakes(cls, error: ValidationError) -> Iterator[tuple[str | None, str]]:
        for entry in error.errors():
            name = str(entry["loc"][0]) if entry["loc"] else None
            if entry["type"] == "extra_forbidden":
                yield name, f"{cls.__name__} has no such field{cls._advice_on(str(name))}"
            else:
                for message in entry["msg"].removeprefix("Value error, ").splitlines():
                    yield name, message
