"""Where problems come from: a CSV file, or a seeded spread of sizes and layouts."""

import math
import os
import random
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from acl.benchmark import Shape, read_list
from acl.core import FLOATS, InvalidArgumentError, timed_type
from acl.samples import Sample
from acl.tuning._problem import Problem, Tunable

T = TypeVar("T")

_MOST_ELEMENTS = 1 << 27
_MOST_DRAWS = 5  # for each sample that is wanted
_TYPICAL_CHANNELS = (1, 1, 1, 1.25, 1.5, 1.5, 1.75)  # times a power of two

# A share of the spread, then the ranges of m, n, k and the batch count.
_REGIONS = (
    (8, (1, 1), (128, 65536), (128, 16384), (1, 1)),  # decoding one token
    (16, (2, 64), (128, 32768), (128, 16384), (1, 1)),  # decoding a few
    (28, (48, 4096), (128, 8192), (128, 8192), (1, 1)),  # layers
    (13, (1024, 12288), (1024, 16384), (1024, 16384), (1, 1)),  # large layers
    (13, (512, 131072), (16, 512), (16, 4608), (1, 1)),  # convolutions
    (5, (64, 2048), (64, 2048), (32, 128), (2, 128)),  # attention scores
    (5, (64, 2048), (32, 128), (64, 2048), (2, 128)),  # attention values
    (3, (1, 64), (16, 1024), (16, 1024), (2, 256)),  # batches of small products
    (3, (16, 512), (16, 512), (2048, 65536), (1, 1)),  # gradients of weights
    (3, (64, 16384), (1, 32), (64, 4096), (1, 1)),  # narrow heads
    (3, (2, 128), (8, 128), (8, 256), (1, 1)),  # tiny
)


def read_problems(
    path: str | os.PathLike[str] | None = None,
    dtypes: Sequence[str] = ("f32",),
    const_rhs: Sequence[bool] = (False,),
    kinds: Collection[str] | None = None,
) -> list[Tunable]:
    """The problems of `kinds` in a CSV file, or in the benchmark's lists.

    With no `kinds`, those are all in a file, or else the built-in products.
    A row that gives no type is taken in each of `dtypes`, and likewise for `const_rhs`.
    """
    dtypes, found = _listed(dtypes), list[Tunable]()
    for shape in read_list(path, [timed_type(each) for each in dtypes], kinds):
        if not isinstance(shape, Shape):
            found.append(shape)
            continue
        found += (
            Problem(
                *(shape.m, shape.n, shape.k, shape.batch, dtype),
                *(shape.trans_a, shape.trans_b, constant),
                align=shape.align,
                name=shape.name,
            )
            for dtype in (dtypes if shape.dtype is None else [shape.dtype])
            for constant in (const_rhs if shape.const_rhs is None else [shape.const_rhs])
        )
    return distinct(found)


def spread(
    count: int, dtypes: Sequence[str] = ("f32",), *, seed: int = 0, max_gflop: float = 1200
) -> list[Problem]:
    """`count` shapes of the kinds that models use, in each of `dtypes`, to train trees for general use.

    The same arguments give the same list, and a longer list starts with the shorter one.
    """
    if not max_gflop >= 0.001:
        raise InvalidArgumentError(f"max_gflop is {max_gflop}, but must be at least 0.001")
    chance = random.Random(seed)
    shapes: dict[tuple[tuple[int, ...], tuple[bool, ...]], None] = {}
    while len(shapes) < count:
        _, *ranges = chance.choices(_REGIONS, [region[0] for region in _REGIONS])[0]
        m, n, k, batch = (_size(chance, *each) for each in ranges)
        if m > 64 and chance.random() < 0.3:  # pixels and tokens come in any number
            m = round(m * chance.uniform(0.85, 1.15))
        # Halving the longest side keeps a region's share of the list, where drawing again would not.
        while 2e-9 * batch * m * n * k > max_gflop or batch * max(m * k, k * n, m * n) > _MOST_ELEMENTS:
            m, n, k = (size // 2 if size == max(m, n, k) else size for size in (m, n, k))
        n, k = (size if size < 16 else size // 16 * 16 for size in (n, k))
        if chance.random() < 0.16:
            n, k = chance.choice([(n + 1, k), (n, k + 3), (n + 3, k + 5)])
        layout = chance.choices(["NN", "NT", "TN", "TT"], [62, 30, 6, 2])[0]
        constant = batch == 1 and layout[0] == "N" and chance.random() < 0.33
        shapes[(m, n, k, batch), (layout[0] == "T", layout[1] == "T", constant)] = None
    return [
        Problem(m, n, k, batch, dtype, trans_a, trans_b, constant)
        for (m, n, k, batch), (trans_a, trans_b, constant) in shapes
        for dtype in _listed(dtypes)
    ]


def spread_samples(
    count: int, kind: str, dtypes: Sequence[str] = ("f32",), *, seed: int = 0, max_gflop: float = 1200
) -> list[Sample]:
    """Up to `count` like the built-in ones of another kind than products, with sizes halved or doubled."""
    chance, found = random.Random(seed), dict[Sample, None]()
    listed = [each for each in read_problems(kinds=[kind]) if isinstance(each, Sample)]
    for _ in range(_MOST_DRAWS * count):
        model = chance.choice(listed)
        sizes = {name: max(1, round(size * chance.choice([0.5, 1, 2]))) for name, size in model.sizes.items()}
        features = model.query | {name: size for name, size in sizes.items() if model.query[name] > 1}
        with suppress(InvalidArgumentError):  # as when the heads no longer divide
            drawn = replace(
                model, features=" ".join(f"{a}={b}" for a, b in features.items()), name="", group=""
            )
            if len(found) < count and drawn.flops <= 1e9 * max_gflop and drawn.nbytes <= 4 * _MOST_ELEMENTS:
                found[drawn] = None
    return [
        replace(each, dtype=dtype)
        for each in found
        for dtype in _listed(dtypes)
        if timed_type(dtype) in FLOATS
    ]


def distinct(problems: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(problems))


def _listed(dtypes: Sequence[str]) -> Sequence[str]:
    return [dtypes] if isinstance(dtypes, str) else dtypes


def _size(chance: random.Random, least: int, most: int) -> int:
    """Even in its logarithm, and round as layers' sizes are."""
    power = 1 << math.floor(chance.uniform(math.log2(least), math.log2(most) + 0.5))
    return min(most, max(least, int(power * chance.choice(_TYPICAL_CHANNELS))))
