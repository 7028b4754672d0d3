"""Writes OpenCL C from method calls or templates. Text only. See docs/kernel-writer.md."""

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
