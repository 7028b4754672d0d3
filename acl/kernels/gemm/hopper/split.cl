typedef struct { ushort4 high, middle, low; } planes;

// As the bits of a float. The very largest numbers are rounded down, so that they stay finite.
INLINE uint4 nearest_bf16(const float4 x)
{
    const uint4 bits = as_uint4(x), rounded = bits + 0x7fffu + (bits >> 16 & 1u);
    return ((bits & 0x7fffffffu) >= 0x7f7f0000u ? bits : rounded) & 0xffff0000u;
}

// `high` is zero, finite, infinite or NaN just when x is, so products of it alone have the special values.
INLINE planes split_floats(const float4 x)
{
    const uint4 size = as_uint4(x) & 0x7fffffffu, cut = as_uint4(x) & 0xffff0000u;
    const int4 would_vanish = (size > 0x7f800000u) | (size - 1u < 0xffffu);  // a NaN, or the least numbers
    const uint4 high = would_vanish ? cut | 0x10000u : nearest_bf16(x);
    const float4 rest = size < 0x7f800000u ? (x - as_float4(high)) * 256.0f : (float4)0;
    const uint4 middle = nearest_bf16(rest), low = nearest_bf16((rest - as_float4(middle)) * 256.0f);
    const planes split = {convert_ushort4(high >> 16), convert_ushort4(middle >> 16), convert_ushort4(low >> 16)};
    return split;
}
