// Portable GEMM for GPUs. A work-group computes BLOCK_M x BLOCK_N, and a work item M0 x N0 of that.
//
// Each step brings BLOCK_K of k into local memory, as floats, with k as the slow axis of both matrices.
// Codes of 8 bits come as ints of four, and k counts those.
// There are two stages: while one is multiplied, the next step waits in registers to fill the other.
// The last step of k goes first, as it alone may be short. The others clamp their coordinates and check nothing.
//
//                      BLOCK_N
//            +---------------------------+     A work item's sums are 4 x 4 squares spread evenly
//            | [4x4]        [4x4]        |     over the block, so that neighbouring items read
//    BLOCK_M |                           |     neighbouring float4s of local memory, and write
//            | [4x4]        [4x4]        |     neighbouring ones of the result.
//            +---------------------------+
//
// LEFT_ALONG_K, RIGHT_ALONG_K   the matrix is dense along k, so is transposed on its way in
// LEFT_LAST, RIGHT_LAST         where coordinates are clamped; INT_MAX if a float4 may straddle the edge, so loads check
// parts, part_depth             k is shared among `parts` work-groups; part_depth is a multiple of BLOCK_K

#define BLOCK_M {{block_m}}
#define BLOCK_N {{block_n}}
#define BLOCK_K {{block_k}}
#define M0 {{m0}}
#define N0 {{n0}}
#define LEFT_ALONG_K {{left_along_k}}
#define RIGHT_ALONG_K {{right_along_k}}
#define LEFT_LAST {{left_last}}
#define RIGHT_LAST {{right_last}}

#define ITEMS_M (BLOCK_M / M0)
#define ITEMS_N (BLOCK_N / N0)
#define ITEMS (ITEMS_M * ITEMS_N)
#define PATCH_M (ITEMS_M % 4 ? 1 : 4)  // 32 items that run together cover 4 x 8, not one long row
#define PATCH_N (ITEMS_N % 8 ? ITEMS_N : 8)
#define BAND 8  // block rows walked together, so that the right matrix stays in cache
#define PITCH(block) (block / 4 + 1)  // in float4s; the spare one spreads a column over the banks
#define QUADS(block) (block * BLOCK_K / 4)
#define FETCHES(block) ((QUADS(block) + ITEMS - 1) / ITEMS)
#define EACH_QUAD(block)                                       \
    _Pragma("unroll") for (int i = 0; i < FETCHES(block); i++) \
        if (QUADS(block) % ITEMS == 0 || item + i * ITEMS < QUADS(block))

{{helpers}}

// The place of the float4 number `quad` of a step: x along m or n, y along k.
INLINE int2 place(const uint quad, const uint block, const bool along_k)
{
    return along_k ? (int2)(quad / (BLOCK_K / 4), quad % (BLOCK_K / 4) * 4)
                   : (int2)(quad % (block / 4) * 4, quad / (block / 4));
}

INLINE void put(local {{sum}}4 *stage, const uint quad, const {{sum}}4 value, const uint block, const bool along_k)
{
    const int2 at = place(quad, block, along_k);
    if (along_k) {
        local {{sum}} *top = (local {{sum}} *)(stage + at.y * PITCH(block)) + at.x;
        top[0] = value.s0;
        top[4 * PITCH(block)] = value.s1;
        top[8 * PITCH(block)] = value.s2;
        top[12 * PITCH(block)] = value.s3;
    } else {
        stage[at.y * PITCH(block) + at.x / 4] = value;
    }
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
void gemm_tiled(
    {{parameters}})
{
    local {{sum}}4 left_stages[2][BLOCK_K * PITCH(BLOCK_M)];
    local {{sum}}4 right_stages[2][BLOCK_K * PITCH(BLOCK_N)];

    const uint item = get_local_id(0), patch = item / (PATCH_M * PATCH_N);
    const uint item_m = patch / (ITEMS_N / PATCH_N) * PATCH_M + item / PATCH_N % PATCH_M;
    const uint item_n = patch % (ITEMS_N / PATCH_N) * PATCH_N + item % PATCH_N;

    const uint blocks_m = (m - 1) / BLOCK_M + 1, blocks_n = (n - 1) / BLOCK_N + 1;
    const uint group = get_group_id(0), block = group % (blocks_m * blocks_n);
    const uint band = block / (BAND * blocks_n) * BAND, height = min((uint)BAND, blocks_m - band);
    const int first_row = (band + (block - band * blocks_n) % height) * BLOCK_M;
    const int first_column = (block - band * blocks_n) / height * BLOCK_N;
    const int part = group / (blocks_m * blocks_n) % parts, batch = group / (blocks_m * blocks_n) / parts;
    const int first_depth = part * part_depth, steps = (min(part_depth, k - first_depth) - 1) / BLOCK_K + 1;
    {{batch_coordinates}}

    {{sum}}4 sums[M0][N0 / 4];
    #pragma unroll
    for (int i = 0; i < M0 * N0 / 4; i++) sums[i % M0][i / M0] = 0;

    {{sum}}4 next_left[FETCHES(BLOCK_M)], next_right[FETCHES(BLOCK_N)];
    EACH_QUAD(BLOCK_M) {
        const int2 at = place(item + i * ITEMS, BLOCK_M, LEFT_ALONG_K);
        const int row = first_row + at.x, depth = first_depth + (steps - 1) * BLOCK_K + at.y;
        {{load_left}}
        next_left[i] = left;
    }
    EACH_QUAD(BLOCK_N) {
        const int2 at = place(item + i * ITEMS, BLOCK_N, RIGHT_ALONG_K);
        const int column = first_column + at.x, depth = first_depth + (steps - 1) * BLOCK_K + at.y;
        {{load_right}}
        next_right[i] = right;
    }

    #pragma nounroll
    for (int step = 0; step < steps; step++) {
        EACH_QUAD(BLOCK_M) put(left_stages[step & 1], item + i * ITEMS, next_left[i], BLOCK_M, LEFT_ALONG_K);
        EACH_QUAD(BLOCK_N) put(right_stages[step & 1], item + i * ITEMS, next_right[i], BLOCK_N, RIGHT_ALONG_K);
        if (step + 1 < steps) {
            EACH_QUAD(BLOCK_M) {
                const int2 at = place(item + i * ITEMS, BLOCK_M, LEFT_ALONG_K);
                const int row = min(first_row + at.x, LEFT_LAST), depth = first_depth + step * BLOCK_K + at.y;
                {{load_left_inside}}
                next_left[i] = left;
            }
            EACH_QUAD(BLOCK_N) {
                const int2 at = place(item + i * ITEMS, BLOCK_N, RIGHT_ALONG_K);
                const int column = min(first_column + at.x, RIGHT_LAST), depth = first_depth + step * BLOCK_K + at.y;
                {{load_right_inside}}
                next_right[i] = right;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);  // after the loads, or compilers move those down to where they are used

        local const {{sum}}4 *lefts = left_stages[step & 1] + item_m, *rights = right_stages[step & 1] + item_n;
        #pragma unroll
        for (int d = 0; d < BLOCK_K; d++) {
            {{sum}}4 right[N0 / 4];
            #pragma unroll
            for (int j = 0; j < N0 / 4; j++) right[j] = rights[d * PITCH(BLOCK_N) + j * ITEMS_N];
            #pragma unroll
            for (int i = 0; i < M0; i += 4) {
                const {{sum}}4 left = lefts[d * PITCH(BLOCK_M) + i / 4 * ITEMS_M];
                #pragma unroll
                for (int j = 0; j < N0 / 4; j++) {
                    MULTIPLY_ADD(sums[i + 0][j], left.s0, right[j]);
                    MULTIPLY_ADD(sums[i + 1][j], left.s1, right[j]);
                    MULTIPLY_ADD(sums[i + 2][j], left.s2, right[j]);
                    MULTIPLY_ADD(sums[i + 3][j], left.s3, right[j]);
                }
            }
        }
    }

    {{clear_fault}}
    #pragma unroll
    for (int i = 0; i < M0; i++) {
        #pragma unroll
        for (int j = 0; j < N0 / 4; j++) {
            const int row = first_row + (i / 4 * ITEMS_M + item_m) * 4 + i % 4;
            const int column = first_column + (j * ITEMS_N + item_n) * 4;
            const {{sum}}4 value = sums[i][j];
            {{epilogue}}
        }
    }
    {{report_fault}}
}
