/* What libaclcompute adds to Arm Compute Library's interface: errors, the log, devices, events, imports
 * and GEMM.
 * arm_compute/Acl.h gives the rules that all functions share.
 *
 * Each struct here begins with its size, so that a later release can add fields at the end. Start from its
 * ..._INIT macro, or zero it and set struct_size to its sizeof. Then:
 *
 *  - A library newer than your program takes the fields that you lack as 0, which means "as before", and
 *    writes no more than struct_size bytes.
 *  - A library older than your program gives AclUnimplemented if an input field or flag that it does not
 *    know is not 0, and sets the output fields that it does not know to 0.
 *  - A struct_size that is 0, above 4096 or no multiple of 8 gives AclInvalidArgument.
 */
#ifndef ACLCOMPUTE_EXT_H
#define ACLCOMPUTE_EXT_H

#include "arm_compute/Acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

/* Why this thread's latest failed call failed, in UTF-8; "" if none has. A success leaves it as it is.
 *
 * Ownership: lent until this thread's next failed call, or its end.
 * Threads:   safe. Each thread has its own text.
 * Statuses:  none. It works even if the runtime cannot start, and then says why. */
const char *AclGetLastError(void);

/* A status's name, such as "AclInvalidArgument"; "AclUnknownStatus" for a number that has none.
 *
 * Ownership: the result is static.
 * Threads:   safe.
 * Statuses:  none. It works even if the runtime cannot start. */
const char *AclGetStatusName(AclStatus status);

/* ---- The log ---- */

typedef enum AclLogLevel {
    AclLogDebug = 10,
    AclLogInfo = 20,
    AclLogWarning = 30,
    AclLogError = 40
} AclLogLevel;

/* Given one message in UTF-8, which lasts until the call returns. Any thread may make the call, but only one
 * at a time. It may not call a function that returns a status. */
typedef void (*AclLogCallback)(void *user_data, AclLogLevel level, const char *message);

/* Send the whole process's messages of `level` and above to `callback`, in place of any earlier one. Warnings
 * then go there and not to stderr. With a null `callback`, they go to stderr again.
 *
 * Ownership: `user_data` stays yours. Once this returns, the earlier callback is neither running nor called.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for an unknown level, unless `callback` is null. */
AclStatus AclSetLogCallback(AclLogCallback callback, void *user_data, AclLogLevel level);

/* ---- Devices ---- */

typedef enum AclDeviceFlags {
    AclDeviceIsCpu = 0x1
} AclDeviceFlags;

typedef struct AclDeviceInfo {
    size_t struct_size;
    const char *name;
    const char *vendor;
    const char *platform;
    const char *driver;
    const char *ip_target; /* its name in heuristics files, such as "sm90" */
    uint64_t flags;        /* bits of AclDeviceFlags */
    uint64_t compute_units;
    uint64_t global_memory;  /* bytes */
    uint64_t max_allocation; /* bytes in one tensor */
} AclDeviceInfo;

#define ACL_DEVICE_INFO_INIT {sizeof(AclDeviceInfo), NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0}

/* The number of devices that the installed drivers list, whether they work or not. It may be 0.
 *
 * Ownership: nothing changes hands.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a null `count`. */
AclStatus AclGetDeviceCount(size_t *count);

/* Describe a device. The order is that of `acl devices`.
 *
 * Ownership: the strings last as long as the process.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for an index out of range, or a null or badly sized `info`. */
AclStatus AclGetDeviceInfo(size_t index, AclDeviceInfo *info);

/* Describe the device of a context, with the ip_target and compute units that the context uses.
 *
 * Ownership: the strings last as long as the process.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, or a null or badly sized `info`. */
AclStatus AclGetContextDeviceInfo(AclContext ctx, AclDeviceInfo *info);

/* A null or empty string gives the default. */
typedef struct AclContextOptionsExt {
    size_t struct_size;
    const char *device;    /* an index such as "1", "gpu", "cpu", or part of a name; overrides ACL_DEVICE */
    const char *ip_target; /* the name to look for in kernel_config_file, in place of the device's own */
    const char *cache_dir; /* where compiled programs are kept; overrides ACL_CACHE_DIR */
    const void *heuristics; /* the contents of an .mlgo file, in place of kernel_config_file; may be null */
    size_t heuristics_size; /* in bytes */
} AclContextOptionsExt;

#define ACL_CONTEXT_OPTIONS_EXT_INIT {sizeof(AclContextOptionsExt), NULL, NULL, NULL, NULL, 0}

/* AclCreateContext with more options. Both sets may be null.
 *
 * Ownership: you destroy *ctx with AclDestroyContext.
 * Threads:   safe.
 * Statuses:  as for AclCreateContext; AclInvalidArgument also for a badly sized `more`, a `device` that
 *            matches none, or both `heuristics` and kernel_config_file. */
AclStatus AclCreateContextExt(AclContext *ctx, AclTarget target, const AclContextOptions *options,
                              const AclContextOptionsExt *more);

/* ---- Queues and events ---- */

/* Make the device start on the queued work, without waiting for it. A driver may otherwise hold it back.
 *
 * Ownership: nothing changes hands.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle. */
AclStatus AclQueueFlush(AclQueue queue);

typedef struct AclEvent_ *AclEvent;

/* Flush the queue, and make an event for the end of the work that is in it now.
 *
 * Ownership: you destroy *event with AclDestroyEvent. It may outlive the queue.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle or a null `event`; AclInvalidObjectState if the context was
 *            destroyed. */
AclStatus AclCreateEvent(AclEvent *event, AclQueue queue);

/* Wait for that work, and not for any that was queued later. Imported memory then holds its results.
 *
 * Ownership: nothing changes hands.
 * Threads:   safe.
 * Statuses:  as AclQueueFinish. */
AclStatus AclWaitForEvent(AclEvent event);

/* Whether AclWaitForEvent would return at once. Only that call reports a kernel's fault.
 *
 * Ownership: nothing changes hands.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle or a null `done`. */
AclStatus AclIsEventDone(AclEvent event, bool *done);

/* Ownership: the handle ends. The work still completes, and is not waited for.
 * Threads:   not while another thread uses this event.
 * Statuses:  AclInvalidArgument for a bad handle. */
AclStatus AclDestroyEvent(AclEvent event);

/* ---- Tensors ---- */

/* Element types that upstream lacks, which models need. Use the macros wherever an AclDataType goes. */
typedef enum AclDataTypeExt {
    AclExtInt64 = 13,
    AclExtUInt64 = 14,
    AclExtBool = 15 /* one byte, 0 or 1 */
} AclDataTypeExt;

#define ACL_INT64 ((AclDataType)AclExtInt64)
#define ACL_UINT64 ((AclDataType)AclExtUInt64)
#define ACL_BOOL ((AclDataType)AclExtBool)

struct _cl_mem; /* a cl_mem is a pointer to this */

/* Make a tensor over a buffer of the context's cl_context, with element 0 desc->boffset bytes in. Your own
 * commands on the buffer must be finished, or be in the OpenCL queue on which the tensor is used.
 *
 * Ownership: you destroy *tensor with AclDestroyTensor. The buffer is retained until the tensor and the
 *            packs that hold it are destroyed; your reference stays yours.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle; AclInvalidTarget on AclCpu; AclInvalidArgument for a null
 *            pointer, a malformed descriptor, an image, or a buffer too small or of another cl_context. */
AclStatus AclCreateTensorFromClMem(AclTensor *tensor, AclContext ctx, const AclTensorDescriptor *desc,
                                   struct _cl_mem *buffer);

/* Make a tensor over a Linux dma-buf, such as a camera's frame, with element 0 desc->boffset bytes in. A memfd
 * serves too. The tensor is read-only if `fd` is, or is sealed against writes. A driver that cannot import it
 * gets a copy in each run. Leave the memory alone between a run and the wait for it.
 *
 * Ownership: you destroy *tensor with AclDestroyTensor. `fd` stays yours, and may be closed at once.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, a null pointer, a malformed descriptor, or an `fd` that is
 *            not open, cannot be mapped or is too small. */
AclStatus AclCreateTensorFromDmaBuf(AclTensor *tensor, AclContext ctx, const AclTensorDescriptor *desc, int fd);

/* The bytes from the start of the tensor's memory to the end of its last element, with boffset and gaps:
 * what AclMapTensor lends and AclTensorImport needs. It is 0 for a tensor with no elements.
 *
 * Ownership: nothing changes hands.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a null `size` or a bad handle. */
AclStatus AclGetTensorMemorySize(AclTensor tensor, uint64_t *size);

/* Declare a size that each run takes from its tensors, from `min` to `max`. *extent is a negative number to
 * put in the `shape` of the descriptors that configure a GEMM, an activation, a sketch or a model. One
 * operator then serves every such size. Equal names and bounds give one number, in every context.
 *
 * Ownership: the number lasts as long as the process.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a null pointer, an empty name, or unless 0 <= min <= max;
 *            AclUnsupportedConfig past 1048576 different ones. */
AclStatus AclDeclareDim(int32_t *extent, const char *name, int32_t min, int32_t max);

/* ---- Any operator ---- */

typedef struct AclOperatorInfo {
    size_t struct_size;
    size_t kernel_count;    /* launches in one run on fully aligned tensors */
    uint64_t scratch_bytes; /* memory that a run needs beside its tensors */
} AclOperatorInfo;

#define ACL_OPERATOR_INFO_INIT {sizeof(AclOperatorInfo), 0, 0}

/* Ownership: nothing changes hands.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, or a null or badly sized `info`. */
AclStatus AclGetOperatorInfo(AclOperator op, AclOperatorInfo *info);

typedef struct AclKernelInfo {
    size_t struct_size;
    const char *name;
    const char *source; /* OpenCL C */
    uint64_t work_groups;
    uint64_t work_group_size;
} AclKernelInfo;

#define ACL_KERNEL_INFO_INIT {sizeof(AclKernelInfo), NULL, NULL, 0, 0}

/* Describe one of an operator's launches, which are numbered in the order that they run.
 *
 * Ownership: the strings are lent until AclDestroyOperator.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, an index out of range, or a null or badly sized `info`. */
AclStatus AclGetKernelInfo(AclOperator op, size_t index, AclKernelInfo *info);

/* The descriptor of the tensor that an operator writes in a slot, such as AclDst. An extent that depends on
 * AclDeclareDim is negative.
 *
 * Ownership: as for AclGetTensorDescriptor, you free() `shape` and `strides`.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, a null `desc`, or a slot that is not an output. */
AclStatus AclGetOutputDescriptor(AclOperator op, int32_t slot_id, AclTensorDescriptor *desc);

/* The same for a run on the inputs that `tensors` holds now, so with no negative extent.
 *
 * Ownership: as for AclGetTensorDescriptor, you free() `shape` and `strides`.
 * Threads:   not while another thread changes the pack.
 * Statuses:  as AclGetOutputDescriptor; AclInvalidArgument also for an input that is missing, is not as
 *            configured, or has a size outside its bounds. */
AclStatus AclGetOutputDescriptorFor(AclOperator op, AclTensorPack tensors, int32_t slot_id,
                                    AclTensorDescriptor *desc);

/* ---- GEMM ---- */

typedef enum AclGemmSlot {
    AclGemmSlotA = 0,
    AclGemmSlotB = 1,
    AclGemmSlotC = 2,
    AclGemmSlotBias = 3,
    AclGemmSlotDst = 30
} AclGemmSlot;

typedef enum AclGemmFlags {
    /* Read and pack b once: at AclPrepareGemm, or else at the first run. After that a pack may leave b out,
     * and holding another tensor there is an error. */
    AclGemmConstantRhs = 0x1
} AclGemmFlags;

/* dst = activation(alpha * a b + beta * c + bias), in float32, float16 or bfloat16, summed in float32.
 *
 * Shapes list the fastest dimension first: a is {k, m, batches...}, b is {n, k, batches...} and dst is
 * {n, m, batches...}. Batches, c and bias broadcast as in NumPy, so a bias for each column is {n}. Strides
 * express a transposed or padded matrix. boffset is not part of the configuration: each run takes it from
 * its tensors. */
typedef struct AclGemmDescriptor {
    size_t struct_size;
    const AclTensorDescriptor *a;
    const AclTensorDescriptor *b;
    const AclTensorDescriptor *c;    /* may be null, and then beta must be 0 or 1 */
    const AclTensorDescriptor *bias; /* of a's type or float32; may be null */
    const AclTensorDescriptor *dst;  /* may be null, which allows any strides */
    float alpha;                     /* ACL_GEMM_DESCRIPTOR_INIT makes it 1 */
    float beta;                      /* likewise 1, so that a c is added; with 0, c is never read */
    const AclActivationDescriptor *activation; /* may be null; `inplace` does not apply */
    const char *config; /* a kernel to force, such as "native [m0=4, n0=8]"; null leaves it to heuristics */
    uint64_t flags;     /* bits of AclGemmFlags */
} AclGemmDescriptor;

#define ACL_GEMM_DESCRIPTOR_INIT \
    {sizeof(AclGemmDescriptor), NULL, NULL, NULL, NULL, NULL, 1.0f, 1.0f, NULL, NULL, 0}

/* Choose a kernel for a matrix product, and compile it. `op` may be ARM_COMPUTE_VALIDATE_OPERATOR_SUPPORT.
 *
 * Ownership: you destroy *op with AclDestroyOperator.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, a null pointer, a malformed descriptor or config, or
 *            shapes or types that cannot be multiplied (AclUnsupportedConfig when validating);
 *            AclUnsupportedConfig for a config that the device cannot run. */
AclStatus AclGemm(AclOperator *op, AclContext ctx, const AclGemmDescriptor *desc);

/* Enqueue the packing of `b` as it is now. Later runs use that copy, until you prepare again.
 *
 * Ownership: the operator owns the copy. `b` stays yours, and may be destroyed at once.
 * Threads:   not while another thread runs or prepares this operator.
 * Statuses:  AclInvalidArgument for a bad handle or an operator that is no GEMM; AclInvalidObjectState
 *            without AclGemmConstantRhs, or if `b` has no memory; AclInvalidArgument if `b` is not as
 *            configured. */
AclStatus AclPrepareGemm(AclOperator op, AclQueue queue, AclTensor b);

typedef struct AclGemmInfo {
    size_t struct_size;
    const char *config;        /* as in a heuristics file, and as AclGemmDescriptor takes it */
    const char *config_source; /* "explicit", "file", "tuned" or "built-in" */
    const char *notes;         /* how the kernel differs from its config, one line each; often "" */
} AclGemmInfo;

#define ACL_GEMM_INFO_INIT {sizeof(AclGemmInfo), NULL, NULL, NULL}

/* Say which kernel a GEMM uses, and why. Its first run on a queue that tunes may change the answer.
 *
 * Ownership: the strings are lent until AclDestroyOperator.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, an operator that is no GEMM, or a null or badly sized
 *            `info`. */
AclStatus AclGetGemmInfo(AclOperator op, AclGemmInfo *info);

#ifdef __cplusplus
}
#endif

#endif
