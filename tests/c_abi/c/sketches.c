#include "check.h"

#define IDS(...) (int32_t[]){__VA_ARGS__}, COUNT(((int32_t[]){__VA_ARGS__}))

enum { M = 5, N = 7, K = 9 };

static AclSketch sketch;

static int32_t input(AclTensorDescriptor desc, uint64_t flags)
{
    int32_t id = 0;
    OK(AclSketchInput(&id, sketch, &desc, flags));
    CHECK(id > 0);
    return id;
}

static int32_t apply(const char *name, const int32_t *inputs, size_t count, const char *attributes)
{
    int32_t id = 0;
    OK(AclSketchOp(&id, sketch, name, inputs, count, attributes));
    CHECK(id < 0);
    return id;
}

static int32_t output(int32_t value, const AclTensorDescriptor *desc)
{
    int32_t id = 0;
    OK(AclSketchOutput(&id, sketch, value, desc));
    CHECK(id > 0);
    return id;
}

static AclTensor packed(int32_t slot, AclTensorDescriptor desc, const void *bytes)
{
    AclTensor tensor = new_tensor(ctx, desc, bytes);
    OK(AclPackTensor(pack, tensor, slot));
    return tensor;
}

static AclOperator compiled(void)
{
    AclOperator op = NULL;
    OK(AclCompileSketch(&op, sketch));
    OK(AclDestroySketch(sketch));
    return op;
}

CASE(a_layer_with_constant_weights)
{
    float x[M * K], w[K * N], bias[N], y[M * N];
    int32_t half = 0;
    OK(AclCreateSketch(&sketch, ctx));
    int32_t left = input(FLOATS(K, M), 0), right = input(FLOATS(N, K), AclSketchConstant);
    int32_t shift = input(FLOATS(N), 0);
    OK(AclSketchReal(&half, sketch, 0.5));
    int32_t sum = apply("add", IDS(apply("matmul", IDS(left, right), NULL), shift), "");
    int32_t bent = apply("leaky_relu", IDS(sum), "slope=0.25");
    int32_t result = output(apply("multiply", IDS(bent, half), NULL), NULL);
    AclOperator op = compiled();

    fill(x, COUNT(x), 1);
    fill(bias, COUNT(bias), 2);
    AclTensor tensors[] = {packed(left, FLOATS(K, M), x), packed(right, FLOATS(N, K), NULL),
                           packed(result, FLOATS(N, M), NULL), NULL};
    INVALID(AclRunOperator(op, queue, pack));
    SAYS("no tensor in slot");
    tensors[3] = packed(shift, FLOATS(N), bias);
    for (int round = 0; round < 3; round++) {
        void *memory = NULL;
        fill(w, COUNT(w), 3 + round);
        if (round == 2) {
            OK(AclDestroyTensor(tensors[1]));
            tensors[1] = packed(right, FLOATS(N, K), NULL);
        }
        OK(AclMapTensor(tensors[1], &memory));
        memcpy(memory, w, sizeof w);
        OK(AclUnmapTensor(tensors[1], memory));
        OK(AclRunOperator(op, queue, pack));
        read_tensor(tensors[2], y);
        for (int i = 0; i < M * N; i++) {
            float wanted = dot(x + i / N * K, 1, w + i % N, N, K) + bias[i % N];
            CHECK(y[i] == (wanted < 0 ? wanted / 4 : wanted) / 2);
        }
    }
    for (int i = 0; i < COUNT(tensors); i++)
        OK(AclDestroyTensor(tensors[i]));
    OK(AclDestroyOperator(op));
}

CASE(a_diamond_with_two_outputs_is_one_kernel)
{
    int32_t x[M * N], squares[M * N], one = 0;
    uint8_t flags[M * N];
    AclTensorDescriptor ints = SHAPE(AclInt32, N, M), turned = ints, found;
    turned.strides = (int64_t[]){4 * M, 4};
    OK(AclCreateSketch(&sketch, ctx));
    int32_t source = input(ints, 0);
    input(FLOATS(3), 0); /* unused, so a run does not need it */
    OK(AclSketchInteger(&one, sketch, 1));
    int32_t above = apply("add", IDS(source, one), NULL), below = apply("subtract", IDS(source, one), NULL);
    int32_t product = apply("multiply", IDS(above, below), NULL), first = output(product, &turned);
    int32_t larger = apply("greater", IDS(product, source), NULL), second = 0;
    OK(AclGetSketchDescriptor(sketch, larger, &found));
    CHECK(found.data_type == ACL_BOOL);
    free(found.shape);
    second = output(apply("cast", IDS(larger), "dtype=uint8"), NULL);
    OK(AclGetSketchDescriptor(sketch, product, &found));
    CHECK(found.ndims == 2 && found.shape[0] == N && found.data_type == AclInt32 && !found.strides);
    free(found.shape);
    AclOperator op = compiled();

    AclOperatorInfo info = ACL_OPERATOR_INFO_INIT;
    OK(AclGetOperatorInfo(op, &info));
    CHECK(info.kernel_count == 1 && info.scratch_bytes == 0);
    INVALID(AclGetOutputDescriptor(op, source, &found));
    OK(AclGetOutputDescriptor(op, first, &found));
    for (int i = 0; i < M * N; i++)
        x[i] = i - 9;
    AclTensor tensors[] = {packed(source, ints, x), packed(first, found, NULL),
                           packed(second, SHAPE(AclUInt8, N, M), NULL)};
    free(found.shape);
    free(found.strides);
    OK(AclRunOperator(op, queue, pack));
    read_tensor(tensors[1], squares);
    read_tensor(tensors[2], flags);
    for (int i = 0; i < M * N; i++)
        CHECK(squares[i % N * M + i / N] == x[i] * x[i] - 1 && flags[i] == (x[i] * x[i] - 1 > x[i]));
    for (int i = 0; i < COUNT(tensors); i++)
        OK(AclDestroyTensor(tensors[i]));
    OK(AclDestroyOperator(op));
}

CASE(attention_reads_only_as_many_keys_as_a_tensor_says)
{
    float q[] = {0}, k[] = {1, 2, 3}, v[] = {2, 4, 100}, y[1];
    int32_t count[] = {2};
    OK(AclCreateSketch(&sketch, ctx));
    int32_t query = input(FLOATS(1, 1), 0), key = input(FLOATS(1, 3), 0), value = input(FLOATS(1, 3), 0);
    int32_t length = input(SHAPE(AclInt32, 1), 0);
    int32_t result = output(apply("attention", IDS(query, key, value, 0, length), "causal=true"), NULL);
    AclOperator op = compiled();

    AclTensor tensors[] = {packed(result, FLOATS(1, 1), NULL), packed(query, FLOATS(1, 1), q),
                           packed(key, FLOATS(1, 3), k), packed(value, FLOATS(1, 3), v),
                           packed(length, SHAPE(AclInt32, 1), count)};
    OK(AclRunOperator(op, queue, pack));
    read_tensor(tensors[0], y);
    CHECK(y[0] == 3);
    for (int i = 0; i < COUNT(tensors); i++)
        OK(AclDestroyTensor(tensors[i]));
    OK(AclDestroyOperator(op));
}

CASE(a_cache_is_written_in_order_for_any_number_of_rows)
{
    int32_t rows;
    char flat[40];
    OK(AclDeclareDim(&rows, "rows", 1, 3));
    OK(AclCreateSketch(&sketch, ctx));
    int32_t cache = input(FLOATS(2, 4), 0), x = input(FLOATS(2, rows), 0), at = input(SHAPE(AclInt32, rows), 0);
    int32_t corner = input(FLOATS(1, 1), 0), fixed = input(FLOATS(2, 4), AclSketchConstant);
    int32_t before = output(apply("sum", IDS(cache), NULL), NULL);
    OK(AclSketchScatter(sketch, cache, 1, at, x));
    OK(AclSketchWrite(sketch, cache, (int32_t[]){1, 3}, corner));
    int32_t after = output(apply("sum", IDS(cache), NULL), NULL);
    snprintf(flat, sizeof flat, "shape={%d, 2}", rows);
    int32_t turned = output(apply("reshape", IDS(x), flat), NULL);

    INVALID(AclSketchWrite(sketch, cache, (int32_t[]){2, 0}, corner));
    SAYS("does not lie in");
    INVALID(AclSketchWrite(sketch, cache, (int32_t[]){0, 2}, x));
    INVALID(AclSketchWrite(sketch, cache, NULL, corner));
    INVALID(AclSketchWrite(sketch, fixed, (int32_t[]){0, 0}, corner));
    INVALID(AclSketchWrite(sketch, turned, (int32_t[]){0, 0}, corner));
    INVALID(AclSketchScatter(sketch, cache, 2, at, x));
    INVALID(AclSketchScatter(sketch, cache, 1, x, x));
    INVALID(AclSketchScatter(sketch, cache, 1, at, 0));
    AclOperator op = compiled();

    for (int count = 1; count <= 3; count++) {
        float got[8], wanted[8] = {1, 1, 1, 1, 1, 1, 1, 1}, values[] = {2, 3, 4, 5, 6, 7}, total = 0;
        int32_t places[] = {3, 0, 2};
        AclTensor tensors[] = {packed(cache, FLOATS(2, 4), wanted), packed(x, FLOATS(2, count), values),
                               packed(at, SHAPE(AclInt32, count), places),
                               packed(corner, FLOATS(1, 1), (float[]){100}), NULL, NULL, NULL};
        for (int i = 0; i < 3; i++) {
            AclTensorDescriptor desc;
            int32_t slot = (int32_t[]){before, after, turned}[i];
            OK(AclGetOutputDescriptorFor(op, pack, slot, &desc));
            CHECK(i < 2 ? desc.ndims == 0 : desc.shape[0] == count && desc.shape[1] == 2);
            tensors[4 + i] = packed(slot, desc, NULL);
            free(desc.shape);
        }
        OK(AclRunOperator(op, queue, pack));
        for (int i = 0; i < 2 * count; i++)
            wanted[2 * places[i / 2] + i % 2] = values[i];
        wanted[7] = 100;
        for (int i = 0; i < 8; i++)
            total += wanted[i];
        read_tensor(tensors[0], got);
        CHECK(!memcmp(got, wanted, sizeof got));
        read_tensor(tensors[4], got);
        read_tensor(tensors[5], got + 1);
        CHECK(got[0] == 8 && got[1] == total);
        for (int i = 0; i < COUNT(tensors); i++)
            OK(AclDestroyTensor(tensors[i]));
    }
    OK(AclDestroyOperator(op));
}

CASE(a_bad_operator_is_refused_when_it_is_added)
{
    int32_t id = 77, number = 0;
    AclOperator op = UNTOUCHED;
    AclTensorDescriptor found;
    OK(AclCreateSketch(&sketch, ctx));
    int32_t x = input(FLOATS(K, M), 0), w = input(FLOATS(N, K), 0);
    OK(AclSketchReal(&number, sketch, 2));
    OK(AclSketchOp(NULL, sketch, "matmul", IDS(x, w), NULL));
    INVALID(AclSketchOp(NULL, sketch, "matmul", IDS(w, x), NULL));
    INVALID(AclSketchOp(&id, sketch, "matmul", IDS(x, x), NULL));
    SAYS("matmul of float32 (5, 9), float32 (5, 9)");
    INVALID(AclSketchOp(&id, sketch, "Relu", IDS(x), NULL));
    SAYS("no operator 'Relu'; see relu");
    INVALID(AclSketchOp(&id, sketch, "add", IDS(x, 1000), NULL));
    SAYS("no value with the id 1000");
    INVALID(AclSketchOp(&id, sketch, "add", IDS(x, 0), NULL));
    INVALID(AclSketchOp(&id, sketch, "add", IDS(x), NULL));
    INVALID(AclSketchOp(&id, sketch, "transpose", IDS(number), NULL));
    INVALID(AclSketchOp(&id, sketch, "relu", NULL, 1, NULL));
    INVALID(AclSketchOp(&id, sketch, "relu", UNTOUCHED, (size_t)-1, NULL));
    INVALID(AclSketchOp(&id, sketch, NULL, IDS(x), NULL));
    INVALID(AclSketchOp(&id, sketch, "softmax", IDS(x), "dim=0"));
    SAYS("softmax(x, axis)");
    INVALID(AclSketchOp(&id, sketch, "softmax", IDS(x), "axis=2"));
    SAYS("axis 2 is out of range");
    INVALID(AclSketchOp(&id, sketch, "softmax", IDS(x), "axis={0"));
    GIVES(AclUnimplemented, AclSketchInput(&id, sketch, &FLOATS(1), 2));
    INVALID(AclSketchInput(&id, sketch, NULL, 0));
    INVALID(AclSketchInput(NULL, sketch, &FLOATS(1), 0));
    INVALID(AclSketchOutput(&id, sketch, number, NULL));
    INVALID(AclSketchOutput(&id, sketch, x, &FLOATS(M, K)));
    INVALID(AclGetSketchDescriptor(sketch, 0, &found));
    INVALID(AclGetSketchDescriptor(sketch, x, NULL));
    INVALID(AclCompileSketch(&op, sketch));
    SAYS("AclSketchOutput");
    GIVES(AclUnsupportedConfig, AclCompileSketch(ARM_COMPUTE_VALIDATE_OPERATOR_SUPPORT, sketch));
    INVALID(AclSketchOp(&id, sketch, "relu", IDS(output(x, NULL)), NULL));
    SAYS("is an output");
    CHECK(id == 77 && op == UNTOUCHED);
    OK(AclCompileSketch(ARM_COMPUTE_VALIDATE_OPERATOR_SUPPORT, sketch));
    OK(AclDestroySketch(sketch));
}

CASE(sketch_handles)
{
    int32_t id;
    AclOperator op;
    AclTensorDescriptor found;
    INVALID(AclCreateSketch(NULL, ctx));
    FOR_BAD(CONTEXT) INVALID(AclCreateSketch(&sketch, bad));
    FOR_BAD(SKETCH) {
        INVALID(AclSketchInput(&id, bad, &FLOATS(1), 0));
        INVALID(AclSketchReal(&id, bad, 1));
        INVALID(AclSketchInteger(&id, bad, 1));
        INVALID(AclSketchOp(&id, bad, "relu", IDS(1), NULL));
        INVALID(AclSketchOutput(&id, bad, 1, NULL));
        INVALID(AclSketchWrite(bad, 1, &id, 1));
        INVALID(AclSketchScatter(bad, 1, 0, 1, 1));
        INVALID(AclGetSketchDescriptor(bad, 1, &found));
        INVALID(AclCompileSketch(&op, bad));
        INVALID(AclDestroySketch(bad));
    }
    AclContext gone = new_context(NULL);
    OK(AclCreateSketch(&sketch, gone));
    OK(AclDestroyContext(gone));
    output(apply("relu", IDS(input(FLOATS(4), 0)), NULL), NULL);
    GIVES(AclInvalidObjectState, AclCompileSketch(&op, sketch));
    OK(AclDestroySketch(sketch));
}
