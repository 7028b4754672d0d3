// A small 16-bit product on NVIDIA tensor cores, which also does the work before it, such as a layer norm.
//
// A work-group makes 16 whole rows of the left matrix, the panel, in local memory. Every work-group of those rows
// makes them again, and the first also stores them. That costs less than a launch only while the product is small.
//
//      panel: 16 x DEPTH            weights: dense along k
//     [ slice 0 | slice 1 | 0 ...]  x  [ warps 0, 1 | warps 2, 3 | ... ]      SLICES = 2
//                                        TILES x 8
//
// SLICES of the 8 warps share some columns, and take turns along k, 32 at a time. A warp fetches all its weights into
// registers first, so that they arrive while the panel is made. A lane holds 8 neighbours along k of both matrices.
// That is not the order of mma.sync, but any order gives the same sum. 8 divides k, which is at most DEPTH.

#define DEPTH {{depth}}
#define SLICES {{slices}}
#define TILES {{tiles}}
#define AMPERE {{ampere}}
#define TURNS (DEPTH / 32 / SLICES)
#define COLUMNS (8 / SLICES * TILES * 8)
#define PITCH (DEPTH / 8 + 4)  // which puts neighbouring rows in different banks
{{row_macros}}

{{helpers}}

{{ptx}}

kernel __attribute__((reqd_work_group_size(256, 1, 1)))
void gemm_panel(
    {{parameters}})
{
    local union {
        uint4 panel[16][PITCH];
        float sums[8][TILES * 4][32];
    } storage;

    const int lane = get_local_id(0) % 32, warp = get_local_id(0) / 32, slice = warp % SLICES;
    const int blocks_n = (n - 1) / COLUMNS + 1, block_n = (int)get_group_id(0) % blocks_n;
    const int first_row = (int)get_group_id(0) / blocks_n * 16;
    const int first_column = block_n * COLUMNS + warp / SLICES * TILES * 8;

    uint4 weights[TURNS][TILES];
    #pragma unroll
    for (int i = 0; i < TURNS * TILES; i++) {
        const int depth = (i / TILES * SLICES + slice) * 32 + lane % 4 * 8;
        const int column = min(first_column + i % TILES * 8 + lane / 4, n - 1);
        weights[i / TILES][i % TILES] = depth < k ? *(global const uint4 *)({{right_address}}) : (uint4)0;
    }

    // 16 work items share a row; see rows.cl. Spare ones repeat the last row.
    const int item = get_local_id(0) % 16, slot = get_local_id(0) / 16;
    const int begin = 0, wanted = first_row + slot, row = min(wanted, m - 1);
    local uint4 *panel_row = storage.panel[slot];
    {{clear_fault}}
    {{passes}}
    for (int i = k / 8 + item; i < DEPTH / 8; i += 16) panel_row[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    // Two sums to a tile, so that a multiplication need not wait for the one before.
    float sums[2][TILES][4] = {0};
    #pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
        const int place = (turn * SLICES + slice) * 4 + lane % 4;
        const uint4 upper = storage.panel[lane / 4][place], lower = storage.panel[lane / 4 + 8][place];
        #pragma unroll
        for (int j = 0; j < TILES; j++) {
            multiply(sums[0][j], (uint4)(upper.x, lower.x, upper.y, lower.y), weights[turn][j].xy);
            multiply(sums[1][j], (uint4)(upper.z, lower.z, upper.w, lower.w), weights[turn][j].zw);
        }
    }
    float totals[TILES * 4];
    #pragma unroll
    for (int i = 0; i < TILES * 4; i++) totals[i] = sums[0][i / 4][i % 4] + sums[1][i / 4][i % 4];
    if (SLICES > 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll
        for (int i = 0; i < TILES * 4; i++) storage.sums[warp][i][lane] = totals[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll
        for (int i = TILES * 4; i < SLICES * TILES * 4; i++)
            totals[i % (TILES * 4)] += storage.sums[warp - slice + i / (TILES * 4)][i % (TILES * 4)][lane];
    }

    // Of each 16 x 8 tile, a lane holds a pair of columns in two rows that are 8 apart.
    #pragma unroll
    for (int i = 0; i < TILES * 2; i++) {
        const int row = first_row + i % 2 * 8 + lane / 4, column = first_column + i / 2 * 8 + lane % 4 * 2;
        const float2 value = (float2)(totals[2 * i], totals[2 * i + 1]);
        if (slice == 0) {
            {{epilogue}}
        }
    }
    {{report_fault}}
}
