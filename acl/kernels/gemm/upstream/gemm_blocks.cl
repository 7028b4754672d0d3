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
//
// SHARES_LEFT   items of one sub-group have the same rows. Each loads one, and they pass them round
// IN_HALF       products are summed in f16 for HALF_DEPTH of k, and those sums in f32
//
// Codes of 8 bits come as ints of four, and k and K0 count those. Quantised weights need N0 = 4 and K0 = 8.
// k may be cut into `parts` of part_depth, which is a multiple of K0.

#define M0 {{m0}}
#define N0 {{n0}}
#define K0 {{k0}}
#define LEFT_TRANSPOSED {{left_transposed}}
#define RIGHT_TRANSPOSED {{right_transposed}}
#define PATCH_M {{patch_m}}
#define PATCH_N {{patch_n}}
#define SHARES_LEFT {{shares_left}}
#define IN_HALF {{in_half}}

#if IN_HALF
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif
#if SHARES_LEFT && defined(cl_khr_subgroups)
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif

#define HALF_DEPTH 32
#define LEFT_RUN (LEFT_TRANSPOSED ? M0 : K0)
#define RIGHT_RUN (RIGHT_TRANSPOSED ? K0 : N0)
typedef union { {{left_run}} all; {{element}} at[LEFT_RUN]; } left_run;
typedef union { {{right_run}} all; {{element}} at[RIGHT_RUN]; } right_run;
typedef union { {{n0_elements}} all; {{element}} at[N0]; } along_n;

{{helpers}}

kernel __attribute__((reqd_work_group_size(PATCH_M * PATCH_N, 1, 1)))
void gemm_blocks(
    {{parameters}})
{
#if SHARES_LEFT
    // The compiler chooses the size of a sub-group. If that does not suit the patch, each item loads all rows.
    const uint lanes = get_max_sub_group_size(), lane = get_sub_group_local_id();
    const bool shares = lanes >= M0 && PATCH_N % lanes == 0;
    const uint item = shares ? get_sub_group_id() * lanes + lane : get_local_id(0);
#else
    const uint item = get_local_id(0);
#endif
    const uint patches_m = (m - 1) / (PATCH_M * M0) + 1, patches_n = (n - 1) / (PATCH_N * N0) + 1;
    const uint group = get_group_id(0);
    const int block_m = group / patches_n % patches_m * PATCH_M + item / PATCH_N;
    const int own_n = group % patches_n * PATCH_N + item % PATCH_N;
    const int part = group / patches_n / patches_m % parts, batch = group / patches_n / patches_m / parts;
    // A sub-group leaves together or not at all, so its spare items repeat the last block.
    if (block_m * M0 >= m || (!SHARES_LEFT && own_n * N0 >= n)) return;
    const int block_n = SHARES_LEFT ? min(own_n, (n - 1) / N0) : own_n;
    {{batch_coordinates}}

    {{n0_elements}} sums[M0];
    {{n0_sums}} totals[M0];
    #pragma unroll
    for (int i = 0; i < M0; i++) sums[i] = 0, totals[i] = 0;

    const int start = part * part_depth, end = start + min(part_depth, k - start);
    for (int step = start / K0; step * K0 < end; step++) {
        left_run lefts[M0 * K0 / LEFT_RUN];
#if SHARES_LEFT
        if (shares) {
            const int run = lane % M0;
            {{load_left}}
            const left_run own = {as_{{left_run}}(left)};
            #pragma unroll
            for (int i = 0; i < M0 * K0; i++) lefts[i / K0].at[i % K0] = sub_group_broadcast(own.at[i % K0], i / K0);
        } else
#endif
        {
            #pragma unroll
            for (int run = 0; run < M0 * K0 / LEFT_RUN; run++) {
                {{load_left}}
                lefts[run].all = as_{{left_run}}(left);
            }
        }
        right_run rights[K0 * N0 / RIGHT_RUN];
        {{load_codes}}
        #pragma unroll
        for (int run = 0; run < K0 * N0 / RIGHT_RUN; run++) {
            {{load_right}}
            rights[run].all = as_{{right_run}}(right);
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
#if IN_HALF
        if ((uint)(step + 1) % (HALF_DEPTH / K0)) continue;
        #pragma unroll
        for (int i = 0; i < M0; i++) totals[i] += convert_{{n0_sums}}(sums[i]), sums[i] = 0;
#endif
    }

    {{clear_fault}}
    #pragma unroll
    for (int i = 0; i < M0; i++) {
        const int row = block_m * M0 + i, column = own_n * N0;
#if IN_HALF
        const {{n0_sums}} value = totals[i] + convert_{{n0_sums}}(sums[i]);
#else
        const {{n0_sums}} value = sums[i];
#endif
        {{epilogue}}
    }
    {{report_fault}}
}
