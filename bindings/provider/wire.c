#include "wire.h"

#include <string.h>

enum { VARINT = 0, DELIMITED = 2, FIXED32 = 5 };
enum { LENGTH_BYTES = 5 }; /* a message's length is filled in afterwards, as a varint padded to these */

static void put_raw(Writer *out, const void *data, size_t size)
{
    void *place = reserve(out->buffer, size, out->status);
    if (place && size)
        memcpy(place, data, size);
}

static void put_varint(Writer *out, uint64_t value)
{
    uint8_t bytes[10];
    size_t size = 0;
    for (; value > 127; value >>= 7)
        bytes[size++] = (uint8_t)value | 128;
    bytes[size++] = (uint8_t)value;
    put_raw(out, bytes, size);
}

void put_integer(Writer *out, int field, int64_t value)
{
    put_varint(out, field << 3 | VARINT);
    put_varint(out, (uint64_t)value);
}

void put_float(Writer *out, int field, const float *value)
{
    put_varint(out, field << 3 | FIXED32);
    put_raw(out, value, sizeof *value);
}

void put_bytes(Writer *out, int field, const void *data, size_t size)
{
    put_varint(out, field << 3 | DELIMITED);
    put_varint(out, size);
    put_raw(out, data, size);
}

void put_text(Writer *out, int field, const char *text)
{
    put_bytes(out, field, text, text ? strlen(text) : 0);
}

size_t begin_message(Writer *out, int field)
{
    put_varint(out, field << 3 | DELIMITED);
    reserve(out->buffer, LENGTH_BYTES, out->status);
    return out->buffer->size;
}

void end_message(Writer *out, size_t start)
{
    size_t size = out->buffer->size - start;
    for (int i = 0; i < LENGTH_BYTES && !*out->status; i++, size >>= 7)
        out->buffer->data[start - LENGTH_BYTES + i] = (char)((size & 127) | (i < LENGTH_BYTES - 1 ? 128 : 0));
}
