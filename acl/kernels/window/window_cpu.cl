// A depthwise convolution or a pool over NHWC images on a CPU, with the work that follows it.
//
// Blocks of BLOCK_Y by BLOCK_X pixels share their loads as in window.cl. A work item takes all the channels
// of the blocks in `run` pixels of a row. Padding is skipped, and there is no dilation.
//
// Only the outer EDGE pixels on either side of most blocks can be padding, so only those are tested. For that,
// the last block of a row moves back to end with the row, and stores only the pixels that are new.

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
#define SHARED_LINES (TAPS_Y > STRIDE_Y ? TAPS_Y - STRIDE_Y : 0)  // with the block above
#define EDGE (TAPS_X / 2)
typedef {{vector}} values;

{{helpers}}

kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void fused_window(
    {{parameters}})
{
    const int item = get_global_id(0);
    {{coordinates}}
    {{clear_fault}}
    const int top = first_y * STRIDE_Y - before_y;
    const int first_line = max(0, -top), end_line = min(SPAN_Y, image_y - top);

    for (int new_x = start_x; new_x < min(start_x + run, result_x); new_x += BLOCK_X) {
        const int first_x = max(0, min(new_x, result_x - BLOCK_X)), end_x = min(first_x + BLOCK_X, result_x);
        const int left = first_x * STRIDE_X - before_x;
        const bool is_inner = left + EDGE >= 0 && left + SPAN_X - EDGE <= image_x;

        for (int channel = 0; channel < channels; channel += WIDTH) {
            // Hardware does not follow so many short runs, so ask for what is new in the next block. A line of
            // the cache holds two vectors, and each asks for every other pixel.
            #pragma unroll
            for (int i = 0; i < BLOCK_X * STRIDE_X; i += 2) {
                const long x = (long)left + SPAN_X + i + (channel / WIDTH & 1);
                #pragma unroll
                for (int line = SHARED_LINES; line < SPAN_Y; line++) {
                    const long y = top + line;
                    {{fetch_in}}
                }
            }
            #pragma unroll
            for (int i = 0; i < BLOCK_X; i += 2) {
                const long y = first_y, x = (long)first_x + BLOCK_X + i + (channel / WIDTH & 1);
                {{fetch_out}}
            }

            values sums[BLOCK_Y * BLOCK_X];
            #pragma unroll
            for (int i = 0; i < BLOCK_Y * BLOCK_X; i++) sums[i] = NOTHING;

            #pragma unroll
            for (int inner = 0; inner < 2; inner++) {
                if (inner != is_inner) continue;
#if BLOCK_Y == 1
                #pragma nounroll
                for (long line = first_line; line < end_line; line++) {
#else
                #pragma unroll
                for (int line = 0; line < SPAN_Y; line++) {
                    if (line < first_line || line >= end_line) continue;
#endif
                    const long y = top + line;
                    {{weights}}
                    #pragma unroll
                    for (int place = 0; place < SPAN_X; place++) {
                        const long x = (long)left + place;
                        if ((!inner || place < EDGE || place >= SPAN_X - EDGE) && (ulong)x >= image_x) continue;
                        values pixel;
                        {{load}}
                        #pragma unroll
                        for (int i = 0; i < BLOCK_Y * BLOCK_X; i++) {
                            const int tap_y = line - i / BLOCK_X * STRIDE_Y, tap_x = place - i % BLOCK_X * STRIDE_X;
                            if ((BLOCK_Y == 1 || (tap_y >= 0 && tap_y < TAPS_Y)) && tap_x >= 0 && tap_x < TAPS_X)
                                sums[i] = {{combined}};
                        }
                    }
                }
            }

            // A copy, so that the sums stay in registers though the loop below is not unrolled.
            values results[BLOCK_Y * BLOCK_X];
            #pragma unroll
            for (int i = 0; i < BLOCK_Y * BLOCK_X; i++) results[i] = sums[i];
            for (int y = first_y; y < first_y + BLOCK_Y && y < result_y; y++) {
                #pragma nounroll
                for (long x = new_x; x < end_x; x++) {
                    const long i = (BLOCK_Y > 1 ? (y - first_y) * BLOCK_X : 0) + x - first_x;
                    {{epilogue}}
                }
            }
        }
    }
    {{report_fault}}
}
