// Lays quantised weights out in panels, as decode.cl reads them. Rows and columns that only fill a panel or
// a step get zeros.
//
// `pieces` work items share a row, taking its steps and the values of its fields in turn.

#define BITS {{bits}}

{{helpers}}

kernel __attribute__((reqd_work_group_size({{work_group_size}}, 1, 1)))
void pack_weights(
    {{parameters}})
{
    const size_t item = get_global_id(0);
    const uint lane = item % 32, piece = item / 32 % pieces, row = item / 32 / pieces * 32 + lane;
    const uint steps = (columns + 31) / 32;
    global uchar *panel = {{packed}} + row / 32 * panel_bytes;

    for (uint step = piece; step < steps; step += pieces) {
        uint low[4] = {0}, high[4] = {0};
        if (row < rows) {
            {{find_codes}}
            #pragma unroll
            for (uint place = 0; place < 32; place++) {
                const uint quarter = place / 8, nibble = place % 8 / 2 + place % 2 * 4;
                const uint i = first + place, code = {{code}};
                if (BITS == 8) {
                    (nibble % 2 ? high : low)[quarter] |= code << nibble / 2 * 8;
                } else {
                    low[quarter] |= (code & 15) << 4 * nibble;
                    high[quarter * (BITS - 4) / 4] |= code >> 4 << (4 * nibble + quarter * (BITS - 4) % 4);
                }
            }
        }
        global uint *words = (global uint *)(panel + (size_t)step * (128 * BITS)) + lane % 8;
        #pragma unroll
        for (uint i = 0; i < 4; i++) {
            words[(lane / 8 * 4 + i) * 8] = low[i];
            if (i + 4 < BITS) words[128 + (lane / 8 * (BITS - 4) + i) * 8] = high[i];
        }
    }

    global uchar *field = panel + (size_t)steps * (128 * BITS);
    {{copy_fields}}
}
