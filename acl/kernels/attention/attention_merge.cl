// Finishes an attention whose keys were shared among `parts` work-groups. A work item has four elements of
// the result.

{{rule}}

{{helpers}}

{{partial}}

kernel __attribute__((reqd_work_group_size({{work_group_size}}, 1, 1)))
void attention_merge(
    {{parameters}})
{
    const long row = get_global_id(0) / CHUNKS;
    const int chunk = get_global_id(0) % CHUNKS;
    if (row >= rows) return;
    const int batch = row / queries, query = row % queries, depth = 4 * chunk;
    {{batch_coordinates}}
    partial whole = NO_KEYS;
    merge_parts(&whole, PARTIAL(row, 0), chunk, parts);
    const float4 value = whole.sums * FACTOR(whole.total, whole.sees);
    {{store}}
}
