"""The patterns that must each run as one kernel, with no tensor between their operators."""

import dataclasses
import re

import numpy as np
import pytest
from fusion.support import H100, body_of, check, infos, steps_of
from reference import FLOATS, random

import acl
from acl.compiler import DeviceFacts, Options, compile_graph
from acl.core import Layout, Pointer
from acl.graph import Graph
from acl.heuristics import Chooser
from acl.kernels import GEMM

PATTERNS = {
    "linear": (lambda o, x, w, b, r: o.gelu(x @ w + b) + r, (2, 20, 24), (24, 40), (40,), (2, 20, 40)),
    "convolution": (
        lambda o, x, w, b, r: o.relu(o.conv2d(x, w, padding=1) + b + r),
        *((2, 9, 7, 8), (24, 3, 3, 8), (24,), (2, 9, 7, 24)),
    ),
    "softmax": (lambda o, x, mask: o.softmax(x * 0.125 + mask), (2, 3, 9, 45), (2, 1, 1, 45)),
    "layer_norm": (lambda o, x, r, w, b: o.layer_norm(x + r, w, b), (7, 384), (7, 384), (384,), (384,)),
    "diamond": (lambda o, x, y: o.tanh(h := x * y) * (h - x), (5, 37), (37,)),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", PATTERNS)
def test_the_result_is_right(quick, gpu, name, dtype):
    function, *shapes = PATTERNS[name]
    arrays = [random(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    compiled = check(gpu if dtype == "float16" else quick, function, *arrays)
    if quick.device.is_cpu:
        assert (len(compiled.kernels), compiled.scratch_bytes) == (1, 0)


@pytest.mark.parametrize(
    ("dtype", "driver"), [("float32", {}), ("float16", {}), ("float32", {"platform": ""})]
)
def test_layers_on_one_row_are_finished_once_their_parts_of_k_are_added(obeying, dtype, driver):
    def layers(o, x, w, b, v):
        return o.tanh(x @ w + b) @ v + x

    shapes = (1, 1031), (1031, 1003), (1003,), (1003, 1031)
    x, w, b, v = (random(shape, dtype, seed) for seed, shape in enumerate(shapes))
    with obeying("cpu-skinny []") as context:
        context._engine.info = dataclasses.replace(context.device, compute_units=2, **driver)
        compiled = check(context, layers, x, w / 32, b, v / 32)
        assert sum("partials" in kernel.source for kernel in compiled.kernels) >= 2


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", PATTERNS)
def test_there_is_one_kernel(ctx, name, dtype):
    (step,) = steps_of(ctx, *PATTERNS[name], dtype=dtype)
    assert step.writes == ("output 0",)


@pytest.mark.parametrize(
    "function",
    [
        lambda o, x: x * x,
        lambda o, x: o.exp(x) + o.tanh(x) * x,
        lambda o, x: (x + 1, x * 2),
        lambda o, x: x.T.T + x.reshape(-1).reshape(x.shape),
        lambda o, x: o.softmax(x),
        lambda o, x: o.layer_norm(x) + x,
    ],
)
def test_an_input_used_twice_is_loaded_once(either, function):
    (step,) = steps_of(either, function, (64, 96))
    assert len(re.findall(r"\bload_\w+\(", body_of(step.recipe.launches[0].source))) == 1


@pytest.mark.parametrize("rows", [1, 40])
def test_a_product_widens_16_bit_weights_as_it_reads_them(ctx, rows):
    x, w = random((rows, 70), "float32"), random((50, 70), "float16")
    compiled = check(ctx, lambda o, x, w: x @ w.astype("float32").T, x, w)
    assert len(compiled.explain().kernels) == 1


@pytest.mark.parametrize("family", GEMM.families)
def test_no_family_packs_widened_weights_over_themselves(ctx, family):
    x, w = infos(ctx, acl.TensorDescriptor((512, 576), "float32"), (960, 576), dtype="float16")
    y = x @ w.astype("float32").T
    graph, out = Graph({"x": x._node, "w": w._node}, {"y": y._node}), acl.TensorDescriptor(y.shape, y.dtype)
    config = GEMM.families[family].config_type()
    device = ctx.device if GEMM.families[family].suits == "cpu" else H100
    try:
        compiled = compile_graph(
            graph, DeviceFacts(device, Chooser(device, "none")), Options(config), {"y": Layout(out)}
        )
    except acl.UnsupportedConfigError:
        pytest.skip("the family does not take such a product")
    for launch in compiled.recipe.launches:
        buffers = [each.buffer for each in launch.arguments if isinstance(each, Pointer)]
        assert launch.on_rebind or len(buffers) > 1


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_large_product_widens_them_too(ctx, dtype):
    x, w = random((512, 576), "float32") / np.float32(576**0.5), random((3072, 576), dtype)
    check(ctx, lambda o, x, w: x @ w.astype("float32").T, x, w)
