// softmax(q k' * scale + mask) v on the tensor cores of sm_80 and later. The scores are never stored.
//
// Each warp of a work-group owns 16 queries, and they meet the keys KEYS at a time:
//
//     queries [16 x SIZE] x keys [SIZE x KEYS] -> scores, in registers -> weights x values [KEYS x VALUE_SIZE]
//
// The sums of the first product lie in the registers just as the second wants its left operand. Values
// arrive while the scores are worked out, and the next keys while the values are used.
//
// SIZE and VALUE_SIZE are rounded up to 16. Every line of q, k and v must be dense and start on 16 bytes.
// With LONG, there are too many keys for one f32 sum, so it is moved to a far one every NEAR_KEYS.
// Only the first `length` keys are read. With CAUSAL, query i sees keys 0 to i + `ahead`.

#define SIZE (({{size}} + 15) / 16 * 16)
#define VALUE_SIZE (({{value_size}} + 15) / 16 * 16)
#define KEYS {{keys_at_once}}
#define GROUP {{work_group_size}}
#define CAUSAL {{causal}}
#define LONG {{long}}

#define AMPERE 1
#define HALVES 2
#define NEAR_KEYS 4096
#define QUERIES (GROUP / 2)
#define KEY_PITCH (2 * SIZE + 16)
#define VALUE_PITCH (2 * max_of(SIZE, VALUE_SIZE) + 16)
#define max_of(a, b) (a > b ? a : b)
#define ROW(h) const int query = own_query + 8 * h;

{{rule}}

{{helpers}}

{{ptx}}

{{fragments}}

INLINE void await_block(void)
{
    asm volatile("cp.async.wait_all;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);
}

// Starts copying `lines` lines from line `top` on. `address` and `count` are in terms of `line` and `depth`.
#define FETCH(block, pitch, size, top, lines, address, count)                                   \
    _Pragma("unroll") for (uint chunk = 0; chunk < lines * size / 8; chunk += GROUP) {          \
        const int place = (chunk + item) / (size / 8), depth = (chunk + item) % (size / 8) * 8; \
        const int line = top + place;                                                           \
        if (lines * size / 8 % GROUP == 0 || place < lines)                                     \
            copy_chunk(block + place * pitch + 2 * depth, address, count);                      \
    }

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void attention_mma(
    {{parameters}})
{
    local uint4 storage[(KEYS * KEY_PITCH + max_of(KEYS, QUERIES) * VALUE_PITCH) / 16];
    local uchar *key_block = (local uchar *)storage, *value_block = key_block + KEYS * KEY_PITCH;

    const uint item = get_local_id(0), pieces = (queries - 1) / QUERIES + 1, job = get_group_id(0);
    const int batch = job / pieces, first_query = (pieces - 1 - job % pieces) * QUERIES;
    const int lane = item % 32, own_query = first_query + item / 32 * 16 + lane / 4;
    {{batch_coordinates}}
    {{clear_fault}}
    {{length}}
    {{report_fault}}

    FETCH(value_block, VALUE_PITCH, SIZE, first_query, QUERIES, {{query_chunk}})
    FETCH(key_block, KEY_PITCH, SIZE, 0, KEYS, {{key_chunk}})
    await_block();
    uint4 asked[SIZE / 16];
    #pragma unroll
    for (int d = 0; d < SIZE / 16; d++)
        asked[d] = load_fragments(value_block, item / 32 * 16, 16 * d, VALUE_PITCH, true);

    float sums[VALUE_SIZE / 8][4] = {0}, top[2] = {-INFINITY, -INFINITY}, total[2] = {0, 0}, sees[2] = {0, 0};
#if LONG
    float far_sums[VALUE_SIZE / 8][4] = {0}, far_top[2] = {-INFINITY, -INFINITY}, far_total[2] = {0, 0};
#endif
    {{may_skip}}
    const int end = CAUSAL && may_skip ? min(length, first_query + ahead + QUERIES) : length;
    for (int first = 0; first < end; first += KEYS) {
        await_block();
        FETCH(value_block, VALUE_PITCH, VALUE_SIZE, first, KEYS, {{value_chunk}})
        float scores[KEYS / 2] = {0};
        #pragma unroll
        for (int i = 0; i < SIZE / 16 * (KEYS / 16); i++) {
            const int d = i / (KEYS / 16), j = i % (KEYS / 16);
            const uint4 right = load_fragments(key_block, 16 * j, 16 * d, KEY_PITCH, true);
            multiply(scores + 8 * j, asked[d], right.xz);
            multiply(scores + 8 * j + 4, asked[d], right.yw);
        }

        const bool is_edge = first + KEYS > (CAUSAL ? min(length, first_query + ahead + 1) : length);
        {{weigh}}
        if (grew) {
            #pragma unroll
            for (int i = 0; i < VALUE_SIZE / 2; i++) sums[i / 4][i % 4] *= shrink[i / 2 % 2];
        }

        await_block();
        if (first + KEYS < end) FETCH(key_block, KEY_PITCH, SIZE, first + KEYS, KEYS, {{key_chunk}})
        #pragma unroll
        for (int j = 0; j < KEYS / 16; j++) {
            const uint4 weights = pack_weights(scores + 8 * j);
            #pragma unroll
            for (int d = 0; d < VALUE_SIZE / 16; d++) {
                const uint4 right = load_fragments(value_block, 16 * d, 16 * j, VALUE_PITCH, false);
                multiply(sums[2 * d], weights, right.xz);
                multiply(sums[2 * d + 1], weights, right.yw);
            }
        }

#if LONG
        const bool is_last = first + KEYS >= end;  // then the whole is left in the near sums
        if ((first + KEYS) % NEAR_KEYS == 0 || is_last) {
            #pragma unroll
            for (int h = 0; h < 2; h++) {
                const float fall = far_top[h] == top[h] ? 1 : power_of_two((far_top[h] - top[h]) * rate);
                far_top[h] = top[h];
                far_total[h] = fma(far_total[h], FOR_SUMS(fall), total[h]);
                total[h] = is_last ? far_total[h] : 0;
                #pragma unroll
                for (int i = 0; i < VALUE_SIZE / 4; i++) {
                    const int d = i / 2, at = 2 * h + i % 2;
                    far_sums[d][at] = fma(far_sums[d][at], FOR_SUMS(fall), sums[d][at]);
                    sums[d][at] = is_last ? far_sums[d][at] : 0;
                }
            }
        }
#endif
    }

    #pragma unroll
    for (int h = 0; h < 2; h++) {
        total[h] = row_sum(total[h]);
        if (RULE == ZERO_IF_MASKED) sees[h] = row_sum(sees[h]);
        const float factor = FACTOR(total[h], sees[h]);
        #pragma unroll
        for (int d = 0; d < VALUE_SIZE / 8; d++) {
            const int query = own_query + 8 * h, depth = 8 * d + lane % 4 * 2;
            const float2 value = (float2)(sums[d][2 * h], sums[d][2 * h + 1]) * factor;
            {{store}}
        }
    }
}
