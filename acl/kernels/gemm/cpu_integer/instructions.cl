// The instructions that multiply codes, the best that the processor has. None saturates.
//
//     VNNI     vpdpbusd: four products of an unsigned and a signed byte to a lane
//     DOT      Arm's sdot and udot: four products of bytes of one type to a lane
//     PAIRS    pmaddwd: two products of 16-bit integers to a lane
//     none     plain C, on the layout of PAIRS
//
// A packed vector holds WIDTH columns by 4 of k. With VNNI or DOT a column's 4 codes are neighbours.
// Otherwise the vector has two halves, each of WIDTH pairs.
//
// Where the instruction needs it, the right matrix is packed in the other type, by adding FLIP.

#define WIDTH {{width}}
#define HAS_VNNI {{has_vnni}}  // even if the compiler targets an older processor
#define LEFT_SIGNED {{left_signed}}
#define RIGHT_SIGNED {{right_signed}}

#if WIDTH == 16 && defined(__AVX512BW__) && (HAS_VNNI || defined(__AVX512VNNI__))
#define VNNI "vpdpbusd"
#elif WIDTH == 8 && defined(__AVX2__) && __clang_major__ >= 12 && (HAS_VNNI || defined(__AVXVNNI__))
#define VNNI "%{vex%} vpdpbusd"
#elif WIDTH == 4 && HAS_VNNI && defined(__ARM_FEATURE_DOTPROD)
#if LEFT_SIGNED
#define DOT "llvm.aarch64.neon.sdot.v4i32.v16i8"
#else
#define DOT "llvm.aarch64.neon.udot.v4i32.v16i8"
#endif
#elif WIDTH == 16 && defined(__AVX512BW__)
#define PAIRS __builtin_ia32_pmaddwd512
#elif WIDTH == 8 && defined(__AVX2__)
#define PAIRS __builtin_ia32_pmaddwd256
#elif WIDTH == 4 && defined(__SSE2__)
#define PAIRS __builtin_ia32_pmaddwd128
#endif

typedef int{{width}} ints;

#ifdef VNNI
#define HALVES 1
#define FLIP (LEFT_SIGNED != RIGHT_SIGNED ? 0 : RIGHT_SIGNED ? 128 : -128)
typedef {{left}} code;  // as the left matrix is held
#elif defined(DOT)
#define HALVES 1
#define FLIP (LEFT_SIGNED == RIGHT_SIGNED ? 0 : RIGHT_SIGNED ? 128 : -128)
typedef {{left}} code;
int4 add_dots(int4 sums, char16 left, char16 right) __asm__(DOT);
#else
#define HALVES 2
#define FLIP 0
typedef short code;
#endif

// Stores codes at any address. PoCL's vstore would take them one by one.
INLINE void store_codes(const {{left}}{{copy_width}} codes, local code *place)
{
    typedef struct __attribute__((packed, may_alias)) { {{left}}{{copy_width}} bytes; } narrow;
    typedef struct __attribute__((packed, may_alias)) { short{{copy_width}} shorts; } wide;
    if (HALVES == 1) ((local narrow *)place)->bytes = codes;
    else ((local wide *)place)->shorts = convert_short{{copy_width}}(codes);
}

// A packed vector, from one that has the 4 codes of a column in each lane.
INLINE ints packed_vector(const ints quads)
{
    if (HALVES == 1) return FLIP ? quads ^ (int)0x80808080 : quads;
    return (ints)(as_int{{half_width}}(convert_short{{width}}(quads)), as_int{{half_width}}(convert_short{{width}}(quads >> 16)));
}

#if HALVES == 1
INLINE ints load_factors(global const ints *vector, const int which)
{
    return *vector;
}

INLINE ints multiply_add(ints sums, const ints left, const ints right)
{
#ifdef VNNI
    __asm__(VNNI " %2, %1, %0" : "+v"(sums) : "v"(LEFT_SIGNED ? right : left), "v"(LEFT_SIGNED ? left : right));
#else
    sums = add_dots(sums, as_char16(left), as_char16(right));
#endif
    return sums;
}
#elif defined(PAIRS)
typedef {{right}} bytes __attribute__((vector_size(2 * WIDTH)));
typedef short shorts __attribute__((vector_size(4 * WIDTH)));

INLINE ints load_factors(global const ints *vector, const int which)
{
    return __builtin_astype(__builtin_convertvector(((global const bytes *)vector)[which], shorts), ints);
}

INLINE ints multiply_add(ints sums, const ints left, const ints right)
{
    sums += __builtin_astype(PAIRS(__builtin_astype(left, shorts), __builtin_astype(right, shorts)), ints);
    __asm__("" : "+v"(sums));  // or the compiler regroups the additions, and runs out of registers
    return sums;
}
#else
INLINE ints load_factors(global const ints *vector, const int which)
{
    return convert_int{{width}}(((global const short{{width}} *)vector)[which]);
}

INLINE ints multiply_add(const ints sums, const ints left, const ints right)
{
    const ints first = RIGHT_SIGNED ? right << 24 >> 24 : right & 255;
    const ints second = RIGHT_SIGNED ? right >> 8 : right >> 8 & 255;
    return sums + (left << 16 >> 16) * first + (left >> 16) * second;
}
#endif
