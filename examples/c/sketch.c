/* softmax(x * scale + mask) over the rows of a matrix, fused into one kernel.
 *
 *     cc sketch.c $(acl config --cflags --libs) -lm -o sketch
 *     ./sketch
 */
#include <aclcompute/AclSketch.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 64, COLUMNS = 100 };

static float scores[ROWS][COLUMNS], mask[COLUMNS], weights[ROWS][COLUMNS];

static void require(AclStatus status)
{
    if (status == AclSuccess)
        return;
    fprintf(stderr, "%s\n", AclGetLastError());
    exit(EXIT_FAILURE);
}

/* The pack keeps the tensor, which works on the program's own array. */
static void lend(AclContext ctx, AclTensorPack pack, int32_t id, const AclTensorDescriptor *desc, void *array)
{
    AclTensor tensor;
    require(AclCreateTensor(&tensor, ctx, desc, false));
    require(AclTensorImport(tensor, array, AclHostPtr));
    require(AclPackTensor(pack, tensor, id));
    require(AclDestroyTensor(tensor));
}

static int row_is_right(int row)
{
    double total = 0, error = 0;
    for (int i = 0; i < COLUMNS; i++)
        total += exp(scores[row][i] * 0.125 + mask[i]);
    for (int i = 0; i < COLUMNS; i++)
        error += fabs(weights[row][i] - exp(scores[row][i] * 0.125 + mask[i]) / total);
    return error < 1e-5;
}

int main(void)
{
    AclTensorDescriptor matrix = {.ndims = 2, .shape = (int32_t[]){COLUMNS, ROWS}, .data_type = AclFloat32};
    AclTensorDescriptor vector = {.ndims = 1, .shape = (int32_t[]){COLUMNS}, .data_type = AclFloat32};
    AclContext ctx;
    require(AclCreateContext(&ctx, AclGpuOcl, NULL));

    AclSketch sketch;
    AclOperator softmax;
    int32_t x, m, scale, y, result;
    require(AclCreateSketch(&sketch, ctx));
    require(AclSketchInput(&x, sketch, &matrix, 0));
    require(AclSketchInput(&m, sketch, &vector, 0));
    require(AclSketchReal(&scale, sketch, 0.125));
    require(AclSketchOp(&y, sketch, "multiply", (int32_t[]){x, scale}, 2, NULL));
    require(AclSketchOp(&y, sketch, "add", (int32_t[]){y, m}, 2, NULL));
    require(AclSketchOp(&y, sketch, "softmax", (int32_t[]){y}, 1, "axis=0")); /* the fastest dimension */
    require(AclSketchOutput(&result, sketch, y, NULL));
    require(AclCompileSketch(&softmax, sketch));
    require(AclDestroySketch(sketch));

    for (int i = 0; i < ROWS * COLUMNS; i++)
        scores[i / COLUMNS][i % COLUMNS] = (float)(i % 37);
    for (int i = 90; i < COLUMNS; i++)
        mask[i] = -INFINITY;

    /* The id of an input or an output is its slot. */
    AclTensorPack pack;
    require(AclCreateTensorPack(&pack, ctx));
    lend(ctx, pack, x, &matrix, scores);
    lend(ctx, pack, m, &vector, mask);
    lend(ctx, pack, result, &matrix, weights);

    AclQueue queue;
    require(AclCreateQueue(&queue, ctx, NULL));
    require(AclRunOperator(softmax, queue, pack));
    require(AclQueueFinish(queue));

    int right = 1;
    for (int row = 0; row < ROWS; row++)
        right &= row_is_right(row);
    AclOperatorInfo info = ACL_OPERATOR_INFO_INIT;
    require(AclGetOperatorInfo(softmax, &info));
    printf("kernels: %zu\nresult: %s\n", info.kernel_count, right ? "correct" : "WRONG");

    require(AclDestroyOperator(softmax));
    require(AclDestroyQueue(queue));
    require(AclDestroyTensorPack(pack));
    require(AclDestroyContext(ctx));
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
