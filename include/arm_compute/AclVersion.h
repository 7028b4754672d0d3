/* The version of the interface. The library's own release is in build_info. */
#ifndef ACLCOMPUTE_VERSION_H
#define ACLCOMPUTE_VERSION_H

#define ARM_COMPUTE_LIBRARY_VERSION_MAJOR 0
#define ARM_COMPUTE_LIBRARY_VERSION_MINOR 1
#define ARM_COMPUTE_LIBRARY_VERSION_PATCH 0

#ifdef __cplusplus
extern "C" {
#endif

typedef struct AclVersion {
    int major;
    int minor;
    int patch;
    const char *build_info; /* "arm_compute_version=" and the release */
} AclVersion;

/* Ownership: the result is static.
 * Threads:   safe.
 * Statuses:  none. It works even if the runtime cannot start. */
const AclVersion *AclVersionInfo(void);

#ifdef __cplusplus
}
#endif

#endif
