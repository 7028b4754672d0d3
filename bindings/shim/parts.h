/* What libaclprovider.so asks of libaclcompute.so. The two are built together, so this is no stable ABI,
 * and the header is not installed. An AclParts holds the context and the parts of one onnxruntime session.
 */
#ifndef ACLCOMPUTE_PARTS_H
#define ACLCOMPUTE_PARTS_H

#include "aclcompute/AclExt.h"

typedef struct AclParts_ *AclParts;

/* Copies some tensors of a run. The table is of int64_t, and has a row for each: its index, the address of
 * acl's copy, its size in bytes, its rank and its extents. Outputs are made first, and are left unfilled
 * where that address is 0. Gives the address of the last tensor, or 0 for a failure. */
typedef uintptr_t (*AclPartsCopy)(void *run, const char *table, size_t size);

/* From onnxruntime's version, and all the session's configuration entries. */
AclStatus AclPartsCreate(AclParts *parts, const char *version, const char *const *keys,
                         const char *const *values, size_t count);

AclStatus AclPartsDestroy(AclParts parts);

/* Cut a graph into parts, and load them. Each node gets its part's number, from 1, or else 0. `owner` is the
 * node of which this is a subgraph, or is empty. Both are as provider/describe.c writes them. */
AclStatus AclPartsClaim(AclParts parts, const char *graph, size_t graph_size, const char *owner,
                        size_t owner_size, int32_t *numbers);

/* Keep the part of the latest claim that gives these outputs. Runs list their tensors in this order. */
AclStatus AclPartsKeep(AclParts parts, const char *const *inputs, size_t input_count,
                       const char *const *outputs, size_t output_count, int32_t *part);

/* `shapes` is of int64_t, and has the rank and then the extents of each input. */
AclStatus AclPartsRun(AclParts parts, int32_t part, const uintptr_t *addresses, const char *shapes,
                      size_t shapes_size, AclPartsCopy copy_inputs, AclPartsCopy make_outputs, void *run);

#endif
