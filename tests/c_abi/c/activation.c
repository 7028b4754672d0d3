/* AclActivation, and running and destroying an operator. */
#include "check.h"

#define VALIDATE ARM_COMPUTE_VALIDATE_OPERATOR_SUPPORT

static double expected(int type, double x, double a, double b)
{
    switch (type) {
    case AclLogistic: return 1 / (1 + exp(-x));
    case AclTanh: return a * tanh(b * x);
    case AclRelu: return fmax(x, 0);
    case AclBoundedRelu: return fmin(a, fmax(x, 0));
    case AclLuBoundedRelu: return fmin(a, fmax(x, b));
    case AclLeakyRelu: return x >= 0 ? x : a * x;
    case AclSoftRelu: return log1p(exp(x));
    case AclElu: return x >= 0 ? x : a * expm1(x);
    case AclAbs: return fabs(x);
    case AclSquare: return x * x;
    case AclSqrt: return sqrt(x);
    case AclLinear: return a * x + b;
    case AclHardSwish: return x * fmin(fmax(x + 3, 0), 6) / 6;
    default: return x;
    }
}

static void run_once(AclOperator op, AclTensor src, AclTensor dst, void *result)
{
    OK(AclPackTensors(pack, (AclTensor[]){src, dst}, (int32_t[]){AclSrc, AclDst}, 2));
    OK(AclRunOperator(op, queue, pack));
    OK(AclDestroyOperator(op));
    read_tensor(dst, result);
}

CASE(every_activation_type)
{
    float x[12] = {-100, -4, -2.5f, -1, -0.25f, 0, 0.25f, 1, 2.5f, 4, 13, 100}, y[12];
    AclTensorDescriptor desc = FLOATS(4, 3);
    AclTensor src = new_tensor(ctx, desc, x), dst = new_tensor(ctx, desc, NULL);
    for (int type = -1; type <= AclHardSwish + 1; type++) {
        AclOperator op = NULL;
        OK(AclActivation(&op, ctx, &desc, &desc, (AclActivationDescriptor){type, 1.5f, -0.5f, false}));
        run_once(op, src, dst, y);
        for (int i = 0; i < COUNT(x); i++) {
            double want = expected(type, x[i], 1.5, -0.5);
            CHECK(isnan(want) ? isnan(y[i]) : fabs(y[i] - want) <= 1e-6 * (1 + fabs(want)));
        }
    }
}

CASE(half_precision_activation)
{
    /* -1, 2, -2 and 1 in each type */
    const uint16_t x[2][4] = {{0xbc00, 0x4000, 0xc000, 0x3c00}, {0xbf80, 0x4000, 0xc000, 0x3f80}};
    for (int i = 0; i < 2; i++) {
        uint16_t y[4];
        AclTensorDescriptor desc = SHAPE(AclFloat16 + i, 4);
        run_once(new_relu(ctx, desc), new_tensor(ctx, desc, x[i]), new_tensor(ctx, desc, NULL), y);
        CHECK(y[0] == 0 && y[1] == x[i][1] && y[2] == 0 && y[3] == x[i][3]);
    }
}

CASE(activation_honours_strides_and_offsets)
{
    float x[6] = {-1, 2, 3, -4, 5, 6}, y[9] = {9, 9, 9, 9, 9, 9, 9, 9, 9};
    AclTensorDescriptor src = {2, (int32_t[]){3, 2}, AclFloat32, (int64_t[]){-8, 4}, 16};
    AclTensorDescriptor dst = {2, (int32_t[]){3, 2}, AclFloat32, (int64_t[]){4, 20}, 4};
    AclOperator op = NULL;
    OK(AclActivation(&op, ctx, &src, &dst, RELU));
    run_once(op, new_tensor(ctx, src, x), new_tensor(ctx, dst, y), y);
    CHECK(memcmp(y, (float[]){9, 5, 3, 0, 9, 9, 6, 0, 2}, sizeof y) == 0);
}

CASE(a_destination_of_size_zero_takes_the_source)
{
    AclTensorDescriptor src = FLOATS(4), empty[] = {{0}, FLOATS(0), SHAPE(AclFloat16, 3, 0)}, out;
    for (int i = 0; i < COUNT(empty); i++) {
        float y[4];
        AclOperator op = NULL;
        OK(AclActivation(VALIDATE, ctx, &src, &empty[i], RELU));
        OK(AclActivation(&op, ctx, &src, &empty[i], RELU));
        OK(AclGetOutputDescriptor(op, AclDst, &out));
        CHECK(out.ndims == 1 && out.shape[0] == 4 && out.data_type == AclFloat32);
        run_once(op, new_tensor(ctx, src, (float[]){-1, 2, -3, 4}), new_tensor(ctx, out, NULL), y);
        CHECK(y[0] == 0 && y[3] == 4);
        free(out.shape);
    }
}

CASE(inplace_makes_the_destination_optional)
{
    float y[4];
    AclOperator op = NULL;
    AclTensor src = new_tensor(ctx, FLOATS(4), (float[]){-1, 2, -3, 4});
    AclTensor kept = new_tensor(ctx, FLOATS(4), (float[]){-5, 6, -7, 8});
    OK(AclActivation(&op, ctx, &FLOATS(4), &FLOATS(4), (AclActivationDescriptor){AclRelu, 0, 0, true}));
    INVALID(AclRunOperator(op, queue, pack));
    OK(AclPackTensor(pack, src, AclSrc));
    OK(AclRunOperator(op, queue, pack));
    read_tensor(src, y);
    CHECK(y[0] == 0 && y[1] == 2);

    run_once(op, kept, src, y);
    CHECK(y[0] == 0 && y[1] == 6);
    read_tensor(kept, y);
    CHECK(y[0] == -5);
}

CASE(activation_refuses_malformed_arguments)
{
    AclOperator op = UNTOUCHED, *outs[] = {&op, VALIDATE};
    AclTensorDescriptor good = FLOATS(4), wild = {15, UNTOUCHED, AclFloat32, UNTOUCHED, 0};
    for (int i = 0; i < COUNT(outs); i++) {
        FOR_BAD(CONTEXT) INVALID(AclActivation(outs[i], bad, &good, &good, RELU));
        INVALID(AclActivation(outs[i], ctx, NULL, &good, RELU));
        INVALID(AclActivation(outs[i], ctx, &good, NULL, RELU));
        INVALID(AclActivation(outs[i], ctx, &wild, &good, RELU));
        INVALID(AclActivation(outs[i], ctx, &good, &wild, RELU));
    }
    INVALID(AclActivation(NULL, ctx, &good, &good, RELU));
    CHECK(op == UNTOUCHED);
}

CASE(validate_mode_agrees_with_creation)
{
    AclOperator op = UNTOUCHED;
    AclTensorDescriptor unsupported[][2] = {
        {FLOATS(4), FLOATS(5)},
        {FLOATS(4), SHAPE(AclFloat16, 4)},
        {SHAPE(AclInt32, 4), SHAPE(AclInt32, 4)},
        {FLOATS(4), {1, (int32_t[]){4}, AclFloat32, (int64_t[]){0}, 0}},
    };
    CHECK((uintptr_t)VALIDATE == UINTPTR_MAX);
    OK(AclActivation(VALIDATE, ctx, &FLOATS(2, 3), &FLOATS(2, 3), RELU));
    for (int i = 0; i < COUNT(unsupported); i++) {
        GIVES(AclUnsupportedConfig, AclActivation(VALIDATE, ctx, unsupported[i], unsupported[i] + 1, RELU));
        GIVES(AclUnsupportedConfig, AclActivation(&op, ctx, unsupported[i], unsupported[i] + 1, RELU));
    }
    CHECK(op == UNTOUCHED);
}

CASE(run_operator_checks_handles_and_tensors)
{
    AclOperator relu = new_relu(ctx, FLOATS(4));
    AclTensor good = new_tensor(ctx, FLOATS(4), NULL), bare;
    OK(AclPackTensor(pack, good, AclDst));
    INVALID(AclRunOperator(relu, queue, pack));
    SAYS("slot 0");

    OK(AclCreateTensor(&bare, ctx, &FLOATS(4), false));
    OK(AclPackTensor(pack, bare, AclSrc));
    GIVES(AclInvalidObjectState, AclRunOperator(relu, queue, pack));
    AclTensorDescriptor others[] = {FLOATS(5), SHAPE(AclInt32, 4), {1, (int32_t[]){4}, 9, (int64_t[]){8}, 0}};
    for (int i = 0; i < COUNT(others); i++) {
        OK(AclPackTensor(pack, new_tensor(ctx, others[i], NULL), AclSrc));
        INVALID(AclRunOperator(relu, queue, pack));
    }

    OK(AclPackTensor(pack, good, AclSrc));
    OK(AclRunOperator(relu, queue, pack));
    FOR_BAD(OPERATOR) INVALID(AclRunOperator(bad, queue, pack));
    FOR_BAD(QUEUE) INVALID(AclRunOperator(relu, bad, pack));
    FOR_BAD(PACK) INVALID(AclRunOperator(relu, queue, bad));
    FOR_BAD(OPERATOR) INVALID(AclDestroyOperator(bad));
}

CASE(a_cpu_run_is_complete_on_return_and_any_run_after_finish)
{
    static float values[1 << 20];
    AclTensor tensor;
    AclOperator relu = new_relu(ctx, FLOATS(COUNT(values)));
    values[COUNT(values) - 1] = -1;
    OK(AclCreateTensor(&tensor, ctx, &FLOATS(COUNT(values)), false));
    OK(AclTensorImport(tensor, values, AclHostPtr));
    OK(AclPackTensors(pack, (AclTensor[]){tensor, tensor}, (int32_t[]){AclSrc, AclDst}, 2));
    OK(AclRunOperator(relu, queue, pack));
    if (target != AclCpu)
        OK(AclQueueFinish(queue));
    CHECK(values[COUNT(values) - 1] == 0);
}

CASE(queued_work_survives_its_objects)
{
    float y[4];
    AclQueue own_queue;
    AclTensorPack own_pack;
    AclOperator relu = new_relu(ctx, FLOATS(4));
    AclTensor src = new_tensor(ctx, FLOATS(4), (float[]){-1, 2, -3, 4});
    AclTensor dst = new_tensor(ctx, FLOATS(4), (float[]){9, 9, 9, 9});
    OK(AclCreateQueue(&own_queue, ctx, NULL));
    OK(AclCreateTensorPack(&own_pack, ctx));
    OK(AclPackTensors(own_pack, (AclTensor[]){src, dst}, (int32_t[]){AclSrc, AclDst}, 2));
    OK(AclRunOperator(relu, own_queue, own_pack));
    OK(AclDestroyQueue(own_queue));
    OK(AclDestroyOperator(relu));
    OK(AclDestroyTensorPack(own_pack));
    OK(AclDestroyTensor(src));
    read_tensor(dst, y);
    CHECK(y[0] == 0 && y[3] == 4);
}
