"""An operator that is ill-shaped or unsupported is refused as it is added, by name and with its shapes."""

import inspect
import re
from contextlib import suppress

import numpy as np
import pytest
from fusion.support import infos

import acl
from acl import ops

IMAGES, WEIGHT = (1, 8, 8, 4), (6, 3, 3, 4)
INTEGERS = acl.TensorDescriptor((3, 3), "int32")


@pytest.mark.parametrize(
    ("name", "shapes", "options", "message"),
    [
        ("add", [(3, 4), (5,)], {}, "do not broadcast"),
        ("add", [INTEGERS], {"y": 2**31}, "does not fit in int32"),
        ("bitwise_and", [(3,), (3,)], {}, "takes integers and bool"),
        ("clamp", [(3,)], {"min": 1, "max": 0}, "less than min"),
        ("cast", [(3,)], {"dtype": "float64"}, "float64 is not supported"),
        ("pow", [INTEGERS], {"y": -1}, "no negative power"),
        ("matmul", [(3, 4), (5, 6)], {}, "inner sizes 4 and 5 differ"),
        ("matmul", [INTEGERS, INTEGERS], {}, "cannot multiply int32"),
        ("conv2d", [IMAGES, (6, 3, 3, 5)], {}, "the weight must be"),
        ("conv2d", [IMAGES, WEIGHT, (5,)], {}, r"bias must have the shape \(6,\)"),
        ("conv2d", [IMAGES, WEIGHT], {"dilation": 4}, "spans 9 does not fit in 8"),
        ("conv2d", [IMAGES, WEIGHT], {"stride": 0}, "stride must be"),
        ("conv2d", [IMAGES, WEIGHT], {"padding": "full"}, "expected 'same', 'valid'"),
        ("depthwise_conv2d", [IMAGES, (3, 3, 6)], {}, "a multiple of 4"),
        ("max_pool2d", [(8, 8, 4)], {"size": 2}, "must have 4 dimensions"),
        ("max_pool2d", [IMAGES], {"size": 2, "padding": 2}, "wholly in the padding"),
        ("avg_pool2d", [IMAGES], {"size": 2, "padding": ((0, 2), 0)}, "wholly in the padding"),
        ("max_pool2d", [IMAGES], {"size": 2, "padding": 1, "dilation": 9}, "wholly in the padding"),
        ("rms_norm", [(3, 4)], {"eps": -1}, "eps must be 0 or more"),
        ("resize", [IMAGES], {"size": 4, "mode": "cubic"}, "expected one of bilinear, nearest"),
        ("sum", [(3, 4)], {"axis": 2}, "axis 2 is out of range"),
        ("softmax", [(3, 4)], {"axis": (0, -2)}, "name one twice"),
        ("layer_norm", [(3, 4), (2, 3, 4)], {}, "cannot broadcast"),
        ("reshape", [(3, 4)], {"shape": (5, -1)}, "cannot reshape"),
        ("transpose", [(3, 4)], {"axes": (0, 0)}, "not an order"),
        ("pad", [(3, 4)], {"widths": [(1, 1)]}, "2 pairs"),
        ("gather", [(3, 4), (2,)], {}, "indices must be integers"),
    ],
)
def test_an_invalid_operator(ctx, name, shapes, options, message):
    given = infos(ctx, *shapes)
    start = re.escape(f"{name} of {', '.join(f'{each.dtype} {each.shape}' for each in given)}: ")
    with pytest.raises(acl.InvalidArgumentError, match=f"^{start}.*{message}"):
        getattr(ops, name)(*given, **options)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("matmul", [(1 << 31, 2), (2, 2)]),
        ("conv2d", [(4, 1 << 15, 1 << 15, 4), WEIGHT]),
        ("gather", [(2,) * 6, INTEGERS]),
        ("add", [(1 << 30, 1), (1 << 30,)]),
    ],
)
def test_a_valid_operator_beyond_the_limits(ctx, name, shapes):
    with pytest.raises(acl.UnsupportedConfigError, match=f"^{name} of float32"):
        getattr(ops, name)(*infos(ctx, *shapes))


@pytest.mark.parametrize("name", ops.__all__)
def test_no_argument_causes_any_other_kind_of_error(ctx, name):
    images, weight, flags, whole = infos(ctx, IMAGES, WEIGHT, acl.TensorDescriptor(4, "bool"), INTEGERS)
    operator = getattr(ops, name)
    parameters = inspect.signature(operator).parameters
    usual = {"weight": weight, "tensors": [images], "dtype": "int8", "kind": "relu", "shape": -1}
    usual |= dict.fromkeys(["size", "widths", "key", "starts", "ends"], 1) | {"indices": whole}
    odd = [None, "text", -1, 0, 1.5, np.nan, np.inf, 10**400, 1j, (), [None], (1, "2"), [[1, 2]], {}, {1: 2}]
    odd += [np.zeros(2), np.arange(2), np.float16(np.inf), np.True_, object(), flags, whole, images[:0]]
    for first in (images, whole):
        required = {
            key: usual.get(key, first) for key, each in parameters.items() if each.default is each.empty
        }
        for key in parameters:
            for value in odd:
                with suppress(acl.AclError):
                    operator(**required | {key: value})
