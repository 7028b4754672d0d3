/* An OpenCL driver whose kernels do nothing. Each object is a block of the heap, so the address sanitizer sees
 * one that is used after its release, released twice or never released. Variables say what device it is:
 *
 *     MOCK_PLATFORM, MOCK_NAME, MOCK_GPU, MOCK_SM, MOCK_GROUP (its limit), MOCK_KERNEL_GROUP, MOCK_LOCAL
 *     MOCK_BINARIES    a file, to which each binary that it loads is added
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { MOST_ARGUMENTS = 64, MOST_BYTES = 1 << 22 };
struct _cl_context { int references; };
struct _cl_command_queue { int references; };
struct _cl_program { char *text; };
struct _cl_kernel { cl_mem buffers[MOST_ARGUMENTS]; };
struct _cl_mem { int references; size_t size; char *bytes; bool is_host; cl_mem under; };

long calls_before_failure = -1; /* one call fails when this reaches 0 */
static cl_mem known[1 << 14];
static size_t known_count;

bool is_failing(void) { return calls_before_failure >= 0 && !calls_before_failure--; }
#define MAY_FAIL if (is_failing()) return CL_OUT_OF_RESOURCES
#define MAY_FAIL_TO_MAKE if ((*code = is_failing() ? CL_OUT_OF_RESOURCES : 0)) return NULL

static const char *setting(const char *name, const char *usual) { return getenv(name) ? getenv(name) : usual; }

static cl_int answer(void *into, size_t room, const void *value, size_t size)
{
    MAY_FAIL;
    return room < size ? CL_INVALID_VALUE : (memcpy(into, value, size), 0);
}

#define NUMBER(value) answer(into, room, &(cl_ulong){value}, room)
#define TEXT(value) answer(into, room, value, strlen(value) + 1)

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *found, cl_uint *count)
{
    return *found = (void *)1, *count = 1, 0;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *found,
                      cl_uint *count)
{
    return *found = (void *)1, *count = 1, 0;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info query, size_t room, void *into, size_t *size)
{
    return TEXT(setting("MOCK_PLATFORM", "Portable Computing Language"));
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info query, size_t room, void *into, size_t *size)
{
    switch (query) {
    case CL_DEVICE_NAME:
    case CL_DEVICE_VERSION:
    case CL_DRIVER_VERSION: return TEXT(setting("MOCK_NAME", "mock"));
    case CL_DEVICE_TYPE: return NUMBER(getenv("MOCK_GPU") ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_CPU);
    case CL_DEVICE_SINGLE_FP_CONFIG: return NUMBER(CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: return NUMBER(atoi(setting("MOCK_GROUP", "1024")));
    case CL_DEVICE_LOCAL_MEM_SIZE: return NUMBER(atoi(setting("MOCK_LOCAL", "65536")));
    case 0x4000: return NUMBER(atoi(setting("MOCK_SM", "0")) / 10);
    case 0x4001: return NUMBER(atoi(setting("MOCK_SM", "0")) % 10);
    default: return NUMBER(MOST_BYTES);
    }
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *data, cl_int *code)
{
    MAY_FAIL_TO_MAKE;
    return calloc(1, sizeof(struct _cl_context));
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties flags, cl_int *code)
{
    MAY_FAIL_TO_MAKE;
    return calloc(1, sizeof(struct _cl_command_queue));
}

cl_int clReleaseContext(cl_context context) { return free(context), 0; }
cl_int clReleaseCommandQueue(cl_command_queue queue) { return free(queue), 0; }
cl_int clFinish(cl_command_queue queue) { MAY_FAIL; return queue->references; }
cl_int clFlush(cl_command_queue queue) { return clFinish(queue); }

/* Only a host's own objects need these, and the tests give those to a real driver. */
cl_int clRetainContext(cl_context context) { abort(); }
cl_int clRetainCommandQueue(cl_command_queue queue) { abort(); }
cl_int clRetainMemObject(cl_mem buffer) { abort(); }
cl_int clGetContextInfo(cl_context context, cl_context_info query, size_t room, void *into, size_t *size)
{
    abort();
}
cl_int clGetCommandQueueInfo(cl_command_queue queue, cl_uint query, size_t room, void *into, size_t *size)
{
    abort();
}
cl_int clGetMemObjectInfo(cl_mem buffer, cl_mem_info query, size_t room, void *into, size_t *size) { abort(); }

static cl_mem registered(struct _cl_mem memory)
{
    return known[known_count++ % (sizeof known / sizeof *known)] =
               memcpy(malloc(sizeof memory), &memory, sizeof memory);
}

void forget_buffers(void) { memset(known, 0, sizeof known), known_count = 0; }

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *code)
{
    MAY_FAIL_TO_MAKE;
    if (!size || size > MOST_BYTES) return *code = CL_INVALID_BUFFER_SIZE, NULL;
    return registered((struct _cl_mem){1, size, host ? host : calloc(size, 1), host != NULL, NULL});
}

cl_mem clCreateImage(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                     const cl_image_desc *shape, void *host, cl_int *code)
{
    MAY_FAIL_TO_MAKE;
    shape->buffer->references++;
    return registered((struct _cl_mem){1, shape->buffer->size, shape->buffer->bytes, true, shape->buffer});
}

cl_int clGetImageInfo(cl_mem image, cl_image_info query, size_t room, void *into, size_t *size)
{
    return answer(into, room, &image->under, sizeof image->under);
}

cl_int clReleaseMemObject(cl_mem memory)
{
    if (--memory->references) return 0;
    if (memory->under) clReleaseMemObject(memory->under);
    if (!memory->is_host) free(memory->bytes);
    return free(memory), 0;
}

static char *span(cl_mem buffer, size_t offset, size_t size)
{
    if (!size || offset + size > buffer->size) abort();
    return buffer->bytes + offset;
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool waits, size_t offset, size_t size,
                            const void *host, cl_uint count, const cl_event *after, cl_event *event)
{
    MAY_FAIL;
    return memmove(span(buffer, offset, size), host, size), 0;
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool waits, size_t offset, size_t size,
                           void *host, cl_uint count, const cl_event *after, cl_event *event)
{
    MAY_FAIL;
    return memmove(host, span(buffer, offset, size), size), 0;
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool waits, cl_map_flags flags,
                         size_t offset, size_t size, cl_uint count, const cl_event *after, cl_event *event,
                         cl_int *code)
{
    MAY_FAIL_TO_MAKE;
    return span(buffer, offset, size);
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem buffer, void *host, cl_uint count,
                               const cl_event *after, cl_event *event)
{
    return host == buffer->bytes ? 0 : (abort(), 0);
}

static cl_program program_of(const char *first, const char *second, size_t size)
{
    cl_program program = malloc(sizeof *program);
    program->text = calloc(strlen(first) + size + 1, 1);
    memcpy(strcpy(program->text, first) + strlen(first), second, size);
    return program;
}

/* Its binary is a line in the manner of PTX, and then the source. */
cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts, const size_t *sizes,
                                     cl_int *code)
{
    MAY_FAIL_TO_MAKE;
    return program_of(".target sm_90, texmode_independent\n", texts[count - 1], strlen(texts[count - 1]));
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices,
                                     const size_t *sizes, const unsigned char **binaries, cl_int *verdicts,
                                     cl_int *code)
{
    MAY_FAIL_TO_MAKE;
    FILE *log = getenv("MOCK_BINARIES") ? fopen(getenv("MOCK_BINARIES"), "ab") : NULL;
    if (log) fwrite(*binaries, 1, *sizes, log), fclose(log);
    return program_of("", (const char *)*binaries, *sizes);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      void (*notify)(cl_program, void *), void *data)
{
    MAY_FAIL;
    return strlen(options) < 200 && strstr(program->text, "kernel") ? 0 : CL_BUILD_PROGRAM_FAILURE;
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_uint query, size_t room, void *into,
                             size_t *size)
{
    return size ? (*size = sizeof "no kernel", 0) : TEXT("no kernel");
}

cl_int clGetProgramInfo(cl_program program, cl_program_info query, size_t room, void *into, size_t *size)
{
    const size_t length = strlen(program->text) + 1;
    if (query == CL_PROGRAM_BINARY_SIZES) return answer(into, room, &length, sizeof length);
    return answer(*(void **)into, length, program->text, length);
}

cl_int clReleaseProgram(cl_program program) { return free(program->text), free(program), 0; }

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *code)
{
    MAY_FAIL_TO_MAKE;
    return strstr(program->text, name) ? calloc(1, sizeof(struct _cl_kernel))
                                       : (*code = CL_INVALID_KERNEL_NAME, NULL);
}

cl_int clReleaseKernel(cl_kernel kernel) { return free(kernel), 0; }

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_uint query, size_t room, void *into,
                                size_t *size)
{
    return NUMBER(query == CL_KERNEL_LOCAL_MEM_SIZE ? 4096 : atoi(setting("MOCK_KERNEL_GROUP", "1024")));
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    char copy[4096];
    MAY_FAIL;
    if (index >= MOST_ARGUMENTS || size > sizeof copy) return CL_INVALID_ARG_INDEX;
    memcpy(copy, value, size);
    kernel->buffers[index] = NULL;
    for (size_t at = 0; size == sizeof(cl_mem) && at < known_count && at < sizeof known / sizeof *known; at++)
        if (!memcmp(&known[at], copy, size)) kernel->buffers[index] = known[at];
    return 0;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t *origin,
                              const size_t *items, const size_t *group, cl_uint count, const cl_event *after,
                              cl_event *event)
{
    MAY_FAIL;
    if (!*items || *items % *group) abort();
    for (size_t at = 0; at < MOST_ARGUMENTS; at++)
        if (kernel->buffers[at])
            (void)*(volatile char *)span(kernel->buffers[at], kernel->buffers[at]->size - 1, 1);
    return 0;
}
