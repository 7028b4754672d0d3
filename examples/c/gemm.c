/* A matrix product on the best device, with its kernel chosen by a heuristics file.
 *
 *     cc gemm.c $(acl config --cflags --libs) -o gemm
 *     env -i ./gemm gemm.mlgo
 */
#include <aclcompute/AclExt.h>
#include <stdio.h>
#include <stdlib.h>

enum { M = 256, N = 384, K = 128 };

static void check(AclStatus status)
{
    if (status != AclSuccess) {
        fprintf(stderr, "%s: %s\n", AclGetStatusName(status), AclGetLastError());
        exit(EXIT_FAILURE);
    }
}

/* Small integers, so that the product is exact. */
static float element(int index)
{
    return (float)(index % 7 - 3);
}

static AclTensor filled_tensor(AclContext ctx, const AclTensorDescriptor *desc)
{
    AclTensor tensor;
    void *memory;
    check(AclCreateTensor(&tensor, ctx, desc, true));
    check(AclMapTensor(tensor, &memory));
    for (int i = 0; i < desc->shape[0] * desc->shape[1]; i++)
        ((float *)memory)[i] = element(i);
    check(AclUnmapTensor(tensor, memory));
    return tensor;
}

static int count_wrong(const float *result)
{
    int wrong = 0;
    for (int i = 0; i < M * N; i += 97) {
        float sum = 0;
        for (int k = 0; k < K; k++)
            sum += element(i / N * K + k) * element(k * N + i % N);
        wrong += result[i] != sum;
    }
    return wrong;
}

int main(int argc, char **argv)
{
    AclContext ctx;
    AclContextOptions options = {.kernel_config_file = argc > 1 ? argv[1] : NULL};
    check(AclCreateContext(&ctx, AclGpuOcl, &options));

    /* The fastest dimension comes first, so a row-major matrix is {columns, rows}. */
    AclTensorDescriptor a = {.ndims = 2, .shape = (int32_t[]){K, M}, .data_type = AclFloat32};
    AclTensorDescriptor b = {.ndims = 2, .shape = (int32_t[]){N, K}, .data_type = AclFloat32};
    AclTensorDescriptor dst = {.ndims = 2, .shape = (int32_t[]){N, M}, .data_type = AclFloat32};

    AclOperator gemm;
    AclGemmDescriptor product = ACL_GEMM_DESCRIPTOR_INIT;
    product.a = &a;
    product.b = &b;
    product.dst = &dst;
    check(AclGemm(&gemm, ctx, &product));

    AclTensor tensors[3] = {filled_tensor(ctx, &a), filled_tensor(ctx, &b), NULL};
    int32_t slots[3] = {AclGemmSlotA, AclGemmSlotB, AclGemmSlotDst};
    AclTensorPack pack;
    check(AclCreateTensor(&tensors[2], ctx, &dst, true));
    check(AclCreateTensorPack(&pack, ctx));
    check(AclPackTensors(pack, tensors, slots, 3));

    AclQueue queue;
    void *result;
    check(AclCreateQueue(&queue, ctx, NULL));
    check(AclRunOperator(gemm, queue, pack));
    check(AclMapTensor(tensors[2], &result)); /* waits for the run */
    int wrong = count_wrong(result);
    check(AclUnmapTensor(tensors[2], result));

    AclDeviceInfo device = ACL_DEVICE_INFO_INIT;
    AclGemmInfo chosen = ACL_GEMM_INFO_INIT;
    check(AclGetContextDeviceInfo(ctx, &device));
    check(AclGetGemmInfo(gemm, &chosen));
    printf("device: %s (%s)\n", device.name, device.ip_target);
    printf("config: %s (%s)\n", chosen.config, chosen.config_source);
    printf("result: %s\n", wrong ? "WRONG" : "correct");

    for (int i = 0; i < 3; i++)
        check(AclDestroyTensor(tensors[i]));
    check(AclDestroyTensorPack(pack));
    check(AclDestroyQueue(queue));
    check(AclDestroyOperator(gemm));
    check(AclDestroyContext(ctx));
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
