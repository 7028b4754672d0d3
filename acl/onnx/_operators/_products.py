"""Matrix products."""

from acl.core._errors import InvalidArgumentError
from acl.onnx._operators._registry import FLOAT, Flag, Site, operator
from acl.onnx._value import Value, apply


@operator("MatMul", FLOAT)
def matmul(a: Value, b: Value, /, *, site: Site) -> Value:
    dtype = site.product_type(a, b)
    return apply("matmul", a.operand(dtype), b.operand(dtype))


@operator("Gemm", FLOAT)
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    /,
    *,
    site: Site,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: Flag = 0,
    transB: Flag = 0,
) -> Value:
    if min(a.ndim, b.ndim) < 2:
        raise InvalidArgumentError("A and B must be matrices")
    product = matmul(a.swap_last() if transA else a, b.swap_last() if transB else b, site=site)
    y = product if alpha == 1 else product * alpha
    if c is None or beta == 0:
        return y
    return (y + (c if beta == 1 else c * beta)).stored_as(product.dtype if c.fits_half else site.dtype)
