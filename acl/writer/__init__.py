"""Writes OpenCL C from method calls or templates. Text only. See docs/kernel-writer.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from acl.writer._kernel import Kernel, KernelArgument
    from acl.writer._kernel_writer import KernelWriter
    from acl.writer._operations import BinaryOp, TernaryOp, UnaryOp
    from acl.writer._tags import expand
    from acl.writer._tensors import AddressMode, SamplerFormat, TensorArgument, TensorSampler
    from acl.writer._tiles import Tile

__all__ = [
    "AddressMode",
    "BinaryOp",
    "Kernel",
    "KernelArgument",
    "KernelWriter",
    "SamplerFormat",
    "TensorArgument",
    "TensorSampler",
    "TernaryOp",
    "Tile",
    "UnaryOp",
    "expand",
]


def __getattr__(name: str) -> Any:
    """Imported at first use, since acl's own kernels need only this package's private parts."""
    if name in __all__:
        for module in ("_kernel", "_kernel_writer", "_operations", "_tags", "_tensors", "_tiles"):
            found = getattr(import_module(f"{__name__}.{module}"), name, None)
            if found is not None and found.__module__ == f"{__name__}.{module}":
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
