// GEMM for CPUs: SIMD registers, cache blocks, and one work item per work-group.
//
//                         task_columns <= BLOCK_N
//                        +-------+-------+-------+
//        step_depth      | panel | panel | panel |   right: packed as floats, in L2.
//        <= BLOCK_K      |       |       |       |   A panel is VECTORS vectors wide.
//       +-----------+    +-------+-------+-------+
//    M0 |   strip   |    | tile  |       |       |   A tile's sums stay in registers for one step
//       +-----------+    +-------+-------+-------+   of k, and wait in `sums` between steps.
//       :           :    :  task_rows <= BLOCK_M :
//
// A task packs its own block of the right matrix, so a product is one launch and needs no scratch.
//
// WIDTH             floats in a SIMD register
// LEFT_IN_PLACE     the left matrix has dense float rows, and is read where it lies
// RIGHT_PREPACKED   the right matrix is a constant, already laid out as [panel][k][N0] floats
// RIGHT_TRANSPOSED  its columns are dense, so it is packed by transposing squares in registers
// RIGHT_DECODED     it is quantised weights, which are decoded 32 of k at a time. step_depth is a multiple of that
// short_rows        the left matrix has short rows, end to end. Hardware fetches those well, and it is the
//                   stores that wait for memory
//
// task_columns is a multiple of N0 and step_depth of WIDTH. If k takes one step, task_rows may pass BLOCK_M, and
// with RIGHT_PREPACKED task_columns may pass BLOCK_N.
// A very long k is cut into `parts` of part_depth, which is a multiple of step_depth.

#define WIDTH {{width}}
#define M0 {{m0}}
#define VECTORS {{vectors}}
#define BLOCK_M {{block_m}}
#define BLOCK_N {{block_n}}
#define BLOCK_K {{block_k}}
#define LEFT_IN_PLACE {{left_in_place}}
#define RIGHT_PREPACKED {{right_prepacked}}
#define RIGHT_TRANSPOSED {{right_transposed}}
#define RIGHT_DECODED {{right_decoded}}

#define N0 (VECTORS * WIDTH)
#define FEW_STRIPS 16
typedef float{{width}} floats;

#if LEFT_IN_PLACE
typedef global const float *left_row;
#else
typedef local const float *left_row;
#endif
#if RIGHT_PREPACKED
typedef global const floats *right_panel;
#else
typedef local const floats *right_panel;
#endif

{{helpers}}

{{micro_kernel}}

{{transpose}}

// PoCL compiles a kernel's body three times over, and a function that it calls only once.
__attribute__((noinline)) void run_task(
    const long task, local floats *restrict sums, local floats *restrict panels, local floats *restrict strip,
    {{parameters}})
{
    const int tasks_m = (m - 1) / task_rows + 1, tasks_n = (n - 1) / task_columns + 1;
    const int part = task / tasks_m / tasks_n % parts, batch = task / tasks_m / tasks_n / parts;
    const int first_row = task / tasks_n % tasks_m * task_rows, rows = min(task_rows, m - first_row);
    const int first_column = task % tasks_n * task_columns;
    const int panel_count = (min(task_columns, n - first_column) + N0 - 1) / N0;
    {{batch_coordinates}}
    {{clear_fault}}

    const int start = part * part_depth, end = start + min(part_depth, k - start);
    for (int first_depth = start; first_depth < end; first_depth += step_depth) {
        const int depths = min(step_depth, end - first_depth);
        const bool first_step = first_depth == start, last_step = first_depth + depths == end;

#if RIGHT_DECODED
        for (int v = 0; v < panel_count * VECTORS; v++) {
            const int column = first_column + v * WIDTH;
            local floats *target = panels + v / VECTORS * step_depth * VECTORS + v % VECTORS;
            {{decode_right}}
        }
#elif !RIGHT_PREPACKED && RIGHT_TRANSPOSED
        for (int v = 0; v < panel_count * VECTORS; v++) {
            for (int d = 0; d < depths; d += WIDTH) {
                floats square[WIDTH];
                #pragma unroll
                for (int i = 0; i < WIDTH; i++) {
                    const int depth = first_depth + d, column = first_column + v * WIDTH + i;
                    {{load_right}}
                    square[i] = right;
                }
                transpose(square);
                #pragma unroll
                for (int i = 0; i < WIDTH; i++)
                    panels[(v / VECTORS * step_depth + d + i) * VECTORS + v % VECTORS] = square[i];
            }
        }
#elif !RIGHT_PREPACKED
        for (int d = 0; d < depths; d++) {
            for (int panel = 0; panel < panel_count; panel++) {
                #pragma unroll
                for (int j = 0; j < VECTORS; j++) {
                    const int depth = first_depth + d, column = first_column + panel * N0 + j * WIDTH;
                    {{load_right}}
                    panels[(panel * step_depth + d) * VECTORS + j] = right;
                }
            }
        }
#endif

        // Each tile fetches a share of the right matrix's next block, and of the next strip.
        const int strips = (rows + M0 - 1) / M0;
#if RIGHT_PREPACKED
        // After the last step that is the next task's, since a core mostly takes tasks in order. With few
        // strips a share is too large to ask for at once, and many hide the wait for memory without.
        const int next_depth = last_step ? start : first_depth + step_depth;
        const int next_column = last_step ? (task + 1) % tasks_n * task_columns : first_column;
        const int share = strips <= 40 ? step_depth / strips + 1 : 0;
        const int pace = strips <= FEW_STRIPS ? (N0 * 4 - 1) / strips + 1 : 0;
#else
        const int right_lines = last_step ? 0 : RIGHT_TRANSPOSED ? panel_count * N0 : step_depth;
        const int share = right_lines / (panel_count * strips) + 1;
        const int pace = 0;
        int fetched = 0;
#endif

        for (int done = 0, height; done < rows; done += height) {
            height = strip_height(rows - done);
#if !LEFT_IN_PLACE
            for (int i = 0; i < height; i++) {
                const int row = min(first_row + done + i, m - 1);
                local float *copy = (local float *)strip + i * BLOCK_K;
                {{copy_left}}
            }
#endif
            left_row left_rows[M0];
#if LEFT_IN_PLACE
            {
                const int row = first_row + done;
                left_rows[0] = {{left_address}};
                #pragma unroll
                for (int i = 1; i < M0; i++) left_rows[i] = left_rows[i - 1] + (i < m - row ? {{left_stride}} : 0);
            }
#else
            #pragma unroll
            for (int i = 0; i < M0; i++) left_rows[i] = (left_row)strip + i * BLOCK_K;
#endif

            for (int panel = 0; panel < panel_count; panel++) {
#if RIGHT_PREPACKED
                const right_panel right = (right_panel)({{panel_address}});
                const int depth = next_depth + done / M0 * share;
                global const void *ahead = {{panel_ahead}};
                if (share && !pace && depth < next_depth + step_depth) fetch(ahead, share * N0 * 4);
#else
                const right_panel right = panels + panel * step_depth * VECTORS;
                global const void *ahead = 0;
                for (const int due = min(fetched + share, right_lines); fetched < due; fetched++) {
                    const int depth = first_depth + step_depth + (RIGHT_TRANSPOSED ? 0 : fetched);
                    const int column = first_column + (RIGHT_TRANSPOSED ? fetched : 0);
                    {{fetch_right}}
                }
#endif
                for (int i = panel; !short_rows && i < M0; i += panel_count) {
                    const bool wraps = done + height >= rows;
                    const int row = first_row + (wraps ? 0 : done + height) + i;
                    const int depth = first_depth + wraps * step_depth;
                    {{fetch_left}}
                }
                if (short_rows) {
                    const int row = first_row + done + M0, column = first_column + panel * N0;
                    #pragma unroll
                    for (int i = 0; i < M0; i++) {
                        {{fetch_out}}
                    }
                }
                // With one step nothing waits in `sums`, so every tile can use the same, cached, place.
                local floats *tile = sums;
                if (!first_step || !last_step) tile += (done * panel_count + panel * height) * VECTORS;
                const int panel_column = first_column + panel * N0, columns = n - panel_column;
                multiply_strip(tile, first_step, left_rows, right, depths, height, columns, (size_t)ahead, pace);
                if (!last_step) continue;

                const int end_row = first_row + min(done + height, rows);
                if (columns >= N0) {
                    #pragma nounroll
                    for (int row = first_row + done; row < end_row; row++, tile += VECTORS) {
                        #pragma unroll
                        for (int j = 0; j < VECTORS; j++) {
                            const int column = panel_column + j * WIDTH;
                            const floats value = tile[j];
                            {{epilogue_inside}}
                        }
                    }
                    continue;
                }
                #pragma nounroll
                for (int j = 0; j * WIDTH < columns; j++) {
                    #pragma nounroll
                    for (int row = first_row + done, i = j; row < end_row; row++, i += VECTORS) {
                        const int column = panel_column + j * WIDTH;
                        const floats value = tile[i];
                        {{epilogue}}
                    }
                }
            }
        }
    }
    {{report_fault}}
}

kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void gemm_cpu(
    {{parameters}})
{
    local floats sums[BLOCK_M * BLOCK_N / WIDTH];
    local floats panels[RIGHT_PREPACKED ? 1 : BLOCK_K * BLOCK_N / WIDTH];
    local floats strip[LEFT_IN_PLACE ? 1 : M0 * BLOCK_K / WIDTH];
    run_task(get_group_id(0), sums, panels, strip, {{names}});
}
