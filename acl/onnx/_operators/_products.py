"""Matrix products."""

import math
import re

from acl.core import InvalidArgumentError
from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._operators._registry import FLOAT, Flag, Site, operator
from acl.onnx._value import Value, apply, reduce


@operator("MatMul", FLOAT)
def matmul(a: Value, b: Value, /, *, site: Site) -> Value:
    if all(x.is_known and x.size <= 64 for x in (a, b)):  # it may decide a shape
        return apply("matmul", a, b)
    # Positions times frequencies, for rotary embeddings, need all their digits. There is no sum to speed up.
    dtype = site.dtype if a.shape[-1:] == (1,) else site.product_type(a, b)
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
    if not a.ndim or b.ndim != 2:
        raise InvalidArgumentError("B must be a matrix, and A a vector, a matrix or a batch of them")
    product = matmul(a.swap_last() if transA and a.ndim > 1 else a, b.swap_last() if transB else b, site=site)
    y = product if alpha == 1 else product * alpha
    if c is None or beta == 0:
        return y
    return (y + (c if beta == 1 else c * beta)).stored_as(product.dtype if c.fits_half else site.dtype)


def _irregular(node: ModelNode, graph: ModelGraph) -> str | None:
    terms = re.split(",|->", str(node.attributes["equation"]).replace(".", "").replace(" ", ""))
    return "a diagonal" if any(len(set(term)) < len(term) for term in terms) else None


def _labels(term: str, rank: int) -> list[str]:
    """One for each axis. Those that an ellipsis stands for are numbered from the right."""
    before, dots, after = term.partition("...")
    hidden = [str(place) for place in range(rank - len(before) - len(after))][::-1] if dots else []
    return [*before, *hidden, *after]


@operator("Einsum", FLOAT, check=_irregular, note="One or two operands, and no diagonals")
def einsum(a: Value, b: Value | None = None, /, *, site: Site, equation: str) -> Value:
    given, arrow, result = equation.replace(" ", "").partition("->")
    operands = [a] if b is None else [a, b]
    terms = [_labels(term, x.ndim) for term, x in zip(given.split(","), operands, strict=True)]
    every = [label for term in terms for label in term]
    if not arrow:
        result = "..." + "".join(sorted(each for each in every if every.count(each) == 1 and each.isalpha()))
    wanted = _labels(result, len(result.replace(".", "")) + len({*filter(str.isdigit, every)}))

    def arranged(place: int, *groups: list[str]) -> Value:
        """With an axis for each group of labels, and summed over the labels in none."""
        x, term = operands[place], terms[place]
        extents = dict(zip(term, x.shape, strict=True))
        order = [term.index(label) for group in groups for label in group if label in term]
        if summed := [axis for axis in range(x.ndim) if axis not in order]:
            x = reduce("sum", x.stored_as("float32"), summed)
        shape = [math.prod(extents.get(label, 1) for label in group) for group in groups]
        return x.transpose(order + summed).reshape(shape)

    if b is None:
        return arranged(0, *([label] for label in wanted))
    left, right = terms
    batch = [[label] for label in wanted if label in left and label in right]
    rows, columns = ([label for label in wanted if label not in other] for other in (right, left))
    shared = [label for label in left if label in right and label not in wanted]
    # Where one operand broadcasts along a label, the other is summed along it alone.
    inner = [x for x in shared if (a.shape[left.index(x)] == 1) == (b.shape[right.index(x)] == 1)]
    y = matmul(arranged(0, *batch, rows, inner), arranged(1, *batch, inner, columns), site=site)
    extents = [a.shape[left.index(label)] for label in rows] + [
        b.shape[right.index(label)] for label in columns
    ]
    order = [label for (label,) in batch] + rows + columns
    return y.reshape((*y.shape[:-2], *extents)).transpose([order.index(label) for label in wanted])
