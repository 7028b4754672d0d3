// softmax(q k' * scale + mask) v for few queries, at the speed of memory, on sm_80 and later.
//
// Every warp of a work-group has the same ROWS rows, and they take turns at the keys, KEYS at a time:
//
//     global --16 bytes a lane--> registers --mma--> scores -> weights --mma--> sums -> slots -> result
//
// Nothing passes through local memory until the end, so warps never wait for each other. That works because
// a product may sum in any order: a lane's 8 neighbouring elements of a key stand for whichever depths the
// tensor cores expect of that lane, and the queries are dealt out alike. The sums are transposed, since
// a tile has 16 rows but only 8 columns: of each 64 depths, lane l has 8 from l / 4 * 8 on, for the two queries
// from l % 4 * 2 on. As soon as a product has read its registers, their next load starts.
//
// Every line of q, k and v must be dense, start on 16 bytes and be a multiple of 8 long.
// Only the first `length` keys are read. With CAUSAL, query i sees keys 0 to i + `ahead`.

#define SIZE {{size}}
#define VALUE_SIZE {{value_size}}
#define CAUSAL {{causal}}
#define ROWS {{rows}}
#define KEYS {{keys_at_once}}
#define GROUP {{work_group_size}}
#define SPLIT {{split}}
#define MERGES {{merges}}

#define AMPERE 1
#define PARTS_AT_ONCE 16
#define HALVES (ROWS / 8)
#define SLICES (GROUP / 32)
#define STEP (SLICES * KEYS)
#define KEY_RUNS ((SIZE + 31) / 32)
#define VALUE_RUNS ((VALUE_SIZE + 63) / 64)
#define LOCATE(row) const int head = {{first_head}} + (row) / queries, query = (row) % queries;
#define ROW(h) const int head = own_head[h], query = own_query[h];

{{rule}}

{{helpers}}

{{ptx}}

{{fragments}}

{{partial}}

// Starts loading 8 elements, or gives zeros.
INLINE uint4 load_run(global const ushort *source, const bool exists)
{
    uint a = 0, b = 0, c = 0, d = 0;
    asm volatile("{.reg .pred p; setp.ne.u32 p, %5, 0;"
                 " @p ld.global.nc.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];}"
                 : "+r"(a), "+r"(b), "+r"(c), "+r"(d) : "l"(source), "r"((uint)exists));
    return (uint4)(a, b, c, d);
}

INLINE float from_lane(const float x, const int lane)
{
    float other;
    asm volatile("shfl.sync.idx.b32 %0, %1, %2, 31, -1;" : "=f"(other) : "f"(x), "r"(lane));
    return other;
}

// Element e of two runs, as a pair.
INLINE uint pair_of(const uint4 low, const uint4 high, const int e)
{
    const uint lows[4] = {low.x, low.y, low.z, low.w}, highs[4] = {high.x, high.y, high.z, high.w};
    uint pair;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(pair) : "r"(lows[e / 2]), "r"(highs[e / 2]), "r"(e % 2 ? 0x7632 : 0x5410));
    return pair;
}

#define LOAD_KEYS(first)                                                                            \
    _Pragma("unroll") for (int i = 0; i < KEYS / 8 * KEY_RUNS; i++) {                               \
        const int key = first + i / KEY_RUNS * 8 + lane / 4, run = i % KEY_RUNS * 32;               \
        const long depth = lane % 4 * 8;                                                            \
        key_runs[i] = load_run({{key_address}} + run, key < end && run + depth < SIZE);             \
    }

#define LOAD_VALUES(first)                                                                          \
    _Pragma("unroll") for (int i = 0; i < KEYS / 4 * VALUE_RUNS; i++) {                             \
        const int j = i / VALUE_RUNS, key = first + j / 2 * 8 + lane % 4 * 2 + j % 2;               \
        const long depth = lane / 4 * 8, run = i % VALUE_RUNS * 64;                                 \
        value_runs[i % VALUE_RUNS][j] = load_run({{value_address}} + run, key < end && run + depth < VALUE_SIZE); \
    }

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void attention_mma_split(
    {{parameters}})
{
    local float4 slots[SLICES][ROWS][CHUNKS + 1];
    const int item = get_local_id(0), lane = item & 31, warp = item >> 5;
    {{share}}

    uint4 key_runs[KEYS / 8 * KEY_RUNS], value_runs[VALUE_RUNS][KEYS / 4], asked[2][KEY_RUNS] = {0};
    int own_head[2], own_query[2];
    LOAD_KEYS(start + warp * KEYS)
    #pragma unroll
    for (int h = 0; h < HALVES; h++) {
        LOCATE(min(first_row + lane / 4 + 8 * h, rows - 1))
        own_head[h] = head, own_query[h] = query;
        #pragma unroll
        for (int i = 0; i < KEY_RUNS; i++) {
            const int depth = 32 * i + lane % 4 * 8;
            asked[h][i] = load_run({{query_address}}, depth < SIZE);
        }
    }
    LOAD_VALUES(start + warp * KEYS)

    float sums[HALVES][VALUE_RUNS * 16] = {0}, top[2] = {-INFINITY, -INFINITY}, total[2] = {0, 0}, sees[2] = {0, 0};
    for (int first = start + warp * KEYS; first < end; first += STEP) {
        float scores[KEYS / 2] = {0};
        #pragma unroll
        for (int i = 0; i < KEYS / 8 * KEY_RUNS; i++) {
            const int j = i % (KEYS / 8), run = i / (KEYS / 8);
            const uint4 upper = asked[0][run], lower = asked[1][run], right = key_runs[j * KEY_RUNS + run];
            multiply(scores + 4 * j, (uint4)(upper.x, lower.x, upper.y, lower.y), right.xy);
            multiply(scores + 4 * j, (uint4)(upper.z, lower.z, upper.w, lower.w), right.zw);
        }
        LOAD_KEYS(first + STEP)

        const bool is_edge = first + KEYS > (CAUSAL ? min(length, ahead + 1) : length);
        {{weigh}}
        if (grew) {
            #pragma unroll
            for (int i = 0; i < 2 * HALVES; i++) {
                const float factor = from_lane(shrink[i / 2], lane % 4 * 8 + i % 2 * 4);
                #pragma unroll
                for (int e = 0; e < VALUE_RUNS * 8; e++) sums[i / 2][2 * e + i % 2] *= factor;
            }
        }

        #pragma unroll
        for (int j = 0; j < KEYS / 16; j++) {
            const uint4 weights = pack_weights(scores + 8 * j);
            #pragma unroll
            for (int e = 0; e < VALUE_RUNS * 8; e += 2) {
                const uint4 *runs = value_runs[e / 8] + 4 * j;
                const uint4 values = (uint4)(pair_of(runs[0], runs[1], e % 8), pair_of(runs[0], runs[1], e % 8 + 1),
                                             pair_of(runs[2], runs[3], e % 8), pair_of(runs[2], runs[3], e % 8 + 1));
                #pragma unroll
                for (int h = 0; h < HALVES; h++) multiply(sums[h] + 2 * e, values, h ? weights.yw : weights.xz);
            }
        }
        LOAD_VALUES(first + STEP)
    }

    #pragma unroll
    for (int h = 0; h < HALVES; h++) {
        const float4 notes = (float4)(top[h] * UNIT, row_sum(total[h]), RULE == ZERO_IF_MASKED ? row_sum(sees[h]) : 0, 0);
        if (lane % 4 == 0) slots[warp][8 * h + lane / 4][CHUNKS] = notes;
        #pragma unroll
        for (int i = 0; i < VALUE_RUNS * 4; i++) {
            const int row = 8 * h + lane % 4 * 2 + i % 2, chunk = i / 4 * 16 + lane / 4 * 2 + i / 2 % 2;
            const float *four = sums[h] + i / 2 * 8 + i % 2;
            if (chunk < CHUNKS) slots[warp][row][chunk] = (float4)(four[0], four[2], four[4], four[6]);
        }
    }
    {{gather}}
}
