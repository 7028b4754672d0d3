/* A layer over a real OpenCL driver, loaded with LD_PRELOAD. It counts the bytes that are copied, aborts at any
 * breach of the rules for maps and imports, and makes the device treat memory as MOCK_GPU says:
 *
 *   as-is     as the driver does
 *   no-maps   the same, but the driver is never told of a map, so it cannot copy in one
 *   discrete  memory of its own
 *   intel     shares USE_HOST_PTR memory that is page-aligned and a multiple of 64 long; has Khronos's dma-buf
 *   cached    passes for intel, but then host and device see each other's writes only through map and unmap
 *   mali      copies USE_HOST_PTR memory; has SVM that needs map and unmap, and Arm's imports
 *
 * A memfd named "dma-buf" stands for one. A map of it can be touched only between the two halves of
 * DMA_BUF_IOCTL_SYNC. Drivers refuse to import one named "dma-buf-odd".
 */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* the header's own, if it is not the system's */
#include <CL/cl_icd.h>
#pragma GCC diagnostic pop
#include <asm/ioctl.h> /* some versions of dma-buf.h do not include it */
#include <linux/dma-buf.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(object) (*(cl_icd_dispatch **)(object))
#define WAITS cl_uint waits, const cl_event *wait_list, cl_event *event
#define PASS_WAITS waits, wait_list, event
#define EACH(table, item) for (__typeof__(&*table) item = table; item < table + table##_used; item++)
#define NEW(table) (require(table##_used < MOST, "the mock is full"), &table[table##_used++])

enum { MOST = 4096, MOST_MAPS = 16, MOST_ARGUMENTS = 128, PROBE_BYTES = 64 };

typedef struct {
    size_t start, size;
    bool writes;
} Map;

typedef struct {
    cl_mem handle;
    char *host;
    bool is_shadowed;  /* kernels work in other memory than `host` */
    bool counts;       /* that stands for a copy, and not for a cache */
    bool is_arm, is_khr, is_acquired;
    Map maps[MOST_MAPS];
} Buffer;

static Buffer buffers[MOST];
static struct { cl_kernel handle; cl_mem arguments[MOST_ARGUMENTS]; } kernels[MOST];
static struct { void *address; } svms[MOST];
static struct { void *address; size_t size; ino_t inode; int protection, starts; } views[MOST];
static int buffers_used, kernels_used, svms_used, views_used;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

atomic_size_t mock_copied, mock_mapped;

static void unlock(int *unused) { (void)unused, pthread_mutex_unlock(&lock); }
#define LOCKED __attribute__((cleanup(unlock))) int locked_ = pthread_mutex_lock(&lock)

static bool is(const char *name) { return !strcmp(getenv("MOCK_GPU"), name); }
static bool is_as_is(void) { return is("as-is") || is("no-maps"); }

static void require(bool holds, const char *breach)
{
    if (!holds)
        fprintf(stderr, "mock GPU: %s\n", breach), abort();
}

static Buffer *find(cl_mem handle)
{
    LOCKED;
    EACH(buffers, each) if (each->handle == handle) return each;
    return NULL;
}

static void forget(cl_mem handle, void *buffer)
{
    LOCKED;
    (void)handle;
    ((Buffer *)buffer)->handle = NULL;
}

static cl_mem remember(cl_mem handle, Buffer facts)
{
    if (!handle)
        return NULL;
    Buffer *place;
    {
        LOCKED;
        place = find(NULL) ?: NEW(buffers);
        facts.handle = handle, *place = facts;
    }
    REAL(handle)->clSetMemObjectDestructorCallback(handle, forget, place);
    return handle;
}

/* ---- The device ---- */

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t size, void *value, size_t *needed)
{
    char answer[8192] = {0};
    size_t length;
    if (is_as_is() || REAL(device)->clGetDeviceInfo(device, what, sizeof answer - 256, answer, &length))
        return REAL(device)->clGetDeviceInfo(device, what, size, value, needed);
    if (what == CL_DEVICE_TYPE)
        *(cl_device_type *)answer = CL_DEVICE_TYPE_GPU;
    if (what == CL_DEVICE_HOST_UNIFIED_MEMORY)
        *(cl_bool *)answer = !is("discrete");
    if (what == CL_DEVICE_EXTENSIONS && is("mali"))
        length = strlen(strcat(answer, " cl_arm_import_memory_host cl_arm_import_memory_dma_buf")) + 1;
    if (what == CL_DEVICE_EXTENSIONS && is("intel"))
        length = strlen(strcat(answer, " cl_khr_external_memory_dma_buf")) + 1;
    if (value && size < length)
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, answer, length);
    if (needed)
        *needed = length;
    return CL_SUCCESS;
}

/* ---- Buffers ---- */

void *clSVMAlloc(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment)
{
    LOCKED;
    (void)context, (void)flags, (void)alignment;
    void *address = aligned_alloc(128, (size + 127) / 128 * 128);
    EACH(svms, each) if (!each->address) return each->address = address;
    return NEW(svms)->address = address;
}

void clSVMFree(cl_context context, void *address)
{
    LOCKED;
    (void)context;
    EACH(svms, each) if (each->address == address) each->address = NULL;
    free(address);
}

static bool is_svm(void *address)
{
    LOCKED;
    EACH(svms, each) if (each->address == address) return true;
    return false;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *code)
{
    Buffer facts = {.host = flags & CL_MEM_USE_HOST_PTR ? host : NULL};
    if (facts.host && !is_as_is()) {
        bool is_aligned = (size_t)host % 4096 == 0 && size % 64 == 0;
        facts.counts = is("mali") ? !is_svm(host) : is("discrete") || !is_aligned;
        facts.is_shadowed = facts.counts || is("mali") || (is("cached") && size > PROBE_BYTES);
    }
    if (facts.counts || flags & CL_MEM_COPY_HOST_PTR)
        mock_copied += size;
    if (facts.is_shadowed)
        flags ^= CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR;
    return remember(REAL(context)->clCreateBuffer(context, flags, size, host, code), facts);
}

static void check_use(cl_mem handle, bool by_kernel)
{
    Buffer *buffer = find(handle);
    if (!buffer)
        return;
    for (int i = 0; i < MOST_MAPS; i++)
        require(!buffer->maps[i].size || !buffer->maps[i].writes, "a buffer is used while mapped for writing");
    require(by_kernel || !buffer->is_arm, "only kernels may use Arm's imports");
    require(!buffer->is_khr || buffer->is_acquired, "a dma-buf is used without being acquired");
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem handle, cl_bool blocks, cl_map_flags flags, size_t start,
                         size_t size, WAITS, cl_int *code)
{
    Buffer *buffer = find(handle);
    require(!buffer || !buffer->is_arm, "Arm's imports cannot be mapped");
    if (!buffer || !buffer->host)
        return REAL(queue)->clEnqueueMapBuffer(queue, handle, blocks, flags, start, size, PASS_WAITS, code);
    Map *place = NULL, added = {start, size, flags != CL_MAP_READ};
    for (Map *each = buffer->maps; each < buffer->maps + MOST_MAPS; each++) {
        bool meets = each->size && each->start < start + size && start < each->start + each->size;
        require(!meets || !(each->writes || added.writes), "maps for writing overlap");
        place = each->size ? place : each;
    }
    require(place && size, "a map is empty, or one too many");
    *place = added;
    mock_mapped += size;
    mock_copied += buffer->counts * size;
    if (!buffer->is_shadowed && !is("no-maps"))
        return REAL(queue)->clEnqueueMapBuffer(queue, handle, blocks, flags, start, size, PASS_WAITS, code);
    char *host = buffer->host + start;
    *code = CL_SUCCESS;
    if (!is("no-maps"))
        *code = REAL(queue)->clEnqueueReadBuffer(queue, handle, blocks, start, size, host, PASS_WAITS);
    return host;
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem handle, void *address, WAITS)
{
    Buffer *buffer = find(handle);
    if (!buffer || !buffer->host)
        return REAL(queue)->clEnqueueUnmapMemObject(queue, handle, address, PASS_WAITS);
    Map ended = {0};
    for (Map *each = buffer->maps; each < buffer->maps + MOST_MAPS && !ended.size; each++)
        if (each->size && buffer->host + each->start == address)
            ended = *each, each->size = 0;
    require(ended.size, "an unmap has no map");
    if (!buffer->is_shadowed && !is("no-maps"))
        return REAL(queue)->clEnqueueUnmapMemObject(queue, handle, address, PASS_WAITS);
    if (is("no-maps") || !ended.writes)
        return CL_SUCCESS;
    mock_copied += buffer->counts * ended.size;
    return REAL(queue)->clEnqueueWriteBuffer(queue, handle, 0, ended.start, ended.size, address, PASS_WAITS);
}

/* The maps of buffers over host memory that are open now. */
int mock_open_maps(void)
{
    LOCKED;
    int count = 0;
    EACH(buffers, each) for (int i = 0; i < MOST_MAPS; i++) count += each->maps[i].size != 0;
    return count;
}

/* ---- Copies ---- */

#define COPY(name, Host) \
    cl_int name(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t start, size_t size, Host host, WAITS) \
    { \
        check_use(buffer, false), mock_copied += size; \
        return REAL(queue)->name(queue, buffer, blocks, start, size, host, PASS_WAITS); \
    } \
    cl_int name##Rect(cl_command_queue queue, cl_mem buffer, cl_bool blocks, const size_t *origin, \
                      const size_t *host_origin, const size_t *region, size_t row, size_t slice, size_t host_row, \
                      size_t host_slice, Host host, WAITS) \
    { \
        check_use(buffer, false), mock_copied += region[0] * region[1] * region[2]; \
        require(origin[0] + region[0] <= row, "the rows of a rectangle wrap"); \
        return REAL(queue)->name##Rect(queue, buffer, blocks, origin, host_origin, region, row, slice, host_row, \
                                       host_slice, host, PASS_WAITS); \
    }
COPY(clEnqueueReadBuffer, void *)
COPY(clEnqueueWriteBuffer, const void *)

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t start, size_t place, size_t size,
                           WAITS)
{
    check_use(from, false), check_use(to, false), mock_copied += size;
    return REAL(queue)->clEnqueueCopyBuffer(queue, from, to, start, place, size, PASS_WAITS);
}

/* ---- Kernels ---- */

static cl_mem *arguments_of(cl_kernel kernel)
{
    LOCKED;
    EACH(kernels, each) if (each->handle == kernel) return each->arguments;
    __typeof__(&*kernels) added = NEW(kernels);
    added->handle = kernel;
    return added->arguments;
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *code)
{
    cl_kernel kernel = REAL(program)->clCreateKernel(program, name, code);
    memset(arguments_of(kernel), 0, sizeof kernels->arguments);
    return kernel;
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    if (index < MOST_ARGUMENTS && size == sizeof(cl_mem) && value)
        memcpy(&arguments_of(kernel)[index], value, size);
    return REAL(kernel)->clSetKernelArg(kernel, index, size, value);
}

atomic_size_t mock_launches;

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t *offset,
                              const size_t *items, const size_t *group, WAITS)
{
    cl_mem *arguments = arguments_of(kernel);
    for (int i = 0; i < MOST_ARGUMENTS; i++)
        if (arguments[i])
            check_use(arguments[i], true);
    mock_launches++;
    return REAL(queue)->clEnqueueNDRangeKernel(queue, kernel, axes, offset, items, group, PASS_WAITS);
}

/* ---- dma-bufs, as Linux has them ---- */

static bool is_named(int fd, const char *name)
{
    char link[64], target[256] = {0};
    sprintf(link, "/proc/self/fd/%d", fd);
    return readlink(link, target, sizeof target - 1) > 0 && !strncmp(target, name, strlen(name));
}

static ino_t inode_of(int fd)
{
    struct stat facts;
    return fstat(fd, &facts) ? 0 : facts.st_ino;
}

static void *really_map(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
    return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}

void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
    if (fd < 0 || !is_named(fd, "/memfd:dma-buf"))
        return really_map(address, size, protection, flags, fd, offset);
    LOCKED;
    address = really_map(address, size, PROT_NONE, flags, fd, offset);
    *NEW(views) = (__typeof__(*views)){address, size, inode_of(fd), protection, 0};
    return address;
}

int munmap(void *address, size_t size)
{
    EACH(views, each) if (each->address == address) {
        require(!each->starts, "DMA_BUF_SYNC_START has no end");
        each->address = NULL, each->inode = 0;
    }
    return syscall(SYS_munmap, address, size);
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    struct dma_buf_sync *sync = va_arg(rest, void *);
    va_end(rest);
    if (request != DMA_BUF_IOCTL_SYNC || !is_named(fd, "/memfd:dma-buf"))
        return syscall(SYS_ioctl, fd, request, sync);
    LOCKED;
    require(sync->flags & DMA_BUF_SYNC_RW && !(sync->flags & ~DMA_BUF_SYNC_VALID_FLAGS_MASK), "bad flags to sync");
    EACH(views, each) if (each->inode == inode_of(fd)) {
        each->starts += sync->flags & DMA_BUF_SYNC_END ? -1 : 1;
        require(each->starts >= 0, "DMA_BUF_SYNC_END has no start");
        int allowed = sync->flags & DMA_BUF_SYNC_WRITE ? each->protection : PROT_READ;
        mprotect(each->address, each->size, each->starts ? allowed : PROT_NONE);
    }
    return 0;
}

/* ---- Imports ---- */

static cl_mem imported(cl_context context, cl_mem_flags flags, int fd, size_t size, Buffer facts, cl_int *code)
{
    if (is_named(fd, "/memfd:dma-buf-odd"))
        return *code = CL_INVALID_OPERATION, NULL;
    int protection = PROT_READ | (flags & CL_MEM_READ_ONLY ? 0 : PROT_WRITE);
    void *host = really_map(NULL, size, protection, MAP_SHARED, fd, 0);
    require(host != MAP_FAILED && is_named(fd, "/memfd:dma-buf"), "this is no dma-buf, or not a writable one");
    return remember(REAL(context)->clCreateBuffer(context, flags | CL_MEM_USE_HOST_PTR, size, host, code), facts);
}

static cl_mem import_arm(cl_context context, cl_mem_flags flags, const cl_import_properties_arm *properties,
                         void *memory, size_t size, cl_int *code)
{
    require(properties[0] == CL_IMPORT_TYPE_ARM && !properties[2], "bad properties for clImportMemoryARM");
    if (properties[1] == CL_IMPORT_TYPE_DMA_BUF_ARM)
        return imported(context, flags, *(int *)memory, size, (Buffer){.is_arm = true}, code);
    require(properties[1] == CL_IMPORT_TYPE_HOST_ARM && (size_t)memory % 4096 == 0, "a bad import of host memory");
    EACH(views, each) require(each->address != memory, "a dma-buf is imported through a map of it");
    cl_mem made = REAL(context)->clCreateBuffer(context, flags | CL_MEM_USE_HOST_PTR, size, memory, code);
    return remember(made, (Buffer){.is_arm = true});
}

cl_mem clCreateBufferWithProperties(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
                                    size_t size, void *host, cl_int *code)
{
    require(properties[0] == CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR && !properties[2] && !host, "a bad import");
    cl_mem made = imported(context, flags, properties[1], size, (Buffer){.is_khr = true}, code);
    if (made)
        close(properties[1]);
    return made;
}

static cl_int hand_over(cl_uint count, const cl_mem *handles, bool acquires)
{
    Buffer *buffer = find(*handles);
    require(count == 1 && buffer->is_khr && buffer->is_acquired != acquires, "acquire and release do not pair");
    buffer->is_acquired = acquires;
    return CL_SUCCESS;
}

static cl_int acquire(cl_command_queue queue, cl_uint count, const cl_mem *handles, WAITS)
{
    return hand_over(count, handles, true) ?: REAL(queue)->clEnqueueMarkerWithWaitList(queue, PASS_WAITS);
}

static cl_int release(cl_command_queue queue, cl_uint count, const cl_mem *handles, WAITS)
{
    return hand_over(count, handles, false) ?: REAL(queue)->clEnqueueMarkerWithWaitList(queue, PASS_WAITS);
}

void *clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name)
{
    if (!strcmp(name, "clImportMemoryARM"))
        return import_arm;
    if (strstr(name, "ExternalMemObjectsKHR"))
        return strstr(name, "Acquire") ? acquire : release;
    return REAL(platform)->clGetExtensionFunctionAddressForPlatform(platform, name);
}
