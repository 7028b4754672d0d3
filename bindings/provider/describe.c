/* Writes an OrtGraph as an ONNX model, which is all that the Python side knows of it.
 *
 * Every value that a node reads or writes has a value_info, perhaps more than once. A weight's contents are
 * not copied: its record of external data has their `address` and `length`. The outermost graph lists no
 * inputs, and its initializers are the constants that it reads, even those of a graph around it.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "wire.h"

/* Field numbers and values, from onnx.proto */
enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8, OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12, GRAPH_VALUE_INFO = 13 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_TYPE = 4, NODE_ATTRIBUTE = 5, NODE_DOMAIN = 7 };
enum { VALUE_NAME = 1, VALUE_TYPE = 2, TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2 };
enum { SHAPE_EXTENT = 1, EXTENT_VALUE = 1, EXTENT_NAME = 2, ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { TENSOR_EXTENT = 1, TENSOR_TYPE = 2, TENSOR_NAME = 8, TENSOR_RAW = 9, TENSOR_EXTERNAL = 13 };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_TYPE = 20, IR_VERSION = 10 };

/* An attribute's type in ONNX, and the field that holds its value. */
static const struct {
    int type, field;
} attribute_kinds[] = {
    [ORT_OP_ATTR_FLOAT] = {1, 2},  [ORT_OP_ATTR_INT] = {2, 3},     [ORT_OP_ATTR_STRING] = {3, 4},
    [ORT_OP_ATTR_TENSOR] = {4, 5}, [ORT_OP_ATTR_GRAPH] = {5, 6},   [ORT_OP_ATTR_FLOATS] = {6, 7},
    [ORT_OP_ATTR_INTS] = {7, 8},   [ORT_OP_ATTR_STRINGS] = {8, 9},
};

static void put_graph(Writer *out, const OrtGraph *graph, bool is_outermost);

/* Null stands for an optional value that is left out. */
static void put_name(Writer *out, int field, const OrtValueInfo *value)
{
    const char *name = "";
    if (!value || TRY(out->status, ort.GetValueInfoName(value, &name)))
        put_text(out, field, name);
}

/* onnxruntime 1.23 gives a scalar and a tensor of unknown rank alike, so there neither gets a shape. */
static void put_tensor_type(Writer *out, const OrtTensorTypeAndShapeInfo *info)
{
    ONNXTensorElementDataType element;
    size_t rank = 0;
    if (!TRY(out->status, ort.GetTensorElementType(info, &element)))
        return;
    put_integer(out, TYPE_ELEMENT, element);
    if (!TRY(out->status, ort.GetDimensionsCount(info, &rank)))
        return;
    if (!rank && !(ort.TensorTypeAndShape_HasShape && ort.TensorTypeAndShape_HasShape(info)))
        return;
    ARRAY(int64_t, extents, rank, out->status);
    ARRAY(const char *, names, rank, out->status);
    if (!TRY(out->status, ort.GetDimensions(info, extents, extents_count)) ||
        !TRY(out->status, ort.GetSymbolicDimensions(info, names, names_count)))
        return;
    MESSAGE(out, TYPE_SHAPE)
        for (size_t i = 0; i < rank; i++)
            MESSAGE(out, SHAPE_EXTENT) {
                if (extents[i] >= 0)
                    put_integer(out, EXTENT_VALUE, extents[i]);
                else
                    put_text(out, EXTENT_NAME, names[i]);
            }
}

/* A value that is no tensor gets no type. */
static void put_value(Writer *out, int field, const OrtValueInfo *value)
{
    const OrtTypeInfo *type = NULL;
    const OrtTensorTypeAndShapeInfo *info = NULL;
    ONNXType kind;
    if (!value || *out->status)
        return;
    OrtStatus *untyped = ort.GetValueInfoTypeInfo(value, &type);
    if (untyped)
        ort.ReleaseStatus(untyped);
    else if (type && TRY(out->status, ort.GetOnnxTypeFromTypeInfo(type, &kind)) && kind == ONNX_TYPE_TENSOR)
        *out->status = ort.CastTypeInfoToTensorInfo(type, &info);
    MESSAGE(out, field) {
        put_name(out, VALUE_NAME, value);
        if (info)
            MESSAGE(out, VALUE_TYPE)
                MESSAGE(out, TYPE_TENSOR)
                    put_tensor_type(out, info);
    }
}

static void put_external(Writer *out, const char *key, uintptr_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIuPTR, number);
    MESSAGE(out, TENSOR_EXTERNAL) {
        put_text(out, ENTRY_KEY, key);
        put_text(out, ENTRY_VALUE, text);
    }
}

/* The fields of a TensorProto. Strings, which acl never reads, go without their contents. */
static void put_tensor(Writer *out, const OrtValue *tensor, bool by_address)
{
    OrtTensorTypeAndShapeInfo *info;
    ONNXTensorElementDataType element = ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;
    size_t rank = 0, size;
    const void *data;
    if (!TRY(out->status, ort.GetTensorTypeAndShape(tensor, &info)))
        return;
    if (TRY(out->status, ort.GetTensorElementType(info, &element)))
        *out->status = ort.GetDimensionsCount(info, &rank);
    ARRAY(int64_t, extents, rank, out->status);
    if (TRY(out->status, ort.GetDimensions(info, extents, extents_count)))
        for (size_t i = 0; i < rank; i++)
            put_integer(out, TENSOR_EXTENT, extents[i]);
    ort.ReleaseTensorTypeAndShapeInfo(info);
    put_integer(out, TENSOR_TYPE, element);
    if (element == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING ||
        !TRY(out->status, ort.GetTensorSizeInBytes(tensor, &size)) ||
        !TRY(out->status, ort.GetTensorData(tensor, &data)))
        return;
    if (by_address) {
        put_external(out, "address", (uintptr_t)data);
        put_external(out, "length", size);
    } else {
        put_bytes(out, TENSOR_RAW, data, size);
    }
}

static void put_if_constant(Writer *out, const OrtValueInfo *value)
{
    bool is_constant = false;
    const OrtValue *tensor = NULL;
    if (value && TRY(out->status, ort.ValueInfo_IsConstantInitializer(value, &is_constant)) && is_constant &&
        TRY(out->status, ort.ValueInfo_GetInitializerValue(value, &tensor)) && tensor)
        MESSAGE(out, GRAPH_INITIALIZER) {
            put_name(out, TENSOR_NAME, value);
            put_tensor(out, tensor, true);
        }
}

/* Numbers or strings, one or many. */
static void put_items(Writer *out, int field, const OrtOpAttr *attribute, OrtOpAttrType type)
{
    size_t size = 0;
    int64_t first; /* a call with too little room fails, and says how much it needs */
    OrtStatus *too_short = ort.ReadOpAttr(attribute, type, &first, sizeof first, &size);
    if (too_short)
        ort.ReleaseStatus(too_short);
    ARRAY(char, data, size, out->status);
    if (!TRY(out->status, ort.ReadOpAttr(attribute, type, data, data_count, &size)))
        return;
    if (type == ORT_OP_ATTR_STRING)
        put_bytes(out, field, data, size);
    else if (type == ORT_OP_ATTR_STRINGS)
        for (size_t at = 0; at < size; at += strlen(data + at) + 1)
            put_text(out, field, data + at);
    else if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS)
        for (size_t at = 0; at < size; at += sizeof(int64_t))
            put_integer(out, field, *(int64_t *)(data + at));
    else
        for (size_t at = 0; at < size; at += sizeof(float))
            put_float(out, field, (float *)(data + at));
}

/* One of a kind that onnxruntime cannot give has only its name, and so its node is not claimed. */
static void put_attribute(Writer *out, const OrtOpAttr *attribute)
{
    const char *name;
    OrtOpAttrType type;
    OrtValue *tensor = NULL;
    if (!TRY(out->status, ort.OpAttr_GetName(attribute, &name)))
        return;
    OrtStatus *unknown = ort.OpAttr_GetType(attribute, &type);
    bool is_known = !unknown && type >= ORT_OP_ATTR_INT && type <= ORT_OP_ATTR_TENSOR;
    if (unknown)
        ort.ReleaseStatus(unknown);
    if (is_known && type == ORT_OP_ATTR_GRAPH)
        return;
    MESSAGE(out, NODE_ATTRIBUTE) {
        put_text(out, ATTRIBUTE_NAME, name);
        if (!is_known)
            continue;
        put_integer(out, ATTRIBUTE_TYPE, attribute_kinds[type].type);
        if (type != ORT_OP_ATTR_TENSOR) {
            put_items(out, attribute_kinds[type].field, attribute, type);
        } else if (TRY(out->status, ort.OpAttr_GetTensorAttributeAsOrtValue(attribute, &tensor))) {
            MESSAGE(out, attribute_kinds[type].field)
                put_tensor(out, tensor, false);
            ort.ReleaseValue(tensor);
        }
    }
}

static void put_subgraphs(Writer *out, const OrtNode *node)
{
    size_t count = 0;
    if (!TRY(out->status, ort.Node_GetNumSubgraphs(node, &count)) || !count)
        return;
    ARRAY(const OrtGraph *, graphs, count, out->status);
    ARRAY(const char *, names, count, out->status);
    if (TRY(out->status, ort.Node_GetSubgraphs(node, graphs, graphs_count, names)))
        for (size_t i = 0; i < names_count; i++)
            MESSAGE(out, NODE_ATTRIBUTE) {
                put_text(out, ATTRIBUTE_NAME, names[i]);
                put_integer(out, ATTRIBUTE_TYPE, attribute_kinds[ORT_OP_ATTR_GRAPH].type);
                MESSAGE(out, attribute_kinds[ORT_OP_ATTR_GRAPH].field)
                    put_graph(out, graphs[i], false);
            }
}

/* The node and its values. One that a provider has taken already has that provider's name as its domain. */
static void put_node(Writer *out, const OrtNode *node, bool with_constants)
{
    const char *name, *type, *domain, *taker;
    LIST(OrtValueInfo, inputs, Node, Inputs, node, out->status);
    LIST(OrtValueInfo, outer, Node, ImplicitInputs, node, out->status);
    LIST(OrtValueInfo, outputs, Node, Outputs, node, out->status);
    LIST(OrtOpAttr, attributes, Node, Attributes, node, out->status);
    if (!TRY(out->status, ort.Node_GetName(node, &name)) ||
        !TRY(out->status, ort.Node_GetOperatorType(node, &type)) ||
        !TRY(out->status, ort.Node_GetDomain(node, &domain)) ||
        !TRY(out->status, ort.Node_GetEpName(node, &taker)))
        return;
    MESSAGE(out, GRAPH_NODE) {
        put_text(out, NODE_NAME, name);
        put_text(out, NODE_TYPE, type);
        put_text(out, NODE_DOMAIN, taker && *taker ? taker : domain);
        for (size_t i = 0; i < inputs_count; i++)
            put_name(out, NODE_INPUT, inputs[i]);
        for (size_t i = 0; i < outputs_count; i++)
            put_name(out, NODE_OUTPUT, outputs[i]);
        for (size_t i = 0; i < attributes_count; i++)
            put_attribute(out, attributes[i]);
        put_subgraphs(out, node);
    }
    for (size_t i = 0; i < inputs_count + outer_count; i++) {
        const OrtValueInfo *value = i < inputs_count ? inputs[i] : outer[i - inputs_count];
        put_value(out, GRAPH_VALUE_INFO, value);
        if (with_constants)
            put_if_constant(out, value);
    }
    for (size_t i = 0; i < outputs_count; i++)
        put_value(out, GRAPH_VALUE_INFO, outputs[i]);
}

static void put_graph(Writer *out, const OrtGraph *graph, bool is_outermost)
{
    LIST(OrtNode, nodes, Graph, Nodes, graph, out->status);
    LIST(OrtValueInfo, outputs, Graph, Outputs, graph, out->status);
    for (size_t i = 0; i < nodes_count; i++)
        put_node(out, nodes[i], is_outermost);
    for (size_t i = 0; i < outputs_count; i++)
        put_value(out, GRAPH_OUTPUT, outputs[i]);
    if (is_outermost)
        return;
    LIST(OrtValueInfo, inputs, Graph, Inputs, graph, out->status);
    LIST(OrtValueInfo, initializers, Graph, Initializers, graph, out->status);
    for (size_t i = 0; i < inputs_count; i++)
        put_value(out, GRAPH_INPUT, inputs[i]);
    for (size_t i = 0; i < initializers_count; i++)
        put_if_constant(out, initializers[i]);
}

static void put_versions(Writer *out, const OrtGraph *graph)
{
    size_t count = 0;
    put_integer(out, MODEL_IR_VERSION, IR_VERSION);
    (void)TRY(out->status, ort.Graph_GetNumOperatorSets(graph, &count));
    ARRAY(const char *, domains, count, out->status);
    ARRAY(int64_t, versions, count, out->status);
    if (TRY(out->status, ort.Graph_GetOperatorSets(graph, domains, versions, domains_count)))
        for (size_t i = 0; i < versions_count; i++)
            MESSAGE(out, MODEL_OPSET) {
                put_text(out, OPSET_DOMAIN, domains[i]);
                put_integer(out, OPSET_VERSION, versions[i]);
            }
}

void describe_graph(Buffer *model, const OrtGraph *graph, OrtStatus **status)
{
    Writer *out = &(Writer){model, status};
    put_versions(out, graph);
    MESSAGE(out, MODEL_GRAPH)
        put_graph(out, graph, true);
}

void describe_node(Buffer *model, const OrtNode *node, const OrtGraph *any_graph, OrtStatus **status)
{
    Writer *out = &(Writer){model, status};
    LIST(OrtValueInfo, outputs, Node, Outputs, node, status);
    put_versions(out, any_graph);
    MESSAGE(out, MODEL_GRAPH) {
        put_node(out, node, true);
        for (size_t i = 0; i < outputs_count; i++)
            put_value(out, GRAPH_OUTPUT, outputs[i]);
    }
}
