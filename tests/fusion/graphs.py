"""Seeded random graphs. Every operator in them is continuous, so rounding cannot change a result by much."""

import math

import numpy as np
from fusion import oracle
from reference import wide

import acl

EXTENTS = (1, 2, 3, 4, 5, 8, 12, 16, 17, 32, 40)
MAX_HEAD_SIZE = 20000
UNARY = ("-{}", "abs({})", "{} * 0.5 + 1", "o.relu({})", "o.tanh({})", "o.gelu({})", "o.clamp({}, -1, 2)")
BINARY = ("{} + {}", "{} - {}", "{} * {}", "o.maximum({}, {})", "{} / (abs({}) + 1)")
ROWS = ("o.softmax({}, {})", "o.log_softmax({}, {})", "o.layer_norm({}, axis={}, eps=0.5)")
KINDS = {
    "unary": 3,
    "binary": 6,
    "where": 1,
    "reduce": 3,
    "rows": 2,
    "matmul": 2,
    "image": 2,
    "transpose": 2,
    "reshape": 3,
    "slice": 2,
    "broadcast": 1,
    "concat": 1,
    "pad": 1,
    "gather": 1,
}


class Graph:
    """Python source for a function of `arrays`, grown a line at a time beside its values in NumPy."""

    def __init__(self, seed, length=None):
        self.rng = np.random.default_rng(seed)
        self.dtype = acl.DataType(self.pick(["float32"] * 3 + ["float16"]))
        self.arrays, self.values, self.lines, self.floats = {}, {}, [], []
        self.input(self.shape(self.rng.integers(1, 5)))
        for _ in range(length or self.rng.integers(2, 11)):
            x = self.floats[-1] if self.rng.random() < 0.7 else self.pick(self.floats)
            kind = self.pick([kind for kind, weight in KINDS.items() for _ in range(weight)])
            if text := getattr(self, kind)(x, self.values[x].shape):
                self.add(text)
        self.results = [self.floats[-1], *(self.pick(self.floats) for _ in range(self.rng.integers(3)))]

    def __str__(self):
        shapes = ", ".join(f"{name} {x.dtype} {x.shape}" for name, x in self.arrays.items())
        lines = [f"# {shapes}", *self.lines, f"return [{', '.join(self.results)}]"]
        return "\n    ".join([f"def function(o, {', '.join(self.arrays)}):", *lines])

    @property
    def function(self):
        exec(str(self), names := {})
        return names["function"]

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def shape(self, rank):
        while math.prod(shape := tuple(self.pick(EXTENTS) for _ in range(rank))) > MAX_HEAD_SIZE // 4:
            pass
        return shape

    def axes(self, shape):
        count = self.pick([1, 1, 1, 2, 3])
        return tuple(self.rng.permutation(len(shape))[:count].tolist())

    def given(self, array):
        name = f"x{len(self.arrays)}"
        self.arrays[name] = array
        self.values[name] = wide(array) if array.dtype.kind == "f" else array
        return name

    def input(self, shape, scale=1):
        name = self.given(np.asarray(self.rng.standard_normal(shape) * scale).astype(self.dtype.numpy))
        self.floats.append(name)
        return name

    def add(self, text):
        value = np.asarray(eval(text, {"o": oracle}, self.values))
        if 0 < value.size <= MAX_HEAD_SIZE and value.ndim <= 5:
            if (most := np.abs(value).max()) > 8:
                text, value = f"({text}) / {math.ceil(most)}", value / math.ceil(most)
            name = f"v{len(self.lines)}"
            self.lines.append(f"{name} = {text}")
            self.values[name] = value
            self.floats.append(name)

    def partner(self, shape):
        """A value that broadcasts with the shape: an earlier one, which makes a diamond, or a new input."""
        fitting = [
            name
            for name in self.floats
            if all(
                1 in pair or pair[0] == pair[1]
                for pair in zip(self.values[name].shape[::-1], shape[::-1], strict=False)
            )
        ]
        if self.rng.random() < 0.6:
            return self.pick(fitting)
        return self.input([self.pick([n, n, 1]) for n in shape][self.rng.integers(len(shape) + 1) :])

    def unary(self, x, shape):
        return self.pick(UNARY).format(x)

    def binary(self, x, shape):
        return self.pick(BINARY).format(*self.rng.permutation([x, self.partner(shape)]))

    def where(self, x, shape):
        mask = self.given(np.asarray(self.rng.random(shape[-1:]) < 0.5))
        return f"o.where({mask}, {x}, {self.partner(shape)})"

    def reduce(self, x, shape):
        kind = self.pick(["sum", "mean", "max", "min"])
        return f"{x}.{kind}({self.axes(shape)}, keepdims={self.pick([True, False])})"

    def rows(self, x, shape):
        return shape and self.pick(ROWS).format(x, self.pick([-1, self.axes(shape)]))

    def matmul(self, x, shape):
        if len(shape) > 1 and self.rng.random() < 0.3:
            return shape[-2] * math.prod(shape[:-1]) <= MAX_HEAD_SIZE and f"{x} @ {x}.mT"
        batch = self.pick([(), (), shape[:-2][-1:]])
        return shape and f"{x} @ {self.input((*batch, shape[-1], self.pick(EXTENTS)), shape[-1] ** -0.5)}"

    def image(self, x, shape):
        if len(shape) not in (3, 4):
            return None
        x, channels = x + "[None]" * (len(shape) == 3), shape[-1]
        options = f"stride={self.pick([1, 2])}, padding=1"
        if self.rng.random() < 0.5:
            groups = self.pick([g for g in (1, 1, 2, channels) if channels % g == 0])
            weight = (groups * self.pick([1, 2, 8]), 3, 2, channels // groups)
            return f"o.conv2d({x}, {self.input(weight, 0.2)}, groups={groups}, {options})"
        pools = [f"o.{kind}_pool2d({x}, 3, {options})" for kind in ("max", "avg")]
        return self.pick([*pools, f"o.resize({x}, scale=2, mode='nearest')"])

    def transpose(self, x, shape):
        return f"o.transpose({x}, {self.rng.permutation(len(shape)).tolist()})"

    def reshape(self, x, shape):
        left, extents = math.prod(shape), []
        for _ in range(self.rng.integers(4)):
            extents.append(self.pick([n for n in EXTENTS if left % n == 0]))
            left //= extents[-1]
        return f"o.reshape({x}, {self.rng.permutation([*extents, left]).tolist()})"

    def slice(self, x, shape):
        keys = (":", ":", ":", "::-1", "::2", "1:", ":-1", "4:", "-1", "-2::-3")
        return f"{x}[{''.join(self.pick(keys) + ', ' for _ in shape)}...]"

    def broadcast(self, x, shape):
        return f"o.broadcast_to({x}, {(self.pick([1, 2]), *(n if n > 1 else 4 for n in shape))})"

    def concat(self, x, shape):
        if not shape:
            return None
        axis = self.rng.integers(len(shape))
        alike = [name for name in self.floats if self.values[name].shape == shape]
        other = self.input([self.pick(EXTENTS[:6]) if i == axis else n for i, n in enumerate(shape)])
        parts = self.rng.permutation([x, other, self.pick(alike)])[: self.pick([2, 3])]
        return f"o.concat([{', '.join(parts)}], {axis})"

    def pad(self, x, shape):
        widths = [self.pick([(0, 0), (0, 0), (1, 2), (0, 3), (4, 0), (16, 1)]) for _ in shape]
        mode = self.pick(["constant", "constant", "edge", "reflect", "wrap"])
        return shape and f"o.pad({x}, {widths}, 1.5, {mode!r})"

    def gather(self, x, shape):
        if not shape:
            return None
        axis = self.rng.integers(len(shape))
        indices = self.rng.integers(-shape[axis], shape[axis], self.pick([(), (3,), (8,), (2, 3)]))
        return f"o.gather({x}, {self.given(np.asarray(indices, np.int32))}, {axis})"
