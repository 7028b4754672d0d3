"""Times seeded random graphs on images, fused and one operator at a time. Fusing should never lose.

    python -m benchmarks.graphs [--first SEED] [--count 50] [--explain]

The type is f32 on a CPU and f16 on a GPU. Each fused result is checked against the eager one.
"""

import argparse
import math
import statistics
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import acl
from acl import ops
from acl.benchmark._timing import Contender, time_in_turn

_AXES = [(1, 2), (3,), (0, 1, 2), (1,), (2,), (1, 2, 3), (0, 3)]
_UNARY = [ops.relu, ops.gelu, ops.tanh, ops.sigmoid, ops.silu, ops.sin, ops.softplus, ops.hard_swish]


class RandomGraph:
    """A chain of operators on NHWC images, some of which also take an earlier value or a weight."""

    def __init__(self, ctx: Any, seed: int) -> None:
        self._rng, self._ctx = np.random.default_rng(seed), ctx
        self._dtype = "float32" if ctx.device.is_cpu else "float16"
        side, channels = self._pick([14, 28, 56]), self._pick([3, 16, 24, 64, 128])
        self.inputs = [
            self._random((self._pick([1, 2] if ctx.device.is_cpu else [1, 32]), side, side, channels))
        ]
        self._steps: list[Callable[..., Any]] = []
        self._values = self.inputs[:1]
        makers = [self._convolve, self._depthwise, self._pool, self._resize, self._unary, self._reduce]
        for _ in range(self._rng.integers(4, 9)):
            self._steps.append(self._pick([*makers, self._normalise, self._combine])(self._values[-1].shape))
            self._values.append(self._steps[-1](self._values, self.inputs))

    def __call__(self, *inputs: Any) -> Any:
        values = [inputs[0]]
        for step in self._steps:
            values.append(step(values, inputs))
        return values[-1]

    def _pick(self, choices: list[Any]) -> Any:
        return choices[self._rng.integers(len(choices))]

    def _random(self, shape: tuple[int, ...], scale: float = 1) -> Any:
        return self._ctx.tensor((self._rng.standard_normal(shape, np.float32) * scale).astype(self._dtype))

    def _weighted(self, function: Callable[..., Any], shape: tuple[int, ...], terms: int) -> Any:
        place, stride = len(self.inputs), self._pick([1, 1, 2])
        self.inputs.append(acl.constant(self._random(shape, terms**-0.5)))
        return lambda values, inputs: function(values[-1], inputs[place], stride=stride, padding="same")

    def _convolve(self, shape: tuple[int, ...]) -> Any:
        taps = self._pick([1, 3])
        weight = (self._pick([16, 32, 64]), taps, taps, shape[3])
        return self._weighted(ops.conv2d, weight, math.prod(weight[1:]))

    def _depthwise(self, shape: tuple[int, ...]) -> Any:
        taps = self._pick([3, 5, 7])
        return self._weighted(ops.depthwise_conv2d, (taps, taps, shape[3]), taps * taps)

    def _pool(self, shape: tuple[int, ...]) -> Any:
        pool, stride = self._pick([ops.max_pool2d, ops.avg_pool2d]), self._pick([1, 2])
        return lambda values, _: pool(values[-1], 3, stride=stride, padding=1)

    def _resize(self, shape: tuple[int, ...]) -> Any:
        scale, mode = 2 if shape[1] < 56 else 0.5, self._pick(["nearest", "bilinear"])
        return lambda values, _: ops.resize(values[-1], scale=scale, mode=mode)

    def _unary(self, shape: tuple[int, ...]) -> Any:
        first, second = self._pick(_UNARY), self._pick(_UNARY)
        return lambda values, _: second(first(values[-1]) * 2 - 0.5)

    def _reduce(self, shape: tuple[int, ...]) -> Any:
        reduce = partial(self._pick([ops.mean, ops.max]), axis=self._pick(_AXES), keepdims=True)
        gate = self._pick(_UNARY)
        return lambda values, _: values[-1] - gate(reduce(values[-1]))

    def _normalise(self, shape: tuple[int, ...]) -> Any:
        axis = self._pick([1, 2, 3])
        norm = self._pick([ops.layer_norm, lambda x: ops.softmax(x, axis) * shape[axis]])
        return lambda values, _: norm(values[-1])

    def _combine(self, shape: tuple[int, ...]) -> Any:
        place = self._pick([i for i, each in enumerate(self._values) if each.shape[:3] == shape[:3]])
        if self._values[place].shape != shape:
            return lambda values, _: ops.concat([values[-1], values[place]], 3)
        if shape[1] == shape[2] and self._pick([False, True]):
            return lambda values, _: values[-1] + ops.transpose(values[place], (0, 2, 1, 3))
        return lambda values, _: values[-1] + ops.mean(values[place], 3, keepdims=True)


def compare(ctx: Any, seed: int, explain: bool) -> float:
    graph = RandomGraph(ctx, seed)
    fused = acl.fuse(graph.__call__)
    sides = {"fused": partial(fused, *graph.inputs), "eager": partial(graph, *graph.inputs)}
    result, expected = (each().numpy().astype(float) for each in sides.values())
    if not np.linalg.norm(result - expected) <= (1e-3 if ctx.device.is_cpu else 5e-2) * np.linalg.norm(
        expected
    ):
        sys.exit(f"seed {seed}: the results differ")
    times = time_in_turn(
        {name: Contender(call, ctx.default_queue.finish, list) for name, call in sides.items()},
        0.05 if ctx.device.is_cpu else 0.01,
    )
    ratio = times["eager"] / times["fused"]
    print(f"{seed:4} {times['fused'] * 1e6:10,.0f} us  eager {times['eager'] * 1e6:10,.0f} us  {ratio:5.2f}x")
    if explain:
        print(fused.explain(*graph.inputs), flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--explain", action="store_true", help="also list the kernels")
    options = parser.parse_args()
    with acl.create_context() as ctx:
        seeds = range(options.first, options.first + options.count)
        ratios = [compare(ctx, seed, options.explain) for seed in seeds]
    print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
