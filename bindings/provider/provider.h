/* What the provider's files share. None of it is exported. */
#ifndef ACLPROVIDER_PROVIDER_H
#define ACLPROVIDER_PROVIDER_H

#include "calls.h"
#include "parts.h"

#define PROVIDER_NAME "OpenCLExecutionProvider"
enum { API_VERSION = 23 };

/* Makes a call of onnxruntime's unless `*status` holds a failure already. True if it holds none after. */
#define TRY(status, call) (!*(status) && !(*(status) = (call)))

/* factory.c */
extern Calls ort;
extern const char *ort_version;

/* buffer.c: memory that grows. After a failure, which goes to `*status`, it takes no more. */
typedef struct Buffer {
    char *data;
    size_t size, capacity;
} Buffer;

void *reserve(Buffer *buffer, size_t size, OrtStatus **status); /* so many more bytes, or null */
void release_buffer(Buffer *buffer);
OrtStatus *out_of_memory(void);
#define SCOPED_BUFFER(name) __attribute__((cleanup(release_buffer))) Buffer name = {0}

/* Declares `name`, an array of `name_count` items that lasts for the block. It is empty after a failure. */
#define ARRAY(type, name, count, status) \
    SCOPED_BUFFER(name##_memory); \
    type *name = reserve(&name##_memory, (count) * sizeof(type), status); \
    size_t name##_count = *(status) ? 0 : (count)

/* The same, filled by a pair of calls such as Graph_GetNumNodes and Graph_GetNodes. */
#define LIST(type, name, kind, what, owner, status) \
    size_t name##_wanted = 0; \
    (void)TRY(status, ort.kind##_GetNum##what(owner, &name##_wanted)); \
    ARRAY(const type *, name, name##_wanted, status); \
    if (name##_count && !TRY(status, ort.kind##_Get##what(owner, name, name##_count))) \
        name##_count = 0

/* describe.c: each gives a serialised ONNX model. Its weights stay where they are */
void describe_graph(Buffer *model, const OrtGraph *graph, OrtStatus **status);
void describe_node(Buffer *model, const OrtNode *node, const OrtGraph *any_graph, OrtStatus **status);

/* session.c */
OrtStatus *create_session(const OrtSessionOptions *options, OrtEp **ep);
void release_session(OrtEp *ep);
OrtStatus *status_of(AclStatus status);

/* part.c */
OrtStatus *create_part(AclParts parts, const OrtNode *fused, OrtNodeComputeInfo **info);

#endif
