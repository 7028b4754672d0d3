"""Random numbers. Each is a hash of the seed and of its own place, so it costs no state and no launch."""

import math
from collections.abc import Sequence

from acl.core import FLOATS, ArgumentTypeError, DataType, TensorDescriptor
from acl.fusion import Operation
from acl.graph import BOOL, Node, Tensor, apply, approximated, formula, positions, reshaped, tensor

_U64 = DataType.UINT64
_STEP, _FACTORS = 0x9E3779B97F4A7C15, (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)  # those of SplitMix64


def _mixed(x: Node) -> Node:
    for shift, factor in zip((30, 27), _FACTORS, strict=True):
        x = apply("multiply", apply("xor", x, apply("right_shift", x, shift)), factor)
    return apply("xor", x, apply("right_shift", x, 31))


def _bits(seed: Node, shape: int | Sequence[int]) -> Node:
    if tensor("seed", seed).dtype in (*FLOATS, BOOL) or seed.size != 1:
        raise ArgumentTypeError("seed must be a tensor of one integer")
    layout = TensorDescriptor(shape, _U64)
    start = _mixed(apply("add", formula("cast", _U64, reshaped(seed, ())), _STEP))
    places = formula("cast", _U64, positions(math.prod(layout.shape)))
    return reshaped(_mixed(apply("add", apply("multiply", places, _STEP), start)), layout.shape)


def _fraction(bits: Node, shift: int) -> Node:
    """24 of the bits, as a float from 0 up to but not including 1."""
    some = formula("cast", DataType.INT32, apply("and", apply("right_shift", bits, shift), (1 << 24) - 1))
    return apply("multiply", approximated(some), 2.0**-24)


@Operation
def random_uniform(seed: Tensor, shape: int | Sequence[int]) -> Tensor:
    """float32 from 0 up to but not including 1. `seed` holds one integer, which decides them all."""
    return _fraction(_bits(seed, shape), 40)


@Operation
def random_normal(seed: Tensor, shape: int | Sequence[int]) -> Tensor:
    """float32 from the standard normal distribution. `seed` is as for `random_uniform`."""
    bits = _bits(seed, shape)
    radius = apply("sqrt", apply("multiply", apply("log", apply("subtract", 1.0, _fraction(bits, 40))), -2.0))
    return apply("multiply", radius, apply("cos", apply("multiply", _fraction(bits, 16), 2 * math.pi)))
