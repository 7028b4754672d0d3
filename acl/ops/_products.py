"""Matrix products and convolutions."""

from dataclasses import replace

from acl.core import (
    ArgumentTypeError,
    InvalidArgumentError,
    integer,
)
from acl.fusion import Operation
from acl.graph import (
    F32,
    Node,
    Product,
    Slide,
    Tensor,
    apply,
    converted,
    floating,
    full,
    permuted,
    product,
    require_extents,
    reshaped,
    spread,
    tensor,
)
from acl.ops._geometry import Padding, Pair, window_of


@Operation
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """a @ b, with NumPy's rules for batches and vectors."""
    result = product(tensor("a", a), tensor("b", b))
    return result if a.shape[-1] else full(result.shape, 0, a.dtype)


@Operation
def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    """Convolves NHWC images with a weight of (out channels, height, width, in channels / groups)."""
    _require_images_and_weight(x, weight, 4)
    images, channels = x.shape[0], x.shape[3]
    filters, *taps, depth = weight.shape
    if (groups := integer("groups", groups)) < 1 or depth * groups != channels or filters % groups:
        raise InvalidArgumentError(
            f"with groups={groups}, the weight must be "
            f"(a multiple of groups, height, width, {channels} / groups)"
        )
    if depth == 1 and groups > 1:
        kernels = permuted(reshaped(weight, (filters, *taps)), (1, 2, 0))
        return depthwise_conv2d.define(x, kernels, bias, stride=stride, padding=padding, dilation=dilation)

    window, pads = window_of(x, taps, stride, padding, dilation)
    shape, k = (images, *window.result, filters), window.taps[0] * window.taps[1] * depth
    right = permuted(reshaped(weight, (groups, filters // groups, k)), (0, 2, 1))
    if not k or (groups == 1 and window.taps == window.stride == (1, 1) and pads == [(0, 0), (0, 0)]):
        return _plus(
            spread(matmul.define(x, reshaped(right, (k, filters))), shape) if k else full(shape, 0, x.dtype),
            bias,
        )
    left = permuted(reshaped(x, (*x.shape[:3], groups, depth)), (3, 0, 1, 2, 4))
    pixels = images * window.result[0] * window.result[1]
    require_extents(pixels, filters, k)
    product = Product(
        (groups, pixels, filters // groups), x.dtype, (left, right), window=replace(window, channels=depth)
    )
    return _plus(reshaped(permuted(product, (1, 0, 2)), shape), bias)


@Operation
def depthwise_conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
) -> Tensor:
    """Convolves each channel of NHWC images, with a weight of (height, width, channels * multiplier)."""
    _require_images_and_weight(x, weight, 3)
    *taps, filters = weight.shape
    if not x.shape[3] or filters % x.shape[3]:
        raise InvalidArgumentError(f"the weight must be (height, width, a multiple of {x.shape[3]})")
    repeated = spread(reshaped(x, (*x.shape, 1)), (*x.shape, filters // x.shape[3]))
    source = reshaped(repeated, (*x.shape[:3], filters))
    window, _ = window_of(source, taps, stride, padding, dilation)
    shape = (x.shape[0], *window.result, filters)
    return _plus(Slide(shape, x.dtype, (source, weight), kind="weighted", window=window), bias)


def _require_images_and_weight(x: Node, weight: Node, rank: int) -> None:
    if floating("x", x, 4).dtype is not floating("weight", weight, rank).dtype:
        raise ArgumentTypeError("x and weight must have one type; convert one with astype()")


def _plus(y: Node, bias: Node | None) -> Node:
    if bias is None:
        return y
    if floating("bias", bias).shape != y.shape[-1:] or bias.dtype not in (y.dtype, F32):
        raise InvalidArgumentError(f"bias must have the shape {y.shape[-1:]}, in {y.dtype} or float32")
    return converted(apply("add", y, bias), y.dtype)
