/* Memory that grows. */
#include <stdlib.h>

#include "provider.h"

void *reserve(Buffer *buffer, size_t size, OrtStatus **status)
{
    if (*status)
        return NULL;
    if (!buffer->data || size > buffer->capacity - buffer->size) {
        size_t capacity = 2 * buffer->capacity + size + 256;
        char *grown = realloc(buffer->data, capacity);
        if (!grown) {
            *status = out_of_memory();
            return NULL;
        }
        buffer->data = grown;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

void release_buffer(Buffer *buffer)
{
    free(buffer->data);
}

OrtStatus *out_of_memory(void)
{
    return ort.CreateStatus(ORT_FAIL, "acl: the host is out of memory");
}
