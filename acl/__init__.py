"""Fast matrix products on any OpenCL device. Start with `create_context`; see docs/python-api.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from acl import configs
from acl._factory import create_context
from acl.cl._compile import CompileContext
from acl.cl._context import ClContext, CpuContext
from acl.cl._drivers import Device, devices
from acl.cl._options import BuildOptions
from acl.cl._queue import ClQueue
from acl.cl._tensor import ClTensor
from acl.core._descriptor import TensorDescriptor
from acl.core._device import DeviceInfo
from acl.core._dtypes import DataType
from acl.core._enums import ActivationKind, ExecutionMode, Slot, Target, TuningMode
from acl.core._errors import (
    AclError,
    AclWarning,
    BuildError,
    DeviceError,
    InvalidArgumentError,
    InvalidStateError,
    InvalidTargetError,
    OutOfMemoryError,
    RangeError,
    Status,
    UnsupportedConfigError,
    UnsupportedTargetError,
)
from acl.core._objects import Allocator, IContext, IOperator, IQueue, ITensor, TensorPack
from acl.operators._activation import Activation
from acl.operators._gemm import Gemm, gemm
from acl.operators._operator import KernelInfo

if TYPE_CHECKING:
    from acl import fusion, onnx, ops, tuning, writer
    from acl.fusion import ClWorkloadRuntime, GpuWorkloadContext, GpuWorkloadSketch, constant, fuse
    from acl.operators._kernel_operator import KernelOperator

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
    "ClQueue",
    "ClTensor",
    "ClWorkloadRuntime",
    "CompileContext",
    "CpuContext",
    "DataType",
    "Device",
    "DeviceError",
    "DeviceInfo",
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
    "fuse",
    "fusion",
    "gemm",
    "onnx",
    "ops",
    "tuning",
    "writer",
]


def __getattr__(name: str) -> Any:
    """The parts that are imported when they are first used."""
    if name in ("fusion", "onnx", "ops", "tuning", "writer"):
        return import_module(f"acl.{name}")
    if name == "KernelOperator":
        return import_module("acl.operators._kernel_operator").KernelOperator
    if name in __all__:
        return getattr(import_module("acl.fusion"), name)
    raise AttributeError(f"module 'acl' has no attribute {name!r}")
