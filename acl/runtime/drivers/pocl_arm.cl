// Our kernels stand within this under PoCL on Arm.

// Its built-ins are compiled with outline atomics and kernels are not, so LLVM inlines none of them into a
// function of ours, not even min or vload. With the same features it does. Later clangs spell those otherwise.
// Packaged builds also target the oldest processor, so sdot must be asked for.
#if __clang_major__ <= 15 && {{has_sdot}}
#pragma clang attribute push(__attribute__((target("neon,outline-atomics,v8a,dotprod"))), apply_to = function)
#define __ARM_FEATURE_DOTPROD 1
#elif __clang_major__ <= 15
#pragma clang attribute push(__attribute__((target("neon,outline-atomics,v8a"))), apply_to = function)
#endif

// It widens f16 in software, although every processor has the instruction. We widen only from registers.
#define WIDEN(n) \
    static inline float##n widen##n(const size_t at, const private half *p) \
    { \
        typedef _Float16 halves __attribute__((ext_vector_type(n))); \
        return __builtin_convertvector(__builtin_astype(((const private ushort##n *)p)[at], halves), float##n); \
    }
WIDEN(4) WIDEN(8) WIDEN(16)
#undef vload_half4
#undef vload_half8
#undef vload_half16
#define vload_half4 widen4
#define vload_half8 widen8
#define vload_half16 widen16

{{source}}

#if __clang_major__ <= 15
#pragma clang attribute pop
#endif
