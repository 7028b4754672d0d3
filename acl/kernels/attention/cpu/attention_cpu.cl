// softmax(q k' * scale + mask) v for CPUs, as two matrix products in the manner of gemm_cpu.cl.
//
// Queries lie across the lanes, VECTORS vectors of them to a tile, so softmax needs no sums across lanes:
//
//     keys [KEYS x SIZE] x asked [SIZE x tile] -> scores [KEYS x tile] -> weights, in place
//     values' [VALUE_SIZE x KEYS] x weights    -> sums [VALUE_SIZE x tile]
//
// Both products keep M0 x VECTORS sums in registers. A task has up to TILES tiles of one head, and copies
// each block of keys and values once for them all, as dense floats. For each query it keeps the greatest
// score so far (`top`) and the `total` of the weights. That and the sums shrink whenever `top` grows.
//
// KEYS     a multiple of M0
// CAUSAL   query i sees keys 0 to i + `ahead`
// LONG     there are too many keys for one f32 sum, so it is moved to a far one after each block
// Only the first `length` keys are read.

#define WIDTH {{width}}
#define M0 {{m0}}
#define VECTORS {{vectors}}
#define KEYS {{keys}}
#define TILES {{tiles}}
#define SIZE {{size}}
#define VALUE_SIZE {{value_size}}
#define CAUSAL {{causal}}
#define MASKED {{masked}}
#define LONG {{long}}

#define TILE (VECTORS * WIDTH)
#define KEY_PITCH ((SIZE + WIDTH - 1) / WIDTH * WIDTH)
#define VALUE_PITCH ((VALUE_SIZE + WIDTH - 1) / WIDTH * WIDTH)
// The sums end in one or two short tiles. Two share the rows where a lone one would be too low to hide latency.
#define REST (VALUE_SIZE % M0)
#define LAST_ROWS (REST && 2 * REST <= M0 && VALUE_SIZE > M0 && (M0 + REST) % 2 == 0 ? M0 + REST : REST)
#define SHORT_M0 (LAST_ROWS > M0 ? LAST_ROWS / 2 : REST)
#define EACH_VECTOR _Pragma("unroll") for (int j = 0; j < VECTORS; j++)
#define WEIGHT_OF(x) {{exp2}}((x) * M_LOG2E_F)

{{rule}}

typedef float{{width}} floats;
typedef struct { floats top, total, far_total, sees; } notes;

{{helpers}}

{{far_sums}}

// sum[i] = the sum of left[i * down + n * across] * right[n] over `count` of n. `rows` is a constant.
INLINE void multiply(floats (*sum)[VECTORS], local const float *left, const int down, const int across,
                     local const floats *right, const int count, const int rows)
{
    #pragma unroll
    for (int i = 0; i < M0; i++) EACH_VECTOR sum[i][j] = 0;
    #pragma unroll 4
    for (int n = 0; n < count; n++, left += across, right += VECTORS) {
        #pragma unroll
        for (int i = 0; i < M0; i++)
            if (i < rows) EACH_VECTOR sum[i][j] = fma((floats)left[i * down], right[j], sum[i][j]);
    }
}

// Adds `count` weighted values to `rows` rows of sums, which first shrink.
INLINE void add_values(local floats *sums, local floats *far_sums, const floats *shrink, local const float *values,
                       local const floats *weights, const int count, const int rows)
{
    floats sum[M0][VECTORS];
    multiply(sum, values, 1, VALUE_PITCH, weights, count, rows);
    #pragma unroll
    for (int i = 0; i < M0; i++) {
        if (i < rows) EACH_VECTOR {
            const int at = i * VECTORS + j;
            sums[at] = fma(sums[at], shrink[j], sum[i][j]);
            if (LONG) MOVE(sums[at], far_sums[at], shrink[j])
        }
    }
}

{{transpose}}

// PoCL compiles a kernel's body three times over, and a function that it calls only once.
__attribute__((noinline)) void run_task(
    const int task, local floats *restrict asked, local floats *restrict sums, local floats *restrict far_sums,
    local floats *restrict scores, local float *restrict key_block, local float *restrict value_block,
    {{parameters}})
{
    const int batch = task / pieces, piece = pieces - 1 - task % pieces, all_tiles = (queries - 1) / TILE + 1;
    const int first_tile = (long)piece * all_tiles / pieces, tiles = (piece + 1L) * all_tiles / pieces - first_tile;
    const int first_query = first_tile * TILE;
    {{batch_coordinates}}
    {{clear_fault}}
    {{length}}
    {{report_fault}}
    {{may_skip}}

    notes noted[TILES * VECTORS];
    for (int vector = 0; vector < tiles * VECTORS; vector++) {
        noted[vector] = (notes){(floats)-INFINITY, (floats)0, (floats)0, (floats)0};
        for (int depth = 0; depth < SIZE; depth += WIDTH) {
            floats square[WIDTH];
            #pragma unroll
            for (int i = 0; i < WIDTH; i++) {
                const int query = min(first_query + vector * WIDTH + i, queries - 1);
                {{load_query}}
                square[i] = loaded * scale;
            }
            transpose(square);
            #pragma unroll
            for (int i = 0; i < WIDTH; i++)
                asked[(vector / VECTORS * KEY_PITCH + depth + i) * VECTORS + vector % VECTORS] = square[i];
        }
    }
    for (int i = 0; i < tiles * VALUE_PITCH * VECTORS; i++) {
        sums[i] = 0;
        if (LONG) far_sums[i] = 0;
    }

    const bool skips = CAUSAL && may_skip;
    const int end = skips ? min(length, first_query + tiles * TILE + ahead) : length;
    for (int first = 0; first < end; first += KEYS) {
        const int copied = min(KEYS, end - first);
        for (int line = 0; line < copied + M0 - 1 && line < KEYS; line++) {
            const int key = first + min(line, copied - 1);  // the last one fills up a tile
            for (int depth = 0; depth < SIZE; depth += WIDTH) {
                {{load_key}}
                *(local floats *)(key_block + line * KEY_PITCH + depth) = loaded;
            }
            for (int depth = 0; depth < VALUE_SIZE; depth += WIDTH) {
                {{load_value}}
                *(local floats *)(value_block + line * VALUE_PITCH + depth) = loaded;
            }
        }

        for (int tile = 0; tile < tiles; tile++) {
            const int tile_query = first_query + tile * TILE;
            const int count = skips ? min(copied, tile_query + TILE + ahead - first) : copied;
            if (count <= 0) continue;
            notes *own = noted + tile * VECTORS;
            floats top[VECTORS], base[VECTORS], shrink[VECTORS], total[VECTORS];
            EACH_VECTOR top[j] = own[j].top;

            const bool is_plain = !MASKED && RULE != ZERO_IF_MASKED && !(CAUSAL && first + copied > tile_query + ahead + 1);
            for (int line = 0; line < count; line += M0) {
                floats sum[M0][VECTORS];
                multiply(sum, key_block + line * KEY_PITCH, KEY_PITCH, 1, asked + tile * KEY_PITCH * VECTORS, SIZE, M0);
                #pragma unroll
                for (int i = 0; i < M0; i++) EACH_VECTOR scores[(line + i) * VECTORS + j] = sum[i][j];
                if (is_plain) EACH_VECTOR {
                    #pragma unroll
                    for (int i = 0; i < M0; i++) top[j] = sum[i][j] > top[j] ? sum[i][j] : top[j];
                }
            }
            for (int line = 0; line < count && !is_plain; line++) {
                EACH_VECTOR {
                    const int key = first + line, query = tile_query + j * WIDTH;
                    const floats product = scores[line * VECTORS + j];
                    floats score = RULE == ZERO_IF_MASKED ? (floats)0 : product;
                    {{mask}}
                    if (CAUSAL) score = (floats)({{lanes}}) < (floats)(key - query - ahead) ? (floats)-INFINITY : score;
                    if (RULE == ZERO_IF_MASKED) {
                        own[j].sees = score == -INFINITY ? own[j].sees : (floats)1;
                        score += product;
                    }
                    scores[line * VECTORS + j] = score;
                    top[j] = score > top[j] ? score : top[j];
                }
            }

            EACH_VECTOR {
                if (LONG) top[j] = ceil(top[j]);  // or scores that creep upward would round the sums at every step
                base[j] = top[j] == -INFINITY ? (floats)0 : top[j];
                const floats fall = WEIGHT_OF(own[j].top - base[j]);
                shrink[j] = FOR_SUMS(fall), own[j].top = top[j], total[j] = 0;
            }
            for (int line = 0; line < count; line++) {
                EACH_VECTOR {
                    const floats weight = WEIGHT_OF(scores[line * VECTORS + j] - base[j]);
                    total[j] += weight;
                    scores[line * VECTORS + j] = FOR_SUMS(weight);
                }
            }
            EACH_VECTOR {
                own[j].total = fma(own[j].total, shrink[j], total[j]);
                if (LONG) MOVE(own[j].total, own[j].far_total, shrink[j])
            }

            int depth = 0, at = tile * VALUE_PITCH * VECTORS;
            for (; depth + M0 <= VALUE_SIZE - LAST_ROWS; depth += M0, at += M0 * VECTORS)
                add_values(sums + at, far_sums + LONG * at, shrink, value_block + depth, scores, count, M0);
            for (; depth < VALUE_SIZE; depth += SHORT_M0, at += SHORT_M0 * VECTORS)
                add_values(sums + at, far_sums + LONG * at, shrink, value_block + depth, scores, count, SHORT_M0);
        }
    }

    for (int vector = 0; vector < tiles * VECTORS; vector++) {
        const floats total = LONG ? noted[vector].far_total : noted[vector].total;
        const floats factor = FACTOR(total, noted[vector].sees);
        local const floats *whole = (LONG ? far_sums : sums) + vector / VECTORS * VALUE_PITCH * VECTORS + vector % VECTORS;
        for (int depth = 0; depth < VALUE_SIZE; depth += WIDTH) {
            floats square[WIDTH];
            #pragma unroll
            for (int i = 0; i < WIDTH; i++) square[i] = whole[(depth + i) * VECTORS] * factor;
            transpose(square);
            #pragma unroll
            for (int i = 0; i < WIDTH; i++) {
                const int query = first_query + vector * WIDTH + i;
                const floats value = square[i];
                if (query >= queries) break;
                {{store}}
            }
        }
    }
}

kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void attention_cpu(
    {{parameters}})
{
    local floats asked[TILES * KEY_PITCH * VECTORS], scores[KEYS * VECTORS];
    local floats sums[TILES * VALUE_PITCH * VECTORS], far_sums[LONG ? TILES * VALUE_PITCH * VECTORS : 1];
    local floats key_block[KEYS * KEY_PITCH / WIDTH], value_block[KEYS * VALUE_PITCH / WIDTH];
    run_task(get_group_id(0), asked, sums, far_sums, scores, (local float *)key_block, (local float *)value_block,
             {{names}});
}
