/* The functions of onnxruntime that the provider calls. OrtApi and OrtEpApi are arrays of hundreds, to which
 * each version appends, so only these are declared: X(place in the array, result, name, parameters...).
 */
#ifndef ACLPROVIDER_CALLS_H
#define ACLPROVIDER_CALLS_H

#include "types.h"

#define API_CALLS(X) \
    X(0, OrtStatus *, CreateStatus, OrtErrorCode, const char *) \
    X(51, OrtStatus *, GetTensorMutableData, OrtValue *, void **) \
    X(55, OrtStatus *, CastTypeInfoToTensorInfo, const OrtTypeInfo *, const OrtTensorTypeAndShapeInfo **) \
    X(56, OrtStatus *, GetOnnxTypeFromTypeInfo, const OrtTypeInfo *, ONNXType *) \
    X(60, OrtStatus *, GetTensorElementType, const OrtTensorTypeAndShapeInfo *, ONNXTensorElementDataType *) \
    X(61, OrtStatus *, GetDimensionsCount, const OrtTensorTypeAndShapeInfo *, size_t *) \
    X(62, OrtStatus *, GetDimensions, const OrtTensorTypeAndShapeInfo *, int64_t *, size_t) \
    X(63, OrtStatus *, GetSymbolicDimensions, const OrtTensorTypeAndShapeInfo *, const char **, size_t) \
    X(65, OrtStatus *, GetTensorTypeAndShape, const OrtValue *, OrtTensorTypeAndShapeInfo **) \
    X(90, OrtStatus *, KernelContext_GetInput, const OrtKernelContext *, size_t, const OrtValue **) \
    X(91, OrtStatus *, KernelContext_GetOutput, OrtKernelContext *, size_t, const int64_t *, size_t, \
      OrtValue **) \
    X(93, void, ReleaseStatus, OrtStatus *) \
    X(96, void, ReleaseValue, OrtValue *) \
    X(99, void, ReleaseTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo *) \
    X(272, OrtStatus *, ReadOpAttr, const OrtOpAttr *, OrtOpAttrType, void *, size_t, size_t *) \
    X(289, OrtStatus *, GetValueInfoName, const OrtValueInfo *, const char **) \
    X(290, OrtStatus *, GetValueInfoTypeInfo, const OrtValueInfo *, const OrtTypeInfo **) \
    X(298, void, GetKeyValuePairs, const OrtKeyValuePairs *, const char *const **, const char *const **, \
      size_t *) \
    X(300, void, ReleaseKeyValuePairs, OrtKeyValuePairs *) \
    X(307, OrtHardwareDeviceType, HardwareDevice_Type, const OrtHardwareDevice *) \
    X(317, const OrtEpApi *, GetEpApi, void) \
    X(318, OrtStatus *, GetTensorSizeInBytes, const OrtValue *, size_t *) \
    X(326, OrtStatus *, ValueInfo_GetInitializerValue, const OrtValueInfo *, const OrtValue **) \
    X(331, OrtStatus *, ValueInfo_IsConstantInitializer, const OrtValueInfo *, bool *) \
    X(336, OrtStatus *, Graph_GetNumOperatorSets, const OrtGraph *, size_t *) \
    X(337, OrtStatus *, Graph_GetOperatorSets, const OrtGraph *, const char **, int64_t *, size_t) \
    X(338, OrtStatus *, Graph_GetNumInputs, const OrtGraph *, size_t *) \
    X(339, OrtStatus *, Graph_GetInputs, const OrtGraph *, const OrtValueInfo **, size_t) \
    X(340, OrtStatus *, Graph_GetNumOutputs, const OrtGraph *, size_t *) \
    X(341, OrtStatus *, Graph_GetOutputs, const OrtGraph *, const OrtValueInfo **, size_t) \
    X(342, OrtStatus *, Graph_GetNumInitializers, const OrtGraph *, size_t *) \
    X(343, OrtStatus *, Graph_GetInitializers, const OrtGraph *, const OrtValueInfo **, size_t) \
    X(344, OrtStatus *, Graph_GetNumNodes, const OrtGraph *, size_t *) \
    X(345, OrtStatus *, Graph_GetNodes, const OrtGraph *, const OrtNode **, size_t) \
    X(346, OrtStatus *, Graph_GetParentNode, const OrtGraph *, const OrtNode **) \
    X(349, OrtStatus *, Node_GetName, const OrtNode *, const char **) \
    X(350, OrtStatus *, Node_GetOperatorType, const OrtNode *, const char **) \
    X(351, OrtStatus *, Node_GetDomain, const OrtNode *, const char **) \
    X(353, OrtStatus *, Node_GetNumInputs, const OrtNode *, size_t *) \
    X(354, OrtStatus *, Node_GetInputs, const OrtNode *, const OrtValueInfo **, size_t) \
    X(355, OrtStatus *, Node_GetNumOutputs, const OrtNode *, size_t *) \
    X(356, OrtStatus *, Node_GetOutputs, const OrtNode *, const OrtValueInfo **, size_t) \
    X(357, OrtStatus *, Node_GetNumImplicitInputs, const OrtNode *, size_t *) \
    X(358, OrtStatus *, Node_GetImplicitInputs, const OrtNode *, const OrtValueInfo **, size_t) \
    X(359, OrtStatus *, Node_GetNumAttributes, const OrtNode *, size_t *) \
    X(360, OrtStatus *, Node_GetAttributes, const OrtNode *, const OrtOpAttr **, size_t) \
    X(362, OrtStatus *, OpAttr_GetTensorAttributeAsOrtValue, const OrtOpAttr *, OrtValue **) \
    X(363, OrtStatus *, OpAttr_GetType, const OrtOpAttr *, OrtOpAttrType *) \
    X(364, OrtStatus *, OpAttr_GetName, const OrtOpAttr *, const char **) \
    X(365, OrtStatus *, Node_GetNumSubgraphs, const OrtNode *, size_t *) \
    X(366, OrtStatus *, Node_GetSubgraphs, const OrtNode *, const OrtGraph **, size_t, const char **) \
    X(368, OrtStatus *, Node_GetEpName, const OrtNode *, const char **) \
    X(378, OrtStatus *, GetTensorData, const OrtValue *, const void **) \
    X(379, OrtStatus *, GetSessionOptionsConfigEntries, const OrtSessionOptions *, OrtKeyValuePairs **)

/* These are null before version 24. */
#define LATER_API_CALLS(X) X(390, bool, TensorTypeAndShape_HasShape, const OrtTensorTypeAndShapeInfo *)

#define EP_API_CALLS(X) \
    X(0, OrtStatus *, CreateEpDevice, OrtEpFactory *, const OrtHardwareDevice *, const OrtKeyValuePairs *, \
      const OrtKeyValuePairs *, OrtEpDevice **) \
    X(2, OrtStatus *, EpGraphSupportInfo_AddNodesToFuse, OrtEpGraphSupportInfo *, const OrtNode *const *, \
      size_t, const OrtNodeFusionOptions *)

#define DECLARE_CALL(place, result, name, ...) result (*name)(__VA_ARGS__);

typedef struct Calls {
    API_CALLS(DECLARE_CALL)
    LATER_API_CALLS(DECLARE_CALL)
    EP_API_CALLS(DECLARE_CALL)
} Calls;

#endif
