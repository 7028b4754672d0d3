/* ONNX models: load one, and compile it to an AclOperator for a shape or a range of each input.
 * arm_compute/Acl.h gives the rules that all functions share.
 *
 * A model's inputs have the slots from 0 up, in its own order, and its outputs follow. As everywhere here,
 * shapes list the fastest dimension first, so ONNX's (batch, 3, height, width) is {width, height, 3, batch}.
 */
#ifndef ACLCOMPUTE_MODEL_H
#define ACLCOMPUTE_MODEL_H

#include "aclcompute/AclExt.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct AclModel_ *AclModel;

typedef enum AclModelFlags {
    AclModelFloat16 = 0x1 /* convert a float32 model; its inputs and outputs keep their types */
} AclModelFlags;

/* Read and check an ONNX file. External data is read from the file's own folder only.
 *
 * Ownership: you destroy *model with AclDestroyModel. The files are not needed after the call.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, a null pointer, or a file that is missing, truncated or not
 *            ONNX; AclUnsupportedConfig if the onnx package is not installed, or for unsupported operators,
 *            all of which AclGetLastError lists; AclUnimplemented for `flags` that are not AclModelFlags. */
AclStatus AclLoadModel(AclModel *model, AclContext ctx, const char *path, uint64_t flags);

/* As AclLoadModel with AclModelFloat16, but `count` named nodes stay in float32. In a name, * is a wildcard.
 * If a value overflows float16, the call that waits for the result fails and names the node to give here.
 *
 * Ownership: as AclLoadModel.
 * Threads:   safe.
 * Statuses:  as AclLoadModel; AclInvalidArgument also for a name that no node has. */
AclStatus AclLoadModelKeepingFloat32(AclModel *model, AclContext ctx, const char *path,
                                     const char *const *nodes, size_t count);

/* An input of floats that is to take a camera's bytes: AclUInt8 of {bytes of a pixel, width, height, batch}.
 * The model gets (byte - mean) * scale, computed in its first kernel. A null string gives the default. */
typedef struct AclPicture {
    size_t struct_size;
    const char *input;    /* its name */
    const char *pixels;   /* the bytes in memory: "rgb" (default), "bgr", "rgba", "bgra", "argb", "abgr", "gray" */
    const char *channels; /* the model's: "rgb", "bgr" or "gray"; by default "rgb", or "gray" if it has one */
    const char *layout;   /* of the model's input, slowest first: "nchw" (default) or "nhwc" */
    float mean[3];        /* for each of the model's channels; a gray model uses the first */
    float scale[3];       /* likewise; ACL_PICTURE_INIT makes them 1 */
} AclPicture;

#define ACL_PICTURE_INIT {sizeof(AclPicture), NULL, NULL, NULL, NULL, {0, 0, 0}, {1, 1, 1}}

typedef struct AclModelOptions {
    size_t struct_size;
    uint64_t flags;                  /* bits of AclModelFlags */
    const char *const *keep_float32; /* as for AclLoadModelKeepingFloat32 */
    size_t keep_float32_count;
    const AclPicture *const *pictures;
    size_t picture_count;
} AclModelOptions;

#define ACL_MODEL_OPTIONS_INIT {sizeof(AclModelOptions), 0, NULL, 0, NULL, 0}

/* AclLoadModel with more options, which may be null.
 *
 * Ownership: as AclLoadModel.
 * Threads:   safe.
 * Statuses:  as AclLoadModelKeepingFloat32; AclInvalidArgument also for a badly sized struct, or a picture that
 *            is malformed, is given twice or does not suit its input. */
AclStatus AclLoadModelExt(AclModel *model, AclContext ctx, const char *path, const AclModelOptions *options);

/* The same, from the contents of an ONNX file. Such a model cannot have external data.
 *
 * Ownership: you destroy *model with AclDestroyModel. `data` is not needed after the call.
 * Threads:   safe.
 * Statuses:  as AclLoadModelExt; AclInvalidArgument also for a `size` of 2 GB or more. */
AclStatus AclLoadModelFromMemory(AclModel *model, AclContext ctx, const void *data, size_t size,
                                 const AclModelOptions *options);

/* Ownership: the operators that were compiled from it go on working. Its weights leave host memory, except
 *            those that a CPU device reads in place.
 * Threads:   not while another thread uses this model.
 * Statuses:  AclInvalidArgument for a bad handle. */
AclStatus AclDestroyModel(AclModel model);

typedef struct AclModelInfo {
    size_t struct_size;
    size_t input_count;
    size_t output_count;
} AclModelInfo;

#define ACL_MODEL_INFO_INIT {sizeof(AclModelInfo), 0, 0}

/* Ownership: nothing changes hands.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, or a null or badly sized `info`. */
AclStatus AclGetModelInfo(AclModel model, AclModelInfo *info);

typedef struct AclModelSlotInfo {
    size_t struct_size;
    const char *name;
    AclDataType data_type;
    int32_t ndims;    /* -1 if the model does not say */
    int32_t shape[6]; /* -1 for an extent that the model leaves open */
} AclModelSlotInfo;

#define ACL_MODEL_SLOT_INFO_INIT {sizeof(AclModelSlotInfo), NULL, AclDataTypeUnknown, 0, {0}}

/* Describe an input or an output as the model declares it. AclGetOutputDescriptor gives an output's shape in
 * a compiled operator.
 *
 * Ownership: the name is lent until AclDestroyModel.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, a slot out of range, or a null or badly sized `info`. */
AclStatus AclGetModelSlotInfo(AclModel model, int32_t slot_id, AclModelSlotInfo *info);

/* The slot of the input with this name, or else of the output.
 *
 * Ownership: nothing changes hands.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, a null pointer, or a name that the model lacks. */
AclStatus AclGetModelSlot(AclModel model, const char *name, int32_t *slot_id);

/* Compile the model for `count` named inputs. Those with no open extent may be left out. An open extent may
 * come from AclDeclareDim. A run takes a dense tensor in every slot, except that a picture has the strides
 * that it is given here, as for padded rows.
 * `op` may be ARM_COMPUTE_VALIDATE_OPERATOR_SUPPORT.
 *
 * Ownership: you destroy *op with AclDestroyOperator. The operators of one model share its weights.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, a null pointer or a malformed descriptor; also for a wrong,
 *            missing or repeated name, or a wrong type, shape or strides (AclUnsupportedConfig when
 *            validating); AclUnsupportedConfig if the contents of an input decide a shape. */
AclStatus AclCompileModel(AclOperator *op, AclModel model, const char *const *names,
                          const AclTensorDescriptor *inputs, size_t count);

#ifdef __cplusplus
}
#endif

#endif
