/* Runs a file from `acl export` on raw arrays, with no Python:
 *
 *     cc run_exported.c $(acl config --runner) -o run_exported
 *     ./run_exported model.aclx input.bin output.bin [DIM=SIZE]...
 *
 * It takes a file for each input and then one for each output. If one Dim is given no size, it gets the size
 * that the inputs' files fit.
 */
#define _POSIX_C_SOURCE 200809L

#include <acl_runner.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static AclRunner runner;

static _Noreturn void die(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    fputs("run_exported: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
    AclRunnerClose(runner);
    exit(1);
}

static void check(AclRunnerStatus status)
{
    if (status != AclRunnerSuccess) die("%s", AclRunnerLastError());
}

static AclRunnerTensor tensor_at(size_t index)
{
    AclRunnerTensor tensor;
    check(AclRunnerGetTensor(runner, index, &tensor));
    return tensor;
}

static size_t size_of_file(const char *path)
{
    struct stat about;
    if (stat(path, &about)) die("%s: %s", path, strerror(errno));
    return (size_t)about.st_size;
}

/* Whether one of the inputs is smaller than its file. */
static int is_too_small(char **paths)
{
    for (size_t at = 0; at < AclRunnerInputCount(runner); at++)
        if (tensor_at(at).size < size_of_file(paths[at])) return 1;
    return 0;
}

/* Inputs grow with a Dim, so its size is found by bisection. */
static void fit(AclRunnerDim dim, char **paths)
{
    int64_t low = dim.min / dim.step, high = dim.max / dim.step;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        check(AclRunnerSetSize(runner, dim.name, middle * dim.step));
        if (is_too_small(paths)) low = middle + 1;
        else high = middle;
    }
    check(AclRunnerSetSize(runner, dim.name, low * dim.step));
    if (is_too_small(paths)) die("an input is too large: %s is at most %" PRId64, dim.name, dim.max);
}

/* Whether it is DIM=SIZE for one of the file's Dims, and so no file's name. */
static int is_setting(const char *argument)
{
    AclRunnerDim dim;
    for (size_t index = 0; index < AclRunnerDimCount(runner); index++) {
        check(AclRunnerGetDim(runner, index, &dim));
        const size_t length = strlen(dim.name);
        if (!strncmp(argument, dim.name, length) && argument[length] == '=') return 1;
    }
    return 0;
}

static void set_sizes(char **paths, char **settings, int count)
{
    AclRunnerDim dim, open = {0};
    for (int at = 0; at < count; at++) {
        char *equals = strrchr(settings[at], '='), *end = NULL;
        const int64_t size = equals ? strtoll(equals + 1, &end, 10) : 0;
        if (!equals || end == equals + 1 || *end)
            die("'%s' is one file too many, and is not DIM=SIZE", settings[at]);
        *equals = 0;
        check(AclRunnerSetSize(runner, settings[at], size));
    }
    for (size_t index = 0; index < AclRunnerDimCount(runner); index++) {
        check(AclRunnerGetDim(runner, index, &dim));
        int is_set = dim.min == dim.max;
        for (int at = 0; at < count; at++) is_set |= !strcmp(settings[at], dim.name);
        if (!is_set && open.name)
            die("both %s and %s are open; give one, as in %s=%" PRId64, open.name, dim.name, dim.name, dim.max);
        if (!is_set) open = dim;
    }
    if (open.name) fit(open, paths);
}

static void refuse_to_overwrite(const char *output, char **others, size_t count)
{
    struct stat written, other;
    for (size_t at = 0; at < count; at++) {
        const int is_same =
            !stat(output, &written) && !stat(others[at], &other)
                ? S_ISREG(written.st_mode) && written.st_dev == other.st_dev && written.st_ino == other.st_ino
                : !strcmp(output, others[at]);
        if (is_same) die("the output %s is the same file as %s; give it another name", output, others[at]);
    }
}

static void transfer(const char *path, AclRunnerMemory memory, int writes)
{
    FILE *file = fopen(path, writes ? "wb" : "rb");
    if (!file ||
        (writes ? fwrite(memory.array, 1, memory.size, file) : fread(memory.array, 1, memory.size, file)) !=
            memory.size ||
        fclose(file))
        die("cannot %s %s: %s", writes ? "write" : "read", path, strerror(errno));
}

/* By rename, so that a failure leaves an earlier file whole. A link, a pipe or a device is written as it is. */
static void save(const char *path, AclRunnerMemory memory)
{
    struct stat about;
    char draft[4096];
    if (!lstat(path, &about) && !S_ISREG(about.st_mode)) {
        transfer(path, memory, 1);
        return;
    }
    if (snprintf(draft, sizeof draft, "%s.%ld.tmp", path, (long)getpid()) >= (int)sizeof draft)
        die("the name %.64s... is too long", path);
    transfer(draft, memory, 1);
    if (rename(draft, path)) die("cannot write %s: %s", path, strerror(errno));
}

static const char *described(AclRunnerTensor tensor)
{
    static char text[256];
    int length = snprintf(text, sizeof text, "%.32s (", tensor.type);
    for (size_t axis = 0; axis < tensor.rank; axis++)
        length += sprintf(text + length, "%s%" PRId64, axis ? ", " : "", tensor.shape[axis]);
    return strcat(text, ")");
}

int main(int argc, char **argv)
{
    if (argc < 3) die("usage: run_exported MODEL.aclx INPUT.bin... OUTPUT.bin... [DIM=SIZE]...");
    check(AclRunnerOpen(&runner, argv[1], NULL));
    const size_t inputs = AclRunnerInputCount(runner), count = AclRunnerTensorCount(runner);
    char **paths = argv + 2;
    for (size_t at = 0; at < count; at++)
        if (!paths[at] || is_setting(paths[at]))
            die("%s needs files for %zu inputs and %zu outputs, before any DIM=SIZE", argv[1], inputs,
                count - inputs);
    set_sizes(paths, paths + count, argc - 2 - (int)count);

    AclRunnerMemory *memory = calloc(count + 1, sizeof *memory);
    for (size_t at = 0; at < count; at++) {
        const AclRunnerTensor tensor = tensor_at(at);
        if (at >= inputs) refuse_to_overwrite(paths[at], argv + 1, at + 1);
        else if (size_of_file(paths[at]) != tensor.size)
            die("%s has %zu bytes, and '%s' as %s takes %zu", paths[at], size_of_file(paths[at]), tensor.name,
                described(tensor), tensor.size);
        if (!memory || !(memory[at].array = calloc(tensor.size + 1, 1))) die("out of memory");
        memory[at].size = tensor.size;
        if (at < inputs) transfer(paths[at], memory[at], 0);
    }
    check(AclRunnerRun(runner, memory, count));
    for (size_t at = inputs; at < count; at++) {
        save(paths[at], memory[at]);
        fprintf(stderr, "%s: %s\n", paths[at], described(tensor_at(at)));
    }
    for (size_t at = 0; at < count; at++) free(memory[at].array);
    free(memory);
    AclRunnerClose(runner);
    return 0;
}
