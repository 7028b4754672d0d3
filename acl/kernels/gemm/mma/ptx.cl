// The instructions around mma.sync, each behind a name. AMPERE is 1 on sm_80 and later.

// Copies 8 elements, of which `count` exist; zeros stand for the others. It reads whole the one or two
// aligned 16-byte pieces that hold them, which is safe because the driver allocates in larger units.
INLINE void copy_unaligned(local uchar *target, global const ushort *source, const int count)
{
    const int skip = (size_t)source / 2 % 8;
    global const uint4 *pieces = (global const uint4 *)(source - skip);
    uint8 words = 0;
    if (count > 0) words.lo = pieces[0];
    if (skip + min(count, 8) > 8) words.hi = pieces[1];
    if (skip & 4) words = words.s23456777;
    if (skip & 2) words = words.s12345677;
    const uint4 bits = skip & 1 ? words.s0123 >> 16 | words.s1234 << 16 : words.s0123;
    const int4 left = count - (int4)(0, 2, 4, 6);
    *(local uint4 *)target = bits & as_uint4((left > 1) | ((left > 0) & 0xffff));
}

// Starts the same, from an address that 16 divides.
INLINE void copy_chunk(local uchar *target, global const ushort *source, const int count)
{
#if AMPERE
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"((uint)(size_t)target), "l"(source), "r"(2 * clamp(count, 0, 8)) : "memory");
#else
    if (count >= 8) *(local uint4 *)target = *(global const uint4 *)source;
    else copy_unaligned(target, source, count);
#endif
}

// Reads 16 (of m or n) x 16 (of k) as four 8 x 8 fragments: x, y hold the first 8 of k, z, w the rest.
INLINE uint4 load_fragments(local const uchar *block, const uint outer, const uint depth, const uint pitch,
                            const bool along_k)
{
    const uint lane = get_local_id(0) % 32, x = outer + (lane & 8), y = depth + (lane & 16) / 2;
    const uint start = (uint)(size_t)block + lane % 8 * pitch;
    uint a, b, c, d;
    if (along_k)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(start + x * pitch + y * 2) : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(start + y * pitch + x * 2) : "memory");
    return (uint4)(a, b, c, d);
}

#if {{has_codes}}
// sum[16 x 8] += left[16 x 32] * right[32 x 8]
INLINE void multiply(int *sum, const uint4 left, const uint2 right)
{
#if AMPERE
    asm("mma.sync.aligned.m16n8k32.row.col.s32.{{types}}.s32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
#else
    asm("mma.sync.aligned.m8n8k16.row.col.s32.{{types}}.s32 {%0, %1}, {%4}, {%8}, {%0, %1};"
        "mma.sync.aligned.m8n8k16.row.col.s32.{{types}}.s32 {%2, %3}, {%5}, {%8}, {%2, %3};"
        "mma.sync.aligned.m8n8k16.row.col.s32.{{types}}.s32 {%0, %1}, {%6}, {%9}, {%0, %1};"
        "mma.sync.aligned.m8n8k16.row.col.s32.{{types}}.s32 {%2, %3}, {%7}, {%9}, {%2, %3};"
#endif
        : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])
        : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right.x), "r"(right.y));
}
#else
// sum[16 x 8] += left[16 x 16] * right[16 x 8]
INLINE void multiply(float *sum, const uint4 left, const uint2 right)
{
#if AMPERE
    asm("mma.sync.aligned.m16n8k16.row.col.f32.{{types}}.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right.x), "r"(right.y));
#else
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right.x), "r"(right.y));
#endif
}
#endif
