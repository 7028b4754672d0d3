"""Activation functions. Those of the C ABI share their formulas with acl.Activation."""

import math

from acl.core import ActivationKind as Kind
from acl.fusion import Operation
from acl.graph import (
    F32,
    ActivationFunction,
    Tensor,
    apply,
    choice,
    converted,
    float_type,
    tensor,
)
from acl.operators import KindLike


@Operation
def activation(x: Tensor, kind: KindLike, a: float | None = None, b: float | None = None) -> Tensor:
    """Any function of `acl.ActivationKind`. `a` and `b` are its parameters, if not the usual ones."""
    return ActivationFunction.of(kind, a, b).apply(tensor("x", x))


@Operation
def relu(x: Tensor) -> Tensor:
    """max(x, 0)."""
    return apply("relu", x)


@Operation
def sigmoid(x: Tensor) -> Tensor:
    """1 / (1 + exp(-x))."""
    return activation.define(x, Kind.LOGISTIC)


@Operation
def leaky_relu(x: Tensor, slope: float = 0.01) -> Tensor:
    """x, or slope * x below 0."""
    return activation.define(x, Kind.LEAKY_RELU, slope)


@Operation
def elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    """x, or alpha * (exp(x) - 1) below 0."""
    return activation.define(x, Kind.ELU, alpha)


@Operation
def softplus(x: Tensor) -> Tensor:
    """log(1 + exp(x))."""
    return activation.define(x, Kind.SOFT_RELU)


@Operation
def hard_swish(x: Tensor) -> Tensor:
    """x * clamp(x + 3, 0, 6) / 6."""
    return activation.define(x, Kind.HARD_SWISH)


@Operation
def silu(x: Tensor) -> Tensor:
    """x * sigmoid(x)."""
    return apply("multiply", x, sigmoid.define(x))


@Operation
def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    """x * (1 + erf(x / sqrt(2))) / 2; or with approximate="tanh", that approximation of it."""
    dtype = float_type(tensor("x", x))
    if choice("approximate", approximate, ("none", "tanh")) == "none":
        return apply("gelu", x, dtype=dtype)
    x, scale = converted(x, F32), 2 * math.sqrt(2 / math.pi)
    slope = apply("add", apply("multiply", apply("multiply", x, x), 0.044715 * scale), scale)
    return converted(apply("multiply", x, sigmoid.define(apply("multiply", x, slope))), dtype)
