/* Joins the process's Python or starts one, and has it fill the table of entry points.
 *
 * The shim is not linked to libpython: it must load beside a Python that is there already, and must be
 * able to say that there is none. A Python that it starts is never finalised.
 */
#include <Python.h>

#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/auxv.h>

#include "shim.h"

/* The stable ABI, which serves for a running Python of any version. */
#define JOINING(X) \
    X(Py_IsInitialized) X(Py_AtExit) X(Py_DecRef) X(PyGILState_Ensure) X(PyGILState_Release) \
    X(PyImport_ImportModule) X(PyObject_CallMethod) X(PyObject_Str) X(PySys_GetObject) \
    X(PySequence_Contains) X(PyList_Insert) X(PyUnicode_DecodeFSDefault) X(PyUnicode_AsUTF8AndSize) \
    X(PyErr_Fetch) X(PyErr_NormalizeException) X(PyErr_Clear)

/* These use structs whose layout is that of the version compiled against. */
#define STARTING(X) \
    X(Py_GetVersion) X(PyPreConfig_InitPythonConfig) X(Py_PreInitialize) X(PyConfig_InitPythonConfig) \
    X(PyConfig_SetBytesString) X(PyConfig_Clear) X(Py_InitializeFromConfig) X(PyStatus_Exception) \
    X(PyEval_SaveThread)

#define DECLARE(name) __typeof__(name) *name;
#define RESOLVE(name) \
    if (!(*(void **)&py.name = dlsym(library, #name))) \
        return fail("this Python lacks " #name);

static struct {
    JOINING(DECLARE)
    STARTING(DECLARE)
} py;

static atomic_bool finalised;

static void note_finalised(void)
{
    finalised = true;
}

bool python_is_running(void)
{
    return !finalised && py.Py_IsInitialized();
}

static bool initialise(void *library, const char *python)
{
    STARTING(RESOLVE)
    if (strncmp(py.Py_GetVersion(), ACL_PYTHON_VERSION ".", strlen(ACL_PYTHON_VERSION ".")) != 0)
        return fail("it needs Python " ACL_PYTHON_VERSION ", but the process holds %s", py.Py_GetVersion());

    /* The locale, stdio and signals are the host's. */
    PyPreConfig early;
    py.PyPreConfig_InitPythonConfig(&early);
    early.parse_argv = early.configure_locale = 0;
    early.utf8_mode = 1;
    early.use_environment = !getauxval(AT_SECURE);
    PyStatus status = py.Py_PreInitialize(&early);

    PyConfig config;
    py.PyConfig_InitPythonConfig(&config);
    config.parse_argv = config.configure_c_stdio = config.pathconfig_warnings = 0;
    config.install_signal_handlers = config.faulthandler = 0;
    config.use_environment = config.user_site_directory = early.use_environment;
    if (!py.PyStatus_Exception(status))
        status = py.PyConfig_SetBytesString(&config, &config.program_name, python);
    if (!py.PyStatus_Exception(status))
        status = py.Py_InitializeFromConfig(&config);
    py.PyConfig_Clear(&config);
    if (py.PyStatus_Exception(status))
        return fail("%s failed to initialise: %s%s", python, status.err_msg ? status.err_msg : "it exited",
                    getenv("PYTHONHOME") ? "; check PYTHONHOME" : "");
    py.PyEval_SaveThread();
    return true;
}

static bool fail_with_exception(const char *python)
{
    PyObject *type, *value, *traceback;
    py.PyErr_Fetch(&type, &value, &traceback);
    py.PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *description = value ? py.PyObject_Str(value) : NULL;
    const char *text = description ? py.PyUnicode_AsUTF8AndSize(description, NULL) : NULL;
    fail("%s could not load acl: %s", python, text ? text : "the reason cannot be shown");
    py.PyErr_Clear();
    py.Py_DecRef(description);
    py.Py_DecRef(type);
    py.Py_DecRef(value);
    py.Py_DecRef(traceback);
    return false;
}

static void offer_packages(bool first)
{
    PyObject *path = py.PySys_GetObject("path");
    PyObject *folder = py.PyUnicode_DecodeFSDefault(packages_folder());
    if (path && folder && *packages_folder() && py.PySequence_Contains(path, folder) == 0)
        py.PyList_Insert(path, first ? 0 : PY_SSIZE_T_MAX, folder);
    py.Py_DecRef(folder);
    py.PyErr_Clear();
}

static bool connect_entries(AclBridge *bridge, const Installation *installation)
{
    PyGILState_STATE lock = py.PyGILState_Ensure();
    offer_packages(installation->is_guess);
    PyObject *module = py.PyImport_ImportModule("acl._bindings._start");
    unsigned long long address = (uintptr_t)bridge;
    PyObject *result = module ? py.PyObject_CallMethod(module, "start", "K", address) : NULL;
    bool connected = result || fail_with_exception(installation->python);
    py.Py_DecRef(result);
    py.Py_DecRef(module);
    py.Py_AtExit(note_finalised);
    py.PyGILState_Release(lock);
    return connected;
}

bool start_python(AclBridge *bridge)
{
    static Installation installation = {.python = "this process's Python"};
    void *library = RTLD_DEFAULT;
    int (*is_initialised)(void);
    *(void **)&is_initialised = dlsym(library, "Py_IsInitialized");

    if (!(is_initialised && is_initialised()) && !find_installation(&installation))
        return false;
    /* Extension modules are not linked to libpython either, so its symbols must be global. */
    if (!is_initialised && !(library = dlopen(installation.libpython, RTLD_NOW | RTLD_GLOBAL)))
        return fail("%s. On Debian and Ubuntu, install libpython" ACL_PYTHON_VERSION, dlerror());
    JOINING(RESOLVE)

    bridge->owns_python = !py.Py_IsInitialized();
    if (bridge->owns_python && !initialise(library, installation.python))
        return false;
    return connect_entries(bridge, &installation);
}
