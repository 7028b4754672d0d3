// A scatter that combines: each element of (rows, inner) takes in the updates for its row, in their order.
//
//     keys     (count)   the row of each update, in rising order
//     places   (count)   where each of those lies among the updates, which are (count, inner)
//
// A task makes one element, and finds its first update by bisection. It sums in runs, to keep long sums right.

#define RUN 1024
typedef {{type}} number;

{{helpers}}

INLINE number combined(const number a, const number b) { return {{combined}}; }

kernel __attribute__((reqd_work_group_size({{items}}, 1, 1)))
void combine(
    {{parameters}})
{
    {{each_task}} {
        const long row = task / inner, lane = task % inner;
        long first = 0;
        for (long end = count; first < end;) {
            const long at = (first + end) / 2;
            {{load_key}}
            if (key < row) first = at + 1;
            else end = at;
        }
        {{load_data}}
        number result = old, earlier = {{nothing}};
        long at = first;
        for (; at < count; at++) {
            {{load_key}}
            if (key != row) break;
            if (at > first && (at - first) % RUN == 0) earlier = combined(earlier, result), result = {{nothing}};
            {{load_place}}
            {{load_update}}
            result = combined(result, update);
        }
        if (at - first > RUN) result = combined(earlier, result);
        {{store}}
    }
}
