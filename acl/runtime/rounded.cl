// Correctly rounded division and square root, for a device whose own are only near. This goes before a
// kernel that uses DIVIDE or SQRT.
//
// The operands are scaled to about 1, and the device's result is refined to within an ulp. fma then gives
// exact errors, which decide between that float and its neighbour.

float rounded_divide_float(const float x, const float y)
{
    if (x == 0 || y == 0 || !isfinite(x) || !isfinite(y)) return x / y;
    int x_exponent, y_exponent;
    const float a = fabs(frexp(x, &x_exponent)), b = fabs(frexp(y, &y_exponent)), rough = a / b;
    const float near = rough + fma(-rough, b, a) / b, error = fma(-near, b, a);
    const float other = as_float(as_int(near) + (error > 0 ? 1 : -1));
    const float size = ldexp(fabs(fma(-other, b, a)) < fabs(error) ? other : near, x_exponent - y_exponent);
    return (x < 0) == (y < 0) ? size : -size;
}

float rounded_sqrt_float(const float x)
{
    if (!(x > 0) || !isfinite(x)) return sqrt(x);
    int exponent;
    const float fraction = frexp(x, &exponent), a = exponent & 1 ? 2 * fraction : fraction, rough = sqrt(a);
    const float near = rough + fma(-rough, rough, a) / (2 * rough);
    const float below = as_float(as_int(near) - 1), above = as_float(as_int(near) + 1);
    return ldexp(fma(near, below, -a) >= 0 ? below : fma(near, above, -a) < 0 ? above : near, exponent >> 1);
}

#define ROUNDED_VECTOR(type, first_type, first, rest_type, rest)                 \
    type rounded_divide_##type(const type x, const type y)                       \
    {                                                                            \
        return (type)(rounded_divide_##first_type(x.first, y.first),             \
                      rounded_divide_##rest_type(x.rest, y.rest));               \
    }                                                                            \
    type rounded_sqrt_##type(const type x)                                       \
    {                                                                            \
        return (type)(rounded_sqrt_##first_type(x.first), rounded_sqrt_##rest_type(x.rest)); \
    }
ROUNDED_VECTOR(float2, float, lo, float, hi)
ROUNDED_VECTOR(float3, float2, s01, float, s2)
ROUNDED_VECTOR(float4, float2, lo, float2, hi)
ROUNDED_VECTOR(float8, float4, lo, float4, hi)
ROUNDED_VECTOR(float16, float8, lo, float8, hi)

#define DIVIDE(type, x, y) rounded_divide_##type((type)(x), (type)(y))
#define SQRT(type, x) rounded_sqrt_##type((type)(x))

