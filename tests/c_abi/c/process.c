/* Living in a host's process: threads, exit, leaks, fork, signals, and a runtime that cannot start. */
#include <dlfcn.h>
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { THREADS = 8 };

static pthread_barrier_t barrier;
static AclContextOptionsExt cold = {sizeof cold, NULL, NULL, "cold-cache"};

static void in_threads(void *(*work)(void *))
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static AclOperator new_square_gemm(int size)
{
    AclOperator op = NULL;
    AclGemmDescriptor desc = ACL_GEMM_DESCRIPTOR_INIT;
    desc.a = desc.b = &FLOATS(size, size);
    OK(AclGemm(&op, ctx, &desc));
    return op;
}

static void *multiply_in_a_shared_context(void *argument)
{
    enum { S = 24 };
    static AclOperator shared;
    int index = (int)(size_t)argument;
    size_t devices = 0;
    pthread_barrier_wait(&barrier);
    OK(AclGetDeviceCount(&devices)); /* all race to start the runtime */
    if (index == 0)
        OK(AclCreateContextExt(&ctx, target, NULL, &cold));
    pthread_barrier_wait(&barrier);
    AclOperator own = new_square_gemm(S);
    if (index == 0)
        shared = own;
    pthread_barrier_wait(&barrier);

    AclQueue own_queue = NULL;
    AclTensorPack own_pack = NULL;
    OK(AclCreateQueue(&own_queue, ctx, NULL));
    OK(AclCreateTensorPack(&own_pack, ctx));
    for (int round = 0; round < 40; round++) {
        float a[S * S], b[S * S], result[S * S];
        fill(a, S * S, index * 100 + round), fill(b, S * S, index + 1000);
        AclTensorDescriptor desc = FLOATS(S, S);
        AclTensor tensors[] = {new_tensor(ctx, desc, a), new_tensor(ctx, desc, b),
                               new_tensor(ctx, desc, NULL)};
        OK(AclPackTensors(own_pack, tensors, (int32_t[]){AclGemmSlotA, AclGemmSlotB, AclGemmSlotDst}, 3));
        OK(AclRunOperator(round % 2 ? shared : own, own_queue, own_pack));
        read_tensor(tensors[2], result);
        for (int i = 0; i < S * S; i++)
            CHECK(result[i] == dot(a + i / S * S, 1, b + i % S, S, S));
        for (int i = 0; i < 3; i++)
            OK(AclDestroyTensor(tensors[i]));
    }
    return NULL;
}

ALONE(eight_threads_from_a_cold_start)
{
    in_threads(multiply_in_a_shared_context);
    CHECK(relu_works(ctx)); /* the thread that started the runtime has ended */
}

static AclTensor contested[500];
static _Atomic int destroyed;

static void *destroy_all(void *unused)
{
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < COUNT(contested); i++) {
        AclStatus status = AclDestroyTensor(contested[i]);
        CHECK(status == AclSuccess || status == AclInvalidArgument);
        destroyed += status == AclSuccess;
    }
    return unused;
}

CASE(one_of_racing_destroys_succeeds)
{
    for (int i = 0; i < COUNT(contested); i++)
        contested[i] = new_tensor(ctx, FLOATS(4), NULL);
    in_threads(destroy_all);
    CHECK(destroyed == COUNT(contested));
}

static AclTensor left[3];
static AclOperator left_operator;

/* Leaves a mapped tensor, and queued work whose kernel the driver may still be compiling. */
static void leave_work_behind(void)
{
    void *memory;
    open_fixture();
    OK(AclMapTensor(new_tensor(ctx, FLOATS(4), NULL), &memory));
    left_operator = new_square_gemm(256);
    for (int i = 0; i < 3; i++)
        left[i] = new_tensor(ctx, FLOATS(256, 256), NULL);
    OK(AclPackTensors(pack, left, (int32_t[]){AclGemmSlotA, AclGemmSlotB, AclGemmSlotDst}, 3));
    for (int i = 0; i < 20; i++)
        OK(AclRunOperator(left_operator, queue, pack));
}

static void destroy_at_exit(void)
{
    OK(AclQueueFinish(queue));
    OK(AclDestroyOperator(left_operator));
    for (int i = 0; i < 3; i++)
        OK(AclDestroyTensor(left[i]));
    close_fixture();
    INVALID(AclDestroyContext(ctx));
}

ALONE(exit_with_live_objects_and_queued_work)
{
    leave_work_behind();
}

ALONE(exit_handler_from_before_the_first_call)
{
    atexit(destroy_at_exit);
    leave_work_behind();
}

ALONE(exit_handler_from_after_the_last_call)
{
    leave_work_behind();
    atexit(destroy_at_exit);
}

static void *work_then_exit(void *unused)
{
    leave_work_behind();
    puts("ok exit_from_another_thread");
    exit(EXIT_SUCCESS);
    return unused;
}

ALONE(exit_from_another_thread)
{
    pthread_t thread;
    pthread_create(&thread, NULL, work_then_exit, NULL);
    pthread_join(thread, NULL);
}

enum { BUSY_THREADS = 3 };
static _Atomic int rounds_done;

/* The last exit handler. By now the driver's compiler is gone, so a thread that went on would crash. */
static void check_that_threads_have_stopped(void)
{
    int before = rounds_done;
    usleep(500000);
    CHECK(rounds_done <= before + BUSY_THREADS);
}

static void start_threads(void *(*work)(void *))
{
    pthread_t thread;
    for (int i = 0; i < BUSY_THREADS; i++)
        CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
}

static void *compile_for_ever(void *unused)
{
    static _Atomic int sizes = 8;
    for (;; rounds_done++) {
        AclContext own = NULL;
        OK(AclCreateContextExt(&own, target, NULL, &cold));
        OK(AclDestroyOperator(new_square_gemm(sizes++)));
        OK(AclDestroyContext(own));
    }
    return unused;
}

ALONE(exit_while_threads_compile)
{
    atexit(check_that_threads_have_stopped);
    OK(AclCreateContextExt(&ctx, target, NULL, &cold));
    start_threads(compile_for_ever);
    while (!rounds_done)
        usleep(1000);
}

static void *run_for_ever(void *unused)
{
    for (;; rounds_done++) {
        OK(AclRunOperator(left_operator, queue, pack));
        OK(AclQueueFinish(queue));
    }
    return unused;
}

ALONE(exit_while_threads_run)
{
    atexit(check_that_threads_have_stopped);
    leave_work_behind();
    start_threads(run_for_ever);
    while (!rounds_done)
        usleep(1000);
}

static void *make_the_first_call(void *unused)
{
    OK(AclCreateContextExt(&ctx, target, NULL, &cold));
    return unused;
}

static void check_that_the_call_ended(void)
{
    CHECK(ctx);
}

ALONE(exit_while_a_thread_starts_the_runtime)
{
    atexit(check_that_the_call_ended);
    start_threads(make_the_first_call);
    while (!dlsym(RTLD_DEFAULT, "Py_IsInitialized"))
        usleep(1000);
}

static pthread_t joined;

static void *run_until_refused(void *unused)
{
    while (AclQueueFinish(queue) == AclSuccess)
        continue;
    SAYS("exit");
    return unused;
}

static void join_at_exit(void)
{
    pthread_join(joined, NULL);
    destroy_at_exit();
}

ALONE(exit_handler_joins_a_thread_that_calls)
{
    leave_work_behind();
    pthread_create(&joined, NULL, run_until_refused, NULL);
    atexit(join_at_exit);
}

static void *outlive(void *main_thread)
{
    pthread_join((pthread_t)main_thread, NULL);
    CHECK(relu_works(ctx));
    puts("ok threads_go_on_after_the_main_one_ends");
    exit(EXIT_SUCCESS);
}

ALONE(threads_go_on_after_the_main_one_ends)
{
    pthread_t thread;
    open_fixture();
    pthread_create(&thread, NULL, outlive, (void *)pthread_self());
    pthread_exit(NULL);
}

#ifdef WITH_DLOPEN
ALONE(dlclose_then_dlopen)
{
    leave_work_behind();
    close_library();
    CHECK(relu_works(ctx) && relu_works(new_context(NULL)));
    close_library();
}
#endif

static long resident_bytes(void)
{
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE);
}

static void churn(AclOperator relu, int runs, int rounds, int contexts)
{
    for (int i = 0; i < runs; i++) {
        OK(AclRunOperator(relu, queue, pack));
        if (i % 100 == 99)
            OK(AclQueueFinish(queue));
        INVALID(AclDestroyTensor(NULL));
    }
    for (int i = 0; i < rounds; i++) {
        AclKernelInfo kernel = ACL_KERNEL_INFO_INIT;
        AclOperator gemm = new_square_gemm(24);
        OK(AclGetKernelInfo(gemm, 0, &kernel));
        OK(AclDestroyOperator(gemm));
        CHECK(relu_works(ctx));
    }
    for (int i = 0; i < contexts; i++) {
        static const float megabyte[1 << 18];
        AclContext own = new_context(NULL);
        AclTensor tensor = new_tensor(own, FLOATS(COUNT(megabyte)), megabyte);
        OK(AclDestroyContext(own));
        OK(AclDestroyTensor(tensor));
    }
}

ALONE(nothing_leaks)
{
    open_fixture();
    AclOperator relu = new_relu(ctx, FLOATS(4));
    AclTensor tensor = new_tensor(ctx, FLOATS(4), NULL);
    OK(AclPackTensors(pack, (AclTensor[]){tensor, tensor}, (int32_t[]){AclSrc, AclDst}, 2));
    churn(relu, 500, 20, 5);
    long before = resident_bytes();
    churn(relu, 20000, 1000, on_cpu_device() ? 1000 : 20); /* a GPU's context takes a tenth of a second */
    long growth = resident_bytes() - before;
    if (growth >= 10 << 20)
        printf("  grew by %ld bytes\n", growth);
    CHECK(growth < 10 << 20);
}

static bool in_child(bool (*work)(void))
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        alarm(100);
        exit(work() ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    return waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS;
}

static bool works_afresh(void)
{
    return relu_works(new_context(NULL));
}

static bool is_refused_for_fork(void)
{
    AclContext another;
    return AclRunOperator(left_operator, queue, pack) == AclRuntimeError &&
           AclQueueFinish(queue) == AclRuntimeError && AclDestroyContext(ctx) == AclRuntimeError &&
           AclCreateContext(&another, target, NULL) == AclRuntimeError && strstr(AclGetLastError(), "fork");
}

static _Atomic bool stop;

static void *keep_calling(void *unused)
{
    uint64_t size;
    while (!stop)
        OK(AclGetTensorSize(left[0], &size));
    return unused;
}

ALONE(a_forked_child_gets_an_error_and_the_parent_goes_on)
{
    pthread_t busy;
    CHECK(AclVersionInfo() && in_child(works_afresh));
    leave_work_behind();
    OK(AclQueueFinish(queue));
    pthread_create(&busy, NULL, keep_calling, NULL);
    for (int i = 0; i < 5; i++)
        CHECK(in_child(is_refused_for_fork));
    stop = true;
    pthread_join(busy, NULL);
    CHECK(relu_works(ctx));
}

static volatile sig_atomic_t received[NSIG];

static void count_signal(int number)
{
    received[number]++;
}

ALONE(the_host_keeps_its_signal_handlers)
{
    const int handled[] = {SIGUSR1, SIGUSR2, SIGTERM, SIGHUP, SIGSEGV, SIGFPE, SIGALRM, SIGXCPU};
    struct sigaction before[NSIG] = {0}, after;
    sigset_t blocked;
    for (int i = 0; i < COUNT(handled); i++)
        signal(handled[i], count_signal);
    signal(SIGINT, SIG_DFL);
    signal(SIGQUIT, SIG_IGN);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);

    OK(AclCreateContextExt(&ctx, target, NULL, &cold));
    CHECK(relu_works(ctx));
    for (int number = 1; number < NSIG; number++)
        if (number != SIGFPE && sigaction(number, NULL, &after) == 0)
            CHECK(after.sa_handler == before[number].sa_handler);
    pthread_sigmask(SIG_SETMASK, NULL, &blocked);
    for (int i = 0; i < COUNT(handled); i++) {
        raise(handled[i]);
        CHECK(received[handled[i]] == 1 && !sigismember(&blocked, handled[i]));
    }
}

ALONE(the_host_keeps_its_locale_and_floating_point_modes)
{
    int traps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;
    fesetround(FE_UPWARD);
    bool can_trap = feenableexcept(traps) != -1;
    CHECK(works_afresh());
    CHECK(fegetround() == FE_UPWARD && (!can_trap || fegetexcept() == traps));
    CHECK(strcmp(setlocale(LC_ALL, NULL), "C") == 0);
}

/* For a run in a broken environment. It prints the reason. */
ALONE(every_call_fails_if_the_runtime_cannot_start)
{
    AclContext out = UNTOUCHED;
    size_t count;
    GIVES(AclRuntimeError, AclCreateContext(&out, target, NULL));
    char *reason = strdup(AclGetLastError());
    GIVES(AclRuntimeError, AclGetDeviceCount(&count));
    GIVES(AclRuntimeError, AclDestroyContext(NULL));
    GIVES(AclRuntimeError, AclRunOperator(NULL, NULL, NULL));
    CHECK(out == UNTOUCHED && strcmp(reason, AclGetLastError()) == 0 && AclVersionInfo()->minor == 1);
    puts(reason);
    free(reason);
}

ALONE(without_a_driver_no_target_is_supported)
{
    size_t count = 1;
    OK(AclGetDeviceCount(&count));
    CHECK(count == 0);
    GIVES(AclUnsupportedTarget, AclCreateContext(&ctx, AclCpu, NULL));
    GIVES(AclUnsupportedTarget, AclCreateContext(&ctx, AclGpuOcl, NULL));
    SAYS("driver");
}
