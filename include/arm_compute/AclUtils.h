/* Questions about a tensor. */
#ifndef ACLCOMPUTE_UTILS_H
#define ACLCOMPUTE_UTILS_H

#include "arm_compute/AclTypes.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The bytes of the elements, whether or not the tensor has memory. Gaps and boffset do not count.
 *
 * Ownership: nothing changes hands.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a null `size` or a bad handle. */
AclStatus AclGetTensorSize(AclTensor tensor, uint64_t *size);

/* Overwrite every field of *desc. `shape` is null if ndims is 0, and `strides` if the tensor is dense.
 *
 * Ownership: `shape` and `strides` are new arrays that outlive the tensor. You free() each.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a null `desc` or a bad handle. */
AclStatus AclGetTensorDescriptor(AclTensor tensor, AclTensorDescriptor *desc);

#ifdef __cplusplus
}
#endif

#endif
