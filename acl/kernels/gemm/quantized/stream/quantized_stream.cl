// A few rows times quantised weights, for any GPU. A work-group computes M0 rows by one panel's 32 columns.
//
// It has SLICES slices of 32 items, which take the panel's steps in turn. A slice reads a step whole, 16 bytes
// to an item: a quarter of the step's k, for 4 columns of the result. The items' sums meet in local memory.
//
// With IMAGE, the codes are read through one.
// part_depth is a multiple of 32; k is shared among `parts` work-groups

#define M0 {{m0}}
#define SLICES {{slices}}
#define STAGES {{stages}}  // steps that a slice has in flight
#define IMAGE {{has_image}}

{{helpers}}

#if IMAGE
#define CODES_PARAMETERS , read_only image1d_buffer_t image, const uint first_pixel
#define CODES , b_image, first_column / 32 * b_pixels
#else
#define CODES_PARAMETERS
#define CODES
#endif

INLINE void load_step(right_codes *codes, right_fields *fields, global const uchar *panel, const uint step, const uint k
                      CODES_PARAMETERS)
{
    const uint quarter = get_local_id(0) % 4, row = get_local_id(0) % 32 / 4 * 4;
#if IMAGE
    right_read_codes(codes, image, first_pixel, row, step, quarter);
#else
    right_load_codes(codes, panel, row, step, quarter);
#endif
    right_load_fields(fields, panel, row, min(step * 32 + quarter * 8, k - 1), k);
}

kernel __attribute__((reqd_work_group_size(32 * SLICES, 1, 1)))
void quantized_stream(
    {{parameters}})
{
    local float4 shares[M0][SLICES * 4][8];

    const uint item = get_local_id(0), slice = item / 32, quarter = item % 4, four = item % 32 / 4;
    const uint group = get_group_id(0), groups_m = (m - 1) / M0 + 1, panels = (n - 1) / 32 + 1;
    const int first_row = group % groups_m * M0, first_column = group / groups_m % panels * 32;
    const int part = group / groups_m / panels % parts, batch = group / groups_m / panels / parts;
    const uint first_step = part * (part_depth / 32), end = first_step + (min(part_depth, k - part * part_depth) + 31) / 32;
    global const uchar *panel = {{first_panel}} + first_column / 32 * {{panel_bytes}};
    {{batch_coordinates}}

    float4 sums[M0];
    #pragma unroll
    for (int i = 0; i < M0; i++) sums[i] = 0;

    // A step's registers are loaded again as soon as they have been used, for a step that is STAGES later.
    right_codes loaded[STAGES];
    right_fields fields[STAGES];
    #pragma unroll
    for (int s = 0; s < STAGES; s++) {
        const uint step = first_step + slice + s * SLICES;
        if (step < end) load_step(loaded + s, fields + s, panel, step, k CODES);
    }
    for (uint lead = first_step + slice; lead < end; lead += STAGES * SLICES) {
        #pragma unroll
        for (int s = 0; s < STAGES; s++) {
            const uint step = lead + s * SLICES, next = step + STAGES * SLICES;
            if (step >= end) break;
            right_codes codes = loaded[s];
            right_map map;
            right_join(&codes, quarter);
            right_read_fields(&map, fields[s]);
            #pragma unroll
            for (int i = 0; i < M0; i++) {
                float4 sum = 0;
                float left_sum = 0;
                #pragma unroll
                for (int d = 0; d < 8; d += 4) {
                    const int row = first_row + i, depth = step * 32 + quarter * 8 + d;
                    {{load_left}}
                    sum += right_centred(codes, d, map) * left.x;
                    sum += right_centred(codes, d + 1, map) * left.y;
                    sum += right_centred(codes, d + 2, map) * left.z;
                    sum += right_centred(codes, d + 3, map) * left.w;
                    left_sum += (left.x + left.y) + (left.z + left.w);
                }
                sums[i] += sum * map.scale;
                if ({{has_minimum}}) sums[i] += left_sum * map.minimum;
            }
            if (next < end) load_step(loaded + s, fields + s, panel, next, k CODES);
        }
    }

    #pragma unroll
    for (int i = 0; i < M0; i++) shares[i][slice * 4 + quarter][four] = sums[i];
    barrier(CLK_LOCAL_MEM_FENCE);

    {{clear_fault}}
    for (uint place = item; place < 32 * M0; place += 32 * SLICES) {
        float value = 0;
        for (int i = 0; i < SLICES * 4; i++) value += ((local const float *)shares[place / 32][i])[place % 32];
        const int row = first_row + place / 32, column = first_column + place % 32;
        {{epilogue}}
    }
    {{report_fault}}
}
