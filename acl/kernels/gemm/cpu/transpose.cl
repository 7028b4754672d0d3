// Parting even lanes from odd ones log2(WIDTH) times transposes a square.
INLINE void transpose(floats *square)
{
    #pragma unroll
    for (int round = 1; round < WIDTH; round *= 2) {
        floats next[WIDTH];
        #pragma unroll
        for (int i = 0; i < WIDTH / 2; i++) {
            next[i] = (floats)(square[2 * i].even, square[2 * i + 1].even);
            next[i + WIDTH / 2] = (floats)(square[2 * i].odd, square[2 * i + 1].odd);
        }
        #pragma unroll
        for (int i = 0; i < WIDTH; i++) square[i] = next[i];
    }
}
