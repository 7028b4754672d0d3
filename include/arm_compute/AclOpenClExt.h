/* The OpenCL objects behind an AclGpuOcl context. Only this header needs the OpenCL headers.
 *
 * What a getter gives is lent: do not release it, and retain it to keep it longer. A setter takes a
 * reference of its own, so yours stays yours. Acl.h gives the rules that all functions share.
 */
#ifndef ACLCOMPUTE_OPENCL_EXT_H
#define ACLCOMPUTE_OPENCL_EXT_H

#include "arm_compute/AclTypes.h"

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 300
#endif
#include <CL/cl.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Ownership: lent until AclSetClContext or AclDestroyContext.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle; AclInvalidTarget on AclCpu; AclInvalidArgument for a
 *            null output. */
AclStatus AclGetClContext(AclContext ctx, cl_context *opencl_context);

/* Ownership: lent until AclSetClContext or AclDestroyContext.
 * Threads:   safe.
 * Statuses:  as for AclGetClContext. */
AclStatus AclGetClDevice(AclContext ctx, cl_device_id *opencl_device);

/* Move the context to the first device of an OpenCL context of yours. Other contexts are not affected.
 *
 * Ownership: retained until it is replaced, or the context and its children are destroyed.
 * Threads:   not while another thread uses this context.
 * Statuses:  AclInvalidArgument for a bad handle; AclInvalidTarget on AclCpu; AclUnsupportedConfig if the
 *            context has a live child; AclInvalidArgument for a null cl_context. */
AclStatus AclSetClContext(AclContext ctx, cl_context opencl_context);

/* Your commands in this queue run in order with the operators that are run on it.
 *
 * Ownership: lent until AclSetClQueue or AclDestroyQueue.
 * Threads:   safe.
 * Statuses:  as for AclGetClContext. */
AclStatus AclGetClQueue(AclQueue queue, cl_command_queue *opencl_queue);

/* Send the queue's later work to an OpenCL queue of yours, where it waits for the earlier work.
 *
 * Ownership: retained; released at the latest when the context and its children are destroyed.
 * Threads:   not while another thread uses this queue.
 * Statuses:  AclInvalidArgument for a bad handle; AclInvalidTarget on AclCpu; AclInvalidArgument for an
 *            OpenCL queue that is null, out-of-order, or of another cl_context or device. */
AclStatus AclSetClQueue(AclQueue queue, cl_command_queue opencl_queue);

/* Wait for all work on the tensor, and give its buffer, or null if it has no memory. Element 0 is boffset
 * bytes in, and the buffer may be larger than the tensor.
 *
 * Ownership: lent until AclTensorImport or AclDestroyTensor.
 * Threads:   safe.
 * Statuses:  as for AclGetClContext; then AclInvalidObjectState if the buffer is not the tensor's memory:
 *            on a GPU while the tensor is mapped or on imported host memory, and on any device for a
 *            dma-buf, or if imported host memory has unused bytes at its start. */
AclStatus AclGetClMem(AclTensor tensor, cl_mem *opencl_mem);

#ifdef __cplusplus
}
#endif

#endif
