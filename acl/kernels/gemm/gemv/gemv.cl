// One row times a matrix that is dense along k, at the speed of memory, for GPUs.
//
// A work-group makes the whole row in local memory, with any work before it, such as a norm. Every work-group makes
// it again, and the first also stores it. Meanwhile the first weights are on their way, as they need nothing of it.
//
//                 PIECES x 32 lanes x 16 bytes
//     warp 0     [ piece 0 | piece 1 | piece 2 ]      A warp is 32 work items. It reads its `columns` lines of the
//                [ piece 0 | piece 1 | piece 2 ]      matrix from front to back, LOADS pieces at a time. Each lane
//     warp 1     [ ...                                has a sum for each line, and those meet in local memory.
//
// Lines are aligned, and WIDTH divides k. `columns` is at most MOST_COLUMNS.

#define WARPS {{warps}}
#define LOADS {{loads}}
#define WIDTH {{width}}
#define PIECES {{pieces}}
#define MOST_COLUMNS {{most_columns}}
{{row_macros}}

{{helpers}}

{{pieces_functions}}

// Past the matrix, its last line is read again, for sums that nothing stores.
#define LOAD_FROM(first)                                                                \
    _Pragma("unroll") for (uint i = 0; i < LOADS; i++) {                                \
        const int column = min(first_column + (int)((first + i) / PIECES), n - 1);      \
        const int depth = ((first + i) % PIECES * 32 + lane) * WIDTH;                   \
        const bool exists = first + i < columns * PIECES && depth < k;                  \
        weights[i] = load_piece((global const uint4 *)({{right_address}}), exists);     \
    }

kernel __attribute__((reqd_work_group_size(32 * WARPS, 1, 1)))
void gemv(
    {{parameters}})
{
    local uint4 line[32 * PIECES];
    local float shares[WARPS * MOST_COLUMNS][33];

    const int item = get_local_id(0), lane = item % 32, warp = item / 32;
    const int row = {{has_one_row}} ? 0 : (int)get_group_id(0) % m;
    const int block = {{has_one_row}} ? (int)get_group_id(0) : (int)get_group_id(0) / m;
    const int first_column = (block * WARPS + warp) * columns;

    uint4 weights[LOADS];
    LOAD_FROM(0)
    {{earlier_results}}

    const int begin = 0, wanted = row, slot = 0;  // see rows.cl
    {{clear_fault}}
    {{passes}}
    for (int i = k / WIDTH + item; i < 32 * PIECES; i += 32 * WARPS) line[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    float2 sum = 0;
    #pragma nounroll
    for (uint first = 0; first < columns * PIECES; first += LOADS) {
        #pragma unroll
        for (uint i = 0; i < LOADS; i++) {
            const uint load = first + i, piece = (LOADS % PIECES ? load : i) % PIECES;
            sum = add_products(widened(weights[i]), widened(line[32 * piece + lane]), sum);
            if (piece == PIECES - 1) {
                if (load < columns * PIECES) shares[warp * columns + load / PIECES][lane] = sum.x + sum.y;
                sum = 0;
            }
        }
        LOAD_FROM(first + LOADS)
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (item < WARPS * columns) {
        float4 four = 0;
        #pragma unroll
        for (int i = 0; i < 8; i++) four += vload4(i, shares[item]);
        const float value = (four.x + four.y) + (four.z + four.w);
        const int column = block * WARPS * columns + item;
        {{epilogue}}
    }
    {{report_fault}}
}
