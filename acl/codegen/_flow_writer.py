"""The layer of KernelWriter that branches and loops."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from acl.codegen._loops import loop_text
from acl.codegen._tile_writer import TileWriter
from acl.codegen._tiles import Tile, TileLike
from acl.codegen._values import Vector
from acl.core import DataType, InvalidArgumentError, InvalidStateError, instance, integer

T = TypeVar("T")


class FlowWriter(TileWriter):
    def __init__(self) -> None:
        super().__init__()
        self._blocks_not_entered = 0

    def op_if(self, condition: Tile) -> AbstractContextManager[None]:
        return self._block(self._branch((), self._condition(condition)))

    def op_else_if(self, condition: Tile) -> AbstractContextManager[None]:
        return self._block(self._branch(self._earlier_branches("op_else_if"), self._condition(condition)))

    def op_else(self) -> AbstractContextManager[None]:
        return self._block(self._branch(self._earlier_branches("op_else"), None))

    def op_for_loop(
        self, start: TileLike, stop: TileLike, step: int = 1, *, name: str = "i"
    ) -> AbstractContextManager[Tile]:
        """A loop over `range(start, stop, step)`. The `with` gives its counter."""
        bounds = self._alike("op_for_loop", [start, stop], DataType.INT32)
        first, end = (self._snapshot(self._index("a loop's bound", each)) for each in bounds)
        if not (step := integer("step", step)):
            raise InvalidArgumentError("a loop's step cannot be 0")
        counter = self._body.variable(name)
        header, opening = loop_text(counter, first, end, step)

        def loop() -> Iterator[Tile]:
            self._body.changed()
            with self._body.block(header, reloads=True):
                if opening:
                    self._body.line(opening)
                natural = (first if step > 0 else end)._natural
                yield Tile(
                    first.dtype, self, self._body.scope, (Vector(counter, first.dtype, 1),), _natural=natural
                )

        return self._block(loop())

    def op_return(self) -> None:
        self._body.line("return;")
        self._body.changed()

    def _condition(self, condition: Tile) -> str:
        tile = self._own(instance("condition", condition, Tile))
        if (tile.dtype, tile.height, tile.width) != (DataType.BOOL, 1, 1):
            raise InvalidArgumentError(
                f"a condition must be a 1 x 1 bool, not a {tile!r}; see op_ternary's select"
            )
        return self._snapshot(tile)._row().name

    def _earlier_branches(self, name: str) -> tuple[str, ...]:
        if not self._body.scope.branches:
            raise InvalidStateError(f"{name} must come straight after an op_if or op_else_if")
        return self._body.scope.branches

    def _branch(self, earlier: tuple[str, ...], condition: str | None) -> Iterator[None]:
        """A later condition is worked out after the block before it, where C allows no `else`."""
        scope, own = self._body.scope, () if condition is None else (condition,)
        header = f"if ({' && '.join([*(f'!{each}' for each in earlier), *own])})"
        if len(earlier) == 1 and not own and scope.branches_end == len(self._body.lines):
            header = "else"
        self._body.changed()
        with self._body.block(header):
            yield
        scope.branches, scope.branches_end = own and earlier + own, len(self._body.lines)

    def _block(self, steps: Iterator[T]) -> AbstractContextManager[T]:
        @contextmanager
        def entered() -> Iterator[T]:
            self._blocks_not_entered -= 1
            yield from steps

        self._blocks_not_entered += 1
        return entered()
