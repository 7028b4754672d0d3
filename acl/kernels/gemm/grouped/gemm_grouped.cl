// Portable convolution for GPUs, in groups of so few channels that a tile of any other family would be empty.
//
// A work item makes M0 pixels of N0 filters, and reads K0 channels of a tap at a time. Neighbouring work items
// take neighbouring groups, whose channels lie side by side in the image and in the result:
//
//     pixel    [ group 0 | group 1 | group 2 | ... ]
//     item          0         1         2
//
// The weights are packed as floats in the order (k / K0, filter, group, K0), so that their loads are dense too.
// K0 divides a group's channels, and N0 its filters.

#define M0 {{m0}}
#define N0 {{n0}}
#define K0 {{k0}}

typedef union { {{k0_floats}} all; float at[K0]; } along_k;
typedef union { {{n0_floats}} all; float at[N0]; } along_n;

{{helpers}}

kernel __attribute__((reqd_work_group_size({{items}}, 1, 1)))
void gemm_grouped(
    {{parameters}})
{
    const int item = get_global_id(0), blocks_n = n / N0;
    const int first_column = item % blocks_n * N0, batch = item / blocks_n % groups;
    const int first_row = item / blocks_n / groups * M0;
    if (first_row >= m) return;
    {{batch_coordinates}}

    along_n sums[M0];
    #pragma unroll
    for (int i = 0; i < M0; i++) sums[i].all = 0;

    for (int step = 0; step < k / K0; step++) {
        const int depth = step * K0;
        along_k pixels[M0];
        #pragma unroll
        for (int i = 0; i < M0; i++) {
            const int row = first_row + i;
            {{load_left}}
            pixels[i].all = left;
        }
        #pragma unroll
        for (int j = 0; j < N0; j++) {
            const int column = first_column + j;
            {{load_right}}
            const along_k weights = {right};
            #pragma unroll
            for (int i = 0; i < M0 * K0; i++) sums[i / K0].at[j] += pixels[i / K0].at[i % K0] * weights.at[i % K0];
        }
    }

    {{clear_fault}}
    #pragma unroll
    for (int i = 0; i < M0; i++) {
        const int row = first_row + i, column = first_column;
        const {{n0_floats}} value = sums[i].all;
        {{epilogue}}
    }
    {{report_fault}}
}
