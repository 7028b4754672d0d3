"""Picture: a float input of a model that is given as a camera's bytes instead."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from acl.core import ArgumentTypeError, InvalidArgumentError, instance, real
from acl.onnx._graph import ModelGraph, ModelNode, ValueInfo
from acl.onnx._value import FLOAT_TYPES

_PIXELS = ("rgb", "bgr", "rgba", "bgra", "argb", "abgr", "gray")
_CHANNELS, _LAYOUTS = ("rgb", "bgr", "gray"), ("nchw", "nhwc")


@dataclass(frozen=True, kw_only=True)
class Picture:
    """The model gets `(byte - mean) * scale`. Each is one number, or one for each of the model's channels.

    `pixels` names the bytes of a pixel as they lie in memory, and `channels` the model's, which by default
    are red, green and blue, or gray if it has only one. `layout` is that of the model's own input.
    A gray model uses the first of three numbers.
    """

    mean: float | Sequence[float] = 0.0
    scale: float | Sequence[float] = 1.0
    pixels: Literal["rgb", "bgr", "rgba", "bgra", "argb", "abgr", "gray"] = "rgb"
    channels: Literal["rgb", "bgr", "gray"] | None = None
    layout: Literal["nchw", "nhwc"] = "nchw"

    def __post_init__(self) -> None:
        for name in ("mean", "scale"):
            object.__setattr__(self, name, _numbers(name, getattr(self, name)))
        for name, choices in (("pixels", _PIXELS), ("channels", (*_CHANNELS, None)), ("layout", _LAYOUTS)):
            if not isinstance(given := getattr(self, name), str | None) or given not in choices:
                expected = ", ".join(filter(None, choices))
                raise InvalidArgumentError(f"{name} is {given!r:.40}; expected one of {expected}")


def take_pictures(graph: ModelGraph, pictures: Mapping[str, Picture] | None) -> frozenset[str]:
    """Make these inputs uint8 (batch, height, width, bytes of a pixel). Gives their names."""
    if not isinstance(pictures, Mapping | None):
        raise ArgumentTypeError(f"pictures must be a dict by name, not {type(pictures).__name__}")
    names = [each.name for each in graph.inputs]
    for name, picture in (pictures or {}).items():
        if name not in names:
            known = ", ".join(map(repr, names)) or "none"
            raise InvalidArgumentError(
                f"pictures names {name!r}, but the model's required inputs are {known}"
            )
        place = names.index(name)
        instance(f"pictures[{name!r}]", picture, Picture)
        graph.inputs[place] = _convert(graph, graph.inputs[place], picture)
    return frozenset(pictures or ())


def _convert(graph: ModelGraph, declared: ValueInfo, picture: Picture) -> ValueInfo:
    name, what = declared.name, f"the input {declared.name!r} cannot take a picture"
    shape = [None] * 4 if declared.shape is None else list(declared.shape)
    if declared.dtype not in FLOAT_TYPES or len(shape) != 4:
        raise InvalidArgumentError(
            f"{what}: it is {declared}; expected float32, float16 or bfloat16 in four dimensions"
        )
    if name in graph.output_names:
        raise InvalidArgumentError(f"{what}: it is also an output")
    depth = shape.pop(1 if picture.layout == "nchw" else 3)
    channels = picture.channels or ("gray" if depth == 1 else "rgb")
    count = 1 if channels == "gray" else 3
    if isinstance(depth, int) and depth != count:
        raise InvalidArgumentError(
            f"{what}: it is {declared}, so has {depth} channels in the layout {picture.layout}, "
            f"but {channels} has {count}"
        )
    if channels == "gray" != picture.pixels:
        raise InvalidArgumentError(f"{what}: it has one channel, so needs gray pixels, not {picture.pixels}")
    factors = [np.array(each, np.float32)[:count] for each in (picture.mean, picture.scale)]
    places = (0,) * count if picture.pixels == "gray" else tuple(map(picture.pixels.index, channels))
    converted = graph.new_name()
    graph.nodes = [
        replace(node, inputs=tuple(converted if each == name else each for each in node.inputs))
        if name in node.inputs
        else node
        for node in graph.nodes
    ]
    attributes = {"places": places, "planar": int(picture.layout == "nchw"), "to": declared.dtype}
    inputs = name, *map(graph.add_constant, factors)
    graph.nodes.insert(0, ModelNode("acl.Picture", inputs, (converted,), attributes, f"picture {name}"))
    return ValueInfo(name, "uint8", [*shape, 1 if picture.pixels == "gray" else len(picture.pixels)])


def _numbers(name: str, given: object) -> tuple[float, ...]:
    values = given.tolist() if isinstance(given, np.ndarray) else given
    numbers = tuple(real(name, each) for each in (values if isinstance(values, list | tuple) else [values]))
    if len(numbers) not in (1, 3) or not all(map(math.isfinite, numbers)):
        raise InvalidArgumentError(f"{name} is {given!r:.80}; expected one finite number, or three")
    return numbers
