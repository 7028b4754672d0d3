// The product of two matrices of 8-bit codes on a CPU, with exact int sums. A work-group has one work item.
//
//                         task_columns <= BLOCK_N
//                        +-------+-------+-------+
//        step_depth      | panel | panel | panel |   right: packed as [panel][k / 4][VECTORS], a byte to a
//        <= BLOCK_K      |       |       |       |   code. A task's panels stay in L2 for all of k.
//       +-----------+    +-------+-------+-------+
//    M0 |   strip   |    | tile  |       |       |   A strip is copied to L1, in the type that the instructions
//       +-----------+    +-------+-------+-------+   take. Its sums wait in `sums` between steps.
//       :           :    :       task_rows       :
//
// FINISH_WIDTH   the sums that the epilogue takes at once
// IS_RAGGED      that does not divide n
//
// task_columns is a multiple of N0 and of FINISH_WIDTH, and step_depth of 16. The panels end with zeros.

#define M0 {{m0}}
#define VECTORS {{vectors}}
#define BLOCK_N {{block_n}}
#define BLOCK_K {{block_k}}
#define FINISH_WIDTH {{finish_width}}
#define IS_RAGGED {{is_ragged}}

#define N0 (VECTORS * WIDTH)
#define SHORT_M0 ((M0 + 2) / 3)  // rows of the tile that finishes a ragged edge
#define PITCH (BLOCK_K + 32)     // of a strip, with room for what a copy spills

{{helpers}}

typedef int __attribute__((may_alias)) word;  // neighbouring codes of a strip

// Adds `rows` rows times `vectors` vectors of a panel to a tile of sums. Both are constants at each call.
INLINE void multiply(local ints *tile, const bool is_first, local const word *left, global const ints *right,
                     const long quads, const int rows, const int vectors)
{
    ints sum[M0][VECTORS];
    #pragma unroll
    for (int i = 0; i < M0 * VECTORS; i++) sum[i / VECTORS][i % VECTORS] = 0;

    #pragma nounroll
    for (long quad = 0; quad < quads; quad++, left += HALVES, right += VECTORS) {
        #pragma unroll
        for (int j = 0; j < VECTORS; j += 16 / WIDTH) FETCH_LINE(right + 16 * VECTORS + j, 1);
        #pragma unroll
        for (int which = 0; which < HALVES; which++) {
            ints factors[VECTORS];
            #pragma unroll
            for (int j = 0; j < VECTORS; j++) factors[j] = load_factors(right + (j < vectors ? j : 0), which);
            #pragma unroll
            for (int i = 0; i < M0; i++) {
                if (i >= rows) break;
                const ints codes = left[i * (PITCH * HALVES / 4) + which];
                #pragma unroll
                for (int j = 0; j < VECTORS; j++)
                    if (j < vectors) sum[i][j] = multiply_add(sum[i][j], codes, factors[j]);
            }
        }
    }

    if (!is_first) {
        #pragma unroll
        for (int i = 0; i < M0 * VECTORS; i++)
            if (i < rows * VECTORS) sum[i / VECTORS][i % VECTORS] += tile[i / VECTORS * (BLOCK_N / WIDTH) + i % VECTORS];
    }
    #pragma unroll
    for (int i = 0; i < M0 * VECTORS; i++)
        if (i < rows * VECTORS) tile[i / VECTORS * (BLOCK_N / WIDTH) + i % VECTORS] = sum[i / VECTORS][i % VECTORS];
}

// As `multiply`, for all the panels under `columns` columns, by the least tiles that cover them.
__attribute__((noinline)) void multiply_strip(
    local ints *restrict tile, const int is_first, local const word *restrict left, global const ints *restrict right,
    const long panel_vectors, const long quads, const int rows, int columns)
{
    for (; columns > 0; columns -= N0, tile += VECTORS, right += panel_vectors) {
        if (rows <= SHORT_M0) multiply(tile, is_first, left, right, quads, SHORT_M0, VECTORS);
        else if (columns <= VECTORS / 2 * WIDTH) multiply(tile, is_first, left, right, quads, M0, (VECTORS + 1) / 2);
        else multiply(tile, is_first, left, right, quads, M0, VECTORS);
    }
}

// The sum of a row of a strip, which it first fills with zeros to a whole vector.
INLINE uint add_codes(local code *row, int count)
{
    for (; count % 16; count++) row[count] = 0;
    int16 sums = 0;
    for (int d = 0; d < count; d += 16) sums += convert_int16(vload16(0, row + d));
    const int4 four = sums.lo.lo + sums.lo.hi + sums.hi.lo + sums.hi.hi;
    return four.x + four.y + four.z + four.w;
}

// PoCL compiles a kernel's body three times over, and a function that it calls only once.
__attribute__((noinline)) void run_task(
    const long task, local ints *restrict sums, local code *restrict strip,
    {{parameters}})
{
    const int tasks_m = (m - 1) / task_rows + 1, tasks_n = (n - 1) / task_columns + 1;
    const int batch = task / tasks_m / tasks_n;
    const int first_row = task % tasks_m * task_rows, end_row = first_row + min(task_rows, m - first_row);
    const int first_column = task / tasks_m % tasks_n * task_columns, columns = min(task_columns, n - first_column);
    {{batch_coordinates}}
    {{clear_fault}}
    global const ints *panels = (global const ints *)({{panels}});
    const long panel_vectors = (long)(k + 3) / 4 * VECTORS;

    for (int top = first_row; top < end_row; top += M0) {
        const int rows = min(M0, end_row - top);
        uint row_sums[M0] = {0};
        for (int first_depth = 0; first_depth < k; first_depth += step_depth) {
            const int depths = min(step_depth, k - first_depth);
            for (int i = 0; i < rows; i++) {
                const int row = top + i;
                local code *copy = strip + i * PITCH;
                {{copy_left}}
                if (FLIP) row_sums[i] += add_codes(copy, depths);
            }
            multiply_strip(sums, !first_depth, (local const word *)strip, panels + first_depth / 4 * VECTORS,
                           panel_vectors, (depths + 3) / 4, rows, columns);
        }

        #pragma nounroll
        for (int i = 0; i < rows; i++) {
            local const int{{finish_width}} *next = (local const int{{finish_width}} *)(sums + i * (BLOCK_N / WIDTH));
            const int excess = row_sums[i] * FLIP;
            const long row = top + i;
            long column = first_column;
            #pragma nounroll
            for (; column + FINISH_WIDTH <= first_column + columns; column += FINISH_WIDTH) {
                const int{{finish_width}} value = *next++ - excess;
                {{epilogue_inside}}
            }
#if IS_RAGGED
            if (column < first_column + columns) {
                const int{{finish_width}} value = *next - excess;
                {{epilogue}}
            }
#endif
        }
    }
    {{report_fault}}
}

kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void gemm_cpu_integer(
    {{parameters}})
{
    local int16 sums[M0 * BLOCK_N / 16];
    local short16 strip[M0 * PITCH / 16];
    run_task(get_group_id(0), (local ints *)sums, (local code *)strip, {{names}});
}
