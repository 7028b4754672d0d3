// A depthwise convolution or a pool over NHWC images, with the work that follows it.
//
// A work item makes BLOCK_Y by BLOCK_X pixels of one vector of channels. It loads each input pixel under them
// once, and adds it to the sum of every window that holds it:
//
//     input     a b c d e f        TAPS_X = 3, STRIDE_X = 1, BLOCK_X = 4:
//     sum 0     w0 w1 w2           6 loads and 3 weights serve 12 products
//     sum 1       w0 w1 w2
//     ...
//
// Neighbouring work items take neighbouring vectors of channels. Padding loads as NOTHING, which changes no sum.
// The nearest pixel is loaded in its place, because loads overlap only with no branch between them.
// There is no dilation, and the image is not empty.

#define WIDTH {{width}}
#define BLOCK_Y {{block_y}}
#define BLOCK_X {{block_x}}
#define TAPS_Y {{taps_y}}
#define TAPS_X {{taps_x}}
#define STRIDE_Y {{stride_y}}
#define STRIDE_X {{stride_x}}
#define NOTHING {{nothing}}
#define SPAN_Y ((BLOCK_Y - 1) * STRIDE_Y + TAPS_Y)
#define SPAN_X ((BLOCK_X - 1) * STRIDE_X + TAPS_X)
typedef {{vector}} values;

{{helpers}}

kernel __attribute__((reqd_work_group_size({{items}}, 1, 1)))
void fused_window(
    {{parameters}})
{
    const int item = get_global_id(0);
    if (item >= item_count) return;
    {{coordinates}}
    {{clear_fault}}
    const int top = first_y * STRIDE_Y - before_y, left = first_x * STRIDE_X - before_x;
    values sums[BLOCK_Y * BLOCK_X];
    #pragma unroll
    for (int i = 0; i < BLOCK_Y * BLOCK_X; i++) sums[i] = NOTHING;

    #pragma unroll {{unrolled_rows}}
    for (int line = 0; line < SPAN_Y; line++) {
        const int y = clamp(top + line, 0, image_y - 1);
        {{weights}}
        #pragma unroll
        for (int place = 0; place < SPAN_X; place++) {
            const int x = clamp(left + place, 0, image_x - 1);
            values pixel;
            {{load}}
            if (y != top + line || x != left + place) pixel = NOTHING;
            #pragma unroll
            for (int i = 0; i < BLOCK_Y * BLOCK_X; i++) {
                const int tap_y = line - i / BLOCK_X * STRIDE_Y, tap_x = place - i % BLOCK_X * STRIDE_X;
                if ((BLOCK_Y == 1 || (tap_y >= 0 && tap_y < TAPS_Y)) && tap_x >= 0 && tap_x < TAPS_X)
                    sums[i] = {{combined}};
            }
        }
    }

    #pragma unroll
    for (int i = 0; i < BLOCK_Y * BLOCK_X; i++) {
        const int y = first_y + i / BLOCK_X, x = first_x + i % BLOCK_X;
        if (y < result_y && x < result_x) {
            {{epilogue}}
        }
    }
    {{report_fault}}
}
