"""One computation, written for acl, for float64 NumPy and for the libraries that we compare with."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from acl.core import Array, InvalidArgumentError

Grid = Sequence[Array]  # some indices along each axis of a result


@dataclass(frozen=True, kw_only=True)
class Form:
    """Every function takes the inputs after its first argument.

    `function` is given `acl.ops`, and reads any size from its inputs, which may have Dims. `reference` is
    given a grid and computes only those elements, so is cheap at any size. `torch` is given that module,
    and returns the ways in which PyTorch can do the work. `onnx` has the nodes from x0, x1... to y.
    """

    shapes: Sequence[tuple[int, ...]]
    result: tuple[int, ...]
    function: Callable[..., Any]
    reference: Callable[..., Array]
    torch: Callable[..., Sequence[Callable[[], Any]]] = lambda *_: ()
    onnx: str = ""
    onnx_axes: tuple[int, ...] | None = None  # the order of the axes of x0 and y, if not ours
    weights: int = 0  # so many inputs at the end are constant
    format: str = ""  # of the last input, if that is quantised
    operations: int = 0  # if they matter beside the memory traffic
    depth: int = 1  # the terms in the longest sum
    scale: float = 0  # a typical element of the result, if sums may cancel


def taken(x: Array, *indices: Array | None) -> Array:
    """A grid of x in float64. None, or no index, takes a whole axis."""
    padded = (*indices, *[None] * (x.ndim - len(indices)))
    grid = (np.arange(size) if at is None else at for at, size in zip(padded, x.shape, strict=True))
    return np.asarray(x[np.ix_(*grid)], np.float64)


def softmax(x: Array, axis: int) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


def factors(name: str, size: int, part: int) -> tuple[int, int]:
    """A size as two axes, of which the second is `part`. With 0 they are as even as can be."""
    part = part or next(each for each in range(math.isqrt(size), 0, -1) if size % each == 0)
    if size % part:
        raise InvalidArgumentError(f"{name} is {size}, which is not a multiple of {part}")
    return size // part, part


def integers(*values: int) -> str:
    """An ONNX constant."""
    return f"Constant<value_ints={list(values)}>()"
