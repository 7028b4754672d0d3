"""Running ONNX models. See docs/models.md."""

from importlib import import_module
from typing import Any

from acl.onnx._comparison import compare_with_onnxruntime
from acl.onnx._compiled import ModelOperator
from acl.onnx._errors import ModelError, UnsupportedModelError
from acl.onnx._graph import ModelMetadata, ValueInfo
from acl.onnx._pictures import Picture
from acl.onnx._profile import KernelTime, Profile
from acl.onnx._reader import files_of
from acl.onnx._session import Session

__all__ = [
    "KernelTime",
    "ModelError",
    "ModelMetadata",
    "ModelOperator",
    "Picture",
    "Profile",
    "Session",
    "UnsupportedModelError",
    "ValueInfo",
]


def __getattr__(name: str) -> Any:
    """These are loaded when they are first used. `backend` imports all of the onnx package."""
    if name in ("backend", "provider"):
        return import_module(f"acl.onnx.{name}")
    raise AttributeError(f"module 'acl.onnx' has no attribute {name!r}")
