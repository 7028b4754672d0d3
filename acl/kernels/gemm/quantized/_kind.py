"""The families that multiply by quantised weights, and what trees may ask about a problem."""

from typing import Any

from acl.core import STEP_COLUMNS, round_up
from acl.kernels._family import Kind, by_name
from acl.kernels.decoding import code_width
from acl.kernels.gemm._problem import GemmProblem
from acl.kernels.gemm.quantized._blocked import QuantizedCpuFamily, QuantizedTiledFamily
from acl.kernels.gemm.quantized._family import weights_of
from acl.kernels.gemm.quantized._native import QuantizedNativeFamily
from acl.kernels.gemm.quantized.cpu_few import QuantizedCpuFewFamily
from acl.kernels.gemm.quantized.hopper import QuantizedHopperFamily
from acl.kernels.gemm.quantized.mma import QuantizedMmaFamily
from acl.kernels.gemm.quantized.stream import QuantizedStreamFamily


def _features(problem: GemmProblem) -> dict[str, Any]:
    usual, bits = problem.typical, code_width(weights_of(problem).format)
    depth = round_up(usual.k, STEP_COLUMNS)
    return {"rows": usual.batches * usual.m, "columns": usual.n, "depth": depth, "bits": bits}


QUANTIZED = Kind(
    "quantized",
    by_name(
        QuantizedTiledFamily(),
        QuantizedStreamFamily(),
        QuantizedNativeFamily(),
        QuantizedCpuFamily(),
        QuantizedCpuFewFamily(),
        QuantizedMmaFamily(),
        QuantizedHopperFamily(),
    ),
    _features,
)
