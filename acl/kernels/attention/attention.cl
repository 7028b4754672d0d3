// softmax(q k' * scale + mask) v for any device. The scores are never stored.
//
// A work item owns WIDTH queries, one in each lane of its vectors, so softmax needs no sums across lanes.
// It meets the keys KEYS at a time, and keeps the greatest score so far (`top`), the sum of the weights
// (`total`) and the weighted sum of the values (`sums`). The last two shrink whenever `top` grows.
//
// SIZE, VALUE_SIZE   the elements of a key and of a value, read RUN at a time
// CAUSAL             a query sees no key that comes after its own place

#define WIDTH {{width}}
#define RUN {{run}}
#define SIZE {{size}}
#define VALUE_SIZE {{value_size}}
#define CAUSAL {{causal}}
#define KEYS {{keys_at_once}}

typedef {{floats}} floats;
typedef union { {{run_floats}} all; float at[RUN]; } run;

{{helpers}}

kernel __attribute__((reqd_work_group_size({{work_group_size}}, 1, 1)))
void attention(
    {{parameters}})
{
    const int pieces = (queries - 1) / WIDTH + 1;
    const int batch = get_global_id(0) / pieces, query = get_global_id(0) % pieces * WIDTH;
    if (batch >= batches) return;
    {{batch_coordinates}}

    floats asked[SIZE], sums[VALUE_SIZE], top = -INFINITY, total = 0;
    for (int depth = 0; depth < SIZE; depth++) {
        {{load_query}}
        asked[depth] = loaded * scale;
    }
    for (int depth = 0; depth < VALUE_SIZE; depth++) sums[depth] = 0;

    const int end = CAUSAL ? min(keys, query + WIDTH) : keys;
    for (int first = 0; first < end; first += KEYS) {
        floats scores[KEYS];
        #pragma unroll
        for (int j = 0; j < KEYS; j++) scores[j] = 0;
        for (int depth = 0; depth < SIZE; depth += RUN) {
            #pragma unroll
            for (int j = 0; j < KEYS; j++) {
                const int key = min(first + j, end - 1);
                {{load_key}}
                const run part = {loaded};
                #pragma unroll
                for (int i = 0; i < RUN; i++) scores[j] = fma(asked[depth + i], (floats)part.at[i], scores[j]);
            }
        }

        const floats old_top = top;
        #pragma unroll
        for (int j = 0; j < KEYS; j++) {
            const int key = min(first + j, end - 1);
            floats score = scores[j];
            {{mask}}
            if (CAUSAL) score = {{lanes}} < (floats)(key - query) ? (floats)-INFINITY : score;
            scores[j] = first + j < end ? score : (floats)-INFINITY;
            top = scores[j] > top ? scores[j] : top;
        }
        const floats base = top == -INFINITY ? (floats)0 : top, shrink = {{exp}}(old_top - base);
        total *= shrink;
        #pragma unroll
        for (int j = 0; j < KEYS; j++) total += scores[j] = {{exp}}(scores[j] - base);

        for (int depth = 0; depth < VALUE_SIZE; depth += RUN) {
            floats sum[RUN];
            #pragma unroll
            for (int i = 0; i < RUN; i++) sum[i] = sums[depth + i] * shrink;
            #pragma unroll
            for (int j = 0; j < KEYS; j++) {
                const int key = min(first + j, end - 1);
                {{load_value}}
                const run part = {loaded};
                #pragma unroll
                for (int i = 0; i < RUN; i++) sum[i] = fma(scores[j], (floats)part.at[i], sum[i]);
            }
            #pragma unroll
            for (int i = 0; i < RUN; i++) sums[depth + i] = sum[i];
        }
    }

    const floats factor = total == 0.0f ? (floats)0 : 1.0f / total;
    for (int depth = 0; depth < VALUE_SIZE; depth++) {
        const floats value = sums[depth] * factor;
        {{store}}
    }
}
