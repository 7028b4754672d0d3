/* What the shim and the Python entry points give each other. cffi reads this file too. */
#ifndef ACLCOMPUTE_BRIDGE_H
#define ACLCOMPUTE_BRIDGE_H

#include <stdbool.h>
#include <stddef.h>

typedef struct AclBridge {
    const char *digest; /* of the declarations. It stays first, so that any two builds can be compared */
    void *entries;      /* an AclEntries, which Python fills */
    bool owns_python;   /* false if the process was running Python already */
    void (*set_error)(const char *text);
    void *(*allocate)(size_t size); /* the host's malloc and free */
    void (*release)(void *memory);
    void (*before_drivers)(void); /* a pair, around work that may load a driver or its compiler */
    void (*after_drivers)(void);
    void (*await_other_callers)(void); /* for at_exit, through which Python's lock is given up meanwhile */
    void (*at_exit)(bool last); /* set by Python; called early in exit(), and again before drivers unload */
} AclBridge;

#endif
