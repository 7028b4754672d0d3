#if {{has_arm_dot}}
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#endif

// sum + the four products of the codes in two words, by the best instruction that the device offers.
INLINE int dot_words(int sum, const int left, const int right)
{
#if {{has_dp4a}}
    asm("dp4a.{{left_sign}}32.{{right_sign}}32 %0, %1, %2, %0;" : "+r"(sum) : "r"(left), "r"(right));
    return sum;
#elif {{has_khr_dot}} && defined(__opencl_c_integer_dot_product_input_4x8bit)
    return (uint)sum + dot(as_{{left}}4(left), as_{{right}}4(right));
#elif {{has_arm_dot}}
    return (uint)sum + arm_dot(as_{{left}}4(left), as_{{right}}4(right));
#else
    const int4 products = convert_int4(as_{{left}}4(left)) * convert_int4(as_{{right}}4(right));
    return (uint)sum + (products.x + products.y + products.z + products.w);
#endif
}
