/* The runner's side of benchmarks/exported.py. It is linked with --wrap for the functions below.
 *
 *     exported MODEL.aclx FOLDER [DIM=SIZE]...     reads FOLDER/0, 1... and writes the outputs after them
 *
 * It prints a line at the first result, and one of memory after that. Then, for each number that it reads, it
 * makes so many runs and prints the seconds of one. With no arguments it prints the driver's memory alone.
 */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120

#include <CL/cl.h>
#include <acl_runner.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_TENSORS = 16, MOST_BUFFERS = 4096 };

static AclRunnerMemory memory[MOST_TENSORS];
static struct { cl_mem handle; size_t size; } buffers[MOST_BUFFERS];
static size_t heap, most_heap, buffer_bytes;

void *__real_calloc(size_t, size_t);
void __real_free(void *);
cl_mem __real_clCreateBuffer(cl_context, cl_mem_flags, size_t, void *, cl_int *);
cl_int __real_clReleaseMemObject(cl_mem);

void *__wrap_calloc(size_t count, size_t size)
{
    void *block = __real_calloc(count, size);
    if ((heap += malloc_usable_size(block)) > most_heap) most_heap = heap;
    return block;
}

void __wrap_free(void *block)
{
    heap -= malloc_usable_size(block);
    __real_free(block);
}

cl_mem __wrap_clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *code)
{
    size_t at = 0;
    while (buffers[at].handle) at++;
    buffer_bytes += buffers[at].size = size;
    return buffers[at].handle = __real_clCreateBuffer(context, flags, size, host, code);
}

cl_int __wrap_clReleaseMemObject(cl_mem handle)
{
    for (size_t at = 0; at < MOST_BUFFERS; at++) {
        if (buffers[at].handle != handle) continue;
        buffer_bytes -= buffers[at].size;
        buffers[at].handle = NULL;
        break;
    }
    return __real_clReleaseMemObject(handle);
}

static void check(AclRunnerStatus status)
{
    if (status) fprintf(stderr, "%s\n", AclRunnerLastError()), exit(1);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static size_t resident_bytes(void)
{
    size_t pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || fscanf(file, "%*u %zu", &pages) != 1) exit(1);
    fclose(file);
    return pages * 4096;
}

static void transfer(const char *folder, size_t index, int writes)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%zu", folder, index);
    FILE *file = fopen(path, writes ? "wb" : "rb");
    const AclRunnerMemory each = memory[index];
    if (!file || !(writes ? fwrite(each.array, each.size, 1, file) : fread(each.array, each.size, 1, file)))
        exit(1);
    fclose(file);
}

int main(int argc, char **argv)
{
    AclRunner runner;
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc < 3) {
        cl_platform_id platform;
        cl_device_id device;
        clGetPlatformIDs(1, &platform, NULL);
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
        clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
        printf("%zu\n", resident_bytes());
        return 0;
    }
    check(AclRunnerOpen(&runner, argv[1], NULL));
    for (int at = 3; at < argc; at++) {
        const char *name = strsep(&argv[at], "=");
        check(AclRunnerSetSize(runner, name, atoll(argv[at])));
    }
    const size_t inputs = AclRunnerInputCount(runner), count = AclRunnerTensorCount(runner);
    for (size_t at = 0; at < count; at++) {
        AclRunnerTensor tensor;
        check(AclRunnerGetTensor(runner, at, &tensor));
        memory[at] = (AclRunnerMemory){.array = malloc(tensor.size), .size = tensor.size};
        if (at < inputs) transfer(argv[2], at, 0);
    }
    check(AclRunnerRun(runner, memory, count));
    puts("first result");
    for (size_t at = inputs; at < count; at++) transfer(argv[2], at, 1);
    printf("%zu %zu %zu\n", most_heap, buffer_bytes, resident_bytes());
    for (int runs; scanf("%d", &runs) == 1;) {
        check(AclRunnerRun(runner, memory, count));
        const double start = now();
        for (int run = 0; run < runs; run++) check(AclRunnerRun(runner, memory, count));
        printf("%.9f\n", (now() - start) / runs);
    }
    for (size_t at = inputs; at < count; at++) transfer(argv[2], at, 1);
    AclRunnerClose(runner);
    return 0;
}
