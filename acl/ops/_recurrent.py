"""Recurrent layers. One product serves the inputs of all steps, and one launch then takes all the steps."""

import math
from collections.abc import Sequence

from acl.core import InvalidArgumentError, flag
from acl.fusion import Operation
from acl.graph import (
    F32,
    Elementwise,
    Node,
    Routine,
    Tensor,
    apply,
    approximated,
    choice,
    converted,
    floating,
    full,
    permuted,
    required,
    reshaped,
    select,
    tensor,
)
from acl.ops._comparisons import compare
from acl.ops._movement import concat, index, pad
from acl.ops._ordering import I32, I64
from acl.ops._products import matmul

Activation = tuple[str, float, float]  # a name, alpha and beta

_GATES = {"RNN": 1, "LSTM": 4, "GRU": 3, "GRU_AFTER": 3}
_DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
_SIGMOID, _TANH = ("LOGISTIC", 0.0, 0.0), ("TANH", 1.0, 1.0)


def _shaped(name: str, given: Node | None, shape: tuple[int, ...]) -> Node:
    """In float32, or zeros if it is not given."""
    if given is not None and floating(name, given).shape != shape:
        raise InvalidArgumentError(f"{name} must be {shape}, not {given.shape}")
    return full(shape, 0, F32) if given is None else converted(given, F32)


def _lengths(given: Node | None, steps: int, batch: int) -> Node:
    if given is None:
        return full((batch,), steps, I32)
    if tensor("lengths", given).shape != (batch,):
        raise InvalidArgumentError(f"lengths must be {(batch,)}, not {given.shape}")
    wide = approximated(given, I64)
    is_bad = apply("or", compare("less", wide, 0), compare("less", steps, wide))
    return required(select(is_bad, 0, wide), is_bad, "a length is negative, or more than the steps")


@Operation
def recurrent(
    cell: str,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    direction: str = "forward",
    activations: Sequence[Sequence[Activation]] = (),
    clip: float = math.inf,
    couples: bool = False,
) -> Tensor:
    """The state after each step, then the last state, and then an LSTM's last cell, along one axis."""
    backwards = _DIRECTIONS[choice("direction", direction, list(_DIRECTIONS))]
    (steps, batch, depth), ways, size = (
        floating("x", x, 3).shape,
        len(backwards),
        floating("r", r, 3).shape[2],
    )
    columns = _GATES[cell] * size
    r, bias = _shaped("r", r, (ways, columns, size)), _shaped("bias", bias, (ways, 2 * columns))
    if floating("w", w).shape != (ways, columns, depth):
        raise InvalidArgumentError(f"w must be {(ways, columns, depth)}, not {w.shape}")
    shape = steps + 2, ways, batch, size
    first = [reshaped(_shaped(*each, shape[1:]), (1, *shape[1:])) for each in (("h", h), ("c", c))]
    if not steps * batch * size:
        return full(shape, 0, x.dtype)

    outer, inner = (index.define(bias, (..., slice(at, at + columns))) for at in (0, columns))
    extras = _shaped("peepholes", peepholes, (ways, 3 * size))
    if cell == "GRU_AFTER":
        extras = pad.define(index.define(inner, (..., slice(2 * size, None))), [(0, 0), (0, 2 * size)])
        inner = pad.define(index.define(inner, (..., slice(2 * size))), [(0, 0), (0, size)])
    weights = permuted(reshaped(converted(w, F32), (ways * columns, depth)), (1, 0))
    ahead = matmul.define(reshaped(converted(x, F32), (steps * batch, depth)), weights)
    ahead = apply("add", ahead, reshaped(apply("add", outer, inner), (ways * columns,)))
    turned = permuted(r, (0, 2, 1))
    inputs = (
        reshaped(ahead, (steps, batch, ways, columns)),
        Elementwise(turned.shape, F32, (turned,), formula="copy"),  # so that its columns are neighbours
        concat.define(first),
        _lengths(lengths, steps, batch),
        reshaped(extras, (ways, 3, size)),
    )
    usual = {"RNN": [_TANH], "LSTM": [_SIGMOID, _TANH, _TANH]}.get(cell, [_SIGMOID, _TANH])
    settings = {"cell": cell, "backwards": backwards, "clip": clip, "couples": couples}
    settings["activations"] = activations or [usual] * ways
    return converted(Routine(shape, F32, inputs, name="recur", settings=settings), x.dtype)


@Operation
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    h: Tensor | None = None,
    c: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    direction: str = "forward",
) -> Tensor:
    """The state at each step, then the last state and the last cell. Layouts and gates are as in ONNX."""
    return recurrent.define("LSTM", x, w, r, bias, lengths, h, c, direction=direction)


@Operation
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    h: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    direction: str = "forward",
    linear_before_reset: bool = False,
) -> Tensor:
    """The state at each step, and then the last state. Layouts and gates are as in ONNX."""
    cell = "GRU_AFTER" if flag("linear_before_reset", linear_before_reset) else "GRU"
    return index.define(recurrent.define(cell, x, w, r, bias, lengths, h, direction=direction), slice(-1))


@Operation
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    h: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    direction: str = "forward",
) -> Tensor:
    """The state at each step, and then the last state, with tanh. Layouts are as in ONNX."""
    return index.define(recurrent.define("RNN", x, w, r, bias, lengths, h, direction=direction), slice(-1))
