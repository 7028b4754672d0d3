/* The values and layouts that programs have been compiled against. No line here may ever change. */
#include <aclcompute/AclLanguageModel.h>
#include <aclcompute/AclModel.h>
#include <aclcompute/AclQuantized.h>
#include <aclcompute/AclSketch.h>

#define IS(name, value) _Static_assert((name) == (value), #name)
#define SIZE(type, size, alignment) _Static_assert(sizeof(type) == size && _Alignof(type) == alignment, #type)
#define FIELD(type, field, kind, offset) \
    _Static_assert(offsetof(type, field) == offset, #field); \
    _Static_assert(_Generic(((type *)0)->field, kind: 1, default: 0), #field)
#define HANDLE(type) _Static_assert(_Generic((type)0, struct type##_ *: 1, default: 0), #type)
#define FUNCTION(name, ...) _Static_assert(_Generic(name, AclStatus (*)(__VA_ARGS__): 1, default: 0), #name)

HANDLE(AclContext); HANDLE(AclQueue); HANDLE(AclTensor); HANDLE(AclTensorPack); HANDLE(AclOperator);

SIZE(AclStatus, 4, 4); SIZE(AclTarget, 4, 4); SIZE(AclExecutionMode, 4, 4); SIZE(AclCpuCapabilities, 4, 4);
SIZE(AclTuningMode, 4, 4); SIZE(AclDataType, 4, 4); SIZE(AclDataLayout, 4, 4); SIZE(AclTensorSlot, 4, 4);
SIZE(AclImportMemoryType, 4, 4); SIZE(AclActivationType, 4, 4); SIZE(bool, 1, 1);

IS(AclSuccess, 0); IS(AclRuntimeError, 1); IS(AclOutOfMemory, 2); IS(AclUnimplemented, 3);
IS(AclUnsupportedTarget, 4); IS(AclInvalidTarget, 5); IS(AclInvalidArgument, 6);
IS(AclUnsupportedConfig, 7); IS(AclInvalidObjectState, 8);
IS(AclCpu, 0); IS(AclGpuOcl, 1);
IS(AclPreferFastRerun, 0); IS(AclPreferFastStart, 1);
IS(AclCpuCapabilitiesAuto, 0); IS(AclCpuCapabilitiesNeon, 0x1); IS(AclCpuCapabilitiesSve, 0x2);
IS(AclCpuCapabilitiesSve2, 0x4); IS(AclCpuCapabilitiesFp16, 0x80); IS(AclCpuCapabilitiesBf16, 0x100);
IS(AclCpuCapabilitiesDot, 0x2000); IS(AclCpuCapabilitiesMmlaInt8, 0x4000);
IS(AclCpuCapabilitiesMmlaFp, 0x8000); IS(AclCpuCapabilitiesAll, -1);
IS(AclTuningModeNone, 0); IS(AclRapid, 1); IS(AclNormal, 2); IS(AclExhaustive, 3);
IS(AclDataTypeUnknown, 0); IS(AclUInt8, 1); IS(AclInt8, 2); IS(AclUInt16, 3); IS(AclInt16, 4);
IS(AclUint32, 5); IS(AclInt32, 6); IS(AclFloat16, 7); IS(AclBFloat16, 8); IS(AclFloat32, 9);
IS(AclDataLayoutUnknown, 0); IS(AclNhwc, 1); IS(AclNchw, 2);
IS(AclHostPtr, 0);
IS(AclSlotUnknown, -1); IS(AclSrc, 0); IS(AclSrc0, 0); IS(AclSrc1, 1); IS(AclDst, 30); IS(AclSrcVec, 256);
IS(AclActivationTypeNone, 0); IS(AclIdentity, 1); IS(AclLogistic, 2); IS(AclTanh, 3); IS(AclRelu, 4);
IS(AclBoundedRelu, 5); IS(AclLuBoundedRelu, 6); IS(AclLeakyRelu, 7); IS(AclSoftRelu, 8); IS(AclElu, 9);
IS(AclAbs, 10); IS(AclSquare, 11); IS(AclSqrt, 12); IS(AclLinear, 13); IS(AclHardSwish, 14);
IS(ARM_COMPUTE_LIBRARY_VERSION_MAJOR, 0); IS(ARM_COMPUTE_LIBRARY_VERSION_MINOR, 1);
IS(ARM_COMPUTE_LIBRARY_VERSION_PATCH, 0);

SIZE(AclContextOptions, 48, 8);
FIELD(AclContextOptions, mode, AclExecutionMode, 0);
FIELD(AclContextOptions, capabilities, uint64_t, 8);
FIELD(AclContextOptions, enable_fast_math, bool, 16);
FIELD(AclContextOptions, kernel_config_file, const char *, 24);
FIELD(AclContextOptions, max_compute_units, int32_t, 32);
FIELD(AclContextOptions, allocator, AclAllocator *, 40);

typedef void *(*Alloc)(void *, size_t);
typedef void *(*AlignedAlloc)(void *, size_t, size_t);
typedef void (*Free)(void *, void *);
SIZE(AclAllocator, 40, 8);
FIELD(AclAllocator, alloc, Alloc, 0);
FIELD(AclAllocator, free, Free, 8);
FIELD(AclAllocator, aligned_alloc, AlignedAlloc, 16);
FIELD(AclAllocator, aligned_free, Free, 24);
FIELD(AclAllocator, user_data, void *, 32);

SIZE(AclQueueOptions, 8, 4);
FIELD(AclQueueOptions, mode, AclTuningMode, 0);
FIELD(AclQueueOptions, compute_units, int32_t, 4);

SIZE(AclTensorDescriptor, 40, 8);
FIELD(AclTensorDescriptor, ndims, int32_t, 0);
FIELD(AclTensorDescriptor, shape, int32_t *, 8);
FIELD(AclTensorDescriptor, data_type, AclDataType, 16);
FIELD(AclTensorDescriptor, strides, int64_t *, 24);
FIELD(AclTensorDescriptor, boffset, int64_t, 32);

SIZE(AclActivationDescriptor, 16, 4);
FIELD(AclActivationDescriptor, type, AclActivationType, 0);
FIELD(AclActivationDescriptor, a, float, 4);
FIELD(AclActivationDescriptor, b, float, 8);
FIELD(AclActivationDescriptor, inplace, bool, 12);

SIZE(AclVersion, 24, 8);
FIELD(AclVersion, major, int, 0);
FIELD(AclVersion, minor, int, 4);
FIELD(AclVersion, patch, int, 8);
FIELD(AclVersion, build_info, const char *, 16);

typedef const AclTensorDescriptor *Descriptor;
FUNCTION(AclCreateContext, AclContext *, AclTarget, const AclContextOptions *);
FUNCTION(AclDestroyContext, AclContext);
FUNCTION(AclCreateQueue, AclQueue *, AclContext, const AclQueueOptions *);
FUNCTION(AclQueueFinish, AclQueue);
FUNCTION(AclDestroyQueue, AclQueue);
FUNCTION(AclCreateTensor, AclTensor *, AclContext, Descriptor, bool);
FUNCTION(AclMapTensor, AclTensor, void **);
FUNCTION(AclUnmapTensor, AclTensor, void *);
FUNCTION(AclTensorImport, AclTensor, void *, AclImportMemoryType);
FUNCTION(AclDestroyTensor, AclTensor);
FUNCTION(AclGetTensorSize, AclTensor, uint64_t *);
FUNCTION(AclGetTensorDescriptor, AclTensor, AclTensorDescriptor *);
FUNCTION(AclCreateTensorPack, AclTensorPack *, AclContext);
FUNCTION(AclPackTensor, AclTensorPack, AclTensor, int32_t);
FUNCTION(AclPackTensors, AclTensorPack, AclTensor *, int32_t *, size_t);
FUNCTION(AclDestroyTensorPack, AclTensorPack);
FUNCTION(AclActivation, AclOperator *, AclContext, Descriptor, Descriptor, AclActivationDescriptor);
FUNCTION(AclRunOperator, AclOperator, AclQueue, AclTensorPack);
FUNCTION(AclDestroyOperator, AclOperator);

/* aclcompute/AclSketch.h. Its structs may gain fields at the end, so only offsets are fixed. */

IS(AclDeviceIsCpu, 1); IS(AclGemmConstantRhs, 1);
IS(AclGemmSlotA, 0); IS(AclGemmSlotB, 1); IS(AclGemmSlotC, 2); IS(AclGemmSlotBias, 3); IS(AclGemmSlotDst, 30);

FIELD(AclDeviceInfo, struct_size, size_t, 0);
FIELD(AclDeviceInfo, name, const char *, 8);
FIELD(AclDeviceInfo, vendor, const char *, 16);
FIELD(AclDeviceInfo, platform, const char *, 24);
FIELD(AclDeviceInfo, driver, const char *, 32);
FIELD(AclDeviceInfo, ip_target, const char *, 40);
FIELD(AclDeviceInfo, flags, uint64_t, 48);
FIELD(AclDeviceInfo, compute_units, uint64_t, 56);
FIELD(AclDeviceInfo, global_memory, uint64_t, 64);
FIELD(AclDeviceInfo, max_allocation, uint64_t, 72);

FIELD(AclContextOptionsExt, struct_size, size_t, 0);
FIELD(AclContextOptionsExt, device, const char *, 8);
FIELD(AclContextOptionsExt, ip_target, const char *, 16);
FIELD(AclContextOptionsExt, cache_dir, const char *, 24);
FIELD(AclContextOptionsExt, heuristics, const void *, 32);
FIELD(AclContextOptionsExt, heuristics_size, size_t, 40);

IS(AclLogDebug, 10); IS(AclLogInfo, 20); IS(AclLogWarning, 30); IS(AclLogError, 40);
typedef void (*Logger)(void *, AclLogLevel, const char *);
FUNCTION(AclSetLogCallback, Logger, void *, AclLogLevel);

HANDLE(AclEvent);
FUNCTION(AclQueueFlush, AclQueue);
FUNCTION(AclCreateEvent, AclEvent *, AclQueue);
FUNCTION(AclWaitForEvent, AclEvent);
FUNCTION(AclIsEventDone, AclEvent, bool *);
FUNCTION(AclDestroyEvent, AclEvent);
FUNCTION(AclCreateTensorFromDmaBuf, AclTensor *, AclContext, Descriptor, int);

FIELD(AclOperatorInfo, struct_size, size_t, 0);
FIELD(AclOperatorInfo, kernel_count, size_t, 8);
FIELD(AclOperatorInfo, scratch_bytes, uint64_t, 16);

FIELD(AclKernelInfo, struct_size, size_t, 0);
FIELD(AclKernelInfo, name, const char *, 8);
FIELD(AclKernelInfo, source, const char *, 16);
FIELD(AclKernelInfo, work_groups, uint64_t, 24);
FIELD(AclKernelInfo, work_group_size, uint64_t, 32);

FIELD(AclGemmDescriptor, struct_size, size_t, 0);
FIELD(AclGemmDescriptor, a, Descriptor, 8);
FIELD(AclGemmDescriptor, b, Descriptor, 16);
FIELD(AclGemmDescriptor, c, Descriptor, 24);
FIELD(AclGemmDescriptor, bias, Descriptor, 32);
FIELD(AclGemmDescriptor, dst, Descriptor, 40);
FIELD(AclGemmDescriptor, alpha, float, 48);
FIELD(AclGemmDescriptor, beta, float, 52);
FIELD(AclGemmDescriptor, activation, const AclActivationDescriptor *, 56);
FIELD(AclGemmDescriptor, config, const char *, 64);
FIELD(AclGemmDescriptor, flags, uint64_t, 72);

FIELD(AclGemmInfo, struct_size, size_t, 0);
FIELD(AclGemmInfo, config, const char *, 8);
FIELD(AclGemmInfo, config_source, const char *, 16);
FIELD(AclGemmInfo, notes, const char *, 24);

FUNCTION(AclGetDeviceCount, size_t *);
FUNCTION(AclGetDeviceInfo, size_t, AclDeviceInfo *);
FUNCTION(AclGetContextDeviceInfo, AclContext, AclDeviceInfo *);
FUNCTION(AclCreateContextExt, AclContext *, AclTarget, const AclContextOptions *,
         const AclContextOptionsExt *);
FUNCTION(AclCreateTensorFromClMem, AclTensor *, AclContext, Descriptor, struct _cl_mem *);
FUNCTION(AclGetTensorMemorySize, AclTensor, uint64_t *);
FUNCTION(AclGetOperatorInfo, AclOperator, AclOperatorInfo *);
FUNCTION(AclGetKernelInfo, AclOperator, size_t, AclKernelInfo *);
FUNCTION(AclDeclareDim, int32_t *, const char *, int32_t, int32_t);
FUNCTION(AclGetOutputDescriptorFor, AclOperator, AclTensorPack, int32_t, AclTensorDescriptor *);
FUNCTION(AclGetOutputDescriptor, AclOperator, int32_t, AclTensorDescriptor *);
FUNCTION(AclGemm, AclOperator *, AclContext, const AclGemmDescriptor *);
FUNCTION(AclPrepareGemm, AclOperator, AclQueue, AclTensor);
FUNCTION(AclGetGemmInfo, AclOperator, AclGemmInfo *);

FUNCTION(AclCreateTensorFromGguf, AclTensor *, AclContext, const AclTensorDescriptor *, const char *,
         const void *, size_t);
FUNCTION(AclCreateTensorFromCodes, AclTensor *, AclTensor, AclTensor, AclTensor, const char *);
FUNCTION(AclQuantizeTensor, AclTensor *, AclTensor, const char *, const char *);
FUNCTION(AclTransposeWeights, AclTensor *, AclTensor);
FUNCTION(AclGemmWithWeights, AclOperator *, AclContext, const AclGemmDescriptor *, AclTensor);
FUNCTION(AclSketchWeights, int32_t *, AclSketch, AclTensor);

HANDLE(AclSketch);
IS(AclSketchConstant, 1);
FUNCTION(AclCreateSketch, AclSketch *, AclContext);
FUNCTION(AclDestroySketch, AclSketch);
FUNCTION(AclSketchInput, int32_t *, AclSketch, Descriptor, uint64_t);
FUNCTION(AclSketchReal, int32_t *, AclSketch, double);
FUNCTION(AclSketchInteger, int32_t *, AclSketch, int64_t);
FUNCTION(AclSketchOp, int32_t *, AclSketch, const char *, const int32_t *, size_t, const char *);
FUNCTION(AclSketchOutput, int32_t *, AclSketch, int32_t, Descriptor);
FUNCTION(AclSketchWrite, AclSketch, int32_t, const int32_t *, int32_t);
FUNCTION(AclSketchScatter, AclSketch, int32_t, int32_t, int32_t, int32_t);
FUNCTION(AclGetSketchDescriptor, AclSketch, int32_t, AclTensorDescriptor *);
FUNCTION(AclCompileSketch, AclOperator *, AclSketch);

HANDLE(AclModel);
IS(AclModelFloat16, 1); IS(AclExtInt64, 13); IS(AclExtUInt64, 14); IS(AclExtBool, 15);
FIELD(AclModelInfo, struct_size, size_t, 0);
FIELD(AclModelInfo, input_count, size_t, 8);
FIELD(AclModelInfo, output_count, size_t, 16);
FIELD(AclModelSlotInfo, struct_size, size_t, 0);
FIELD(AclModelSlotInfo, name, const char *, 8);
FIELD(AclModelSlotInfo, data_type, AclDataType, 16);
FIELD(AclModelSlotInfo, ndims, int32_t, 20);
FIELD(AclModelSlotInfo, shape[0], int32_t, 24);
FUNCTION(AclLoadModel, AclModel *, AclContext, const char *, uint64_t);
FUNCTION(AclLoadModelKeepingFloat32, AclModel *, AclContext, const char *, const char *const *, size_t);
FIELD(AclPicture, struct_size, size_t, 0);
FIELD(AclPicture, input, const char *, 8);
FIELD(AclPicture, pixels, const char *, 16);
FIELD(AclPicture, channels, const char *, 24);
FIELD(AclPicture, layout, const char *, 32);
FIELD(AclPicture, mean[0], float, 40);
FIELD(AclPicture, scale[0], float, 52);
FIELD(AclModelOptions, struct_size, size_t, 0);
FIELD(AclModelOptions, flags, uint64_t, 8);
FIELD(AclModelOptions, keep_float32, const char *const *, 16);
FIELD(AclModelOptions, keep_float32_count, size_t, 24);
FIELD(AclModelOptions, pictures, const AclPicture *const *, 32);
FIELD(AclModelOptions, picture_count, size_t, 40);
FUNCTION(AclLoadModelExt, AclModel *, AclContext, const char *, const AclModelOptions *);
FUNCTION(AclLoadModelFromMemory, AclModel *, AclContext, const void *, size_t, const AclModelOptions *);
FUNCTION(AclDestroyModel, AclModel);
FUNCTION(AclGetModelInfo, AclModel, AclModelInfo *);
FUNCTION(AclGetModelSlotInfo, AclModel, int32_t, AclModelSlotInfo *);
FUNCTION(AclGetModelSlot, AclModel, const char *, int32_t *);
FUNCTION(AclCompileModel, AclOperator *, AclModel, const char *const *, Descriptor, size_t);

HANDLE(AclLanguageModel);
FIELD(AclLanguageModelOptions, struct_size, size_t, 0);
FIELD(AclLanguageModelOptions, quantize, const char *, 8);
FIELD(AclLanguageModelOptions, precision, AclDataType, 16);
FIELD(AclLanguageModelOptions, context_length, int32_t, 20);
FIELD(AclGenerateOptions, struct_size, size_t, 0);
FIELD(AclGenerateOptions, seed, uint64_t, 8);
FIELD(AclGenerateOptions, max_tokens, int32_t, 16);
FIELD(AclGenerateOptions, top_k, int32_t, 20);
FIELD(AclGenerateOptions, temperature, float, 24);
FIELD(AclGenerateOptions, top_p, float, 28);
FIELD(AclGenerateOptions, min_p, float, 32);
FIELD(AclGenerateOptions, repetition_penalty, float, 36);
typedef bool (*Callback)(void *, const char *, size_t);
FUNCTION(AclLoadLanguageModel, AclLanguageModel *, AclContext, const char *, const AclLanguageModelOptions *);
FUNCTION(AclDestroyLanguageModel, AclLanguageModel);
FUNCTION(AclGenerate, AclLanguageModel, const char *, const AclGenerateOptions *, Callback, void *);
FUNCTION(AclChat, AclLanguageModel, const char *const *, const char *const *, size_t, const AclGenerateOptions *,
         Callback, void *);
