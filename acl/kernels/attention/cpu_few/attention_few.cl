// softmax(q k' * scale + mask) v for a CPU and a few queries, as in a step of decoding.
//
// A work item owns one query, and its vectors run along the lines of k and v. It meets the keys KEYS at a
// time, in three passes:
//
//     query . each key -> scores[KEYS] -> weights, WIDTH at a time -> sums += weight * each value
//
// `top` is the greatest score so far, `total` the sum of the weights and `sums` that of the weighted values.
// The last two are moved to far sums after each block, so any number of keys keeps its accuracy.
//
// SIZE, VALUE_SIZE   the elements of a key and of a value; lanes past them hold 0
// CAUSAL             query i sees keys 0 to i + `ahead`
// Only the first `length` keys are read.

#define WIDTH {{width}}
#define SIZE {{size}}
#define VALUE_SIZE {{value_size}}
#define CAUSAL {{causal}}
#define KEYS {{keys_at_once}}
#define VECTORS(size) ((size + WIDTH - 1) / WIDTH)
#define WEIGHT_OF(x) {{exp2}}((x) * M_LOG2E_F)

{{rule}}

typedef float{{width}} floats;

{{helpers}}

{{far_sums}}

kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void attention_few(
    {{parameters}})
{
    const int batch = get_global_id(0) / queries, query = get_global_id(0) % queries;
    {{batch_coordinates}}
    {{clear_fault}}
    {{length}}
    {{report_fault}}

    floats asked[VECTORS(SIZE)], sums[VECTORS(VALUE_SIZE)], far_sums[VECTORS(VALUE_SIZE)];
    floats total = 0, far_total = 0;
    float top = -INFINITY, sees = 0;
    for (int depth = 0; depth < SIZE; depth += WIDTH) {
        {{load_query}}
        asked[depth / WIDTH] = loaded;
    }
    for (int i = 0; i < VECTORS(VALUE_SIZE); i++) sums[i] = far_sums[i] = 0;

    {{may_skip}}
    const int end = CAUSAL && may_skip ? min(length, query + ahead + 1) : length;
    for (int first = 0; first < end; first += KEYS) {
        union { floats all[KEYS / WIDTH]; float at[KEYS]; } scores;
        const int count = min(KEYS, end - first);
        const float old_top = top;
        scores.all[(count - 1) / WIDTH] = -INFINITY;
        for (int key = first; key < first + count; key++) {
            floats products = 0;
            #pragma unroll
            for (int depth = 0; depth < SIZE; depth += WIDTH) {
                {{load_key}}
                products = fma(asked[depth / WIDTH], loaded, products);
            }
            const float product = {{add_lanes}}(products) * scale;
            float score = RULE == ZERO_IF_MASKED ? 0.0f : product;
            {{mask}}
            if (CAUSAL && key > query + ahead) score = -INFINITY;
            if (RULE == ZERO_IF_MASKED) {
                sees = score == -INFINITY ? sees : 1.0f;
                score += product;
            }
            scores.at[key - first] = score;
            top = score > top ? score : top;
        }

        top = ceil(top);  // or scores that creep upward would round the sums at every step
        const float base = top == -INFINITY ? 0.0f : top;
        const floats fall = WEIGHT_OF((floats)(old_top - base)), shrink = FOR_SUMS(fall);
        total *= shrink;
        for (int i = 0; i < VECTORS(count); i++) {
            const floats weights = WEIGHT_OF(scores.all[i] - base);
            total += weights;
            scores.all[i] = FOR_SUMS(weights);
        }
        MOVE(total, far_total, shrink)

        #pragma unroll
        for (int i = 0; i < VECTORS(VALUE_SIZE); i++) sums[i] *= shrink;
        for (int key = first; key < first + count; key++) {
            #pragma unroll
            for (int depth = 0; depth < VALUE_SIZE; depth += WIDTH) {
                {{load_value}}
                sums[depth / WIDTH] = fma((floats)scores.at[key - first], loaded, sums[depth / WIDTH]);
            }
        }
        #pragma unroll
        for (int i = 0; i < VECTORS(VALUE_SIZE); i++) MOVE(sums[i], far_sums[i], shrink)
    }

    const float whole = {{add_lanes}}(far_total), factor = FACTOR(whole, sees);
    for (int depth = 0; depth < VALUE_SIZE; depth += WIDTH) {
        const floats value = far_sums[depth / WIDTH] * factor;
        {{store}}
    }
}
