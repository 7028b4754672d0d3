// What a query has gathered from some of the keys. In memory, a row of CHUNKS float4 of weighted values is
// followed by one of (top, total, sees, 0), where each weight is exp(score - top). The parts of a row are
// neighbours, and are always merged in their order, so a result does not depend on which was ready first.

#define CHUNKS (({{value_size}} + 3) / 4)
#define PARTIAL(row, part) (partials + ((long)(row) * parts + (part)) * (CHUNKS + 1))

typedef struct { float4 sums; float top, total, sees; } partial;
#define NO_KEYS {(float4)0, -INFINITY, 0, 0}

INLINE void merge(partial *whole, const float4 sums, const float4 notes)
{
    const float gap = notes.x == whole->top ? 0.0f : notes.x - whole->top, fall = exp(-fabs(gap));
    const float kept = gap > 0 ? fall : 1.0f, added = gap > 0 ? 1.0f : fall;
    whole->sums = whole->sums * kept + sums * added;
    whole->total = whole->total * kept + notes.y * added;
    whole->top = fmax(whole->top, notes.x);
    whole->sees += notes.z;
}

#ifndef PARTS_AT_ONCE
#define PARTS_AT_ONCE 8
#endif

// Several at a time, so that their loads and their powers overlap, and the sum of many stays accurate.
INLINE void merge_parts(partial *whole, global const float4 *row, const int chunk, const int count)
{
    for (int first = 0; first < count; first += PARTS_AT_ONCE) {
        float4 sums[PARTS_AT_ONCE], notes[PARTS_AT_ONCE], sum = 0, note = (float4)(-INFINITY, 0, 0, 0);
        #pragma unroll
        for (int i = 0; i < PARTS_AT_ONCE; i++) {
            global const float4 *part = row + min(first + i, count - 1) * (CHUNKS + 1);
            sums[i] = part[chunk], notes[i] = part[CHUNKS];
        }
        #pragma unroll
        for (int i = 0; i < PARTS_AT_ONCE; i++) note.x = fmax(note.x, notes[i].x);
        #pragma unroll
        for (int i = 0; i < PARTS_AT_ONCE; i++) {
            const float fall = exp(notes[i].x == note.x ? 0.0f : notes[i].x - note.x);
            if (first + i < count) sum += sums[i] * fall, note.y += notes[i].y * fall, note.z += notes[i].z;
        }
        merge(whole, sum, note);
    }
}
