/* Descriptors of operators. */
#ifndef ACLCOMPUTE_DESCRIPTORS_H
#define ACLCOMPUTE_DESCRIPTORS_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Any other value acts as AclIdentity. */
typedef enum AclActivationType {
    AclActivationTypeNone = 0, /* x */
    AclIdentity = 1,           /* x */
    AclLogistic = 2,           /* 1 / (1 + exp(-x)) */
    AclTanh = 3,               /* a tanh(b x), so plain tanh needs a = b = 1 */
    AclRelu = 4,               /* max(x, 0) */
    AclBoundedRelu = 5,        /* min(a, max(x, 0)) */
    AclLuBoundedRelu = 6,      /* min(a, max(x, b)) */
    AclLeakyRelu = 7,          /* x >= 0 ? x : a x */
    AclSoftRelu = 8,           /* log(1 + exp(x)) */
    AclElu = 9,                /* x >= 0 ? x : a (exp(x) - 1) */
    AclAbs = 10,               /* |x| */
    AclSquare = 11,            /* x x */
    AclSqrt = 12,              /* sqrt(x) */
    AclLinear = 13,            /* a x + b */
    AclHardSwish = 14          /* x min(max(x + 3, 0), 6) / 6 */
} AclActivationType;

typedef struct AclActivationDescriptor {
    AclActivationType type;
    float a;
    float b;
    bool inplace; /* lets a pack leave out AclDst, in which case the result replaces the source */
} AclActivationDescriptor;

#ifdef __cplusplus
}
#endif

#endif
