"""Seeded quantised weights, each with its decoded values from code that is not ours."""

import gguf
import numpy as np

import acl
from acl.core._formats import GGUF_FORMATS

_HALVES = {"q4_1": (0, 2), "q5_1": (0, 2), "q4_k": (0, 2), "q5_k": (0, 2), "q6_k": (208,)}
LINEAR = {
    "uint4-32": (np.uint8, 4, 32, "float16"),
    "int4-16": (np.int8, 4, 16, "float32"),
    "uint8-128": (np.uint8, 8, 128, "bfloat16"),
    "int8-row": (np.int8, 8, None, "float32"),
}
FORMATS = [*GGUF_FORMATS, *LINEAR]


def gguf_blocks(name, shape, seed=0):
    """Random bytes with finite scales, and what the gguf package makes of them."""
    kind, rng = gguf.GGMLQuantizationType[name.upper()], np.random.default_rng(seed)
    block, size = gguf.GGML_QUANT_SIZES[kind]
    raw = rng.integers(0, 256, (*shape[:-1], shape[-1] // block, size), np.uint8)
    for at in _HALVES.get(name, (0,)):
        raw[..., at : at + 2] = (rng.standard_normal((*raw.shape[:-1], 1)) / size / 8).astype("f2").view("u1")
    raw = raw.reshape(*shape[:-1], -1)
    return raw, gguf.quants.dequantize(raw, kind)


def linear_codes(name, shape, seed=0):
    """The arguments of from_codes, and the values that they stand for."""
    (dtype, bits, block, scale_type), rng = LINEAR[name], np.random.default_rng(seed)
    least = -(1 << bits - 1) if dtype is np.int8 else 0
    count = (shape[0], -(-shape[1] // (block or shape[1])))
    codes, zero = (rng.integers(least, least + (1 << bits), each, dtype) for each in (shape, count))
    scale = (rng.standard_normal(count) / (1 << bits)).astype(acl.DataType(scale_type).numpy)
    scales, zeros = (np.repeat(x.astype("f4"), block or shape[1], 1)[:, : shape[1]] for x in (scale, zero))
    fields = (scale, zero) if block else (scale[:, 0], zero[:, 0])
    return (codes, *fields, bits, block), (codes - zeros) * scales


def weights(ctx, name, shape, seed=0):
    """A QuantizedTensor of float32, and its values."""
    if name in LINEAR:
        arguments, values = linear_codes(name, shape, seed)
        return acl.QuantizedTensor.from_codes(ctx, *arguments, dtype="float32"), values
    raw, values = gguf_blocks(name, shape, seed)
    return acl.QuantizedTensor.from_gguf(ctx, raw, name, shape), values
