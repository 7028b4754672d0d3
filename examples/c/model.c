/* Runs an ONNX model, and prints the range of each float32 output.
 *
 *     cc model.c $(acl config --cflags --libs) -o model
 *     ./model resnet50.onnx 224
 *
 * Each extent that the model leaves open is 1 if it is the slowest, and otherwise the second argument.
 * Inputs are filled with ones.
 */
#include <aclcompute/AclModel.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_SLOTS 32

static void check(AclStatus status)
{
    if (status != AclSuccess) {
        fprintf(stderr, "%s\n", AclGetLastError());
        exit(1);
    }
}

static size_t elements(const AclTensorDescriptor *desc)
{
    size_t count = 1;
    for (int i = 0; i < desc->ndims; i++)
        count *= (size_t)desc->shape[i];
    return count;
}

static void fill_with_ones(void *memory, const AclTensorDescriptor *desc)
{
    if (desc->data_type != AclFloat32 && desc->data_type != ACL_INT64) {
        fprintf(stderr, "this example fills only float32 and int64 inputs\n");
        exit(1);
    }
    for (size_t i = 0; i < elements(desc); i++) {
        if (desc->data_type == AclFloat32)
            ((float *)memory)[i] = 1;
        else
            ((int64_t *)memory)[i] = 1;
    }
}

static void print_range(const char *name, const float *values, size_t count)
{
    float least = values[0], greatest = values[0];
    for (size_t i = 1; i < count; i++) {
        least = values[i] < least ? values[i] : least;
        greatest = values[i] > greatest ? values[i] : greatest;
    }
    printf("%s: %zu values, from %g to %g\n", name, count, least, greatest);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL.onnx EXTENT\n", argv[0]);
        return 2;
    }
    AclContext ctx;
    AclModel model;
    AclModelInfo info = ACL_MODEL_INFO_INIT;
    check(AclCreateContext(&ctx, AclGpuOcl, NULL));
    check(AclLoadModel(&model, ctx, argv[1], 0));
    check(AclGetModelInfo(model, &info));
    const int inputs = (int)info.input_count, slots = inputs + (int)info.output_count;
    if (slots > MOST_SLOTS) {
        fprintf(stderr, "this example takes at most %d inputs and outputs\n", MOST_SLOTS);
        return 1;
    }

    AclModelSlotInfo declared[MOST_SLOTS];
    AclTensorDescriptor descs[MOST_SLOTS];
    const char *names[MOST_SLOTS];
    for (int slot = 0; slot < slots; slot++) {
        AclModelSlotInfo *each = &declared[slot];
        *each = (AclModelSlotInfo)ACL_MODEL_SLOT_INFO_INIT;
        check(AclGetModelSlotInfo(model, slot, each));
        for (int i = 0; i < each->ndims; i++)
            if (each->shape[i] < 0)
                each->shape[i] = i == each->ndims - 1 ? 1 : atoi(argv[2]);
        names[slot] = each->name;
        descs[slot] = (AclTensorDescriptor){each->ndims, each->shape, each->data_type, NULL, 0};
    }

    AclOperator op;
    AclQueue queue;
    AclTensorPack pack;
    AclTensor tensors[MOST_SLOTS];
    void *memory;
    check(AclCompileModel(&op, model, names, descs, (size_t)inputs));
    check(AclCreateQueue(&queue, ctx, NULL));
    check(AclCreateTensorPack(&pack, ctx));
    for (int slot = 0; slot < slots; slot++) {
        if (slot >= inputs)
            check(AclGetOutputDescriptor(op, slot, &descs[slot]));
        check(AclCreateTensor(&tensors[slot], ctx, &descs[slot], true));
        check(AclPackTensor(pack, tensors[slot], slot));
        if (slot < inputs) {
            check(AclMapTensor(tensors[slot], &memory));
            fill_with_ones(memory, &descs[slot]);
            check(AclUnmapTensor(tensors[slot], memory));
        }
    }
    check(AclRunOperator(op, queue, pack));

    for (int slot = inputs; slot < slots; slot++) {
        check(AclMapTensor(tensors[slot], &memory)); /* waits for the run */
        if (descs[slot].data_type == AclFloat32 && elements(&descs[slot]))
            print_range(names[slot], memory, elements(&descs[slot]));
        check(AclUnmapTensor(tensors[slot], memory));
        free(descs[slot].shape);
    }
    for (int slot = 0; slot < slots; slot++)
        check(AclDestroyTensor(tensors[slot]));
    check(AclDestroyTensorPack(pack));
    check(AclDestroyQueue(queue));
    check(AclDestroyOperator(op));
    check(AclDestroyModel(model));
    check(AclDestroyContext(ctx));
    return 0;
}
