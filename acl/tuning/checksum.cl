// The tuner's own kernels. They share no code with those that they judge.

enum { F32, F16, BF16, INT8, INT32 };

float element(global const uchar *data, long index, int type)
{
    if (type == F32)
        return ((global const float *)data)[index];
    if (type == INT8)
        return ((global const char *)data)[index];
    if (type == INT32)
        return ((global const int *)data)[index];
    if (type == F16)
        return vload_half(index, (global const half *)data);
    return as_float((uint)((global const ushort *)data)[index] << 16);
}

// A batch of matrices times a batch of vectors, in pieces that the host adds up in float64.
//
//   matrix   [batch][rows][columns], with the strides given, in elements
//   vectors  [batch][columns], or one for all with a vector_stride of 0
//   sums     [batch][rows][pieces], `count` in all; a work item sums `piece` columns of one row
kernel void checksum(global const uchar *matrix, global const float *vectors, global float *sums,
                     int type, long batch_stride, long row_stride, long column_stride,
                     long vector_stride, long rows, long columns, long piece, long count)
{
    const long item = get_global_id(0), pieces = (columns + piece - 1) / piece;
    if (item >= count)
        return;
    const long start = item % pieces * piece, row = item / pieces % rows, batch = item / pieces / rows;
    const long first = batch * batch_stride + row * row_stride;

    float sum = 0;
    for (long column = start; column < min(start + piece, columns); column++)
        sum += element(matrix, first + column * column_stride, type) * vectors[batch * vector_stride + column];
    sums[item] = sum;
}

// Sums with scrambled signs, and sums of squares, over `count` parts of a dense tensor of `size` elements.
//
//   sums  [2][count]; part i has up to `each` elements, from i * spacing on in steps of `step`
kernel void digest(global const uchar *data, global float *sums, int type,
                   long size, long count, long each, long spacing, long step)
{
    const long item = get_global_id(0);
    if (item >= count)
        return;
    float sum = 0, squares = 0;
    for (long done = 0, index = item * spacing; done < each && index < size; done++, index += step) {
        const float value = element(data, index, type);
        sum += (uint)index * 2654435761u >> 31 ? value : -value;
        squares += value * value;
    }
    sums[item] = sum;
    sums[count + item] = squares;
}

// Keeps a queue busy for a time in proportion to `steps`, so that the host can get ahead of the device.
kernel void stall(global float *result, int steps)
{
    float value = result[0];
    for (int step = 0; step < steps; step++)
        value = fma(value, 0.5f, 1.0f);
    result[0] = value;
}
