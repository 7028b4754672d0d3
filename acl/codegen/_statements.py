"""A kernel's statements and blocks, the names that they use, and the load-once cache."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from acl.codegen._values import Sampler
from acl.core import InvalidArgumentError, instance

Verb = Literal["load", "store"]

# Double underscores are left to the writer, so that no name of a user's can equal one that it makes.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")
_LONGEST_NAME = 48


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(instance("name", name, str)) or len(name) > _LONGEST_NAME:
        raise InvalidArgumentError(
            f"the name {name!r} must be a letter, then letters and digits with single underscores "
            f"between them, {_LONGEST_NAME} characters at most"
        )
    return name


class Transfer(NamedTuple):
    """A line that loads or stores. Its text depends on the tensor's strides, which may not be known yet."""

    indent: str
    verb: Verb
    value: str  # what is stored, or what a load is assigned to
    tensor: str
    at: Sampler


@dataclass(eq=False)
class Scope:
    """The kernel's own braces, or those of a branch or a loop."""

    id_space: int
    # The load-once cache: each value that can be used here, by all that decides it.
    loaded: dict[tuple[object, ...], Any] = field(default_factory=dict)
    # The conditions of the op_if and op_else_if that an op_else may follow, and where the last one ended.
    branches: tuple[str, ...] = ()
    branches_end: int = 0


class Statements:
    def __init__(self) -> None:
        self.lines: list[str | Transfer] = []
        self.indent = ""
        self.scope = Scope(0)
        self.scopes = [self.scope]
        self.depends: dict[tuple[object, ...], frozenset[str]] = {}  # the variables that spoil each load
        self._id_spaces = self._temporaries = 0
        self._names: set[str] = set()

    def variable(self, name: str) -> str:
        """`name` in this scope's id space, or in a new one if it is taken there."""
        variable = f"G{self.scope.id_space}__{checked_name(name)}"
        if variable in self._names:
            variable = f"G{self._new_id_space()}__{name}"
        self._names.add(variable)
        return variable

    def temporary(self) -> str:
        self._temporaries += 1
        return f"t{self._temporaries}"

    def line(self, text: str) -> None:
        self.lines.append(self.indent + text)

    def changed(self, *variables: str) -> None:
        """Note a statement with an effect, on these tiles and tensors."""
        self.scope.branches = ()
        for key in [key for key, used in self.depends.items() if not used.isdisjoint(variables)]:
            del self.depends[key]
            for scope in self.scopes:
                scope.loaded.pop(key, None)

    @contextmanager
    def block(self, header: str, *, reloads: bool = False) -> Iterator[None]:
        """A braced block. With `reloads`, no earlier load serves in it: a loop may yet spoil one."""
        outer, indent = self.scope, self.indent
        self.line(f"{header} {{")
        self.scope, self.indent = (
            Scope(self._new_id_space(), {} if reloads else dict(outer.loaded)),
            indent + "    ",
        )
        self.scopes.append(self.scope)
        try:
            yield
        finally:
            self.scopes.pop()
            self.scope, self.indent = outer, indent
            self.line("}")

    def _new_id_space(self) -> int:
        self._id_spaces += 1
        return self._id_spaces
