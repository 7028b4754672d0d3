"""Many rows on Hopper's tensor cores."""

from acl.kernels.gemm.quantized.hopper._family import QuantizedHopperConfig, QuantizedHopperFamily
