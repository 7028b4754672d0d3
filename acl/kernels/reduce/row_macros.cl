// The sizes of passes along rows, which rows.cl explains.
#define ITEMS {{items}}
#define ROWS {{rows}}
#define ALONG_ROW {{along_row}}
#define KEPT {{kept}}
#define STEPS {{steps}}
#define PER_STEP {{positions_per_step}}
#define POSITION(step) (begin + ((step) * ITEMS + item) * PER_STEP)
#define FAN (ALONG_ROW ? (ITEMS < 32 ? ITEMS : 32) : ITEMS < 8 ? ITEMS : ITEMS < 128 ? 8 : 16)
typedef {{index}} index;

// Leaves in every work item of a row the combination of all their `total`s.
#define SHARE(shares, total, combine)                                                       \
    shares[slot][item] = total;                                                             \
    barrier(CLK_LOCAL_MEM_FENCE);                                                           \
    if (ITEMS > FAN) {                                                                      \
        for (int i = item + FAN; item < FAN && i < ITEMS; i += FAN)                         \
            shares[slot][item] = total = combine(total, shares[slot][i]);                   \
        barrier(CLK_LOCAL_MEM_FENCE);                                                       \
    }                                                                                       \
    total = shares[slot][0];                                                                \
    _Pragma("unroll") for (int i = 1; i < FAN; i++) total = combine(total, shares[slot][i]);
