// One pass of a sort: it merges pairs of neighbouring lists, and keeps the first k entries of each result.
// The layout is that of sort_runs.cl, with lists that start `run` apart.
//
// A task makes STEP entries of one result. It finds by bisection how many of those before them come from the
// left list, so it needs no other task.

#define STEP {{step}}
typedef {{entry}} entry;
#if {{wide}}
#define BEFORE(a, b) ((a).x < (b).x || ((a).x == (b).x && (a).y < (b).y))
#else
#define BEFORE(a, b) ((a) < (b))
#endif

{{helpers}}

kernel __attribute__((reqd_work_group_size({{items}}, 1, 1)))
void sort_merge(
    {{parameters}})
{
    {{each_task}} {
        const long list = task / pieces, row = list / pairs, pair = list % pairs;
        const long start = row * length + 2 * pair * run, first = task % pieces * STEP;
        global const int *counts = {{source_counts}} + row * runs + 2 * pair;
        const long lefts = counts[0], rights = 2 * pair + 1 < runs ? counts[1] : 0;
        const long total = min(lefts + rights, k), end = min(first + STEP, total);
        if (first == 0) ({{target_counts}})[list] = total;
        if (first >= total) continue;

        global const entry *left = {{source}} + start, *right = left + run;
        long i = max(first - rights, 0L), most = min(first, lefts);
        while (i < most) {
            const long middle = (i + most) / 2;
            if (BEFORE(left[middle], right[first - middle - 1])) i = middle + 1;
            else most = middle;
        }
        global entry *merged = {{target}} + start;
        long j = first - i, at = first;
        for (; at < end && i < lefts && j < rights; at++) {
            const entry a = left[i], b = right[j];
            const bool takes_left = BEFORE(a, b);
            merged[at] = takes_left ? a : b;
            i += takes_left, j += !takes_left;
        }
        for (; at < end; at++) merged[at] = i < lefts ? left[i++] : right[j++];
    }
}
