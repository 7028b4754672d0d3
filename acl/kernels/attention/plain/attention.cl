// softmax(q k' * scale + mask) v for any device. The scores are never stored.
//
// A work item owns one query, and meets the keys KEYS at a time. It keeps the greatest score so far (`top`),
// the sum of the weights (`total`) and the weighted sum of the values (`sums`). The last two shrink whenever
// `top` grows.
//
// SIZE, VALUE_SIZE   the elements of a key and of a value, read RUN at a time
// CAUSAL             query i sees keys 0 to i + `ahead`
// LONG               there are too many keys for one f32 sum, so it is moved to a far one now and then
// Only the first `length` keys are read.

#define RUN {{run}}
#define SIZE {{size}}
#define VALUE_SIZE {{value_size}}
#define CAUSAL {{causal}}
#define LONG {{long}}
#define KEYS {{keys_at_once}}
#define NEAR_KEYS (32 * KEYS)

{{rule}}

typedef float floats;  // for MOVE
typedef union { {{run_floats}} all; float at[RUN]; } run;

{{helpers}}

{{far_sums}}

kernel __attribute__((reqd_work_group_size({{work_group_size}}, 1, 1)))
void attention(
    {{parameters}})
{
    if (get_global_id(0) / queries >= heads) return;
    const int batch = get_global_id(0) / queries, query = get_global_id(0) % queries;
    {{batch_coordinates}}
    {{clear_fault}}
    {{length}}
    {{report_fault}}

    float asked[SIZE], sums[VALUE_SIZE], top = -INFINITY, total = 0, sees = 0;
    for (int depth = 0; depth < SIZE; depth++) {
        {{load_query}}
        asked[depth] = loaded * scale;
    }
    for (int depth = 0; depth < VALUE_SIZE; depth++) sums[depth] = 0;
#if LONG
    float far_sums[VALUE_SIZE], far_top = -INFINITY, far_total = 0;
    for (int depth = 0; depth < VALUE_SIZE; depth++) far_sums[depth] = 0;
#endif

    {{may_skip}}
    const int end = CAUSAL && may_skip ? min(length, query + ahead + 1) : length;
    for (int first = 0; first < end; first += KEYS) {
        float scores[KEYS];
        #pragma unroll
        for (int j = 0; j < KEYS; j++) scores[j] = 0;
        for (int depth = 0; depth < SIZE; depth += RUN) {
            #pragma unroll
            for (int j = 0; j < KEYS; j++) {
                const int key = min(first + j, end - 1);
                {{load_key}}
                const run part = {loaded};
                #pragma unroll
                for (int i = 0; i < RUN; i++) scores[j] = fma({{asked}}, part.at[i], scores[j]);
            }
        }

        const float old_top = top;
        #pragma unroll
        for (int j = 0; j < KEYS; j++) {
            const int key = min(first + j, end - 1);
            float score = RULE == ZERO_IF_MASKED ? 0.0f : scores[j];
            {{mask}}
            if (CAUSAL && key > query + ahead) score = -INFINITY;
            if (RULE == ZERO_IF_MASKED) {
                sees = score == -INFINITY ? sees : 1.0f;
                score += scores[j];
            }
            scores[j] = first + j < end ? score : -INFINITY;
            top = scores[j] > top ? scores[j] : top;
        }
        if (LONG) top = ceil(top);  // or scores that creep upward would round the sums at every step
        const float base = top == -INFINITY ? 0.0f : top;
        const float fall = exp(old_top - base), shrink = FOR_SUMS(fall);
        total *= shrink;
        #pragma unroll
        for (int j = 0; j < KEYS; j++) {
            const float weight = exp(scores[j] - base);
            total += weight;
            scores[j] = FOR_SUMS(weight);
        }

        if (first + KEYS <= end) {
            for (int depth = 0; depth < VALUE_SIZE; depth += RUN) {
                float sum[RUN];
                #pragma unroll
                for (int i = 0; i < RUN; i++) sum[i] = sums[depth + i] * shrink;
                #pragma unroll
                for (int j = 0; j < KEYS; j++) {
                    const int key = first + j;
                    {{load_value}}
                    const run part = {loaded};
                    #pragma unroll
                    for (int i = 0; i < RUN; i++) sum[i] = fma(scores[j], part.at[i], sum[i]);
                }
                #pragma unroll
                for (int i = 0; i < RUN; i++) sums[depth + i] = sum[i];
            }
        } else {
            // A short block repeats its last key, but not its last value: 0 times an infinite one is NaN.
            float kept = shrink;
            for (int key = first; key < end; key++, kept = 1) {
                for (int depth = 0; depth < VALUE_SIZE; depth += RUN) {
                    {{load_value}}
                    const run part = {loaded};
                    #pragma unroll
                    for (int i = 0; i < RUN; i++)
                        sums[depth + i] = fma(scores[0], part.at[i], sums[depth + i] * kept);
                }
                #pragma unroll
                for (int j = 1; j < KEYS; j++) scores[j - 1] = scores[j];
            }
        }

#if LONG
        if ((first + KEYS) % NEAR_KEYS == 0 || first + KEYS >= end) {
            const float far_fall = exp(far_top - base), far_shrink = FOR_SUMS(far_fall);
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

    const float factor = FACTOR(total, sees);
    for (int depth = 0; depth < VALUE_SIZE; depth++) {
        const float value = sums[depth] * factor;
        {{store}}
    }
}
