// A piece is 16 bytes of either matrix, as they are stored. Weights stay so until they are used, to save registers.

#if {{is_nvidia}}
// In a model, no_allocate streams weights faster. But it drops from L2 those that a bare product would use again.
INLINE uint4 load_piece(global const uint4 *source, const bool exists)
{
    uint a = 0, b = 0, c = 0, d = 0;
    asm volatile("{.reg .pred p; setp.ne.u32 p, %5, 0;"
                 " @p ld.global.nc{{hint}}.v4.u32 {%0, %1, %2, %3}, [%4];}"
                 : "+r"(a), "+r"(b), "+r"(c), "+r"(d) : "l"(source), "r"((uint)exists));
    return (uint4)(a, b, c, d);
}
#else
INLINE uint4 load_piece(global const uint4 *source, const bool exists)
{
    return exists ? *source : (uint4)0;
}
#endif

#if WIDTH == 4
#define widened as_float4

INLINE float2 add_products(const float4 a, const float4 b, const float2 sum)
{
    return fma(a.hi, b.hi, fma(a.lo, b.lo, sum));
}
#else
INLINE float8 widened(const uint4 piece)
{
    const ushort8 bits = as_ushort8(piece);
    return {{is_bfloat}} ? as_float8(convert_uint8(bits) << 16) : vload_half8(0, (const private half *)&bits);
}

INLINE float2 add_products(const float8 a, const float8 b, const float2 sum)
{
    return fma(a.s67, b.s67, fma(a.s45, b.s45, fma(a.s23, b.s23, fma(a.s01, b.s01, sum))));
}
#endif
