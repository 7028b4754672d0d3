/* The way into Python: starts it at the first call, and closes after fork and at exit. */
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "shim.h"

/* glibc's hook for C++ thread_local destructors, which exit() runs before any atexit handler. */
extern int __cxa_thread_atexit_impl(void (*)(void *), void *, void *) __attribute__((weak));
extern void *__dso_handle;

static AclBridge bridge;
static pthread_once_t start_once = PTHREAD_ONCE_INIT;
static atomic_bool started, forked;
static const char *start_failure;
static __thread int calls_in_progress;
static __thread bool thread_is_known, thread_is_exiting;

/* Threads that are inside a call. Each counts itself before it reads `exiting`, and exit does the reverse. */
static atomic_int callers;
static atomic_bool exiting;
static atomic_llong hold_until = LLONG_MAX; /* in milliseconds */
enum { HOLD_MILLISECONDS = 2000 };

static long long milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

static void await_other_callers(void)
{
    while (callers)
        usleep(1000);
}

/* Counts this thread's outermost call, unless another thread has called exit. */
static bool admit(Call *call)
{
    call->is_counted = false;
    if (calls_in_progress > 1 || thread_is_exiting || forked)
        return true;
    if (!exiting) {
        callers++;
        if (!exiting)
            return call->is_counted = true;
        callers--;
    }
    /* Most threads should just end with the process. One that an exit handler joins has to get back. */
    while (milliseconds() < hold_until)
        usleep(10000);
    return fail("libaclcompute has stopped: another thread has called exit");
}

static void tell_of_exit(bool last)
{
    /* Inside a call, exit() came from a signal handler or an allocator, and Python is in mid-stride. */
    if (calls_in_progress || forked)
        return;
    Call call;
    thread_is_exiting = exiting = true;
    if ((callers || started) && enter(&call)) { /* which waits, if another thread is starting Python */
        bridge.at_exit(last);
        leave(&call, AclSuccess);
    }
    hold_until = milliseconds() + HOLD_MILLISECONDS;
}

static void exit_begins(void *unused)
{
    (void)unused;
    tell_of_exit(false);
}

static void exit_reaches_drivers(void)
{
    tell_of_exit(true);
}

/* A compiler at work in a driver's thread registers destructors of its own at any moment, so no atexit
 * handler is sure to precede them. The main thread's thread_local destructors are. */
__attribute__((constructor)) static void meet_thread(void)
{
    thread_is_known = true;
    if (__cxa_thread_atexit_impl && syscall(SYS_gettid) == getpid())
        __cxa_thread_atexit_impl(exit_begins, NULL, &__dso_handle);
}

static int count_loads(struct dl_phdr_info *object, size_t size, void *loads)
{
    (void)size;
    *(unsigned long long *)loads = object->dlpi_adds;
    return 1;
}

static void after_drivers(void)
{
    static atomic_ullong loads_seen;
    unsigned long long loads = 0;
    restore_signals();
    /* Handlers run in reverse order, so ours is registered again behind each library that is loaded. */
    dl_iterate_phdr(count_loads, &loads);
    if (atomic_exchange(&loads_seen, loads) != loads)
        atexit(exit_reaches_drivers);
}

static void note_fork(void)
{
    forked = true;
}

static void start(void)
{
    bridge = (AclBridge){
        .digest = declarations_digest,
        .entries = entry_table,
        .set_error = set_error,
        .allocate = malloc,
        .release = free,
        .before_drivers = save_signals,
        .after_drivers = after_drivers,
        .await_other_callers = await_other_callers,
    };
    pthread_atfork(NULL, NULL, note_fork);
    note_host_code();
    save_signals();
    if (start_python(&bridge))
        started = true;
    else if (!(start_failure = strdup(AclGetLastError())))
        start_failure = "out of memory";
    after_drivers();
}

static bool is_open(void)
{
    /* The child never reaches Python, whose lock may have been held by a thread that it lacks. */
    if (forked)
        return fail("libaclcompute cannot be used after fork: the driver's threads stayed in the parent. "
                    "Call exec in the child, or fork before the first call");
    pthread_once(&start_once, start);
    if (!started)
        return fail("libaclcompute could not start: %s", start_failure);
    return python_is_running() || fail("libaclcompute has stopped: this process has finalised its Python");
}

bool enter(Call *call)
{
    /* Python and the drivers expect default rounding and no traps, and cannot be unwound. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &call->cancellation);
    fegetenv(&call->floating_point);
    fesetenv(FE_DFL_ENV);
    calls_in_progress++;
    if (!thread_is_known)
        meet_thread();
    if (admit(call) && is_open())
        return true;
    leave(call, AclRuntimeError);
    return false;
}

AclStatus leave(const Call *call, AclStatus status)
{
    calls_in_progress--;
    if (call->is_counted)
        callers--;
    fesetenv(&call->floating_point);
    pthread_setcancelstate(call->cancellation, NULL);
    return status;
}
