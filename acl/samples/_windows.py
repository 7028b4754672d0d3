"""Depthwise convolutions and pools, padded so that the result has the given height and width."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from acl.core import Array
from acl.samples._form import Form, Grid, integers, taken


def depthwise(images: int, height: int, width: int, channels: int, taps: int = 3, stride: int = 1) -> Form:
    padding = _padding(taps, stride)

    def reference(at: Grid, x: Array, w: Array, bias: Array) -> Array:
        sums = np.einsum("nyixjc,ijc->nyxc", windows(x, at, taps, stride, 0), taken(w, None, None, at[3]))
        return np.asarray(sums + taken(bias, at[3]))

    def torch(torch: Any, x: Any, w: Any, bias: Any) -> list[Callable[[], Any]]:
        w = w.permute(2, 0, 1)[:, None].contiguous()
        return _in_both_layouts(
            x, lambda x: torch.nn.functional.conv2d(x, w, bias, stride, padding, 1, channels)
        )

    return Form(
        shapes=[_image(images, height, width, channels, taps, stride), (taps, taps, channels), (channels,)],
        result=(images, height, width, channels),
        function=lambda ops, x, w, bias: ops.depthwise_conv2d(x, w, bias, stride=stride, padding=padding),
        reference=reference,
        torch=torch,
        onnx=f"""planes = Transpose<perm=[2, 0, 1]>(x1) axis = {integers(1)} w = Unsqueeze(planes, axis)
            y = Conv<group={channels}, {_attributes(taps, stride)}>(x0, w, x2)""",
        onnx_axes=(0, 3, 1, 2),
        weights=2,
        operations=2 * images * height * width * channels * taps * taps,
        scale=taps,
    )


def depthwise_and_mean(
    images: int, height: int, width: int, channels: int, taps: int = 3, stride: int = 1
) -> Form:
    """The mean is over pixels, as in squeeze-and-excite."""
    first = depthwise(images, height, width, channels, taps, stride)

    def reference(at: Grid, *inputs: Array) -> Array:
        whole = first.reference((at[0], np.arange(height), np.arange(width), at[3]), *inputs)
        return np.asarray(whole.mean((1, 2), keepdims=True))

    def mean_of(call: Callable[[], Any]) -> Any:
        return call().mean((1, 2), keepdim=True)

    return replace(
        first,
        result=(images, 1, 1, channels),
        function=lambda ops, *inputs: ops.global_avg_pool2d(first.function(ops, *inputs)),
        reference=reference,
        torch=lambda *given: [partial(mean_of, call) for call in first.torch(*given)],
        onnx=first.onnx.replace("y = ", "whole = ") + " y = GlobalAveragePool(whole)",
        depth=height * width,
        scale=1,
    )


def pool(
    is_max: bool, /, images: int, height: int, width: int, channels: int, taps: int = 3, stride: int = 1
) -> Form:
    name, padding = "max_pool2d" if is_max else "avg_pool2d", _padding(taps, stride)

    def reference(at: Grid, x: Array) -> Array:
        if is_max:
            return np.asarray(windows(x, at, taps, stride, -np.inf).max((2, 4)))
        counts = windows(np.broadcast_to(1.0, x.shape), at, taps, stride, 0).sum((2, 4))
        return np.asarray(windows(x, at, taps, stride, 0).sum((2, 4)) / counts)

    def torch(torch: Any, x: Any) -> list[Callable[[], Any]]:
        call, more = getattr(torch.nn.functional, name), {} if is_max else {"count_include_pad": False}
        return _in_both_layouts(x, lambda x: call(x, taps, stride, padding, **more))

    return Form(
        shapes=[_image(images, height, width, channels, taps, stride)],
        result=(images, height, width, channels),
        function=lambda ops, x: getattr(ops, name)(x, taps, stride=stride, padding=padding),
        reference=reference,
        torch=torch,
        onnx=f"y = {'MaxPool' if is_max else 'AveragePool'}<{_attributes(taps, stride)}>(x0)",
        onnx_axes=(0, 3, 1, 2),
        operations=images * height * width * channels * taps * taps,
        scale=1 / taps,
    )


def windows(x: Array, at: Grid, taps: int, stride: int, fill: float) -> Array:
    """Those behind a grid of the result, as (images, rows, taps, columns, taps, channels)."""
    rows, columns = (
        (each[:, None] * stride + np.arange(taps) - _padding(taps, stride)).ravel() for each in at[1:3]
    )
    near_rows, near_columns = rows.clip(0, x.shape[1] - 1), columns.clip(0, x.shape[2] - 1)
    inside = np.outer(rows == near_rows, columns == near_columns)[..., None]
    values = np.where(inside, taken(x, at[0], near_rows, near_columns, at[3]), fill)
    return values.reshape(len(at[0]), len(at[1]), taps, len(at[2]), taps, len(at[3]))


def _padding(taps: int, stride: int) -> int:
    return (taps - 1) // 2 if taps > stride else 0


def _image(images: int, height: int, width: int, channels: int, taps: int, stride: int) -> tuple[int, ...]:
    beyond = max(0, taps - stride - 2 * _padding(taps, stride))
    return images, height * stride + beyond, width * stride + beyond, channels


def _attributes(taps: int, stride: int) -> str:
    return f"kernel_shape={[taps] * 2}, strides={[stride] * 2}, pads={[_padding(taps, stride)] * 4}"


def _in_both_layouts(x: Any, call: Callable[[Any], Any]) -> list[Callable[[], Any]]:
    """On channels-last and on planar images, either of which may be PyTorch's faster."""

    def run(images: Any) -> Any:
        return call(images).permute(0, 2, 3, 1)

    return [partial(run, each) for each in (x.permute(0, 3, 1, 2), x.permute(0, 3, 1, 2).contiguous())]
