// A few rows times quantised weights, for CPUs. A task reads `task_panels` panels from front to back.
//
// A lane of a vector is a column of the result, so lanes are never added together. A code is masked where it
// lies in its word, which leaves it times a power of two, and the task's copy of the left matrix is divided
// to match. That makes three instructions for a vector of weights: and, convert, fma. The rest of the format
// is applied once to each block, through the sum of the left matrix over it.
//
// WIDTH     floats in a SIMD register
// M0        rows to a task
// VECTORS   of a panel's 32 / WIDTH, those that are summed at once
// BLOCKS    in a step of 32 of k: 1 or 2
// part_depth is a multiple of 32, and at most BLOCK_K

#define WIDTH {{width}}
#define M0 {{m0}}
#define VECTORS {{vectors}}
#define BLOCK_K {{block_k}}
#define BLOCKS {{blocks}}
#define CODE_WIDTH {{code_width}}
#define STEP_BYTES (128 * {{bits}})
#define AHEAD {{ahead}}  // bytes
typedef float{{width}} floats;

{{helpers}}

// Where the code of column i is left. The one at the top of a word is brought down, since it has the sign bit.
INLINE uint place_of(const uint i)
{
    return right_shift(i / 2) + i % 2 * 16;
}

INLINE bool is_top(const uint i)
{
    return place_of(i) + CODE_WIDTH == 32;
}

INLINE floats code_in_place(const right_codes codes, const uint i)
{
    const uint{{width}} word = right_word(codes, i / 2);
    const uint mask = ((1u << CODE_WIDTH) - 1) << place_of(i);
    return convert_float{{width}}(as_int{{width}}(is_top(i) ? word >> place_of(i) : word & mask));
}

INLINE float divisor(const uint i)
{
    return is_top(i) ? 1 : as_float((127 - place_of(i)) << 23);
}

// PoCL compiles a kernel's body three times over, and a function that it calls only once.
__attribute__((noinline)) void run_task(
    const long task, local float8 *restrict copy, local float *restrict block_sums,
    {{parameters}})
{
    const int panels = (n - 1) / 32 + 1, tasks_m = (m - 1) / M0 + 1, tasks_n = (panels - 1) / task_panels + 1;
    const int first_row = task % tasks_m * M0, first_panel = task / tasks_m % tasks_n * task_panels;
    const int part = task / tasks_m / tasks_n % parts, batch = task / tasks_m / tasks_n / parts;
    const uint first_step = part * (part_depth / 32), steps = (min(part_depth, k - part * part_depth) + 31) / 32;
    {{batch_coordinates}}
    {{clear_fault}}

    const float8 divisors = (float8)(divisor(0), divisor(1), divisor(2), divisor(3),
                                     divisor(4), divisor(5), divisor(6), divisor(7));
    for (int i = 0; i < M0; i++) {
        for (uint block = 0; block < steps * BLOCKS; block++) {
            float8 sum = 0;
            #pragma unroll
            for (int j = 0; j < 4 / BLOCKS; j++) {
                const int eighth = block * (4 / BLOCKS) + j, row = first_row + i, depth = first_step * 32 + eighth * 8;
                {{load_left}}
                copy[eighth * M0 + i] = left * divisors;
                sum += left;
            }
            const float4 four = sum.lo + sum.hi;
            block_sums[block * M0 + i] = (four.x + four.z) + (four.y + four.w);
        }
    }

    const int end = min(n, min(first_panel + task_panels, panels) * 32);
    for (int first_column = first_panel * 32; first_column < end; first_column += VECTORS * WIDTH) {
        global const uchar *panel = {{first_panel}} + first_column / 32 * {{panel_bytes}};
        const uint first = VECTORS * WIDTH == 32 ? 0 : first_column % 32 / (VECTORS * WIDTH) * (VECTORS * WIDTH);
        local const float *left = (local const float *)copy, *left_sums = block_sums;
        floats totals[M0 * VECTORS];
        #pragma unroll
        for (int i = 0; i < M0 * VECTORS; i++) totals[i] = 0;

        for (uint step = first_step; step < first_step + steps; step++) {
            #pragma unroll
            for (int line = 0; line < STEP_BYTES * (AHEAD > 0); line += 64)
                FETCH_LINE(panel + (size_t)step * STEP_BYTES + AHEAD + line, 1);
            #pragma unroll
            for (uint block = 0; block < BLOCKS; block++, left_sums += M0) {
                floats sums[M0][VECTORS];
                #pragma unroll
                for (int i = 0; i < M0 * VECTORS; i++) sums[i / VECTORS][i % VECTORS] = 0;
                #pragma nounroll
                for (uint quarter = block * 2; quarter < block * 2 + 4 / BLOCKS; quarter++, left += 8 * M0) {
                    right_codes codes[VECTORS];
                    #pragma unroll
                    for (int v = 0; v < VECTORS; v++) right_load_joined(codes + v, panel, first + v * WIDTH, step, quarter);
                    #pragma unroll
                    for (int d = 0; d < 8; d++) {
                        #pragma unroll
                        for (int v = 0; v < VECTORS; v++) {
                            const floats code = code_in_place(codes[v], d);
                            #pragma unroll
                            for (int i = 0; i < M0; i++) sums[i][v] = fma(code, (floats)left[8 * i + d], sums[i][v]);
                        }
                    }
                }
                const uint depth = block ? min(step * 32 + 16, k - 1u) : step * 32;
                #pragma unroll
                for (int v = 0; v < VECTORS; v++) {
                    right_map map;
                    right_load_map(&map, panel, first + v * WIDTH, depth, k);
                    #pragma unroll
                    for (int i = 0; i < M0; i++) {
                        floats *total = totals + i * VECTORS + v;
                        *total = fma(fma(-map.zero, (floats)left_sums[i], sums[i][v]), map.scale, *total);
                        if ({{has_minimum}}) *total = fma(map.minimum, (floats)left_sums[i], *total);
                    }
                }
            }
        }

        floats results[M0 * VECTORS];  // apart, so that the totals can stay in registers
        #pragma unroll
        for (int i = 0; i < M0 * VECTORS; i++) results[i] = totals[i];
        #pragma nounroll
        for (int i = 0; i < M0 * VECTORS; i++) {
            const int row = first_row + i / VECTORS, column = first_column + i % VECTORS * WIDTH;
            const floats value = results[i];
            {{epilogue}}
        }
    }
    {{report_fault}}
}

kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void quantized_cpu_few(
    {{parameters}})
{
    local float8 copy[M0 * BLOCK_K / 8];
    local float block_sums[M0 * BLOCK_K / 16];
    run_task(get_group_id(0), copy, block_sums, {{names}});
}
