// 16-bit GEMM on NVIDIA tensor cores through mma.sync, for sm_75 and later. Sums are floats.
// Codes of 8 bits come in pairs, which k counts, and their sums are ints.
//
// A work-group computes BLOCK_M x BLOCK_N, and each of its warps M0 x N0 of that. STAGES steps of k are
// in flight in local memory, each a block of either matrix in the orientation that it has in memory:
//
//     dense along k:        BLOCK_M or BLOCK_N lines of   [ BLOCK_K elements      | 16 spare bytes ]
//     dense along m or n:   BLOCK_K lines of              [ BLOCK_M or _N elements | 16 spare bytes ]
//
// The spare bytes put the 8 lines that ldmatrix reads in different banks. It also transposes.
// Lines are dense in memory. part_depth is a multiple of BLOCK_K.

#define BLOCK_M {{block_m}}
#define BLOCK_N {{block_n}}
#define BLOCK_K {{block_k}}
#define M0 {{m0}}
#define N0 {{n0}}
#define STAGES {{stages}}
#define LEFT_ALONG_K {{left_along_k}}
#define RIGHT_ALONG_K {{right_along_k}}
#define AMPERE {{ampere}}  // has cp.async, and multiplies 16 of k at once
#define SINGLY {{singly}}  // rows of the result are too unaligned to be stored in pairs

#define ITEMS (BLOCK_M / M0 * (BLOCK_N / N0) * 32)
#define BAND 8  // block rows walked together, so that the right matrix stays in L2
#define LINE(block, along_k) (along_k ? BLOCK_K : block)
#define PITCH(block, along_k) (LINE(block, along_k) * 2 + 16)
#define BYTES(block, along_k) (PITCH(block, along_k) * (along_k ? block : BLOCK_K))
#define LEFT_BYTES BYTES(BLOCK_M, LEFT_ALONG_K)
#define STAGE_BYTES (LEFT_BYTES + BYTES(BLOCK_N, RIGHT_ALONG_K))

{{helpers}}

{{ptx}}

// Waits for the oldest step in flight.
INLINE void await_step(void)
{
#if AMPERE
    asm volatile("cp.async.wait_group %0;" :: "n"(STAGES - 2) : "memory");
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void commit_step(void)
{
#if AMPERE
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
void gemm_mma(
    {{parameters}})
{
    local union {
        uint4 stages[STAGES * STAGE_BYTES / 16];
        {{sum}} rows[SINGLY ? ITEMS / 32 : 1][8][N0 + 8];
    } storage;

    const uint item = get_local_id(0), lane = item % 32;
    const uint warp_row = item / 32 / (BLOCK_N / N0) * M0, warp_column = item / 32 % (BLOCK_N / N0) * N0;

    const uint blocks_m = (m - 1) / BLOCK_M + 1, blocks_n = (n - 1) / BLOCK_N + 1;
    const uint group = get_group_id(0), block = group % (blocks_m * blocks_n);
    const uint band = block / (BAND * blocks_n) * BAND, height = min((uint)BAND, blocks_m - band);
    const int first_row = (band + (block - band * blocks_n) % height) * BLOCK_M;
    const int first_column = (block - band * blocks_n) / height * BLOCK_N;
    const int part = group / (blocks_m * blocks_n) % parts, batch = group / (blocks_m * blocks_n) / parts;
    const int first_depth = part * part_depth, steps = (min(part_depth, k - first_depth) - 1) / BLOCK_K + 1;
    {{batch_coordinates}}

    {{sum}} sums[M0 / 16][N0 / 8][4];
    #pragma unroll
    for (int i = 0; i < M0 * N0 / 32; i++) sums[i / (N0 / 2)][i / 4 % (N0 / 8)][i % 4] = 0;

    // Round `step` starts fetching that step, and multiplies the one STAGES - 1 before.
    for (uint step = 0; step < steps + STAGES - 1; step++) {
        if (step >= STAGES - 1) await_step();

        if (step < steps) {
            local uchar *stage = (local uchar *)storage.stages + step % STAGES * STAGE_BYTES;
            #pragma unroll
            for (uint chunk = 0; chunk < BLOCK_M * BLOCK_K / 8; chunk += ITEMS) {
                const uint line = (chunk + item) / (LINE(BLOCK_M, LEFT_ALONG_K) / 8);
                const uint place = (chunk + item) % (LINE(BLOCK_M, LEFT_ALONG_K) / 8) * 8;
                const int row = first_row + (LEFT_ALONG_K ? line : place);
                const int depth = first_depth + step * BLOCK_K + (LEFT_ALONG_K ? place : line);
                local uchar *target = stage + line * PITCH(BLOCK_M, LEFT_ALONG_K) + place * 2;
                {{load_left}}
            }
            #pragma unroll
            for (uint chunk = 0; chunk < BLOCK_N * BLOCK_K / 8; chunk += ITEMS) {
                const uint line = (chunk + item) / (LINE(BLOCK_N, RIGHT_ALONG_K) / 8);
                const uint place = (chunk + item) % (LINE(BLOCK_N, RIGHT_ALONG_K) / 8) * 8;
                const int column = first_column + (RIGHT_ALONG_K ? line : place);
                const int depth = first_depth + step * BLOCK_K + (RIGHT_ALONG_K ? place : line);
                local uchar *target = stage + LEFT_BYTES + line * PITCH(BLOCK_N, RIGHT_ALONG_K) + place * 2;
                {{load_right}}
            }
        }
        commit_step();
        if (step < STAGES - 1) continue;

        local const uchar *stage = (local uchar *)storage.stages + (step + 1) % STAGES * STAGE_BYTES;
        #pragma unroll
        for (int d = 0; d < BLOCK_K; d += 16) {
            uint4 lefts[M0 / 16];
            #pragma unroll
            for (int i = 0; i < M0 / 16; i++)
                lefts[i] = load_fragments(stage, warp_row + 16 * i, d, PITCH(BLOCK_M, LEFT_ALONG_K), LEFT_ALONG_K);
            #pragma unroll
            for (int j = 0; j < N0 / 16; j++) {
                const uint4 right = load_fragments(stage + LEFT_BYTES, warp_column + 16 * j, d,
                                                   PITCH(BLOCK_N, RIGHT_ALONG_K), RIGHT_ALONG_K);
                #pragma unroll
                for (int i = 0; i < M0 / 16; i++) {
                    multiply(sums[i][2 * j], lefts[i], right.xz);
                    multiply(sums[i][2 * j + 1], lefts[i], right.yw);
                }
            }
        }
    }

    {{clear_fault}}
    // Of each 16 x 8 tile, a lane holds a pair of columns in two rows that are 8 apart.
    #pragma unroll
    for (int i = 0; i < M0 / 8; i++) {
        const int top = first_row + warp_row + 8 * i, side = first_column + warp_column;
        if (SINGLY) barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll
        for (int j = 0; j < N0 / 8; j++) {
            const {{sum}}2 value = ({{sum}}2)(sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]);
#if SINGLY
            *(local {{sum}}2 *)&storage.rows[item / 32][lane / 4][8 * j + lane % 4 * 2] = value;
#else
            const int row = top + lane / 4, column = side + 8 * j + lane % 4 * 2;
            {{epilogue}}
#endif
        }
#if SINGLY
        // Dealt out again along the rows, so that a warp's store touches few sectors of memory.
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll
        for (uint j = 0; j < 8 * N0; j += 32) {
            const uint down = (j + lane) / N0, across = (j + lane) % N0;
            const int row = top + down, column = side + across;
            const {{sum}} value = storage.rows[item / 32][down][across];
            {{epilogue}}
        }
#endif
    }
    {{report_fault}}
}
