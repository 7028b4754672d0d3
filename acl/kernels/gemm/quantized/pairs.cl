// Makes the pairs of 16-bit floats that tensor cores take. `word` has two codes, at bits 0 and 16.

#define CODE_MASK ((1u << {{code_width}}) - 1)
#define CODES_FIT {{codes_fit}}    // in the mantissa
#define SCALES_FIT {{scales_fit}}  // a scale is all there is, and has this type
#define UNIT ({{is_f16}} ? 1024.0f : 128.0f)  // from here up, the last bit of the mantissa counts ones
#define UNITS ({{is_f16}} ? 0x64006400u : 0x43004300u)
#define ONES ({{is_f16}} ? 0x3c003c00u : 0x3f803f80u)

INLINE uint pack_pair(const float2 value)
{
    uint pair;
    asm("cvt.rn.{{type}}x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(value.y), "f"(value.x));
    return pair;
}

INLINE uint fma_pair(const uint a, const uint b, const uint c)
{
    uint pair;
    asm("fma.rn.{{type}}x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
    return pair;
}

// (word & mask) | bits. Left to itself, the compiler takes two instructions.
INLINE uint mask_into(const uint word, const uint mask, const uint bits)
{
    uint joined;
    asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(joined) : "r"(word), "r"(mask), "r"(bits));
    return joined;
}

INLINE float2 centred_floats(const uint word, const float zero)
{
    const uint2 bits = (uint2)(mask_into(word, CODE_MASK, 0x4b000000), mask_into(word >> 16, CODE_MASK, 0x4b000000));
    return as_float2(bits) - (0x1p23f + zero);
}

// code - zero, which is exact.
INLINE uint centred_pair(const uint word, const float zero)
{
    if (!CODES_FIT) return pack_pair(centred_floats(word, zero));
    return fma_pair(mask_into(word, CODE_MASK * 0x10001, UNITS), ONES, pack_pair(-UNIT - zero));
}

// The weights, rounded once.
INLINE uint weight_pair(const uint word, const float scale, const float zero, const float minimum)
{
    if (CODES_FIT && SCALES_FIT) return fma_pair(centred_pair(word, zero), pack_pair(scale), 0x80008000);
    return pack_pair(centred_floats(word, zero) * scale + minimum);
}
