"""Several small kernels in one launch."""

from acl.kernels.chain._chain import chain_of, chain_state
from acl.kernels.chain._stage import can_be_stage, starts_early
