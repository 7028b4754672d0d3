// softmax(q k' * scale + mask) v for few queries on any GPU. Each key and value is read once for ROWS rows.
//
// A work-group meets its keys GROUP at a time, in three steps with local memory between them:
//
//     LANES items to a key      their shares of its products with each row   -> shares
//     an item to a key          the sum of those, scaled and masked          -> scores
//     an item to 4 of a value   SLICES of such items take turns at the keys  -> sums, in registers
//
// Each slice keeps its own greatest score (`top`) and `total` of weights, so no maximum crosses work items.
// GROUP is a power of two, and at least CHUNKS.
// Only the first `length` keys are read. With CAUSAL, query i sees keys 0 to i + `ahead`.

#define SIZE {{size}}
#define CAUSAL {{causal}}
#define ROWS {{rows}}
#define GROUP {{work_group_size}}
#define SLICES {{slices}}
#define SPLIT {{split}}
#define MERGES {{merges}}

#define STEP GROUP
#define LANES 4
#define KEY_CHUNKS ((SIZE + 3) / 4)
#define AT_ONCE (GROUP / SLICES < 8 ? GROUP / SLICES : 8)
#define LOCATE(row) const int head = {{first_head}} + (row) / queries, query = (row) % queries;

{{rule}}

{{helpers}}

{{partial}}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void attention_split(
    {{parameters}})
{
    local float4 asked[ROWS][KEY_CHUNKS], slots[SLICES][ROWS][CHUNKS + 1];
    local float shares[ROWS][GROUP * LANES], scores[ROWS][GROUP];
    const int item = get_local_id(0), own_slice = item / CHUNKS;
    {{share}}

    for (int i = item; i < ROWS * KEY_CHUNKS; i += GROUP) {
        LOCATE(min(first_row + i / KEY_CHUNKS, rows - 1))
        const int depth = i % KEY_CHUNKS * 4;
        {{load_query}}
        asked[i / KEY_CHUNKS][i % KEY_CHUNKS] = loaded;
    }
    partial own[ROWS];
    #pragma unroll
    for (int row = 0; row < ROWS; row++) own[row] = (partial)NO_KEYS;
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int first = start; first < end; first += GROUP) {
        float4 products[LANES][ROWS] = {0};
        #pragma unroll 4
        for (int chunk = item % LANES; chunk < KEY_CHUNKS; chunk += LANES) {
            #pragma unroll
            for (int turn = 0; turn < LANES; turn++) {
                const int key = min(first + (turn * GROUP + item) / LANES, end - 1), depth = 4 * chunk;
                {{load_key}}
                #pragma unroll
                for (int row = 0; row < ROWS; row++) products[turn][row] += asked[row][chunk] * loaded;
            }
        }
        #pragma unroll
        for (int i = 0; i < LANES * ROWS; i++) {
            const float4 four = products[i / ROWS][i % ROWS];
            shares[i % ROWS][i / ROWS * GROUP + item] = four.x + four.y + (four.z + four.w);
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        #pragma unroll
        for (int row = 0; row < ROWS; row++) {
            LOCATE(min(first_row + row, rows - 1))
            const int key = min(first + item, end - 1);
            const float4 four = vload4(item, shares[row]);
            const float product = (four.x + four.y + (four.z + four.w)) * scale;
            float score = RULE == ZERO_IF_MASKED ? 0.0f : product;
            {{mask}}
            if (CAUSAL && key > query + ahead) score = -INFINITY;
            if (RULE == ZERO_IF_MASKED) {
                if (score != -INFINITY) own[row].sees = 1;
                score += product;
            }
            scores[row][item] = first + item < end ? score : -INFINITY;
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        for (int near = own_slice; own_slice < SLICES && near < min(GROUP, end - first); near += AT_ONCE * SLICES) {
            float4 values[AT_ONCE];
            #pragma unroll
            for (int j = 0; j < AT_ONCE; j++) {
                const int key = min(first + near + j * SLICES, end - 1), depth = item % CHUNKS * 4;
                {{load_value}}
                values[j] = first + near + j * SLICES < end ? loaded : (float4)0;
            }
            #pragma unroll
            for (int row = 0; row < ROWS; row++) {
                float top = own[row].top, total = 0;
                float4 sums = 0;
                #pragma unroll
                for (int j = 0; j < AT_ONCE; j++) top = fmax(top, scores[row][near + j * SLICES]);
                top = ceil(top);  // or scores that creep upward would round the sums at every step
                #pragma unroll
                for (int j = 0; j < AT_ONCE; j++) {
                    const float weight = exp(scores[row][near + j * SLICES] - (top == -INFINITY ? 0.0f : top));
                    total += weight;
                    sums += FOR_SUMS(weight) * values[j];
                }
                merge(own + row, sums, (float4)(top, total, 0, 0));
            }
        }
    }

    // Every item has looked at the masks of some keys, and the first of each slice speaks for its share.
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int row = 0; row < ROWS; row++) scores[row][item] = own[row].sees;
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int row = 0; row < ROWS; row++) {
        if (own_slice >= SLICES) continue;
        slots[own_slice][row][item % CHUNKS] = own[row].sums;
        if (item % CHUNKS) continue;
        float sees = 0;
        for (int i = own_slice; RULE == ZERO_IF_MASKED && i < GROUP; i += SLICES) sees += scores[row][i];
        slots[own_slice][row][CHUNKS] = (float4)(own[row].top, own[row].total, sees, 0);
    }
    {{gather}}
}
