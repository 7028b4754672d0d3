/* Contexts, queues, tensors, packs, and running an operator. Acl.h gives the rules that all share. */
#ifndef ACLCOMPUTE_ENTRYPOINTS_H
#define ACLCOMPUTE_ENTRYPOINTS_H

#include "arm_compute/AclTypes.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Open a device. `options` may be null.
 *
 * Ownership: you destroy *ctx with AclDestroyContext.
 * Threads:   safe.
 * Statuses:  AclUnsupportedTarget for an unknown target; AclInvalidArgument for an unknown mode or a null
 *            `ctx`; AclUnsupportedTarget if no device works. */
AclStatus AclCreateContext(AclContext *ctx, AclTarget target, const AclContextOptions *options);

/* Ownership: the handle ends. Its children go on working, and its resources go with the last of them.
 * Threads:   safe. Of two calls on one handle, one succeeds.
 * Statuses:  AclInvalidArgument for a bad handle. */
AclStatus AclDestroyContext(AclContext ctx);

/* Make an in-order queue. Work waits for that on other queues wherever they share a tensor. `options` may
 * be null.
 *
 * Ownership: you destroy *queue with AclDestroyQueue.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, an unknown mode or a null `queue`; AclUnsupportedConfig
 *            for fewer compute units than the context has. */
AclStatus AclCreateQueue(AclQueue *queue, AclContext ctx, const AclQueueOptions *options);

/* Wait for all the work in the queue. Other threads' calls go on meanwhile.
 *
 * Ownership: nothing changes hands.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle; also, once, if a kernel met an index out of range or a
 *            value that its type cannot hold. AclGetLastError names the operator or the model's node. */
AclStatus AclQueueFinish(AclQueue queue);

/* Ownership: the handle ends. Work in the queue still completes, and is not waited for.
 * Threads:   safe. Of two calls on one handle, one succeeds.
 * Statuses:  AclInvalidArgument for a bad handle. */
AclStatus AclDestroyQueue(AclQueue queue);

/* Make a tensor. With `allocate` it has memory, aligned to at least 64 bytes, with undefined contents;
 * without, it has none until AclTensorImport.
 *
 * Ownership: you destroy *tensor with AclDestroyTensor.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, a null pointer or a malformed descriptor;
 *            AclOutOfMemory if the device or the allocator has too little. */
AclStatus AclCreateTensor(AclTensor *tensor, AclContext ctx, const AclTensorDescriptor *desc, bool allocate);

/* Wait for all work on the tensor, and give the start of its memory, or null if it has none. Element 0 is
 * boffset bytes in. Maps nest, and give one address.
 *
 * Ownership: *handle is lent until the last AclUnmapTensor, or AclDestroyTensor.
 * Threads:   not while another thread maps, unmaps or imports into this tensor.
 * Statuses:  AclInvalidArgument for a bad handle or a null `handle`; also if the contents come from a run
 *            that met a fault, as for AclQueueFinish. A run that overwrites them clears that. */
AclStatus AclMapTensor(AclTensor tensor, void **handle);

/* End the latest map, if there is one. A discrete device gets your writes now. `handle` is ignored.
 *
 * Ownership: the mapped memory goes back to the tensor.
 * Threads:   not while another thread maps, unmaps or imports into this tensor.
 * Statuses:  AclInvalidArgument for a bad handle. */
AclStatus AclUnmapTensor(AclTensor tensor, void *handle);

/* Move the tensor, in every pack too, onto host memory that starts at `handle`. A CPU works in it directly,
 * as does an integrated GPU if it is page-aligned and a multiple of 64 bytes long. Otherwise each run copies
 * it, and waits. `type` is not read.
 *
 * Ownership: the memory stays yours. Keep it valid for as long as work that uses it is queued or run.
 * Threads:   not while another thread uses this tensor, or a pack that holds it.
 * Statuses:  AclInvalidArgument for a bad handle; AclRuntimeError for null memory; AclInvalidObjectState
 *            if the tensor is mapped; AclInvalidArgument for memory not aligned to the element's size. */
AclStatus AclTensorImport(AclTensor tensor, void *handle, AclImportMemoryType type);

/* Ownership: the handle ends, and any map with it. The memory goes when no pack or queued work needs it.
 * Threads:   safe. Of two calls on one handle, one succeeds.
 * Statuses:  AclInvalidArgument for a bad handle. */
AclStatus AclDestroyTensor(AclTensor tensor);

/* Make an empty pack: the tensors of a run, by slot number.
 *
 * Ownership: you destroy *pack with AclDestroyTensorPack.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle or a null `pack`. */
AclStatus AclCreateTensorPack(AclTensorPack *pack, AclContext ctx);

/* Put a tensor in any slot, in place of the one that was there.
 *
 * Ownership: the tensor stays yours. The pack keeps its memory alive, unless that is imported host memory.
 * Threads:   not while another thread uses this pack.
 * Statuses:  AclInvalidArgument for a bad handle. */
AclStatus AclPackTensor(AclTensorPack pack, AclTensor tensor, int32_t slot_id);

/* AclPackTensor for each pair in turn. It stops at the first failure, and keeps those before it.
 *
 * Ownership: as for AclPackTensor.
 * Threads:   not while another thread uses this pack.
 * Statuses:  AclInvalidArgument for a bad handle, or for a null array when num_tensors is not 0. */
AclStatus AclPackTensors(AclTensorPack pack, AclTensor *tensors, int32_t *slot_ids, size_t num_tensors);

/* Ownership: the handle ends. The tensors live on.
 * Threads:   safe. Of two calls on one handle, one succeeds.
 * Statuses:  AclInvalidArgument for a bad handle. */
AclStatus AclDestroyTensorPack(AclTensorPack pack);

/* Enqueue one run. It returns with the work done on an AclCpu context, or if a tensor is mapped.
 *
 * Ownership: nothing changes hands. Any of the objects may be destroyed while the work is queued.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle or an empty slot; AclInvalidObjectState for a tensor with
 *            no memory; AclInvalidArgument for a shape, type or strides other than those configured. If it
 *            waits, also as AclQueueFinish. */
AclStatus AclRunOperator(AclOperator op, AclQueue queue, AclTensorPack tensors);

/* Ownership: the handle ends. Runs that are queued still complete.
 * Threads:   safe. Of two calls on one handle, one succeeds.
 * Statuses:  AclInvalidArgument for a bad handle. */
AclStatus AclDestroyOperator(AclOperator op);

#ifdef __cplusplus
}
#endif

#endif
