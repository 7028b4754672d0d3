"""Products in which a sub-group shares the left matrix through its registers."""

from acl.kernels.gemm.sub_group._family import SubGroupConfig, SubGroupFamily, sub_group_objections
