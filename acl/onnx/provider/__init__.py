"""acl as a plug-in execution provider of onnxruntime. See docs/provider.md.

bindings/provider is the library that onnxruntime loads. It calls a `Provider` for each session.
"""

from acl.onnx.provider._library import get_ep_name, get_ep_names, get_library_path
from acl.onnx.provider._provider import Provider

__all__ = ["get_ep_name", "get_ep_names", "get_library_path"]
