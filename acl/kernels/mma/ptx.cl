// The instructions around mma.sync, each behind a name. AMPERE is 1 on sm_80 and later.

// Copies 8 elements, of which `count` exist; zeros stand for the others.
INLINE void copy_unaligned(local uchar *target, global const ushort *source, const int count)
{
    uint bits[8];
    #pragma unroll
    for (int i = 0; i < 8; i++) bits[i] = i < count ? source[i] : 0;
    *(local uint4 *)target = (uint4)(bits[0], bits[2], bits[4], bits[6])
                           | (uint4)(bits[1], bits[3], bits[5], bits[7]) << 16;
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

// sum[16 x 8] += left[16 x 16] * right[16 x 8]
INLINE void multiply(float *sum, const uint4 left, const uint2 right)
{
#if AMPERE
    asm("mma.sync.aligned.m16n8k16.row.col.f32.{{type}}.{{type}}.f32"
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
