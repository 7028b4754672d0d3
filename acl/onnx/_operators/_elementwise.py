"""Arithmetic, logic, activations and casts."""

import functools
import math
from typing import Any, Literal

import numpy as np

from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._operators._registry import BOOL, FLOAT, INTEGER, NUMBER, Flag, Site, operator
from acl.onnx._tensors import type_name
from acl.onnx._value import Value, each

_LARGEST = float(np.finfo(np.float32).max)


def _unary(kind: str, name: str, *types: Any, **traits: Any) -> None:
    operator(kind, *types, **traits)(lambda x, /: each(name, x))


def _binary(kind: str, name: str, *types: Any, **traits: Any) -> None:
    operator(kind, *types, **traits)(lambda x, y, /: each(name, x, y))


def _variadic(kind: str, name: str) -> None:
    operator(kind, NUMBER)(lambda x, /, *rest: functools.reduce(functools.partial(each, name), rest, x))


for _kind in (
    "Ceil",
    "Cos",
    "Erf",
    "Floor",
    "Log",
    "Log1p",
    "Round",
    "Sigmoid",
    "Sin",
    "Softplus",
    "Sqrt",
    "Tanh",
):
    _unary(_kind, _kind.lower(), FLOAT)
for _kind in ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh"):
    _unary(_kind, _kind.lower(), FLOAT)
for _kind in ("Cosh", "Exp", "Expm1", "Reciprocal", "Sinh", "Tan"):
    _unary(_kind, _kind.lower(), FLOAT, wide=True)
for _kind, _name in {"Abs": "abs", "Neg": "negative", "Relu": "relu", "Sign": "sign"}.items():
    _unary(_kind, _name, NUMBER)
for _kind, _name in {"Add": "add", "Sub": "subtract", "Mul": "multiply"}.items():
    _binary(_kind, _name, NUMBER)
for _kind in ("Less", "Greater"):
    _binary(_kind, _kind.lower(), NUMBER, result="bool")
    _binary(f"{_kind}OrEqual", f"{_kind.lower()}_equal", NUMBER, result="bool")
for _kind in ("And", "Or", "Xor"):
    _binary(_kind, f"logical_{_kind.lower()}", BOOL)
    _binary(f"Bitwise{_kind}", f"bitwise_{_kind.lower()}", INTEGER)
for _kind, _name in {"Sum": "add", "Max": "maximum", "Min": "minimum"}.items():
    _variadic(_kind, _name)
_unary("Not", "logical_not", BOOL)
_unary("BitwiseNot", "invert", INTEGER)
_unary("HardSwish", "hard_swish", FLOAT)
_unary("IsNaN", "isnan", FLOAT, result="bool")
_binary("Equal", "equal", result="bool")


@operator("Mean", FLOAT)
def mean(x: Value, /, *rest: Value) -> Value:
    return sum(rest, x) / float(1 + len(rest))


@operator("Div", NUMBER)
def divide(x: Value, y: Value, /) -> Value:
    return x / y if x.is_float else each("floor_divide", x - each("fmod", x, y), y)


@operator("Mod", NUMBER)
def modulo(x: Value, y: Value, /, *, fmod: Flag = 0) -> Value:
    return each("fmod" if fmod else "remainder", x, y)


@operator("BitShift", INTEGER)
def shift(x: Value, count: Value, /, *, direction: Literal["LEFT", "RIGHT"]) -> Value:
    return each(f"{direction.lower()}_shift", x, count)


_PLAIN_BITS = sorted(INTEGER | {"float32"})


def _other_bits(node: ModelNode, graph: ModelGraph) -> str | None:
    return None if (name := type_name(node.attributes["to"])) in _PLAIN_BITS else f"to={name}"


@operator(
    "BitCast",
    _PLAIN_BITS,
    result=lambda node: type_name(node.attributes.get("to")),
    wide=True,
    check=_other_bits,
)
def bit_cast(x: Value, /, *, site: Site, to: int) -> Value:
    return each("bitcast", x, site.dtype)


@operator("Where", BOOL, result=1, note="Chooses between values of any type")
def where(condition: Value, x: Value, y: Value, /) -> Value:
    return each("where", condition, x, y)


@operator("IsInf", FLOAT, result="bool")
def is_infinite(x: Value, /, *, detect_negative: Flag = 1, detect_positive: Flag = 1) -> Value:
    below = each("equal", x, -math.inf if detect_negative else math.nan)
    return each("logical_or", below, each("equal", x, math.inf if detect_positive else math.nan))


@operator("Clip", NUMBER)
def clip(
    x: Value, /, min: Value | float | None = None, max: Value | float | None = None, *, site: Site
) -> Value:
    if site.opset < 11 and x.is_float:  # the bounds were attributes, with defaults
        min, max = -_LARGEST if min is None else min, _LARGEST if max is None else max
    x = x if min is None else each("maximum", x, min)
    return x if max is None else each("minimum", x, max)


@operator("Cast", result=lambda node: type_name(node.attributes.get("to")), wide=True)
def cast(x: Value, /, *, site: Site, to: int, saturate: Flag = 1, round_mode: str = "up") -> Value:
    return x if x.dtype == site.dtype else each("cast", x, site.dtype)


@operator("CastLike", result=1, wide=True)
def cast_like(x: Value, like: Value, /, *, site: Site, saturate: Flag = 1, round_mode: str = "up") -> Value:
    return cast(x, site=site, to=0)


@operator("Identity")
def identity(x: Value, /) -> Value:
    return x


def _training(node: ModelNode, graph: ModelGraph) -> str | None:
    off = all(name in graph.constants and not graph.constants[name].any() for name in node.inputs[2:])
    return None if off else "training mode"


@operator("Dropout", FLOAT, result=(0, "bool"), outputs=2, check=_training, note="Inference only")
def dropout(x: Value, /, ratio: object = None, training_mode: object = None, *, seed: int = 0) -> list[Value]:
    return [x, x.known(True).broadcast_to(x.shape)]


@operator("Gelu", FLOAT)
def gelu(x: Value, /, *, approximate: Literal["none", "tanh"] = "none") -> Value:
    return each("gelu", x, approximate)


@operator("acl.VectorGelu", FLOAT)
def vector_gelu(x: Value, /) -> Value:
    """GELU spelled out with constants of shape (1,), to which a scalar broadcasts."""
    return gelu(x.reshape(x.shape or (1,)))


@operator("LeakyRelu", FLOAT)
def leaky_relu(x: Value, /, *, alpha: float = 0.01) -> Value:
    return each("leaky_relu", x, alpha)


@operator("PRelu", NUMBER)
def parametric_relu(x: Value, slope: Value, /) -> Value:
    return each("where", each("less", x, 0), x * slope, x)


@operator("Elu", FLOAT)
def elu(x: Value, /, *, alpha: float = 1.0) -> Value:
    return each("elu", x, alpha)


@operator("Selu", FLOAT)
def selu(x: Value, /, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Value:
    return each("elu", x, alpha) * gamma


@operator("Celu", FLOAT)
def celu(x: Value, /, *, alpha: float = 1.0) -> Value:
    return each("where", each("greater", x, 0.0), x, each("expm1", x / alpha) * alpha)


@operator("ThresholdedRelu", FLOAT)
def thresholded_relu(x: Value, /, *, alpha: float = 1.0) -> Value:
    return each("where", each("greater", x, alpha), x, 0.0)


@operator("HardSigmoid", FLOAT)
def hard_sigmoid(x: Value, /, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return each("clamp", x * alpha + beta, 0.0, 1.0)


@operator("Swish", FLOAT)
def swish(x: Value, /, *, alpha: float = 1.0) -> Value:
    return x * each("sigmoid", x * alpha)


@operator("Mish", FLOAT)
def mish(x: Value, /) -> Value:
    return x * each("tanh", each("softplus", x))


@operator("Softsign", FLOAT)
def softsign(x: Value, /) -> Value:
    return x / (each("abs", x) + 1.0)
