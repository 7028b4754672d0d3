// Scores as NVIDIA's tensor cores leave them. A warp has 16 rows. Of each 8 columns a lane holds a pair in
// two rows that are 8 apart, as elements 4 * tile + 2 * half + column. Four neighbouring lanes share a row.
//
// RAW   there is no mask and the scale is positive, so scores stay unscaled until they are raised to a power

#define RAW {{raw}}
#define UNIT (RAW ? scale : 1.0f)  // of the scores, and of their tops

INLINE float swap_lanes(const float x, const int distance)
{
    float other;
    asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=f"(other) : "f"(x), "r"(distance));
    return other;
}

INLINE float row_sum(float x)
{
    x += swap_lanes(x, 1);
    return x + swap_lanes(x, 2);
}

INLINE float row_max(float x)
{
    x = fmax(x, swap_lanes(x, 1));
    return fmax(x, swap_lanes(x, 2));
}

INLINE bool in_any_lane(const bool holds)
{
    uint any;
    asm volatile("{.reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.any.pred p, p, -1; selp.u32 %0, 1, 0, p;}"
                 : "=r"(any) : "r"((uint)holds));
    return any;
}

INLINE float power_of_two(const float x)
{
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
}

INLINE uint pack_pair(const float low, const float high)
{
    uint packed;
    asm("cvt.rn.{{type}}x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(high), "f"(low));
    return packed;
}

// The weights of 16 keys, as the left operand of their product with the values.
INLINE uint4 pack_weights(const float *weights)
{
    return (uint4)(pack_pair(weights[0], weights[1]), pack_pair(weights[2], weights[3]),
                   pack_pair(weights[4], weights[5]), pack_pair(weights[6], weights[7]));
}
