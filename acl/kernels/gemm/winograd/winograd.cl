// Convolution for CPUs by Winograd's method. A tile of 2 x 2 results takes 16 products for a 3 x 3 window, not 36.
//
// Along each axis, a term is a sum of pixels times a sum of weights; see _terms.py. A task has some tiles and
// columns, and takes a step for each block of channels and each term along y:
//
//     pixels  --sums-->  left [term x][tile][channel]     \   a product for      shares
//                                                          >  each term along x  ------>  sums [tile][y][x][column]
//     weights --sums-->  right[term x][channel][N0]       /
//
// `left` and `sums` stay in L2, and `right`, which is one panel's, in L1. Weights are transformed as they are
// used. That costs as much as a few more tiles, and they take no more memory or bandwidth than in a direct kernel.
// They come as [panel][channel][tap y][tap x][N0] floats.
//
// A difference of infinities is NaN, and a sum of pixels may overflow. So results that are not finite are
// worked out again directly.
//
// WIDTH   floats in a SIMD register
// TURNED  x runs down the image, and y across it
//
// The stride and the dilation are 1. task_tiles <= BLOCK_M is a multiple of M0, task_columns <= BLOCK_N of N0,
// and step_channels <= BLOCK_K of WIDTH.

#define WIDTH {{width}}
#define M0 {{m0}}
#define VECTORS {{vectors}}
#define BLOCK_M {{block_m}}
#define BLOCK_N {{block_n}}
#define BLOCK_K {{block_k}}
#define TAPS_Y {{taps_y}}
#define TAPS_X {{taps_x}}
#define TURNED {{turned}}

#define N0 (VECTORS * WIDTH)
#define TAPS (TAPS_Y * TAPS_X)
#define TILE_Y (TAPS_Y > 1 ? 2 : 1)
#define TERMS_Y (int)(sizeof(terms_y) / sizeof(term))
#define TERMS_X (int)(sizeof(terms_x) / sizeof(term))
#define SUMS(tile, y, x) (sums + (((tile) * TILE_Y + (y)) * 2 + (x)) * vectors)
typedef float{{width}} floats;
typedef local const float *left_row;
typedef local const floats *right_panel;

typedef struct {
    int first, second, sign, tap, taps, middle;
    float shares[2];
} term;

constant term terms_y[] = {
    {{terms_y}}
};
constant term terms_x[] = {
    {{terms_x}}
};

{{helpers}}

{{micro_kernel}}

// With a constant sign it is at most one addition, which leaves the multipliers free.
INLINE floats add_signed(const floats first, const int sign, const floats second)
{
    return sign > 0 ? first + second : sign < 0 ? first - second : first;
}

// Fills `right` from so many `taps` along y, which is a constant at each call.
INLINE void transform_weights(local floats *right, global const floats *weights, const int depths,
                              const int taps, const float middle)
{
    for (int d = 0; d < depths; d++, weights += TAPS * VECTORS, right += VECTORS) {
        #pragma unroll
        for (int j = 0; j < VECTORS; j++) {
            floats line[TAPS_X];
            #pragma unroll
            for (int x = 0; x < TAPS_X; x++) {
                line[x] = weights[x * VECTORS + j];
                if (taps > 2) line[x] += weights[(2 * TAPS_X + x) * VECTORS + j];
                if (taps > 1) line[x] = fma(middle, weights[(TAPS_X + x) * VECTORS + j], line[x]);
            }
            #pragma unroll
            for (int t = 0; t < TERMS_X; t++) {
                const term across = terms_x[t];
                floats sum = line[across.tap];
                if (across.taps > 2) sum += line[across.tap + 2];
                if (across.taps > 1) sum = add_signed(sum, across.middle, line[across.tap + 1]);
                right[t * BLOCK_K * VECTORS + j] = sum;
            }
        }
    }
}

// Stores one vector of channels of a tile in `left`, from the two lines of pixels that a term along y takes.
INLINE void transform_pixels(local floats *left, floats lines[2][TAPS_X + 1], const float sign)
{
    #pragma unroll
    for (int x = 0; x <= TAPS_X; x++)
        if (TAPS_Y > 1) lines[0][x] = fma(sign, lines[1][x], lines[0][x]);
    #pragma unroll
    for (int t = 0; t < TERMS_X; t++) {
        const term across = terms_x[t];
        const floats first = lines[0][across.first], second = lines[0][across.second];
        left[t * BLOCK_M * BLOCK_K / WIDTH] = add_signed(first, across.sign, second);
    }
}

// PoCL compiles a kernel's body three times over, and a function that it calls only once.
__attribute__((noinline)) void run_task(
    const long task, local floats *restrict sums, local floats *restrict left, local floats *restrict right,
    local floats *restrict products,
    {{parameters}})
{
    const int tasks_m = (tiles - 1) / task_tiles + 1, tasks_n = (n - 1) / task_columns + 1;
    const int batch = task / tasks_m / tasks_n;
    const int first_tile = task / tasks_n % tasks_m * task_tiles, count = min(task_tiles, tiles - first_tile);
    const int first_column = task % tasks_n * task_columns, columns = min(task_columns, n - first_column);
    const int panel_count = (columns + N0 - 1) / N0, vectors = panel_count * VECTORS;
    const int strips = (count + M0 - 1) / M0;
    {{batch_coordinates}}
    {{clear_fault}}

    for (int i = 0; i < strips * M0 * TILE_Y * 2 * vectors; i++) sums[i] = 0;

    for (int first_channel = 0; first_channel < channels; first_channel += step_channels) {
        const int depths = min(step_channels, channels - first_channel);
        for (int step = 0; step < TERMS_Y; step++) {
            const term down = terms_y[step];

            for (int i = 0; i < strips * M0; i++) {
                const int tile = first_tile + min(i, count - 1);
                {{locate_tile}}
                const int top = tile_y * TILE_Y - before_y, side = tile_x * 2 - before_x;
                const int ys[2] = {top + down.first, top + down.second};
                const bool inside = (uint)ys[0] < image_y && (uint)ys[1] < image_y
                                 && side >= 0 && side + TAPS_X < image_x;
                floats lines[2][TAPS_X + 1];
                #pragma unroll
                for (int checked = 0; checked < 2; checked++) {
                    if (checked == inside) continue;
                    for (int d = 0; d < depths; d += WIDTH) {
                        #pragma unroll
                        for (int p = 0; p < TILE_Y * (TAPS_X + 1); p++) {
                            const int line = p / (TAPS_X + 1), place = p % (TAPS_X + 1);
                            const long y = ys[line], x = (long)side + place, channel = (long)first_channel + d;
                            lines[line][place] = 0;
                            if (checked && ((ulong)y >= image_y || (ulong)x >= image_x)) continue;
                            {{load_pixel}}
                            lines[line][place] = pixel;
                        }
                        transform_pixels(left + (i * BLOCK_K + d) / WIDTH, lines, down.sign);
                    }
                }
            }

            for (int panel = 0; panel < panel_count; panel++) {
                global const floats *weights = (global const floats *)({{panel_address}});
                global const floats *taps = weights + (first_channel * TAPS + down.tap * TAPS_X) * VECTORS;
                if (down.taps == 1) transform_weights(right, taps, depths, 1, 0);
                else if (down.taps == 2) transform_weights(right, taps, depths, 2, down.middle);
                else transform_weights(right, taps, depths, 3, down.middle);

                // Each product fetches a share of the panel's next block of channels.
                const int ahead = min(step_channels, channels - first_channel - depths) * TAPS * N0 * 4;
                const int share = (ahead / 64 + TERMS_Y * strips * TERMS_X - 1) / (TERMS_Y * strips * TERMS_X) * 64;
                global const char *next = (global const char *)(weights + (first_channel + depths) * TAPS * VECTORS);
                next += step * strips * TERMS_X * share;

                for (int done = 0, height; done < count; done += height) {
                    height = strip_height(count - done);
                    #pragma nounroll
                    for (int t = 0; t < TERMS_X; t++, next += share) {
                        fetch(next, share);
                        left_row rows[M0];
                        #pragma unroll
                        for (int i = 0; i < M0; i++) rows[i] = (left_row)left + (t * BLOCK_M + done + i) * BLOCK_K;
                        multiply_strip(products + t * M0 * VECTORS, true, rows, right + t * BLOCK_K * VECTORS, depths,
                                       height, columns - panel * N0, 0, 0);
                    }
                    for (int i = 0; i < min(height, count - done); i++) {
                        #pragma unroll
                        for (int p = 0; p < 2 * VECTORS; p++) {
                            const int x = p / VECTORS, j = p % VECTORS;
                            floats sum = -0.0f;  // which the compiler may drop
                            #pragma unroll
                            for (int t = 0; t < TERMS_X; t++)
                                if (terms_x[t].shares[x])
                                    sum += terms_x[t].shares[x] * products[(t * M0 + i) * VECTORS + j];
                            #pragma unroll
                            for (int y = 0; y < TILE_Y; y++) {
                                local floats *total = SUMS(done + i, y, x) + panel * VECTORS + j;
                                if (down.shares[y]) *total = fma(down.shares[y], sum, *total);
                            }
                        }
                    }
                }
            }
        }
    }

    floats spoiled[2] = {0, 0};  // NaN if a sum is not finite
    for (int i = 0; i < count * TILE_Y * 2 * vectors; i += 2)
        for (int j = 0; j < 2; j++) spoiled[j] += sums[i + j] - sums[i + j];
    const bool repairs = any(isnan(spoiled[0] + spoiled[1]));

    for (int i = 0; i < count * TILE_Y * 2; i++) {
        const int tile = first_tile + i / (TILE_Y * 2);
        {{locate_tile}}
        const int pixel_y = tile_y * TILE_Y + i / 2 % TILE_Y, pixel_x = tile_x * 2 + i % 2;
        if (pixel_y >= result_y || pixel_x >= result_x) continue;
        local floats *results = sums + i * vectors;

        for (int v = 0; repairs && v * WIDTH < columns; v++) {
            if (!any(isnan(results[v] - results[v]))) continue;
            const int panel = v / VECTORS;
            global const floats *weights = (global const floats *)({{panel_address}}) + v % VECTORS;
            results[v] = 0;
            #pragma nounroll
            for (int tap = 0; tap < TAPS; tap++) {
                const int y = pixel_y - before_y + tap / TAPS_X, x = pixel_x - before_x + tap % TAPS_X;
                floats sum = 0;
                for (int channel = 0; channel < channels; channel++) {
                    floats factor = 0;
                    if ((uint)y < image_y && (uint)x < image_x) {
                        {{load_one}}
                        factor = pixel;
                    }
                    sum = fma(factor, weights[(channel * TAPS + tap) * VECTORS], sum);
                }
                results[v] += sum;
            }
        }

        const int within = TURNED ? pixel_x * result_y + pixel_y : pixel_y * result_x + pixel_x;
        const int row = image * result_y * result_x + within;
        for (int v = 0; v < columns / WIDTH; v++) {
            const int column = first_column + v * WIDTH;
            const floats value = results[v];
            {{epilogue_inside}}
        }
        if (columns % WIDTH) {
            const int column = first_column + columns / WIDTH * WIDTH;
            const floats value = results[columns / WIDTH];
            {{epilogue}}
        }
    }
    {{report_fault}}
}

kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void winograd(
    {{parameters}})
{
    local floats sums[BLOCK_M * TILE_Y * 2 * BLOCK_N / WIDTH];
    local floats left[TERMS_X * BLOCK_M * BLOCK_K / WIDTH];
    local floats right[TERMS_X * BLOCK_K * VECTORS];
    local floats products[TERMS_X * M0 * VECTORS];
    run_task(get_group_id(0), sums, left, right, products, {{names}});
}
