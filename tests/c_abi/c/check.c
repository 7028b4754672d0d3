#include "check.h"

#include <dlfcn.h>
#include <stdatomic.h>

static struct {
    const char *name;
    void (*run)(void);
    bool alone;
} cases[256];
static int case_count;
static atomic_int failures;

AclTarget target;
AclContext ctx;
AclQueue queue;
AclTensorPack pack;

void register_case(const char *name, void (*run)(void), bool alone)
{
    cases[case_count].name = name;
    cases[case_count].run = run;
    cases[case_count++].alone = alone;
}

void report(const char *file, int line, const char *what, const char *got)
{
    if (failures++ < 50)
        printf("  %s:%d: %s is %s (last error: %s)\n", strrchr(file, '/') + 1, line, what, got,
               AclGetLastError());
}

void check_status(const char *file, int line, const char *call, AclStatus expected, AclStatus got)
{
    if (got != expected)
        report(file, line, call, AclGetStatusName(got));
}

#ifdef WITH_DLOPEN
static void *_Atomic opened;

void *library(void)
{
    if (!opened && !(opened = dlopen(WITH_DLOPEN, RTLD_NOW | RTLD_LOCAL))) {
        puts(dlerror());
        exit(EXIT_FAILURE);
    }
    return opened;
}

void close_library(void)
{
    CHECK(dlclose(opened) == 0);
    opened = NULL;
}

void *lookup(const char *name)
{
    return dlsym(library(), name);
}
#endif

AclContext new_context(const AclContextOptions *options)
{
    AclContext made = NULL;
    OK(AclCreateContext(&made, target, options));
    return made;
}

AclTensor new_tensor(AclContext owner, AclTensorDescriptor desc, const void *bytes)
{
    AclTensor made = NULL;
    uint64_t size = 0;
    void *memory = NULL;
    OK(AclCreateTensor(&made, owner, &desc, true));
    if (bytes) {
        OK(AclGetTensorMemorySize(made, &size));
        OK(AclMapTensor(made, &memory));
        if (memory)
            memcpy(memory, bytes, size);
        OK(AclUnmapTensor(made, memory));
    }
    return made;
}

void read_tensor(AclTensor tensor, void *bytes)
{
    uint64_t size = 0;
    void *memory = NULL;
    OK(AclGetTensorMemorySize(tensor, &size));
    OK(AclMapTensor(tensor, &memory));
    if (memory)
        memcpy(bytes, memory, size);
    OK(AclUnmapTensor(tensor, memory));
}

AclOperator new_relu(AclContext owner, AclTensorDescriptor desc)
{
    AclOperator made = NULL;
    OK(AclActivation(&made, owner, &desc, &desc, RELU));
    return made;
}

bool relu_works(AclContext owner)
{
    float values[4] = {-1, 2, -3, 4};
    AclQueue own_queue = NULL;
    AclTensorPack own_pack = NULL;
    AclTensor tensor = new_tensor(owner, FLOATS(4), values);
    AclOperator relu = new_relu(owner, FLOATS(4));
    OK(AclCreateQueue(&own_queue, owner, NULL));
    OK(AclCreateTensorPack(&own_pack, owner));
    OK(AclPackTensor(own_pack, tensor, AclSrc));
    OK(AclPackTensor(own_pack, tensor, AclDst));
    OK(AclRunOperator(relu, own_queue, own_pack));
    read_tensor(tensor, values);
    OK(AclDestroyOperator(relu));
    OK(AclDestroyTensorPack(own_pack));
    OK(AclDestroyTensor(tensor));
    OK(AclDestroyQueue(own_queue));
    return values[0] == 0 && values[1] == 2 && values[2] == 0 && values[3] == 4;
}

bool on_cpu_device(void)
{
    AclDeviceInfo info = ACL_DEVICE_INFO_INIT;
    OK(AclGetContextDeviceInfo(ctx, &info));
    return info.flags & AclDeviceIsCpu;
}

void fill(float *values, int count, int seed)
{
    for (int i = 0; i < count; i++)
        values[i] = (float)((int)((unsigned)(i + 31 * seed) * 2654435761u >> 16) % 7 - 3);
}

float dot(const float *a, int a_step, const float *b, int b_step, int count)
{
    float sum = 0;
    for (int i = 0; i < count; i++)
        sum += a[i * a_step] * b[i * b_step];
    return sum;
}

const char *write_file(const char *name, const char *text)
{
    FILE *file = fopen(name, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
    return name;
}

const char *native_heuristics(const char *ip_target, const char *blocks)
{
    static char text[1024];
    snprintf(text, sizeof text,
             "<header>\ngemm-version, [1,2,1]\nip-type, gpu\n</header>\n<heuristics-table>\n"
             "0, %s, 8, f32, best-performance, static, gemm-type, [m,n,k,b]\n"
             "1, %s, 8, f32, best-performance, static, gemm-config-native, [m,n,k,b]\n"
             "</heuristics-table>\n<heuristic, 0>\nl, 0, gemm-type, native\n</heuristic>\n"
             "<heuristic, 1>\nl, 0, gemm-config-native, %s\n</heuristic>\n",
             ip_target, ip_target, blocks);
    return text;
}

static void *new_object(enum Kind kind, AclContext owner)
{
    AclQueue new_queue = NULL;
    AclTensorPack new_pack = NULL;
    AclSketch new_sketch = NULL;
    switch (kind) {
    case QUEUE: OK(AclCreateQueue(&new_queue, owner, NULL)); return new_queue;
    case PACK: OK(AclCreateTensorPack(&new_pack, owner)); return new_pack;
    case SKETCH: OK(AclCreateSketch(&new_sketch, owner)); return new_sketch;
    case TENSOR: return new_tensor(owner, FLOATS(4), NULL);
    case OPERATOR: return new_relu(owner, FLOATS(4));
    default: return new_context(NULL);
    }
}

bool bad_handle(enum Kind kind, int index, void **bad)
{
    static char zeros[256];
    static void *live[KINDS], *dead[KINDS];
    if (!live[CONTEXT]) {
        for (int each = 0; each < KINDS; each++) {
            live[each] = new_object(each, live[CONTEXT]);
            dead[each] = new_object(each, live[CONTEXT]);
        }
        OK(AclDestroyContext(dead[CONTEXT]));
        OK(AclDestroyQueue(dead[QUEUE]));
        OK(AclDestroyTensor(dead[TENSOR]));
        OK(AclDestroyTensorPack(dead[PACK]));
        OK(AclDestroyOperator(dead[OPERATOR]));
        OK(AclDestroySketch(dead[SKETCH]));
    }
    void *others[] = {NULL, zeros, UNTOUCHED, (void *)-1, (char *)live[kind] + 1};
    if (index < KINDS)
        *bad = index == (int)kind ? dead[kind] : live[index];
    else if (index < KINDS + COUNT(others))
        *bad = others[index - KINDS];
    return index < KINDS + COUNT(others);
}

void open_fixture(void)
{
    ctx = new_context(NULL);
    queue = new_object(QUEUE, ctx);
    pack = new_object(PACK, ctx);
}

void close_fixture(void)
{
    OK(AclDestroyTensorPack(pack));
    OK(AclDestroyQueue(queue));
    OK(AclDestroyContext(ctx));
}

int main(int argc, char **argv)
{
    int failed = 0, ran = 0;
    setvbuf(stdout, NULL, _IOLBF, 0);
    target = argc > 1 && strcmp(argv[1], "cpu") == 0 ? AclCpu : AclGpuOcl;
    for (int i = 0; i < case_count; i++) {
        if (argc > 2 ? strcmp(argv[2], cases[i].name) != 0 : cases[i].alone)
            continue;
        failures = 0;
        if (!cases[i].alone)
            open_fixture();
        cases[i].run();
        if (!cases[i].alone)
            close_fixture();
        printf("%s %s\n", failures ? "FAILED" : "ok", cases[i].name);
        failed += failures > 0;
        ran++;
    }
    return failed || !ran;
}
