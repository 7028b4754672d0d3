// softmax(q k' * scale + mask) v for any device. The scores are never stored.
//
// A work item owns WIDTH queries, one in each lane of its vectors, so softmax needs no sums across lanes.
// It meets the keys KEYS at a time, and keeps the greatest score so far (`top`), the sum of the weights
// (`total`) and the weighted sum of the values (`sums`). The last two shrink whenever `top` grows.
//
// SIZE, VALUE_SIZE   the elements of a key and of a value, read RUN at a time
// CAUSAL             query i sees keys 0 to i + `ahead`
// LONG               there are too many keys for one f32 sum, so it is moved to a far one now and then
// Only the first `length` keys are read.

#define WIDTH {{width}}
#define RUN {{run}}
#define SIZE {{size}}
#define VALUE_SIZE {{value_size}}
#define CAUSAL {{causal}}
#define LONG {{long}}
#define KEYS {{keys_at_once}}
#define NEAR_KEYS (32 * KEYS)

{{rule}}

typedef {{floats}} floats;
typedef union { {{run_floats}} all; float at[RUN]; } run;

{{helpers}}

{{far_sums}}

kernel __attribute__((reqd_work_group_size({{work_group_size}}, 1, 1)))
void attention(
    {{parameters}})
{
    const int pieces = (queries - 1) / WIDTH + 1;
    const int batch = get_global_id(0) / pieces, query = get_global_id(0) % pieces * WIDTH;
    if (batch >= batches) return;
    {{batch_coordinates}}
    {{clear_fault}}
    {{length}}
    {{report_fault}}

    floats asked[SIZE], sums[VALUE_SIZE], top = -INFINITY, total = 0, sees = 0;
    for (int depth = 0; depth < SIZE; depth++) {
        {{load_query}}
        asked[depth] = loaded * scale;
    }
    for (int depth = 0; depth < VALUE_SIZE; depth++) sums[depth] = 0;
#if LONG
    floats far_sums[VALUE_SIZE], far_top = -INFINITY, far_total = 0;
    for (int depth = 0; depth < VALUE_SIZE; depth++) far_sums[depth] = 0;
#endif

    {{may_skip}}
    const int end = CAUSAL && may_skip ? min(length, query + ahead + WIDTH) : length;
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
            floats score = RULE == ZERO_IF_MASKED ? (floats)0 : scores[j];
            {{mask}}
            if (CAUSAL) score = {{lanes}} < (floats)(key - query - ahead) ? (floats)-INFINITY : score;
            if (RULE == ZERO_IF_MASKED) {
                sees = score == -INFINITY ? sees : (floats)1;
                score += scores[j];
            }
            scores[j] = first + j < end ? score : (floats)-INFINITY;
            top = scores[j] > top ? scores[j] : top;
        }
        if (LONG) top = ceil(top);  // or scores that creep upward would round the sums at every step
        const floats base = top == -INFINITY ? (floats)0 : top;
        const floats fall = {{exp}}(old_top - base), shrink = FOR_SUMS(fall);
        total *= shrink;
        #pragma unroll
        for (int j = 0; j < KEYS; j++) {
            const floats weight = {{exp}}(scores[j] - base);
            total += weight;
            scores[j] = FOR_SUMS(weight);
        }

        if (first + KEYS <= end) {
            for (int depth = 0; depth < VALUE_SIZE; depth += RUN) {
                floats sum[RUN];
                #pragma unroll
                for (int i = 0; i < RUN; i++) sum[i] = sums[depth + i] * shrink;
                #pragma unroll
                for (int j = 0; j < KEYS; j++) {
                    const int key = first + j;
                    {{load_value}}
                    const run part = {loaded};
                    #pragma unroll
                    for (int i = 0; i < RUN; i++) sum[i] = fma(scores[j], (floats)part.at[i], sum[i]);
                }
                #pragma unroll
                for (int i = 0; i < RUN; i++) sums[depth + i] = sum[i];
            }
        } else {
            // A short block repeats its last key, but not its last value: 0 times an infinite one is NaN.
            floats kept = shrink;
            for (int key = first; key < end; key++, kept = 1) {
                for (int depth = 0; depth < VALUE_SIZE; depth += RUN) {
                    {{load_value}}
                    const run part = {loaded};
                    #pragma unroll
                    for (int i = 0; i < RUN; i++)
                        sums[depth + i] = fma(scores[0], (floats)part.at[i], sums[depth + i] * kept);
                }
                #pragma unroll
                for (int j = 1; j < KEYS; j++) scores[j - 1] = scores[j];
            }
        }

#if LONG
        if ((first + KEYS) % NEAR_KEYS == 0 || first + KEYS >= end) {
            const floats far_fall = {{exp}}(far_top - base), far_shrink = FOR_SUMS(far_fall);
            far_top = top;
            MOVE(total, far_total, far_shrink)
            for (int depth = 0; depth < VALUE_SIZE; depth++) MOVE(sums[depth], far_sums[depth], far_shrink)
        }
#endif
    }
#if LONG
    total = far_total;
    for (int depth = 0; depth < VALUE_SIZE; depth++) sums[depth] = far_sums[depth];
#endif

    const floats factor = FACTOR(total, sees);
    for (int depth = 0; depth < VALUE_SIZE; depth++) {
        const floats value = sums[depth] * factor;
        {{store}}
    }
}
