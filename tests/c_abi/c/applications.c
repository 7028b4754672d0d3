/* Events, the log, dma-bufs, and heuristics in memory. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

CASE(an_event_ends_with_the_work_before_it)
{
    float values[4] = {-1, 2, -3, 4};
    AclTensor tensor;
    AclEvent event = UNTOUCHED;
    AclQueue own;
    bool done = false;
    AclOperator relu = new_relu(ctx, FLOATS(4));
    FOR_BAD(QUEUE) INVALID(AclQueueFlush(bad));
    FOR_BAD(QUEUE) INVALID(AclCreateEvent(&event, bad));
    INVALID(AclCreateEvent(NULL, queue));
    CHECK(event == UNTOUCHED);
    OK(AclCreateQueue(&own, ctx, NULL));
    OK(AclCreateTensor(&tensor, ctx, &FLOATS(4), false));
    OK(AclTensorImport(tensor, values, AclHostPtr));
    OK(AclPackTensors(pack, (AclTensor[]){tensor, tensor}, (int32_t[]){AclSrc, AclDst}, 2));
    OK(AclRunOperator(relu, own, pack));
    OK(AclQueueFlush(own));
    OK(AclCreateEvent(&event, own));
    OK(AclDestroyQueue(own));
    for (int tries = 0; !done && tries < 60000; tries++, usleep(1000))
        OK(AclIsEventDone(event, &done));
    OK(AclWaitForEvent(event));
    CHECK(done && values[0] == 0 && values[3] == 4);
    INVALID(AclIsEventDone(event, NULL));
    OK(AclDestroyEvent(event));
    INVALID(AclDestroyEvent(event));
    INVALID(AclWaitForEvent(event));
    INVALID(AclIsEventDone((AclEvent)queue, &done));
    OK(AclDestroyTensor(tensor));
    OK(AclDestroyOperator(relu));
}

CASE(a_tensor_over_a_file_descriptor)
{
    float values[6] = {-9, -9, -1, 2, -3, 4}, *mapped;
    AclTensor tensor = UNTOUCHED;
    AclTensorDescriptor desc = FLOATS(4), large = FLOATS(7);
    AclOperator relu = new_relu(ctx, desc);
    int fd = memfd_create("frame", 0), lent = dup(fd);
    CHECK(write(fd, values, sizeof values) == sizeof values);
    desc.boffset = 8;
    FOR_BAD(CONTEXT) INVALID(AclCreateTensorFromDmaBuf(&tensor, bad, &desc, fd));
    INVALID(AclCreateTensorFromDmaBuf(NULL, ctx, &desc, fd));
    INVALID(AclCreateTensorFromDmaBuf(&tensor, ctx, NULL, fd));
    INVALID(AclCreateTensorFromDmaBuf(&tensor, ctx, &desc, -1));
    INVALID(AclCreateTensorFromDmaBuf(&tensor, ctx, &large, fd));
    SAYS("the dma-buf has 24");
    CHECK(tensor == UNTOUCHED);
    OK(AclCreateTensorFromDmaBuf(&tensor, ctx, &desc, lent));
    CHECK(close(lent) == 0);
    OK(AclPackTensors(pack, (AclTensor[]){tensor, tensor}, (int32_t[]){AclSrc, AclDst}, 2));
    OK(AclRunOperator(relu, queue, pack));
    OK(AclMapTensor(tensor, (void **)&mapped));
    CHECK(mapped[0] == -9 && mapped[2] == 0 && mapped[5] == 4);
    OK(AclDestroyTensor(tensor));
    CHECK(pread(fd, values, sizeof values, 0) == sizeof values && values[1] == -9 && values[4] == 0);
    OK(AclDestroyOperator(relu));
    close(fd);
}

CASE(heuristics_in_memory)
{
    AclDeviceInfo device = ACL_DEVICE_INFO_INIT;
    AclContextOptionsExt more = ACL_CONTEXT_OPTIONS_EXT_INIT;
    AclGemmDescriptor product = ACL_GEMM_DESCRIPTOR_INIT;
    AclGemmInfo info = ACL_GEMM_INFO_INIT;
    AclContext own;
    AclOperator gemm;
    char text[2048];
    OK(AclGetContextDeviceInfo(ctx, &device));
    more.heuristics_size = sprintf(text, "%s", native_heuristics(device.ip_target, "[2,4,2]"));
    INVALID(AclCreateContextExt(&own, target, NULL, &more));
    SAYS("heuristics is a null pointer");
    more.heuristics = strcat(text, "this is past the end");
    INVALID(AclCreateContextExt(&own, target, &(AclContextOptions){.kernel_config_file = "x"}, &more));
    OK(AclCreateContextExt(&own, target, NULL, &more));
    memset(text, 0, sizeof text);
    product.a = product.b = &FLOATS(8, 8);
    OK(AclGemm(&gemm, own, &product));
    OK(AclGetGemmInfo(gemm, &info));
    CHECK(!strcmp(info.config, "native [m0=2, n0=4, k0=2]") && !strcmp(info.config_source, "file"));
    OK(AclDestroyOperator(gemm));
    OK(AclDestroyContext(own));

    more.struct_size = offsetof(AclContextOptionsExt, heuristics); /* as an older program has it */
    more.heuristics = UNTOUCHED;
    OK(AclCreateContextExt(&own, target, NULL, &more));
    OK(AclDestroyContext(own));
}

typedef struct {
    int infos, warnings;
    char latest[512];
    atomic_bool running, lingers;
} Heard;

static void hear(void *user_data, AclLogLevel level, const char *message)
{
    Heard *heard = user_data;
    heard->running = true;
    heard->infos += level == AclLogInfo;
    if (level == AclLogWarning && ++heard->warnings)
        snprintf(heard->latest, sizeof heard->latest, "%s", message);
    usleep(heard->lingers * 200000);
    heard->running = false;
}

static void *warn_of(void *file)
{
    OK(AclDestroyContext(new_context(&(AclContextOptions){.kernel_config_file = file})));
    return NULL;
}

/* Only the last warning reaches stderr. */
ALONE(the_log_goes_to_a_callback)
{
    Heard heard = {0}, other = {.lingers = true};
    pthread_t thread;
    INVALID(AclSetLogCallback(hear, &heard, 0));
    OK(AclSetLogCallback(hear, &heard, AclLogInfo));
    warn_of("caf\xc3\xa9.mlgo");
    CHECK(heard.infos >= 1 && heard.warnings == 1 && strstr(heard.latest, "caf\xc3\xa9.mlgo"));
    OK(AclSetLogCallback(hear, &heard, AclLogError));
    warn_of("quiet.mlgo");

    OK(AclSetLogCallback(hear, &other, AclLogWarning));
    CHECK(pthread_create(&thread, NULL, warn_of, "other.mlgo") == 0);
    while (!other.running)
        usleep(1000);
    OK(AclSetLogCallback(hear, &heard, AclLogError));
    CHECK(!other.running && pthread_join(thread, NULL) == 0);
    OK(AclSetLogCallback(NULL, NULL, 0));
    warn_of("last.mlgo");
    CHECK(heard.warnings == 1 && other.warnings == 1 && other.infos == 0);
}

/* Under ACL_LOG=info, the operator's build is still logged. */
ALONE(the_environments_log_outlasts_a_callback)
{
    Heard heard = {0};
    OK(AclSetLogCallback(hear, &heard, AclLogWarning));
    AclContext own = new_context(NULL);
    OK(AclSetLogCallback(NULL, NULL, 0));
    fputs("without a callback\n", stderr);
    OK(AclDestroyOperator(new_relu(own, FLOATS(4))));
    OK(AclDestroyContext(own));
}
