/* AclDeclareDim, with products and activations. sketches.c and models.c have their own cases. */
#include "check.h"

enum { K = 9, N = 7, MOST = 6 };

CASE(a_dim_is_one_number_for_its_name_and_bounds)
{
    int32_t first, again, other = 77;
    AclTensor tensor;
    AclOperator op;
    OK(AclDeclareDim(&first, "rows", 1, MOST));
    OK(AclDeclareDim(&again, "rows", 1, MOST));
    INVALID(AclDeclareDim(NULL, "rows", 1, 2));
    INVALID(AclDeclareDim(&other, NULL, 1, 2));
    INVALID(AclDeclareDim(&other, "", 1, 2));
    INVALID(AclDeclareDim(&other, "rows", 3, 2));
    INVALID(AclDeclareDim(&other, "rows", -1, 2));
    CHECK(first < 0 && again == first && other == 77);
    OK(AclDeclareDim(&other, "rows", 2, MOST));
    CHECK(other != first);
    INVALID(AclCreateTensor(&tensor, ctx, &FLOATS(first), true));
    SAYS("has a Dim");
    INVALID(AclActivation(&op, ctx, &FLOATS(first - 100000), &FLOATS(first - 100000), RELU));
    SAYS("negative extent");
}

CASE(one_product_and_one_activation_serve_any_number_of_rows)
{
    float a[MOST * K], b[K * N], y[MOST * N];
    int32_t rows;
    AclOperator product, relu;
    AclTensorDescriptor found;
    AclGemmDescriptor desc = ACL_GEMM_DESCRIPTOR_INIT;
    OK(AclDeclareDim(&rows, "rows", 1, MOST));
    desc.a = &FLOATS(K, rows);
    desc.b = &FLOATS(N, K);
    OK(AclGemm(&product, ctx, &desc));
    OK(AclActivation(&relu, ctx, &FLOATS(N, rows), &FLOATS(N, rows), RELU));
    OK(AclGetOutputDescriptor(product, AclDst, &found));
    CHECK(found.shape[0] == N && found.shape[1] == rows && !found.strides);
    free(found.shape);
    INVALID(AclGetOutputDescriptorFor(product, pack, AclDst, &found));
    SAYS("no tensor in slot");
    FOR_BAD(OPERATOR) INVALID(AclGetOutputDescriptorFor(bad, pack, AclDst, &found));
    FOR_BAD(PACK) INVALID(AclGetOutputDescriptorFor(product, bad, AclDst, &found));

    fill(a, COUNT(a), 1);
    fill(b, COUNT(b), 2);
    for (int m = 1; m <= MOST; m++) {
        AclTensor tensors[] = {new_tensor(ctx, FLOATS(K, m), a), new_tensor(ctx, FLOATS(N, K), b), NULL};
        OK(AclPackTensors(pack, tensors, (int32_t[]){AclGemmSlotA, AclGemmSlotB}, 2));
        INVALID(AclGetOutputDescriptorFor(product, pack, AclGemmSlotB, &found));
        OK(AclGetOutputDescriptorFor(product, pack, AclDst, &found));
        CHECK(found.shape[0] == N && found.shape[1] == m);
        tensors[2] = new_tensor(ctx, found, NULL);
        free(found.shape);
        OK(AclPackTensor(pack, tensors[2], AclDst));
        OK(AclRunOperator(product, queue, pack));
        OK(AclPackTensor(pack, tensors[2], AclSrc));
        OK(AclRunOperator(relu, queue, pack));
        read_tensor(tensors[2], y);
        for (int i = 0; i < m * N; i++)
            CHECK(y[i] == fmaxf(0, dot(a + i / N * K, 1, b + i % N, N, K)));
        for (int i = 0; i < 3; i++)
            OK(AclDestroyTensor(tensors[i]));
    }
    OK(AclDestroyOperator(product));
    OK(AclDestroyOperator(relu));
}
