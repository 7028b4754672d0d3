// The end of a sort, when each row is one list in the layout of sort_runs.cl: k places from each, then -1.

{{helpers}}

kernel __attribute__((reqd_work_group_size({{items}}, 1, 1)))
void sort_places(
    {{parameters}})
{
    {{each_task}} {
        const long row = task / k, rank = task % k;
        int place = -1;
        if (rank < ({{source_counts}})[row]) {
            const {{entry}} found = ({{source}})[row * length + rank];
#if {{wide}}
            place = (int)found.y;
#else
            place = (int)(found & 0x7fffffff);
#endif
        }
        {{store}}
    }
}
