/* A host that has its own OpenCL context, queue and buffers, and runs a GEMM between its own commands.
 *
 *     cc shared_opencl.c $(acl config --cflags --libs) -lOpenCL -o shared_opencl
 */
#include <aclcompute/AclExt.h>
#include <arm_compute/AclOpenClExt.h>
#include <stdio.h>
#include <stdlib.h>

enum { M = 64, N = 48, K = 32 };

static void check(AclStatus status)
{
    if (status != AclSuccess) {
        fprintf(stderr, "%s: %s\n", AclGetStatusName(status), AclGetLastError());
        exit(EXIT_FAILURE);
    }
}

static void check_cl(cl_int code)
{
    if (code != CL_SUCCESS) {
        fprintf(stderr, "OpenCL error %d\n", code);
        exit(EXIT_FAILURE);
    }
}

static cl_device_id find_device(void)
{
    const cl_device_type preferred[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL};
    cl_platform_id platforms[16];
    cl_device_id device;
    cl_uint count;
    check_cl(clGetPlatformIDs(16, platforms, &count));
    for (int choice = 0; choice < 2; choice++)
        for (cl_uint i = 0; i < count && i < 16; i++)
            if (clGetDeviceIDs(platforms[i], preferred[choice], 1, &device, NULL) == CL_SUCCESS)
                return device;
    check_cl(CL_DEVICE_NOT_FOUND);
    return NULL;
}

int main(void)
{
    /* The host's own objects. */
    cl_int code;
    cl_device_id device = find_device();
    cl_context own_context = clCreateContext(NULL, 1, &device, NULL, NULL, &code);
    check_cl(code);
    cl_command_queue own_queue = clCreateCommandQueueWithProperties(own_context, device, NULL, &code);
    check_cl(code);

    /* The context must be replaced before it has any children. */
    AclContext ctx;
    AclQueue queue;
    AclTensorPack pack;
    check(AclCreateContext(&ctx, AclGpuOcl, NULL));
    check(AclSetClContext(ctx, own_context));
    check(AclCreateQueue(&queue, ctx, NULL));
    check(AclSetClQueue(queue, own_queue));
    check(AclCreateTensorPack(&pack, ctx));

    int32_t shapes[3][2] = {{K, M}, {N, K}, {N, M}};
    const int32_t slots[3] = {AclGemmSlotA, AclGemmSlotB, AclGemmSlotDst};
    AclTensorDescriptor descs[3];
    AclTensor tensors[3];
    cl_mem buffers[3];
    for (int i = 0; i < 3; i++) {
        size_t size = sizeof(float) * shapes[i][0] * shapes[i][1];
        buffers[i] = clCreateBuffer(own_context, CL_MEM_READ_WRITE, size, NULL, &code);
        check_cl(code);
        descs[i] = (AclTensorDescriptor){.ndims = 2, .shape = shapes[i], .data_type = AclFloat32};
        check(AclCreateTensorFromClMem(&tensors[i], ctx, &descs[i], buffers[i]));
        check(AclPackTensor(pack, tensors[i], slots[i]));
    }

    AclOperator gemm;
    AclGemmDescriptor product = ACL_GEMM_DESCRIPTOR_INIT;
    product.a = &descs[0];
    product.b = &descs[1];
    check(AclGemm(&gemm, ctx, &product));

    /* One in-order queue carries all four commands, so nothing waits until the read. */
    static float result[M * N];
    const float two = 2, three = 3;
    check_cl(clEnqueueFillBuffer(own_queue, buffers[0], &two, 4, 0, 4 * M * K, 0, NULL, NULL));
    check_cl(clEnqueueFillBuffer(own_queue, buffers[1], &three, 4, 0, 4 * K * N, 0, NULL, NULL));
    check(AclRunOperator(gemm, queue, pack));
    check_cl(clEnqueueReadBuffer(own_queue, buffers[2], CL_TRUE, 0, sizeof result, result, 0, NULL, NULL));

    int wrong = 0;
    for (int i = 0; i < M * N; i++)
        wrong += result[i] != two * three * K;
    printf("result: %s\n", wrong ? "WRONG" : "correct");

    /* Each side releases its own references, in any order. */
    for (int i = 0; i < 3; i++) {
        check_cl(clReleaseMemObject(buffers[i]));
        check(AclDestroyTensor(tensors[i]));
    }
    check(AclDestroyOperator(gemm));
    check(AclDestroyTensorPack(pack));
    check(AclDestroyQueue(queue));
    check(AclDestroyContext(ctx));
    check_cl(clReleaseCommandQueue(own_queue));
    check_cl(clReleaseContext(own_context));
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
