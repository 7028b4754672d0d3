// Visits every element of an index space of any rank, WIDTH at a time along the last axis.
//
// Each line of the last axis is cut into pieces of STEPS vectors, and a work item does one piece.
// On a GPU, STEPS is 1, so that neighbouring items touch neighbouring memory. On a CPU it is large,
// so that an item streams through memory and its coordinates are worked out seldom.

#define WIDTH {{width}}
#define STEPS {{steps}}
typedef {{index}} index;  // 64 bits only where the space needs it: division is slow

{{helpers}}

kernel __attribute__((reqd_work_group_size({{work_group_size}}, 1, 1)))
void {{name}}(
    {{parameters}})
{
    {{clear_fault}}
    for (index item = get_global_id(0); item < items; item += get_global_size(0)) {
        const index line = item / pieces, first = item % pieces * (STEPS * WIDTH);
        {{line_coordinates}}
        for (int step = 0; step < STEPS; step++) {
            const index column = first + step * WIDTH;
            if (column >= columns) break;
            {{body}}
        }
    }
    {{report_fault}}
}
