"""Sorting, running sums, and picking by place."""

import math

from acl.core import (
    FLOATS,
    ArgumentTypeError,
    DataType,
    InvalidArgumentError,
    UnsupportedConfigError,
    extents,
    flag,
    lesser,
)
from acl.fusion import Operation
from acl.graph import (
    BOOL,
    F32,
    Node,
    Routine,
    Tensor,
    apply,
    approximated,
    converted,
    full,
    one_axis,
    permuted,
    positions,
    reshaped,
    rounded,
    select,
    spread,
    tensor,
)
from acl.ops._comparisons import compare
from acl.ops._movement import gather, index, pad

I32, I64 = DataType.INT32, DataType.INT64
_PIECE = 256  # of a running sum, for one work item


def require_places(count: int) -> None:
    """Routines hold places as int32."""
    if count >= 1 << 31:
        raise UnsupportedConfigError("it takes fewer than 2^31 elements along an axis")


def ordered(rows: Node, k: int, descending: bool = False, floor: Node | None = None) -> Node:
    """The places of the first k elements of each row of a matrix. Those not above `floor` count as -1."""
    require_places(rows.shape[1])
    if not rows.size * k:
        return full((rows.shape[0], k), -1, I32)
    inputs = (rounded(rows),) if floor is None else (rounded(rows), floor)
    return Routine((rows.shape[0], k), I32, inputs, name="order", settings={"descending": descending})


@Operation
def argsort(x: Tensor, axis: int = -1, *, descending: bool = False, k: int | None = None) -> Tensor:
    """The places that would sort x along an axis, as int64, or only the first k of them.

    Equal elements keep their order, and NaN counts as the greatest.
    """
    axis = one_axis(axis, rank := len(tensor("x", x).shape))
    length, others = x.shape[axis], [each for each in range(rank) if each != axis]
    (k,) = extents("k", [length if k is None else k])
    if not 0 <= k <= length:
        raise InvalidArgumentError(f"k is {k}; expected 0 to {length}")
    outer = [x.shape[each] for each in others]
    rows = reshaped(permuted(x, [*others, axis]), (math.prod(outer), length))
    places = reshaped(ordered(rows, k, flag("descending", descending)), (*outer, k))
    return approximated(permuted(places, [*range(axis), rank - 1, *range(axis, rank - 1)]), I64)


@Operation
def sort(x: Tensor, axis: int = -1, *, descending: bool = False, k: int | None = None) -> Tensor:
    """x in order along an axis, or only the first k of that. With `descending`, those are the top k."""
    return take_along_axis.define(x, argsort.define(x, axis, descending=descending, k=k), axis)


def checked(indices: Node, extent: int) -> Node:
    """As int64 from 0 up. One that is out of range is a fault."""
    return gather.define(positions(extent), indices)


@Operation
def take_along_axis(x: Tensor, indices: Tensor, axis: int = -1) -> Tensor:
    """For each index, the element of x at its own place, but along `axis` at the place that it names."""
    axis = one_axis(axis, rank := len(tensor("x", x).shape))
    tensor("indices", indices, rank)
    return gather.define(reshaped(x, (x.size,)), offsets_along(x.shape, indices, axis))


def offsets_along(shape: tuple[int, ...], indices: Node, axis: int) -> Node:
    """Where in a dense tensor of that shape each index leads."""
    offsets = apply("multiply", checked(indices, shape[axis]), math.prod(shape[axis + 1 :]))
    for other, (extent, wanted) in enumerate(zip(shape, indices.shape, strict=True)):
        if other != axis and wanted > extent:
            raise InvalidArgumentError(f"the indices are longer than the data along axis {other}")
        if other != axis and wanted > 1:
            places = reshaped(positions(wanted), (wanted, *[1] * (len(shape) - 1 - other)))
            offsets = apply("add", offsets, apply("multiply", places, math.prod(shape[other + 1 :])))
    return offsets


@Operation
def one_hot(indices: Tensor, count: int) -> Tensor:
    """Bools with a new last axis of that length, true at each index. One that is out of range has none."""
    if tensor("indices", indices).dtype in (*FLOATS, BOOL):
        raise ArgumentTypeError(f"indices must be integers, not {indices.dtype}")
    if (count := extents("count", [count])[0]) < 0:
        raise InvalidArgumentError(f"count is {count}; expected 0 or more")
    wide = reshaped(approximated(indices, I64), (*indices.shape, 1))
    if indices.dtype.startswith("int"):
        wide = select(compare("less", wide, 0), apply("add", wide, count), wide)
    return compare("equal", wide, positions(count))


def running(formula: str, x: Node) -> Node:
    """Along the middle one of three axes. Long lines go in pieces, whose totals are then treated alike."""
    outer, length, inner = x.shape
    if not x.size or length == 1:
        return x
    if length <= _PIECE:
        return Routine(x.shape, x.dtype, (x,), name="running", settings={"formula": formula})
    pieces, nothing = length // _PIECE + 1, int(formula == "multiply")
    x = pad.define(x, [(0, 0), (0, pieces * _PIECE - length), (0, 0)], nothing)
    within = running(formula, reshaped(x, (outer * pieces, _PIECE, inner)))
    within = reshaped(within, (outer, pieces, _PIECE, inner))
    totals = running(formula, index.define(within, (slice(None), slice(pieces - 1), -1)))
    before = reshaped(pad.define(totals, [(0, 0), (1, 0), (0, 0)], nothing), (outer, pieces, 1, inner))
    return index.define(reshaped(apply(formula, before, within), x.shape), (slice(None), slice(length)))


def _accumulation(name: str, formula: str, meaning: str) -> Operation:
    def define(x: Tensor, axis: int = -1) -> Tensor:
        axis, dtype = one_axis(axis, len(tensor("x", x).shape)), x.dtype
        if dtype not in FLOATS:
            dtype = DataType.UINT64 if dtype.startswith("uint") else I64
        lines = (math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]))
        wide = reshaped(converted(x, F32 if dtype in FLOATS else dtype), lines)
        return converted(reshaped(running(formula, wide), x.shape), dtype)

    define.__name__, define.__doc__ = name, meaning
    return Operation(define)


cumsum = _accumulation("cumsum", "add", "The running sum along an axis. Integers are summed in 64 bits.")
cumprod = _accumulation("cumprod", "multiply", "The running product along an axis, of integers in 64 bits.")


def last_places(keys: Node, length: int) -> Node:
    """For each number below `length`, the last place in a vector that has it, or -1."""
    require_places(keys.size)
    if not keys.size * length:
        return full((length,), -1, I32)
    return Routine((length,), I32, (keys,), name="last_places")


@Operation
def true_places(mask: Tensor) -> Tensor:
    """How many elements of a vector are true, then their places, and then -1. It is one longer, of int32."""
    flags = approximated(converted(tensor("mask", mask, 1), BOOL), I32)
    count = flags.size
    ranks = reshaped(running("add", reshaped(flags, (1, count, 1))), (count,))
    total = index.define(ranks, slice(count - 1, None)) if count else full((1,), 0, I32)
    places = last_places(select(converted(flags, BOOL), ranks, -1), count + 1)
    return select(compare("equal", positions(count + 1), 0), spread(total, places.shape), places)


@Operation
def suppress(boxes: Tensor, scores: Tensor, most: int, limit: Tensor, floor: Tensor | None = None) -> Tensor:
    """Non-maximum suppression: for each image and class, the places of the boxes that are kept, and then -1.

    The boxes are (images, count, 4), as least y and x and greatest y and x. The scores are (images, classes,
    count). A box goes if its score is not above `floor`, or a kept one overlaps it by more than `limit`.
    """
    images, classes, count = tensor("scores", scores, 3).shape
    if tensor("boxes", boxes, 3).shape != (images, count, 4):
        raise InvalidArgumentError(f"the boxes must be {(images, count, 4)}")
    shape = images, classes, lesser(most, count)
    if not math.prod(shape):
        return full(shape, -1, I32)
    limit, floor = reshaped(converted(limit, F32), (1,)), floor and reshaped(converted(floor, F32), (1,))
    order = ordered(reshaped(scores, (images * classes, count)), count, True, floor)
    return Routine(shape, I32, (converted(boxes, F32), reshaped(order, scores.shape), limit), name="suppress")
