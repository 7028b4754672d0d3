"""Fast matrix products on any OpenCL device. Start with `create_context`; see docs/python-api.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from acl import configs
from acl._factory import create_context
from acl.core import (
    AclError,
    AclWarning,
    ActivationKind,
    Allocator,
    BuildError,
    DataType,
    DeviceError,
    DeviceInfo,
    Dim,
    ExecutionMode,
    IContext,
    InvalidArgumentError,
    InvalidStateError,
    InvalidTargetError,
    IOperator,
    IQueue,
    ITensor,
    OutOfMemoryError,
    QuantizedDescriptor,
    RangeError,
    Slot,
    Status,
    Target,
    TensorDescriptor,
    TensorPack,
    TuningMode,
    UnsupportedConfigError,
    UnsupportedTargetError,
)
from acl.operators import Activation, Gemm, KernelInfo, gemm
from acl.runtime import (
    BuildOptions,
    ClContext,
    ClEvent,
    ClQueue,
    ClTensor,
    CompileContext,
    CpuContext,
    Device,
    QuantizedTensor,
    devices,
)

if TYPE_CHECKING:
    from acl import export, fusion, llm, onnx, ops, tuning, writer
    from acl._quantize import quantize
    from acl.fusion import ClWorkloadRuntime, GpuWorkloadContext, GpuWorkloadSketch, constant, fuse
    from acl.operators import KernelOperator

__version__ = "0.1.0"

__all__ = [
    "AclError",
    "AclWarning",
    "Activation",
    "ActivationKind",
    "Allocator",
    "BuildError",
    "BuildOptions",
    "ClContext",
    "ClEvent",
    "ClQueue",
    "ClTensor",
    "ClWorkloadRuntime",
    "CompileContext",
    "CpuContext",
    "DataType",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "Dim",
    "ExecutionMode",
    "Gemm",
    "GpuWorkloadContext",
    "GpuWorkloadSketch",
    "IContext",
    "IOperator",
    "IQueue",
    "ITensor",
    "InvalidArgumentError",
    "InvalidStateError",
    "InvalidTargetError",
    "KernelInfo",
    "KernelOperator",
    "OutOfMemoryError",
    "QuantizedDescriptor",
    "QuantizedTensor",
    "RangeError",
    "Slot",
    "Status",
    "Target",
    "TensorDescriptor",
    "TensorPack",
    "TuningMode",
    "UnsupportedConfigError",
    "UnsupportedTargetError",
    "configs",
    "constant",
    "create_context",
    "devices",
    "export",
    "fuse",
    "fusion",
    "gemm",
    "llm",
    "onnx",
    "ops",
    "quantize",
    "tuning",
    "writer",
]


def __getattr__(name: str) -> Any:
    """The parts that are imported when they are first used."""
    if name in ("export", "fusion", "llm", "onnx", "ops", "tuning", "writer"):
        return import_module(f"acl.{name}")
    if name == "KernelOperator":
        return import_module("acl.operators._kernel_operator").KernelOperator
    if name == "quantize":
        return import_module("acl._quantize").quantize
    if name in __all__:
        return getattr(import_module("acl.fusion"), name)
    raise AttributeError(f"module 'acl' has no attribute {name!r}")
