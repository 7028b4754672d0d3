"""ONNX's operators in terms of acl.ops. Importing a file of them adds it to the table."""

from acl.onnx._operators import (
    _attention,
    _elementwise,
    _images,
    _indexing,
    _normalization,
    _powers,
    _products,
    _quantized,
    _reductions,
    _resize,
    _shapes,
    _weights,
)
from acl.onnx._operators._attention import is_moderate
from acl.onnx._operators._registry import OPERATORS, Definition, Site, ints
from acl.onnx._operators._shapes import READ_ONLY_SHAPES
from acl.onnx._operators._weights import matrices_of

__all__ = ["OPERATORS", "Definition", "Site"]
