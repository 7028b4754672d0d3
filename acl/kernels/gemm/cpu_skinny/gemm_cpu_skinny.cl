// GEMM for CPUs when the left matrix has a few rows. Reading the right matrix is then all the cost,
// so it is read once, in memory order, STREAMS lines at a time, and never packed.
//
//   right has dense rows                         right has dense columns (RIGHT_TRANSPOSED)
//     ------------------->  STREAMS rows are       | | | |   STREAMS columns are multiplied by
//     ------------------->  scaled and added to    | | | |   the rows of left, WIDTH of k at a
//     [ sums, kept in L1 ]  the sums               v v v v   time; lanes are added at the end
//
// The lines that are read together lie far apart, and each is followed by its neighbour in memory. So the
// hardware's prefetcher sees STREAMS long runs, rather than many short ones that it must notice anew.
//
// A task (a work-group of one item) computes M0 rows by task_columns columns, over one part of k.
// task_columns is a multiple of WIDTH, the floats in a SIMD register, and at most BLOCK_N.
// part_depth is a multiple of STREAMS, or with RIGHT_TRANSPOSED of WIDTH.
// With JOINS, a tile's last task to finish adds up its parts. Otherwise a second launch does.

#define WIDTH {{width}}
#define M0 {{m0}}
#define STREAMS {{streams}}
#define BLOCK_N {{block_n}}
#define RIGHT_TRANSPOSED {{right_transposed}}
#define JOINS {{joins}}
#define PITCH (BLOCK_N / WIDTH + 2)  // keeps the rows of sums in different cache sets
typedef float{{width}} floats;

{{helpers}}

INLINE void accumulate(local floats *sums, float factors[M0][STREAMS], const floats *lines)
{
    #pragma unroll
    for (int i = 0; i < M0; i++) {
        floats sum = factors[i][0] * lines[0];
        #pragma unroll
        for (int j = 1; j < STREAMS; j++) sum = fma((floats)factors[i][j], lines[j], sum);
        sums[i * PITCH] += sum;
    }
}

// Apart from the kernel, so that PoCL compiles it only once.
__attribute__((noinline)) void run_task(
    const long task, local floats (*restrict sums)[PITCH],
    {{parameters}})
{
    const int tasks_m = (m - 1) / M0 + 1, tasks_n = (n - 1) / task_columns + 1;
    const int part = task / tasks_m / tasks_n % parts, batch = task / tasks_m / tasks_n / parts;
    const int first_row = task % tasks_m * M0, first_column = task / tasks_m % tasks_n * task_columns;
    const int columns = min(task_columns, n - first_column), vectors = (columns + WIDTH - 1) / WIDTH;
    const int start = part * part_depth, end = start + min(part_depth, k - start);
    {{batch_coordinates}}

    for (int i = 0; i < M0; i++)
        for (int v = 0; v < vectors; v++) sums[i][v] = 0;

#if RIGHT_TRANSPOSED
    const int apart = (columns - 1) / STREAMS + 1;
    for (int done = 0; done < apart; done++) {
        floats sum[M0][STREAMS];
        #pragma unroll
        for (int i = 0; i < M0 * STREAMS; i++) sum[i / STREAMS][i % STREAMS] = 0;

        // Whole vectors need no checks, and rows past the last repeat it.
        int depth = start;
        for (; depth <= end - WIDTH; depth += WIDTH) {
            floats rows[M0];
            #pragma unroll
            for (int i = 0; i < M0; i++) {
                const int row = min(first_row + i, m - 1);
                {{load_left_inside}}
                rows[i] = left;
            }
            #pragma unroll
            for (int j = 0; j < STREAMS; j++) {
                const int column = first_column + min(done + j * apart, columns - 1);
                {{load_right_inside}}
                #pragma unroll
                for (int i = 0; i < M0; i++) sum[i][j] = fma(rows[i], right, sum[i][j]);
            }
        }
        if (depth < end) {
            floats rows[M0];
            #pragma unroll
            for (int i = 0; i < M0; i++) {
                const int row = first_row + i;
                {{load_left}}
                rows[i] = left;
            }
            #pragma unroll
            for (int j = 0; j < STREAMS; j++) {
                const int column = first_column + min(done + j * apart, columns - 1);
                {{load_right}}
                #pragma unroll
                for (int i = 0; i < M0; i++) sum[i][j] = fma(rows[i], right, sum[i][j]);
            }
        }

        #pragma unroll
        for (int i = 0; i < M0; i++) {
            #pragma unroll
            for (int j = 0; j < STREAMS; j++)
                if (done + j * apart < columns)
                    ((local float *)sums[i])[done + j * apart] = {{add_lanes}}(sum[i][j]);
        }
    }
#else
    const int steps = (end - start) / STREAMS;  // the few rows left over make a last step, side by side
    for (int step = 0; step * STREAMS < end - start; step++) {
        const int first_depth = start + (step < steps ? step : step * STREAMS), apart = step < steps ? steps : 1;
        float factors[M0][STREAMS];
        #pragma unroll
        for (int i = 0; i < M0 * STREAMS; i++) {
            const int row = first_row + i / STREAMS, depth = first_depth + i % STREAMS * apart;
            {{load_left}}
            factors[i / STREAMS][i % STREAMS] = left;
        }

        // Whole vectors of whole steps need no checks. Each line's successor may be fetched meanwhile,
        // for hardware that takes a while to notice every new line.
        const int whole = step < steps ? columns / WIDTH : 0;
        #pragma unroll 2
        for (int v = 0; v < whole; v++) {
            floats lines[STREAMS];
            #pragma unroll
            for (int j = 0; j < STREAMS; j++) {
                const int depth = first_depth + j * apart, column = first_column + v * WIDTH;
                {{load_right_inside}}
                lines[j] = right;
                {{fetch_next}}
            }
            accumulate(&sums[0][v], factors, lines);
        }
        for (int v = whole; v < vectors; v++) {
            floats lines[STREAMS];
            #pragma unroll
            for (int j = 0; j < STREAMS; j++) {
                const int depth = first_depth + j * apart, column = first_column + v * WIDTH;
                {{load_right}}
                lines[j] = right;
            }
            accumulate(&sums[0][v], factors, lines);
        }
    }
#endif

    {{clear_fault}}
    for (int i = 0; i < M0; i++) {
        for (int v = 0; v < vectors; v++) {
            const int row = first_row + i, column = first_column + v * WIDTH;
            const floats value = sums[i][v];
            {{epilogue}}
        }
    }

#if JOINS
    // Counting publishes this task's sums, and shows it those of the tasks that counted before.
    global int *arrived = arrivals + (long)batch * tasks_m * tasks_n + task % ((long)tasks_m * tasks_n);
    if (__atomic_add_fetch(arrived, 1, __ATOMIC_ACQ_REL) < parts) return;
    *arrived = 0;  // for the next run
    for (int i = 0; i < M0; i++) {
        for (int v = 0; v < vectors; v++) {
            const int row = first_row + i, column = first_column + v * WIDTH;
            {{add_parts}}
        }
    }
#endif
    {{report_fault}}
}

kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void gemm_cpu_skinny(
    {{parameters}})
{
    local floats sums[M0][PITCH];
    run_task(get_group_id(0), sums, {{names}});
}
