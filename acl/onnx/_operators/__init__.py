"""ONNX's operators in terms of acl.ops. Importing a file of them adds it to the table."""

from acl.onnx._operators import (
    _attention,
    _control,
    _counted,
    _elementwise,
    _images,
    _indexing,
    _integers,
    _microsoft,
    _microsoft_attention,
    _normalization,
    _parts,
    _pools,
    _powers,
    _products,
    _quantized,
    _quantizing,
    _random,
    _recurrent,
    _reductions,
    _resize,
    _sampling,
    _scatters,
    _shapes,
    _signals,
    _weights,
)
from acl.onnx._operators._attention import is_moderate
from acl.onnx._operators._registry import OPERATORS, Definition, Rewriter, Site, ints
from acl.onnx._operators._shapes import READ_ONLY_SHAPES
from acl.onnx._operators._weights import matrices_of

__all__ = ["OPERATORS", "Definition", "Site"]
