// Running sums or products along the middle axis of (outer, length, inner). A task walks one whole line, so
// callers cut long lines into pieces.

{{helpers}}

kernel __attribute__((reqd_work_group_size({{items}}, 1, 1)))
void running(
    {{parameters}})
{
    {{each_task}} {
        const long line = task / inner, lane = task % inner;
        {{type}} a = {{nothing}};
        for (long place = 0; place < length; place++) {
            {{load}}
            a = {{combined}};
            {{store}}
        }
    }
}
