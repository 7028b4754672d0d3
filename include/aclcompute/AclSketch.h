/* Sketches: a graph of operators, compiled to one AclOperator of few kernels.
 * arm_compute/Acl.h gives the rules that all functions share.
 *
 * Each value in a sketch has an id, which is never 0. That of an input or an output is positive, and is its
 * slot in the pack of a run. Any other is negative, and has no tensor of yours behind it.
 * A call that fails leaves the sketch as it was.
 */
#ifndef ACLCOMPUTE_SKETCH_H
#define ACLCOMPUTE_SKETCH_H

#include "aclcompute/AclExt.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct AclSketch_ *AclSketch;

/* Ownership: you destroy *sketch with AclDestroySketch. It holds no device memory.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a null `sketch` or a bad handle. */
AclStatus AclCreateSketch(AclSketch *sketch, AclContext ctx);

/* Ownership: the operators that were compiled from it go on working.
 * Threads:   not while another thread uses this sketch.
 * Statuses:  AclInvalidArgument for a bad handle. */
AclStatus AclDestroySketch(AclSketch sketch);

typedef enum AclSketchInputFlags {
    /* Work that depends only on such inputs, as the packing of weights does, is done at the first run.
     * It is done again for another tensor, or one that was since mapped or written by an operator. Do not
     * change such a tensor in any other way, as through imported memory or its cl_mem. */
    AclSketchConstant = 0x1
} AclSketchInputFlags;

/* Add a tensor that each run is given. boffset is not part of the sketch: a run takes it from its tensor.
 *
 * Ownership: nothing changes hands.
 * Threads:   not while another thread uses this sketch.
 * Statuses:  AclInvalidArgument for a bad handle, a null pointer or a malformed descriptor;
 *            AclUnimplemented for `flags` that are not bits of AclSketchInputFlags. */
AclStatus AclSketchInput(int32_t *id, AclSketch sketch, const AclTensorDescriptor *desc, uint64_t flags);

/* Add a real number, as an operand. It takes the type of a floating tensor beside it, or else float32.
 *
 * Ownership: nothing changes hands.
 * Threads:   not while another thread uses this sketch.
 * Statuses:  AclInvalidArgument for a null `id` or a bad handle. */
AclStatus AclSketchReal(int32_t *id, AclSketch sketch, double number);

/* Add an integer, as an operand. It takes the type of the tensor beside it.
 *
 * Ownership: nothing changes hands.
 * Threads:   not while another thread uses this sketch.
 * Statuses:  AclInvalidArgument for a null `id` or a bad handle. */
AclStatus AclSketchInteger(int32_t *id, AclSketch sketch, int64_t number);

/* Add the operator of this name in acl.ops, such as "matmul", "gelu" or "conv2d". With a null `id`, only
 * check that it could be added.
 *
 * `inputs` are its first arguments, in order; 0 leaves out an optional one. Those of "concat" are its
 * tensors. `attributes` gives the others by name, as in "stride={2, 1}, padding=same", and may be null. A
 * value is a number, true, false, a word, or a list in braces of numbers or of lists of numbers.
 *
 * As in a descriptor, dimension 0 varies fastest: axis=0 runs along a row, axis=-1 is the slowest, and
 * a list with an entry for each dimension starts with the fastest. So images are {C, W, H, N}, and the pairs
 * of a window are {x, y}. An attribute that is left out has the effect that it has in Python.
 * `shape` and `size` may hold numbers from AclDeclareDim.
 *
 * Ownership: nothing changes hands.
 * Threads:   not while another thread uses this sketch.
 * Statuses:  AclInvalidArgument for a bad handle, a null pointer, an unknown name or id, more than 65536
 *            inputs, attributes that are malformed or over 4096 bytes, or shapes, types or attributes that
 *            the operator does not take; AclUnsupportedConfig for sizes past the operator's limits. */
AclStatus AclSketchOp(int32_t *id, AclSketch sketch, const char *name, const int32_t *inputs,
                      size_t input_count, const char *attributes);

/* Have each run store `value` in a tensor. `desc` gives its strides, and is null for a dense one. The value
 * may still be used by later operators; the new id may not.
 *
 * Ownership: nothing changes hands.
 * Threads:   not while another thread uses this sketch.
 * Statuses:  AclInvalidArgument for a bad handle, a null `id`, a value that is no tensor,
 *            or a descriptor that is malformed or of another shape or type. */
AclStatus AclSketchOutput(int32_t *id, AclSketch sketch, int32_t value, const AclTensorDescriptor *desc);

/* Overwrite a block of `target` with `value`, which has as many dimensions. `starts` has the block's first
 * position in each. Later operators see the new contents. If `target` is an input, each run writes your
 * tensor.
 *
 * Ownership: nothing changes hands.
 * Threads:   not while another thread uses this sketch.
 * Statuses:  AclInvalidArgument for a bad handle, a null `starts`, an id that is no tensor, a target that is
 *            constant or an output, or a block that does not lie within it. */
AclStatus AclSketchWrite(AclSketch sketch, int32_t target, const int32_t *starts, int32_t value);

/* The same, at the `positions` along one axis, which are an integer tensor. `value` broadcasts to the shape
 * that "gather" would give. Of equal positions, the last wins. One that is out of range writes nothing, and
 * the call that waits for the run fails.
 *
 * Ownership: nothing changes hands.
 * Threads:   not while another thread uses this sketch.
 * Statuses:  as AclSketchWrite; AclUnsupportedConfig for more than 65536 positions. */
AclStatus AclSketchScatter(AclSketch sketch, int32_t target, int32_t axis, int32_t positions, int32_t value);

/* The shape and type of an input, an output or an operator's result.
 *
 * Ownership: as for AclGetTensorDescriptor, you free() `shape` and `strides`.
 * Threads:   not while another thread uses this sketch.
 * Statuses:  AclInvalidArgument for a bad handle, a null `desc`, or a value that is no tensor. */
AclStatus AclGetSketchDescriptor(AclSketch sketch, int32_t id, AclTensorDescriptor *desc);

/* Group the sketch as it is now into kernels, and compile them. `op` may be
 * ARM_COMPUTE_VALIDATE_OPERATOR_SUPPORT. A run needs each output, and each input that one depends on.
 *
 * Ownership: you destroy *op with AclDestroyOperator. The sketch stays yours, to extend or destroy.
 * Threads:   not while another thread uses this sketch.
 * Statuses:  AclInvalidArgument for a null `op`, a bad handle, or a sketch with no output or write
 *            (AclUnsupportedConfig when validating); AclInvalidObjectState if its context was destroyed. */
AclStatus AclCompileSketch(AclOperator *op, AclSketch sketch);

#ifdef __cplusplus
}
#endif

#endif
