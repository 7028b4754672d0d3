// The first pass of a sort. A task takes RUN elements of a row, and lists the first k of them in order.
//
//     entries   (rows, length)   each run's list starts at the place of its first element
//     counts    (rows, runs)     how long each list is
//
// An entry is a key and then the element's place, so no two are equal and the sort is stable.

#define RUN {{run}}
typedef {{entry}} entry;
#if {{wide}}
#define ENTRY(key, place) (ulong2)(key, place)
#define BEFORE(a, b) ((a).x < (b).x || ((a).x == (b).x && (a).y < (b).y))
#else
#define ENTRY(key, place) ((ulong)(key) << 32 | (place))
#define BEFORE(a, b) ((a) < (b))
#endif

{{helpers}}

kernel __attribute__((reqd_work_group_size({{items}}, 1, 1)))
void sort_runs(
    {{parameters}})
{
    {{load_floor}}
    {{each_task}} {
        const long row = task / runs, start = task % runs * RUN, end = min(start + RUN, length);
        global entry *list = {{target}} + row * length + start;
        int count = 0;
        for (long place = start; place < end; place++) {
            {{load}}
            if (!({{takes_part}})) continue;
            const entry next = ENTRY({{key}}, (ulong)place);
            if (count == k && BEFORE(list[count - 1], next)) continue;
            int at = count < k ? count++ : count - 1;
            for (; at > 0 && BEFORE(next, list[at - 1]); at--) list[at] = list[at - 1];
            list[at] = next;
        }
        ({{target_counts}})[task] = count;
    }
}
