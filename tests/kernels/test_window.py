"""The window family's blocks, at every width from less than one block to several."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from reference import Guarded, small_integers, wide

import acl
from acl import ops


@pytest.mark.parametrize(
    ("taps", "stride", "padding"),
    [((3, 3), 1, ((1, 1), (1, 1))), ((2, 5), 2, ((3, 0), (4, 3)))],
    ids=["same", "far past the edge"],
)
def test_rows_of_any_width_are_exact(ctx, taps, stride, padding):
    w, columns = small_integers((*taps, 16), seed=1), acl.Dim("x", min=2, max=64)

    @acl.fuse
    def layer(x, w):
        return ops.depthwise_conv2d(x, w, stride=stride, padding=padding) + 1

    compiled = layer.compile(acl.TensorDescriptor((2, 3, columns, 16), "float32"), weight := ctx.tensor(w))
    assert [each.name for each in compiled.kernels] == ["fused_window"]
    for width in (2, 7, 8, 9, 15, 16, 17, 25, 63, 64):
        x = small_integers((2, 3, width, 16), seed=width)
        windows = sliding_window_view(np.pad(wide(x), ((0, 0), *padding, (0, 0))), taps, (1, 2))
        expected = np.einsum("nyxcij,ijc->nyxc", windows[:, ::stride, ::stride], w) + 1
        out = Guarded(ctx, np.full(expected.shape, np.nan, np.float32))
        layer(Guarded(ctx, x).tensor, weight, out=out.tensor)
        np.testing.assert_array_equal(out.read(), expected, str(width))


def test_a_result_that_replaces_an_input_is_added_to_once(ctx):
    x, r, w = small_integers((1, 3, 11, 16)), small_integers((1, 3, 11, 16), seed=1), np.ones((1, 3, 16), "f")
    layer = acl.fuse(lambda x, w, r: ops.depthwise_conv2d(x, w, padding=(0, 1)) + r)
    layer(ctx.tensor(x), ctx.tensor(w), total := ctx.tensor(r), out=total)
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1), (0, 0)))
    np.testing.assert_array_equal(total.numpy(), sliding_window_view(padded, 3, 2).sum(-1) + r)
