"""The families that multiply by quantised weights, and what trees may ask about a problem."""

from typing import Any

from acl.kernels._family import Kind, by_name
from acl.kernels.gemm._problem import GemmProblem
from acl.kernels.gemm.quantized._blocked import QuantizedCpuFamily, QuantizedTiledFamily
from acl.kernels.gemm.quantized._family import weights_of
from acl.kernels.gemm.quantized.cpu_few import QuantizedCpuFewFamily
from acl.kernels.gemm.quantized.hopper import QuantizedHopperFamily
from acl.kernels.gemm.quantized.mma import QuantizedMmaFamily
from acl.kernels.gemm.quantized.stream import QuantizedStreamFamily


def _features(problem: GemmProblem) -> dict[str, Any]:
    usual = problem.typical
    return {"m": usual.m, "n": usual.n, "k": usual.k, "bits": weights_of(problem).format.bits}


QUANTIZED = Kind(
    "quantized",
    by_name(
        QuantizedTiledFamily(),
        QuantizedStreamFamily(),
        QuantizedCpuFamily(),
        QuantizedCpuFewFamily(),
        QuantizedMmaFamily(),
        QuantizedHopperFamily(),
    ),
    _features,
)
