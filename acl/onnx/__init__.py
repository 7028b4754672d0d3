"""Running ONNX models. See docs/models.md."""

from acl.onnx._errors import ModelError, UnsupportedModelError
from acl.onnx._graph import ValueInfo
from acl.onnx._session import Session

__all__ = ["ModelError", "Session", "UnsupportedModelError", "ValueInfo"]
