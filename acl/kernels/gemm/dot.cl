// ALIKE_DOT(a, b, sum) takes two words of the right matrix's type.
#if {{has_arm_dot_acc}}
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
#define ALIKE_DOT(a, b, sum) arm_dot_acc(as_{{right}}4(a), as_{{right}}4(b), ({{right_sum}})(sum))
#elif {{has_arm_dot}}
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#define ALIKE_DOT(a, b, sum) ((uint)(sum) + arm_dot(as_{{right}}4(a), as_{{right}}4(b)))
#elif {{has_amd_dot}}
#define ALIKE_DOT(a, b, sum) __builtin_amdgcn_{{right_sign}}dot4(a, b, sum, false)
#endif

// sum + the four products of the codes in two words, by the best instruction that the device offers.
INLINE int dot_words(int sum, const int left, const int right)
{
#if {{has_dp4a}}
    asm("dp4a.{{left_sign}}32.{{right_sign}}32 %0, %1, %2, %0;" : "+r"(sum) : "r"(left), "r"(right));
    return sum;
#elif {{has_khr_dot}} && defined(__opencl_c_integer_dot_product_input_4x8bit)
    return (uint)sum + dot(as_{{left}}4(left), as_{{right}}4(right));
#elif defined(ALIKE_DOT)
    // If the types differ, flipping the top bit of a left code gives one of the right's type, less a bias.
    if ({{bias}}) sum = (uint)sum + {{bias}} * (uint)ALIKE_DOT(0x01010101, right, 0);
    return ALIKE_DOT({{bias}} ? left ^ (int)0x80808080 : left, right, sum);
#else
    const int4 products = convert_int4(as_{{left}}4(left)) * convert_int4(as_{{right}}4(right));
    return (uint)sum + (products.x + products.y + products.z + products.w);
#endif
}
