/* What the shim's files share. None of it is exported. */
#ifndef ACLCOMPUTE_SHIM_H
#define ACLCOMPUTE_SHIM_H

#include <fenv.h>
#include <limits.h>

#include "aclcompute/AclExt.h"
#include "bridge.h"

/* The generated forwarding stubs */
extern const char declarations_digest[];
extern void *const entry_table;

/* gate.c: every forwarded call passes through enter and, if that succeeds, leave */
typedef struct Call {
    fenv_t floating_point;
    int cancellation;
    bool is_counted; /* among the calls that exit waits for */
} Call;

bool enter(Call *call);
AclStatus leave(const Call *call, AclStatus status);

/* errors.c */
void set_error(const char *text);
bool fail(const char *format, ...) __attribute__((format(printf, 1, 2))); /* sets the error; gives false */

/* locate.c */
typedef struct Installation {
    char python[PATH_MAX];
    char libpython[PATH_MAX];
    bool is_guess; /* nothing ties this Python to the folder that acl is in */
} Installation;

const char *packages_folder(void); /* the one that holds acl; "" in a source checkout */
bool find_installation(Installation *found);

/* python.c */
bool start_python(AclBridge *bridge);
bool python_is_running(void);

/* signals.c */
void note_host_code(void);
void save_signals(void);
void restore_signals(void);

#endif
