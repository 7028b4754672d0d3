// Turns the `scores` of KEYS keys from `first` on into weights, and adds them to each lane's `total`. Only
// if `is_edge` may some keys not exist, or be hidden by CAUSAL. ROW(h) declares the `query` of a half.
//
// A row's `top` follows its greatest score only when a weight would pass 256, which soon becomes rare.
// Then it `grew`, and the caller must `shrink` its sums.
#pragma unroll
for (int edge = RAW; edge < 2; edge++) {
    if (edge != is_edge) continue;
    #pragma unroll
    for (int h = 0; h < HALVES; h++) {
        ROW(h)
        const uint seen = CAUSAL ? clamp(query + ahead + 1, 0, length) : length;
        #pragma unroll
        for (int i = 0; i < KEYS / 4; i++) {
            const int at = i / 2 * 4 + 2 * h + i % 2, key = first + lane % 4 * 2 + (i / 2 * 8 + i % 2);
            const long near_key = edge ? min((uint)key, keys - 1u) : (long)(first + lane % 4 * 2) + (i / 2 * 8 + i % 2);
            const float product = RAW ? scores[at] : scores[at] * scale;
            float score = RULE == ZERO_IF_MASKED ? 0.0f : product;
            {{mask}}
            if (edge && (uint)key >= seen) score = -INFINITY;
            if (RULE == ZERO_IF_MASKED) {
                if (score != -INFINITY) sees[h] = 1;
                if (!edge || (uint)key < length) score += product;
            }
            scores[at] = score;
        }
    }
}

const float rate = UNIT * M_LOG2E_F;
float most[2], shrink[2] = {1, 1};
bool grew = false, is_far = false;
#pragma unroll
for (int h = 0; h < HALVES; h++) {
    float pair[2] = {scores[2 * h], scores[2 * h + 1]};
    #pragma unroll
    for (int i = 2; i < KEYS / 4; i++) pair[i % 2] = fmax(pair[i % 2], scores[i / 2 * 4 + 2 * h + i % 2]);
    most[h] = fmax(pair[0], pair[1]);
    grew |= (most[h] - top[h]) * rate > 8;
}
grew = in_any_lane(grew);
if (grew) {
    #pragma unroll
    for (int h = 0; h < HALVES; h++) {
        const float old_top = top[h];
        top[h] = fmax(old_top, row_max(most[h]));
        const float fall = top[h] == old_top ? 1 : power_of_two((old_top - top[h]) * rate);
        shrink[h] = FOR_SUMS(fall);
        total[h] *= shrink[h];
    }
}

// One fma scales a score and takes the top from it, unless the top is so far from 0 that this would round.
float base[2];
#pragma unroll
for (int h = 0; h < HALVES; h++) {
    base[h] = top[h] == -INFINITY ? 0 : top[h] * rate;
    is_far |= fabs(base[h]) > 1024;
}
if (in_any_lane(is_far)) {
    #pragma unroll
    for (int i = 0; i < KEYS / 2; i++)
        if (i / 2 % 2 < HALVES) scores[i] -= top[i / 2 % 2] == -INFINITY ? 0 : top[i / 2 % 2];
    base[0] = base[1] = 0;
}
#pragma unroll
for (int i = 0; i < KEYS / 2; i++) {
    const float weight = i / 2 % 2 < HALVES ? power_of_two(fma(scores[i], rate, -base[i / 2 % 2])) : 0;
    total[i / 2 % 2] += weight;
    scores[i] = FOR_SUMS(weight);
}
