/* Uses the runner on driver.c, and prints the outcome of each use: its status, and its message.
 *
 *     fuzz FILE                     the file as it is
 *     fuzz FILE mutate SEED COUNT   with changes to its table or its plans, and its checksums made right again
 *     fuzz FILE damage SEED COUNT   with a bit flipped, or cut short
 *     fuzz FILE fail                with each call to the driver or to calloc failing in turn
 */
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

extern long calls_before_failure;
bool is_failing(void);
void forget_buffers(void);

static size_t mapped; /* which the leak sanitizer does not watch */
static void *counted(void *start, size_t size) { return mapped += start == MAP_FAILED ? 0 : size, start; }
#define mmap(at, size, ...) (is_failing() ? MAP_FAILED : counted(mmap(at, size, __VA_ARGS__), size))
#define munmap(at, size) (mapped -= round_up(size, (size_t)getpagesize()), munmap(at, size))
#define calloc(count, size) (is_failing() ? NULL : calloc(count, size))

#define MOST_LOADED 1 /* so that each change of recipe unloads a plan */

#include "acl_runner.c"

static uint64_t state;
static size_t random_below(size_t count) { return ((state = state * 6364136223846793005u + 1) >> 33) % count; }

static AclRunnerStatus run_once(AclRunner runner, bool is_largest)
{
    AclRunnerMemory memory[16] = {0};
    AclRunnerStatus status = AclRunnerSuccess;
    AclRunnerDim dim;
    AclRunnerTensor tensor;
    const size_t count = lesser(AclRunnerTensorCount(runner), 16);
    for (size_t at = 0; !status && at < AclRunnerDimCount(runner); at++)
        if (!(status = AclRunnerGetDim(runner, at, &dim)))
            status = AclRunnerSetSize(runner, dim.name, is_largest ? dim.max : dim.min);
    for (size_t at = 0; !status && at < count; at++)
        if (!(status = AclRunnerGetTensor(runner, at, &tensor)) &&
            strlen(tensor.name) + strlen(tensor.type) < MOST_PARSED)
            memory[at] = (AclRunnerMemory){.array = malloc(lesser(tensor.size, 4 * MB)),
                                           .size = lesser(tensor.size, 4 * MB)};
    if (!status) status = AclRunnerRun(runner, memory, count);
    for (size_t at = 0; at < count; at++) free(memory[at].array);
    return status;
}

/* With `retries`, a run that fails must succeed the next time. */
static void use(const unsigned char *file, size_t size, bool retries)
{
    AclRunner runner;
    unsigned char *exact = memcpy(malloc(size + !size), file, size);
    AclRunnerStatus status = AclRunnerOpenMemory(&runner, exact, size, &(AclRunnerOptions){.cache_folder = ""});
    for (int turn = 0; runner && turn < 3; turn++) {
        const AclRunnerStatus ran = run_once(runner, turn % 2);
        if (ran && retries && run_once(runner, turn % 2)) abort();
        status = ran ? ran : status;
    }
    printf("%d %s\n", status, status ? AclRunnerLastError() : "");
    AclRunnerClose(runner);
    free(exact);
    forget_buffers();
    if (mapped) abort();
}

static uint64_t next_number(const unsigned char *file, size_t *at, size_t size)
{
    uint64_t folded = 0;
    for (unsigned shift = 0; *at < size && shift < 64; shift += 7) {
        folded |= (uint64_t)(file[*at] & 127) << shift;
        if (file[(*at)++] < 128) break;
    }
    return folded >> 1;
}

static void put_sum(unsigned char *place, const unsigned char *bytes, size_t size)
{
    Sum sum = {0};
    add_to(&sum, bytes, size);
    memcpy(place, &sum, sizeof sum);
}

/* As far as its list of parts can still be read. */
static void mend(unsigned char *file, size_t size, size_t table)
{
    size_t at = table, offset = HEADER_BYTES;
    for (uint64_t count = next_number(file, &at, size); count--; at += sizeof(Sum) + 1) {
        const uint64_t length = next_number(file, &at, size);
        if (at + sizeof(Sum) > size || length > table - offset) break;
        put_sum(file + at, file + offset, length);
        offset += length;
    }
    memcpy(file + 16, (uint64_t[]){size, size - table}, 16);
    put_sum(file + 32, file + table, size - table);
}

/* Changes one place between `start` and `end`. What follows moves within them, and the table's end moves too.
 */
static void mutate(unsigned char *file, size_t start, size_t *end, bool is_table)
{
    static const int64_t extremes[] = {
        0, 1, -1, 2, 63, 64, 255, 1 << 22, INT32_MAX, (int64_t)1 << 32, (int64_t)1 << 54, INT64_MAX, INT64_MIN};
    unsigned char put[10];
    const size_t at = start + random_below(*end - start);
    size_t taken = 1, length = 1;
    switch (random_below(8)) {
    case 0: *put = file[at] ^ 1 << random_below(8); break;
    case 1: *put = (unsigned char)random_below(256); break;
    case 2: *put = (unsigned char)(2 * random_below(12)); break;
    case 3: *put = (unsigned char)(file[at] + 2); break;
    case 4: *put = (unsigned char)(file[at] - 2); break;
    case 5: taken = lesser(1 + random_below(4), *end - at), length = 0; break;
    default: {
        const int64_t value = extremes[random_below(sizeof extremes / sizeof *extremes)];
        uint64_t folded = (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
        for (length = 0; folded > 127; folded >>= 7) put[length++] = folded | 128;
        put[length++] = (unsigned char)folded;
    }
    }
    const size_t old_end = *end;
    if (is_table) *end += length - taken;
    if (at + length > *end) return;
    memmove(file + at + length, file + at + taken, lesser(old_end - at - taken, *end - at - length));
    memcpy(file + at, put, length);
}

int main(int argc, char **argv)
{
    static unsigned char original[8 * MB], file[sizeof original + KB];
    FILE *source = fopen(argv[1], "rb");
    const size_t size = fread(original, 1, sizeof original, source);
    const char *mode = argc > 2 ? argv[2] : "";
    fclose(source);
    if (!*mode) use(original, size, false);
    for (long call = 0; !strcmp(mode, "fail") && calls_before_failure < 0; call++) {
        calls_before_failure = call;
        use(original, size, true);
    }
    if (argc < 5) return 0;

    Runner *parsed = &(Runner){.data = original, .label = "", .chunk = file};
    if (setjmp(parsed->escape)) abort();
    parse_file(parsed, size);
    const size_t table =
        parsed->parts.at[parsed->parts.count - 1].offset + parsed->parts.at[parsed->parts.count - 1].size;
    state = strtoull(argv[3], NULL, 10);
    for (long left = atol(argv[4]); left--;) {
        size_t end = size;
        memcpy(file, original, size);
        if (!strcmp(mode, "damage")) {
            const size_t at = left % 3   ? random_below(size)
                              : left % 2 ? random_below(HEADER_BYTES)
                                         : table + random_below(size - table);
            if (random_below(4)) file[at] ^= 1 << random_below(8);
            else end = at;
        }
        for (size_t changes = strcmp(mode, "mutate") ? 0 : 1 + random_below(2) * random_below(4); changes--;) {
            const size_t which = random_below(parsed->recipes.count + parsed->steps.count);
            const Part plan =
                parsed->parts
                    .at[which < parsed->recipes.count ? parsed->recipes.at[which].plan_part
                                                      : parsed->steps.at[which - parsed->recipes.count].plan];
            if (random_below(2)) mutate(file, table, &end, true);
            else mutate(file, plan.offset, &(size_t){plan.offset + plan.size}, false);
            if (!changes) mend(file, end, table);
        }
        use(file, end, false);
    }
    free_since(&parsed->blocks, NULL);
    free_since(&parsed->passing, NULL);
    return 0;
}
