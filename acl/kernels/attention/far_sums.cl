// Shrinks `far` and moves `near` into it. What rounding would lose stays in `near`.
#define MOVE(near, far, shrink) {                                    \
    const floats before = far * shrink;                              \
    far = before + near;                                             \
    near = fabs(far) < INFINITY ? near - (far - before) : (floats)0; \
}
