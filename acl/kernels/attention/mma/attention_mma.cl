// softmax(q k' * scale + mask) v on the tensor cores of sm_80 and later. The scores are never stored.
//
// A work-group owns 64 queries, 16 to a warp, and meets the keys 64 at a time:
//
//     queries [16 x SIZE] x keys [SIZE x 64] -> scores, in registers -> weights x values [64 x VALUE_SIZE]
//
// The sums of the first product lie in the registers just as the second wants its left operand. Values
// arrive while the scores are worked out, and the next keys while the values are used. Of each 16 x 8
// tile a lane holds a pair of columns in two rows that are 8 apart; four lanes share those rows.
//
// SIZE and VALUE_SIZE are rounded up to 16. Every line of q, k and v must be dense and start on 16 bytes.
// With LONG, there are too many keys for one f32 sum, so it is moved to a far one every NEAR_KEYS.
// Only the first `length` keys are read. With CAUSAL, query i sees keys 0 to i + `ahead`.

#define SIZE {{padded_size}}
#define VALUE_SIZE {{padded_value_size}}
#define CAUSAL {{causal}}
#define LONG {{long}}
#define NEAR_KEYS 4096
#define AMPERE 1
#define KEY_PITCH (2 * SIZE + 16)
#define VALUE_PITCH (2 * max_of(SIZE, VALUE_SIZE) + 16)
#define max_of(a, b) (a > b ? a : b)

{{rule}}

{{helpers}}

{{ptx}}

INLINE float swap_lanes(const float x, const int distance)
{
    float other;
    asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=f"(other) : "f"(x), "r"(distance));
    return other;
}

INLINE uint pack_pair(const float *pair)
{
    uint packed;
    asm("cvt.rn.{{type}}x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(pair[1]), "f"(pair[0]));
    return packed;
}

INLINE float power(const float x)
{
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * M_LOG2E_F));
    return result;
}

INLINE void await_block(void)
{
    asm volatile("cp.async.wait_all;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);
}

// Starts copying 64 lines from line `top` on. `address` and `count` are in terms of `line` and `depth`.
#define FETCH(block, pitch, size, top, address, count)                                          \
    _Pragma("unroll") for (uint chunk = 0; chunk < 8 * size; chunk += 128) {                    \
        const int place = (chunk + item) / (size / 8), depth = (chunk + item) % (size / 8) * 8; \
        const int line = top + place;                                                           \
        copy_chunk(block + place * pitch + 2 * depth, address, count);                          \
    }

kernel __attribute__((reqd_work_group_size(128, 1, 1)))
void attention_mma(
    {{parameters}})
{
    local uint4 storage[4 * (KEY_PITCH + VALUE_PITCH)];
    local uchar *key_block = (local uchar *)storage, *value_block = key_block + 64 * KEY_PITCH;

    const uint item = get_local_id(0), lane = item % 32, pieces = (queries - 1) / 64 + 1;
    const int batch = get_group_id(0) / pieces, first_query = (pieces - 1 - get_group_id(0) % pieces) * 64;
    const int own_query = first_query + item / 32 * 16 + lane / 4;
    {{batch_coordinates}}
    {{clear_fault}}
    {{length}}
    {{report_fault}}

    FETCH(value_block, VALUE_PITCH, SIZE, first_query, {{query_chunk}})
    FETCH(key_block, KEY_PITCH, SIZE, 0, {{key_chunk}})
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
    const int end = CAUSAL && may_skip ? min(length, first_query + ahead + 64) : length;
    for (int first = 0; first < end; first += 64) {
        await_block();
        FETCH(value_block, VALUE_PITCH, VALUE_SIZE, first, {{value_chunk}})
        float scores[8][4] = {0};
        #pragma unroll
        for (int i = 0; i < SIZE / 4; i++) {
            const int d = i / 4, j = i % 4;
            const uint4 right = load_fragments(key_block, 16 * j, 16 * d, KEY_PITCH, true);
            multiply(scores[2 * j], asked[d], right.xz);
            multiply(scores[2 * j + 1], asked[d], right.yw);
        }

        #pragma unroll
        for (int h = 0; h < 2; h++) {
            const int query = own_query + 8 * h, seen = CAUSAL ? min(length, query + ahead + 1) : length;
            const float old_top = top[h];
            #pragma unroll
            for (int j = 0; j < 8; j++) {
                const int key = first + 8 * j + lane % 4 * 2;
                const float2 product = (float2)(scores[j][2 * h], scores[j][2 * h + 1]) * scale;
                float2 score = RULE == ZERO_IF_MASKED ? (float2)0 : product;
                {{mask}}
                score = (float2)(key < seen ? score.x : -INFINITY, key + 1 < seen ? score.y : -INFINITY);
                if (RULE == ZERO_IF_MASKED) {
                    if (score.x != -INFINITY || score.y != -INFINITY) sees[h] = 1;
                    score += (float2)(key < length ? product.x : 0, key + 1 < length ? product.y : 0);
                }
                scores[j][2 * h] = score.x;
                scores[j][2 * h + 1] = score.y;
                top[h] = fmax(top[h], fmax(scores[j][2 * h], scores[j][2 * h + 1]));
            }
            top[h] = fmax(top[h], swap_lanes(top[h], 1));
            top[h] = fmax(top[h], swap_lanes(top[h], 2));
            const float base = top[h] == -INFINITY ? 0 : top[h];
            const float fall = power(old_top - base), shrink = FOR_SUMS(fall);
            total[h] *= shrink;
            #pragma unroll
            for (int i = 0; i < 16; i++) {
                const float weight = power(scores[i / 2][2 * h + i % 2] - base);
                total[h] += weight;
                scores[i / 2][2 * h + i % 2] = FOR_SUMS(weight);
            }
            #pragma unroll
            for (int i = 0; i < VALUE_SIZE / 4; i++) sums[i / 2][2 * h + i % 2] *= shrink;
        }

        await_block();
        if (first + 64 < end) FETCH(key_block, KEY_PITCH, SIZE, first + 64, {{key_chunk}})
        #pragma unroll
        for (int j = 0; j < 4; j++) {
            const uint4 weights = (uint4)(pack_pair(scores[2 * j]), pack_pair(scores[2 * j] + 2),
                                          pack_pair(scores[2 * j + 1]), pack_pair(scores[2 * j + 1] + 2));
            #pragma unroll
            for (int d = 0; d < VALUE_SIZE / 16; d++) {
                const uint4 right = load_fragments(value_block, 16 * d, 16 * j, VALUE_PITCH, false);
                multiply(sums[2 * d], weights, right.xz);
                multiply(sums[2 * d + 1], weights, right.yw);
            }
        }

#if LONG
        const bool is_last = first + 64 >= end;  // then the whole is left in the near sums
        if ((first + 64) % NEAR_KEYS == 0 || is_last) {
            #pragma unroll
            for (int h = 0; h < 2; h++) {
                const float fall = power(far_top[h] - (top[h] == -INFINITY ? 0 : top[h]));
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
        total[h] += swap_lanes(total[h], 1);
        total[h] += swap_lanes(total[h], 2);
        if (RULE == ZERO_IF_MASKED) {
            sees[h] += swap_lanes(sees[h], 1);
            sees[h] += swap_lanes(sees[h], 2);
        }
        const float factor = FACTOR(total[h], sees[h]);
        #pragma unroll
        for (int d = 0; d < VALUE_SIZE / 8; d++) {
            const int query = own_query + 8 * h, depth = 8 * d + lane % 4 * 2;
            const float2 value = (float2)(sums[d][2 * h], sums[d][2 * h + 1]) * factor;
            {{store}}
        }
    }
}
