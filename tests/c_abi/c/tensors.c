/* Tensors, imported memory and packs. */
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

CASE(create_tensor_checks_scalars_before_pointers)
{
    AclTensor out = UNTOUCHED;
    FOR_BAD(CONTEXT) INVALID(AclCreateTensor(&out, bad, &FLOATS(2, 3), true));
    INVALID(AclCreateTensor(&out, ctx, NULL, true));
    AclTensorDescriptor malformed[] = {
        {4, UNTOUCHED, -1, UNTOUCHED, 0},
        {4, UNTOUCHED, AclDataTypeUnknown, UNTOUCHED, 0},
        {4, UNTOUCHED, 10, UNTOUCHED, 0},
        {15, UNTOUCHED, AclFloat32, UNTOUCHED, 0},
        {7, UNTOUCHED, AclFloat32, UNTOUCHED, 0},
        {-1, UNTOUCHED, AclFloat32, UNTOUCHED, 0},
        {2, NULL, AclFloat32, UNTOUCHED, 0},
        FLOATS(2, -3),
        {1, (int32_t[]){4}, AclFloat32, (int64_t[]){6}, 0},
        {1, (int32_t[]){4}, AclFloat32, (int64_t[]){-4}, 8},
        {1, (int32_t[]){4}, AclFloat32, NULL, 2},
        {1, (int32_t[]){4}, AclFloat32, NULL, -4},
    };
    for (int i = 0; i < COUNT(malformed); i++)
        INVALID(AclCreateTensor(&out, ctx, &malformed[i], true));
    INVALID(AclCreateTensor(NULL, ctx, &FLOATS(2, 3), true));
    INVALID(AclCreateTensor((AclTensor *)ARM_COMPUTE_VALIDATE_OPERATOR_SUPPORT, ctx, &FLOATS(2, 3), true));
    CHECK(out == UNTOUCHED);
    INVALID(AclDestroyTensor(out));
}

CASE(too_large_a_tensor_is_out_of_memory)
{
    AclTensor out = UNTOUCHED;
    GIVES(AclOutOfMemory, AclCreateTensor(&out, ctx, &FLOATS(1 << 22, 1 << 22), true));
    SAYS("70,368,744,177,664");
    GIVES(AclOutOfMemory, AclCreateTensor(&out, ctx, &FLOATS(INT32_MAX, INT32_MAX, INT32_MAX), false));
    CHECK(out == UNTOUCHED);
}

static uint64_t size_of(AclTensorDescriptor desc, bool allocate)
{
    AclTensor tensor;
    uint64_t size = 12345;
    OK(AclCreateTensor(&tensor, ctx, &desc, allocate));
    OK(AclGetTensorSize(tensor, &size));
    OK(AclDestroyTensor(tensor));
    return size;
}

CASE(get_tensor_size)
{
    uint64_t size = 12345;
    FOR_BAD(TENSOR) {
        INVALID(AclGetTensorSize(bad, &size));
        INVALID(AclGetTensorMemorySize(bad, &size));
    }
    CHECK(size == 12345);
    INVALID(AclGetTensorSize(new_tensor(ctx, FLOATS(4), NULL), NULL));
    INVALID(AclGetTensorMemorySize(new_tensor(ctx, FLOATS(4), NULL), NULL));
    CHECK(size_of(FLOATS(2, 3), true) == 24 && size_of(FLOATS(2, 3), false) == 24);
    CHECK(size_of(FLOATS(5, 4, 2), true) == 160 && size_of(FLOATS(2, 2, 2, 2, 2, 2), true) == 256);
    CHECK(size_of(FLOATS(1 << 20, 1 << 20), false) == 1ull << 42);
    CHECK(size_of(FLOATS(3, 0, 5), true) == 0);
    CHECK(size_of((AclTensorDescriptor){0, NULL, AclFloat32, NULL, 0}, true) == 4);
}

CASE(every_data_type_holds_its_bytes)
{
    const int item_sizes[] = {0, 1, 1, 2, 2, 4, 4, 2, 2, 4};
    const char bytes[] = "abcdefghijklmnopqrstuvwx";
    for (int type = AclUInt8; type <= AclFloat32; type++) {
        char back[25] = "";
        AclTensorDescriptor desc;
        AclTensor tensor = new_tensor(ctx, SHAPE(type, 2, 3), bytes);
        read_tensor(tensor, back);
        CHECK(strlen(back) == 6u * item_sizes[type] && strncmp(back, bytes, strlen(back)) == 0);
        OK(AclGetTensorDescriptor(tensor, &desc));
        CHECK((int)desc.data_type == type);
        free(desc.shape);
    }
}

CASE(get_tensor_descriptor)
{
    AclTensorDescriptor given = FLOATS(2, 3, 1), first, second;
    AclTensor tensor = new_tensor(ctx, given, NULL);
    given.shape[0] = 99;
    memset(&first, 0x5a, sizeof first);
    FOR_BAD(TENSOR) INVALID(AclGetTensorDescriptor(bad, &first));
    CHECK(first.ndims == 0x5a5a5a5a);
    INVALID(AclGetTensorDescriptor(tensor, NULL));

    OK(AclGetTensorDescriptor(tensor, &first));
    OK(AclGetTensorDescriptor(tensor, &second));
    OK(AclDestroyTensor(tensor));
    CHECK(first.shape != second.shape);
    free(second.shape);
    CHECK(first.ndims == 3 && first.shape[0] == 2 && first.shape[1] == 3 && first.shape[2] == 1);
    CHECK(first.data_type == AclFloat32 && first.strides == NULL && first.boffset == 0);
    free(first.shape);

    OK(AclGetTensorDescriptor(new_tensor(ctx, (AclTensorDescriptor){0, NULL, 9, NULL, 0}, NULL), &first));
    CHECK(first.ndims == 0 && first.shape == NULL);
    OK(AclGetTensorDescriptor(new_tensor(ctx, FLOATS(3, 0, 5), NULL), &first));
    CHECK(first.ndims == 3 && first.shape[0] == 3 && first.shape[1] == 0 && first.shape[2] == 5);
    free(first.shape);
}

CASE(strides_and_offset_read_back)
{
    AclTensorDescriptor desc = FLOATS(5, 4, 2), back;
    uint64_t size;
    desc.strides = (int64_t[]){4, 20, 80}; /* dense, with shape[0] the fastest */
    OK(AclGetTensorDescriptor(new_tensor(ctx, desc, NULL), &back));
    CHECK(back.strides == NULL);
    free(back.shape);

    desc.strides = (int64_t[]){4, 32, -128};
    desc.boffset = 136;
    AclTensor tensor = new_tensor(ctx, desc, NULL);
    OK(AclGetTensorDescriptor(tensor, &back));
    CHECK(back.boffset == 136 && back.strides && memcmp(back.strides, desc.strides, 24) == 0);
    free(back.shape);
    free(back.strides);
    OK(AclGetTensorSize(tensor, &size));
    CHECK(size == 160);
    OK(AclGetTensorMemorySize(tensor, &size));
    CHECK(size == 136 + 3 * 32 + 20);
}

CASE(map_and_unmap)
{
    void *memory = UNTOUCHED, *again = NULL;
    float values[4];
    AclTensor tensor = new_tensor(ctx, FLOATS(4), NULL), bare;
    FOR_BAD(TENSOR) {
        INVALID(AclMapTensor(bad, &memory));
        INVALID(AclUnmapTensor(bad, NULL));
    }
    CHECK(memory == UNTOUCHED);
    INVALID(AclMapTensor(tensor, NULL));
    OK(AclUnmapTensor(tensor, NULL));

    OK(AclMapTensor(tensor, &memory));
    OK(AclMapTensor(tensor, &again));
    CHECK(memory == again && (uintptr_t)memory % 64 == 0);
    OK(AclUnmapTensor(tensor, UNTOUCHED));
    ((float *)memory)[3] = 7;
    OK(AclUnmapTensor(tensor, NULL));
    OK(AclUnmapTensor(tensor, NULL));
    read_tensor(tensor, values);
    CHECK(values[3] == 7);

    OK(AclCreateTensor(&bare, ctx, &FLOATS(4), false));
    OK(AclMapTensor(bare, &memory));
    CHECK(memory == NULL);
    OK(AclUnmapTensor(bare, memory));
    OK(AclMapTensor(new_tensor(ctx, FLOATS(0), NULL), &memory));
}

CASE(destroy_tensor)
{
    void *memory;
    FOR_BAD(TENSOR) INVALID(AclDestroyTensor(bad));
    AclTensor mapped = new_tensor(ctx, FLOATS(4), NULL);
    OK(AclMapTensor(mapped, &memory));
    OK(AclDestroyTensor(mapped));
    INVALID(AclDestroyTensor(mapped));
    for (int round = 0; round < 1024; round++)
        OK(AclDestroyTensor(new_tensor(ctx, FLOATS(1024, 1024), NULL)));
}

CASE(tensor_import)
{
    static float first[8] = {-1, 2, -3, 4}, second[4] = {5, -6, 7, -8};
    void *memory;
    AclTensor tensor;
    OK(AclCreateTensor(&tensor, ctx, &FLOATS(4), false));
    FOR_BAD(TENSOR) INVALID(AclTensorImport(bad, first, AclHostPtr));
    GIVES(AclRuntimeError, AclTensorImport(tensor, NULL, AclHostPtr));
    INVALID(AclTensorImport(tensor, (char *)first + 1, AclHostPtr));
    SAYS("aligned");

    OK(AclPackTensors(pack, (AclTensor[]){tensor, tensor}, (int32_t[]){AclSrc, AclDst}, 2));
    OK(AclTensorImport(tensor, first, AclHostPtr));
    OK(AclMapTensor(tensor, &memory));
    CHECK(memory == first);
    GIVES(AclInvalidObjectState, AclTensorImport(tensor, second, AclHostPtr));
    OK(AclUnmapTensor(tensor, memory));

    AclOperator relu = new_relu(ctx, FLOATS(4));
    OK(AclRunOperator(relu, queue, pack));
    OK(AclTensorImport(tensor, second, 99));
    OK(AclRunOperator(relu, queue, pack));
    OK(AclQueueFinish(queue));
    OK(AclDestroyTensor(tensor));
    CHECK(first[0] == 0 && first[1] == 2 && second[0] == 5 && second[1] == 0);
}

CASE(imported_memory_of_any_alignment_is_never_overrun)
{
    enum { N = 37 };
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    float *all = (float *)(pages + page);
    int count = (int)(page / sizeof *all), starts[] = {0, 1, 2, 3, 16, count - N};
    CHECK(mprotect(all, page, PROT_READ | PROT_WRITE) == 0);
    AclOperator relu = new_relu(ctx, FLOATS(N));
    for (int i = 0; i < COUNT(starts); i++) {
        AclTensor tensor;
        for (int at = 0; at < count; at++)
            all[at] = -1;
        OK(AclCreateTensor(&tensor, ctx, &FLOATS(N), false));
        OK(AclTensorImport(tensor, all + starts[i], AclHostPtr));
        OK(AclPackTensors(pack, (AclTensor[]){tensor, tensor}, (int32_t[]){AclSrc, AclDst}, 2));
        OK(AclRunOperator(relu, queue, pack));
        OK(AclQueueFinish(queue));
        OK(AclDestroyTensor(tensor));
        for (int at = 0; at < count; at++)
            CHECK(all[at] == (at >= starts[i] && at < starts[i] + N ? 0 : -1));
    }
    munmap(pages, 3 * page); /* before the pack goes, which must not touch the memory */
}

CASE(imported_memory_starts_before_the_offset)
{
    static float values[6] = {-1, -2, -3, 4, -5, 6};
    AclTensorDescriptor desc = FLOATS(4);
    AclTensor tensor;
    void *memory;
    desc.boffset = 8;
    OK(AclCreateTensor(&tensor, ctx, &desc, true));
    OK(AclTensorImport(tensor, values, AclHostPtr));
    OK(AclPackTensors(pack, (AclTensor[]){tensor, tensor}, (int32_t[]){AclSrc, AclDst}, 2));
    OK(AclRunOperator(new_relu(ctx, desc), queue, pack));
    OK(AclMapTensor(tensor, &memory));
    CHECK(memory == values && memcmp(values, (float[]){-1, -2, 0, 4, 0, 6}, sizeof values) == 0);
}

CASE(create_and_destroy_pack)
{
    float values[4] = {1, 2, 3, 4}, back[4];
    AclTensorPack out = UNTOUCHED;
    FOR_BAD(CONTEXT) INVALID(AclCreateTensorPack(&out, bad));
    FOR_BAD(PACK) INVALID(AclDestroyTensorPack(bad));
    INVALID(AclCreateTensorPack(NULL, ctx));
    CHECK(out == UNTOUCHED);

    AclTensor tensor = new_tensor(ctx, FLOATS(4), values);
    OK(AclCreateTensorPack(&out, ctx));
    OK(AclPackTensor(out, tensor, AclSrc));
    OK(AclDestroyTensorPack(out));
    read_tensor(tensor, back);
    CHECK(memcmp(values, back, sizeof back) == 0);
}

CASE(pack_tensor)
{
    float back[4];
    AclTensor ones = new_tensor(ctx, FLOATS(4), (float[]){1, 1, 1, 1});
    AclTensor twos = new_tensor(ctx, FLOATS(4), (float[]){2, 2, 2, 2});
    AclTensor dst = new_tensor(ctx, FLOATS(4), NULL);
    FOR_BAD(PACK) INVALID(AclPackTensor(bad, ones, AclSrc));
    FOR_BAD(TENSOR) INVALID(AclPackTensor(pack, bad, AclSrc));
    OK(AclPackTensor(pack, ones, AclSlotUnknown));
    OK(AclPackTensor(pack, ones, INT32_MAX));
    for (int i = 0; i < 256; i++)
        OK(AclPackTensor(pack, new_tensor(ctx, FLOATS(3, 3), NULL), AclSrcVec + i));

    OK(AclPackTensor(pack, ones, AclSrc));
    OK(AclPackTensor(pack, twos, AclSrc));
    OK(AclPackTensor(pack, dst, AclDst));
    OK(AclDestroyTensor(twos)); /* the pack keeps its memory from being reused */
    new_tensor(ctx, FLOATS(4), (float[]){3, 3, 3, 3});
    OK(AclRunOperator(new_relu(ctx, FLOATS(4)), queue, pack));
    read_tensor(dst, back);
    CHECK(back[0] == 2);
}

CASE(pack_tensors)
{
    AclTensor tensor = new_tensor(ctx, FLOATS(4), NULL);
    AclOperator relu = new_relu(ctx, FLOATS(4));
    int32_t slots[] = {AclSrc, AclSrc1, AclDst};
    FOR_BAD(PACK) INVALID(AclPackTensors(bad, &tensor, slots, 1));
    OK(AclPackTensors(pack, NULL, NULL, 0));
    INVALID(AclPackTensors(pack, NULL, slots, 1));
    INVALID(AclPackTensors(pack, &tensor, NULL, 1));
    INVALID(AclPackTensors(pack, (AclTensor[]){(AclTensor)&tensor}, slots, 1)); /* a wrapper's address */

    FOR_BAD(TENSOR) INVALID(AclPackTensors(pack, ((AclTensor[]){tensor, bad, tensor}), slots, 3));
    INVALID(AclRunOperator(relu, queue, pack));
    SAYS("slot 30");
    OK(AclPackTensor(pack, tensor, AclDst));
    OK(AclRunOperator(relu, queue, pack));
}
