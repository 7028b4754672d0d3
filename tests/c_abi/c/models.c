/* aclcompute/AclModel.h. Each case is given its files by test_models.py. */
#include "check.h"

/* lookup.onnx: rows = table[ids] * scale, and kept = ids > 0. Row i of the table is {i, i + 0.1, -i}. */
static const char *const NAMES[] = {"ids", "scale"};

static void run_lookup(uint64_t flags, float tolerance)
{
    AclModel model;
    AclOperator op;
    int32_t slots[4];
    AclTensorDescriptor ids = SHAPE(ACL_INT64, 2), rows, kept;
    open_fixture();
    OK(AclLoadModel(&model, ctx, "lookup.onnx", flags));
    OK(AclCompileModel(&op, model, NAMES, &ids, 1));
    for (int i = 0; i < 4; i++)
        OK(AclGetModelSlot(model, ((const char *[]){"scale", "ids", "rows", "kept"})[i], &slots[i]));
    OK(AclDestroyModel(model));
    OK(AclGetOutputDescriptor(op, slots[2], &rows));
    OK(AclGetOutputDescriptor(op, slots[3], &kept));
    CHECK(rows.ndims == 2 && rows.shape[0] == 3 && rows.shape[1] == 2 && kept.data_type == ACL_BOOL);

    AclTensor tensors[] = {new_tensor(ctx, FLOATS(1), (float[]){2}), new_tensor(ctx, ids, (int64_t[]){3, 0}),
                           new_tensor(ctx, rows, NULL), new_tensor(ctx, kept, NULL)};
    OK(AclPackTensors(pack, tensors, slots, 3));
    INVALID(AclRunOperator(op, queue, pack));
    SAYS("the output 'kept'");
    OK(AclPackTensors(pack, tensors, slots, 4));
    OK(AclRunOperator(op, queue, pack));
    float got[6], wanted[] = {6, 6.2f, -6, 0, 0.2f, 0};
    uint8_t truths[2];
    read_tensor(tensors[2], got);
    read_tensor(tensors[3], truths);
    for (int i = 0; i < 6; i++)
        CHECK(fabsf(got[i] - wanted[i]) <= tolerance);
    CHECK((got[1] == wanted[1]) == !flags && truths[0] == 1 && truths[1] == 0);
    for (int i = 0; i < 4; i++)
        OK(AclDestroyTensor(tensors[i]));
    OK(AclDestroyOperator(op));
    free(rows.shape);
    free(kept.shape);
    close_fixture();
}

ALONE(a_model_runs_by_name_after_it_is_destroyed)
{
    run_lookup(0, 0);
    run_lookup(AclModelFloat16, 0.004f);
}

ALONE(one_operator_serves_a_range_of_lengths)
{
    AclModel model;
    AclOperator op;
    AclTensorDescriptor rows;
    int32_t length;
    int64_t ids[] = {4, 3, 2, 1, 0, 1};
    open_fixture();
    OK(AclLoadModel(&model, ctx, "lookup.onnx", 0));
    OK(AclDeclareDim(&length, "length", 1, 5));
    OK(AclCompileModel(&op, model, NAMES, &SHAPE(ACL_INT64, length), 1));
    OK(AclDestroyModel(model));
    for (int count = 1; count <= 6; count++) {
        float got[15];
        AclTensor tensors[] = {new_tensor(ctx, SHAPE(ACL_INT64, count), ids), new_tensor(ctx, FLOATS(1), (float[]){2}),
                               new_tensor(ctx, FLOATS(3, count), NULL), new_tensor(ctx, SHAPE(ACL_BOOL, count), NULL)};
        OK(AclPackTensors(pack, tensors, (int32_t[]){0, 1, 2, 3}, 4));
        if (count <= 5) {
            OK(AclGetOutputDescriptorFor(op, pack, 2, &rows));
            CHECK(rows.ndims == 2 && rows.shape[0] == 3 && rows.shape[1] == count);
            free(rows.shape);
            OK(AclRunOperator(op, queue, pack));
            read_tensor(tensors[2], got);
            for (int i = 0; i < count; i++)
                CHECK(got[3 * i] == 2 * ids[i]);
        } else {
            INVALID(AclRunOperator(op, queue, pack));
            SAYS("length is 6, but it was declared to be 1 to 5");
        }
        for (int i = 0; i < 4; i++)
            OK(AclDestroyTensor(tensors[i]));
    }
    OK(AclDestroyOperator(op));
    close_fixture();
}

/* Run a model of lookup.onnx on one id and one scale, and give the status of waiting for it. */
static AclStatus look_up(AclModel model, int64_t id, float scale, float *row)
{
    AclOperator op;
    AclTensorDescriptor ids = SHAPE(ACL_INT64, 1);
    OK(AclCompileModel(&op, model, NAMES, &ids, 1));
    AclTensor tensors[] = {new_tensor(ctx, ids, &id), new_tensor(ctx, FLOATS(1), &scale),
                           new_tensor(ctx, FLOATS(3, 1), NULL), new_tensor(ctx, SHAPE(ACL_BOOL, 1), NULL)};
    OK(AclPackTensors(pack, tensors, (int32_t[]){0, 1, 2, 3}, 4));
    OK(AclRunOperator(op, queue, pack));
    AclStatus status = AclQueueFinish(queue);
    if (status == AclSuccess) {
        read_tensor(tensors[2], row);
    } else {
        void *memory;
        SAYS("the node 'picked': an index is out of range");
        INVALID(AclMapTensor(tensors[2], &memory));
    }
    for (int i = 0; i < 4; i++)
        OK(AclDestroyTensor(tensors[i]));
    OK(AclDestroyOperator(op));
    return status;
}

ALONE(waiting_reports_an_id_past_the_table)
{
    AclModel model;
    float row[3];
    open_fixture();
    INVALID(AclLoadModelKeepingFloat32(&model, ctx, "lookup.onnx", (const char *[]){"pick"}, 1));
    SAYS("the nearest is 'picked'");
    INVALID(AclLoadModelKeepingFloat32(&model, ctx, "lookup.onnx", NULL, 1));
    OK(AclLoadModelKeepingFloat32(&model, ctx, "lookup.onnx", (const char *[]){"picked"}, 1));
    CHECK(look_up(model, 5, 1, row) == AclInvalidArgument);
    CHECK(look_up(model, 3, 1, row) == AclSuccess);
    CHECK(row[1] == 3.1f); /* which float16 cannot hold */
    OK(AclDestroyModel(model));
    close_fixture();
}

ALONE(a_model_describes_itself_and_refuses_misuse)
{
    open_fixture();
    AclModel model = UNTOUCHED;
    FOR_BAD(CONTEXT) INVALID(AclLoadModel(&model, bad, "lookup.onnx", 0));
    INVALID(AclLoadModel(&model, ctx, NULL, 0));
    INVALID(AclLoadModel(NULL, ctx, "lookup.onnx", 0));
    INVALID(AclLoadModel(&model, ctx, "missing.onnx", 0));
    INVALID(AclLoadModel(&model, ctx, write_file("text.onnx", "hello"), 0));
    SAYS("not an ONNX model");
    GIVES(AclUnsupportedConfig, AclLoadModel(&model, ctx, "odd.onnx", 0));
    SAYS("the operator Det");
    SAYS("the operator Bernoulli");
    GIVES(AclUnimplemented, AclLoadModel(&model, ctx, "lookup.onnx", 2));
    CHECK(model == UNTOUCHED);

    AclModelInfo info = ACL_MODEL_INFO_INIT;
    AclModelSlotInfo slot = ACL_MODEL_SLOT_INFO_INIT;
    int32_t id;
    OK(AclLoadModel(&model, ctx, "lookup.onnx", 0));
    OK(AclGetModelInfo(model, &info));
    CHECK(info.input_count == 2 && info.output_count == 2);
    OK(AclGetModelSlotInfo(model, 2, &slot));
    CHECK(!strcmp(slot.name, "rows") && slot.data_type == AclFloat32);
    CHECK(slot.ndims == 2 && slot.shape[0] == 3 && slot.shape[1] == -1);
    INVALID(AclGetModelSlotInfo(model, 4, &slot));
    INVALID(AclGetModelSlotInfo(model, -1, &slot));
    INVALID(AclGetModelSlot(model, "row", &id));
    SAYS("it has 'ids', 'scale', 'rows', 'kept'");

    AclOperator op = UNTOUCHED, *validate = ARM_COMPUTE_VALIDATE_OPERATOR_SUPPORT;
    const char *twice[] = {"ids", "ids"};
    AclTensorDescriptor ids = SHAPE(ACL_INT64, 2);
    INVALID(AclCompileModel(&op, model, NULL, NULL, 0));
    SAYS("the input 'ids' is missing");
    INVALID(AclCompileModel(&op, model, NAMES, &SHAPE(AclInt32, 2), 1));
    SAYS("expected dense int64 (n)");
    INVALID(AclCompileModel(&op, model, NAMES, ((AclTensorDescriptor[]){ids, FLOATS(2)}), 2));
    INVALID(AclCompileModel(&op, model, twice, ((AclTensorDescriptor[]){ids, ids}), 2));
    INVALID(AclCompileModel(&op, model, NAMES, NULL, 1));
    INVALID(AclCompileModel(&op, model, NAMES, &ids, (size_t)-1));
    CHECK(op == UNTOUCHED);
    OK(AclCompileModel(validate, model, NAMES, &ids, 1));
    GIVES(AclUnsupportedConfig, AclCompileModel(validate, model, NAMES, &FLOATS(2), 1));

    OK(AclDestroyModel(model));
    INVALID(AclDestroyModel(model));
    INVALID(AclGetModelInfo((AclModel)ctx, &info));
    close_fixture();
}

/* picture.onnx: y = -x, for x of (1, 3, 2, 2). */
ALONE(a_model_from_memory_takes_a_picture)
{
    static char bytes[4096];
    FILE *file = fopen("picture.onnx", "rb");
    size_t size = fread(bytes, 1, sizeof bytes, file);
    AclModel model = UNTOUCHED;
    AclOperator op;
    AclModelSlotInfo slot = ACL_MODEL_SLOT_INFO_INIT;
    AclModelOptions options = ACL_MODEL_OPTIONS_INIT;
    AclPicture picture = ACL_PICTURE_INIT;
    fclose(file);
    open_fixture();
    FOR_BAD(CONTEXT) INVALID(AclLoadModelFromMemory(&model, bad, bytes, size, NULL));
    INVALID(AclLoadModelFromMemory(&model, ctx, NULL, size, NULL));
    INVALID(AclLoadModelFromMemory(&model, ctx, bytes, 0, NULL));
    INVALID(AclLoadModelFromMemory(&model, ctx, bytes, SIZE_MAX, NULL));
    INVALID(AclLoadModelFromMemory(&model, ctx, bytes, (size_t)1 << 31, NULL));
    INVALID(AclLoadModelFromMemory(&model, ctx, bytes, size / 2, NULL));
    SAYS("truncated");
    options.picture_count = 2;
    INVALID(AclLoadModelExt(&model, ctx, "picture.onnx", &options));
    options.pictures = (const AclPicture *[]){&picture, &picture};
    INVALID(AclLoadModelExt(&model, ctx, "picture.onnx", &options));
    SAYS("pictures[0]'s input is a null pointer");
    picture.input = "x";
    INVALID(AclLoadModelExt(&model, ctx, "picture.onnx", &options));
    SAYS("given twice");
    options.picture_count = 1;
    picture.pixels = "yuyv";
    INVALID(AclLoadModelExt(&model, ctx, "picture.onnx", &options));
    CHECK(model == UNTOUCHED);
    OK(AclLoadModelExt(&model, ctx, "picture.onnx", NULL));
    OK(AclDestroyModel(model));

    picture.pixels = "bgr", picture.mean[0] = 100, picture.scale[2] = 0.5f;
    OK(AclLoadModelFromMemory(&model, ctx, bytes, size, &options));
    memset(bytes, 0, size);
    OK(AclGetModelSlotInfo(model, 0, &slot));
    CHECK(slot.data_type == AclUInt8 && slot.shape[0] == 3 && slot.shape[1] == 2 && slot.shape[3] == 1);
    AclTensorDescriptor padded = SHAPE(AclUInt8, 3, 2, 2, 1);
    padded.strides = (int64_t[]){1, 3, 8, 16};
    OK(AclCompileModel(&op, model, &picture.input, &padded, 1));
    uint8_t pixels[] = {2, 3, 255, 4, 5, 6, 99, 99, 8, 9, 10, 12, 13, 14};
    AclTensor tensors[] = {new_tensor(ctx, padded, pixels), new_tensor(ctx, FLOATS(2, 2, 3, 1), NULL)};
    OK(AclPackTensors(pack, tensors, (int32_t[]){0, 1}, 2));
    OK(AclRunOperator(op, queue, pack));
    float got[12], wanted[] = {-155, 94, 90, 86, -3, -5, -9, -13, -1, -2, -4, -6};
    read_tensor(tensors[1], got);
    CHECK(memcmp(got, wanted, sizeof got) == 0);
}
