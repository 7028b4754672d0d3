// A few rows times quantised weights, for CPUs. A task reads `task_panels` panels from front to back.
//
// A lane of a vector is a column of the result, so lanes are never added together. A code is masked where it
// lies in its word, which leaves it times a power of two, and the task's copy of the left matrix is divided
// to match. That makes three instructions for a vector of weights: and, convert, fma. The rest of the format
// is applied once to each block, through the sum of the left matrix over it.
//
// With SUBNORMAL there is no conversion: read as a float, an integer below 2^24 is itself times 2^-149. Each row
// of the copy is raised by a power of two that makes up for that, and its results are brought back. Both are exact.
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
#define SUBNORMAL {{subnormal}}
#define LIFT (SUBNORMAL && {{has_wide_scales}} ? 29 : 0)  // brings a sum back to about 1, or tiny scales would underflow
#define STEP_BYTES (128 * {{bits}})
#define STEP_FIELD_BYTES {{step_field_bytes}}  // on average
#define AHEAD {{ahead}}  // bytes
typedef float{{width}} floats;

{{helpers}}

// Where the code of column i is in its word, and how far it is brought down: it must keep clear of the sign bit.
INLINE uint place_of(const uint i)
{
    return right_shift(i / 2) + i % 2 * 16;
}

INLINE uint fall_of(const uint i)
{
    return place_of(i) + CODE_WIDTH > (SUBNORMAL ? 24 : 31) ? place_of(i) : 0;
}

INLINE floats code_in_place(const right_codes codes, const uint i)
{
    const uint mask = ((1u << CODE_WIDTH) - 1) << place_of(i);
    const uint{{width}} code = (right_word(codes, i / 2) & mask) >> fall_of(i);
    return SUBNORMAL ? as_float{{width}}(code) : convert_float{{width}}(as_int{{width}}(code));
}

INLINE float power(const int exponent)
{
    return as_float((127 + exponent) << 23);
}

// In two steps, as no float holds the greatest of these powers. Relaxed maths may make one of the two.
#define RAISED(value, exponent) (SUBNORMAL ? (value) * power((exponent) / 2) * power((exponent) - (exponent) / 2) : (value))
#ifdef __FAST_RELAXED_MATH__
#define MOST_RISE 127
#else
#define MOST_RISE 247
#endif

INLINE float divisor(const uint i)
{
    return power((int)fall_of(i) - (int)place_of(i));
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

    const size_t code_bytes = (size_t)((k + 31) / 32) * STEP_BYTES, field_bytes = {{panel_bytes}} - code_bytes;
    for (int line = 0; line < AHEAD; line += 64) {
        global const uchar *panel = {{first_panel}} + first_panel * {{panel_bytes}};
        FETCH_LINE(panel + (size_t)first_step * STEP_BYTES + line, 1);
        FETCH_LINE(panel + code_bytes + line, 1);
    }

    const float8 divisors = (float8)(divisor(0), divisor(1), divisor(2), divisor(3),
                                     divisor(4), divisor(5), divisor(6), divisor(7));
    int rises[M0];
    for (int i = 0; i < M0; i++) {
        uint8 greatest = 0;
        for (uint eighth = 0; eighth < steps * 4; eighth++) {
            const int row = first_row + i, depth = first_step * 32 + eighth * 8;
            {{load_left}}
            copy[eighth * M0 + i] = left;
            greatest = max(greatest, as_uint8(left) << 1);
        }
        const uint4 four = max(greatest.lo, greatest.hi);
        const int exponent = (int)(max(max(four.x, four.y), max(four.z, four.w)) >> 24) - 127;
        const int rise = rises[i] = min(120 - exponent, MOST_RISE);
        for (uint block = 0; block < steps * BLOCKS; block++) {
            float8 sum = 0;
            #pragma unroll
            for (int j = 0; j < 4 / BLOCKS; j++) {
                local float8 *eight = copy + (block * (4 / BLOCKS) + j) * M0 + i;
                sum += *eight;
                *eight = RAISED(*eight, rise) * divisors;
            }
            const float4 four = sum.lo + sum.hi;
            block_sums[block * M0 + i] = RAISED((four.x + four.z) + (four.y + four.w), rise - 149);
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
            // The codes run on past the fields into the next panel, whose own fields are fetched meanwhile.
            const size_t later = (size_t)step * STEP_BYTES + AHEAD;
            #pragma unroll
            for (int line = 0; line < STEP_BYTES * (AHEAD > 0); line += 64)
                FETCH_LINE(panel + later + (later < code_bytes ? 0 : field_bytes) + line, 1);
            #pragma unroll
            for (int line = 0; line < STEP_FIELD_BYTES * (AHEAD > 0); line += 64)
                FETCH_LINE(panel + {{panel_bytes}} + code_bytes + (size_t)step * STEP_FIELD_BYTES + line, 1);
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
                    for (int turn = 0; turn < 8; turn++) {
                        // Bytes go a word at a time, so that only one of the two needs a register.
                        const int d = CODE_WIDTH == 8 ? (turn & 1) | (turn & 2) << 1 | (turn & 4) >> 1 : turn;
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
                        *total = fma(fma(-map.zero, (floats)left_sums[i], sums[i][v]) * power(LIFT), map.scale, *total);
                        if ({{has_minimum}}) *total = fma(map.minimum, (floats)(left_sums[i] * power(LIFT)), *total);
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
            floats value = RAISED(results[i], 149 - LIFT - rises[i / VECTORS]);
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
