// Portable GEMM for GPUs when the left matrix has up to 16 rows. Reading the right matrix is then all
// the cost, so each element goes straight from global memory to the one work item that needs it.
//
//              LANES x N0 columns
//            +------+------+------+      A work item reads K0 x N0 of the right matrix at a time and
//    slice 0 | K0xN0|      |      |      keeps M0 x N0 sums. SLICES items take turns along k, and add
//    slice 1 |      |      |      |      their sums through local memory at the end, ROUND_ROWS rows
//    slice 0 :      :      :      :      at a time.
//
// RIGHT_ALONG_K       the right matrix is dense along k, so neighbouring items are slices, not lanes
// RIGHT_WIDTH         otherwise, the columns of one load: N0 if that divides n, else 1
// parts, part_depth   k is shared among `parts` work-groups; part_depth is a multiple of SLICES x K0

#define M0 {{m0}}
#define N0 {{n0}}
#define K0 {{k0}}
#define LANES {{lanes}}
#define SLICES {{slices}}
#define ROUND_ROWS {{round_rows}}
#define RIGHT_ALONG_K {{right_along_k}}
#define RIGHT_WIDTH {{right_width}}
#define FAN (SLICES > 16 ? 8 : SLICES)  // many slices are first added down to this few

typedef union { {{k0_floats}} all; float at[K0]; } along_k;
typedef union { {{n0_floats}} all; float at[N0]; } along_n;

{{helpers}}

kernel __attribute__((reqd_work_group_size(LANES * SLICES, 1, 1)))
void gemm_skinny(
    {{parameters}})
{
    local {{n0_floats}} shares[SLICES][ROUND_ROWS * LANES];

    const uint item = get_local_id(0);
    const uint lane = RIGHT_ALONG_K ? item / SLICES : item % LANES;
    const uint slice = RIGHT_ALONG_K ? item % SLICES : item / LANES;

    const uint blocks_m = (m - 1) / M0 + 1, blocks_n = (n - 1) / (LANES * N0) + 1, group = get_group_id(0);
    const int first_row = group % blocks_m * M0, first_column = group / blocks_m % blocks_n * (LANES * N0);
    const int part = group / (blocks_m * blocks_n) % parts, batch = group / (blocks_m * blocks_n) / parts;
    const int first_depth = part * part_depth, end_depth = first_depth + min(part_depth, k - first_depth);
    {{batch_coordinates}}

    {{n0_floats}} sums[M0];
    #pragma unroll
    for (int i = 0; i < M0; i++) sums[i] = 0;

    // Whole steps go by clamped coordinates: with no branch between them, the loads overlap.
    const int own_column = first_column + lane * N0;
    int top = first_depth + slice * K0;
    #pragma unroll {{unroll}}
    for (; top <= end_depth - K0; top += SLICES * K0) {
        along_n block[K0];
#if RIGHT_ALONG_K
        #pragma unroll
        for (int j = 0; j < N0; j++) {
            const int depth = top, column = min(own_column + j, n - 1);
            {{load_right_inside}}
            const along_k line = {right};
            #pragma unroll
            for (int d = 0; d < K0; d++) block[d].at[j] = line.at[d];
        }
#else
        #pragma unroll
        for (int d = 0; d < K0; d++) {
            #pragma unroll
            for (int j = 0; j < N0; j += RIGHT_WIDTH) {
                const int depth = top + d, column = min(own_column + j, n - RIGHT_WIDTH);
                {{load_right_inside}}
#if RIGHT_WIDTH == N0
                block[d].all = right;
#else
                block[d].at[j] = right;
#endif
            }
        }
#endif
        #pragma unroll
        for (int i = 0; i < M0; i++) {
            const int row = min(first_row + i, m - 1), depth = top;
            {{load_left_inside}}
            const along_k line = {left};
            #pragma unroll
            for (int d = 0; d < K0; d++) sums[i] += line.at[d] * block[d].all;
        }
    }
    // One slice has what is left of k, which is less than K0.
    for (int depth = top; depth < end_depth; depth++) {
        const int column = own_column;
        {{load_right}}
        #pragma unroll
        for (int i = 0; i < M0; i++) {
            const int row = first_row + i;
            {{load_left}}
            sums[i] += left * right;
        }
    }

    {{clear_fault}}
    #pragma unroll
    for (int done = 0; done < M0; done += ROUND_ROWS) {
        #pragma unroll
        for (int i = 0; i < ROUND_ROWS; i++) shares[slice][i * LANES + lane] = sums[done + i];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (SLICES > FAN) {
            for (int i = 0; i < ROUND_ROWS && slice < FAN; i++) {
                {{n0_floats}} value = 0;
                #pragma unroll 8
                for (int each = slice; each < SLICES; each += FAN) value += shares[each][i * LANES + lane];
                shares[slice][i * LANES + lane] = value;
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        for (uint place = item; place < ROUND_ROWS * LANES; place += LANES * SLICES) {
            const int row = first_row + done + place / LANES, column = first_column + place % LANES * N0;
            {{n0_floats}} value = 0;
            for (int each = 0; each < FAN; each++) value += shares[each][place];
            {{epilogue}}
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    {{report_fault}}
}
