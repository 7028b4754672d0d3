/* AclGemm, and what describes an operator. */
#include "check.h"

#define VALIDATE ARM_COMPUTE_VALIDATE_OPERATOR_SUPPORT

enum { M = 13, N = 19, K = 11 };

static int32_t a_shape[] = {K, M}, b_shape[] = {N, K}, dst_shape[] = {N, M};
static const AclTensorDescriptor a_desc = {2, a_shape, AclFloat32, NULL, 0};
static const AclTensorDescriptor b_desc = {2, b_shape, AclFloat32, NULL, 0};
static const AclTensorDescriptor dst_desc = {2, dst_shape, AclFloat32, NULL, 0};

static AclGemmDescriptor plain(void)
{
    AclGemmDescriptor desc = ACL_GEMM_DESCRIPTOR_INIT;
    desc.a = &a_desc;
    desc.b = &b_desc;
    return desc;
}

static AclOperator new_gemm(AclContext owner, AclGemmDescriptor desc)
{
    AclOperator op = NULL;
    OK(AclGemm(&op, owner, &desc));
    return op;
}

static AclGemmInfo info_of(AclOperator op)
{
    AclGemmInfo info = {sizeof info, "", "", ""};
    OK(AclGetGemmInfo(op, &info));
    return info;
}

/* Whether a run with a new `a` and whatever else is in the pack multiplies by `b`. */
static bool multiplies(AclOperator op, AclContext owner, AclQueue on, AclTensorPack with, const float *b)
{
    float a[M * K], result[M * N];
    fill(a, M * K, 1);
    for (int i = 0; i < M * N; i++)
        result[i] = NAN;
    AclTensor dst = new_tensor(owner, dst_desc, result);
    OK(AclPackTensor(with, new_tensor(owner, a_desc, a), AclGemmSlotA));
    OK(AclPackTensor(with, dst, AclGemmSlotDst));
    OK(AclRunOperator(op, on, with));
    read_tensor(dst, result);
    for (int i = 0; i < M * N; i++)
        if (result[i] != dot(a + i / N * K, 1, b + i % N, N, K))
            return false;
    return true;
}

static bool plain_gemm_works(AclOperator op, AclContext owner)
{
    float b[K * N];
    AclQueue own_queue = NULL;
    AclTensorPack own_pack = NULL;
    fill(b, K * N, 2);
    OK(AclCreateQueue(&own_queue, owner, NULL));
    OK(AclCreateTensorPack(&own_pack, owner));
    OK(AclPackTensor(own_pack, new_tensor(owner, b_desc, b), AclGemmSlotB));
    return multiplies(op, owner, own_queue, own_pack, b);
}

CASE(plain_gemm)
{
    AclOperator op = new_gemm(ctx, plain());
    CHECK(plain_gemm_works(op, ctx));
    CHECK(strcmp(info_of(op).config_source, "built-in") == 0);

    AclGemmDescriptor same = plain();
    same.config = info_of(op).config;
    AclGemmInfo forced = info_of(new_gemm(ctx, same));
    CHECK(strcmp(forced.config, same.config) == 0 && strcmp(forced.config_source, "explicit") == 0);
}

CASE(gemm_with_batches_a_transpose_and_the_whole_epilogue)
{
    float a[2 * M * K], b[N * K], c[M * N], bias[N], result[2 * M * N];
    fill(a, COUNT(a), 1), fill(b, COUNT(b), 2), fill(c, COUNT(c), 3), fill(bias, N, 4);
    AclTensorDescriptor transposed = {2, b_shape, AclFloat32, (int64_t[]){4 * K, 4}, 0};
    AclGemmDescriptor desc = ACL_GEMM_DESCRIPTOR_INIT;
    desc.a = &FLOATS(K, M, 2), desc.b = &transposed, desc.c = &dst_desc, desc.bias = &FLOATS(N);
    desc.dst = &FLOATS(N, M, 2);
    desc.alpha = 2, desc.beta = -3;
    desc.activation = &(AclActivationDescriptor){AclLuBoundedRelu, 20, -10, false};

    AclTensor tensors[] = {new_tensor(ctx, *desc.a, a), new_tensor(ctx, *desc.b, b),
                           new_tensor(ctx, *desc.c, c), new_tensor(ctx, *desc.bias, bias),
                           new_tensor(ctx, *desc.dst, NULL)};
    int32_t slots[] = {AclGemmSlotA, AclGemmSlotB, AclGemmSlotC, AclGemmSlotBias, AclGemmSlotDst};
    OK(AclPackTensors(pack, tensors, slots, 5));
    OK(AclRunOperator(new_gemm(ctx, desc), queue, pack));
    read_tensor(tensors[4], result);
    for (int i = 0; i < COUNT(result); i++) {
        float sum = 2 * dot(a + i / N * K, 1, b + i % N * K, 1, K) - 3 * c[i % (M * N)] + bias[i % N];
        CHECK(result[i] == fminf(20, fmaxf(sum, -10)));
    }
}

CASE(half_precision_gemm)
{
    uint16_t ones[K * N], result[M * N];
    for (int i = 0; i < K * N; i++)
        ones[i] = 0x3c00;
    AclGemmDescriptor desc = ACL_GEMM_DESCRIPTOR_INIT;
    desc.a = &SHAPE(AclFloat16, K, M), desc.b = &SHAPE(AclFloat16, N, K), desc.dst = &SHAPE(AclFloat16, N, M);
    AclTensor tensors[] = {new_tensor(ctx, *desc.a, ones), new_tensor(ctx, *desc.b, ones),
                           new_tensor(ctx, *desc.dst, NULL)};
    OK(AclPackTensors(pack, tensors, (int32_t[]){AclGemmSlotA, AclGemmSlotB, AclGemmSlotDst}, 3));
    OK(AclRunOperator(new_gemm(ctx, desc), queue, pack));
    read_tensor(tensors[2], result);
    for (int i = 0; i < M * N; i++)
        CHECK(result[i] == 0x4980); /* 11 */
}

CASE(gemm_with_a_constant_right_matrix)
{
    float first[K * N], second[K * N];
    fill(first, K * N, 2), fill(second, K * N, 3);
    AclTensor b = new_tensor(ctx, b_desc, first), other = new_tensor(ctx, b_desc, second);
    AclGemmDescriptor desc = plain();
    GIVES(AclInvalidObjectState, AclPrepareGemm(new_gemm(ctx, desc), queue, b));
    INVALID(AclPrepareGemm(new_relu(ctx, FLOATS(4)), queue, b));

    desc.flags = AclGemmConstantRhs;
    AclOperator op = new_gemm(ctx, desc);
    FOR_BAD(OPERATOR) INVALID(AclPrepareGemm(bad, queue, b));
    FOR_BAD(QUEUE) INVALID(AclPrepareGemm(op, bad, b));
    FOR_BAD(TENSOR) INVALID(AclPrepareGemm(op, queue, bad));
    INVALID(AclPrepareGemm(op, queue, new_tensor(ctx, a_desc, NULL)));
    OK(AclPrepareGemm(op, queue, b));
    OK(AclDestroyTensor(b));
    CHECK(multiplies(op, ctx, queue, pack, first));

    OK(AclPackTensor(pack, other, AclGemmSlotB));
    INVALID(AclRunOperator(op, queue, pack));
    OK(AclPrepareGemm(op, queue, other));
    CHECK(multiplies(op, ctx, queue, pack, second));
}

CASE(a_heuristics_file_chooses_the_kernel)
{
    AclDeviceInfo device = ACL_DEVICE_INFO_INIT;
    OK(AclGetContextDeviceInfo(ctx, &device));
    const char *file = write_file("caf\xc3\xa9 \xff.mlgo", native_heuristics(device.ip_target, "[2,4,2]"));
    AclContext own = new_context(&(AclContextOptions){.kernel_config_file = file});
    CHECK(remove(file) == 0); /* it has been read */
    AclOperator op = new_gemm(own, plain());
    CHECK(strcmp(info_of(op).config, "native [m0=2, n0=4, k0=2]") == 0);
    CHECK(strcmp(info_of(op).config_source, "file") == 0);
    CHECK(plain_gemm_works(op, own));

    file = write_file("mali.mlgo", native_heuristics("g76", "[2,4,2]"));
    AclContextOptions options = {.kernel_config_file = file};
    AclContextOptionsExt more = ACL_CONTEXT_OPTIONS_EXT_INIT;
    more.ip_target = "g76";
    OK(AclCreateContextExt(&own, target, &options, &more));
    OK(AclGetContextDeviceInfo(own, &device));
    CHECK(strcmp(device.ip_target, "g76") == 0);
    CHECK(strcmp(info_of(new_gemm(own, plain())).config_source, "file") == 0);
}

CASE(gemm_refuses_malformed_arguments)
{
    AclOperator op = UNTOUCHED, *outs[] = {&op, VALIDATE};
    AclGemmDescriptor good = plain(), malformed[] = {good, good, good, good, good};
    malformed[0].a = NULL;
    malformed[1].b = NULL;
    malformed[2].bias = &(AclTensorDescriptor){15, UNTOUCHED, AclFloat32, UNTOUCHED, 0};
    malformed[3].config = "no such family [";
    malformed[4].struct_size = 0;
    for (int out = 0; out < COUNT(outs); out++) {
        FOR_BAD(CONTEXT) INVALID(AclGemm(outs[out], bad, &good));
        INVALID(AclGemm(outs[out], ctx, NULL));
        for (int i = 0; i < COUNT(malformed); i++)
            INVALID(AclGemm(outs[out], ctx, &malformed[i]));
    }
    INVALID(AclGemm(NULL, ctx, &good));
    CHECK(op == UNTOUCHED);
}

CASE(gemm_in_validate_mode)
{
    AclOperator op = UNTOUCHED;
    AclGemmDescriptor good = plain(), wrong[] = {good, good, good, good};
    wrong[0].beta = 2;
    wrong[1].dst = &a_desc;
    wrong[2].b = &SHAPE(AclInt8, N, K);
    wrong[3].b = &a_desc;
    OK(AclGemm(VALIDATE, ctx, &good));
    for (int i = 0; i < COUNT(wrong); i++) {
        GIVES(AclUnsupportedConfig, AclGemm(VALIDATE, ctx, &wrong[i]));
        INVALID(AclGemm(&op, ctx, &wrong[i]));
    }
    SAYS("inner sizes 11 and 13 differ (this message lists the fastest dimension last)");
    good.config = "hopper []"; /* which takes no float32 */
    GIVES(AclUnsupportedConfig, AclGemm(VALIDATE, ctx, &good));
    GIVES(AclUnsupportedConfig, AclGemm(&op, ctx, &good));
    CHECK(op == UNTOUCHED);
}

CASE(a_gemm_descriptor_of_another_release)
{
    struct {
        AclGemmDescriptor known;
        uint64_t later;
    } desc = {plain(), 0};
    desc.known.struct_size = sizeof desc;
    OK(AclGemm(VALIDATE, ctx, &desc.known));
    desc.later = 1;
    GIVES(AclUnimplemented, AclGemm(VALIDATE, ctx, &desc.known));
    desc.known.struct_size = sizeof desc.known;
    desc.known.flags = 1ull << 63;
    GIVES(AclUnimplemented, AclGemm(VALIDATE, ctx, &desc.known));

    desc.known.struct_size = offsetof(AclGemmDescriptor, config);
    desc.known.config = UNTOUCHED;
    OK(AclGemm(VALIDATE, ctx, &desc.known));
}

CASE(describing_an_operator)
{
    AclOperator op = new_gemm(ctx, plain());
    AclOperatorInfo info = ACL_OPERATOR_INFO_INIT;
    AclKernelInfo kernel = ACL_KERNEL_INFO_INIT;
    AclGemmInfo gemm = ACL_GEMM_INFO_INIT;
    AclTensorDescriptor out;
    FOR_BAD(OPERATOR) {
        INVALID(AclGetOperatorInfo(bad, &info));
        INVALID(AclGetKernelInfo(bad, 0, &kernel));
        INVALID(AclGetGemmInfo(bad, &gemm));
        INVALID(AclGetOutputDescriptor(bad, AclDst, &out));
    }
    INVALID(AclGetOperatorInfo(op, NULL));
    INVALID(AclGetKernelInfo(op, 0, NULL));
    INVALID(AclGetGemmInfo(op, NULL));
    INVALID(AclGetOutputDescriptor(op, AclDst, NULL));
    INVALID(AclGetOutputDescriptor(op, AclSrc, &out));
    INVALID(AclGetGemmInfo(new_relu(ctx, FLOATS(4)), &gemm));
    CHECK(!info.kernel_count && !kernel.name && !gemm.config);

    OK(AclGetOperatorInfo(op, &info));
    CHECK(info.kernel_count >= 1);
    INVALID(AclGetKernelInfo(op, info.kernel_count, &kernel));
    OK(AclGetKernelInfo(op, info.kernel_count - 1, &kernel));
    CHECK(kernel.name && strstr(kernel.source, kernel.name) && kernel.work_groups && kernel.work_group_size);
    OK(AclGetOutputDescriptor(op, AclGemmSlotDst, &out));
    CHECK(out.ndims == 2 && out.shape[0] == N && out.shape[1] == M && !out.strides);
    free(out.shape);
}
