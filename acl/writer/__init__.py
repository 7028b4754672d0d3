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

_HOMES = {
    "_kernel": ("Kernel", "KernelArgument"),
    "_kernel_writer": ("KernelWriter",),
    "_operations": ("BinaryOp", "TernaryOp", "UnaryOp"),
    "_tags": ("expand",),
    "_tensors": ("AddressMode", "SamplerFormat", "TensorArgument", "TensorSampler"),
    "_tiles": ("Tile",),
}


def __getattr__(name: str) -> Any:
    """Imported at first use, since acl's own kernels need only this package's private parts."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
