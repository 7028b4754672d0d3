/* A C host of onnxruntime with no Python of its own: threads, an error, signals, unloading and exit. */
#include <onnxruntime_c_api.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (printf("line %d failed\n", __LINE__), exit(1)))

static const OrtApi *ort;
static OrtEnv *env;
static OrtSession *session;
static volatile sig_atomic_t signals;

static void check(OrtStatus *status)
{
    if (status) {
        puts(ort->GetErrorMessage(status));
        exit(1);
    }
}

static OrtStatus *load(const char *path, const char *precision)
{
    const OrtEpDevice *const *devices, *ours = NULL;
    size_t count;
    OrtSessionOptions *options;
    check(ort->GetEpDevices(env, &devices, &count));
    for (size_t i = 0; i < count; i++)
        if (strcmp(ort->EpDevice_EpName(devices[i]), "OpenCLExecutionProvider") == 0)
            ours = devices[i];
    REQUIRE(ours);
    check(ort->CreateSessionOptions(&options));
    const char *key = "precision";
    check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &ours, 1, &key, &precision, 1));
    OrtStatus *status = ort->CreateSession(env, path, options, &session);
    ort->ReleaseSessionOptions(options);
    return status;
}

/* The model gives the determinants of the first two matrices, after adding 2 and 4 to their diagonals. */
static OrtStatus *run(int64_t matrices, float corner)
{
    float x[8][4] = {{0}, {corner}}, *y;
    const char *input = "x", *output = "y";
    OrtMemoryInfo *memory;
    OrtValue *given, *made = NULL;
    check(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
    check(ort->CreateTensorWithDataAsOrtValue(memory, x, sizeof x, (int64_t[]){matrices, 2, 2}, 3,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &given));
    OrtStatus *status = ort->Run(session, NULL, &input, (const OrtValue **)&given, 1, &output, 1, &made);
    if (!status) {
        check(ort->GetTensorMutableData(made, (void **)&y));
        REQUIRE(y[0] == 8 && y[1] == 4 * (2 + corner));
    }
    ort->ReleaseValue(made);
    ort->ReleaseValue(given);
    ort->ReleaseMemoryInfo(memory);
    return status;
}

static void *work(void *thread)
{
    for (int turn = 0; turn < 50; turn++)
        check(run(2 + turn % 7, (float)((intptr_t)thread + turn)));
    return NULL;
}

static void expect_failure(OrtStatus *status, const char *text)
{
    REQUIRE(status && strstr(ort->GetErrorMessage(status), text));
    ort->ReleaseStatus(status);
}

static void count_signal(int number)
{
    (void)number;
    signals++;
}

static void release_at_exit(void)
{
    ort->ReleaseSession(session);
    ort->ReleaseEnv(env);
    puts("ok");
}

int main(int count, char **arguments)
{
    REQUIRE(count == 3);
    signal(SIGUSR1, count_signal);
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "host", &env));
    atexit(release_at_exit);
    check(ort->RegisterExecutionProviderLibrary(env, "acl", arguments[1]));
    expect_failure(load(arguments[2], "f8"), "acl: the option precision is 'f8'");
    check(load(arguments[2], "f32"));

    pthread_t threads[8];
    for (intptr_t i = 0; i < 8; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
    expect_failure(run(1, 0), "acl: ");
    raise(SIGUSR1);
    REQUIRE(signals == 1);

    ort->ReleaseSession(session);
    check(ort->UnregisterExecutionProviderLibrary(env, "acl"));
    check(ort->RegisterExecutionProviderLibrary(env, "acl", arguments[1]));
    check(load(arguments[2], "f32"));
    check(run(2, 1));
    return 0;
}
