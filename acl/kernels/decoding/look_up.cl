// Replaces each byte, 0 to 15, by the one that it picks from the format's table.
INLINE {{words}} {{_}}look_up(const {{words}} picks)
{
    const uint4 table = (uint4)({{table}});
#if {{is_nvidia}}
    union { {{words}} all; uint lanes[{{rows}}]; } bytes = {picks};
    #pragma unroll
    for (int i = 0; i < {{rows}}; i++) {
        const uint pairs = bytes.lanes[i] | bytes.lanes[i] >> 4;
        asm("{.reg .b32 four, place, low, high; prmt.b32 four, %1, 0, 0x20; and.b32 place, four, 0x7777;"
            " prmt.b32 low, %2, %3, place; prmt.b32 high, %4, %5, place; shr.u32 four, four, 1;"
            " lop3.b32 four, four, 0x4444, 0x3210, 0xea; prmt.b32 %0, low, high, four;}"
            : "=r"(bytes.lanes[i]) : "r"(pairs), "r"(table.x), "r"(table.y), "r"(table.z), "r"(table.w));
    }
    return bytes.all;
#elif {{rows}} == 8 && defined(__AVX2__)
    typedef char bytes __attribute__((vector_size(32)));
    return __builtin_astype(__builtin_ia32_pshufb256(__builtin_astype((uint8)(table, table), bytes),
                                                     __builtin_astype(picks, bytes)), uint8);
#else
    {{words}} found = 0;
    #pragma unroll
    for (uint place = 0; place < 32; place += 8) {
        const {{words}} pick = picks >> place;
        const {{words}} low = (pick & 4u) != 0 ? ({{words}})table.y : ({{words}})table.x;
        const {{words}} high = (pick & 4u) != 0 ? ({{words}})table.w : ({{words}})table.z;
        found |= (((pick & 8u) != 0 ? high : low) >> (pick & 3u) * 8u & 255u) << place;
    }
    return found;
#endif
}
