/* Error texts, devices, and structs that can grow. */
#include <pthread.h>
#include <unistd.h>

#include "check.h"

CASE(status_names)
{
    const char *names[] = {"AclSuccess", "AclRuntimeError", "AclOutOfMemory", "AclUnimplemented",
                           "AclUnsupportedTarget", "AclInvalidTarget", "AclInvalidArgument",
                           "AclUnsupportedConfig", "AclInvalidObjectState", "AclUnknownStatus"};
    for (int status = 0; status < COUNT(names); status++)
        CHECK(strcmp(AclGetStatusName(status), names[status]) == 0);
    CHECK(strcmp(AclGetStatusName(-1), "AclUnknownStatus") == 0);
}

static void *fail_elsewhere(void *unused)
{
    CHECK(strcmp(AclGetLastError(), "") == 0);
    INVALID(AclDestroyTensor(NULL));
    SAYS("AclDestroyTensor: the AclTensor handle is null");
    return unused;
}

CASE(the_last_error_is_per_thread_and_outlasts_successes)
{
    pthread_t thread;
    AclQueue gone;
    INVALID(AclQueueFinish((AclQueue)ctx));
    const char *text = AclGetLastError();
    CHECK(pthread_create(&thread, NULL, fail_elsewhere, NULL) == 0 && pthread_join(thread, NULL) == 0);
    OK(AclCreateQueue(&gone, ctx, NULL));
    OK(AclDestroyQueue(gone));
    CHECK(text == AclGetLastError());
    SAYS("AclQueueFinish: the AclQueue handle is that of an AclContext");
    INVALID(AclQueueFinish(gone));
    SAYS("was destroyed");
    INVALID(AclQueueFinish(UNTOUCHED));
    SAYS("0x5a5a5a50 was not made by this library");
}

CASE(listing_and_choosing_devices)
{
    size_t count = 0;
    bool listed = false;
    AclDeviceInfo mine = ACL_DEVICE_INFO_INIT, info = ACL_DEVICE_INFO_INIT, chosen = ACL_DEVICE_INFO_INIT;
    AclContextOptionsExt more = ACL_CONTEXT_OPTIONS_EXT_INIT;
    AclContext own = UNTOUCHED;
    INVALID(AclGetDeviceCount(NULL));
    OK(AclGetDeviceCount(&count));
    INVALID(AclGetDeviceInfo(count, &info));
    INVALID(AclGetDeviceInfo(0, NULL));
    FOR_BAD(CONTEXT) INVALID(AclGetContextDeviceInfo(bad, &info));
    more.device = "no such device";
    INVALID(AclCreateContextExt(&own, target, NULL, &more));
    CHECK(own == UNTOUCHED && !info.name);

    OK(AclGetContextDeviceInfo(ctx, &mine));
    CHECK(target != AclCpu || mine.flags & AclDeviceIsCpu);
    for (size_t index = 0; index < count; index++) {
        char number[24];
        OK(AclGetDeviceInfo(index, &info));
        CHECK(*info.name && *info.platform && *info.driver && *info.ip_target && info.vendor);
        CHECK(info.compute_units && info.max_allocation && info.global_memory >= info.max_allocation);
        if (strcmp(info.name, mine.name) != 0 && !(info.flags & AclDeviceIsCpu))
            continue;
        listed |= strcmp(info.name, mine.name) == 0;
        snprintf(number, sizeof number, "%zu", index);
        more.device = number;
        OK(AclCreateContextExt(&own, AclGpuOcl, NULL, &more));
        OK(AclGetContextDeviceInfo(own, &chosen));
        OK(AclDestroyContext(own));
        CHECK(strcmp(chosen.name, info.name) == 0);
    }
    CHECK(listed);
}

ALONE(choosing_the_cache_folder)
{
    AclContextOptionsExt more = ACL_CONTEXT_OPTIONS_EXT_INIT;
    more.cache_dir = "own-cache";
    OK(AclCreateContextExt(&ctx, target, NULL, &more));
    CHECK(access("own-cache/programs", F_OK) == 0);
}

CASE(an_output_struct_of_another_release)
{
    struct {
        AclDeviceInfo known;
        void *later, *beyond;
    } info = {ACL_DEVICE_INFO_INIT, UNTOUCHED, UNTOUCHED};
    info.known.struct_size = offsetof(AclDeviceInfo, vendor);
    info.known.vendor = UNTOUCHED;
    OK(AclGetContextDeviceInfo(ctx, &info.known));
    CHECK(info.known.name && info.known.vendor == UNTOUCHED);

    info.known.struct_size = sizeof info.known + sizeof info.later;
    OK(AclGetContextDeviceInfo(ctx, &info.known));
    CHECK(info.known.struct_size == sizeof info.known + sizeof info.later);
    CHECK(info.known.max_allocation && info.later == NULL && info.beyond == UNTOUCHED);

    size_t wrong[] = {0, 12, 4104, SIZE_MAX};
    for (int i = 0; i < COUNT(wrong); i++) {
        info.known.struct_size = wrong[i];
        INVALID(AclGetContextDeviceInfo(ctx, &info.known));
        SAYS("sizeof(AclDeviceInfo)");
    }
}
