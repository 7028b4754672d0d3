// GEMM on Hopper's tensor cores, with float sums. The copy engine (TMA) moves all the data.
// Codes of 8 bits come in pairs, which k counts, and their sums are ints.
//
//     global --TMA--> STAGES x [ left boxes | right boxes ] --wgmma--> registers
//                                                                          | epilogue
//     global <--TMA-- STORE_SLOTS x [ 16 x 64 ] for each warp <--stmatrix--+
//
// A work-group stays on its multiprocessor and takes one BLOCK_M x BLOCK_N block after another. It has
// a warpgroup (128 items) for each 64 rows, and one more warp, whose first lane starts the loads. A stage
// holds 64 of k as 64 x 64 boxes, each in the orientation that it has in memory. Its `full` barrier
// opens when the boxes have landed, and its `empty` barrier when every warpgroup has used them.
// Work-groups cannot share loads: NVIDIA's OpenCL launches clusters of one, whatever the PTX asks for.
//
// PLANES        1 for f16 and bf16. 3 for f32: high + middle / 2^8 + low / 2^16, each a matrix of bf16
// GATHER        a convolution: the loading warp is a whole warpgroup, which gathers the left boxes itself
// STORE_SLOTS   0 if the copy engine cannot write the result; then each work item stores its own
// SINGLY        then, if rows are too unaligned for pairs, elements are dealt out again through one slot
// part_depth    a multiple of 64; k is shared among `parts` blocks

#define BLOCK_M {{block_m}}
#define BLOCK_N {{block_n}}
#define STAGES {{stages}}
#define STORE_SLOTS {{store_slots}}
#define SINGLY {{singly}}
#define PLANES {{planes}}
#define GATHER {{gather}}
#define LEFT_ALONG_K {{left_along_k}}
#define RIGHT_ALONG_K {{right_along_k}}

#define CONSUMERS (BLOCK_M * 2)
#define LOADERS (GATHER ? 128 : 1)
#define BAND 16  // rows of blocks walked together, so that both matrices stay in L2
#define BOX_BYTES 8192
#define SLOT_BYTES 2048
#define LEFT_BYTES (BLOCK_M / 64 * BOX_BYTES)
#define PLANE_BYTES (LEFT_BYTES + BLOCK_N / 64 * BOX_BYTES)
#define STAGE_BYTES (PLANES * PLANE_BYTES)
#define STORE_BYTES (CONSUMERS / 32 * (STORE_SLOTS + SINGLY) * SLOT_BYTES)

{{helpers}}

{{ptx}}

// sums[64 x BLOCK_N] = left[64 x 16] * right[16 x BLOCK_N] + (accumulate ? sums : 0), asynchronously
INLINE void multiply({{sum}} *sums, const ulong left, const ulong right, const uint accumulate)
{
    asm volatile("//sm_90a {.reg .pred p; setp.ne.u32 p, {{sum_accumulate}}, 0;"
                 " wgmma.mma_async.sync.aligned.m64n{{block_n}}{{instruction}} {"
                 {{sum_operands}}
                 "}, {{sum_matrices}}, p{{modifiers}};}"
                 : {{sum_constraints}}
                 : "l"(left), "l"(right), "r"(accumulate));
}

INLINE void await_multiplies({{sum}} *sums)
{
    asm volatile("//sm_90a wgmma.wait_group.sync.aligned 0;"
                 : {{sum_constraints}}
                 :: "memory");
}

// sums = (accumulate ? sums : 0) + one plane of a stage's left boxes times one of its right boxes
INLINE void multiply_step({{sum}} *sums, const ulong left, const int left_plane, const ulong right,
                          const int right_plane, const uint accumulate)
{
    // 16 of k are 32 bytes of a line, or 16 lines of 128 bytes. Descriptors count in 16 bytes.
    #pragma unroll
    for (int i = 0; i < 4; i++)
        multiply(sums, left + left_plane * (PLANE_BYTES / 16) + i * (LEFT_ALONG_K ? 2 : 128),
                 right + right_plane * (PLANE_BYTES / 16) + i * (RIGHT_ALONG_K ? 2 : 128), accumulate | i);
}

#if PLANES > 1
// The six products of planes that matter to f32, the smallest first. The tensor cores cut their sums
// short rather than round them, so only one step is summed there; the caller adds the steps up.
INLINE void multiply_planes(float *sums, const ulong left, const ulong right)
{
    #pragma unroll
    for (int order = 2; order >= 0; order--) {
        asm volatile(""
                     : {{sum_constraints}}
                     :: "memory");  // keeps the scaling below ahead of the fence
        begin_multiplies();
        #pragma unroll
        for (int plane = 0; plane <= order; plane++)
            multiply_step(sums, left, plane, right, order - plane, order < 2 || plane > 0);
        commit_multiplies();
        await_multiplies(sums);
        // An infinity times a plane that happens to be 0 is no NaN of the true product.
        #pragma unroll
        for (int i = 0; i < BLOCK_N / 2; i++)
            if (order) sums[i] = order == 1 && !(fabs(sums[i]) < INFINITY) ? 0 : sums[i] * 0x1p-8f;
    }
}
#endif

#if STORE_SLOTS
INLINE uint pack_pair(const float2 value)
{
    uint pair;
    asm("cvt.rn.{{type}}x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(value.y), "f"(value.x));
    return pair;
}
#endif

// Tells the loaders that this warpgroup has finished with a stage.
INLINE void release(const uint empty)
{
    if (get_local_id(0) % 128 == 0) barrier_arrive(empty);
}

{{locate}}

kernel __attribute__((reqd_work_group_size(CONSUMERS + (GATHER ? 128 : 32), 1, 1)))
void gemm_hopper(
    {{parameters}})
{
    local uchar storage[STAGES * STAGE_BYTES + STORE_BYTES + 16 * STAGES + 1024];
    const uint stages = ((uint)(size_t)storage + 1023) & ~1023u;  // the swizzle repeats every 1024 bytes
    const uint slots = stages + STAGES * STAGE_BYTES, full = slots + STORE_BYTES, empty = full + 8 * STAGES;
    global const uint *right_map = maps, *left_map = maps + 32, *out_map = maps + (GATHER ? 32 : 64);
    const uint item = get_local_id(0), lane = item % 32;

    if (item == 0) {
        for (int i = 0; i < STAGES; i++) {
            barrier_init(full + 8 * i, GATHER ? LOADERS + 1 : 1);
            barrier_init(empty + 8 * i, BLOCK_M / 64);
        }
        publish_local_writes();
    }
    if (item == CONSUMERS) {
        if (!GATHER) acquire_map(left_map);
        acquire_map(right_map);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    const uint jobs_m = (m - 1) / BLOCK_M + 1, jobs_n = (n - 1) / BLOCK_N + 1;
    const uint first_job = get_group_id(0), job_step = get_num_groups(0);
    uint stage = 0, phase = 0;

    if (item - CONSUMERS < LOADERS) {
        for (uint job = first_job; job < jobs; job += job_step) {
            const block at = locate(job, jobs_m, jobs_n, k, parts, part_depth);
            const int batch = at.batch;
            {{batch_coordinates}}
            for (int step = 0; step < at.steps; step++) {
                const uint boxes = stages + stage * STAGE_BYTES, filled = full + 8 * stage;
                const int depth = at.depth + 64 * step;
                barrier_await(empty + 8 * stage, phase ^ 1);
                if (++stage == STAGES) stage = 0, phase ^= 1;
#if GATHER
                #pragma unroll
                for (int i = 0; i < BLOCK_M / 16; i++) {
                    const uint line = item % 128 / 8 + 16 * i, chunk = item % 8;
                    const int row = at.row + line, depth = at.depth + 64 * step + 8 * chunk;
                    const uint target = boxes + line * 128 + (chunk ^ line % 8) * 16;
                    {{load_left}}
                }
                barrier_arrive_after_chunks(filled);
                if (item != CONSUMERS) continue;
                barrier_expect(filled, STAGE_BYTES - LEFT_BYTES);
#else
                barrier_expect(filled, STAGE_BYTES);
                #pragma unroll
                for (int i = 0; i < PLANES * BLOCK_M / 64; i++) {
                    const int plane = i % PLANES, row = at.row + 64 * (i / PLANES);
                    const uint target = boxes + plane * PLANE_BYTES + i / PLANES * BOX_BYTES;
                    {{load_left}}
                }
#endif
                #pragma unroll
                for (int i = 0; i < PLANES * BLOCK_N / 64; i++) {
                    const int plane = i % PLANES, column = at.column + 64 * (i / PLANES);
                    const uint target = boxes + plane * PLANE_BYTES + LEFT_BYTES + i / PLANES * BOX_BYTES;
                    load_box(target, right_map, {{right_box}}, filled);
                }
            }
        }
        if (GATHER) await_chunks();
    } else if (item < CONSUMERS) {
        {{sum}} sums[BLOCK_N / 2] = {0}, step_sums[BLOCK_N / 2] = {0};
        uint stores = 0;
        if (STORE_SLOTS && lane == 0) acquire_map(out_map);

        for (uint job = first_job; job < jobs; job += job_step) {
            const block at = locate(job, jobs_m, jobs_n, k, parts, part_depth);
            uint previous = 0;
            #pragma unroll
            for (int i = 0; i < BLOCK_N / 2 * (PLANES > 1); i++) sums[i] = 0;
            for (int step = 0; step < at.steps; step++) {
                const uint boxes = stages + stage * STAGE_BYTES;
                const ulong left = matrix_descriptor(boxes + item / 128 * BOX_BYTES);
                const ulong right = matrix_descriptor(boxes + LEFT_BYTES);
                barrier_await(full + 8 * stage, phase);
#if PLANES > 1
                multiply_planes(step_sums, left, right);
                release(empty + 8 * stage);
                #pragma unroll
                for (int i = 0; i < BLOCK_N / 2; i++) sums[i] += step_sums[i];
#else
                if (GATHER) publish_local_writes();
                begin_multiplies();
                multiply_step(sums, left, 0, right, 0, step);
                commit_multiplies();
                if (step) release(empty + 8 * previous);
                previous = stage;
#endif
                if (++stage == STAGES) stage = 0, phase ^= 1;
            }
            if (PLANES == 1) {
                await_multiplies(sums);
                release(empty + 8 * previous);
            }

            // A warp has 16 rows. Of every 8 columns, a lane holds a pair in two rows that are 8 apart.
            const int batch = at.batch, part = at.part, first_row = at.row + item / 32 * 16;
            {{batch_coordinates}}
            {{clear_fault}}
#if STORE_SLOTS
            #pragma unroll
            for (int box = 0; box < BLOCK_N / 64; box++) {
                const uint slot = slots + (item / 32 * STORE_SLOTS + stores++ % STORE_SLOTS) * SLOT_BYTES;
                uint pairs[16];
                #pragma unroll
                for (int i = 0; i < 16; i++) {
                    const int row = first_row + i % 2 * 8 + lane / 4;
                    const int column = at.column + box * 64 + i / 2 * 8 + lane % 4 * 2;
                    const float2 value = (float2)(sums[box * 32 + 2 * i], sums[box * 32 + 2 * i + 1]);
                    {{epilogue}}
                }
                if (lane == 0) await_stores(STORE_SLOTS - 1);
                sync_warp();
                #pragma unroll
                for (int i = 0; i < 4; i++)
                    store_fragments(slot + lane % 16 * 128 + ((2 * i + lane / 16) ^ lane % 8) * 16, pairs + 4 * i);
                publish_local_writes();
                sync_warp();
                const int row = first_row, column = at.column + box * 64;
                if (lane == 0) store_box(out_map, {{out_box}}, slot);
            }
#elif SINGLY
            // 8 rows by 64 columns at a time. The exclusive or keeps the rows in different banks.
            local {{sum}} *slot = (local {{sum}} *)(storage + (slots - (uint)(size_t)storage) + item / 32 * SLOT_BYTES);
            #pragma unroll
            for (int turn = 0; turn < BLOCK_N / 32; turn++) {
                sync_warp();
                #pragma unroll
                for (int i = 0; i < 8; i++) {
                    const int first = turn / 2 * 32 + 4 * i + turn % 2 * 2;
                    *(local {{sum}}2 *)(slot + lane / 4 * 64 + (i ^ lane / 4) * 8 + lane % 4 * 2) =
                        ({{sum}}2)(sums[first], sums[first + 1]);
                }
                sync_warp();
                #pragma unroll 4
                for (uint i = 0; i < 16; i++) {
                    const uint down = i / 2, across = i % 2 * 32 + lane;
                    const int row = first_row + turn % 2 * 8 + down, column = at.column + turn / 2 * 64 + across;
                    const {{sum}} value = slot[down * 64 + (across ^ down * 8)];
                    {{epilogue}}
                }
            }
#else
            #pragma unroll
            for (int i = 0; i < BLOCK_N / 4; i++) {
                const int row = first_row + i % 2 * 8 + lane / 4, column = at.column + i / 2 * 8 + lane % 4 * 2;
                const {{sum}}2 value = ({{sum}}2)(sums[2 * i], sums[2 * i + 1]);
                {{epilogue}}
            }
#endif
            {{report_fault}}
        }
        if (STORE_SLOTS && lane == 0) await_stores(0);
    }
}
