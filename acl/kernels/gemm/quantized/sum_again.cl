// A block's scale, zero and minimum were applied to its sums. That can make NaN of an infinity, or overflow
// where no product would. So a result that is not finite is summed again, a weight at a time.
if ({{any}}(isnan(value - value)) && row < m && column < n) {
    const int first_depth = part * part_depth, depths = min(part_depth, k - first_depth);
    value = 0;
    #pragma nounroll
    for (int depth = first_depth; depth < first_depth + depths && {{any}}(!isnan(value)); depth++) {
        {{load_left}}
        {{load_right}}
        value += left * right;
    }
}
