// The block of the result that a job computes, and its steps of 64 along k. Jobs go down BAND rows of blocks first.
typedef struct { int batch, part, row, column, depth, steps; } block;

INLINE block locate(const uint job, const uint jobs_m, const uint jobs_n, const int k, const int parts,
                    const int part_depth)
{
    const uint place = job % (jobs_m * jobs_n), layer = job / (jobs_m * jobs_n);
    const uint band = place / (BAND * jobs_n) * BAND, height = min((uint)BAND, jobs_m - band);
    block at;
    at.batch = layer / parts;
    at.part = layer % parts;
    at.row = (band + (place - band * jobs_n) % height) * BLOCK_M;
    at.column = (place - band * jobs_n) / height * BLOCK_N;
    at.depth = at.part * part_depth;
    at.steps = (min(part_depth, k - at.depth) + 63) / 64;
    return at;
}
