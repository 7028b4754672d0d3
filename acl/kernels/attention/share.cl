// A work-group has ROWS rows, which are the queries of the `together` heads that read the same keys, and the
// keys from `start` to `end`. Only the `used` parts have any, since each takes at least `least_keys`.
const int rows = together * queries, tiles = (rows - 1) / ROWS + 1;
const int tile = get_group_id(0) % all_tiles, part = get_group_id(0) / all_tiles;
const int batch = tile / tiles * together, first_row = tile % tiles * ROWS;
{{batch_coordinates}}
{{clear_fault}}
{{length}}
{{report_fault}}
{{may_skip}}
const int visible = CAUSAL && may_skip ? min(length, queries + ahead) : length;
const int span = max(least_keys, ((visible - 1) / (parts * STEP) + 1) * STEP), used = max(visible - 1, 0) / span + 1;
if (MERGES && part >= used) return;
const int start = min(part, used) * span, end = start + min(span, visible - start);
