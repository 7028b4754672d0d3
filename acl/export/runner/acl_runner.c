/* The runner of acl's exported files. acl_runner.h says how to use it, and docs/export-format.md what it reads.
 *
 *     failing -> reading the file -> sizes -> the device -> programs -> plans -> constants -> runs
 *
 * A failure jumps back to the public function. So whatever must be freed hangs on the runner from the moment
 * that it is made, and a thing counts as ready only after its last step.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif
#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS

#include "acl_runner.h"

#include <CL/cl.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "exported files hold little-endian weights and arguments"
#endif

#define KB ((size_t)1024)
#define MB (KB * KB)
#define HEADER_BYTES 48
#define MOST_PARSED (64 * MB) /* of the table, a plan or a source */
#define MOST_BYTES ((int64_t)(SIZE_MAX >> 2 < INT64_MAX >> 8 ? SIZE_MAX >> 2 : INT64_MAX >> 8))
#define CHUNK (256 * KB) /* is still in the processor's cache when it is summed */
#define HUGE_PAGE (2 * MB)
#define ALIGNMENT 16 /* of a tensor's first element, as kernels assume */
#define GRAIN 256    /* of the runner's own allocations */
#define SPARES 4
#ifndef MOST_LOADED
#define MOST_LOADED (384 * KB) /* of plans, as the file has them. Parsed, they are six times as large */
#endif
#define POCL "Portable Computing Language"
#define NV_MAJOR 0x4000 /* CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV; the minor follows */

#define LIST(type) struct { type *at; size_t count; }
#define EACH(type, item, list)                                                                                 \
    for (type *item = (list).at; item != NULL && item < (list).at + (list).count; item++)

typedef struct { uint64_t plain, running; } Sum;
typedef struct { const unsigned char *at; size_t size; } Bytes;
typedef LIST(size_t) Indices;
typedef union Block { union Block *next; max_align_t aligned; } Block; /* heads each allocation of an owner */

typedef struct {
    uint64_t offset, size;
    Sum sum;
} Part;

typedef struct {
    cl_mem buffer;
    size_t size;
    unsigned char *host; /* on a CPU, the memory that the buffer lies in */
    bool owns_host;
} Memory;

enum { NUMBER, DIM, ADD, MULTIPLY, DIVIDE, MODULO, SHIFT, LESSER, GREATER, BITS, OPERATIONS };
typedef struct { int operation; int64_t a, b, value; } Formula;
typedef LIST(Formula) Formulas;

enum { IS_ZERO, IS_NOT_ZERO, IS_NOT_NEGATIVE, RELATIONS };
typedef struct { size_t formula; int relation; } Condition;

typedef struct {
    const char *name, *options, *ptx_target, *prelude_options;
    Bytes identity;
    size_t source, prelude;
    cl_program built;
    bool is_ready;
} Program;

enum { INT32, INT64, FLOAT32, OFFSET, UINT32, FIELD_TYPES };
typedef struct { int type; size_t at, formula, slot; int64_t item_size; } Field;

enum { SLOT, SCRATCH, STATE, STATUS, NUMBERS, IMAGE, ARGUMENT_KINDS };
typedef struct {
    int kind;
    size_t index, size;
    unsigned char *bytes;
    LIST(Field) fields;
    size_t channel_type, width, height;
    cl_mem image;
} Argument;

typedef struct {
    Program *program;
    size_t groups, group_size, items;
    bool on_rebind;
    LIST(Argument) arguments;
    uint64_t slots; /* a bit for each that it names, modulo 64 */
    cl_kernel kernel;
} Launch;

typedef struct { cl_mem buffer; size_t offset; } Slot;
typedef struct { AclRunnerStatus status; const char *message; } Fault;

typedef struct {
    Block *blocks;
    Formulas formulas;
    size_t scratch;
    LIST(Slot) slots;
    LIST(Memory) state;
    LIST(Fault) faults;
    LIST(Launch) launches;
    uint64_t moved; /* the slots that changed since the last launches */
    bool is_bound;  /* but for those, its kernels' arguments are right */
} Plan;

typedef struct {
    size_t size;
    const Part *part; /* or else a step makes it */
    Memory memory;
    bool is_defined, is_ready, is_kept, is_needed;
    size_t last_reader;
} Constant;

typedef struct {
    size_t plan, reads;
    Indices constants;
    bool is_due;
} Step;

typedef struct {
    Indices inputs;
    size_t size;
    Sum sum;
} Round;

typedef struct {
    const char *name;
    Bytes identity;
    size_t plan;
    LIST(Round) rounds;
} Trial;

typedef struct { size_t shape[ACL_RUNNER_MAX_RANK], strides[ACL_RUNNER_MAX_RANK]; } Layout;

typedef struct {
    Formulas formulas;
    LIST(Condition) conditions;
    Layout *outputs;
    size_t plan_part;
    Indices constants;
    Memory slab; /* on a CPU, the constants that it was the first to need */
    bool has_constants;
    Plan plan;
    uint64_t last_use; /* 0 unless the plan is loaded */
} Recipe;

typedef enum { IN_BUFFER, SHARED, STAGED, COPIED } Route;

typedef struct {
    AclRunnerTensor info;
    int64_t item_size;
    Layout layout; /* of an input */
    Route route;
    bool is_sent;
    size_t place;    /* in its arena */
    cl_mem retained; /* so that no other buffer gets the same handle */
    Memory own;
    struct { const void *owner; uint64_t start; } span;
} Tensor;

typedef struct { AclRunnerDim info; int64_t size; } Dim;

/* One buffer for small tensors, since each copy costs as much as a launch. `host` is pinned on a GPU. */
typedef struct {
    Memory memory;
    cl_mem pinned;
    unsigned char *host;
} Arena;

struct AclRunner_ {
    jmp_buf escape;
    AclRunnerStatus status;
    Block *blocks, *passing; /* the latter last only for one call */

    int file;
    const unsigned char *data;
    const char *label, *cache;
    unsigned char *chunk;

    struct {
        const char *name, *platform;
        bool is_cpu, by_name, rounds_division, trusts_group_limits;
        int64_t least_sm, most_sm, group_size, local_memory;
        LIST(const char *) processor_flags;
    } wanted;
    LIST(Part) parts;
    LIST(Dim) dims;
    Formulas formulas;
    LIST(Tensor) tensors;
    size_t inputs;
    LIST(Program) programs;
    LIST(Constant) constants;
    LIST(Step) steps;
    LIST(Trial) trials;
    LIST(Recipe) recipes;

    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    const char *device_name;
    uint64_t device_hash, local_memory, max_allocation;

    Recipe *recipe; /* for the present sizes, once it has been looked for */
    Plan once;      /* a step's or a trial's */
    Memory scratch, spares[SPARES];
    LIST(Memory) trial_memory;
    Arena sent, gathered; /* the status word is the start of the latter */
    Plan *unchecked;      /* whose faults the status word may hold */
    struct { AclRunnerStatus status; char message[KB]; } fault, put_off; /* seen, and not reported yet */
    uint64_t uses;
    bool is_clear;
};
typedef struct AclRunner_ Runner;

/* ---- Failing, and the host's memory ---- */

static _Thread_local char last_error[1024];

__attribute__((format(printf, 3, 4)))
static _Noreturn void fail(Runner *r, AclRunnerStatus status, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(last_error, sizeof last_error, format, values);
    va_end(values);
    for (char *each = last_error; *each; each++) /* names come from the file */
        if ((unsigned char)*each < ' ' || *each == 127) *each = ' ';
    r->status = status;
    longjmp(r->escape, 1);
}

static AclRunnerStatus refuse(AclRunnerStatus status, const char *message)
{
    snprintf(last_error, sizeof last_error, "%s", message);
    return status;
}

static void require(Runner *r, bool holds, const char *what)
{
    if (!holds) fail(r, AclRunnerBadFile, "%s is damaged: %s; copy or export it again", r->label, what);
}

static void check(Runner *r, cl_int code, const char *action)
{
    const bool is_memory = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY;
    if (code != CL_SUCCESS)
        fail(r, is_memory ? AclRunnerOutOfMemory : AclRunnerDriverError,
             "the driver could not %s: OpenCL error %d", action, code);
}

/* Zeroed, with a byte to spare for the end of a text. */
static void *allocate(Runner *r, Block **owner, size_t count, size_t size)
{
    Block *block = count <= (size_t)MOST_BYTES / size ? calloc(1, sizeof *block + count * size + 1) : NULL;
    if (!block) fail(r, AclRunnerOutOfMemory, "the host cannot give %zu times %zu bytes", count, size);
    block->next = *owner;
    *owner = block;
    return block + 1;
}

static void free_since(Block **owner, const Block *kept)
{
    for (Block *block; (block = *owner) != kept; free(block)) *owner = block->next;
}

__attribute__((format(printf, 3, 4)))
static char *formatted(Runner *r, Block **owner, const char *format, ...)
{
    va_list values, again;
    va_start(values, format);
    va_copy(again, values);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, values) + 1;
    va_end(values);
    char *text = allocate(r, owner, size, 1);
    vsnprintf(text, size, format, again);
    va_end(again);
    return text;
}

static size_t round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }
static size_t lesser(uint64_t a, size_t b) { return a < b ? (size_t)a : b; }

/* ---- Reading the file ---- */

/* Fletcher's sums of 32-bit words. Only the last bytes of a part may be short of a word. */
#if defined(__GNUC__) && !defined(__clang__)
__attribute__((optimize("O2"))) /* all the weights pass through here, in a debug build too */
#endif
static void add_to(Sum *sum, const unsigned char *bytes, size_t size)
{
    uint64_t plain = sum->plain, running = sum->running;
    for (; size >= 16; bytes += 16, size -= 16) {
        uint32_t words[4];
        __builtin_memcpy(words, bytes, 16);
        running += plain += words[0];
        running += plain += words[1];
        running += plain += words[2];
        running += plain += words[3];
    }
    for (size_t at = 0; at < size; at += 4) {
        uint32_t word = 0;
        memcpy(&word, bytes + at, size - at < 4 ? size - at : 4);
        running += plain += word;
    }
    *sum = (Sum){plain, running};
}

static bool sums_to(const void *bytes, size_t size, Sum expected)
{
    Sum sum = {0};
    add_to(&sum, bytes, size);
    return sum.plain == expected.plain && sum.running == expected.running;
}

/* The file is read and not mapped, so that one which shrinks meanwhile gives an error and no signal. */
static void read_at(Runner *r, uint64_t offset, unsigned char *into, size_t size)
{
    if (r->data) memcpy(into, r->data + offset, size);
    for (size_t done = 0; !r->data && done < size;) {
        const ssize_t count = pread(r->file, into + done, size - done, (off_t)(offset + done));
        if (count < 0 && errno != EINTR)
            fail(r, AclRunnerBadFile, "cannot read %s: %s", r->label, strerror(errno));
        require(r, count != 0, "it has been cut short since it was opened");
        done += count > 0 ? (size_t)count : 0;
    }
}

/* Into host memory, or into a buffer, or with neither only to check it. */
static void read_part(Runner *r, const Part *part, unsigned char *host, cl_mem buffer)
{
    Sum sum = {0};
    for (uint64_t done = 0; done < part->size; done += CHUNK) {
        const size_t size = lesser(part->size - done, CHUNK);
        unsigned char *place = host ? host + done : r->chunk;
        read_at(r, part->offset + done, place, size);
        add_to(&sum, place, size);
        if (buffer && !host)
            check(r, clEnqueueWriteBuffer(r->queue, buffer, CL_TRUE, (size_t)done, size, place, 0, NULL, NULL),
                  "copy weights to the device");
    }
    require(r, sum.plain == part->sum.plain && sum.running == part->sum.running, "a checksum is wrong");
}

static Bytes contents(Runner *r, const Part *part)
{
    require(r, part->size <= MOST_PARSED, "a table, plan or source passes the limit of 64 MB");
    unsigned char *bytes = allocate(r, &r->passing, (size_t)part->size, 1);
    read_part(r, part, bytes, NULL);
    return (Bytes){bytes, (size_t)part->size};
}

typedef struct {
    Runner *runner;
    Block **owner;
    Bytes rest;
} Reader;

static const unsigned char *take(Reader *in, size_t size)
{
    require(in->runner, size <= in->rest.size, "a table ends too soon");
    in->rest = (Bytes){in->rest.at + size, in->rest.size - size};
    return in->rest.at - size;
}

static int64_t number(Reader *in, int64_t least, int64_t most)
{
    uint64_t folded = 0;
    for (unsigned shift = 0, byte = 128; byte & 128; shift += 7) {
        require(in->runner, shift < 64, "a number is too long");
        byte = *take(in, 1);
        folded |= (uint64_t)(byte & 127) << shift;
    }
    const int64_t value = (int64_t)(folded >> 1) ^ -(int64_t)(folded & 1);
    require(in->runner, least <= value && value <= most, "a number is out of range");
    return value;
}

static size_t below(Reader *in, size_t count) { return (size_t)number(in, 0, (int64_t)count - 1); }
static size_t byte_count(Reader *in) { return (size_t)number(in, 0, MOST_BYTES); }
static bool flag(Reader *in) { return number(in, 0, 1); }

/* Every item takes a byte or more, so a false count cannot ask for much memory. */
#define READ_LIST(in, list)                                                           \
    do {                                                                              \
        const size_t length = below(in, (in)->rest.size + 1);                         \
        (list).at = allocate((in)->runner, (in)->owner, length, sizeof *(list).at); \
        (list).count = length;                                                        \
    } while (0)

static Bytes bytes(Reader *in)
{
    const size_t size = below(in, in->rest.size + 1);
    const unsigned char *source = take(in, size);
    return (Bytes){memcpy(allocate(in->runner, in->owner, size, 1), source, size), size};
}

static const char *text(Reader *in) { return (const char *)bytes(in).at; }

static Sum checksum(Reader *in)
{
    Sum sum;
    memcpy(&sum, take(in, sizeof sum), sizeof sum);
    return sum;
}

static Bytes identity(Reader *in)
{
    const Bytes digest = bytes(in);
    require(in->runner, digest.size == 32, "a digest has the wrong length");
    return digest;
}

static Indices indices(Reader *in, size_t count)
{
    Indices list;
    READ_LIST(in, list);
    EACH(size_t, each, list) *each = below(in, count);
    return list;
}

static Formulas formulas(Reader *in)
{
    Formulas list;
    READ_LIST(in, list);
    EACH(Formula, each, list) {
        const size_t earlier = (size_t)(each - list.at);
        each->operation = (int)below(in, OPERATIONS);
        each->a = each->operation == NUMBER
                      ? number(in, INT64_MIN, INT64_MAX)
                      : (int64_t)below(in, each->operation == DIM ? in->runner->dims.count : earlier);
        each->b = each->operation > DIM ? (int64_t)below(in, earlier) : 0;
    }
    return list;
}

static Layout layout(Reader *in, size_t rank, size_t formula_count)
{
    Layout found = {0};
    for (size_t axis = 0; axis < rank; axis++) {
        found.shape[axis] = below(in, formula_count);
        found.strides[axis] = below(in, formula_count);
    }
    return found;
}

static void parse_parts(Runner *r, Reader *in, uint64_t end)
{
    uint64_t offset = HEADER_BYTES;
    READ_LIST(in, r->parts);
    EACH(Part, each, r->parts) {
        each->offset = offset;
        offset += each->size = (uint64_t)number(in, 0, (int64_t)(end - offset));
        each->sum = checksum(in);
        if (!flag(in)) read_part(r, each, NULL, NULL); /* weights are checked as they are loaded */
    }
    require(r, offset == end, "its parts do not fill it");
}

static void parse_device(Runner *r, Reader *in)
{
    r->wanted.name = text(in);
    r->wanted.platform = text(in);
    r->wanted.is_cpu = flag(in);
    r->wanted.by_name = flag(in);
    r->wanted.rounds_division = flag(in);
    r->wanted.trusts_group_limits = flag(in);
    r->wanted.least_sm = number(in, 0, INT32_MAX);
    r->wanted.most_sm = number(in, 0, INT32_MAX);
    r->wanted.group_size = number(in, 0, INT32_MAX);
    r->wanted.local_memory = number(in, 0, INT64_MAX);
    READ_LIST(in, r->wanted.processor_flags);
    EACH(const char *, each, r->wanted.processor_flags) *each = text(in);
}

static void parse_signature(Runner *r, Reader *in)
{
    READ_LIST(in, r->dims);
    EACH(Dim, each, r->dims) {
        each->info.name = text(in);
        each->info.min = number(in, 0, INT64_MAX);
        each->info.max = number(in, each->info.min, INT64_MAX);
        each->info.step = number(in, 1, INT64_MAX);
        each->size = each->info.min == each->info.max ? each->info.min : -1;
    }
    r->formulas = formulas(in);
    READ_LIST(in, r->tensors);
    EACH(Tensor, each, r->tensors) {
        each->info.name = text(in);
        each->info.type = text(in);
        each->item_size = number(in, 1, ALIGNMENT);
        each->info.role = (AclRunnerRole)below(in, AclRunnerUpdated + 1);
        each->info.rank = below(in, ACL_RUNNER_MAX_RANK + 1);
        if (each->info.role == AclRunnerOutput) continue;
        require(r, each == r->tensors.at + r->inputs++, "an input follows an output");
        each->layout = layout(in, each->info.rank, r->formulas.count);
    }
}

static void parse_constants(Runner *r, Reader *in)
{
    READ_LIST(in, r->constants);
    EACH(Constant, each, r->constants) {
        each->part = (each->is_defined = flag(in)) ? &r->parts.at[below(in, r->parts.count)] : NULL;
        require(r, !each->part || each->part->size <= (uint64_t)MOST_BYTES,
                "a weight is too large for this host");
        each->size = each->part ? (size_t)each->part->size : byte_count(in);
    }
    READ_LIST(in, r->steps);
    EACH(Step, step, r->steps) {
        step->plan = below(in, r->parts.count);
        step->constants = indices(in, r->constants.count);
        step->reads = below(in, step->constants.count + 1);
        for (size_t slot = 0; slot < step->constants.count; slot++) {
            Constant *each = &r->constants.at[step->constants.at[slot]];
            require(r, each->is_defined == (slot < step->reads), "its steps are out of order");
            each->is_defined = true;
        }
    }
    EACH(Constant, each, r->constants) require(r, each->is_defined, "nothing makes one of its constants");
}

static void parse_trials(Runner *r, Reader *in)
{
    READ_LIST(in, r->trials);
    EACH(Trial, trial, r->trials) {
        trial->name = text(in);
        trial->identity = identity(in);
        trial->plan = below(in, r->parts.count);
        READ_LIST(in, trial->rounds);
        EACH(Round, each, trial->rounds) {
            each->inputs = indices(in, r->parts.count);
            each->size = (size_t)number(in, 1, MOST_PARSED);
            each->sum = checksum(in);
        }
    }
}

static void parse_recipes(Runner *r, Reader *in)
{
    READ_LIST(in, r->recipes);
    EACH(Recipe, recipe, r->recipes) {
        recipe->formulas = formulas(in);
        READ_LIST(in, recipe->conditions);
        EACH(Condition, each, recipe->conditions) {
            each->formula = below(in, recipe->formulas.count);
            each->relation = (int)below(in, RELATIONS);
        }
        require(r, below(in, in->rest.size + 1) == r->tensors.count - r->inputs, "a recipe has other outputs");
        recipe->outputs = allocate(r, in->owner, r->tensors.count - r->inputs, sizeof(Layout));
        for (size_t at = r->inputs; at < r->tensors.count; at++)
            recipe->outputs[at - r->inputs] = layout(in, r->tensors.at[at].info.rank, recipe->formulas.count);
        recipe->plan_part = below(in, r->parts.count);
        recipe->constants = indices(in, r->constants.count);
    }
    require(r, r->recipes.count > 0, "it has no recipe");
}

static void parse_file(Runner *r, uint64_t size)
{
    static const char magic[8] = {'A', 'C', 'L', 'X', '\r', '\n', 26, '\n'};
    struct { char magic[8]; uint64_t version, size, table_size; Sum sum; } header = {0};
    _Static_assert(sizeof header == HEADER_BYTES, "the header has no padding");
    read_at(r, 0, (unsigned char *)&header, lesser(size, sizeof header));
    if (!size) fail(r, AclRunnerBadFile, "%s is empty", r->label);
    if (memcmp(header.magic, magic, lesser(size, 4)))
        fail(r, AclRunnerBadFile, "%s is not a file from 'acl export'", r->label);
    if (size < sizeof header) fail(r, AclRunnerBadFile, "%s is cut short, within its header", r->label);
    require(r, !memcmp(header.magic, magic, sizeof magic),
            "its first bytes are changed, as by a copy in text mode");
    if (header.version < 1 || header.version > ACL_RUNNER_FORMAT_VERSION)
        fail(r, AclRunnerOtherVersion,
             "%s has format version %" PRIu64 ", and this runner opens versions 1 to %d; "
             "build with the runner of the acl that exported it",
             r->label, header.version, ACL_RUNNER_FORMAT_VERSION);
    if (size < header.size)
        fail(r, AclRunnerBadFile, "%s is cut short: it has %" PRIu64 " of its %" PRIu64 " bytes", r->label,
             size, header.size);
    require(r, size == header.size, "it has bytes after its end");
    require(r, header.table_size <= size - sizeof header, "its table is larger than itself");

    const Part table = {size - header.table_size, header.table_size, header.sum};
    Reader reader = {r, &r->blocks, contents(r, &table)}, *in = &reader;
    parse_parts(r, in, table.offset);
    parse_device(r, in);
    parse_signature(r, in);
    READ_LIST(in, r->programs);
    EACH(Program, each, r->programs) {
        each->name = text(in);
        each->identity = identity(in);
        each->source = below(in, r->parts.count);
        each->options = text(in);
        each->ptx_target = text(in);
        each->prelude = below(in, r->parts.count);
        each->prelude_options = text(in);
    }
    parse_constants(r, in);
    parse_trials(r, in);
    parse_recipes(r, in);
    require(r, !in->rest.size, "its table has bytes after its end");
}

static void parse_argument(Reader *in, Plan *plan, Launch *launch, Argument *argument)
{
    argument->kind = (int)below(in, ARGUMENT_KINDS);
    if (argument->kind == SLOT || argument->kind == IMAGE)
        launch->slots |= (uint64_t)1 << (argument->index = below(in, plan->slots.count)) % 64;
    if (argument->kind == IMAGE) {
        argument->channel_type = below(in, INT32_MAX);
        argument->width = byte_count(in);
        argument->height = byte_count(in);
    }
    if (argument->kind == STATE) argument->index = below(in, plan->state.count);
    if (argument->kind != NUMBERS) return;
    const Bytes fixed = bytes(in);
    argument->bytes = (unsigned char *)fixed.at;
    argument->size = fixed.size;
    READ_LIST(in, argument->fields);
    EACH(Field, each, argument->fields) {
        each->type = (int)below(in, FIELD_TYPES);
        each->at =
            (size_t)number(in, 0, (int64_t)fixed.size - (each->type == INT64 || each->type == OFFSET ? 8 : 4));
        each->formula = below(in, plan->formulas.count);
        if (each->type != OFFSET) continue;
        launch->slots |= (uint64_t)1 << (each->slot = below(in, plan->slots.count)) % 64;
        each->item_size = number(in, 1, ALIGNMENT);
    }
}

static void parse_plan(Runner *r, Plan *plan, size_t part, size_t slots)
{
    Reader reader = {r, &plan->blocks, contents(r, &r->parts.at[part])}, *in = &reader;
    require(r, byte_count(in) == slots, "a plan has other buffers than it is given");
    plan->slots.at = allocate(r, in->owner, slots, sizeof(Slot));
    plan->slots.count = slots;
    plan->formulas = formulas(in);
    plan->scratch = below(in, plan->formulas.count);
    READ_LIST(in, plan->state);
    EACH(Memory, each, plan->state) each->size = byte_count(in);
    READ_LIST(in, plan->faults);
    EACH(Fault, each, plan->faults) {
        each->status = flag(in) ? AclRunnerRangeFault : AclRunnerIndexFault;
        each->message = text(in);
    }
    READ_LIST(in, plan->launches);
    EACH(Launch, launch, plan->launches) {
        launch->program = &r->programs.at[below(in, r->programs.count)];
        launch->groups = below(in, plan->formulas.count);
        launch->group_size = (size_t)number(in, 1, r->wanted.group_size);
        launch->on_rebind = flag(in);
        READ_LIST(in, launch->arguments);
        EACH(Argument, each, launch->arguments) parse_argument(in, plan, launch, each);
    }
    require(r, !in->rest.size, "a plan has bytes after its end");
}

/* ---- Sizes ---- */

/* From `first` to before `end`. False if one has no value in 64 bits. Division rounds down, as in Python. */
static bool evaluate(const Runner *r, Formulas list, size_t first, size_t end)
{
    for (Formula *each = list.at + first; each < list.at + end; each++) {
        if (each->operation <= DIM) {
            each->value = each->operation == DIM ? r->dims.at[each->a].size : each->a;
            continue;
        }
        const int64_t a = list.at[each->a].value, b = list.at[each->b].value;
        const uint64_t magnitude = a < 0 ? -(uint64_t)a : (uint64_t)a;
        switch (each->operation) {
        case ADD:
            if (__builtin_add_overflow(a, b, &each->value)) return false;
            break;
        case MULTIPLY:
            if (__builtin_mul_overflow(a, b, &each->value)) return false;
            break;
        case SHIFT:
            if (b < 0 || b > 62 || __builtin_mul_overflow(a, (int64_t)1 << b, &each->value)) return false;
            break;
        case DIVIDE:
        case MODULO: {
            if (!b || (a == INT64_MIN && b == -1)) return false;
            const bool is_above = a % b && (a < 0) != (b < 0);
            each->value = each->operation == DIVIDE ? a / b - is_above : a % b + is_above * b;
            break;
        }
        case BITS: each->value = magnitude ? 64 - __builtin_clzll(magnitude) : 0; break;
        default: each->value = (a < b) == (each->operation == LESSER) ? a : b;
        }
    }
    return true;
}

static _Noreturn void refuse_sizes(Runner *r, const char *reason)
{
    char sizes[256] = "";
    EACH(Dim, each, r->dims) {
        const size_t used = strlen(sizes);
        snprintf(sizes + used, sizeof sizes - used, "%s%s=%" PRId64, used ? ", " : "", each->info.name,
                 each->size);
    }
    require(r, r->dims.count > 0, "its sizes have no values");
    fail(r, AclRunnerInvalidArgument, "%s cannot run with %s: %s", r->label, sizes, reason);
}

static void require_sizes(Runner *r, bool are_fit)
{
    if (!are_fit) refuse_sizes(r, "a size passes what this host can count");
}

static size_t size_of(Runner *r, Formulas list, size_t formula)
{
    require_sizes(r, list.at[formula].value >= 0 && list.at[formula].value <= MOST_BYTES);
    return (size_t)list.at[formula].value;
}

static void describe(Runner *r, Tensor *tensor, Formulas list, const Layout *layout)
{
    AclRunnerTensor *info = &tensor->info;
    int64_t span = tensor->item_size, reach;
    bool is_empty = false;
    for (size_t axis = 0; axis < info->rank; axis++) {
        info->shape[axis] = (int64_t)size_of(r, list, layout->shape[axis]);
        info->strides[axis] = (int64_t)size_of(r, list, layout->strides[axis]);
        if ((is_empty |= !info->shape[axis])) continue;
        require_sizes(r, !__builtin_mul_overflow(info->shape[axis] - 1, info->strides[axis], &reach) &&
                             reach <= MOST_BYTES - span);
        span += reach;
    }
    info->size = is_empty ? 0 : (size_t)span;
}

static void describe_inputs(Runner *r)
{
    EACH(Dim, each, r->dims)
        if (each->size < 0)
            fail(r, AclRunnerInvalidArgument, "the Dim '%s' has no size; call AclRunnerSetSize",
                 each->info.name);
    require_sizes(r, evaluate(r, r->formulas, 0, r->formulas.count));
    for (Tensor *each = r->tensors.at; each < r->tensors.at + r->inputs; each++)
        describe(r, each, r->formulas, &each->layout);
}

/* A later condition may have a value only where the earlier ones hold. */
static bool serves(Runner *r, Recipe *recipe)
{
    size_t done = 0;
    EACH(Condition, each, recipe->conditions) {
        if (each->formula >= done && !evaluate(r, recipe->formulas, done, each->formula + 1)) return false;
        done = each->formula >= done ? each->formula + 1 : done;
        const int64_t value = recipe->formulas.at[each->formula].value;
        if (each->relation == IS_NOT_NEGATIVE ? value < 0 : (value == 0) != (each->relation == IS_ZERO))
            return false;
    }
    require_sizes(r, evaluate(r, recipe->formulas, done, recipe->formulas.count));
    return true;
}

static Recipe *present_recipe(Runner *r)
{
    if (r->recipe) return r->recipe;
    describe_inputs(r);
    EACH(Recipe, each, r->recipes) {
        if (!serves(r, each)) continue;
        for (size_t at = r->inputs; at < r->tensors.count; at++)
            describe(r, &r->tensors.at[at], each->formulas, &each->outputs[at - r->inputs]);
        each->plan.is_bound = false;
        return r->recipe = each;
    }
    refuse_sizes(r, "the model does not take those sizes");
}

/* ---- The device ---- */

#define DEVICE_FACT(r, device, query, into) \
    check(r, clGetDeviceInfo(device, query, sizeof into, &into, NULL), "describe the device")

/* Of the device, or with no device of the platform. Spaces at its ends are dropped. */
static const char *fact_text(Runner *r, cl_platform_id platform, cl_device_id device, cl_uint query)
{
    char *start = allocate(r, &r->passing, KB, 1);
    check(r,
          device ? clGetDeviceInfo(device, query, KB, start, NULL)
                 : clGetPlatformInfo(platform, query, KB, start, NULL),
          "describe the device");
    for (char *end = start + strlen(start); end > start && end[-1] == ' ';) *--end = 0;
    return start + strspn(start, " ");
}

static const char *platform_text(Runner *r, cl_device_id device, cl_uint query)
{
    cl_platform_id platform;
    DEVICE_FACT(r, device, CL_DEVICE_PLATFORM, platform);
    return fact_text(r, platform, NULL, query);
}

static bool processor_has(const char *flag)
{
#ifdef __aarch64__
    if (!strcmp(flag, "asimddp")) return getauxval(AT_HWCAP) & 1 << 20; /* an emulator shows its host's list */
#endif
    FILE *file = fopen("/proc/cpuinfo", "re");
    char word[64];
    bool found = false;
    while (file && !found && fscanf(file, "%63s", word) == 1) found = !strcmp(word, flag);
    if (file) fclose(file);
    return found;
}

/* Why the device cannot run the file, or NULL. What only a built kernel tells is checked later. */
static const char *objection(Runner *r, cl_device_id device)
{
    cl_device_type type;
    cl_device_fp_config arithmetic;
    size_t group_size;
    cl_uint sm[2] = {0, 0};
    DEVICE_FACT(r, device, CL_DEVICE_TYPE, type);
    DEVICE_FACT(r, device, CL_DEVICE_SINGLE_FP_CONFIG, arithmetic);
    DEVICE_FACT(r, device, CL_DEVICE_MAX_WORK_GROUP_SIZE, group_size);
    if (!(type & CL_DEVICE_TYPE_CPU) == r->wanted.is_cpu) return r->wanted.is_cpu ? "is no CPU" : "is a CPU";
    if (strcmp(platform_text(r, device, CL_PLATFORM_NAME), r->wanted.platform)) return "has another driver";
    if (r->wanted.by_name && strcmp(fact_text(r, NULL, device, CL_DEVICE_NAME), r->wanted.name))
        return "is another model, whose compiler or sub-groups may differ";
    for (cl_uint at = 0; at < 2 && r->wanted.least_sm; at++)
        clGetDeviceInfo(device, NV_MAJOR + at, sizeof *sm, sm + at, NULL);
    const int64_t version = 10 * (int64_t)sm[0] + sm[1];
    if (version < r->wanted.least_sm || (r->wanted.most_sm && version > r->wanted.most_sm))
        return formatted(r, &r->passing, "is sm%" PRId64 " and not sm%" PRId64, version, r->wanted.least_sm);
    if (group_size < (size_t)r->wanted.group_size)
        return formatted(r, &r->passing, "has no work-groups of %" PRId64, r->wanted.group_size);
    if (r->wanted.rounds_division && !(arithmetic & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT))
        return "cannot round division correctly";
    EACH(const char *, each, r->wanted.processor_flags)
        if (!processor_has(*each)) return formatted(r, &r->passing, "lacks the instructions %s", *each);
    return NULL;
}

static _Noreturn void refuse_device(Runner *r, const char *reason)
{
    fail(r, AclRunnerOtherDevice,
         "%s was exported for another device, %s (%s): %s. Export it here, or with --device-file and what "
         "'acl devices --save' writes here", r->label, r->wanted.name, r->wanted.platform, reason);
}

/* Takes a fit device if there is none yet, or if it has the file's name. Notes why any other is unfit. */
static void consider(Runner *r, cl_device_id device, const char **reasons)
{
    const char *name = fact_text(r, NULL, device, CL_DEVICE_NAME), *reason = objection(r, device);
    if (reason) {
        *reasons = formatted(r, &r->passing, "%s%s%s %s", *reasons, **reasons ? "; " : "", name, reason);
    } else if (!r->device || (strcmp(r->device_name, r->wanted.name) && !strcmp(name, r->wanted.name))) {
        r->device = device;
        r->device_name = formatted(r, &r->blocks, "%s", name);
    }
}

static bool has_program(const char *folders, const char *name)
{
    for (size_t length; folders && *folders; folders += length + (folders[length] == ':')) {
        char path[4096];
        length = strcspn(folders, ":");
        snprintf(path, sizeof path, "%.*s/%s", (int)length, folders, name);
        if (!access(path, X_OK)) return true;
    }
    return false;
}

/* PoCL looks for the linker on PATH at each build. Without one it aborts, or runs nothing. */
static void require_linker(Runner *r)
{
    static const char usual[] = "/usr/local/bin:/usr/bin:/bin";
    const char *path = getenv("PATH");
    if (has_program(path, "ld")) return;
    if (!has_program(usual, "ld"))
        fail(r, AclRunnerDriverError, "PoCL needs the linker 'ld' on PATH; install binutils");
    setenv("PATH", path && *path ? formatted(r, &r->passing, "%s:%s", path, usual) : usual, 1);
}

/* Pinned threads are 1.5 to 1.9 times as fast, but PoCL's pinning ignores taskset. */
static bool should_pin(void)
{
    cpu_set_t allowed;
    return !getenv("POCL_AFFINITY") && !sched_getaffinity(0, sizeof allowed, &allowed) &&
           CPU_COUNT(&allowed) == sysconf(_SC_NPROCESSORS_ONLN);
}

/* Those of the named platform. Other drivers are started only if it has none, to say what there is. */
static size_t list_devices(const char *wanted, cl_device_id *devices, cl_uint room, bool pins)
{
    cl_platform_id platforms[32];
    cl_uint platform_count = 0, count = 0;
    if (pins) setenv("POCL_AFFINITY", "1", 1);
    if (clGetPlatformIDs(32, platforms, &platform_count)) platform_count = 0;
    for (int takes_any = 0; takes_any < 2 && !count; takes_any++) {
        for (cl_uint at = 0, more; at < platform_count && at < 32 && count < room; at++) {
            char name[256] = "";
            clGetPlatformInfo(platforms[at], CL_PLATFORM_NAME, sizeof name - 1, name, NULL);
            if ((takes_any || strstr(name, wanted)) &&
                !clGetDeviceIDs(platforms[at], CL_DEVICE_TYPE_ALL, room - count, devices + count, &more))
                count += more < room - count ? more : room - count;
        }
    }
    if (pins) unsetenv("POCL_AFFINITY"); /* so that child processes do not inherit it */
    return count;
}

static uint64_t hashed(uint64_t hash, const char *text)
{
    do hash = (hash ^ (unsigned char)*text) * 0x100000001b3u; /* FNV-1a */
    while (*text++);
    return hash;
}

static void open_device(Runner *r, AclRunnerOptions given)
{
    const bool is_pocl = r->wanted.is_cpu && !strcmp(r->wanted.platform, POCL);
    cl_device_id devices[64] = {given.device};
    size_t count = 1;
    cl_int code;
    if (given.queue) {
        cl_command_queue_properties properties;
        cl_context context;
        check(r, clGetCommandQueueInfo(given.queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL) |
                     clGetCommandQueueInfo(given.queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL) |
                     clGetCommandQueueInfo(given.queue, CL_QUEUE_DEVICE, sizeof *devices, devices, NULL),
              "describe the queue");
        if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
            fail(r, AclRunnerInvalidArgument, "the queue runs out of order; expected one that runs in order");
        if ((given.context && given.context != context) || (given.device && given.device != devices[0]))
            fail(r, AclRunnerInvalidArgument,
                 "the queue belongs to another context or device than the options name");
        given.context = context;
    } else if (given.context && !given.device) {
        check(r, clGetContextInfo(given.context, CL_CONTEXT_DEVICES, sizeof devices, devices, &count),
              "describe the context");
        count /= sizeof *devices;
    } else if (!given.device) {
        count = list_devices(r->wanted.platform, devices, 64, is_pocl && should_pin());
    }
    if (!count) {
        fail(r, AclRunnerOtherDevice, "no OpenCL driver lists a device, and %s needs %s (%s)%s", r->label,
             r->wanted.name, r->wanted.platform,
             is_pocl ? ". PoCL lists none unless it can write to POCL_CACHE_DIR or ~/.cache" : "");
    }
    const char *reasons = "";
    for (size_t at = 0; at < count; at++) consider(r, devices[at], &reasons);
    if (!r->device) refuse_device(r, reasons);
    if (is_pocl) require_linker(r);

    if (given.context) code = clRetainContext(given.context);
    else given.context = clCreateContext(NULL, 1, &r->device, NULL, NULL, &code);
    check(r, code, "create a context");
    r->context = given.context;
    if (given.queue) code = clRetainCommandQueue(given.queue);
    else given.queue = clCreateCommandQueue(r->context, r->device, 0, &code);
    check(r, code, "create a queue");
    r->queue = given.queue;

    DEVICE_FACT(r, r->device, CL_DEVICE_LOCAL_MEM_SIZE, r->local_memory);
    DEVICE_FACT(r, r->device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, r->max_allocation);
    r->device_hash =
        hashed(hashed(0xcbf29ce484222325u, r->device_name), platform_text(r, r->device, CL_PLATFORM_VERSION));
    r->device_hash = hashed(r->device_hash, fact_text(r, NULL, r->device, CL_DEVICE_VERSION));
    r->device_hash = hashed(r->device_hash, fact_text(r, NULL, r->device, CL_DRIVER_VERSION));
}

/* ---- The device's memory ---- */

/* Kernels may still be using it, unless it is the driver's own. */
static void release(Runner *r, Memory *memory)
{
    if (memory->owns_host) clFinish(r->queue);
    if (memory->buffer) clReleaseMemObject(memory->buffer);
    if (memory->owns_host) munmap(memory->host, memory->size);
    *memory = (Memory){0};
}

/* Huge pages fill sooner, and spare kernels most misses of the TLB. */
static void map_pages(Runner *r, Memory *memory, size_t size)
{
    const size_t slack = size >= HUGE_PAGE ? HUGE_PAGE : 0,
                 whole = round_up(size, (size_t)sysconf(_SC_PAGESIZE));
    unsigned char *start =
        mmap(NULL, whole + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) fail(r, AclRunnerOutOfMemory, "the host cannot give %zu bytes", size);
    const size_t before = slack ? -(uintptr_t)start % HUGE_PAGE : 0;
    if (before) munmap(start, before);
    if (slack) munmap(start + before + whole, slack - before);
    if (slack) madvise(start + before, size, MADV_HUGEPAGE);
    *memory = (Memory){NULL, size, start + before, true};
}

static size_t allocation_for(Runner *r, size_t size)
{
    if (size > r->max_allocation)
        fail(r, AclRunnerOutOfMemory, "cannot allocate %zu bytes: %s allows %" PRIu64 " in one buffer", size,
             r->device_name, r->max_allocation);
    return lesser(r->max_allocation, round_up(size ? size : 1, GRAIN));
}

/* On a CPU it lies at `host`, or in pages of its own. */
static void create(Runner *r, Memory *memory, size_t size, unsigned char *host)
{
    cl_int code;
    release(r, memory);
    size = allocation_for(r, size);
    if (r->wanted.is_cpu && !host) map_pages(r, memory, size);
    else *memory = (Memory){NULL, size, host, false};
    memory->buffer = clCreateBuffer(r->context, CL_MEM_READ_WRITE | (memory->host ? CL_MEM_USE_HOST_PTR : 0),
                                    size, memory->host, &code);
    check(r, code, "allocate memory");
}

/* Whether it had to be replaced. What has only just been outgrown will be again, so gets some headroom. */
static bool grow(Runner *r, Memory *memory, size_t size)
{
    if (memory->buffer && memory->size >= size) return false;
    size = allocation_for(r, size);
    create(r, memory, memory->size > size / 2 ? lesser(r->max_allocation, size + size / 4) : size, NULL);
    return true;
}

static void release_arena(Runner *r, Arena *arena)
{
    if (arena->pinned && arena->host)
        clEnqueueUnmapMemObject(r->queue, arena->pinned, arena->host, 0, NULL, NULL);
    if (arena->pinned) clReleaseMemObject(arena->pinned);
    release(r, &arena->memory);
    *arena = (Arena){0};
}

static void unbind(Runner *r)
{
    EACH(Recipe, each, r->recipes) each->plan.is_bound = false;
}

static void grow_arena(Runner *r, Arena *arena, size_t size)
{
    cl_int code;
    if (arena->host && arena->memory.size >= size) return;
    unbind(r);
    r->is_clear &= arena != &r->gathered;
    release_arena(r, arena);
    create(r, &arena->memory, size + size / 4, NULL);
    if ((arena->host = arena->memory.host)) return;
    arena->pinned =
        clCreateBuffer(r->context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, arena->memory.size, NULL, &code);
    check(r, code, "pin host memory");
    arena->host = clEnqueueMapBuffer(r->queue, arena->pinned, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                     arena->memory.size, 0, NULL, NULL, &code);
    check(r, code, "pin host memory");
}

/* A driver for CPUs works in the host's memory itself. A transfer to that same place costs it nothing, and is
 * how OpenCL wants to be told of the host's reads and writes. */
static void send(Runner *r, cl_mem buffer, const void *host, size_t size)
{
    if (size)
        check(r, clEnqueueWriteBuffer(r->queue, buffer, CL_FALSE, 0, size, host, 0, NULL, NULL),
              "copy to the device");
}

static void fetch(Runner *r, cl_mem buffer, void *host, size_t size, bool waits)
{
    check(r, clEnqueueReadBuffer(r->queue, buffer, waits, 0, size, host, 0, NULL, NULL),
          "finish the queued work");
}

static void finish(Runner *r) { check(r, clFinish(r->queue), "finish the queued work"); }

static void load(Runner *r, const Part *part, Memory *memory)
{
    read_part(r, part, memory->host, memory->buffer);
    if (memory->host) send(r, memory->buffer, memory->host, (size_t)part->size);
}

/* ---- The cache: <folder>/programs/<48 hex digits of an identity, 16 of the device>.bin ---- */

static void choose_cache(Runner *r, const char *given)
{
    const char *own = getenv("ACL_CACHE_DIR"), *shared = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    const char *root = given ? given : own && *own ? own : NULL;
    if (!root && shared && *shared) root = formatted(r, &r->passing, "%s/acl", shared);
    if (!root && home && *home) root = formatted(r, &r->passing, "%s/.cache/acl", home);
    if (root && *root) r->cache = formatted(r, &r->blocks, "%s/programs", root);
}

static char *cache_path(Runner *r, Bytes identity, const char *suffix)
{
    char name[49];
    for (size_t at = 0; at < 24; at++) snprintf(name + 2 * at, 3, "%02x", identity.at[at]);
    return formatted(r, &r->passing, "%s/%s%016" PRIx64 ".%s", r->cache, name, r->device_hash, suffix);
}

/* An entry is a checksum and then the payload. One that fails it counts as missing. */
static Bytes recall(Runner *r, Bytes identity)
{
    struct stat about;
    const char *path = r->cache ? cache_path(r, identity, "bin") : NULL;
    if (!path || stat(path, &about) || about.st_size <= (off_t)sizeof(Sum) ||
        about.st_size > (off_t)MOST_PARSED)
        return (Bytes){0};
    const size_t size = (size_t)about.st_size - sizeof(Sum);
    unsigned char *payload = allocate(r, &r->passing, size, 1);
    FILE *file = fopen(path, "rbe");
    Sum sum;
    const bool is_whole = file && fread(&sum, sizeof sum, 1, file) && fread(payload, size, 1, file);
    if (file) futimens(fileno(file), NULL), fclose(file); /* acl evicts what was used longest ago */
    return is_whole && sums_to(payload, size, sum) ? (Bytes){payload, size} : (Bytes){0};
}

/* By rename, so readers need no lock. A folder that cannot be written costs only speed. */
static void remember(Runner *r, Bytes identity, Bytes payload)
{
    if (!r->cache) return;
    char *path = cache_path(r, identity, "bin"), *temporary = cache_path(r, identity, "XXXXXX.tmp");
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') *slash = 0, mkdir(path, 0777);
    const int handle = mkostemps(temporary, 4, O_CLOEXEC);
    if (handle < 0) return;
    Sum sum = {0};
    add_to(&sum, payload.at, payload.size);
    const bool is_whole = write(handle, &sum, sizeof sum) == sizeof sum &&
                          write(handle, payload.at, payload.size) == (ssize_t)payload.size;
    if (close(handle) || !is_whole || rename(temporary, path)) unlink(temporary);
}

/* ---- Programs ---- */

/* From a binary, or else from the two texts. */
static bool try_build(Runner *r, Program *program, Bytes binary, const char *prelude, const char *source,
                      const char *options)
{
    cl_int code;
    if (program->built) clReleaseProgram(program->built);
    program->built =
        source ? clCreateProgramWithSource(r->context, 2, (const char *[]){prelude, source}, NULL, &code)
               : clCreateProgramWithBinary(r->context, 1, &r->device, &binary.size, &binary.at, NULL, &code);
    return !code && !clBuildProgram(program->built, 1, &r->device, options, NULL, NULL);
}

static _Noreturn void refuse_build(Runner *r, const Program *program)
{
    size_t size = 0;
    clGetProgramBuildInfo(program->built, r->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = allocate(r, &r->passing, size, 1);
    clGetProgramBuildInfo(program->built, r->device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    refuse_device(r, formatted(r, &r->passing, "%s cannot build its kernel %s: %.400s", r->device_name,
                               program->name, log));
}

/* A program has a binary for each device of its context. A sub-device's is under its parent. */
static Bytes binary_of(Runner *r, cl_program program)
{
    size_t sizes[64] = {0}, at = 0;
    unsigned char *binaries[64] = {0};
    check(r, clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, NULL), "give a binary");
    for (size_t each = 64; each--;)
        if (sizes[each]) binaries[at = each] = allocate(r, &r->passing, sizes[each], 1);
    if (sizes[at])
        check(r, clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binaries, binaries, NULL),
              "give a binary");
    return (Bytes){binaries[at], sizes[at]};
}

/* NVIDIA's binaries are PTX. No option selects `target`, so its instructions come through as comments. */
static Bytes retargeted(Runner *r, Bytes ptx, const char *target)
{
    const char *mark = formatted(r, &r->passing, "//%s ", target), *at = ptx.size ? (const char *)ptx.at : "";
    const char *end = at + ptx.size, *line = strstr(at, ".target sm_");
    char *start = allocate(r, &r->passing, ptx.size + strlen(target), 1), *out = start;
    while (at < end) {
        if (at == line) {
            out += sprintf(out, ".target %s", target);
            at += 11 + strspn(at + 11, "0123456789abcdefghijklmnopqrstuvwxyz");
        } else if (!strncmp(at, mark, strlen(mark))) {
            at += strlen(mark);
        } else {
            *out++ = *at++;
        }
    }
    return (Bytes){(unsigned char *)start, (size_t)(out - start)};
}

static void build(Runner *r, Program *program)
{
    if (program->is_ready) return;
    const Block *earlier = r->passing;
    Bytes binary = recall(r, program->identity);
    if (!binary.size || !try_build(r, program, binary, NULL, NULL, program->options)) {
        const char *source = (const char *)contents(r, &r->parts.at[program->source]).at;
        const char *prelude = (const char *)contents(r, &r->parts.at[program->prelude]).at;
        if (!(*program->prelude_options &&
              try_build(r, program, binary, prelude, source, program->prelude_options)) &&
            !try_build(r, program, binary, "", source, program->options))
            refuse_build(r, program);
        binary = r->cache || *program->ptx_target ? binary_of(r, program->built) : (Bytes){0};
        if (*program->ptx_target && !try_build(r, program, binary = retargeted(r, binary, program->ptx_target),
                                               NULL, NULL, program->options))
            refuse_build(r, program);
        if (binary.size) remember(r, program->identity, binary);
    }
    free_since(&r->passing, earlier);
    program->is_ready = true;
}

static void create_kernel(Runner *r, Launch *launch)
{
    const char *name = launch->program->name;
    size_t limit = SIZE_MAX;
    cl_ulong local = 0;
    cl_int code;
    build(r, launch->program);
    launch->kernel = clCreateKernel(launch->program->built, name, &code);
    check(r, code, "create a kernel");
    if (r->wanted.trusts_group_limits)
        clGetKernelWorkGroupInfo(launch->kernel, r->device, CL_KERNEL_WORK_GROUP_SIZE, sizeof limit, &limit,
                                 NULL);
    if (limit < launch->group_size)
        refuse_device(r, formatted(r, &r->passing, "its kernel %s has work-groups of %zu, and %s allows it %zu",
                                   name, launch->group_size, r->device_name, limit));
    if (r->local_memory < (uint64_t)r->wanted.local_memory)
        clGetKernelWorkGroupInfo(launch->kernel, r->device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local, &local,
                                 NULL);
    if (local > r->local_memory)
        refuse_device(r, formatted(r, &r->passing,
                                   "its kernel %s needs %" PRIu64 " bytes of local memory, and %s has %" PRIu64,
                                   name, (uint64_t)local, r->device_name, r->local_memory));
}

/* ---- Plans ---- */

static void release_plan(Runner *r, Plan *plan)
{
    if (r->unchecked == plan) r->unchecked = NULL;
    EACH(Launch, launch, plan->launches) {
        if (launch->kernel) clReleaseKernel(launch->kernel);
        EACH(Argument, each, launch->arguments)
            if (each->image) clReleaseMemObject(each->image);
    }
    EACH(Memory, each, plan->state) release(r, each);
    free_since(&plan->blocks, NULL);
    *plan = (Plan){0};
}

static void load_plan(Runner *r, Plan *plan, size_t part, size_t slots)
{
    const Block *earlier = r->passing;
    release_plan(r, plan);
    parse_plan(r, plan, part, slots);
    free_since(&r->passing, earlier);
    EACH(Launch, each, plan->launches) create_kernel(r, each);
    EACH(Memory, each, plan->state) create(r, each, each->size, NULL);
}

static void fill_slot(Plan *plan, size_t index, cl_mem buffer, size_t offset, bool is_new)
{
    Slot *slot = &plan->slots.at[index];
    if (is_new || slot->buffer != buffer || slot->offset != offset) plan->moved |= (uint64_t)1 << index % 64;
    *slot = (Slot){buffer, offset};
}

static cl_mem image_for(Runner *r, Argument *argument, Slot slot)
{
    const cl_image_format format = {CL_RGBA, (cl_channel_type)argument->channel_type};
    cl_image_desc shape = {.image_width = argument->width, .image_height = argument->height};
    cl_mem under = NULL;
    cl_int code;
    require(r, !slot.offset, "an image does not start with its buffer");
    if (argument->image) clGetImageInfo(argument->image, CL_IMAGE_BUFFER, sizeof under, &under, NULL);
    if (under == slot.buffer) return argument->image;
    if (argument->image) clReleaseMemObject(argument->image);
    shape.image_type = argument->height ? CL_MEM_OBJECT_IMAGE2D : CL_MEM_OBJECT_IMAGE1D_BUFFER;
    shape.buffer = slot.buffer;
    argument->image = clCreateImage(r->context, CL_MEM_READ_ONLY, &format, &shape, NULL, &code);
    check(r, code, "make an image of weights");
    return argument->image;
}

static cl_mem buffer_for(Runner *r, Plan *plan, Argument *argument)
{
    switch (argument->kind) {
    case SLOT: return plan->slots.at[argument->index].buffer;
    case IMAGE: return image_for(r, argument, plan->slots.at[argument->index]);
    case STATE: return plan->state.at[argument->index].buffer;
    case SCRATCH: return r->scratch.buffer;
    default: return r->gathered.memory.buffer;
    }
}

static void set_arguments(Runner *r, Plan *plan, Launch *launch)
{
    require_sizes(r, !__builtin_mul_overflow(size_of(r, plan->formulas, launch->groups), launch->group_size,
                                             &launch->items));
    EACH(Argument, argument, launch->arguments) {
        EACH(Field, each, argument->fields) {
            int64_t value = plan->formulas.at[each->formula].value;
            const float real = (float)(double)value; /* rounded twice, as in Python */
            if (each->type == OFFSET)
                value = (int64_t)((uint64_t)value + plan->slots.at[each->slot].offset) / each->item_size;
            if (each->type == INT32) require_sizes(r, value == (int32_t)value);
            if (each->type == UINT32) require_sizes(r, value == (uint32_t)value);
            memcpy(argument->bytes + each->at, each->type == FLOAT32 ? (const void *)&real : &value,
                   each->type == INT64 || each->type == OFFSET ? 8 : 4);
        }
        const cl_mem buffer = buffer_for(r, plan, argument);
        const cl_uint index = (cl_uint)(argument - launch->arguments.at);
        check(r,
              argument->kind == NUMBERS ? clSetKernelArg(launch->kernel, index, argument->size, argument->bytes)
                                        : clSetKernelArg(launch->kernel, index, sizeof buffer, &buffer),
              "set a kernel's argument");
    }
}

/* Takes note of the word that has just been fetched. */
static void note_status(Runner *r)
{
    uint32_t code;
    memcpy(&code, r->gathered.host, sizeof code);
    const Plan *plan = r->unchecked;
    r->unchecked = NULL;
    r->is_clear = !code;
    if (!code || !plan || r->fault.status) return;
    require(r, code <= plan->faults.count, "a kernel reported a fault that has no message");
    r->fault.status = plan->faults.at[code - 1].status;
    snprintf(r->fault.message, sizeof r->fault.message, "%s", plan->faults.at[code - 1].message);
}

/* A code means something only to the plan that wrote it, so the word is read before another may write. */
static void settle(Runner *r)
{
    if (!r->unchecked) return;
    fetch(r, r->gathered.memory.buffer, r->gathered.host, 4, true);
    note_status(r);
}

static void report(Runner *r)
{
    const AclRunnerStatus status = r->fault.status;
    r->fault.status = AclRunnerSuccess;
    if (status) fail(r, status, "%s", r->fault.message);
}

/* Sets the arguments that have changed, and enqueues. Launches that fill state run only after such a change. */
static void launch_all(Runner *r, Plan *plan)
{
    static const uint32_t zero;
    if (plan->faults.count && r->unchecked != plan) {
        settle(r);
        if (!r->is_clear) send(r, r->gathered.memory.buffer, &zero, sizeof zero);
        r->unchecked = plan;
        r->is_clear = false;
    }
    if (!plan->is_bound) {
        require_sizes(r, evaluate(r, plan->formulas, 0, plan->formulas.count));
        if (grow(r, &r->scratch, size_of(r, plan->formulas, plan->scratch))) unbind(r);
    }
    const bool was_bound = plan->is_bound;
    plan->is_bound = false;
    EACH(Launch, each, plan->launches) {
        const bool has_changed = !was_bound || each->slots & plan->moved;
        if (has_changed) set_arguments(r, plan, each);
        if (each->items && (has_changed || !each->on_rebind))
            check(r,
                  clEnqueueNDRangeKernel(r->queue, each->kernel, 1, NULL, &each->items, &each->group_size, 0,
                                         NULL, NULL),
                  "launch a kernel");
    }
    plan->moved = 0;
    plan->is_bound = true;
}

/* Kernels that lean on undocumented behaviour must give a known answer, once on each driver. */
static void run_trial(Runner *r, const Trial *trial)
{
    if (recall(r, trial->identity).size) return;
    EACH(Round, round, trial->rounds) {
        const size_t count = round->inputs.count + 1;
        if (round == trial->rounds.at) {
            load_plan(r, &r->once, trial->plan, count);
            r->trial_memory.at = allocate(r, &r->blocks, count, sizeof(Memory));
            r->trial_memory.count = count;
        }
        require(r, count == r->trial_memory.count, "the rounds of a trial differ");
        for (size_t at = 0; at < count; at++) {
            const Part *part = at + 1 < count ? &r->parts.at[round->inputs.at[at]] : NULL;
            Memory *memory = &r->trial_memory.at[at];
            require(r, !part || part->size <= MOST_PARSED, "a trial is too large");
            const bool is_new = grow(r, memory, part ? (size_t)part->size : round->size);
            if (part) load(r, part, memory);
            fill_slot(&r->once, at, memory->buffer, 0, is_new);
        }
        launch_all(r, &r->once);
        void *result = allocate(r, &r->passing, round->size, 1);
        fetch(r, r->trial_memory.at[count - 1].buffer, result, round->size, true);
        if (!sums_to(result, round->size, round->sum))
            refuse_device(r, formatted(r, &r->passing, "its %s kernels give a wrong answer under this driver",
                                       trial->name));
    }
    EACH(Memory, each, r->trial_memory) release(r, each);
    release_plan(r, &r->once);
    remember(r, trial->identity, (Bytes){(const unsigned char *)"passed", 6});
}

/* ---- Constants: weights, and what steps make of them ---- */

static Constant *constant_at(Runner *r, const size_t *index) { return &r->constants.at[*index]; }

/* Marks the steps that make what the recipe lacks, and all that those read. Returns the bytes that will stay.
 */
static size_t mark_needs(Runner *r, const Recipe *recipe)
{
    size_t staying = 0;
    EACH(Constant, each, r->constants) each->is_needed = each->is_kept = false, each->last_reader = 0;
    EACH(size_t, index, recipe->constants) {
        Constant *each = constant_at(r, index);
        if (!each->is_ready && !each->is_kept)
            require_sizes(r, (staying += allocation_for(r, each->size)) <= (size_t)MOST_BYTES);
        each->is_needed = each->is_kept = true;
    }
    for (size_t at = r->steps.count; at--;) {
        Step *step = &r->steps.at[at];
        step->is_due = false;
        for (size_t slot = step->constants.count; slot--;) { /* what it writes comes last */
            Constant *each = constant_at(r, &step->constants.at[slot]);
            if (slot >= step->reads) step->is_due |= each->is_needed && !each->is_ready;
            else if (step->is_due && !each->is_needed) each->is_needed = true, each->last_reader = at;
        }
    }
    return staying;
}

/* What stays lies end to end in `*slab` on a CPU. What passes takes a spare, whose pages are there already. */
static void place(Runner *r, Constant *constant, unsigned char **slab)
{
    if (constant->is_kept) {
        create(r, &constant->memory, constant->size, *slab);
        if (*slab) *slab += constant->memory.size;
        return;
    }
    Memory *best = NULL;
    for (Memory *each = r->spares; each < r->spares + SPARES; each++)
        if (each->buffer && each->size >= constant->size && (!best || each->size < best->size)) best = each;
    release(r, &constant->memory);
    if (best) constant->memory = *best, *best = (Memory){0};
    else create(r, &constant->memory, round_up(constant->size, 4 * KB), NULL);
}

/* Gives up what only the step needed. The queue must be done with it. */
static void retire(Runner *r, const Step *step)
{
    EACH(size_t, index, step->constants) {
        Constant *each = constant_at(r, index);
        if (each->is_ready || each->is_kept || !each->memory.buffer ||
            each->last_reader > (size_t)(step - r->steps.at))
            continue;
        Memory *least = r->spares;
        for (Memory *spare = r->spares; spare < r->spares + SPARES; spare++)
            least = spare->size < least->size ? spare : least;
        release(r, least);
        *least = each->memory;
        each->memory = (Memory){0};
    }
}

/* The host reads each step's weights while the device runs the step before. Only what stays becomes ready. */
static void make_constants(Runner *r, Recipe *recipe)
{
    const size_t staying = mark_needs(r, recipe);
    unsigned char *slab = NULL;
    const Step *running = NULL;
    if (r->wanted.is_cpu && staying) {
        map_pages(r, &recipe->slab, staying);
        slab = recipe->slab.host;
    }
    EACH(Step, step, r->steps) {
        if (!step->is_due) continue;
        EACH(size_t, index, step->constants) {
            Constant *each = constant_at(r, index);
            if (each->memory.buffer) continue;
            place(r, each, &slab);
            if (each->part) load(r, each->part, &each->memory);
        }
        finish(r);
        settle(r);
        report(r);
        if (running) retire(r, running);
        load_plan(r, &r->once, step->plan, step->constants.count);
        for (size_t at = 0; at < step->constants.count; at++)
            fill_slot(&r->once, at, constant_at(r, &step->constants.at[at])->memory.buffer, 0, true);
        launch_all(r, &r->once);
        check(r, clFlush(r->queue), "flush the queue");
        running = step;
    }
    EACH(size_t, index, recipe->constants) {
        Constant *each = constant_at(r, index);
        if (each->memory.buffer) continue;
        place(r, each, &slab);
        load(r, each->part, &each->memory);
    }
    finish(r);
    settle(r);
    report(r);
    EACH(size_t, index, recipe->constants) constant_at(r, index)->is_ready = true;
}

/* After `make_constants`, whether it failed or not. */
static void release_passing_constants(Runner *r)
{
    EACH(Constant, each, r->constants)
        if (!each->is_ready) release(r, &each->memory);
    for (Memory *each = r->spares; each < r->spares + SPARES; each++) release(r, each);
}

/* ---- Runs ---- */

/* Unloads the plans that were used longest ago, until there is room for one more. */
static void make_room(Runner *r, const Recipe *coming)
{
    for (;;) {
        Recipe *oldest = NULL;
        uint64_t loaded = r->parts.at[coming->plan_part].size;
        EACH(Recipe, each, r->recipes) {
            if (!each->last_use) continue;
            loaded += r->parts.at[each->plan_part].size;
            if (!oldest || each->last_use < oldest->last_use) oldest = each;
        }
        if (!oldest || loaded <= MOST_LOADED) return;
        oldest->last_use = 0;
        release_plan(r, &oldest->plan);
    }
}

static void prepare_constants(Runner *r, Recipe *recipe)
{
    r->put_off = r->fault; /* an earlier run's, which is for AclRunnerWait to report */
    r->fault.status = AclRunnerSuccess;
    release(r, &recipe->slab); /* of an attempt that failed */
    make_constants(r, recipe);
    release_passing_constants(r);
    release_plan(r, &r->once);
    r->fault = r->put_off;
    r->put_off.status = AclRunnerSuccess;
    recipe->has_constants = true;
}

static Plan *prepare(Runner *r)
{
    Recipe *recipe = present_recipe(r);
    if (!recipe->last_use) {
        settle(r);
        make_room(r, recipe);
        load_plan(r, &recipe->plan, recipe->plan_part, r->tensors.count + recipe->constants.count);
        if (!recipe->has_constants) prepare_constants(r, recipe);
        for (size_t at = 0; at < recipe->constants.count; at++) {
            const Constant *each = constant_at(r, &recipe->constants.at[at]);
            fill_slot(&recipe->plan, r->tensors.count + at, each->memory.buffer, 0, true);
        }
    }
    recipe->last_use = ++r->uses;
    return &recipe->plan;
}

#define BUFFER_FACT(r, buffer, query, into) \
    check(r, clGetMemObjectInfo(buffer, query, sizeof into, &into, NULL), "describe a buffer")

static void check_buffer(Runner *r, Tensor *tensor, const AclRunnerMemory *given)
{
    const char *name = tensor->info.name;
    size_t size, origin;
    cl_context context;
    cl_mem parent;
    cl_mem_flags flags;
    void *host;
    BUFFER_FACT(r, given->buffer, CL_MEM_SIZE, size);
    BUFFER_FACT(r, given->buffer, CL_MEM_CONTEXT, context);
    BUFFER_FACT(r, given->buffer, CL_MEM_FLAGS, flags);
    BUFFER_FACT(r, given->buffer, CL_MEM_HOST_PTR, host);
    BUFFER_FACT(r, given->buffer, CL_MEM_ASSOCIATED_MEMOBJECT, parent);
    BUFFER_FACT(r, given->buffer, CL_MEM_OFFSET, origin);
    host = flags & CL_MEM_USE_HOST_PTR ? host : NULL;
    if (context != r->context)
        fail(r, AclRunnerInvalidArgument, "the buffer for '%s' is of another context", name);
    if (flags & (tensor->info.role == AclRunnerInput ? CL_MEM_WRITE_ONLY : CL_MEM_READ_ONLY))
        fail(r, AclRunnerInvalidArgument, "the buffer for '%s' has flags that bar kernels from it", name);
    if (given->offset % ALIGNMENT || (uintptr_t)host % ALIGNMENT)
        fail(r, AclRunnerInvalidArgument, "'%s' must start at a multiple of %d bytes in its buffer's memory",
             name, ALIGNMENT);
    if (given->offset > size || tensor->info.size > size - given->offset)
        fail(r, AclRunnerInvalidArgument, "'%s' takes %zu bytes from the offset %zu, and its buffer has %zu",
             name, tensor->info.size, given->offset, size);
    tensor->span.owner = host ? NULL : parent ? parent : given->buffer;
    tensor->span.start = (host ? (uintptr_t)host : origin) + given->offset;
}

/* Small arrays pass through the arenas. A CPU works in the large ones themselves. */
static void choose_routes(Runner *r, const AclRunnerMemory *memory, bool takes_arrays, size_t ends[2])
{
    for (size_t at = 0; at < r->tensors.count; at++) {
        Tensor *each = &r->tensors.at[at];
        const AclRunnerTensor *info = &each->info;
        const AclRunnerMemory *given = &memory[at];
        const bool is_output = info->role == AclRunnerOutput;
        if (info->size && !given->buffer == !given->array)
            fail(r, AclRunnerInvalidArgument, "'%s' needs an array or a buffer, and has %s", info->name,
                 given->array ? "both" : "neither");
        if (info->size && given->buffer) {
            check_buffer(r, each, given);
            each->route = IN_BUFFER;
            continue;
        }
        if (info->size && !takes_arrays)
            fail(r, AclRunnerInvalidArgument,
                 "'%s' is an array; AclRunnerEnqueue takes buffers, and AclRunnerRun both", info->name);
        if (given->size < info->size)
            fail(r, AclRunnerInvalidArgument, "'%s' takes %zu bytes, and its array has %zu", info->name,
                 info->size, given->size);
        uint64_t filled = (uint64_t)each->item_size;
        for (size_t axis = 0; axis < info->rank; axis++) filled *= (uint64_t)info->shape[axis];
        each->is_sent = !is_output || filled < info->size; /* gaps keep what they held */
        each->span.owner = NULL;
        each->span.start = (uintptr_t)given->array;
        const size_t most = r->wanted.is_cpu ? 128 * KB : is_output ? MB : 64 * KB;
        const bool goes_one_way = info->role == AclRunnerInput || !each->is_sent;
        each->route = !info->size || (info->size <= most && goes_one_way && ends[is_output] < MB) ? STAGED
                      : r->wanted.is_cpu && each->span.start % ALIGNMENT == 0                      ? SHARED
                                                                                                   : COPIED;
        each->place = ends[is_output];
        if (each->route == STAGED) ends[is_output] += round_up(info->size, GRAIN);
    }
}

static void refuse_overlaps(Runner *r)
{
    EACH(Tensor, written, r->tensors) {
        if (written->info.role == AclRunnerInput || !written->info.size) continue;
        EACH(Tensor, other, r->tensors)
            if (other != written && other->info.size && other->span.owner == written->span.owner &&
                other->span.start < written->span.start + written->info.size &&
                written->span.start < other->span.start + other->info.size)
                fail(r, AclRunnerInvalidArgument, "'%s' is written, and overlaps '%s'", written->info.name,
                     other->info.name);
    }
}

static void retain(Tensor *tensor, cl_mem buffer)
{
    if (buffer) clRetainMemObject(buffer);
    if (tensor->retained) clReleaseMemObject(tensor->retained);
    tensor->retained = buffer;
}

static void bind_tensor(Runner *r, Plan *plan, size_t index, const AclRunnerMemory *given)
{
    Tensor *tensor = &r->tensors.at[index];
    const size_t size = tensor->info.size;
    const Arena *arena = tensor->info.role == AclRunnerOutput ? &r->gathered : &r->sent;
    cl_mem buffer = tensor->route == IN_BUFFER ? given->buffer : NULL;
    const bool is_new = buffer != tensor->retained;
    if (is_new) retain(tensor, buffer);
    if (tensor->route == IN_BUFFER) {
        fill_slot(plan, index, buffer, given->offset, is_new);
    } else if (tensor->route == STAGED) {
        if (size && tensor->is_sent) memcpy(arena->host + tensor->place, given->array, size);
        fill_slot(plan, index, arena->memory.buffer, size ? tensor->place : 0, is_new);
    } else if (tensor->route == SHARED) {
        cl_int code;
        const cl_mem_flags access = tensor->info.role == AclRunnerInput ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE;
        tensor->retained = clCreateBuffer(r->context, access | CL_MEM_USE_HOST_PTR, size, given->array, &code);
        check(r, code, "share an array");
        fill_slot(plan, index, tensor->retained, 0, true);
    } else {
        const bool has_grown = grow(r, &tensor->own, size);
        if (tensor->is_sent) send(r, tensor->own.buffer, given->array, size);
        fill_slot(plan, index, tensor->own.buffer, 0, is_new || has_grown);
    }
}

/* The arrays are their owner's again. */
static void release_shared(Runner *r)
{
    EACH(Tensor, each, r->tensors)
        if (each->route == SHARED) retain(each, NULL);
}

static bool is_read_apart(const Tensor *tensor)
{
    return tensor->info.role != AclRunnerInput && (tensor->route == SHARED || tensor->route == COPIED);
}

static void run(Runner *r, const AclRunnerMemory *memory, size_t count, bool waits)
{
    size_t ends[2] = {0, GRAIN}; /* the status word comes first */
    if (count != r->tensors.count || (count && !memory))
        fail(r, AclRunnerInvalidArgument, "%s has %zu tensors, and the run is given %zu", r->label,
             r->tensors.count, memory ? count : 0);
    present_recipe(r);
    choose_routes(r, memory, waits, ends);
    refuse_overlaps(r);
    Plan *plan = prepare(r);
    if (waits) settle(r);
    grow_arena(r, &r->sent, ends[0]);
    grow_arena(r, &r->gathered, ends[1]);
    for (size_t at = 0; at < count; at++) bind_tensor(r, plan, at, &memory[at]);
    send(r, r->sent.memory.buffer, r->sent.host, ends[0]);
    launch_all(r, plan);
    if (!waits) {
        check(r, clFlush(r->queue), "flush the queue");
        return;
    }
    /* Reads into arrays come last and block, as NVIDIA's driver is slower with ones that do not. */
    const bool gathers = r->unchecked || ends[1] > GRAIN;
    bool reads_apart = false;
    EACH(Tensor, each, r->tensors) reads_apart |= is_read_apart(each);
    if (gathers) fetch(r, r->gathered.memory.buffer, r->gathered.host, ends[1], !reads_apart);
    for (size_t at = 0; at < count; at++)
        if (is_read_apart(&r->tensors.at[at]))
            fetch(r, plan->slots.at[at].buffer, memory[at].array, r->tensors.at[at].info.size, true);
    if (!gathers && !reads_apart) finish(r);
    for (size_t at = r->inputs; at < count; at++) {
        const Tensor *each = &r->tensors.at[at];
        if (each->route == STAGED && each->info.size)
            memcpy(memory[at].array, r->gathered.host + each->place, each->info.size);
    }
    release_shared(r);
    if (r->unchecked) note_status(r);
    report(r);
}

/* ---- The public functions ---- */

/* No work may go on in the caller's arrays after a call has failed. */
static AclRunnerStatus recover(Runner *r)
{
    if (r->queue) clFinish(r->queue);
    release_shared(r);
    release_passing_constants(r);
    release_plan(r, &r->once);
    if (r->put_off.status) r->fault = r->put_off;
    r->put_off.status = AclRunnerSuccess;
    free_since(&r->passing, NULL);
    return r->status;
}

#define GUARDED(r, ...)                                                             \
    do {                                                                            \
        if (!r) return refuse(AclRunnerInvalidArgument, "the runner is NULL");      \
        if (setjmp(r->escape)) return recover(r);                                   \
        __VA_ARGS__;                                                                \
        free_since(&r->passing, NULL);                                              \
        return AclRunnerSuccess;                                                    \
    } while (0)

static void open_file(Runner *r, const char *path, uint64_t size, const AclRunnerOptions *options)
{
    struct stat about;
    r->label = formatted(r, &r->blocks, "%s", path ? path : "the file in memory");
    if (path) {
        if ((r->file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0 || fstat(r->file, &about))
            fail(r, AclRunnerBadFile, "cannot open %s: %s", path, strerror(errno));
        if (!S_ISREG(about.st_mode))
            fail(r, AclRunnerBadFile, "cannot open %s: it is not a regular file", path);
        size = (uint64_t)about.st_size;
    }
    r->chunk = allocate(r, &r->blocks, CHUNK, 1);
    parse_file(r, size);
    free_since(&r->passing, NULL);
    choose_cache(r, options ? options->cache_folder : NULL);
    open_device(r, options ? *options : (AclRunnerOptions){0});
    grow_arena(r, &r->gathered, GRAIN);
    EACH(Trial, each, r->trials) run_trial(r, each);
    if (!r->dims.count) prepare(r);
}

static AclRunnerStatus guarded_open(Runner *r, const char *path, size_t size, const AclRunnerOptions *options)
{
    GUARDED(r, open_file(r, path, size, options));
}

static AclRunnerStatus open_either(AclRunner *runner, const char *path, const void *data, size_t size,
                                   const AclRunnerOptions *options)
{
    if (runner) *runner = NULL;
    if (!runner || (!path && !data))
        return refuse(AclRunnerInvalidArgument, "the runner's place, the path or the data is NULL");
    Runner *r = calloc(1, sizeof *r);
    if (!r) return refuse(AclRunnerOutOfMemory, "the host has no memory left");
    r->file = -1;
    r->data = data;
    const AclRunnerStatus status = guarded_open(r, path, size, options);
    if (status) AclRunnerClose(r);
    else *runner = r;
    return status;
}

AclRunnerStatus AclRunnerOpen(AclRunner *runner, const char *path, const AclRunnerOptions *options)
{
    return open_either(runner, path, NULL, 0, options);
}

AclRunnerStatus AclRunnerOpenMemory(AclRunner *runner, const void *data, size_t size,
                                    const AclRunnerOptions *options)
{
    return open_either(runner, NULL, data, size, options);
}

void AclRunnerClose(AclRunner r)
{
    if (!r) return;
    if (r->queue) clFinish(r->queue);
    release_plan(r, &r->once);
    EACH(Recipe, each, r->recipes) release_plan(r, &each->plan);
    EACH(Tensor, each, r->tensors) retain(each, NULL), release(r, &each->own);
    EACH(Constant, each, r->constants) release(r, &each->memory);
    EACH(Recipe, each, r->recipes) release(r, &each->slab);
    EACH(Memory, each, r->trial_memory) release(r, each);
    release(r, &r->scratch);
    release_arena(r, &r->sent);
    release_arena(r, &r->gathered);
    EACH(Program, each, r->programs)
        if (each->built) clReleaseProgram(each->built);
    if (r->queue) clFinish(r->queue), clReleaseCommandQueue(r->queue);
    if (r->context) clReleaseContext(r->context);
    if (r->file >= 0) close(r->file);
    free_since(&r->blocks, NULL);
    free(r);
}

const char *AclRunnerLastError(void) { return last_error; }
cl_command_queue AclRunnerGetQueue(AclRunner r) { return r ? r->queue : NULL; }
size_t AclRunnerDimCount(AclRunner r) { return r ? r->dims.count : 0; }
size_t AclRunnerInputCount(AclRunner r) { return r ? r->inputs : 0; }
size_t AclRunnerTensorCount(AclRunner r) { return r ? r->tensors.count : 0; }

static void require_index(Runner *r, const void *result, size_t index, size_t count, const char *things)
{
    if (!result) fail(r, AclRunnerInvalidArgument, "the place for the result is NULL");
    if (index >= count)
        fail(r, AclRunnerInvalidArgument, "the index is %zu, and %s has %zu %s", index, r->label, count,
             things);
}

AclRunnerStatus AclRunnerGetDim(AclRunner r, size_t index, AclRunnerDim *dim)
{
    GUARDED(r, require_index(r, dim, index, r->dims.count, "Dims"), *dim = r->dims.at[index].info);
}

static void set_size(Runner *r, const char *name, int64_t size)
{
    const char *names = "";
    EACH(Dim, each, r->dims) {
        const AclRunnerDim *info = &each->info;
        if (!name || strcmp(info->name, name)) continue;
        if (size < info->min || size > info->max || size % info->step)
            fail(r, AclRunnerInvalidArgument,
                 "%s is %" PRId64 ", but it was exported to be %" PRId64 " to %" PRId64 "%s", name, size,
                 info->min, info->max,
                 info->step > 1 ? formatted(r, &r->passing, ", in steps of %" PRId64, info->step) : "");
        if (size != each->size) r->recipe = NULL;
        each->size = size;
        return;
    }
    for (size_t at = 0; at < lesser(r->dims.count, 16); at++)
        names = formatted(r, &r->passing, "%s%s'%s'", names, at ? ", " : "", r->dims.at[at].info.name);
    fail(r, AclRunnerInvalidArgument, "%s has no Dim '%s'; it has %s", r->label, name ? name : "",
         *names ? names : "none");
}

AclRunnerStatus AclRunnerSetSize(AclRunner r, const char *dim, int64_t size)
{
    GUARDED(r, set_size(r, dim, size));
}

static void get_tensor(Runner *r, size_t index, AclRunnerTensor *tensor)
{
    require_index(r, tensor, index, r->tensors.count, "tensors");
    if (index >= r->inputs) present_recipe(r);
    else if (!r->recipe) describe_inputs(r);
    *tensor = r->tensors.at[index].info;
}

AclRunnerStatus AclRunnerGetTensor(AclRunner r, size_t index, AclRunnerTensor *tensor)
{
    GUARDED(r, get_tensor(r, index, tensor));
}

AclRunnerStatus AclRunnerPrepare(AclRunner r) { GUARDED(r, prepare(r)); }

AclRunnerStatus AclRunnerRun(AclRunner r, const AclRunnerMemory *memory, size_t count)
{
    GUARDED(r, run(r, memory, count, true));
}

AclRunnerStatus AclRunnerEnqueue(AclRunner r, const AclRunnerMemory *memory, size_t count)
{
    GUARDED(r, run(r, memory, count, false));
}

AclRunnerStatus AclRunnerWait(AclRunner r) { GUARDED(r, finish(r), settle(r), report(r)); }
