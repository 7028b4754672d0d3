// Visits every element of an index space in which some inputs are transposed: they are dense along an axis
// called `row` here, and everything else is dense along the last one, `column`.
//
// A work item takes a block of WIDTH by WIDTH. It loads the transposed inputs as a vector for each column,
// and reads a vector for each row back out of its registers. So every access is to a whole vector, and no
// local memory is needed.
//
//     loaded   | | | |        used   - - - -
//              | | | |               - - - -
//
// A work-group takes DOWN by ALONG blocks, so that both ways it covers whole cache lines. On a CPU, it is one
// work item that takes them in turn.

#define WIDTH {{width}}
#define DOWN {{down}}
#define ALONG {{along}}
#define ITEMS {{items}}
typedef {{index}} index;

{{helpers}}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
void {{name}}(
    {{parameters}})
{
    const index group = get_group_id(0);
    {{group_coordinates}}
    {{clear_fault}}
    for (int block = get_local_id(0); block < DOWN * ALONG; block += ITEMS) {
        const index first_row = ({{row_group}} * DOWN + block / ALONG) * WIDTH;
        const index column = ({{column_group}} * ALONG + block % ALONG) * WIDTH;
        if (first_row >= rows || column >= columns) continue;
        {{loads}}
        #pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) {
            const index row = first_row + lane;
            if (row < rows) {
                {{body}}
            }
        }
    }
    {{report_fault}}
}
