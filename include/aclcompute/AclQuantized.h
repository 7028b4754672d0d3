/* Quantised weights: read-only tensors of a few bits for each element, which kernels decode as they go.
 * arm_compute/Acl.h gives the rules that all functions share.
 *
 * They go in packs like any tensor, but cannot be mapped. AclGetTensorSize gives the bytes that they take,
 * and AclGetTensorDescriptor describes their decoded values. `attributes` is text as AclSketchOp takes it,
 * in which axis=0 runs along a row, and may be null.
 */
#ifndef ACLCOMPUTE_QUANTIZED_H
#define ACLCOMPUTE_QUANTIZED_H

#include "aclcompute/AclSketch.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Make weights from a tensor's bytes in a GGUF file. `desc` has its shape, in the file's order, and the
 * float type to decode to. `format` is q4_0, q4_1, q5_0, q5_1, q8_0, iq4_nl, q4_k, q5_k or q6_k.
 *
 * Ownership: you destroy *tensor with AclDestroyTensor. `data` is not needed after the call.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, a null pointer, a malformed descriptor or one with strides,
 *            an unknown format, a row that is not a whole number of blocks, or a wrong `size`. */
AclStatus AclCreateTensorFromGguf(AclTensor *tensor, AclContext ctx, const AclTensorDescriptor *desc,
                                  const char *format, const void *data, size_t size);

/* Make the weights (codes - zero_point) * scale. `codes` is int8 or uint8, with an element for each weight.
 * `zero_point` may be null. The attributes are `bits` (4 or 8), `block`, `axis` and `dtype`.
 *
 * Ownership: you destroy *tensor with AclDestroyTensor. The other tensors are not needed after the call.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, a null `tensor`, an unknown attribute, scales of the wrong
 *            shape or that are not finite, or a code or zero point outside its type. */
AclStatus AclCreateTensorFromCodes(AclTensor *tensor, AclTensor codes, AclTensor scale, AclTensor zero_point,
                                   const char *attributes);

/* Round float weights to one of GGUF's formats, or to int4, uint4, int8 or uint8. Those four take the
 * attributes `block` and `axis`. It waits for the work on `weights`.
 *
 * Ownership: you destroy *tensor with AclDestroyTensor. `weights` may be destroyed after the call.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, a null pointer, an unknown format or attribute, a row that
 *            is not a whole number of blocks, or weights that hold NaN or an infinity. */
AclStatus AclQuantizeTensor(AclTensor *tensor, AclTensor weights, const char *format, const char *attributes);

/* The same quantised weights with their dimensions reversed. A layer's weights are {k, n}, so its product
 * takes this as b.
 *
 * Ownership: you destroy *tensor with AclDestroyTensor. The two share their memory, which lasts as long as either.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a null `tensor`, a bad handle, or a tensor that is not quantised. */
AclStatus AclTransposeWeights(AclTensor *tensor, AclTensor weights);

/* AclGemm, for any b of the shape and format that this one has. desc->b is not read.
 *
 * Ownership: as for AclGemm. The operator does not hold `b`.
 * Threads:   safe.
 * Statuses:  as for AclGemm. */
AclStatus AclGemmWithWeights(AclOperator *op, AclContext ctx, const AclGemmDescriptor *desc, AclTensor b);

/* AclSketchInput, for any tensor of the shape and format that this one has. Operators read its decoded values.
 *
 * Ownership: nothing changes hands.
 * Threads:   not while another thread uses this sketch.
 * Statuses:  AclInvalidArgument for a null `id` or a bad handle. */
AclStatus AclSketchWeights(int32_t *id, AclSketch sketch, AclTensor weights);

#ifdef __cplusplus
}
#endif

#endif
