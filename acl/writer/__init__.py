"""Writes OpenCL C from method calls or templates. Text only. See docs/kernel-writer.md."""

from acl.codegen import (
    AddressMode,
    BinaryOp,
    Kernel,
    KernelArgument,
    KernelWriter,
    SamplerFormat,
    TensorArgument,
    TensorSampler,
    TernaryOp,
    Tile,
    UnaryOp,
    expand,
)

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
