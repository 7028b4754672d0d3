"""Winograd's convolution on CPUs, against float64 NumPy and the direct kernel."""

import dataclasses

import numpy as np
import pytest
from fusion.support import steps_of
from numpy.lib.stride_tricks import sliding_window_view
from reference import Guarded, assert_close, random, small_integers, wide

import acl
from acl import ops


@pytest.fixture(scope="module")
def winograd(ctx, obeying):
    if not ctx.device.is_cpu:
        pytest.skip("it needs a CPU")
    with obeying("winograd []") as context:
        yield context


@pytest.fixture(scope="module")
def direct(obeying):
    with obeying("cpu []") as context:
        yield context


def exact(x, w, padding):
    windows = sliding_window_view(np.pad(wide(x), ((0, 0), *padding, (0, 0))), w.shape[1:3], (1, 2))
    with np.errstate(invalid="ignore"):
        return np.einsum("nyxcij,oijc->nyxo", windows, wide(w), optimize=np.isfinite(x).all().item())


def convolved(ctx, x, w, padding):
    return ops.conv2d(ctx.tensor(x), acl.constant(ctx.tensor(w)), padding=padding).numpy()


def check_exact(ctx, shape, filters, taps, padding, dtype="float32", groups=1):
    x = small_integers(shape, dtype, 1)
    w = small_integers((filters, *taps, shape[3] // groups), dtype, 2)
    parts = zip(np.split(x, groups, 3), np.split(w, groups), strict=True)
    expected = np.concatenate([exact(*each, padding) for each in parts], 3)
    images, out = (
        Guarded(ctx, each, offset=3, padding=2) for each in (x, np.full(expected.shape, np.nan, x.dtype))
    )
    layer = acl.fuse(lambda x, w: ops.conv2d(x, w, padding=padding, groups=groups))
    layer(images.tensor, weight := ctx.tensor(w), out=out.tensor)
    assert not x.size or "winograd" in [each.name for each in layer.compile(images.tensor, weight).kernels]
    np.testing.assert_array_equal(wide(out.read()), expected, err_msg=str(shape))


SAME = (1, 1), (1, 1)


def test_edges_are_exact_at_odd_offsets(winograd):
    for shape, filters, padding in [
        ((2, 13, 11, 19), 37, SAME),
        ((3, 3, 3, 3), 3, ((0, 0), (0, 0))),
        ((2, 2, 31, 67), 5, ((4, 0), (2, 5))),
        ((1, 1, 1, 1), 1, SAME),
        ((0, 4, 4, 3), 3, SAME),
    ]:
        check_exact(winograd, shape, filters, (3, 3), padding)


@pytest.mark.parametrize(
    ("taps", "dtype", "groups"),
    [
        ((5, 1), "float32", 1),
        pytest.param((2, 7), "float16", 2, marks=pytest.mark.slow),
        *(
            pytest.param(taps, "bfloat16", 1, marks=pytest.mark.slow)
            for taps in [(1, 2), (1, 3), (2, 2), (4, 4), (5, 5), (3, 6), (11, 11)]
        ),
    ],
)
def test_other_windows_and_types_are_exact(winograd, taps, dtype, groups):
    check_exact(winograd, (2, 12, 9, 22), 10, taps, ((1, 2), (3, 0)), dtype, groups)


@pytest.mark.slow
@pytest.mark.parametrize("width", [4, 16])
def test_the_vector_widths_of_other_cpus_are_exact(winograd, obeying, width):
    with obeying("winograd [m0=4, vectors=3]") as other:
        other._engine.info = dataclasses.replace(other.device, vector_width=width)
        check_exact(other, (2, 7, 9, 37), 53, (3, 3), SAME)


def test_nan_and_infinity_reach_only_their_own_elements(winograd):
    x, w = small_integers((2, 9, 8, 16), seed=1), small_integers((24, 3, 3, 16), seed=2)
    x[0, 2, 3, 5], x[0, 6, 6, 0], x[0, 7, 5, 1], x[1, 0, 0, 15] = np.nan, np.inf, -np.inf, np.inf
    w[3, 1, 1, 2], w[20, 0, 2, 7] = np.inf, np.nan
    expected = exact(x, w, SAME)
    assert min(np.isinf(expected).sum(), np.isnan(expected).sum(), np.isfinite(expected).sum()) > 100
    np.testing.assert_array_equal(convolved(winograd, x, w, SAME), expected)


def test_pixels_whose_sum_would_overflow_give_finite_results(winograd):
    x, w = np.full((2, 9, 8, 16), 3e38, np.float32), random((24, 3, 3, 16)) / 1024
    assert_close(convolved(winograd, x, w, SAME), exact(x, w, SAME))


def test_a_huge_pixel_changes_nothing_outside_its_windows(winograd):
    x, w = random((2, 9, 8, 16), seed=1), random((24, 3, 3, 16), seed=2)
    before = convolved(winograd, x, w, SAME)
    x[0, 4, 3], x[1, 3, 4] = 1e30, 1e30
    after = convolved(winograd, x, w, SAME)
    after[0, 3:6, 2:5], after[1, 2:5, 3:6] = before[0, 3:6, 2:5], before[1, 2:5, 3:6]
    np.testing.assert_array_equal(after, before)


@pytest.mark.parametrize("taps", [(3, 3), (5, 1), pytest.param((7, 7), marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", ["normal", "positive", "offset", "wide"])
def test_the_error_is_within_four_times_the_direct_kernels(winograd, direct, kind, taps):
    for channels in (8, 64, 512):
        x, w = random((2, 14, 14, channels), seed=1), random((24, *taps, channels), seed=2)
        if kind == "positive":
            x, w = abs(x), abs(w)
        elif kind == "offset":
            x += 100
        elif kind == "wide":
            x, w = x * np.exp(2 * random(x.shape, seed=3)), w * np.exp(2 * random(w.shape, seed=4))
        expected = exact(x, w, SAME)
        ours, usual = (np.linalg.norm(convolved(each, x, w, SAME) - expected) for each in (winograd, direct))
        assert ours < 4 * usual


def test_the_longest_sum_that_it_takes_is_accurate(winograd):
    x, w = np.full((1, 3, 3, 3640), 0.1, np.float32), np.full((24, 3, 3, 3640), 0.1, np.float32)
    np.testing.assert_allclose(convolved(winograd, x, w, SAME), exact(x, w, SAME), rtol=1e-4)


def test_sizes_at_run_time(winograd):
    w = small_integers((24, 3, 3, 16), seed=2)
    layer, weight = acl.fuse(lambda x, w: ops.conv2d(x, w, padding=1)), acl.constant(winograd.tensor(w))
    sizes = acl.Dim("n", max=3), acl.Dim("y", min=2, max=40), acl.Dim("x", min=2, max=40)
    layer.compile(acl.TensorDescriptor((*sizes, 16), "float32"), weight)
    for shape in (2, 17, 20), (2, 18, 19), (3, 40, 40), (1, 2, 2):
        x = small_integers((*shape, 16), seed=1)
        np.testing.assert_array_equal(layer(winograd.tensor(x), weight).numpy(), exact(x, w, SAME))


@pytest.mark.parametrize(
    ("image", "weight", "stride", "chosen"),
    [
        ((1, 28, 28, 128), (128, 3, 3, 128), 1, True),
        ((1, 500, 1, 256), (512, 5, 1, 256), 1, True),
        ((1, 28, 28, 128), (128, 3, 3, 128), 2, False),
        ((1, 224, 224, 3), (64, 3, 3, 3), 1, False),
        ((1, 3, 3, 128), (128, 3, 3, 128), 1, False),
    ],
)
def test_it_is_chosen_where_it_saves_work(ctx, winograd, image, weight, stride, chosen):
    (step,) = steps_of(ctx, lambda ops, x, w: ops.conv2d(x, w, stride=stride), image, weight)
    assert (step.config.family == "winograd") == chosen
