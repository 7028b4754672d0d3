/* The version, contexts and their options, and queues. */
#include "check.h"

CASE(version_info)
{
    const AclVersion *version = AclVersionInfo();
    CHECK(version == AclVersionInfo());
    CHECK(version->major == 0 && version->minor == 1 && version->patch == 0);
    CHECK(strncmp(version->build_info, "arm_compute_version=", 20) == 0);
}

CASE(create_context_checks_target_then_mode_before_any_pointer)
{
    AclContext out = UNTOUCHED;
    AclContextOptions options = {.mode = -1, .kernel_config_file = UNTOUCHED, .allocator = UNTOUCHED};
    GIVES(AclUnsupportedTarget, AclCreateContext(&out, -1, NULL));
    GIVES(AclUnsupportedTarget, AclCreateContext(&out, 2, &options));
    INVALID(AclCreateContext(&out, target, &options));
    options.mode = 2;
    INVALID(AclCreateContext(&out, target, &options));
    CHECK(out == UNTOUCHED);
    INVALID(AclDestroyContext(out)); /* as a wrapper does after a failed create */
    INVALID(AclCreateContext(NULL, target, NULL));
}

CASE(create_context_takes_each_option)
{
    AclContextOptions wrapper = {AclPreferFastRerun, AclCpuCapabilitiesAuto, false, NULL, -1, NULL};
    AclContextOptions other = {AclPreferFastStart, (uint64_t)AclCpuCapabilitiesAll, true, "", 1, NULL};
    AclContext first = new_context(&wrapper), second = new_context(&other);
    AclDeviceInfo all = ACL_DEVICE_INFO_INIT, same = ACL_DEVICE_INFO_INIT, one = ACL_DEVICE_INFO_INIT;
    CHECK(first != second && first != ctx);
    OK(AclGetContextDeviceInfo(ctx, &all));
    OK(AclGetContextDeviceInfo(first, &same));
    OK(AclGetContextDeviceInfo(second, &one));
    CHECK(same.compute_units == all.compute_units && one.compute_units == 1);
    CHECK(relu_works(first) && relu_works(second));
    OK(AclDestroyContext(first));
    OK(AclDestroyContext(second));
}

CASE(a_bad_heuristics_file_still_gives_a_context)
{
    const char *files[] = {"missing.mlgo", write_file("malformed.mlgo", "<header>\nnonsense\n")};
    for (int i = 0; i < COUNT(files); i++) {
        AclContext made = new_context(&(AclContextOptions){.kernel_config_file = files[i]});
        CHECK(relu_works(made));
        OK(AclDestroyContext(made));
    }
}

CASE(destroy_context)
{
    FOR_BAD(CONTEXT) INVALID(AclDestroyContext(bad));
    AclContext made = new_context(NULL);
    OK(AclDestroyContext(made));
    INVALID(AclDestroyContext(made));
}

CASE(children_outlive_their_context)
{
    float values[4] = {-1, 2, -3, 4};
    AclContext parent = new_context(NULL);
    AclTensor tensor = new_tensor(parent, FLOATS(4), values);
    AclOperator relu = new_relu(parent, FLOATS(4));
    AclQueue own_queue;
    AclTensorPack own_pack, another;
    OK(AclCreateQueue(&own_queue, parent, NULL));
    OK(AclCreateTensorPack(&own_pack, parent));
    OK(AclDestroyContext(parent));

    INVALID(AclCreateTensorPack(&another, parent));
    OK(AclPackTensors(own_pack, (AclTensor[]){tensor, tensor}, (int32_t[]){AclSrc, AclDst}, 2));
    OK(AclRunOperator(relu, own_queue, own_pack));
    OK(AclQueueFinish(own_queue));
    read_tensor(tensor, values);
    CHECK(values[0] == 0 && values[3] == 4);
    OK(AclDestroyQueue(own_queue));
    OK(AclDestroyOperator(relu));
    OK(AclDestroyTensorPack(own_pack));
    OK(AclDestroyTensor(tensor));
}

CASE(contexts_are_independent_and_do_not_mix)
{
    AclContext other = new_context(NULL);
    AclTensor mine = new_tensor(ctx, FLOATS(4), NULL), theirs = new_tensor(other, FLOATS(4), NULL);
    AclOperator my_relu = new_relu(ctx, FLOATS(4)), their_relu = new_relu(other, FLOATS(4));
    AclQueue their_queue;
    AclTensorPack their_pack;
    OK(AclCreateQueue(&their_queue, other, NULL));
    OK(AclCreateTensorPack(&their_pack, other));
    OK(AclPackTensors(pack, (AclTensor[]){mine, mine}, (int32_t[]){AclSrc, AclDst}, 2));
    OK(AclPackTensors(their_pack, (AclTensor[]){theirs, theirs}, (int32_t[]){AclSrc, AclDst}, 2));

    INVALID(AclPackTensor(pack, theirs, AclSrc));
    SAYS("another context");
    INVALID(AclRunOperator(their_relu, queue, pack));
    INVALID(AclRunOperator(my_relu, their_queue, pack));
    INVALID(AclRunOperator(my_relu, queue, their_pack));

    OK(AclDestroyQueue(their_queue));
    OK(AclDestroyTensorPack(their_pack));
    OK(AclDestroyOperator(their_relu));
    OK(AclDestroyTensor(theirs));
    OK(AclDestroyContext(other));
    OK(AclRunOperator(my_relu, queue, pack));
    CHECK(relu_works(ctx));
}

CASE(handles_are_never_reused)
{
    AclTensorPack seen[200];
    for (int i = 0; i < COUNT(seen); i++) {
        OK(AclCreateTensorPack(&seen[i], ctx));
        for (int earlier = 0; earlier < i; earlier++)
            CHECK(seen[earlier] != seen[i]);
        if (i)
            INVALID(AclDestroyTensorPack(seen[i - 1]));
        OK(AclDestroyTensorPack(seen[i]));
    }
}

typedef struct Ledger {
    int taken, given_back;
    bool is_empty;
    void *latest;
} Ledger;

static void *take_aligned(void *user_data, size_t size, size_t alignment)
{
    Ledger *ledger = user_data;
    CHECK(alignment >= 64 && size % alignment == 0);
    if (ledger->is_empty)
        return NULL;
    ledger->taken++;
    return ledger->latest = aligned_alloc(alignment, size);
}

static void *take(void *user_data, size_t size)
{
    return take_aligned(user_data, size, 64);
}

static void give_back(void *user_data, void *memory)
{
    ((Ledger *)user_data)->given_back++;
    free(memory);
}

CASE(the_allocator_is_copied_and_supplies_host_memory)
{
    static Ledger ledger;
    AclAllocator allocator = {take, give_back, take_aligned, give_back, &ledger};
    AclContext own = new_context(&(AclContextOptions){.allocator = &allocator});
    memset(&allocator, 0, sizeof allocator);

    void *memory = NULL;
    AclTensor tensor = new_tensor(own, FLOATS(100), NULL);
    OK(AclMapTensor(tensor, &memory));
    CHECK(ledger.taken == 1 && memory == ledger.latest);
    OK(AclDestroyTensor(tensor));
    CHECK(ledger.given_back == 1);
    CHECK(relu_works(own));

    ledger.is_empty = true;
    AclStatus status = AclCreateTensor(&tensor, own, &FLOATS(100), true);
    if (status == AclSuccess) { /* a discrete device needs host memory only to map */
        status = AclMapTensor(tensor, &memory);
        OK(AclDestroyTensor(tensor));
    }
    GIVES(AclOutOfMemory, status);
    OK(AclDestroyContext(own));
    CHECK(ledger.taken > 1 && ledger.given_back == ledger.taken);
}

CASE(an_incomplete_allocator_is_replaced)
{
    static Ledger ledger;
    AclAllocator allocator = {take, NULL, take_aligned, give_back, &ledger};
    AclContext own = new_context(&(AclContextOptions){.allocator = &allocator});
    CHECK(relu_works(own) && ledger.taken == 0);
    OK(AclDestroyContext(own));
}

CASE(create_queue)
{
    AclQueue out = UNTOUCHED;
    FOR_BAD(CONTEXT) INVALID(AclCreateQueue(&out, bad, NULL));
    INVALID(AclCreateQueue(&out, ctx, &(AclQueueOptions){-1, 0}));
    INVALID(AclCreateQueue(&out, ctx, &(AclQueueOptions){4, 0}));
    INVALID(AclCreateQueue(NULL, ctx, NULL));
    CHECK(out == UNTOUCHED);
    for (int mode = AclTuningModeNone; mode <= AclExhaustive; mode++) {
        OK(AclCreateQueue(&out, ctx, &(AclQueueOptions){mode, 0}));
        OK(AclQueueFinish(out));
        OK(AclDestroyQueue(out));
    }
}

CASE(a_queue_cannot_have_fewer_units_than_its_context)
{
    AclQueue out;
    AclDeviceInfo device = ACL_DEVICE_INFO_INIT;
    OK(AclGetContextDeviceInfo(ctx, &device));
    int32_t enough[] = {-1, (int32_t)device.compute_units, INT32_MAX};
    for (int i = 0; i < COUNT(enough); i++) {
        OK(AclCreateQueue(&out, ctx, &(AclQueueOptions){AclTuningModeNone, enough[i]}));
        OK(AclDestroyQueue(out));
    }
    if (device.compute_units > 1) {
        GIVES(AclUnsupportedConfig, AclCreateQueue(&out, ctx, &(AclQueueOptions){AclTuningModeNone, 1}));
        SAYS("max_compute_units");
        INVALID(AclCreateQueue(NULL, ctx, &(AclQueueOptions){AclTuningModeNone, 1}));
    }
}

CASE(finish_and_destroy_queue)
{
    FOR_BAD(QUEUE) {
        INVALID(AclQueueFinish(bad));
        INVALID(AclDestroyQueue(bad));
    }
    OK(AclQueueFinish(queue));
}
