"""Quantised weights in memory: laying them out, and reading them in any kernel."""

from acl.kernels.decoding._decoder import code_width, decoder, field_bytes
from acl.kernels.decoding._pack import Codes, pack_weights
from acl.kernels.decoding._weights import Weights
