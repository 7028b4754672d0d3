/* Seeded random sequences of calls, checked against a model of which handles are live. */
#include "check.h"

enum { SEEDS = 6, STEPS = 4000, PER_KIND = 6 };

/* The latest handles of each kind. One that is pushed out while live is left to leak. */
static struct Known {
    void *handle;
    bool live;
} known[KINDS][PER_KIND];

static uint64_t state;
static bool has_bad_handle;
static int successes[32];
static _Alignas(128) float arena[4][1024];

static uint64_t bits(void)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state ^ state >> 29;
}

static int below(int limit)
{
    return (int)((bits() >> 33) % (uint64_t)limit);
}

static struct Known *find(enum Kind kind, void *handle)
{
    for (int i = 0; i < PER_KIND; i++)
        if (known[kind][i].live && known[kind][i].handle == handle)
            return &known[kind][i];
    return NULL;
}

static void *pick(enum Kind kind)
{
    static void *last[KINDS];
    void *handle = known[kind][below(PER_KIND)].handle;
    for (int tries = 0; tries < 4 && !find(kind, handle); tries++)
        handle = known[kind][below(PER_KIND)].handle;
    if (kind != TENSOR && find(kind, last[kind]) && below(8)) /* so that objects often share a context */
        handle = last[kind];
    last[kind] = handle;
    switch (below(40)) {
    case 0: handle = NULL; break;
    case 1: handle = (void *)bits(); break;
    case 2: handle = arena; break;
    case 3: handle = (char *)handle + 1 + below(15); break;
    case 4: handle = known[below(KINDS)][below(PER_KIND)].handle; break;
    }
    has_bad_handle |= !find(kind, handle);
    return handle;
}

static void *or_null(void *pointer)
{
    return below(25) ? pointer : NULL;
}

static AclTensorDescriptor *usual_descriptor(void)
{
    static int32_t shape[] = {8, 8};
    static AclTensorDescriptor desc = {2, shape, AclFloat32, NULL, 0};
    return &desc;
}

/* Whatever this gives that is well formed fits in a row of the arena. */
static AclTensorDescriptor *any_descriptor(void)
{
    static int32_t shape[8];
    static int64_t strides[8];
    static AclTensorDescriptor desc;
    for (int i = 0; i < 8; i++) {
        shape[i] = below(20) ? 1 + below(3) : below(3) - 1;
        strides[i] = below(10) ? 4 * (below(12) - 2) : below(9);
    }
    desc = (AclTensorDescriptor){below(9) - 1, or_null(shape), below(12) - 1, below(3) ? NULL : strides,
                                 below(2) ? 0 : 4 * below(40) - below(2) * below(6)};
    return or_null(&desc);
}

static AclStatus remember(enum Kind kind, AclStatus status, void **made)
{
    CHECK((status == AclSuccess) == (*made != UNTOUCHED));
    if (status == AclSuccess)
        known[kind][below(PER_KIND)] = (struct Known){*made, true};
    return status;
}

static AclStatus destroy(enum Kind kind, void *handle)
{
    AclStatus status = kind == CONTEXT  ? AclDestroyContext(handle)
                       : kind == QUEUE  ? AclDestroyQueue(handle)
                       : kind == TENSOR ? AclDestroyTensor(handle)
                       : kind == PACK   ? AclDestroyTensorPack(handle)
                                        : AclDestroyOperator(handle);
    struct Known *entry = find(kind, handle);
    if (entry) {
        OK(status);
        entry->live = false;
    }
    return status;
}

static AclStatus create_gemm(void **made)
{
    AclGemmDescriptor desc = ACL_GEMM_DESCRIPTOR_INIT;
    desc.a = desc.b = usual_descriptor();
    desc.dst = below(4) ? NULL : any_descriptor();
    desc.flags = (uint64_t)below(2);
    return remember(OPERATOR, AclGemm(or_null(made), pick(CONTEXT), &desc), made);
}

static AclStatus map_and_touch(void)
{
    void *memory = NULL;
    uint64_t size = 0;
    AclTensor tensor = pick(TENSOR);
    AclStatus status = AclMapTensor(tensor, or_null(&memory));
    if (memory && AclGetTensorMemorySize(tensor, &size) == AclSuccess)
        memset(memory, 0, size);
    return status;
}

static AclStatus call(int which)
{
    static const int32_t slots[] = {0, 1, 30, 0, 1, 30, 2, -1};
    void *made = UNTOUCHED;
    uint64_t size;
    AclTensorDescriptor desc = {0}, *given = below(3) ? usual_descriptor() : any_descriptor();
    AclGemmInfo gemm = ACL_GEMM_INFO_INIT;
    AclKernelInfo kernel = ACL_KERNEL_INFO_INIT;
    AclQueueOptions options = {below(4) ? AclTuningModeNone : 4 + below(9), below(10) == 0};
    AclStatus status;
    enum Kind kind = below(40) ? QUEUE + below(OPERATOR - QUEUE + 1) : CONTEXT;
    switch (which) {
    case 0:
        if (below(20) && find(CONTEXT, known[CONTEXT][0].handle))
            return AclCreateContext(NULL, below(4) - 1, NULL);
        status = AclCreateContext((AclContext *)&made, below(2), NULL);
        known[CONTEXT][below(2)] = (struct Known){made, true};
        return status;
    case 1: return remember(QUEUE, AclCreateQueue(or_null(&made), pick(CONTEXT), or_null(&options)), &made);
    case 2: return remember(TENSOR, AclCreateTensor(or_null(&made), pick(CONTEXT), given, below(5)), &made);
    case 3: return below(4) ? AclQueueFinish(pick(QUEUE))
                            : remember(PACK, AclCreateTensorPack(or_null(&made), pick(CONTEXT)), &made);
    case 4:
        status = AclActivation(or_null(&made), pick(CONTEXT), usual_descriptor(), given, RELU);
        return remember(OPERATOR, status, &made);
    case 5: return create_gemm(&made);
    case 6: return destroy(kind, pick(kind));
    case 7: return map_and_touch();
    case 8: return AclUnmapTensor(pick(TENSOR), NULL);
    case 9: return AclTensorImport(pick(TENSOR), (char *)arena[below(4)] + (below(8) == 0), AclHostPtr);
    case 10: return AclGetTensorSize(pick(TENSOR), or_null(&size));
    case 11:
        status = below(2) ? AclGetTensorDescriptor(pick(TENSOR), or_null(&desc))
                          : AclGetOutputDescriptor(pick(OPERATOR), slots[below(8)], or_null(&desc));
        free(desc.shape);
        free(desc.strides);
        return status;
    case 12: return AclPackTensor(pick(PACK), pick(TENSOR), slots[below(8)]);
    case 13:
        return AclPackTensors(pick(PACK), or_null((AclTensor[]){pick(TENSOR), pick(TENSOR), pick(TENSOR)}),
                              or_null((int32_t[]){0, 1, 30}), 3);
    case 14: return AclActivation(ARM_COMPUTE_VALIDATE_OPERATOR_SUPPORT, pick(CONTEXT), given, given, RELU);
    case 15: return AclPrepareGemm(pick(OPERATOR), pick(QUEUE), pick(TENSOR));
    case 16: return AclGetGemmInfo(pick(OPERATOR), or_null(&gemm));
    case 17: return AclGetKernelInfo(pick(OPERATOR), (size_t)below(3), or_null(&kernel));
#ifdef WITH_OPENCL
    case 18: return AclGetClMem(pick(TENSOR), or_null(&made));
    case 19:
        status = AclGetClQueue(pick(QUEUE), (cl_command_queue *)&made);
        return status ? status : AclSetClQueue(pick(QUEUE), made);
    case 20:
        status = AclGetClContext(pick(CONTEXT), (cl_context *)&made);
        return status ? status : AclSetClContext(pick(CONTEXT), made);
#endif
    default: return AclRunOperator(pick(OPERATOR), pick(QUEUE), pick(PACK));
    }
}

ALONE(random_sequences_never_crash)
{
    enum { RUN = 21 };
    for (int seed = 1; seed <= SEEDS; seed++) {
        state = (uint64_t)seed;
        for (int step = 0; step < STEPS; step++) {
            int which = below(RUN + 4);
            has_bad_handle = false;
            AclStatus status = call(which);
            successes[which < RUN ? which : RUN] += status == AclSuccess;
            /* AclRuntimeError would be an exception that nothing expected. */
            if (has_bad_handle ? status != AclInvalidArgument : status == AclRuntimeError || status > 8) {
                printf("  seed %d, step %d, call %d\n", seed, step, which);
                report(__FILE__, __LINE__, "the status", AclGetStatusName(status));
            }
        }
    }
    for (int which = 0; which <= 17; which++)
        CHECK(successes[which] >= 5);
    CHECK(successes[RUN] >= 50);
}
