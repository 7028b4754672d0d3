"""A fused function sees what the plain one would, is not traced without need, and keeps nothing alive."""

import collections
import dataclasses
import enum
import functools
import gc
import itertools
import math
import os
import random
import sys
import types
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import acl
from acl import ops

SCALE = 2.0
SETTINGS = types.ModuleType("settings")


def global_scale():
    return SCALE


class Base:
    scale = 2.0

    def factor(self):
        return self.scale


class Layer(Base):
    def __init__(self, w=None):
        self.w, self.seed = w, np.random.default_rng(0).random()

    @property
    def doubled(self):
        return 2 * super().factor()

    def __call__(self, x):
        return x * self.scale

    @acl.fuse
    def forward(self, x):
        return x * self.w.T * self.scale


class Slotted:
    __slots__ = ("scale",)


@dataclasses.dataclass
class Options:
    sizes: list


class Mode(enum.Enum):
    SCALED = 1

    def factor(self):
        return SCALE


class Pair(collections.namedtuple("Pair", "first second")):
    def factor(self):
        return SCALE


def routes():
    """Functions of one tensor, each with a call that changes what it reads."""
    module, layer, slotted, options = sys.modules[__name__], Layer(), Slotted(), Options([2.0])
    table, array, cell, marks = {"a": [1, {"b": 2.0}]}, np.float32([2]), 2.0, [object(), object()]
    slotted.scale = SETTINGS.scale = 2.0
    layer.mark, layer.act, layer.act2 = marks[0], ops.negative, lambda x: x * 2.0

    def rebind(patch):
        nonlocal cell
        cell = 3.0

    def attribute(holder, name="scale", value=3.0):
        return lambda patch: patch.setattr(holder, name, value, raising=False)

    in_module, inner, pair = attribute(module, "SCALE"), acl.fuse(lambda x: x * SCALE), Pair(1, 2)
    return {
        "global": (lambda x: x * SCALE, in_module),
        "global of a helper": (lambda x: x * global_scale(), in_module),
        "global of an inner fused function": (lambda x: inner(x), in_module),
        "global of an enum's method": (lambda x: x * Mode.SCALED.factor(), in_module),
        "global of a tuple's method": (lambda x: x * pair.factor(), in_module),
        "helper": (lambda x: x * global_scale(), attribute(module, "global_scale", lambda: 3.0)),
        "built-in hidden by a global": (lambda x: x * abs(-2.0), attribute(module, "abs", lambda x: 3.0)),
        "closure": (lambda x: x * cell, rebind),
        "module's attribute": (lambda x: x * SETTINGS.scale, attribute(SETTINGS)),
        "class's attribute": (lambda x: x * layer.scale, attribute(Base)),
        "attribute that hides the class's": (lambda x: x * layer.scale, attribute(layer)),
        "property": (lambda x: x * layer.doubled, attribute(layer)),
        "bound method": (lambda x, f=layer.factor: x * f(), attribute(layer)),
        "callable object": (layer, attribute(layer)),
        "partial": (functools.partial(lambda each, x: x * each.scale, layer), attribute(layer)),
        "getattr": (lambda x, name="gain": x * getattr(layer, name, 2.0), attribute(layer, "gain")),
        "slot": (lambda x: x * slotted.scale, attribute(slotted)),
        "operator": (lambda x: layer.act(x), attribute(layer, "act", ops.abs)),
        "function": (lambda x: layer.act2(x), attribute(layer, "act2", lambda x: x * 3.0)),
        "identity": (
            lambda x, m=marks[1]: x * (3.0 if layer.mark is m else 2.0),
            attribute(layer, "mark", marks[1]),
        ),
        "list": (lambda x: x * sum(options.sizes), lambda patch: options.sizes.append(1.0)),
        "nested dict": (
            lambda x: x * table["a"][1]["b"],
            lambda patch: patch.setitem(table["a"][1], "b", 3.0),
        ),
        "array": (lambda x: x * math.sqrt(array[0]), lambda patch: array.fill(9)),
    }


@pytest.fixture
def x(ctx):
    return ctx.tensor(np.ones((2, 2), np.float32))


@pytest.mark.parametrize("route", routes())
def test_a_change_is_seen_and_only_a_change_costs_a_trace(x, traces, monkeypatch, route):
    function, change = routes()[route]
    fused = acl.fuse(function)
    compiled, first = fused.compile(x), function(x).numpy()
    for _ in range(2):
        assert_array_equal(fused(x).numpy(), first)
    assert traces.count(fused) == 2  # the compiled function has one of its own
    change(monkeypatch)
    second = function(x).numpy()
    assert (first != second).all()
    assert_array_equal([fused(x).numpy(), compiled(x).numpy()], [second] * 2)
    with x.context.create_tensor_pack() as pack:
        pack.add_many([x, out := x.copy()], [0, acl.Slot.DST])
        compiled.run(None, pack)
    assert_array_equal(out.numpy(), second)


def test_state_that_cannot_be_watched_is_read_at_each_call(x, monkeypatch):
    counter, layer, log, large = itertools.count(1), Layer(), [], np.zeros(100_000)
    number, draws = x.context.tensor(np.float32(0)), random.Random(0)

    def stepped(x):
        layer.scale += 1
        return x * layer.scale

    for function, change in [
        (lambda x: x * next(counter), None),
        (lambda x: x * draws.random(), None),
        (lambda x: x * float(np.random.default_rng().random()), None),
        (lambda x: log.append(1) or x * len(log), None),
        (stepped, None),
        (lambda x: x * float(os.environ.get("GAIN", 0)), lambda i: monkeypatch.setenv("GAIN", str(i))),
        (lambda x: x * float(large[7]), large.fill),
        (lambda x: x * float(number.numpy()), lambda i: number.__setitem__(..., i)),
    ]:
        fused, seen = acl.fuse(function), set()
        for i in range(3):
            if change:
                change(i)
            seen.add(fused(x).numpy()[0, 0])
        assert len(seen) == 3


def test_a_function_that_is_traced_at_each_call_is_planned_once(x, capsys):
    fused = acl.fuse(lambda x: print("called") or x * 2)
    assert fused.compile(x)._program is fused.compile(x)._program
    assert capsys.readouterr().out == "called\n" * 2


def test_layers_share_a_trace_and_see_rebound_tensors(ctx, x, traces):
    layers = [Layer(x * value) for value in (2, 3)]
    assert [each.forward(x).numpy()[0, 0] for each in layers] == [4, 6]
    layers[0].w = x * 5
    assert layers[0].forward(x).numpy()[0, 0] == 10
    assert traces.count(Layer.forward) == 1
    layers[0].w, layers[1].scale = x[:1] * 7, 10.0
    assert [each.forward(x).numpy()[0, 0] for each in layers] == [14, 30]


def test_objects_among_the_arguments_are_read_at_each_call(x):
    options, scaled = Options([2.0]), acl.fuse(lambda x, options: x * options.sizes[0])
    assert scaled(x, options).numpy()[0, 0] == 2
    options.sizes[0] = 3.0
    assert scaled(x, options).numpy()[0, 0] == 3


def test_dropped_objects_and_their_tensors_are_freed(fresh):
    x, dropped = fresh.tensor(np.ones(1 << 18, np.float32)), []
    before, kept = fresh.memory_used, Layer()
    scaled = acl.fuse(lambda x: x * kept.w)
    gc.disable()
    try:
        for _ in range(4):
            layer, kept.w = Layer(acl.constant(x.copy())), x.copy()
            layer.forward(x).numpy()
            scaled(x).numpy()
            dropped.append(weakref.ref(layer))
        layer = kept.w = None
        assert ([each() for each in dropped], fresh.memory_used) == ([None] * 4, before)
    finally:
        gc.enable()


def test_keeping_a_traced_tensor_is_refused(x):
    layer, state = Layer(x), {"h": x}

    def store(x):
        layer.w = layer.w + x
        return x

    def update(x, state):
        state["h"] = state["h"] + x
        return x

    with pytest.raises(acl.InvalidArgumentError, match=r"stores a traced tensor in layer\.w"):
        acl.fuse(store)(x)
    with pytest.raises(acl.InvalidArgumentError, match="changes a list or dict that it is given"):
        acl.fuse(update)(x, state)
