"""ONNX's operators in terms of acl.ops. Importing a file of them adds it to the table."""

from acl.onnx._operators import (  # noqa: F401
    _attention,
    _elementwise,
    _images,
    _indexing,
    _normalization,
    _powers,
    _products,
    _reductions,
    _resize,
    _shapes,
)
from acl.onnx._operators._registry import OPERATORS, Definition, Site

__all__ = ["OPERATORS", "Definition", "Site"]
