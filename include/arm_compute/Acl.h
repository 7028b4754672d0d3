/* The C interface of libaclcompute, binary-compatible with that of Arm Compute Library v24.11.
 *
 * This header needs only the C library. arm_compute/AclOpenClExt.h adds access to OpenCL objects, and
 * aclcompute/AclExt.h adds GEMM, the choice of device and error texts.
 *
 * These rules hold for every function of every header:
 *
 *  - A handle is a number that is looked up, never followed and never reused. One that is null, destroyed,
 *    of another kind or made up is a "bad handle", and gives AclInvalidArgument. So does mixing objects of
 *    two contexts.
 *  - Checks are made in the order listed. Outputs are written only on success.
 *  - Structs, arrays and strings that you pass are read during the call and stay yours, unless the
 *    function says otherwise.
 *  - Besides those listed, a function that returns a status may give AclOutOfMemory or AclRuntimeError:
 *    the driver failed, the runtime could not start, or this process was forked after the first call.
 *  - Any thread may call. "Threads: safe" means that calls on the same objects may overlap, too.
 *    No function that returns a status may be called from a signal handler, an AclAllocator callback or an
 *    AclLogCallback.
 */
#ifndef ACLCOMPUTE_ACL_H
#define ACLCOMPUTE_ACL_H

#include "arm_compute/AclDescriptors.h"
#include "arm_compute/AclEntrypoints.h"
#include "arm_compute/AclOperators.h"
#include "arm_compute/AclTypes.h"
#include "arm_compute/AclUtils.h"
#include "arm_compute/AclVersion.h"

#endif
