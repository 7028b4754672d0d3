"""Dynamic fusion: graphs of operators, compiled to few kernels. See docs/fusion.md."""

from acl.fusion._explain import Explanation, KernelReport
from acl.fusion._fuse import CompiledFunction, FusedFunction, constant, fuse
from acl.fusion._operation import Operation
from acl.fusion._retrace import Retracer
from acl.fusion._runtime import AuxiliaryTensor, ClWorkloadRuntime, sketch_program
from acl.fusion._sketch import GpuWorkloadSketch
from acl.fusion._workload import GpuWorkloadContext, MemoryType, TensorInfo

__all__ = [
    "AuxiliaryTensor",
    "ClWorkloadRuntime",
    "CompiledFunction",
    "Explanation",
    "FusedFunction",
    "GpuWorkloadContext",
    "GpuWorkloadSketch",
    "KernelReport",
    "MemoryType",
    "Operation",
    "TensorInfo",
    "constant",
    "fuse",
]
