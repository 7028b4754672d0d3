/* A fused node, and its runs. */
#include <stdlib.h>
#include <string.h>

#include "provider.h"

typedef struct Part {
    OrtNodeComputeInfo info; /* first, so that a pointer to it is one to the whole */
    AclParts parts;
    int32_t number;
    size_t inputs;
} Part;

typedef struct Run {
    OrtKernelContext *context;
    const uintptr_t *addresses; /* of the inputs */
    OrtStatus *status;
} Run;

typedef struct Row {
    int64_t index, address, size, rank, extents[];
} Row;

#define EACH_ROW(row, table, size) \
    for (const Row *row = (const Row *)(table); (const char *)row < (table) + (size); \
         row = (const Row *)(row->extents + row->rank))

static uintptr_t copy_inputs(void *opaque, const char *table, size_t size)
{
    const Run *run = opaque;
    uintptr_t address = 0;
    EACH_ROW(row, table, size)
        if ((address = run->addresses[row->index]) && row->size)
            memcpy((void *)row->address, (const void *)address, row->size);
    return address;
}

static uintptr_t make_outputs(void *opaque, const char *table, size_t size)
{
    static char nothing; /* an empty tensor may have no address */
    Run *run = opaque;
    OrtStatus **status = &run->status;
    OrtValue *value;
    void *data = NULL;
    EACH_ROW(row, table, size) {
        *status = ort.KernelContext_GetOutput(run->context, row->index, row->extents, row->rank, &value);
        if (!TRY(status, ort.GetTensorMutableData(value, &data)))
            return 0;
        if (row->address && row->size)
            memcpy(data, (const void *)row->address, row->size);
    }
    return (uintptr_t)(data ? data : &nothing);
}

/* Gives an input's address, and adds its shape to the others. */
static uintptr_t read_input(OrtKernelContext *context, size_t index, Buffer *shapes, OrtStatus **status)
{
    const OrtValue *value;
    const void *data;
    OrtTensorTypeAndShapeInfo *info;
    size_t rank = 0;
    if (!TRY(status, ort.KernelContext_GetInput(context, index, &value)) ||
        !TRY(status, ort.GetTensorData(value, &data)) ||
        !TRY(status, ort.GetTensorTypeAndShape(value, &info)))
        return 0;
    *status = ort.GetDimensionsCount(info, &rank);
    int64_t *shape = reserve(shapes, (1 + rank) * sizeof *shape, status);
    if (TRY(status, ort.GetDimensions(info, shape + 1, rank)))
        shape[0] = (int64_t)rank;
    ort.ReleaseTensorTypeAndShapeInfo(info);
    return (uintptr_t)data;
}

static OrtStatus *compute(OrtNodeComputeInfo *info, void *state, OrtKernelContext *context)
{
    (void)state;
    const Part *part = (Part *)info;
    OrtStatus *status = NULL;
    SCOPED_BUFFER(shapes);
    ARRAY(uintptr_t, addresses, part->inputs, &status);
    for (size_t i = 0; i < addresses_count; i++)
        addresses[i] = read_input(context, i, &shapes, &status);
    if (status)
        return status;
    Run run = {context, addresses, NULL};
    AclStatus outcome = AclPartsRun(part->parts, part->number, addresses, shapes.data, shapes.size,
                                    copy_inputs, make_outputs, &run);
    return run.status ? run.status : status_of(outcome);
}

static OrtStatus *create_state(OrtNodeComputeInfo *info, OrtNodeComputeContext *context, void **state)
{
    (void)context;
    *state = info;
    return NULL;
}

static void release_state(OrtNodeComputeInfo *info, void *state)
{
    (void)info, (void)state;
}

OrtStatus *create_part(AclParts parts, const OrtNode *fused, OrtNodeComputeInfo **info)
{
    OrtStatus *status = NULL;
    LIST(OrtValueInfo, inputs, Node, Inputs, fused, &status);
    LIST(OrtValueInfo, outputs, Node, Outputs, fused, &status);
    ARRAY(const char *, names, inputs_count + outputs_count, &status);
    for (size_t i = 0; i < names_count && !status; i++)
        status = ort.GetValueInfoName(i < inputs_count ? inputs[i] : outputs[i - inputs_count], &names[i]);
    int32_t number;
    if (!TRY(&status, status_of(AclPartsKeep(parts, names, inputs_count, names + inputs_count, outputs_count,
                                             &number))))
        return status;
    Part *part = malloc(sizeof *part);
    if (!part)
        return out_of_memory();
    *part = (Part){{API_VERSION, create_state, compute, release_state}, parts, number, inputs_count};
    *info = &part->info;
    return NULL;
}
