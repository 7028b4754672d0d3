/* Writes Protocol Buffers. Each function adds a field, by its number, to the message that is open. */
#ifndef ACLPROVIDER_WIRE_H
#define ACLPROVIDER_WIRE_H

#include "provider.h"

typedef struct Writer {
    Buffer *buffer;
    OrtStatus **status; /* once it holds a failure, nothing more is written */
} Writer;

void put_integer(Writer *out, int field, int64_t value);
void put_float(Writer *out, int field, const float *value);
void put_bytes(Writer *out, int field, const void *data, size_t size);
void put_text(Writer *out, int field, const char *text); /* null is empty */
size_t begin_message(Writer *out, int field);
void end_message(Writer *out, size_t start);

/* The statement or block after it writes the fields of a nested message. */
#define MESSAGE(out, field) \
    for (size_t start_ = begin_message(out, field), once_ = 1; once_; end_message(out, start_), once_ = 0)

#endif
