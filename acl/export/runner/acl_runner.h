/* Runs a file from `acl export`, with no Python. Compile acl_runner.c with your program, and link to OpenCL.
 *
 *     AclRunner runner;
 *     AclRunnerOpen(&runner, "model.aclx", NULL);
 *     AclRunnerSetSize(runner, "length", 128);
 *     AclRunnerMemory memory[] = {{.array = x, .size = sizeof x}, {.array = y, .size = sizeof y}};
 *     AclRunnerRun(runner, memory, 2);
 *     AclRunnerClose(runner);
 *
 * A call that fails says why through AclRunnerLastError, and leaves the runner fit for another try. Nothing is
 * printed. One thread at a time may use a runner, and any number of runners may be open.
 *
 * A file holds kernels, so it is code: run only those that you would trust as a program.
 */
#ifndef ACL_RUNNER_H
#define ACL_RUNNER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ACL_RUNNER_FORMAT_VERSION 1 /* the newest that it opens */
#define ACL_RUNNER_MAX_RANK 6

typedef struct AclRunner_ *AclRunner;

typedef enum AclRunnerStatus {
    AclRunnerSuccess = 0,
    AclRunnerInvalidArgument = 1,
    AclRunnerBadFile = 2,      /* missing, cut short, damaged, or not from `acl export` */
    AclRunnerOtherVersion = 3, /* of a newer format */
    AclRunnerOtherDevice = 4,  /* no device here can run it rightly */
    AclRunnerOutOfMemory = 5,
    AclRunnerDriverError = 6,
    AclRunnerIndexFault = 7, /* a kernel met an index out of range, so the outputs are wrong */
    AclRunnerRangeFault = 8  /* a kernel met a value that it cannot take, such as one too large for f16 */
} AclRunnerStatus;

/* Any field may be NULL. The runner retains the OpenCL objects, and makes those that are left out. */
typedef struct AclRunnerOptions {
    struct _cl_context *context;
    struct _cl_device_id *device;
    struct _cl_command_queue *queue; /* in order. It implies the two above */
    const char *cache_folder;        /* for compiled kernels. NULL is acl's usual one, and "" is none */
} AclRunnerOptions;

/* A size that is chosen at run time: a multiple of `step`, from `min` to `max`. */
typedef struct AclRunnerDim {
    const char *name;
    int64_t min, max, step;
} AclRunnerDim;

typedef enum AclRunnerRole {
    AclRunnerInput = 0,
    AclRunnerOutput = 1,
    AclRunnerUpdated = 2 /* an input that the run writes, such as a key-value cache */
} AclRunnerRole;

/* Axes are in NumPy's and ONNX's order, with the slowest first. */
typedef struct AclRunnerTensor {
    const char *name;
    const char *type; /* as NumPy names it, such as "float32" */
    AclRunnerRole role;
    size_t rank;
    int64_t shape[ACL_RUNNER_MAX_RANK];
    int64_t strides[ACL_RUNNER_MAX_RANK]; /* in bytes. Dense, unless the exported function said otherwise */
    size_t size;                          /* in bytes */
} AclRunnerTensor;

/* Where a tensor is: in an array of the host's, or in a buffer of the runner's context. */
typedef struct AclRunnerMemory {
    void *array;
    size_t size; /* of the array, in bytes: at least the tensor's */
    struct _cl_mem *buffer;
    size_t offset; /* into the buffer, in bytes: a multiple of 16 */
} AclRunnerMemory;

/* `options` may be NULL. The file stays open, and the memory must stay as it is, until AclRunnerClose.
 * If the runner chooses the device, it sets variables for PoCL: see to it that no other thread is in getenv. */
AclRunnerStatus AclRunnerOpen(AclRunner *runner, const char *path, const AclRunnerOptions *options);
AclRunnerStatus AclRunnerOpenMemory(AclRunner *runner, const void *data, size_t size,
                                    const AclRunnerOptions *options);

/* Waits for its work. NULL is allowed. The names that it gave out go with it. */
void AclRunnerClose(AclRunner runner);

/* Why this thread's latest failing call failed. */
const char *AclRunnerLastError(void);

/* The queue that it works on, and so its context and device. The runner keeps its reference. */
struct _cl_command_queue *AclRunnerGetQueue(AclRunner runner);

size_t AclRunnerDimCount(AclRunner runner);
AclRunnerStatus AclRunnerGetDim(AclRunner runner, size_t index, AclRunnerDim *dim);

/* For the calls that follow. Every Dim needs a size before the first of those. It builds nothing. */
AclRunnerStatus AclRunnerSetSize(AclRunner runner, const char *dim, int64_t size);

/* The inputs come first and then the outputs, each in the model's order. */
size_t AclRunnerInputCount(AclRunner runner);
size_t AclRunnerTensorCount(AclRunner runner);
AclRunnerStatus AclRunnerGetTensor(AclRunner runner, size_t index, AclRunnerTensor *tensor);

/* Builds the kernels and loads the weights for the present sizes, as the first run at those would. */
AclRunnerStatus AclRunnerPrepare(AclRunner runner);

/* Runs once, and waits. `memory` has an entry for each tensor. None that is written may overlap another. */
AclRunnerStatus AclRunnerRun(AclRunner runner, const AclRunnerMemory *memory, size_t count);

/* As AclRunnerRun, for buffers only, but it does not wait. AclRunnerWait does, and reports the first fault
 * of all the runs since the last wait. */
AclRunnerStatus AclRunnerEnqueue(AclRunner runner, const AclRunnerMemory *memory, size_t count);
AclRunnerStatus AclRunnerWait(AclRunner runner);

#ifdef __cplusplus
}
#endif

#endif
