// GEMM without local memory, as suits Mali: a work item computes M0 x N0, and takes K0 of k per step.
//
// A step reads an M0 x K0 block of the left matrix and a K0 x N0 block of the right one, either in
// place or from a reshaped copy (see reshape.cl). A block is read as runs of neighbours in memory:
//
//                 plain                   transposed
//     left        M0 runs of K0           K0 runs of M0
//     right       K0 runs of N0           N0 runs of K0
//
// A work-group is a patch of PATCH_M x PATCH_N items, which share blocks through the cache.
// Codes of 8 bits come as ints of four, and k and K0 count those.
// A very long k is cut into `parts` of part_depth, which is a multiple of K0.

#define M0 {{m0}}
#define N0 {{n0}}
#define K0 {{k0}}
#define LEFT_TRANSPOSED {{left_transposed}}
#define RIGHT_TRANSPOSED {{right_transposed}}
#define PATCH_M {{patch_m}}
#define PATCH_N {{patch_n}}

#define LEFT_RUN (LEFT_TRANSPOSED ? M0 : K0)
#define RIGHT_RUN (RIGHT_TRANSPOSED ? K0 : N0)
typedef union { {{left_run}} all; {{sum}} at[LEFT_RUN]; } left_run;
typedef union { {{right_run}} all; {{sum}} at[RIGHT_RUN]; } right_run;
typedef union { {{n0_floats}} all; {{sum}} at[N0]; } along_n;

{{helpers}}

kernel __attribute__((reqd_work_group_size(PATCH_M * PATCH_N, 1, 1)))
void gemm_blocks(
    {{parameters}})
{
    const uint patches_m = (m - 1) / (PATCH_M * M0) + 1, patches_n = (n - 1) / (PATCH_N * N0) + 1;
    const uint group = get_group_id(0), item = get_local_id(0);
    const int block_m = group / patches_n % patches_m * PATCH_M + item / PATCH_N;
    const int block_n = group % patches_n * PATCH_N + item % PATCH_N;
    const int part = group / patches_n / patches_m % parts, batch = group / patches_n / patches_m / parts;
    if (block_m * M0 >= m || block_n * N0 >= n) return;
    {{batch_coordinates}}

    {{n0_floats}} sums[M0];
    #pragma unroll
    for (int i = 0; i < M0; i++) sums[i] = 0;

    const int start = part * part_depth, end = start + min(part_depth, k - start);
    for (int step = start / K0; step * K0 < end; step++) {
        left_run lefts[M0 * K0 / LEFT_RUN];
        #pragma unroll
        for (int run = 0; run < M0 * K0 / LEFT_RUN; run++) {
            {{load_left}}
            lefts[run].all = left;
        }
        right_run rights[K0 * N0 / RIGHT_RUN];
        #pragma unroll
        for (int run = 0; run < K0 * N0 / RIGHT_RUN; run++) {
            {{load_right}}
            rights[run].all = right;
        }

        #pragma unroll
        for (int d = 0; d < K0; d++) {
            along_n line;
#if RIGHT_TRANSPOSED
            #pragma unroll
            for (int j = 0; j < N0; j++) line.at[j] = rights[j].at[d];
#else
            line.all = rights[d].all;
#endif
            #pragma unroll
            for (int i = 0; i < M0; i++) {
#if LEFT_TRANSPOSED
                MULTIPLY_ADD(sums[i], lefts[d].at[i], line.all);
#else
                MULTIPLY_ADD(sums[i], lefts[i].at[d], line.all);
#endif
            }
        }
    }

    {{clear_fault}}
    #pragma unroll
    for (int i = 0; i < M0; i++) {
        const int row = block_m * M0 + i, column = block_n * N0;
        const {{n0_floats}} value = sums[i];
        {{epilogue}}
    }
    {{report_fault}}
}
