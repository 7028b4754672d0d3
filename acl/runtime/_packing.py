"""Sends quantised weights to a device. A few rows go at a time, so that they are never there twice."""

from collections.abc import Sequence
from functools import partial

from acl.core import (
    PANEL_ROWS,
    Array,
    Format,
    QuantizedDescriptor,
    Recent,
    Recipe,
    TensorDescriptor,
    ceil_div,
    panel_bytes,
)
from acl.kernels import Codes, pack_weights
from acl.runtime import _transfer
from acl.runtime._engine import Engine
from acl.runtime._runner import RecipeRunner
from acl.runtime._storage import Body, Storage

_PIECE_BYTES = 8 << 20
_MAX_REMEMBERED = 64


class _Packers(Recent[object, RecipeRunner]):
    def __init__(self, engine: Engine) -> None:
        super().__init__(_MAX_REMEMBERED)


class Packer:
    """Fills new memory for `descriptor`. Each of `pieces` is to be given to `put`, and then `finish` called.

    A piece comes as matrices: with `codes`, those and then each field; without, the blocks of a GGUF file.
    """

    def __init__(self, engine: Engine, descriptor: QuantizedDescriptor, codes: Codes | None) -> None:
        storage = Storage(engine.pool.take(descriptor.nbytes, exactly=True), engine.pool)
        self._engine, self._body = engine, Body(descriptor, storage)
        format, columns, rows = descriptor._format, descriptor._columns, descriptor._rows
        self._panel_bytes = panel_bytes(format, columns)
        step = PANEL_ROWS * max(1, _PIECE_BYTES // (PANEL_ROWS * max(columns, 1)))
        self.pieces = [slice(at, min(at + step, rows)) for at in range(0, rows if columns else 0, step)]
        packers, key = engine.service(_Packers), (format.name, columns, codes)
        self._runner = packers.get(key) or packers.put(key, _runner(engine, format, columns, codes))

    def put(self, piece: slice, matrices: Sequence[Body]) -> None:
        size = ceil_div(piece.stop - piece.start, PANEL_ROWS) * self._panel_bytes
        start = piece.start // PANEL_ROWS * self._panel_bytes
        target = Body(TensorDescriptor(size, "uint8"), self._body.storage, start)
        self._runner.run(self._engine.stream, [*matrices, target])

    def finish(self) -> Body:
        self._body.storage.read_only = self._body.storage.is_constant = True
        return self._body


def upload_weights(
    engine: Engine, descriptor: QuantizedDescriptor, codes: Codes | None, matrices: Sequence[Array]
) -> Body:
    packer = Packer(engine, descriptor, codes)
    for piece in packer.pieces:
        packer.put(piece, [*map(partial(_uploaded, engine), (each[piece] for each in matrices))])
    return packer.finish()


def _uploaded(engine: Engine, array: Array) -> Body:
    _transfer.write(engine, body := engine.body(TensorDescriptor(array.shape, array.dtype)), array)
    return body


def _runner(engine: Engine, format: Format, columns: int, codes: Codes | None) -> RecipeRunner:
    names = ["source", *(each.name for each in format.fields if codes)]
    return RecipeRunner(
        engine,
        names,
        ["packed"],
        lambda layouts, device: Recipe((pack_weights(format, columns, codes, layouts, device),)),
    )
