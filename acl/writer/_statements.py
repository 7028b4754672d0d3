"""A kernel's statements, kept until the layouts of its tensors are known, and the names that they use."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from acl.codegen import Operand, SourceWriter
from acl.core import InvalidArgumentError, instance

if TYPE_CHECKING:
    from acl.writer._tiles import Tile

# Writes some lines, given each tensor's layout by its variable.
Statement: TypeAlias = Callable[[SourceWriter, Mapping[str, Operand]], object]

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


@dataclass(eq=False)
class Scope:
    """The kernel's own braces, or those of a branch or a loop."""

    id_space: int
    is_loop: bool = False
    statements: list[Statement] = field(default_factory=list)
    # The conditions of the op_if and op_else_if that an op_else may follow, and where the last one ended.
    branches: tuple[str, ...] = ()
    branches_end: int = 0
    # What op_load_once has read, by all that decides it, with the variables whose change would spoil it.
    loaded: dict[object, tuple["Tile", frozenset[str]]] = field(default_factory=dict)


class Statements:
    def __init__(self) -> None:
        self.scopes = [Scope(0)]
        self._id_spaces = self._temporaries = 0
        self._names: set[str] = set()

    @property
    def scope(self) -> Scope:
        return self.scopes[-1]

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

    def add(self, statement: Statement) -> None:
        self.scope.statements.append(statement)

    def line(self, text: str) -> None:
        self.add(lambda printer, operands: printer.line(text))

    def changed(self, *variables: str) -> None:
        """Note a statement with an effect, on these tiles and tensors."""
        self.scope.branches = ()
        for scope in self.scopes:
            scope.loaded = {key: held for key, held in scope.loaded.items() if held[1].isdisjoint(variables)}

    def recall(self, key: object) -> "Tile | None":
        """A load from before a loop does not serve inside it: the rest of the loop may yet spoil it."""
        for scope in reversed(self.scopes):
            if key in scope.loaded:
                return scope.loaded[key][0]
            if scope.is_loop:
                break
        return None

    @contextmanager
    def block(self, header: str, is_loop: bool = False) -> Iterator[None]:
        inner = Scope(self._new_id_space(), is_loop)

        def write(printer: SourceWriter, operands: Mapping[str, Operand]) -> None:
            with printer.block(header):
                for statement in inner.statements:
                    statement(printer, operands)

        self.changed()
        self.add(write)
        self.scopes.append(inner)
        try:
            yield
        finally:
            self.scopes.pop()

    def _new_id_space(self) -> int:
        self._id_spaces += 1
        return self._id_spaces
