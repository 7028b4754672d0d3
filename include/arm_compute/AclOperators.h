/* Functions that configure an operator. */
#ifndef ACLCOMPUTE_OPERATORS_H
#define ACLCOMPUTE_OPERATORS_H

#include "arm_compute/AclDescriptors.h"
#include "arm_compute/AclTypes.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Pass this as `op` to make nothing, and learn whether the operator is supported: the answer is AclSuccess
 * or AclUnsupportedConfig. Malformed arguments still give AclInvalidArgument. */
#define ARM_COMPUTE_VALIDATE_OPERATOR_SUPPORT ((AclOperator *)(size_t)-1)

/* Configure dst = f(src), element by element, for float32, float16 or bfloat16. The source goes in slot
 * AclSrc and the destination, which may be the same tensor, in AclDst. A `dst` with no dimensions or no
 * elements stands for the source's shape and type, with any strides.
 *
 * Ownership: you destroy *op with AclDestroyOperator.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, a null pointer or a malformed descriptor;
 *            AclUnsupportedConfig for another type, for tensors that differ in shape or type, or for a
 *            destination whose elements share memory. */
AclStatus AclActivation(AclOperator *op, AclContext ctx, const AclTensorDescriptor *src,
                        const AclTensorDescriptor *dst, AclActivationDescriptor info);

#ifdef __cplusplus
}
#endif

#endif
