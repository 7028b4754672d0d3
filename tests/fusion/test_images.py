"""Convolution, pooling and resizing, against onnxruntime."""

import numpy as np
import pytest
from fusion.support import assert_matches
from numpy.lib.stride_tricks import sliding_window_view
from reference import FLOATS, Guarded, assert_close, random, small_integers, wide

import acl
from acl import ops
from acl.kernels._registry import objection
from acl.kernels.gemm._kind import GEMM

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

# (images, height, width, channels), (filters, taps y, taps x), stride, padding, dilation, groups
WHOLE_VECTORS = [
    ((2, 13, 11, 16), (24, 3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1), 1),
    ((3, 20, 17, 64), (136, 3, 2), (2, 3), ((0, 2), (3, 1)), (2, 1), 1),
    ((2, 14, 14, 32), (40, 1, 1), (2, 2), ((0, 0), (0, 0)), (1, 1), 1),
]
ODD_CHANNELS = [
    ((2, 21, 19, 3), (13, 7, 7), (2, 2), ((3, 3), (3, 3)), (1, 1), 1),
    ((3, 5, 9, 5), (7, 3, 5), (1, 2), ((4, 0), (2, 6)), (1, 2), 1),
]
GROUPS = [
    ((2, 9, 7, 32), (48, 3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1), 2),
    ((2, 9, 7, 9), (15, 3, 1), (2, 1), ((1, 0), (0, 0)), (1, 1), 3),
]
OTHERS = [
    ((2, 6, 5, 8), (16, 1, 1), (1, 1), ((0, 0), (0, 0)), (1, 1), 1),
    ((1, 3, 3, 8), (1, 3, 3), (1, 1), ((0, 0), (0, 0)), (1, 1), 1),
    ((1, 6, 5, 1), (4, 2, 2), (1, 1), ((1, 1), (0, 0)), (1, 1), 1),
    ((2, 9, 8, 19), (19, 3, 3), (2, 1), ((1, 1), (0, 2)), (1, 2), 19),
    ((2, 9, 8, 8), (24, 2, 3), (1, 1), ((1, 1), (1, 1)), (1, 1), 8),
]


def peer(operator, x, *others, **attributes):
    """One ONNX operator on NHWC images, in float32. None skips an input."""
    given = [x.astype(np.float32).transpose(0, 3, 1, 2), *others]
    names = ["" if each is None else f"x{i}" for i, each in enumerate(given)]
    helper = onnx.helper
    graph = helper.make_graph(
        [helper.make_node(operator, names, ["y"], **attributes)],
        operator,
        [helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, None)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(v, name) for name, v in zip(names[1:], others, strict=True) if name],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return wide(session.run(None, {"x0": given[0]})[0].transpose(0, 2, 3, 1))


def pads(padding):
    return np.transpose(padding).ravel().tolist()


def check_convolution(ctx, case, dtype, constant=False, **placing):
    """Small integers, so that the result is exact."""
    shape, (filters, *taps), stride, padding, dilation, groups = case
    x = small_integers(shape, dtype, 1)
    w, b = small_integers((filters, *taps, shape[3] // groups), dtype, 2), small_integers(filters, dtype, 3)
    expected = peer(
        "Conv",
        *(x, w.astype(np.float32).transpose(0, 3, 1, 2), b.astype(np.float32)),
        strides=stride,
        pads=pads(padding),
        dilations=dilation,
        group=groups,
    )
    out = Guarded(ctx, np.full(expected.shape, np.nan, x.dtype), **placing)
    weight = acl.constant(ctx.tensor(w)) if constant else ctx.tensor(w)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    ops.conv2d(Guarded(ctx, x, **placing).tensor, weight, ctx.tensor(b), **options, out=out.tensor)
    np.testing.assert_array_equal(wide(out.read()), expected, err_msg=str(case))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("family", GEMM.families)
def test_convolution_in_every_family(ctx, obeying, family, dtype):
    config = GEMM.families[family].config_type()
    if reason := objection(config, acl.DataType(dtype), ctx.device):
        pytest.skip(reason)
    cases = WHOLE_VECTORS + ODD_CHANNELS + GROUPS + OTHERS[:3]
    if ctx.device.is_cpu:  # where compiling is slow, each type takes a part
        cases = {"float32": WHOLE_VECTORS[1:2], "float16": ODD_CHANNELS[:1], "bfloat16": GROUPS[:1]}[dtype]
    with obeying(config) as context:
        for case in cases:
            check_convolution(context, case, dtype, constant=case in WHOLE_VECTORS[1:] + GROUPS[1:])


@pytest.mark.parametrize("m0", [0, 3, 8])
def test_small_groups_have_a_family_of_their_own(obeying, m0):
    cases = [((3, 9, 7, 32), (32, 3, 3), (1, 2), ((1, 1), (1, 1)), (1, 1), 8), *GROUPS]
    with obeying(f"grouped [m0={m0}, items=32]") as context:
        for case, dtype in zip(cases, FLOATS, strict=True):
            check_convolution(context, case, dtype, constant=m0 == 3, padding=m0)
        grouped = acl.fuse(lambda x, w: ops.conv2d(x, w, groups=8))
        tensors = (context.tensor(np.ones(each, np.float32)) for each in (cases[0][0], (32, 3, 3, 4)))
        (kernel,) = grouped.explain(*tensors).kernels
        assert kernel.config.family == "grouped"


@pytest.mark.parametrize(
    "config",
    [
        "reshaped [m0=3, k0=3, transpose_rhs=1]",
        "reshaped [m0=3, k0=1, transpose_rhs=0]",
        "native [n0=3, k0=3]",
    ],
)
def test_convolution_with_unusual_configs(obeying, config):
    with obeying(config) as context:
        check_convolution(context, GROUPS[1], "float16")


@pytest.mark.parametrize("case", WHOLE_VECTORS + ODD_CHANNELS + GROUPS + OTHERS)
def test_convolution_at_odd_offsets(quick, case):
    check_convolution(quick, case, "float16", offset=3, padding=2)


DENSE = [
    ((2, 9, 40, 3), (5, 7, 7), (2, 2), ((3, 3), (3, 3)), (1, 1), 1),
    ((1, 7, 23, 5), (5, 3, 4), (1, 1), ((2, 3), (4, 0)), (2, 1), 1),
    ((2, 5, 9, 21), (5, 2, 1), (1, 2), ((0, 1), (0, 0)), (1, 3), 1),
    ((2, 5, 6, 16), (5, 3, 3), (2, 1), ((1, 2), (4, 1)), (2, 1), 1),
    ((1, 4, 2, 1), (5, 3, 5), (1, 1), ((1, 1), (6, 7)), (1, 1), 1),
]


@pytest.mark.parametrize("case", DENSE)
def test_convolution_of_dense_images(ctx, case):
    check_convolution(ctx, case, "float32", constant=True, offset=3)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_convolution_in_steps_that_cut_the_windows_lines(obeying, dtype):
    with obeying("cpu [m0=3, vectors=1, block_k=1]") as context:
        for case in DENSE:
            check_convolution(context, case, dtype, offset=3)


def test_a_nan_reaches_only_the_windows_that_hold_it(ctx):
    x, w = random((1, 9, 40, 3)), random((5, 7, 7, 3), seed=1)
    x[0, 0, 20, 0] = x[0, 8, 9, 2] = np.nan
    windows = sliding_window_view(np.pad(wide(x), [(0, 0), (3, 3), (3, 3), (0, 0)]), (7, 7), (1, 2))
    result = ops.conv2d(ctx.tensor(x), acl.constant(ctx.tensor(w)), padding=3)
    assert_matches(result, np.einsum("nyxcij,oijc->nyxo", windows, w))


def test_same_padding_and_real_values(quick):
    x, w = random((2, 10, 9, 5)), random((7, 4, 3, 5), seed=1)
    result = ops.conv2d(quick.tensor(x), quick.tensor(w), stride=(1, 2), padding="same")
    expected = peer("Conv", x, w.transpose(0, 3, 1, 2), strides=(1, 2), auto_pad="SAME_UPPER")
    assert_close(result.numpy(), expected)


def test_depthwise_convolution(gpu):
    x, w = random((2, 9, 8, 6), "bfloat16"), random((3, 2, 12), "bfloat16", 1)
    result = ops.depthwise_conv2d(gpu.tensor(x), gpu.tensor(w), padding=1, stride=2)
    weight = w.astype(np.float32).transpose(2, 0, 1)[:, None]
    assert_close(result.numpy(), peer("Conv", x, weight, group=6, pads=[1] * 4, strides=(2, 2)))


@pytest.mark.parametrize(
    ("size", "stride", "padding", "dilation", "ceil_mode"),
    [
        ((2, 2), (2, 2), ((0, 0), (0, 0)), (1, 1), False),
        ((3, 3), (2, 2), ((1, 1), (1, 1)), (1, 1), False),
        ((3, 2), (2, 3), ((0, 2), (1, 0)), (1, 1), True),
        ((2, 2), (3, 2), ((1, 1), (1, 1)), (1, 1), True),
        ((12, 2), (2, 2), ((0, 0), (0, 0)), (1, 1), True),  # taller than the image
        ((3, 2), (1, 2), ((1, 0), (0, 1)), (2, 3), False),
    ],
)
def test_pooling(either, size, stride, padding, dilation, ceil_mode):
    x = random((2, 11, 13, 19)) - 3
    ours = {"stride": stride, "padding": padding, "dilation": dilation, "ceil_mode": ceil_mode}
    theirs = {"kernel_shape": size, "strides": stride, "pads": pads(padding), "dilations": dilation}
    theirs["ceil_mode"] = int(ceil_mode)
    assert_matches(ops.max_pool2d(either.tensor(x), size, **ours), peer("MaxPool", x, **theirs))
    for counted in (False, True):
        result = ops.avg_pool2d(either.tensor(x), size, **ours, count_include_pad=counted)
        assert_matches(result, peer("AveragePool", x, **theirs, count_include_pad=int(counted)))


def test_windows_over_whole_vectors_of_channels(quick):
    x, w = random((2, 6, 5, 32)), random((3, 3, 32), seed=1)

    def function(x, w):
        return ops.max_pool2d(ops.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), 3), ops.depthwise_conv2d(x, w)

    most, weighted = acl.fuse(function)(quick.tensor(x), quick.tensor(w))
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    assert_matches(most, peer("MaxPool", padded, kernel_shape=(3, 3), strides=(3, 3)))
    assert_matches(weighted, peer("Conv", x, w.transpose(2, 0, 1)[:, None], group=32))


def test_global_pooling(either):
    x = random((2, 7, 7, 24), "float16")
    mean, most = acl.fuse(lambda x: (ops.global_avg_pool2d(x), ops.global_max_pool2d(x)))(either.tensor(x))
    assert_matches(mean, peer("GlobalAveragePool", x))
    assert_matches(most, peer("GlobalMaxPool", x))


@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric", "align_corners"])
@pytest.mark.parametrize("rounding", [None, "half_up", "half_down", "floor", "ceil"])
def test_resize(either, coordinates, rounding):
    x = random((2, 5, 9, 7))
    ours = {"coordinates": coordinates} | ({"mode": "nearest", "rounding": rounding} if rounding else {})
    theirs = {
        "mode": "nearest" if rounding else "linear",
        "coordinate_transformation_mode": coordinates,
        "nearest_mode": {"half_up": "round_prefer_ceil", "half_down": "round_prefer_floor"}.get(
            rounding, rounding or "floor"
        ),
    }
    for size in [(10, 18), (17, 5), (3, 17)]:
        expected = peer("Resize", x, None, None, np.array([2, 7, *size]), **theirs)
        assert_matches(ops.resize(either.tensor(x), size, **ours), expected, name=size)
    if coordinates != "align_corners":
        expected = peer("Resize", x, None, np.float32([1, 1, 0.5, 4]), **theirs)
        assert_matches(ops.resize(either.tensor(x), scale=(0.5, 4), **ours), expected)
