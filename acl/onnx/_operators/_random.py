"""Random numbers. A node's seed and a count of the session's launches make the seed of each draw."""

import secrets
from collections.abc import Callable

import numpy as np

from acl.onnx._graph import DRAWS, ModelNode
from acl.onnx._operators._registry import FLOAT, Extents, Ints, Rewriter, ints, operator, rewrite
from acl.onnx._tensors import type_name
from acl.onnx._value import Value, apply, each, reduce


def _type_or(otherwise: str | int) -> Callable[[ModelNode], str | int]:
    return lambda node: type_name(node.attributes["dtype"]) if "dtype" in node.attributes else otherwise


def _drawn(site: Rewriter, name: str, shape: str, seed: float | None, scale: float, shift: float) -> str:
    key = secrets.randbits(63) if seed is None else int(np.float32(seed).view(np.uint32)) << 31
    return site.add("acl.Draw", DRAWS, shape, name=name, key=key, scale=scale, shift=shift)


@operator("acl.Draw", result="float32")
def draw(count: Value, shape: Extents, /, *, name: str, key: int, scale: float, shift: float) -> Value:
    return apply(name, count + key, ints(shape)) * scale + shift


@rewrite("RandomNormal", result=_type_or("float32"))
def normal(
    *,
    site: Rewriter,
    shape: Ints,
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> str:
    extents = site.graph.add_constant(np.array(shape, np.int64))
    return site.add("Cast", _drawn(site, "random_normal", extents, seed, scale, mean), to=dtype)


@rewrite("RandomUniform", result=_type_or("float32"))
def uniform(
    *,
    site: Rewriter,
    shape: Ints,
    dtype: int = 1,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
) -> str:
    extents = site.graph.add_constant(np.array(shape, np.int64))
    return site.add("Cast", _drawn(site, "random_uniform", extents, seed, high - low, low), to=dtype)


def _like(site: Rewriter, numbers: str, x: str, dtype: int | None) -> str:
    return site.add("CastLike", numbers, x) if dtype is None else site.add("Cast", numbers, to=dtype)


@rewrite("RandomNormalLike", result=_type_or(0))
def normal_like(
    x: str,
    /,
    *,
    site: Rewriter,
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> str:
    return _like(site, _drawn(site, "random_normal", site.add("Shape", x), seed, scale, mean), x, dtype)


@rewrite("RandomUniformLike", result=_type_or(0))
def uniform_like(
    x: str,
    /,
    *,
    site: Rewriter,
    dtype: int | None = None,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
) -> str:
    return _like(site, _drawn(site, "random_uniform", site.add("Shape", x), seed, high - low, low), x, dtype)


@rewrite("Multinomial", FLOAT, result=_type_or("int32"))
def multinomial(
    x: str, /, *, site: Rewriter, dtype: int = 6, sample_size: int = 1, seed: float | None = None
) -> str:
    shape = site.add(
        "Concat", site.add("Shape", x, end=1), site.graph.add_constant(np.array([sample_size])), axis=0
    )
    return site.add(
        "Cast", site.add("acl.Pick", x, _drawn(site, "random_uniform", shape, seed, 1.0, 0.0)), to=dtype
    )


@operator("acl.Pick", FLOAT, result="int64", wide=True)
def pick(logits: Value, fractions: Value, /) -> Value:
    """The classes in whose shares of the probability the fractions lie."""
    (batch, classes), count = logits.shape, fractions.shape[1]
    ends = apply("cumsum", apply("softmax", logits)).reshape((batch, 1, classes))
    passed = each("less_equal", ends, fractions.reshape((batch, count, 1)) * ends.cut(2, slice(-1, None)))
    return each("minimum", reduce("sum", passed, [2]), classes - 1).reshape((batch, count))
