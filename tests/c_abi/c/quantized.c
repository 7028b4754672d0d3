/* Quantised weights, in products and sketches. */
#include "check.h"

enum { K = 32, N = 3 };

/* Whether x times the transpose of `weights` is what these values give. */
static bool multiplies_as(AclTensor weights, const float *values)
{
    float x[K], y[N];
    bool right = true;
    AclOperator product;
    AclGemmDescriptor desc = ACL_GEMM_DESCRIPTOR_INIT;
    fill(x, K, 1);
    AclTensor tensors[] = {new_tensor(ctx, FLOATS(K, 1), x), NULL, new_tensor(ctx, FLOATS(N, 1), NULL)};
    desc.a = &FLOATS(K, 1);
    OK(AclTransposeWeights(&tensors[1], weights));
    FOR_BAD(TENSOR) INVALID(AclGemmWithWeights(&product, ctx, &desc, bad));
    OK(AclGemmWithWeights(&product, ctx, &desc, tensors[1]));
    OK(AclPackTensors(pack, tensors, (int32_t[]){AclGemmSlotA, AclGemmSlotB, AclGemmSlotDst}, 3));
    OK(AclRunOperator(product, queue, pack));
    read_tensor(tensors[2], y);
    for (int i = 0; i < N; i++)
        right &= y[i] == dot(x, 1, values + i * K, 1, K);
    OK(AclPackTensor(pack, weights, AclGemmSlotB));
    INVALID(AclRunOperator(product, queue, pack));
    for (int i = 0; i < 3; i++)
        OK(AclDestroyTensor(tensors[i]));
    OK(AclDestroyOperator(product));
    return right;
}

CASE(weights_from_a_gguf_file_multiply_and_are_gathered)
{
    uint8_t blocks[N][18];
    float values[N * K], row[K];
    AclTensor weights, other = UNTOUCHED;
    for (int i = 0; i < N; i++) {
        blocks[i][0] = 0, blocks[i][1] = 0x38; /* 0.5 */
        for (int j = 0; j < 16; j++) {
            const int low = (i + j) % 16, high = (5 * j + i) % 16;
            blocks[i][2 + j] = (uint8_t)(low | high << 4);
            values[i * K + j] = (low - 8) * 0.5f, values[i * K + 16 + j] = (high - 8) * 0.5f;
        }
    }
    INVALID(AclCreateTensorFromGguf(&other, ctx, &FLOATS(K, N), "q4_0", blocks, sizeof blocks - 1));
    SAYS("take 54 bytes");
    INVALID(AclCreateTensorFromGguf(&other, ctx, &FLOATS(K, N), "q4_k", blocks, sizeof blocks));
    INVALID(AclCreateTensorFromGguf(&other, ctx, &FLOATS(K, N), NULL, blocks, sizeof blocks));
    INVALID(AclCreateTensorFromGguf(&other, ctx, &FLOATS(K, N), "q4_0", NULL, sizeof blocks));
    CHECK(other == UNTOUCHED);
    OK(AclCreateTensorFromGguf(&weights, ctx, &FLOATS(K, N), "q4_0", blocks, sizeof blocks));
    CHECK(multiplies_as(weights, values));

    void *memory;
    AclTensorDescriptor found;
    INVALID(AclMapTensor(weights, &memory));
    OK(AclGetTensorDescriptor(weights, &found));
    CHECK(found.shape[0] == K && found.shape[1] == N && found.data_type == AclFloat32 && !found.strides);
    free(found.shape);

    AclSketch sketch;
    AclOperator look_up;
    int32_t ids[3], rows;
    OK(AclCreateSketch(&sketch, ctx));
    FOR_BAD(TENSOR) INVALID(AclSketchWeights(&ids[0], sketch, bad));
    OK(AclSketchWeights(&ids[0], sketch, weights));
    OK(AclSketchInput(&ids[1], sketch, &SHAPE(AclInt32, 1), 0));
    OK(AclSketchOp(&rows, sketch, "gather", ids, 2, NULL));
    OK(AclSketchOutput(&ids[2], sketch, rows, NULL));
    OK(AclCompileSketch(&look_up, sketch));
    AclTensor tensors[] = {weights, new_tensor(ctx, SHAPE(AclInt32, 1), (int32_t[]){2}),
                           new_tensor(ctx, FLOATS(K, 1), NULL)};
    OK(AclPackTensors(pack, tensors, ids, 3));
    OK(AclRunOperator(look_up, queue, pack));
    read_tensor(tensors[2], row);
    CHECK(!memcmp(row, values + 2 * K, sizeof row));
    for (int i = 0; i < 3; i++)
        OK(AclDestroyTensor(tensors[i]));
    OK(AclDestroyOperator(look_up));
    OK(AclDestroySketch(sketch));
}

CASE(weights_from_codes_and_from_floats)
{
    int8_t codes[N * K];
    float scales[N] = {1, 2, 0.5f}, values[N * K];
    AclTensor weights, other = UNTOUCHED;
    for (int i = 0; i < N * K; i++)
        codes[i] = (int8_t)(i % 15 - 7), values[i] = codes[i] * scales[i / K];
    AclTensor given[] = {new_tensor(ctx, SHAPE(AclInt8, K, N), codes), new_tensor(ctx, FLOATS(N), scales),
                         new_tensor(ctx, FLOATS(K, N), values)};
    INVALID(AclCreateTensorFromCodes(&other, given[0], given[1], NULL, "bits=4, axis=0"));
    SAYS("scales have the shape");
    INVALID(AclCreateTensorFromCodes(&other, given[0], given[1], NULL, "bytes=4"));
    INVALID(AclQuantizeTensor(&other, given[2], "int3", NULL));
    INVALID(AclTransposeWeights(&other, given[2]));
    FOR_BAD(TENSOR) INVALID(AclQuantizeTensor(&other, bad, "int4", NULL));
    CHECK(other == UNTOUCHED);
    OK(AclCreateTensorFromCodes(&weights, given[0], given[1], NULL, "bits=4, axis=1"));
    OK(AclQuantizeTensor(&other, given[2], "int4", "axis=1"));
    for (int i = 0; i < 3; i++)
        OK(AclDestroyTensor(given[i]));
    CHECK(multiplies_as(weights, values) && multiplies_as(other, values));
    OK(AclDestroyTensor(weights));
    OK(AclDestroyTensor(other));
}
