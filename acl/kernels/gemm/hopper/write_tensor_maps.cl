// Writes the 128-byte tensor maps that tell the copy engine how matrices lie, so that the host needs no
// CUDA library. Each describes a stack of matrices of 16-bit elements, moved in boxes of `box_lines`
// lines by 64 elements. The address and both strides, which are in bytes, are multiples of 16.

#define SET_FIELD(field, type, operands, ...)                                                           \
    asm volatile("//sm_90a tensormap.replace.tile." field ".global.b1024." type " [%0], " operands ";" \
                 :: "l"(map), ##__VA_ARGS__ : "memory")

{{helpers}}

INLINE void write_map(global uint *map, global const ushort *first, const uint length, const uint lines,
                      const uint matrices, const long line_stride, const long matrix_stride, const uint box_lines)
{
    for (int i = 0; i < 32; i++) map[i] = 0;
    SET_FIELD("global_address", "b64", "%1", "l"(first));
    SET_FIELD("rank", "b32", "2");  // the rank less one
    SET_FIELD("box_dim", "b32", "0, 64");
    SET_FIELD("box_dim", "b32", "1, %1", "r"(box_lines));
    SET_FIELD("box_dim", "b32", "2, 1");
    SET_FIELD("global_dim", "b32", "0, %1", "r"(length));
    SET_FIELD("global_dim", "b32", "1, %1", "r"(lines));
    SET_FIELD("global_dim", "b32", "2, %1", "r"(matrices));
    SET_FIELD("global_stride", "b64", "0, %1", "l"(line_stride));
    SET_FIELD("global_stride", "b64", "1, %1", "l"(matrix_stride));
    SET_FIELD("element_stride", "b32", "0, 1");
    SET_FIELD("element_stride", "b32", "1, 1");
    SET_FIELD("element_stride", "b32", "2, 1");
    SET_FIELD("elemtype", "b32", "6");  // f16, which serves for bf16 too: only bits are moved
    SET_FIELD("interleave_layout", "b32", "0");
    SET_FIELD("swizzle_mode", "b32", "3");  // 128 bytes
    SET_FIELD("fill_mode", "b32", "0");  // zeros
    asm volatile("//sm_90a fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
}

kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void write_tensor_maps(
    {{parameters}})
{
    {{maps}}
}
