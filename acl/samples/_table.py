"""The forms of each kind. Their parameters are features; the unnamed form takes all that trees ask about."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from acl.samples import _attention, _maps, _products, _reductions, _weights, _windows
from acl.samples._form import Form


@dataclass(frozen=True)
class Entry:
    """`small` has a form and its features for each quick check. Every family must take at least one."""

    forms: Mapping[str, Callable[..., Form]]
    small: Sequence[tuple[str, str]]


_SMALL_WINDOWS = [
    ("", "images=2 height=5 width=7 channels=19 taps=3 stride=1"),
    ("", "images=1 height=7 width=9 channels=32 taps=3 stride=2"),
    ("", "images=1 height=3 width=10 channels=8 taps=7 stride=1"),
    ("", "images=3 height=1 width=1 channels=1 taps=2 stride=2"),
    ("mean", "images=2 height=6 width=5 channels=24 taps=5 stride=2"),
]
_SMALL_MAPS = [
    ("", "rows=67 columns=83 transposed=1"),
    ("", "rows=72 columns=72 transposed=1"),
    ("", "rows=5 columns=131"),
    ("", "rows=1 columns=1"),
]

TABLE = {
    "gemm": Entry(
        {"": _products.product, "convolution": _products.convolution},
        [
            ("", "m=67 n=83 k=131"),
            ("", "m=3 n=40 k=24 b=2 trans_a=1 trans_b=1"),
            ("", "m=21 n=43 k=136"),
            ("", "m=2 n=45 k=264 trans_b=1"),
            ("convolution", "m=35 n=6 k=36 b=3"),
            ("convolution", "m=99 n=20 k=72"),
        ],
    ),
    "attention": Entry(
        {"": _attention.attention},
        [
            ("", "heads=2 queries=70 keys=70 size=64 causal=1"),
            ("", "heads=4 queries=1 keys=301 size=64 sharing=2"),
            ("", "heads=2 queries=7 keys=19 size=5 masked=1"),
            ("", "heads=1 queries=3 keys=133 size=128 causal=1"),
            ("", "heads=1 queries=1 keys=1 size=1"),
        ],
    ),
    "depthwise": Entry({"": _windows.depthwise, "mean": _windows.depthwise_and_mean}, _SMALL_WINDOWS),
    "pool": Entry({"": partial(_windows.pool, True), "mean": partial(_windows.pool, False)}, _SMALL_WINDOWS),
    "reduce": Entry(
        {
            "": _reductions.plain,
            "scattered": _reductions.scattered,
            "layer-norm": _reductions.layer_norm,
            "group-norm": _reductions.group_norm,
        },
        [
            ("layer-norm", "outer=7 length=1003"),
            ("", "outer=2 length=301 inner=19"),
            ("", "outer=1 length=9001 inner=1 passes=2"),
            ("", "outer=67 length=3 inner=1"),
            ("", "outer=3 length=37 inner=16 passes=2"),
            ("scattered", "outer=5 length=77 inner=1"),
            ("group-norm", "outer=12 length=120 part=8"),
        ],
    ),
    "copy": Entry({"": _maps.copy, "swap": _maps.swap}, [*_SMALL_MAPS, ("swap", "rows=21 columns=16")]),
    "elementwise": Entry(
        {"": _maps.add, "gelu": _maps.gelu, "gate": _maps.gate},
        [*_SMALL_MAPS, ("gelu", "rows=9 columns=48"), ("gate", "rows=3 columns=19")],
    ),
    "quantized": Entry(
        {"": _weights.product},
        [("", "rows=3 columns=43 depth=128"), ("", "rows=35 columns=40 depth=96 bits=8")],
    ),
}
