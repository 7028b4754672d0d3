/* The last error of each thread, and the other answers that need no Python. */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shim.h"

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t key; /* only there to free a thread's text when it ends */
static bool has_key;
static __thread const char *last_error = "";

static void forget(void *text)
{
    last_error = "";
    free(text);
}

static void make_key(void)
{
    has_key = pthread_key_create(&key, forget) == 0;
}

void set_error(const char *text)
{
    pthread_once(&key_once, make_key);
    char *old = has_key ? pthread_getspecific(key) : NULL;
    char *copy = has_key ? strdup(text) : NULL;
    if (copy && pthread_setspecific(key, copy) == 0) {
        last_error = copy;
        free(old);
    } else {
        last_error = "there is no memory for the text of the error";
        free(copy);
    }
}

bool fail(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    set_error(text ? text : format);
    free(text);
    return false;
}

const char *AclGetLastError(void)
{
    return last_error;
}

const char *AclGetStatusName(AclStatus status)
{
#define NAME(status) \
    case status: return #status
    switch (status) {
        NAME(AclSuccess);
        NAME(AclRuntimeError);
        NAME(AclOutOfMemory);
        NAME(AclUnimplemented);
        NAME(AclUnsupportedTarget);
        NAME(AclInvalidTarget);
        NAME(AclInvalidArgument);
        NAME(AclUnsupportedConfig);
        NAME(AclInvalidObjectState);
    }
    return "AclUnknownStatus";
}

const AclVersion *AclVersionInfo(void)
{
    static const AclVersion version = {
        ARM_COMPUTE_LIBRARY_VERSION_MAJOR,
        ARM_COMPUTE_LIBRARY_VERSION_MINOR,
        ARM_COMPUTE_LIBRARY_VERSION_PATCH,
        "arm_compute_version=acl-runtime-" ACL_RELEASE,
    };
    return &version;
}
