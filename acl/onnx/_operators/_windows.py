"""The geometry that convolutions and pools share."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from acl.core import InvalidArgumentError, ceil_div
from acl.onnx._operators._registry import Ints
from acl.onnx._value import Value, apply, each, from_nhwc, positions

AutoPad: TypeAlias = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


@dataclass(frozen=True)
class Window:
    """Each field has an item for each spatial axis. A signal's has two, as it is an image of one row."""

    taps: Ints
    strides: Ints
    dilations: Ints
    pads: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, x: Value, taps: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: str) -> "Window":
        rank = x.ndim - 2
        strides, dilations, pads = strides or (1,) * rank, dilations or (1,) * rank, pads or (0, 0) * rank
        if (
            not len(taps) == len(strides) == len(dilations) == len(pads) / 2 == rank
            or min(strides, default=0) < 1
        ):
            raise InvalidArgumentError(f"the attributes do not describe a window over {rank} dimensions")
        pairs = list(zip(pads[:rank], pads[rank:], strict=True))
        if auto_pad != "NOTSET":
            sizes = zip(x.shape[2:], taps, strides, dilations, strict=True)
            totals = [max(0, (t - 1) * d - (extent - 1) % s) for extent, t, s, d in sizes]
            pairs = [shared(total * (auto_pad != "VALID"), auto_pad) for total in totals]
        last = slice(-max(rank, 2), None)
        return cls((1, *taps)[last], (1, *strides)[last], (1, *dilations)[last], ((0, 0), *pairs)[last])

    @property
    def keywords(self) -> dict[str, Any]:
        """For acl.ops."""
        return {"stride": self.strides, "dilation": self.dilations, "padding": self.pads}

    @property
    def inner(self) -> dict[str, Any]:
        """ONNX's attributes for all axes but the first."""
        before, after = zip(*self.pads[1:], strict=True)
        return {"strides": self.strides[1:], "dilations": self.dilations[1:], "pads": (*before, *after)}

    def count(self, axis: int, extent: int, rounds_up: bool = False) -> int:
        """How many windows fit along an axis. None starts in the padding at its end by rounding up."""
        (before, after), stride = self.pads[axis], self.strides[axis]
        room = extent + before + after - (self.taps[axis] - 1) * self.dilations[axis] - 1
        if room < 0 or min(self.taps[axis], self.dilations[axis]) < 1:
            raise InvalidArgumentError(f"a window of {self.taps[axis]} does not fit in {extent}")
        steps = ceil_div(room, stride) if rounds_up else room // stride
        return steps + 1 - (rounds_up and steps * stride >= extent + before)

    def places(self, like: Value, axis: int, count: int) -> Value:
        """(count, taps): where each tap of each window lies along an axis."""
        starts = positions(like, (count, 1), 0) * self.strides[axis] - self.pads[axis][0]
        return starts + positions(like, (self.taps[axis],), 0) * self.dilations[axis]


def shared(total: int, auto_pad: str) -> tuple[int, int]:
    less = total // 2
    return (less, total - less) if auto_pad == "SAME_UPPER" else (total - less, less)


def planar(x: Value) -> Value:
    return x.reshape((*x.shape[:2], 1, x.shape[2])) if x.ndim == 3 else x


def unplanar(images: Value, like: Value) -> Value:
    y = from_nhwc(images)
    return y.reshape((*y.shape[:2], y.shape[3])) if like.ndim == 3 else y


def taken(x: Value, axis: int, places: Value, fill: float) -> Value:
    """The elements at these places along an axis, and `fill` for those before its start or past its end."""
    places = each("where", each("less", places, 0), x.shape[axis], places)
    return apply("gather", x.operand(x.dtype), places.stored_as("int32"), axis, fill=fill)
