// Many rows times quantised weights, on Hopper's tensor cores, with float sums.
//
//     global --copy engine--> STAGES x [ left box | pieces of panels ]
//                                            |            | decoded into registers
//                                            +--> wgmma <-+
//
// The product is transposed, since only wgmma's tall operand can come from registers. A work-group stays on
// its multiprocessor and takes one BLOCK_M x BLOCK_N block after another. It has a warpgroup for each 64
// columns, and one more warp that starts the loads. A stage holds 64 of k; the piece of a panel there is laid
// out as a whole panel of 64 columns would be. A warp decodes half a panel, a step ahead of its multiplies.
//
// LOADERS   32, or 128 where the others need more registers: only a whole warpgroup can give its own up
// 64 divides k and part_depth; k is shared among `parts` blocks

#define BLOCK_M {{block_m}}
#define BLOCK_N {{block_n}}
#define STAGES {{stages}}
#define LOADERS {{loaders}}
#define PIECE_BYTES {{piece_bytes}}

#define CONSUMERS (BLOCK_N * 2)
#define PANELS (BLOCK_N / 32)
#define BAND 8  // rows of blocks walked together, so that both matrices stay in L2
#define BOX_BYTES (BLOCK_M * 128)

{{helpers}}

{{ptx}}

{{pairs}}

// Starts copying bytes. Both addresses and the count are multiples of 16.
INLINE void load_bytes(const uint target, global const uchar *source, const uint count, const uint barrier)
{
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :: "r"(target), "l"(source), "r"(count), "r"(barrier) : "memory");
}

// sums[64 x BLOCK_M] = tall[64 x 16] * wide[16 x BLOCK_M] + (accumulate ? sums : 0), asynchronously
INLINE void multiply(float *sums, const uint4 tall, const ulong wide, const uint accumulate)
{
    asm volatile("//sm_90a {.reg .pred p; setp.ne.u32 p, {{sum_accumulate}}, 0;"
                 " wgmma.mma_async.sync.aligned.m64n{{block_m}}k16.f32.{{type}}.{{type}} {"
                 {{sum_operands}}
                 "}, {{sum_matrices}}, p, 1, 1, 0;}"
                 : {{sum_constraints}}
                 : "r"(tall.x), "r"(tall.y), "r"(tall.z), "r"(tall.w), "l"(wide), "r"(accumulate));
}

INLINE void await_multiplies(float *sums)
{
    asm volatile("//sm_90a wgmma.wait_group.sync.aligned 0;"
                 : {{sum_constraints}}
                 :: "memory");
}

// Of 8 columns in two rows of weights, the pairs that are this lane's.
INLINE uint2 decode(local const uchar *piece, const uint row, const uint step, const uint quarter, const right_map map)
{
    const uint pair = get_local_id(0) % 4;
    right_codes codes;
    right_load_joined(&codes, piece, row, step, quarter);
    const uint2 word = right_word(codes, pair) >> right_shift(pair);
    return (uint2)(weight_pair(word.x, map.scale.x, map.zero.x, map.minimum.x),
                   weight_pair(word.y, map.scale.y, map.zero.y, map.minimum.y));
}

{{locate}}

kernel __attribute__((reqd_work_group_size(CONSUMERS + LOADERS, 1, 1)))
void quantized_hopper(
    {{parameters}})
{
    local uint4 storage[(STAGES * (BOX_BYTES + PANELS * PIECE_BYTES + 16) + 1024) / 16];
    const uint boxes = ((uint)(size_t)storage + 1023) & ~1023u;  // the swizzle repeats every 1024 bytes
    const uint pieces = boxes + STAGES * BOX_BYTES;
    const uint full = pieces + STAGES * PANELS * PIECE_BYTES, empty = full + 8 * STAGES;
    const uint item = get_local_id(0), lane = item % 32, warp = item / 32;

    if (item == 0) {
        for (int i = 0; i < STAGES; i++) {
            barrier_init(full + 8 * i, 1);
            barrier_init(empty + 8 * i, CONSUMERS / 32);
        }
        publish_local_writes();
    }
    if (item == CONSUMERS) acquire_map(maps);
    barrier(CLK_LOCAL_MEM_FENCE);

    const uint jobs_m = (m - 1) / BLOCK_M + 1, jobs_n = (n - 1) / BLOCK_N + 1;
    uint stage = 0, phase = 0;

    if (item >= CONSUMERS) {
        if (LOADERS == 128) give_registers(40);
        if (item > CONSUMERS) return;
        for (uint job = get_group_id(0); job < jobs; job += get_num_groups(0)) {
            const block at = locate(job, jobs_m, jobs_n, k, parts, part_depth);
            const int batch = at.batch, row = at.row;
            {{batch_coordinates}}
            for (uint depth = at.depth; depth < at.depth + 64 * at.steps; depth += 64) {
                const uint filled = full + 8 * stage;
                barrier_await(empty + 8 * stage, phase ^ 1);
                barrier_expect(filled, BOX_BYTES + PANELS * PIECE_BYTES);
                load_box(boxes + stage * BOX_BYTES, maps, {{left_box}}, filled);
                #pragma unroll
                for (int i = 0; i < PANELS; i++) {
                    // Past the edge, the last panel is read again, for sums that nothing stores.
                    global const uchar *source = {{first_panel}} + min(at.column / 32 + i, (n - 1) / 32) * {{panel_bytes}};
                    const uint target = pieces + (stage * PANELS + i) * PIECE_BYTES;
                    {{load_piece}}
                }
                if (++stage == STAGES) stage = 0, phase ^= 1;
            }
        }
    } else {
        if (LOADERS == 128) take_registers(232);
        local const uchar *own = (local const uchar *)storage + (pieces - (uint)(size_t)storage) + warp / 2 * PIECE_BYTES;
        const uint two = warp % 2 * 16 + lane / 4 * 2;  // the lane's rows of the panel
        float sums[BLOCK_M / 2] = {0};

        for (uint job = get_group_id(0); job < jobs; job += get_num_groups(0)) {
            const block at = locate(job, jobs_m, jobs_n, k, parts, part_depth);
            uint previous = 0;
            for (int turn = 0; turn < at.steps; turn++) {
                local const uchar *piece = own + stage * (PANELS * PIECE_BYTES);
                const ulong wide = matrix_descriptor(boxes + stage * BOX_BYTES);
                barrier_await(full + 8 * stage, phase);
                #pragma unroll
                for (int step = 0; step < 2; step++) {
                    uint4 tall[2];
                    #pragma unroll
                    for (int i = 0; i < 2; i++) {
                        right_map map;
                        right_load_map(&map, piece, two, 32 * step + 16 * i, 64);
                        tall[i] = (uint4)(decode(piece, two, step, 2 * i, map), decode(piece, two, step, 2 * i + 1, map));
                    }
                    begin_multiplies();
                    // 16 of k are 32 bytes of a line. Descriptors count in 16 bytes.
                    multiply(sums, tall[0], wide + 4 * step, turn | step);
                    multiply(sums, tall[1], wide + 4 * step + 2, 1);
                    commit_multiplies();
                    if (step == 0 && turn && lane == 0) barrier_arrive(empty + 8 * previous);
                }
                previous = stage;
                if (++stage == STAGES) stage = 0, phase ^= 1;
            }
            await_multiplies(sums);
            if (lane == 0) barrier_arrive(empty + 8 * previous);

            // Of every 8 rows of the result, a lane holds 2, by its 2 columns.
            const int batch = at.batch, part = at.part, column = at.column + warp / 2 * 32 + two;
            {{batch_coordinates}}
            {{clear_fault}}
            #pragma unroll
            for (int i = 0; i < BLOCK_M / 4; i++) {
                const int row = at.row + i / 2 * 8 + lane % 4 * 2 + i % 2;
                const float2 value = (float2)(sums[i / 2 * 4 + i % 2], sums[i / 2 * 4 + i % 2 + 2]);
                {{epilogue}}
            }
            {{report_fault}}
        }
    }
}
