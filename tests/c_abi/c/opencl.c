/* Lending and taking OpenCL objects. On AclCpu these cases have nothing to share, but for the first. */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "check.h"

#define ONLY_ON_OPENCL \
    if (target == AclCpu) \
    return

static cl_context context_of(AclContext owner)
{
    cl_context lent = NULL;
    OK(AclGetClContext(owner, &lent));
    return lent;
}

static cl_device_id device_of(AclContext owner)
{
    cl_device_id lent = NULL;
    OK(AclGetClDevice(owner, &lent));
    return lent;
}

static cl_context new_cl_context(void)
{
    cl_device_id device = device_of(ctx);
    return clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
}

static cl_command_queue new_cl_queue(cl_context context)
{
    return clCreateCommandQueueWithProperties(context, device_of(ctx), NULL, NULL);
}

static cl_mem new_buffer(cl_context context, float *values, size_t size)
{
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, values, NULL);
}

static cl_uint context_references(cl_context context)
{
    cl_uint count = 0;
    clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL);
    return count;
}

static cl_uint queue_references(cl_command_queue commands)
{
    cl_uint count = 0;
    clGetCommandQueueInfo(commands, CL_QUEUE_REFERENCE_COUNT, sizeof count, &count, NULL);
    return count;
}

static cl_uint buffer_references(cl_mem buffer)
{
    cl_uint count = 0;
    clGetMemObjectInfo(buffer, CL_MEM_REFERENCE_COUNT, sizeof count, &count, NULL);
    return count;
}

CASE(opencl_functions_check_handle_then_target_then_pointer)
{
    AclTensor tensor = new_tensor(ctx, FLOATS(4), NULL), out = UNTOUCHED;
    cl_context context = UNTOUCHED;
    cl_device_id device = UNTOUCHED;
    cl_command_queue commands = UNTOUCHED;
    cl_mem buffer = UNTOUCHED;
    FOR_BAD(CONTEXT) {
        INVALID(AclGetClContext(bad, &context));
        INVALID(AclGetClDevice(bad, &device));
        INVALID(AclSetClContext(bad, context));
        INVALID(AclCreateTensorFromClMem(&out, bad, &FLOATS(4), buffer));
    }
    FOR_BAD(QUEUE) {
        INVALID(AclGetClQueue(bad, &commands));
        INVALID(AclSetClQueue(bad, commands));
    }
    FOR_BAD(TENSOR) INVALID(AclGetClMem(bad, &buffer));

    AclStatus on_null = target == AclCpu ? AclInvalidTarget : AclInvalidArgument;
    GIVES(on_null, AclGetClContext(ctx, NULL));
    GIVES(on_null, AclGetClDevice(ctx, NULL));
    GIVES(on_null, AclGetClQueue(queue, NULL));
    GIVES(on_null, AclGetClMem(tensor, NULL));
    GIVES(on_null, AclSetClQueue(queue, NULL));
    GIVES(on_null, AclSetClContext(new_context(NULL), NULL));
    GIVES(on_null, AclCreateTensorFromClMem(&out, ctx, &FLOATS(4), NULL));
    if (target == AclCpu) {
        GIVES(AclInvalidTarget, AclGetClContext(ctx, &context));
        GIVES(AclInvalidTarget, AclGetClDevice(ctx, &device));
        GIVES(AclInvalidTarget, AclGetClQueue(queue, &commands));
        GIVES(AclInvalidTarget, AclGetClMem(tensor, &buffer));
        GIVES(AclInvalidTarget, AclSetClContext(ctx, context));
    }
    CHECK(context == UNTOUCHED && device == UNTOUCHED && commands == UNTOUCHED && buffer == UNTOUCHED);
    CHECK(out == UNTOUCHED);
}

CASE(getters_lend_working_objects)
{
    ONLY_ON_OPENCL;
    float values[4] = {-1, 2, -3, 4};
    AclTensor tensor = new_tensor(ctx, FLOATS(4), NULL), bare;
    cl_command_queue lent, again, another;
    cl_mem buffer, same;
    OK(AclGetClQueue(queue, &lent));
    OK(AclGetClMem(tensor, &buffer));
    cl_context context = context_of(ctx);
    cl_uint before[] = {context_references(context), queue_references(lent), buffer_references(buffer)};
    OK(AclGetClQueue(queue, &again));
    OK(AclGetClMem(tensor, &same));
    CHECK(again == lent && same == buffer && context_of(ctx) == context);
    CHECK(before[0] == context_references(context) && before[1] == queue_references(lent));
    CHECK(before[2] == buffer_references(buffer));

    CHECK((another = new_cl_queue(context)) && clReleaseCommandQueue(another) == CL_SUCCESS);
    CHECK(clEnqueueWriteBuffer(lent, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL) == 0);
    OK(AclPackTensors(pack, (AclTensor[]){tensor, tensor}, (int32_t[]){AclSrc, AclDst}, 2));
    OK(AclRunOperator(new_relu(ctx, FLOATS(4)), queue, pack));
    CHECK(clEnqueueReadBuffer(lent, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL) == 0);
    CHECK(values[0] == 0 && values[1] == 2);

    OK(AclCreateTensor(&bare, ctx, &FLOATS(4), false));
    OK(AclGetClMem(bare, &buffer));
    CHECK(buffer == NULL);
    static float host[5];
    OK(AclCreateTensor(&bare, ctx, &(AclTensorDescriptor){1, (int32_t[]){4}, AclFloat32, NULL, 4}, false));
    OK(AclTensorImport(bare, host, AclHostPtr));
    GIVES(AclInvalidObjectState, AclGetClMem(bare, &buffer));
}

CASE(set_cl_context)
{
    ONLY_ON_OPENCL;
    cl_context mine = new_cl_context(), untouched = context_of(ctx);
    AclContext own = new_context(NULL);
    AclQueue child_queue;
    AclTensorPack child_pack;
    OK(AclCreateQueue(&child_queue, own, NULL));
    GIVES(AclUnsupportedConfig, AclSetClContext(own, mine));
    OK(AclDestroyQueue(child_queue));
    OK(AclCreateTensorPack(&child_pack, own));
    GIVES(AclUnsupportedConfig, AclSetClContext(own, NULL));
    OK(AclDestroyTensorPack(child_pack));
    AclTensor child_tensor = new_tensor(own, FLOATS(4), NULL);
    GIVES(AclUnsupportedConfig, AclSetClContext(own, mine));
    OK(AclDestroyTensor(child_tensor));
    AclOperator child_operator = new_relu(own, FLOATS(4));
    GIVES(AclUnsupportedConfig, AclSetClContext(own, mine));
    OK(AclDestroyOperator(child_operator));
    CHECK(context_of(own) != mine && context_references(mine) == 1);

    OK(AclSetClContext(own, mine));
    CHECK(context_of(own) == mine && context_of(ctx) == untouched && context_references(mine) > 1);
    OK(AclDestroyContext(own));
    CHECK(context_references(mine) == 1);

    own = new_context(NULL);
    OK(AclSetClContext(own, mine));
    CHECK(clReleaseContext(mine) == CL_SUCCESS);
    CHECK(relu_works(own));
    OK(AclDestroyContext(own));
}

CASE(set_cl_queue)
{
    ONLY_ON_OPENCL;
    cl_context foreign = new_cl_context();
    cl_command_queue mine = new_cl_queue(context_of(ctx)), theirs = new_cl_queue(foreign), lent;
    cl_queue_properties any_order[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};
    cl_command_queue unordered =
        clCreateCommandQueueWithProperties(context_of(ctx), device_of(ctx), any_order, NULL);
    AclQueue own;
    OK(AclCreateQueue(&own, ctx, NULL));
    INVALID(AclSetClQueue(own, theirs));
    INVALID(AclSetClQueue(own, unordered));
    CHECK(queue_references(theirs) == 1);

    OK(AclSetClQueue(own, mine));
    OK(AclGetClQueue(own, &lent));
    CHECK(lent == mine);
    OK(AclGetClQueue(queue, &lent));
    CHECK(lent != mine);
    CHECK(clReleaseCommandQueue(mine) == CL_SUCCESS);

    float values[4] = {-1, 2, -3, 4};
    AclTensor tensor = new_tensor(ctx, FLOATS(4), values);
    OK(AclPackTensors(pack, (AclTensor[]){tensor, tensor}, (int32_t[]){AclSrc, AclDst}, 2));
    OK(AclRunOperator(new_relu(ctx, FLOATS(4)), own, pack));
    OK(AclDestroyQueue(own));
    read_tensor(tensor, values);
    CHECK(values[0] == 0 && values[1] == 2);
    clReleaseCommandQueue(theirs);
    clReleaseContext(foreign);
}

CASE(a_tensor_over_a_cl_mem)
{
    ONLY_ON_OPENCL;
    float values[7] = {-1, -2, -3, 4, -5, 6, -7};
    cl_context foreign = new_cl_context();
    cl_mem mine = new_buffer(context_of(ctx), values, sizeof values), lent;
    cl_mem theirs = new_buffer(foreign, values, sizeof values);
    cl_command_queue commands;
    AclTensorDescriptor desc = FLOATS(4), back;
    AclTensor tensor = UNTOUCHED;
    desc.boffset = 16;
    INVALID(AclCreateTensorFromClMem(&tensor, ctx, &desc, mine));
    desc.boffset = 8;
    INVALID(AclCreateTensorFromClMem(&tensor, ctx, &desc, theirs));
    INVALID(AclCreateTensorFromClMem(&tensor, ctx, NULL, mine));
    INVALID(AclCreateTensorFromClMem(NULL, ctx, &desc, mine));
    CHECK(tensor == UNTOUCHED && buffer_references(mine) == 1 && buffer_references(theirs) == 1);

    OK(AclCreateTensorFromClMem(&tensor, ctx, &desc, mine));
    OK(AclPackTensor(pack, tensor, 7));
    OK(AclDestroyTensor(tensor));
    CHECK(buffer_references(mine) > 1);
    OK(AclPackTensor(pack, new_tensor(ctx, FLOATS(4), NULL), 7));
    CHECK(buffer_references(mine) == 1);

    OK(AclCreateTensorFromClMem(&tensor, ctx, &desc, mine));
    CHECK(clReleaseMemObject(mine) == CL_SUCCESS);
    OK(AclGetClMem(tensor, &lent));
    OK(AclGetTensorDescriptor(tensor, &back));
    CHECK(lent == mine && back.boffset == 8);
    free(back.shape);
    OK(AclPackTensors(pack, (AclTensor[]){tensor, tensor}, (int32_t[]){AclSrc, AclDst}, 2));
    OK(AclRunOperator(new_relu(ctx, desc), queue, pack));
    OK(AclGetClQueue(queue, &commands));
    CHECK(clEnqueueReadBuffer(commands, mine, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL) == 0);
    CHECK(memcmp(values, (float[]){-1, -2, 0, 4, 0, 6, -7}, sizeof values) == 0);
    clReleaseMemObject(theirs);
    clReleaseContext(foreign);
}

CASE(a_tensor_over_a_sub_buffer)
{
    ONLY_ON_OPENCL;
    static float values[2048];
    float back[5];
    fill(values, COUNT(values), 1);
    cl_mem whole = new_buffer(context_of(ctx), values, sizeof values), lent;
    cl_buffer_region region = {4096, sizeof back};
    cl_mem part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
    AclTensor tensor = NULL;
    OK(AclCreateTensorFromClMem(&tensor, ctx, &(AclTensorDescriptor){1, (int32_t[]){4}, 9, NULL, 4}, part));
    OK(AclGetClMem(tensor, &lent));
    read_tensor(tensor, back);
    CHECK(lent == part && memcmp(back, values + 1024, sizeof back) == 0);
    OK(AclDestroyTensor(tensor));
    clReleaseMemObject(part);
    clReleaseMemObject(whole);
}

static void *wait_for_queue(void *done)
{
    OK(AclQueueFinish(queue));
    *(_Atomic bool *)done = true;
    return NULL;
}

static void *wait_for_tensor(void *tensor)
{
    float values[4];
    read_tensor(tensor, values);
    CHECK(values[0] == 0 && values[1] == 2);
    return NULL;
}

/* The queues are held up until the last step, so a call that wrongly waits meets the alarm. */
CASE(runs_only_enqueue_and_waiting_holds_up_no_other_thread)
{
    ONLY_ON_OPENCL;
    _Atomic bool done = false;
    pthread_t finisher, mapper;
    cl_command_queue commands;
    AclQueue doomed;
    AclOperator relu = new_relu(ctx, FLOATS(4));
    AclTensor tensor = new_tensor(ctx, FLOATS(4), (float[]){-1, 2, -3, 4});
    cl_event gate = clCreateUserEvent(context_of(ctx), NULL);
    OK(AclPackTensors(pack, (AclTensor[]){tensor, tensor}, (int32_t[]){AclSrc, AclDst}, 2));
    OK(AclCreateQueue(&doomed, ctx, NULL));
    OK(AclGetClQueue(doomed, &commands));
    alarm(60);
    CHECK(clEnqueueBarrierWithWaitList(commands, 1, &gate, NULL) == CL_SUCCESS);
    OK(AclRunOperator(relu, doomed, pack));
    CHECK(clRetainCommandQueue(commands) == CL_SUCCESS);
    OK(AclDestroyQueue(doomed));
    OK(AclRunOperator(relu, queue, pack));

    pthread_create(&finisher, NULL, wait_for_queue, &done);
    pthread_create(&mapper, NULL, wait_for_tensor, tensor);
    for (int i = 0; i < 2000; i++) {
        uint64_t size;
        OK(AclGetTensorSize(tensor, &size));
        sched_yield();
    }
    CHECK(!done);
    clSetUserEventStatus(gate, CL_COMPLETE);
    pthread_join(finisher, NULL);
    pthread_join(mapper, NULL);
    alarm(0);
    clReleaseEvent(gate);
    clReleaseCommandQueue(commands);
}

static volatile sig_atomic_t arithmetic_signals;

static void count_arithmetic(int number)
{
    arithmetic_signals += number == SIGFPE;
}

ALONE(a_kernel_may_divide_by_zero_and_the_host_keeps_sigfpe)
{
    const char *source = "kernel void divide(global int *x) { x[0] = x[1] / x[2]; x[1] = 5; }";
    int32_t values[3] = {0, 1, 0};
    cl_command_queue commands;
    cl_mem buffer;
    signal(SIGFPE, count_arithmetic);
    open_fixture();
    AclTensor tensor = new_tensor(ctx, SHAPE(AclInt32, 3), values);
    OK(AclGetClMem(tensor, &buffer));
    OK(AclGetClQueue(queue, &commands));
    cl_program program = clCreateProgramWithSource(context_of(ctx), 1, &source, NULL, NULL);
    CHECK(clBuildProgram(program, 0, NULL, "", NULL, NULL) == CL_SUCCESS);
    cl_kernel kernel = clCreateKernel(program, "divide", NULL);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    CHECK(clEnqueueNDRangeKernel(commands, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL) == 0);
    OK(AclQueueFinish(queue));
    read_tensor(tensor, values);
    CHECK(values[1] == 5 && arithmetic_signals == 0);
    raise(SIGFPE);
    CHECK(arithmetic_signals == 1);
}
