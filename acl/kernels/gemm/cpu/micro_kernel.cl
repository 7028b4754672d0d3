// The register tile that CPU kernels share: M0 rows of the left matrix times a panel of N0 columns.
//
// The kernel defines WIDTH, M0, VECTORS and N0, and the types `floats`, `left_row` and `right_panel`.
// A panel is [depth][VECTORS] vectors, and a tile [M0][VECTORS].

#define SHORT_M0 ((M0 + 2) / 3)  // rows of the tile that finishes a ragged edge

// Asks for `count` bytes to be brought into L2. Hardware does not follow short runs that lie far apart.
INLINE void fetch(global const void *start, const int count)
{
    for (int i = 0; i < count; i += 64) FETCH_LINE((size_t)start + i, 2);
}

// Adds `rows` rows times `vectors` vectors of a panel to a tile of sums. Both are constants at each call.
// Unless `pace` is 0, it fetches from `ahead` on meanwhile, moving so many bytes for each step along k.
INLINE void multiply(local floats *tile, const bool first_step, const left_row *left, right_panel right,
                     const int depths, const int rows, const int vectors, const size_t ahead, const int pace)
{
    floats sum[M0][VECTORS];
    #pragma unroll
    for (int i = 0; i < M0 * VECTORS; i++) sum[i / VECTORS][i % VECTORS] = 0;

    #pragma unroll 4
    for (long depth = 0; depth < depths; depth++, right += VECTORS) {
        if (pace) FETCH_LINE(ahead + depth * pace, 2);
        #pragma unroll
        for (int i = 0; i < M0; i++) {
            if (i >= rows) break;
            const floats factor = left[i][depth];
            #pragma unroll
            for (int j = 0; j < VECTORS; j++)
                if (j < vectors) sum[i][j] = fma(factor, right[j], sum[i][j]);
        }
    }

    if (!first_step) {
        #pragma unroll
        for (int i = 0; i < M0 * VECTORS; i++)
            if (i < rows * VECTORS) sum[i / VECTORS][i % VECTORS] += tile[i];
    }
    #pragma unroll
    for (int i = 0; i < M0 * VECTORS; i++)
        if (i < rows * VECTORS) tile[i] = sum[i / VECTORS][i % VECTORS];
}

// The height of the next strip, when so many rows are left.
INLINE int strip_height(const int rows)
{
    return rows > M0 - SHORT_M0 ? M0 : SHORT_M0;
}

// As `multiply`, by the least tile that covers a strip and the `columns` that are left.
INLINE void multiply_strip(local floats *tile, const bool first_step, const left_row *left, right_panel right,
                           const int depths, const int height, const int columns, const size_t ahead,
                           const int pace)
{
    const bool narrow = VECTORS > 1 && columns <= N0 - WIDTH;
    const bool halved = VECTORS > 3 && columns <= VECTORS / 2 * WIDTH;
    if (height < M0) multiply(tile, first_step, left, right, depths, SHORT_M0, VECTORS, 0, 0);
    else if (halved) multiply(tile, first_step, left, right, depths, M0, VECTORS / 2, 0, 0);
    else if (narrow) multiply(tile, first_step, left, right, depths, M0, VECTORS - 1, 0, 0);
    else if (!pace) multiply(tile, first_step, left, right, depths, M0, VECTORS, 0, 0);
    else multiply(tile, first_step, left, right, depths, M0, VECTORS, ahead, pace);
}
