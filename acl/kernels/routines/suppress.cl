// Greedy non-maximum suppression. A work-group takes one class of one image.
//
//     boxes   (images, count, 4)         least y and x, then greatest y and x
//     order   (images, classes, count)   the boxes by falling score, then -1
//     result  (images, classes, most)    those that no kept one overlaps by more than `limit`, then -1
//
// ITEMS candidates are taken at a time. Each item tests its own against the boxes kept so far. Those that are
// left then take turns: one is kept, and the later ones are tested against it.

#pragma OPENCL FP_CONTRACT OFF
#define ITEMS {{items}}
#if ITEMS > 1
#define WAIT(fences) barrier(fences)
#else
#define WAIT(fences)
#endif

{{helpers}}

INLINE bool overlaps(const float4 a, const float4 b, const float limit)
{
    const float2 sides = fmin(a.hi, b.hi) - fmax(a.lo, b.lo), one = a.hi - a.lo, other = b.hi - b.lo;
    if (!(sides.x > 0.0f && sides.y > 0.0f)) return false;
    const float shared = sides.x * sides.y, whole = one.x * one.y + other.x * other.y - shared;
    return {{overlap}} > limit;
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
void suppress(
    {{parameters}})
{
    local int is_left[ITEMS];
    local float4 candidates[ITEMS];
    const int item = get_local_id(0);
    const long image = get_group_id(0) / classes, kind = get_group_id(0) % classes;
    global float4 *kept = {{kept}} + get_group_id(0) * most;
    {{load_limit}}

    long total = 0;
    for (long first = 0; first < count && total < most; first += ITEMS) {
        {{load_first}}
        if (head < 0) break;
        int chosen = -1;
        float4 box = 0.0f;
        if (first + item < count) {
            {{load_place}}
            if (place >= 0) {
                {{load_box}}
                box = (float4)(side0, side1, side2, side3), chosen = place;
            }
        }
        bool stays = chosen >= 0;
        for (long i = 0; i < total && stays; i++) stays = !overlaps(kept[i], box, limit);
        is_left[item] = stays, candidates[item] = box;

        for (int turn = 0; turn < ITEMS && total < most; turn++) {
            WAIT(CLK_LOCAL_MEM_FENCE);
            if (is_left[turn]) {
                const long at = total++;
                if (item == turn) {
                    kept[at] = box;
                    {{store}}
                }
                if (item > turn && overlaps(candidates[turn], box, limit)) is_left[item] = 0;
            }
        }
        WAIT(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    }
    const int chosen = -1;
    for (long at = total + item; at < most; at += ITEMS) {
        {{store}}
    }
}
