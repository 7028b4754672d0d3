/* Handles, constants and structs. Every enum takes 4 bytes, so do not compile with -fshort-enums. */
#ifndef ACLCOMPUTE_TYPES_H
#define ACLCOMPUTE_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct AclContext_ *AclContext;
typedef struct AclQueue_ *AclQueue;
typedef struct AclTensor_ *AclTensor;
typedef struct AclTensorPack_ *AclTensorPack;
typedef struct AclOperator_ *AclOperator;

typedef enum AclStatus {
    AclSuccess = 0,
    AclRuntimeError = 1,
    AclOutOfMemory = 2,
    AclUnimplemented = 3,     /* the program asks for something from a later release */
    AclUnsupportedTarget = 4, /* no such target, or no working device for it */
    AclInvalidTarget = 5,     /* the call has no meaning on this kind of context */
    AclInvalidArgument = 6,
    AclUnsupportedConfig = 7, /* well formed, but it cannot be done here */
    AclInvalidObjectState = 8 /* the object is not ready for the call: a tensor with no memory, say */
} AclStatus;

typedef enum AclTarget {
    AclCpu = 0,   /* the CPU's OpenCL device, over host memory; each run waits for its result */
    AclGpuOcl = 1 /* the best working OpenCL device, which is the CPU if there is no GPU */
} AclTarget;

typedef enum AclExecutionMode {
    AclPreferFastRerun = 0, /* the fastest kernel for each shape */
    AclPreferFastStart = 1  /* one kernel for all shapes, so less compiling */
} AclExecutionMode;

/* Bits of AclTargetCapabilities. They are hints: the OpenCL driver chooses the instructions. */
typedef enum AclCpuCapabilities {
    AclCpuCapabilitiesAuto = 0,
    AclCpuCapabilitiesNeon = 0x1,
    AclCpuCapabilitiesSve = 0x2,
    AclCpuCapabilitiesSve2 = 0x4,
    AclCpuCapabilitiesFp16 = 0x80,
    AclCpuCapabilitiesBf16 = 0x100,
    AclCpuCapabilitiesDot = 0x2000,
    AclCpuCapabilitiesMmlaInt8 = 0x4000,
    AclCpuCapabilitiesMmlaFp = 0x8000,
    AclCpuCapabilitiesAll = -1
} AclCpuCapabilities;

typedef uint64_t AclTargetCapabilities;

/* The source of a context's host memory: tensors and scratch on a CPU, mapped copies on a GPU.
 * An integrated GPU's maps copy nothing without one.
 *
 * Memory is taken with aligned_alloc, which returns null when there is none, and is given back with
 * aligned_free. Any thread that calls the library may call these, until the context and all its children
 * are destroyed. If one of the four is null, there is a warning and the built-in allocator serves. */
typedef struct AclAllocator {
    void *(*alloc)(void *user_data, size_t size);
    void (*free)(void *user_data, void *ptr);
    void *(*aligned_alloc)(void *user_data, size_t size, size_t alignment);
    void (*aligned_free)(void *user_data, void *ptr);
    void *user_data;
} AclAllocator;

/* All zeros gives the defaults. */
typedef struct AclContextOptions {
    AclExecutionMode mode;
    AclTargetCapabilities capabilities;
    bool enable_fast_math;          /* builds kernels with -cl-fast-relaxed-math: division and square root
                                       need not be correctly rounded, sums may be reordered, a zero may lose
                                       its sign, and NaN and infinity are undefined. No type is narrowed */
    const char *kernel_config_file; /* an .mlgo file, read once; a bad one costs only a warning */
    int32_t max_compute_units;      /* 0 or less for all; a hint if the driver cannot split the device */
    AclAllocator *allocator;        /* copied; null for the built-in one */
} AclContextOptions;

/* How hard a queue searches for the best kernel for a matrix product, at the first run of one that has
 * only its built-in config. That run waits for the search. */
typedef enum AclTuningMode {
    AclTuningModeNone = 0,
    AclRapid = 1,
    AclNormal = 2,
    AclExhaustive = 3
} AclTuningMode;

typedef struct AclQueueOptions {
    AclTuningMode mode;
    int32_t compute_units; /* 0 or less for all. A queue cannot have fewer than its context */
} AclQueueOptions;

typedef enum AclDataType {
    AclDataTypeUnknown = 0,
    AclUInt8 = 1,
    AclInt8 = 2,
    AclUInt16 = 3,
    AclInt16 = 4,
    AclUint32 = 5,
    AclInt32 = 6,
    AclFloat16 = 7,
    AclBFloat16 = 8,
    AclFloat32 = 9
} AclDataType;

typedef enum AclDataLayout {
    AclDataLayoutUnknown = 0,
    AclNhwc = 1,
    AclNchw = 2
} AclDataLayout;

typedef enum AclImportMemoryType {
    AclHostPtr = 0
} AclImportMemoryType;

/* A tensor's layout. shape[0] varies fastest: a row-major matrix has the shape {columns, rows}.
 *
 * Element (i0, i1, ...) is boffset + i0 * strides[0] + i1 * strides[1] + ... bytes into the tensor's
 * memory, and none may lie before its start. Strides and boffset are multiples of the element's size. */
typedef struct AclTensorDescriptor {
    int32_t ndims; /* 0, a scalar, to 6 */
    int32_t *shape;
    AclDataType data_type;
    int64_t *strides; /* in bytes, and may be 0 or negative; null for a dense tensor */
    int64_t boffset;
} AclTensorDescriptor;

typedef enum AclTensorSlot {
    AclSlotUnknown = -1,
    AclSrc = 0,
    AclSrc0 = 0,
    AclSrc1 = 1,
    AclDst = 30,
    AclSrcVec = 256
} AclTensorSlot;

#ifdef __cplusplus
}
#endif

#endif
