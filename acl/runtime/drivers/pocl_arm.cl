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

// It converts f16 in software, although every processor has the instructions. We convert only in registers.
#define CONVERSIONS(n)                                                                                                  \
    typedef _Float16 arm_half##n __attribute__((ext_vector_type(n)));                                                   \
    static inline float##n arm_widen##n(const size_t at, const private half *p)                                         \
    {                                                                                                                   \
        return __builtin_convertvector(__builtin_astype(((const private ushort##n *)p)[at], arm_half##n), float##n);    \
    }                                                                                                                   \
    static inline void arm_narrow##n(const float##n value, const size_t at, private half *p)                            \
    {                                                                                                                   \
        ((private ushort##n *)p)[at] = __builtin_astype(__builtin_convertvector(value, arm_half##n), ushort##n);        \
    }
{{conversions}}

{{source}}

#if __clang_major__ <= 15
#pragma clang attribute pop
#endif
