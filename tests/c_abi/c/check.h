/* The harness of the C tests. `suite cpu|gpu` runs every CASE, and `suite cpu|gpu NAME` one CASE or ALONE. */
#ifndef CHECK_H
#define CHECK_H

#include <aclcompute/AclModel.h>
#include <aclcompute/AclQuantized.h>
#include <aclcompute/AclSketch.h>
#ifdef WITH_OPENCL
#include <arm_compute/AclOpenClExt.h>
#endif
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void register_case(const char *name, void (*run)(void), bool alone);
void report(const char *file, int line, const char *what, const char *got);
void check_status(const char *file, int line, const char *call, AclStatus expected, AclStatus got);

#define DEFINE_CASE(name, alone) \
    static void name(void); \
    __attribute__((constructor)) static void register_##name(void) { register_case(#name, name, alone); } \
    static void name(void)
#define CASE(name) DEFINE_CASE(name, false)
#define ALONE(name) DEFINE_CASE(name, true) /* needs a process of its own */

#define CHECK(condition) ((condition) ? (void)0 : report(__FILE__, __LINE__, #condition, "false"))
#define GIVES(status, call) check_status(__FILE__, __LINE__, #call, status, call)
#define OK(call) GIVES(AclSuccess, call)
#define INVALID(call) GIVES(AclInvalidArgument, call)
#define SAYS(text) CHECK(strstr(AclGetLastError(), text))
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* A value that no call gives, to show that an output was left alone, and that a pointer was not followed. */
#define UNTOUCHED ((void *)0x5a5a5a50)

#define SHAPE(type, ...) \
    ((AclTensorDescriptor){COUNT(((int32_t[]){__VA_ARGS__})), (int32_t[]){__VA_ARGS__}, type, NULL, 0})
#define FLOATS(...) SHAPE(AclFloat32, __VA_ARGS__)
#define RELU ((AclActivationDescriptor){AclRelu, 0, 0, false})

extern AclTarget target;

/* Each CASE starts with these, and they are destroyed after it. */
extern AclContext ctx;
extern AclQueue queue;
extern AclTensorPack pack;
void open_fixture(void);
void close_fixture(void);

/* Runs its statement with `bad` as each thing that is no live handle of the kind: null, plain memory, a
 * wild address, a destroyed object of the kind, and a live object of each other kind. */
enum Kind { CONTEXT, QUEUE, TENSOR, PACK, OPERATOR, SKETCH, KINDS };
bool bad_handle(enum Kind kind, int index, void **bad);
#define FOR_BAD(kind) for (void *bad, *at = 0; bad_handle(kind, (int)(size_t)at, &bad); at = (char *)at + 1)

AclContext new_context(const AclContextOptions *options);
AclTensor new_tensor(AclContext owner, AclTensorDescriptor desc, const void *bytes); /* bytes may be null */
AclOperator new_relu(AclContext owner, AclTensorDescriptor desc);
void read_tensor(AclTensor tensor, void *bytes);
bool relu_works(AclContext owner);
bool on_cpu_device(void);

/* Small integers, whose products are exact. */
void fill(float *values, int count, int seed);
float dot(const float *a, int a_step, const float *b, int b_step, int count);

/* A file in the current folder, and the text of heuristics that choose `native` with these blocks. */
const char *write_file(const char *name, const char *text);
const char *native_heuristics(const char *ip_target, const char *blocks);

#ifdef WITH_DLOPEN
void *library(void);
void close_library(void);
void *lookup(const char *name);
#include "lookups.h" /* generated: makes each function's name a call of lookup */
#endif

#endif
