"""LSTM, GRU and RNN."""

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from acl.core import InvalidArgumentError
from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._operators._registry import FLOAT, Flag, operator
from acl.onnx._value import Value, apply

Direction: TypeAlias = Literal["forward", "reverse", "bidirectional"]
Floats: TypeAlias = tuple[float, ...]

# The formula, and the defaults of the alpha and the beta that it takes.
_ACTIVATIONS: dict[str, tuple[str, Floats]] = {
    "relu": ("RELU", ()),
    "tanh": ("TANH", ()),
    "sigmoid": ("LOGISTIC", ()),
    "softsign": ("SOFTSIGN", ()),
    "softplus": ("SOFT_RELU", ()),
    "leakyrelu": ("LEAKY_RELU", (0.01,)),
    "thresholdedrelu": ("THRESHOLDED_RELU", (1.0,)),
    "elu": ("ELU", (1.0,)),
    "affine": ("LINEAR", (1.0, 0.0)),
    "scaledtanh": ("TANH", (1.0, 1.0)),
    "hardsigmoid": ("HARD_SIGMOID", (0.2, 0.5)),
}


def _unknown_activation(node: ModelNode, graph: ModelGraph) -> str | None:
    names = node.attributes.get("activations", ())
    unknown = (
        [each for each in names if str(each).lower() not in _ACTIVATIONS]
        if isinstance(names, tuple)
        else [names]
    )
    return f"the activation {unknown[0]!r}" if unknown else None


def _activations(names: Sequence[str], alphas: Floats, betas: Floats, ways: int, count: int) -> list[Any]:
    """Each function that takes an alpha or a beta uses up the next."""
    if names and len(names) != ways * count and not (count == 1 and len(names) == 2):
        raise InvalidArgumentError(f"it has {len(names)} activations; expected {ways * count}")
    found, lists = [], (iter(alphas), iter(betas))
    for formula, defaults in (_ACTIVATIONS[name.lower()] for name in names):
        numbers = [next(given, default) for given, default in zip(lists, defaults, strict=False)]
        found.append((formula, *numbers, 1.0, 1.0)[:3])
    return [found[way * count : (way + 1) * count] for way in range(ways)] if names else []


def recur(
    cell: str,
    inputs: Sequence[Value | None],
    size: int | None,
    direction: str,
    layout: int,
    functions: tuple[Sequence[str], Floats, Floats],
    clip: float,
    couples: bool = False,
) -> list[Value]:
    """The inputs are in the order of an LSTM's."""
    given = [x if x is None or not x.is_float else x.operand("float32") for x in inputs]
    given = [
        x.transpose((1, 0, 2)) if x and layout and place in (0, 5, 6) else x for place, x in enumerate(given)
    ]
    if given[2] is None or size not in (None, given[2].shape[-1]):
        raise InvalidArgumentError(f"hidden_size is {size}, which the weights do not have")
    count = {"RNN": 1, "LSTM": 3}.get(cell, 2)
    activations = _activations(*functions, 1 + (direction == "bidirectional"), count)
    every = apply(
        "recurrent", cell, *given, direction=direction, activations=activations, clip=clip, couples=couples
    )
    states, last = every.cut(0, slice(-2)), [apply("index", every, place) for place in (-2, -1)]
    return (
        [states.transpose((2, 0, 1, 3)), *(x.transpose((1, 0, 2)) for x in last)]
        if layout
        else [states, *last]
    )


@operator("LSTM", FLOAT, outputs=3, check=_unknown_activation)
def lstm(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    h: Value | None = None,
    c: Value | None = None,
    peepholes: Value | None = None,
    /,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: tuple[str, ...] = (),
    clip: float = math.inf,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    input_forget: Flag = 0,
    layout: Flag = 0,
) -> list[Value]:
    inputs, functions = (
        (x, w, r, bias, lengths, h, c, peepholes),
        (activations, activation_alpha, activation_beta),
    )
    return recur("LSTM", inputs, hidden_size, direction, layout, functions, clip, bool(input_forget))


@operator("GRU", FLOAT, outputs=2, check=_unknown_activation)
def gru(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    h: Value | None = None,
    /,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: tuple[str, ...] = (),
    clip: float = math.inf,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    layout: Flag = 0,
    linear_before_reset: int = 0,
) -> list[Value]:
    cell, functions = (
        "GRU_AFTER" if linear_before_reset else "GRU",
        (activations, activation_alpha, activation_beta),
    )
    return recur(cell, (x, w, r, bias, lengths, h), hidden_size, direction, layout, functions, clip)


@operator("RNN", FLOAT, outputs=2, check=_unknown_activation)
def rnn(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    h: Value | None = None,
    /,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: tuple[str, ...] = (),
    clip: float = math.inf,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    layout: Flag = 0,
) -> list[Value]:
    functions = activations, activation_alpha, activation_beta
    return recur("RNN", (x, w, r, bias, lengths, h), hidden_size, direction, layout, functions, clip)


def _decoded(codes: Value, scale: Value, zero: Value) -> Value:
    """As an LSTM's weight. Each direction, or each of its columns, has a scale and a zero point."""
    scale, zero = (x.reshape((codes.shape[0], 1, -1)).stored_as("float32") for x in (scale, zero))
    return ((codes.stored_as("float32") - zero) * scale).swap_last()


@operator(
    "com.microsoft.DynamicQuantizeLSTM",
    FLOAT,
    outputs=3,
    check=_unknown_activation,
    note="Decodes its weights, and does not quantise its input or state",
)
def quantized_lstm(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None,
    lengths: Value | None,
    h: Value | None,
    c: Value | None,
    peepholes: Value | None,
    w_scale: Value,
    w_zero: Value,
    r_scale: Value,
    r_zero: Value,
    /,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: tuple[str, ...] = (),
    clip: float = math.inf,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    input_forget: Flag = 0,
) -> list[Value]:
    inputs = x, _decoded(w, w_scale, w_zero), _decoded(r, r_scale, r_zero), bias, lengths, h, c, peepholes
    functions = activations, activation_alpha, activation_beta
    return recur("LSTM", inputs, hidden_size, direction, 0, functions, clip, bool(input_forget))
