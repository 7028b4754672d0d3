"""Products and convolutions of codes, in each family that takes them, against exact NumPy."""

import dataclasses
from itertools import product

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import acl
import mlgo
from acl import ops
from acl.kernels._registry import objection
from acl.kernels.gemm._kind import GEMM

FAMILIES = [name for name, family in GEMM.families.items() if family.takes_codes]
MIXES = list(product(("uint8", "int8"), repeat=2))
EDGES = [(3, 5, 7), (17, 33, 65), (131, 67, 259), (7, 301, 31), (263, 3, 9), (5, 9, 1031)]
slow = pytest.mark.slow


def codes(shape, dtype, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def less(x, zero):
    return x.astype(np.int64) - zero


def convolved(x, w, stride=1, padding=0, dilation=1, groups=1):
    x = np.pad(x, [(0, 0), (padding,) * 2, (padding,) * 2, (0, 0)])
    spans = [(taps - 1) * dilation + 1 for taps in w.shape[1:3]]
    seen = sliding_window_view(x, spans, (1, 2))[:, ::stride, ::stride, :, ::dilation, ::dilation]
    seen = seen.reshape(*seen.shape[:3], groups, -1, *seen.shape[4:])
    sums = np.einsum("nyxgcij,goijc->nyxgo", seen, w.reshape(groups, -1, *w.shape[1:]))
    return sums.reshape(*sums.shape[:3], -1)


def assert_exact(result, wanted):
    np.testing.assert_array_equal(result.numpy(), wanted.astype(np.int32), strict=True)
    assert np.abs(wanted).max(initial=0) <= 1 << 31


def forcing(config, folder):
    tree = mlgo.Tree("gemm-config", "test", "qasymm8", [mlgo.Leaf(0, mlgo.Choice.parse(str(config)))])
    mlgo.dump(mlgo.Heuristics([tree]), folder / "one.mlgo")
    return acl.create_context(kernel_config_file=folder / "one.mlgo", ip_target="test")


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(name, marks=[slow] * (name in ("native", "reshaped-only-rhs"))) for name in FAMILIES
    ],
)
def forced(request, ctx, tmp_path_factory):
    """A context in which one family does every product of codes."""
    config = GEMM.families[request.param].config_type()
    if reason := objection(config, acl.DataType.UINT8, ctx.device):
        pytest.skip(reason)
    with forcing(config, tmp_path_factory.mktemp("trees")) as context:
        call = acl.fuse(lambda a: ops.matmul_integer(a, a)).compile(context.tensor(codes((7, 7), "uint8")))
        assert [each.config for each in call._program.plan(()).compiled.choices] == [config]
        yield context


def embedded(ctx, values, transposed=False):
    """At an odd offset and with padded lines, among other numbers."""
    stored = values.T if transposed else values
    whole = codes((stored.shape[0] + 2, stored.shape[1] + 6), values.dtype, 9)
    whole[1:-1, 2:-4] = stored
    tensor = ctx.tensor(whole)[1:-1, 2:-4]
    return tensor.T if transposed else tensor


@pytest.mark.parametrize(
    "mix", [pytest.param(mix, marks=[slow] * (mix != MIXES[1])) for mix in MIXES], ids="-".join
)
def test_edges(forced, mix):
    for m, n, k in EDGES:
        a, b = codes((m, k), mix[0], 1), codes((k, n), mix[1], 2)
        whole = forced.tensor(np.full((m + 2, n + 2), 77, np.int32))
        ops.matmul_integer(embedded(forced, a), embedded(forced, b), out=whole[1:-1, 1:-1])
        assert_exact(whole, np.pad(less(a, 0) @ b, 1, constant_values=77))


@slow
@pytest.mark.parametrize("transposes", list(product((False, True), repeat=2)))
def test_layouts_and_batches(forced, transposes):
    for m, n, k in (72, 136, 272), (40, 24, 36), (1, 1, 1), (1, 48, 64), (48, 1, 64), (19, 21, 23):
        a, b = codes((2, 1, m, k), "int8", 1), codes((3, k, n), "int8", 2)
        left, right = (
            forced.tensor(x.mT.copy()).mT if on else forced.tensor(x)
            for x, on in zip((a, b), transposes, strict=True)
        )
        assert_exact(ops.matmul_integer(left, right), less(a, 0) @ b)


@pytest.mark.parametrize(
    ("left", "right", "k"),
    [
        (np.uint8(255), np.int8(-128), 65793),
        pytest.param(np.uint8(255), np.int8(127), 66311, marks=slow),
        pytest.param(np.uint8(255), np.uint8(255), 33025, marks=slow),
        pytest.param(np.int8(-128), np.int8(-128), 131071, marks=slow),
    ],
)
def test_sums_reach_the_edge_of_int32_and_nothing_saturates(forced, left, right, k):
    result = ops.matmul_integer(forced.tensor(np.full((3, k), left)), forced.tensor(np.full((k, 5), right)))
    assert_exact(result, np.full((3, 5), int(left) * int(right) * k))
    assert abs(int(left) * int(right) * (k + 1)) >= 1 << 31


def test_a_constant_weight_with_requantisation_at_any_length(forced):
    w, scales = codes((96, 48), "int8"), np.linspace(1e-4, 2e-3, 48, dtype=np.float32)
    weight, factor = acl.constant(forced.tensor(w)), acl.constant(forced.tensor(scales))
    layer = acl.fuse(
        lambda x: ops.quantize_linear(ops.matmul_integer(x, weight, 131).astype("float32") * factor, 1, 120)
    )
    compiled = layer.compile(acl.TensorDescriptor((acl.Dim("rows", max=300), 96), "uint8"))
    for rows in 65, 256:
        x = codes((rows, 96), "uint8", rows)
        wanted = np.clip(np.rint((less(x, 131) @ w).astype(np.float32) * scales) + 120, 0, 255)
        np.testing.assert_array_equal(compiled(forced.tensor(x)).numpy(), wanted)


@pytest.mark.parametrize(
    ("channels", "filters", "taps", "settings"),
    [
        (32, 24, 3, {"padding": 1}),
        pytest.param(3, 16, 5, {"padding": 2, "stride": 2}, marks=slow),
        pytest.param(24, 10, 3, {"padding": 2, "dilation": 2, "groups": 2}, marks=slow),
        pytest.param(6, 9, 2, {"groups": 3}, marks=slow),
        pytest.param(112, 16, 3, {"padding": 1}, marks=slow),
    ],
)
def test_convolution(forced, channels, filters, taps, settings):
    x = codes((2, 9, 11, channels), "uint8", 1)
    w = codes((filters, taps, taps, channels // settings.get("groups", 1)), "int8", 2)
    result = ops.conv2d_integer(forced.tensor(x), forced.tensor(w), **settings)
    assert_exact(result, convolved(less(x, 0), less(w, 0), **settings))


@slow
@pytest.mark.parametrize("width", [4, 8, 16])
@pytest.mark.parametrize("mix", MIXES, ids="-".join)
def test_the_vector_widths_of_other_cpus(fresh, width, mix):
    if not fresh.device.is_cpu:
        pytest.skip("it needs a CPU")
    fresh._engine.info = dataclasses.replace(fresh.device, vector_width=width)
    for m, n, k in EDGES:
        a, b = codes((m, k), mix[0], 1), codes((k, n), mix[1], 2)
        assert_exact(ops.matmul_integer(fresh.tensor(a), fresh.tensor(b)), less(a, 0) @ b)


def test_zero_points_at_the_ends_of_their_types(ctx):
    a, b = codes((5, 67), "uint8", 1), codes((67, 9), "int8", 2)
    for left, right in (255, -128), (1, 127):
        result = ops.matmul_integer(ctx.tensor(a), ctx.tensor(b), left, right)
        assert_exact(result, less(a, left) @ less(b, right))


def test_terms_that_pass_int32_cancel(ctx):
    a, b = np.full((5, 140_001), 255, np.uint8), np.full((140_001, 9), -128, np.int8)
    a[:, ::3], b[::2] = 250, -120
    assert_exact(ops.matmul_integer(ctx.tensor(a), ctx.tensor(b), 255, -128), less(a, 255) @ less(b, -128))


@slow
def test_zero_points_for_rows_and_columns_and_vectors(ctx):
    a, b = codes((2, 5, 67), "int8", 1), codes((67, 9), "uint8", 2)
    rows, columns = codes(5, "int8", 3), codes(9, "uint8", 4)
    result = ops.matmul_integer(*map(ctx.tensor, (a, b, rows, columns)))
    assert_exact(result, less(a, rows[:, None]) @ less(b, columns))
    result = ops.matmul_integer(ctx.tensor(a[0, 0]), ctx.tensor(b[:, 0]), ctx.tensor(rows[:1]), 3)
    assert_exact(result, less(a[0, 0], rows[0]) @ less(b[:, 0], 3))


@pytest.mark.parametrize(
    ("channels", "filters", "taps", "groups", "on_device"),
    [
        (8, 16, 3, 1, False),
        (16, 16, 3, 16, False),
        pytest.param(8, 6, 3, 2, True, marks=slow),
        pytest.param(5, 10, 3, 5, True, marks=slow),
        pytest.param(4, 4, 9, 4, False, marks=slow),
        pytest.param(8, 5, 1, 1, True, marks=slow),
    ],
)
def test_padding_holds_the_zero_point(ctx, channels, filters, taps, groups, on_device):
    x, w = codes((1, 7, 6, channels), "uint8", 1), codes((filters, taps, taps, channels // groups), "int8", 2)
    zero, zeros = np.array(255, np.uint8), codes(filters, "int8", 3) * np.int8(on_device)
    given = (ctx.tensor(zero), ctx.tensor(zeros)) if on_device else (255, 0)
    settings = {"padding": taps // 2, "groups": groups}
    result = ops.conv2d_integer(ctx.tensor(x), ctx.tensor(w), *given, **settings)
    assert_exact(result, convolved(less(x, zero), less(w, zeros.reshape(-1, 1, 1, 1)), **settings))


@slow
def test_the_largest_depthwise_sums_are_exact(ctx):
    x, w = np.zeros((1, 8, 8, 3), np.uint8), np.full((3, 8, 8, 1), 127, np.int8)
    result = ops.conv2d_integer(ctx.tensor(x), ctx.tensor(w), 255, -128, groups=3)
    assert_exact(result, np.full((1, 1, 1, 3), -255 * 255 * 64))


def test_empty_matrices(ctx):
    for m, n, k in (0, 3, 4), (3, 4, 0):
        result = ops.matmul_integer(
            ctx.tensor(codes((m, k), "uint8")), ctx.tensor(codes((k, n), "int8")), 3, 4
        )
        assert_exact(result, np.zeros((m, n)))


def test_bad_operands(ctx):
    a, b, x = (ctx.tensor(codes(shape, "uint8")) for shape in ((3, 4), (4, 5), (1, 4, 4, 4)))
    for call, message in [
        (lambda: ops.matmul_integer(a, a), "inner sizes 4 and 3 differ"),
        (lambda: ops.matmul_integer(a, ctx.tensor(np.ones((4, 5), np.int16))), "b must be int8 or uint8"),
        (lambda: ops.matmul_integer(a, b, -1), "a_zero_point is -1, but uint8 is from 0 to 255"),
        (lambda: ops.matmul_integer(a, b, 0.5), "a_zero_point must be an integer"),
        (lambda: ops.matmul_integer(a, b, 0, ctx.tensor(codes(5, "int8"))), "must be uint8 like its codes"),
        (lambda: ops.matmul_integer(a, b, 0, b), r"does not broadcast to \(1, 5\)"),
        (lambda: ops.conv2d_integer(x, x, a[0]), "x_zero_point must have one element"),
        (lambda: ops.conv2d_integer(x, x, groups=2), "with groups=2"),
    ]:
        with pytest.raises(acl.AclError, match=message):
            call()
