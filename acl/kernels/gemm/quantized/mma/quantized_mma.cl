// A few rows times quantised weights, on tensor cores through mma.sync, with float sums.
//
// A work-group computes BLOCK_M rows by PANELS panels of 32 columns. Its warps take the steps of k in turn,
// and their sums meet in local memory. Both matrices go straight from memory into registers.
//
// The product is transposed: weights are mma's tall operand. It does not matter to a sum which k is where,
// nor which row, so a lane uses what one 16-byte load brings: a quarter of a step's k, for 4 rows of weights
// and for a row of the left matrix. Tensor cores multiply by code - zero, which is exact. A block's sums are
// scaled afterwards, in float.
//
// BLOCKS        in a step of 32 of k: 1 or 2
// WHOLE_STEPS   32 divides k
// ONE_LAYER     there is one block of rows, one batch and one part, so no division delays the first load
// The left matrix has dense, aligned rows, and 8 divides k.
// part_depth is a multiple of 32; k is shared among `parts` work-groups

#define BLOCK_M {{block_m}}
#define PANELS {{panels}}
#define WARPS {{warps}}
#define STAGES {{stages}}  // steps that a warp has in flight
#define BLOCKS {{blocks}}
#define WHOLE_STEPS {{whole_steps}}
#define ONE_LAYER {{one_layer}}

#define OCTETS (BLOCK_M / 8)
#define PITCH (8 * PANELS + 1)  // in float4s; the spare one spreads rows over the banks

{{helpers}}

{{pairs}}

// sum[16 x 8] + tall[16 x 16] * wide[16 x 8]
INLINE float4 multiply(const uint4 tall, const uint2 wide, const float4 sum)
{
    float x = sum.x, y = sum.y, z = sum.z, w = sum.w;
    asm("mma.sync.aligned.m16n8k16.row.col.f32.{{type}}.{{type}}.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
        : "r"(tall.x), "r"(tall.y), "r"(tall.z), "r"(tall.w), "r"(wide.x), "r"(wide.y));
    return (float4)(x, y, z, w);
}

INLINE void load_weights(right_codes *codes, right_fields fields[PANELS][BLOCKS], global const uchar *const *panels,
                         const uint step, const uint k)
{
    const uint quarter = get_local_id(0) % 4, row = get_local_id(0) % 32 / 4 * 4;
    #pragma unroll
    for (int p = 0; p < PANELS; p++) {
        right_load_codes(codes + p, panels[p], row, step, quarter);
        #pragma unroll
        for (int b = 0; b < BLOCKS; b++)
            right_load_fields(fields[p] + b, panels[p], row, b ? min(step * 32 + 16, k - 1) : step * 32, k);
    }
}

INLINE void load_rows(uint4 *left, global const uint4 *const *rows, const uint step, const uint k)
{
    #pragma unroll
    for (int i = 0; i < OCTETS; i++)
        left[i] = WHOLE_STEPS || step * 32 + get_local_id(0) % 4 * 8 < k ? rows[i][(size_t)step * 4] : (uint4)0;
}

// Adds a step of one panel. Of each 8 rows of the result, a lane has 2, by 4 columns.
INLINE void multiply_step(float4 sums[OCTETS][2], right_codes codes, const right_fields *fields,
                          const uint4 *left, const uint quarter)
{
    right_map maps[BLOCKS];
    #pragma unroll
    for (int block = 0; block < BLOCKS; block++) right_read_fields(maps + block, fields[block]);
    right_join(&codes, quarter);
    const float4 own = quarter < 2 ? maps[0].zero : maps[BLOCKS - 1].zero;
    uint4 pairs[4];
    #pragma unroll
    for (int i = 0; i < 4; i++) {
        const uint4 word = right_word(codes, i) >> right_shift(i);
        pairs[i] = (uint4)(centred_pair(word.x, own.x), centred_pair(word.y, own.y),
                           centred_pair(word.z, own.z), centred_pair(word.w, own.w));
    }
    #pragma unroll
    for (int block = 0; block < BLOCKS; block++) {
        const right_map map = maps[block];
        #pragma unroll
        for (int i = 0; i < OCTETS; i++) {
            const uint4 wide = BLOCKS == 1 || quarter / 2 == block ? left[i] : (uint4)0;
            const float4 low = multiply((uint4)(pairs[2].lo, pairs[3].lo), wide.hi,
                                        multiply((uint4)(pairs[0].lo, pairs[1].lo), wide.lo, 0));
            const float4 high = multiply((uint4)(pairs[2].hi, pairs[3].hi), wide.hi,
                                         multiply((uint4)(pairs[0].hi, pairs[1].hi), wide.lo, 0));
            sums[i][0] += (float4)(low.even, high.even) * map.scale;
            sums[i][1] += (float4)(low.odd, high.odd) * map.scale;
            if ({{has_minimum}}) {
                const float4 left_sums = multiply(ONES, wide.hi, multiply(ONES, wide.lo, 0));
                sums[i][0] += left_sums.x * map.minimum;
                sums[i][1] += left_sums.y * map.minimum;
            }
        }
    }
}

kernel __attribute__((reqd_work_group_size(32 * WARPS, 1, 1)))
void quantized_mma(
    {{parameters}})
{
    local float4 shares[WARPS][BLOCK_M][PITCH];

    const uint item = get_local_id(0), warp = item / 32, quarter = item % 4, four = item % 32 / 4;
    const uint group = get_group_id(0), groups_m = (m - 1) / BLOCK_M + 1, groups_n = (n - 1) / (32 * PANELS) + 1;
    const uint layer = ONE_LAYER ? 0 : group / groups_m / groups_n;
    const int first_row = ONE_LAYER ? 0 : group % groups_m * BLOCK_M;
    const int first_column = (ONE_LAYER ? group : group / groups_m % groups_n) * (32 * PANELS);
    const int part = layer % parts, batch = layer / parts;
    const uint first_step = part * (part_depth / 32), end = first_step + (min(part_depth, k - part * part_depth) + 31) / 32;
    {{batch_coordinates}}

    // Past an edge, the last panel and the last row are read again, for sums that nothing stores.
    global const uchar *panels[PANELS];
    global const uint4 *rows[OCTETS];
    float4 sums[PANELS][OCTETS][2];
    #pragma unroll
    for (int p = 0; p < PANELS; p++) {
        panels[p] = {{first_panel}} + min(first_column + 32 * p, n - 1) / 32 * {{panel_bytes}};
        #pragma unroll
        for (int i = 0; i < OCTETS; i++) sums[p][i][0] = sums[p][i][1] = 0;
    }
    #pragma unroll
    for (int i = 0; i < OCTETS; i++) {
        const int row = min(first_row + 8 * i + (int)four, m - 1);
        rows[i] = (global const uint4 *)({{left_row}}) + quarter;
    }

    // A step's registers are loaded again as soon as they have been used, for a step that is STAGES later.
    right_codes codes[STAGES][PANELS];
    right_fields fields[STAGES][PANELS][BLOCKS];
    uint4 left[STAGES][OCTETS];
    #pragma unroll
    for (int s = 0; s < STAGES; s++) {
        const uint step = first_step + warp + s * WARPS;
        if (step < end) load_weights(codes[s], fields[s], panels, step, k);
    }
    {{earlier_results}}
    #pragma unroll
    for (int s = 0; s < STAGES; s++) {
        const uint step = first_step + warp + s * WARPS;
        if (step < end) load_rows(left[s], rows, step, k);
    }
    #pragma nounroll
    for (uint lead = first_step + warp; lead < end; lead += STAGES * WARPS) {
        #pragma unroll
        for (int s = 0; s < STAGES; s++) {
            const uint step = lead + s * WARPS, next = step + STAGES * WARPS;
            if (step >= end) break;
            #pragma unroll
            for (int p = 0; p < PANELS; p++) multiply_step(sums[p], codes[s][p], fields[s][p], left[s], quarter);
            if (next >= end) continue;
            load_weights(codes[s], fields[s], panels, next, k);
            load_rows(left[s], rows, next, k);
        }
    }

    #pragma unroll
    for (int i = 0; i < PANELS * OCTETS * 2; i++) {
        const int p = i / 2 / OCTETS, octet = i / 2 % OCTETS;
        shares[warp][octet * 8 + quarter * 2 + i % 2][8 * p + four] = sums[p][octet][i % 2];
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    {{clear_fault}}
    for (uint place = item; place < min(BLOCK_M, m - first_row) * 32 * PANELS; place += 32 * WARPS) {
        const uint down = place / (32 * PANELS), across = place % (32 * PANELS);
        float value = 0;
        #pragma unroll
        for (int i = 0; i < WARPS; i++) value += ((local const float *)shares[i][down])[across];
        const int row = first_row + down, column = first_column + across;
        {{epilogue}}
    }
    {{report_fault}}
}
