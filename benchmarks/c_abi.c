/* The C side of c_abi.py. `c_abi SIZE` configures a square float32 GEMM, and prints its config once a first
 * result has been checked. Then, for each count on stdin, it prints the seconds that so many runs take. */
#include <aclcompute/AclExt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void check(AclStatus status)
{
    if (status != AclSuccess) {
        fprintf(stderr, "%s: %s\n", AclGetStatusName(status), AclGetLastError());
        exit(EXIT_FAILURE);
    }
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static float *map(AclTensor tensor)
{
    void *memory;
    check(AclMapTensor(tensor, &memory));
    return memory;
}

static bool last_row_is_right(const AclTensor tensors[3], size_t size)
{
    const float *a = map(tensors[0]), *b = map(tensors[1]), *result = map(tensors[2]);
    size_t row = (size - 1) * size;
    bool is_right = true;
    for (size_t column = 0; column < size; column++) {
        double sum = 0;
        for (size_t k = 0; k < size; k++)
            sum += (double)a[row + k] * b[k * size + column];
        is_right &= fabs(result[row + column] - sum) < 1e-3;
    }
    for (int i = 0; i < 3; i++)
        check(AclUnmapTensor(tensors[i], NULL));
    return is_right;
}

int main(int argc, char **argv)
{
    int32_t size = argc > 1 ? atoi(argv[1]) : 8;
    AclTensorDescriptor matrix = {.ndims = 2, .shape = (int32_t[]){size, size}, .data_type = AclFloat32};
    AclGemmDescriptor product = ACL_GEMM_DESCRIPTOR_INIT;
    AclGemmInfo info = ACL_GEMM_INFO_INIT;
    AclContext ctx;
    AclQueue queue;
    AclTensorPack pack;
    AclTensor tensors[3];
    AclOperator gemm;

    product.a = product.b = &matrix;
    check(AclCreateContext(&ctx, AclGpuOcl, NULL));
    check(AclCreateQueue(&queue, ctx, NULL));
    check(AclCreateTensorPack(&pack, ctx));
    check(AclGemm(&gemm, ctx, &product));
    for (int i = 0; i < 3; i++) {
        check(AclCreateTensor(&tensors[i], ctx, &matrix, true));
        float *values = map(tensors[i]);
        for (size_t at = 0; at < (size_t)size * size; at++)
            values[at] = (float)(2 * drand48() - 1);
        check(AclUnmapTensor(tensors[i], values));
    }
    check(AclPackTensors(pack, tensors, (int32_t[]){AclGemmSlotA, AclGemmSlotB, AclGemmSlotDst}, 3));
    check(AclRunOperator(gemm, queue, pack));
    if (!last_row_is_right(tensors, (size_t)size)) {
        fputs("the result is wrong\n", stderr);
        return EXIT_FAILURE;
    }
    check(AclGetGemmInfo(gemm, &info));
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts(info.config);

    for (int count; scanf("%d", &count) == 1;) {
        double start = now();
        for (int i = 0; i < count; i++)
            check(AclRunOperator(gemm, queue, pack));
        check(AclQueueFinish(queue));
        printf("%.9f\n", now() - start);
    }
    return EXIT_SUCCESS;
}
