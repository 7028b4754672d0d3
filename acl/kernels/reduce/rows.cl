// Reduces rows and works on them with the results, as softmax and layer norm do: one pass along the row
// for each reduction, and a last one that stores.
//
// ITEMS work items share a row, and take its positions in turn. A work-group has ROWS rows.
//
//     ALONG_ROW = 1: the row is dense                 ALONG_ROW = 0: its neighbours are
//
//     row   [ item 0 | item 1 | item 0 | ... ]        item 0   [ a vector of rows | the next | ... ]
//            a vector                                 item 1   [                  |          |     ]
//
// Either way, neighbouring work items touch neighbouring memory. If a row takes at most KEPT steps, values
// that a later pass needs stay in private arrays; otherwise that pass works them out again.
//
// With SPLIT, rows are too few to fill the device, so several work-groups take a part of each. A launch then
// makes one pass and stores its partial results, and every later launch first joins those, in a fixed order.

#define SPLIT {{is_split}}
{{row_macros}}

{{helpers}}

kernel __attribute__((reqd_work_group_size(ITEMS * ROWS, 1, 1)))
void fused_rows(
    {{parameters}})
{
    const int item = ALONG_ROW ? get_local_id(0) % ITEMS : get_local_id(0) / ROWS;
    const int slot = ALONG_ROW ? get_local_id(0) / ITEMS : get_local_id(0) % ROWS;
#if SPLIT
    const index part = (index)get_group_id(0) / row_groups, group = (index)get_group_id(0) % row_groups;
    const index begin = part * part_length, end = min(begin + part_length, row_length);
#else
    const index group = get_group_id(0), begin = 0, end = row_length;
#endif
    const index steps = (end - POSITION(0) + ITEMS * PER_STEP - 1) / (ITEMS * PER_STEP);
    // Spare work items repeat the last row, since they must still reach the barriers.
    const index wanted = group * ROWS + slot, row = min(wanted, row_count - 1);
    {{clear_fault}}
    {{passes}}
    {{report_fault}}
}
