"""Small products that make their own left matrix, on NVIDIA's tensor cores."""

from acl.kernels.gemm.panel._family import PanelConfig, PanelFamily
