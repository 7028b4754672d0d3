// softmax(q k' * scale + mask) v on Hopper's tensor cores. The copy engine (TMA) moves all the data.
//
//     global --TMA--> QUERY_STAGES x [ queries ]  --wgmma--> scores -> weights, in registers
//                     STAGES x [ keys ]           --^                     |
//                     STAGES x [ values ]         --------------wgmma--> sums --stmatrix--> slots --TMA--> global
//
// A work-group stays on its multiprocessor and takes one job after another: 64 queries for each of its
// GROUPS warpgroups. One more work item finds the jobs and starts the loads. Every stage has a `full` and an
// `empty` barrier, as in gemm_hopper.cl, and is made of boxes that are 64 elements wide.
//
// Softmax takes about as long as the products, so the two overlap. A warpgroup weighs one block of keys while
// its product with the values before is running, and the warpgroups take turns to start their products.
//
// Blocks of KEYS keys are counted back from the last key that a job sees. So nothing past `length` is read,
// and a short block hangs over the start of the matrix, where the copy engine reads zeros.
//
// SIZE, VALUE_SIZE   rounded up to 16
// CAUSAL             query i sees keys 0 to i + `ahead`
// DRAWS              jobs differ in length, so work-groups draw them from a counter, the longest first
// SPLIT              the keys are shared among `parts` jobs, which another launch merges
// STORE_SLOTS        0 if the copy engine cannot write the result; then each work item stores its own
// band               so many heads are walked together, since their keys and values fit in L2

#define SIZE {{padded_size}}
#define VALUE_SIZE {{padded_value_size}}
#define CAUSAL {{causal}}
#define GROUPS {{groups}}
#define KEYS {{keys_at_once}}
#define STAGES {{stages}}
#define QUERY_STAGES {{query_stages}}
#define STORE_SLOTS {{store_slots}}
#define DRAWS {{draws}}
#define SPLIT {{split}}
#define TURNS ({{turns}} && GROUPS > 1)

#define HALVES 2
#define CONSUMERS (128 * GROUPS)
#define KEY_BOXES ((SIZE + 63) / 64)
#define VALUE_BOXES ((VALUE_SIZE + 63) / 64)
#define QUERY_BOX_BYTES (GROUPS * 8192)
#define BOX_BYTES (KEYS * 128)
#define SLOT_BYTES 2048
#define QUERY_BYTES (KEY_BOXES * QUERY_BOX_BYTES)
#define KEY_BYTES (KEY_BOXES * BOX_BYTES)
#define VALUE_BYTES (VALUE_BOXES * BOX_BYTES)
#define STORE_BYTES (4 * GROUPS * STORE_SLOTS * SLOT_BYTES)
#define ROW(h) const int query = first_query + lane / 4 + 8 * (h);

{{rule}}

{{helpers}}

{{ptx}}

{{fragments}}

{{partial}}

// scores[64 x KEYS] = queries[64 x SIZE] * keys[KEYS x SIZE]', asynchronously
INLINE void multiply_keys(float *sums, const uint queries, const uint keys)
{
    const ulong left = matrix_descriptor(queries), right = matrix_descriptor(keys);
    begin_multiplies();
    #pragma unroll
    for (int i = 0; i < SIZE / 16; i++)
        asm volatile("//sm_90a {.reg .pred p; setp.ne.u32 p, {{score_accumulate}}, 0;"
                     " wgmma.mma_async.sync.aligned.m64n{{keys_at_once}}k16.f32.{{type}}.{{type}} {"
                     {{score_operands}}
                     "}, {{score_matrices}}, p, 1, 1, 0, 0;}"
                     : {{score_constraints}}
                     : "l"(left + i / 4 * (QUERY_BOX_BYTES / 16) + i % 4 * 2),
                       "l"(right + i / 4 * (BOX_BYTES / 16) + i % 4 * 2), "r"(i));
    close_multiplies();
}

// sums[64 x VALUE_SIZE] += weights[64 x KEYS] * values[KEYS x VALUE_SIZE], asynchronously
INLINE void multiply_values(float *sums, const uint4 *weights, const uint values)
{
    const ulong right = boxes_descriptor(values, BOX_BYTES);
    begin_multiplies();
    #pragma unroll
    for (int i = 0; i < KEYS / 16; i++)
        asm volatile("//sm_90a wgmma.mma_async.sync.aligned.m64n{{padded_value_size}}k16.f32.{{type}}.{{type}} {"
                     {{sum_operands}}
                     "}, {{sum_matrices}}, 1, 1, 1, 1;"
                     : {{sum_constraints}}
                     : "r"(weights[i].x), "r"(weights[i].y), "r"(weights[i].z), "r"(weights[i].w), "l"(right + 128 * i));
    close_multiplies();
}

// Keeps the compiler from moving work on these registers past this point, either way.
#define PIN(array, count) \
    _Pragma("unroll") for (int i = 0; i < count; i++) asm volatile("" : "+f"(array[i]) :: "memory");

// As `pack_weights` for a block, and done before any product starts.
INLINE void pack_block(uint4 *weights, const float *scores)
{
    #pragma unroll
    for (int i = 0; i < KEYS / 16; i++) {
        const uint4 packed = pack_weights(scores + 8 * i);
        uint a = packed.x, b = packed.y, c = packed.z, d = packed.w;
        asm volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d) :: "memory");
        weights[i] = (uint4)(a, b, c, d);
    }
}

INLINE void await_turn(const uint group)
{
    if (TURNS) asm volatile("bar.sync %0, 256;" :: "r"(1 + group) : "memory");
}

INLINE void pass_turn(const uint group)
{
    if (TURNS) asm volatile("bar.arrive %0, 256;" :: "r"(group == GROUPS - 1 ? 1 : 2 + group) : "memory");
}

// The first lane's x. The compiler then knows that all lanes agree, and keeps it in a uniform register.
INLINE int uniform(const int x)
{
    int first;
    asm volatile("shfl.sync.idx.b32 %0, %1, 0, 31, -1;" : "=r"(first) : "r"(x));
    return first;
}

// Stages that are used in rotation. The `empty` barrier of each follows its `full` one.
typedef struct { uint data, bytes, barriers, stages, stage, phase; } ring;

INLINE uint stage_of(const ring *r) { return r->data + r->stage * r->bytes; }
INLINE uint full_of(const ring *r) { return r->barriers + 16 * r->stage; }
INLINE void await_full(const ring *r) { barrier_await(full_of(r), r->phase); }
INLINE void await_empty(const ring *r) { barrier_await(full_of(r) + 8, r->phase ^ 1); }

INLINE void advance(ring *r)
{
    if (++r->stage == r->stages) r->stage = 0, r->phase ^= 1;
}

INLINE void release(ring *r)
{
    if (get_local_id(0) % 32 == 0) barrier_arrive(full_of(r) + 8);
    advance(r);
}

// Starts loading `boxes` boxes that lie side by side into the next stage, which must be empty.
INLINE void load_stage(ring *r, global const uint *map, const int3 at, const int boxes)
{
    barrier_expect(full_of(r), r->bytes);
    #pragma unroll
    for (int i = 0; i < boxes; i++)
        load_box(stage_of(r) + i * (r->bytes / boxes), map, at + (int3)(64 * i, 0, 0), full_of(r));
    advance(r);
}

// What the loader tells the others, along with the queries. No `steps` means that no job is left.
typedef struct { int batch, part, query, end, steps, length, ahead; } job;

kernel __attribute__((reqd_work_group_size({{work_group_size}}, 1, 1)))
void attention_hopper(
    {{parameters}})
{
    local uchar storage[QUERY_STAGES * QUERY_BYTES + STAGES * (KEY_BYTES + VALUE_BYTES) + STORE_BYTES
                        + 16 * (QUERY_STAGES + 2 * STAGES) + 1024];
    local volatile job posted[QUERY_STAGES];
    const uint start = ((uint)(size_t)storage + 1023) & ~1023u;  // the swizzle repeats every 1024 bytes
    const uint slots = start + QUERY_STAGES * QUERY_BYTES + STAGES * (KEY_BYTES + VALUE_BYTES);
    const uint barriers = slots + STORE_BYTES;
    ring query_ring = {start, QUERY_BYTES, barriers, QUERY_STAGES, 0, 0};
    ring key_ring = {start + QUERY_STAGES * QUERY_BYTES, KEY_BYTES, barriers + 16 * QUERY_STAGES, STAGES, 0, 0};
    ring value_ring = {key_ring.data + STAGES * KEY_BYTES, VALUE_BYTES, key_ring.barriers + 16 * STAGES, STAGES, 0, 0};
    global const uint *query_map = maps, *key_map = maps + 32, *value_map = maps + 64, *out_map = maps + 96;
    const int item = get_local_id(0), lane = item & 31, warp = uniform(item >> 5), group = warp >> 2;

    if (item < QUERY_STAGES + 2 * STAGES) {
        barrier_init(barriers + 16 * item, 1);
        barrier_init(barriers + 16 * item + 8, 4 * GROUPS);
        publish_local_writes();
    }
    if (item == CONSUMERS) acquire_map(query_map), acquire_map(key_map), acquire_map(value_map);
    barrier(CLK_LOCAL_MEM_FENCE);

    if (group == GROUPS) {
        if (GROUPS > 1) give_registers(GROUPS == 2 ? 40 : 32);
        if (item != CONSUMERS) return;
        const uint pieces = (queries - 1) / (64 * GROUPS) + 1;
        {{may_skip}}
        for (uint number = get_group_id(0); number < jobs;) {
            const uint part = SPLIT ? number % parts : 0, whole = SPLIT ? number / parts : number;
            const uint first_head = whole / (band * pieces) * band, place = whole - first_head * pieces;
            const uint height = min((uint)band, heads - first_head);
            const int batch = first_head + place % height, query = (pieces - 1 - place / height) * (64 * GROUPS);
            {{batch_coordinates}}
            {{clear_fault}}
            {{length}}
            {{report_fault}}
            int end = CAUSAL && may_skip ? clamp(min(query + 64 * GROUPS, queries) + ahead, 0, length) : length;
            int steps = (end + KEYS - 1) / KEYS;
            if (SPLIT) {
                const int each = (steps + parts - 1) / parts;
                end -= part * each * KEYS;
                steps = min(each, steps - (int)part * each);
            }
            if (steps <= 0) steps = 1, end = 0;

            await_empty(&query_ring);
            local volatile job *next = posted + query_ring.stage;
            next->batch = batch, next->part = part, next->query = query, next->end = end, next->steps = steps;
            next->length = length, next->ahead = ahead;
            load_stage(&query_ring, query_map, {{query_box}}, KEY_BOXES);
            // Keys are needed a step before their values.
            for (int step = 0; step <= steps; step++) {
                if (step < steps) {
                    const int key = end - (step + 1) * KEYS;
                    await_empty(&key_ring);
                    load_stage(&key_ring, key_map, {{key_box}}, KEY_BOXES);
                } else {
#if DRAWS
                    // There is one draw for each job, so the last leaves the counter at 0.
                    asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], %2;"
                                 : "=r"(number) : "l"(counters), "r"(jobs - 1) : "memory");
#endif
                }
                if (step > 0) {
                    const int key = end - step * KEYS;
                    await_empty(&value_ring);
                    load_stage(&value_ring, value_map, {{value_box}}, VALUE_BOXES);
                }
            }
            number += get_num_groups(0);
        }
        await_empty(&query_ring);
        posted[query_ring.stage].steps = 0;
        barrier_arrive(full_of(&query_ring));
    } else {
        if (GROUPS > 1) take_registers(GROUPS == 2 ? 232 : 160);
        if (STORE_SLOTS && lane == 0) acquire_map(out_map);
        if (group == GROUPS - 1) pass_turn(group);
        float scores[KEYS / 2] = {0};
        uint stores = 0;

        for (;;) {
            await_full(&query_ring);
            local volatile job *own = posted + query_ring.stage;
            const int steps = uniform(own->steps);
            if (steps == 0) break;
            const int batch = own->batch, part = own->part, first_query = uniform(own->query) + 16 * warp;
            const int length = uniform(own->length), ahead = uniform(own->ahead);
            const int all_see = CAUSAL ? first_query + ahead + 1 : length;
            const uint asked = stage_of(&query_ring) + group * 8192;
            int first = uniform(own->end) - KEYS;
            float sums[VALUE_SIZE / 2] = {0}, top[2] = {-INFINITY, -INFINITY}, total[2] = {0, 0}, sees[2] = {0, 0};
            uint4 weights[KEYS / 16];

            await_full(&key_ring);
            multiply_keys(scores, asked, stage_of(&key_ring));
            {{batch_coordinates}}
            await_multiplies_but(0);
            PIN(scores, KEYS / 2)
            release(&key_ring);
            if (steps == 1) release(&query_ring);
            {
                const bool is_edge = first < 0 || first + KEYS > all_see;
                {{weigh}}
            }
            pack_block(weights, scores);
            PIN(sums, VALUE_SIZE / 2)

            for (int step = 1; step < steps; step++) {
                first -= KEYS;
                if (step == 1) await_full(&key_ring);
                await_full(&value_ring);
                await_turn(group);
                multiply_keys(scores, asked, stage_of(&key_ring));
                multiply_values(sums, weights, stage_of(&value_ring));
                pass_turn(group);
                await_multiplies_but(1);
                PIN(scores, KEYS / 2)
                release(&key_ring);
                if (step == steps - 1) release(&query_ring);

                const bool is_edge = first < 0 || first + KEYS > all_see;
                {{weigh}}
                PIN(scores, KEYS / 2)
                // This branch also keeps the assembler from moving the next wait ahead of the weighing.
                if (step < steps - 1) await_full(&key_ring);
                await_multiplies_but(0);
                PIN(sums, VALUE_SIZE / 2)
                release(&value_ring);
                pack_block(weights, scores);
                if (grew) {
                    #pragma unroll
                    for (int i = 0; i < VALUE_SIZE / 2; i++) sums[i] *= shrink[i / 2 % 2];
                }
                PIN(sums, VALUE_SIZE / 2)
            }

            await_full(&value_ring);
            multiply_values(sums, weights, stage_of(&value_ring));
            float factor[2];
            #pragma unroll
            for (int h = 0; h < 2; h++) {
                total[h] = row_sum(total[h]);
                if (RULE == ZERO_IF_MASKED) sees[h] = row_sum(sees[h]);
                factor[h] = FACTOR(total[h], sees[h]);
            }
            await_multiplies_but(0);
            PIN(sums, VALUE_SIZE / 2)
            release(&value_ring);

#if SPLIT
            #pragma unroll
            for (int h = 0; h < 2; h++) {
                ROW(h)
                if (query >= queries) continue;
                global float4 *row = PARTIAL((long)batch * queries + query, part);
                if (lane % 4 == 0) row[CHUNKS] = (float4)(top[h] * UNIT, total[h], sees[h], 0);
                #pragma unroll
                for (int i = 0; i < VALUE_SIZE / 8; i++)
                    if (4 * i + lane % 4 < 2 * CHUNKS)
                        ((global float2 *)row)[4 * i + lane % 4] = (float2)(sums[4 * i + 2 * h], sums[4 * i + 2 * h + 1]);
            }
#elif STORE_SLOTS
            #pragma unroll
            for (int box = 0; box < VALUE_BOXES; box++) {
                const uint slot = slots + (warp * STORE_SLOTS + stores++ % STORE_SLOTS) * SLOT_BYTES;
                if (lane == 0) await_stores(STORE_SLOTS - 1);
                sync_warp();
                #pragma unroll
                for (int i = 0; i < 4; i++) {
                    if (64 * box + 16 * i >= VALUE_SIZE) break;
                    const float *eight = sums + 32 * box + 8 * i;
                    uint pairs[4];
                    #pragma unroll
                    for (int j = 0; j < 4; j++)
                        pairs[j] = pack_pair(eight[2 * j] * factor[j % 2], eight[2 * j + 1] * factor[j % 2]);
                    store_fragments(slot + lane % 16 * 128 + ((2 * i + lane / 16) ^ lane % 8) * 16, pairs);
                }
                publish_local_writes();
                sync_warp();
                const int depth = 64 * box;
                if (lane == 0) store_box(out_map, {{out_box}}, slot);
            }
#else
            #pragma unroll
            for (int i = 0; i < VALUE_SIZE / 4; i++) {
                ROW(i % 2)
                const int depth = i / 2 * 8 + lane % 4 * 2;
                const float2 value = (float2)(sums[2 * i], sums[2 * i + 1]) * factor[i % 2];
                {{store}}
            }
#endif
        }
        if (STORE_SLOTS && lane == 0) await_stores(0);
    }
}
