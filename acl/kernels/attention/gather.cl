// Merges the SLICES partial results of each row, which lie in `slots`. If other parts have keys too, that is
// left in `partials`: for the work-group that arrives last with MERGES, and else for another launch.
barrier(CLK_LOCAL_MEM_FENCE);
const int chunks = min(ROWS, rows - first_row) * CHUNKS;
for (int i = item; i < chunks; i += GROUP) {
    const int row = i / CHUNKS, chunk = i % CHUNKS, depth = 4 * chunk;
    partial whole = NO_KEYS;
    #pragma unroll 8
    for (int slice = 0; slice < SLICES; slice++) merge(&whole, slots[slice][row][chunk], slots[slice][row][CHUNKS]);
#if SPLIT
    if (!MERGES || used > 1) {
        global float4 *own = PARTIAL((long)batch * queries + first_row + row, part);
        own[chunk] = whole.sums;
        if (chunk == 0) own[CHUNKS] = (float4)(whole.top, whole.total, whole.sees, 0);
        continue;
    }
#endif
    LOCATE(first_row + row)
    const float4 value = whole.sums * FACTOR(whole.total, whole.sees);
    {{store}}
}

#if MERGES
if (used == 1) return;
local uint earlier;
barrier(CLK_GLOBAL_MEM_FENCE);
if (item == 0) {
    uint count;  // the last arrival sets it back to 0
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(count) : "l"(counters + tile), "r"(used - 1) : "memory");
    earlier = count;
}
barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
if (earlier < used - 1) return;
for (int i = item; i < chunks; i += GROUP) {
    const int row = first_row + i / CHUNKS, depth = i % CHUNKS * 4;
    partial whole = NO_KEYS;
    merge_parts(&whole, PARTIAL((long)batch * queries + row, 0), i % CHUNKS, used);
    LOCATE(row)
    const float4 value = whole.sums * FACTOR(whole.total, whole.sees);
    {{store}}
}
#endif
