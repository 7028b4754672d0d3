/* Prints where a product's config came from, before and after its first run on a queue that tunes. */
#include <aclcompute/AclExt.h>
#include <stdio.h>

#define OK(call) if ((call) != AclSuccess) return fprintf(stderr, "%s failed\n", #call), 1

int main(void)
{
    int32_t shape[] = {32, 32};
    AclTensorDescriptor square = {2, shape, AclFloat32, NULL, 0};
    AclGemmDescriptor desc = ACL_GEMM_DESCRIPTOR_INIT;
    AclGemmInfo info = {sizeof info, NULL, NULL, NULL};
    AclContext ctx;
    AclQueue queue;
    AclOperator op;
    AclTensorPack pack;
    desc.a = desc.b = &square;

    OK(AclCreateContext(&ctx, AclGpuOcl, NULL));
    OK(AclCreateQueue(&queue, ctx, &(AclQueueOptions){AclRapid, 0}));
    OK(AclGemm(&op, ctx, &desc));
    OK(AclCreateTensorPack(&pack, ctx));
    int32_t slots[] = {AclGemmSlotA, AclGemmSlotB, AclGemmSlotDst};
    for (int i = 0; i < 3; i++) {
        AclTensor tensor;
        OK(AclCreateTensor(&tensor, ctx, &square, true));
        OK(AclPackTensor(pack, tensor, slots[i]));
    }
    OK(AclGetGemmInfo(op, &info));
    printf("%s\n", info.config_source);
    OK(AclRunOperator(op, queue, pack));
    OK(AclQueueFinish(queue));
    OK(AclGetGemmInfo(op, &info));
    printf("%s %s\n", info.config_source, info.config);
    return 0;
}
