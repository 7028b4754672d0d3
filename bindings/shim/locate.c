/* Finds the Python that this library was installed for, from the library's own place on disk:
 *
 *     PREFIX/lib/python3.X/site-packages/acl/_bindings/native/lib/libaclcompute.so
 *     PREFIX/bin/python3.X
 *
 * ACL_PYTHON overrides that. An editable install lies outside any prefix, so its build leaves a note.
 */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim.h"

#define PYTHON "python" ACL_PYTHON_VERSION
#define LIBPYTHON "libpython" ACL_PYTHON_LDVERSION ".so.1.0"

static char native[PATH_MAX], packages[PATH_MAX];

/* Formats a path, and says whether there is such a file. */
__attribute__((format(printf, 2, 3))) static bool exists(char path[PATH_MAX], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    return length < PATH_MAX && access(path, F_OK) == 0;
}

static void go_up(char *path, int levels)
{
    for (char *slash; levels > 0 && (slash = strrchr(path, '/')); levels--)
        *slash = '\0';
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* Reads `key = value` from a file such as pyvenv.cfg. */
static bool read_setting(const char *file, const char *key, char value[PATH_MAX])
{
    FILE *stream = fopen(file, "re");
    char line[PATH_MAX];
    bool found = false;
    while (stream && !found && fgets(line, sizeof line, stream)) {
        size_t length = strcspn(line, " =");
        line[strcspn(line, "\r\n")] = '\0';
        if ((found = length == strlen(key) && strncmp(line, key, length) == 0))
            strcpy(value, line + length + strspn(line + length, " ="));
    }
    if (stream)
        fclose(stream);
    return found;
}

/* At load time, since the path may be relative to a folder that the host later leaves. */
__attribute__((constructor)) static void find_self(void)
{
    Dl_info self;
    if (!dladdr(native, &self) || !realpath(self.dli_fname, native))
        native[0] = '\0';
    go_up(native, 2);
    if (ends_with(native, "/acl/_bindings/native"))
        go_up(strcpy(packages, native), 3);
}

const char *packages_folder(void)
{
    return packages;
}

static bool find_libpython_beside(char *bin, Installation *found)
{
    go_up(bin, 1);
    if (exists(found->libpython, "%s/lib/" LIBPYTHON, bin) ||
        exists(found->libpython, "%s/lib64/" LIBPYTHON, bin))
        return true;
    /* Only the system's Python may use the one on the loader's path: another build's would not match. */
    strcpy(found->libpython, LIBPYTHON);
    return strcmp(bin, "/usr") == 0;
}

static bool find_libpython(Installation *found)
{
    char bin[PATH_MAX], environment[PATH_MAX], settings[PATH_MAX];
    if (!realpath(found->python, bin))
        return fail("its Python, %s, does not exist; reinstall acl, or set ACL_PYTHON", found->python);
    go_up(bin, 1);
    if (find_libpython_beside(bin, found))
        return true;
    /* A virtual environment may hold a copy of the interpreter in place of a link. */
    go_up(strcpy(environment, found->python), 2);
    if (exists(settings, "%s/pyvenv.cfg", environment) && read_setting(settings, "home", bin) &&
        find_libpython_beside(bin, found))
        return true;
    return fail("%s has no " LIBPYTHON "; it must be Python " ACL_PYTHON_VERSION
                ", built with --enable-shared",
                found->python);
}

/* For `pip install --user` or `--target`, and for Debian's /usr/local. */
static bool search(const char *folders, Installation *found)
{
    while (folders && *folders) {
        int length = (int)strcspn(folders, ":");
        if (*folders == '/' && exists(found->python, "%.*s/" PYTHON, length, folders) &&
            find_libpython(found))
            return found->is_guess = true;
        folders += length + (folders[length] == ':');
    }
    return false;
}

bool find_installation(Installation *found)
{
    char prefix[PATH_MAX], file[PATH_MAX];
    const char *chosen = secure_getenv("ACL_PYTHON");
    found->is_guess = chosen && *chosen;
    if (found->is_guess) {
        exists(found->python, "%s", chosen);
        return find_libpython(found);
    }
    if (exists(file, "%s/editable.cfg", native) && read_setting(file, "python", found->python)) {
        /* uv builds with a Python that it then deletes, and installs into the checkout's .venv. */
        go_up(strcpy(prefix, native), 3);
        if (access(found->python, F_OK) != 0 && exists(file, "%s/.venv/bin/" PYTHON, prefix))
            strcpy(found->python, file);
        return find_libpython(found);
    }

    go_up(strcpy(prefix, packages), 1);
    if (ends_with(prefix, "/" PYTHON)) {
        go_up(prefix, 2);
        if (exists(found->python, "%s/bin/" PYTHON, prefix))
            return find_libpython(found);
        if (exists(file, "%s/pyvenv.cfg", prefix)) {
            exists(found->python, "%s/bin/python", prefix);
            return find_libpython(found);
        }
    }
    return search(secure_getenv("PATH"), found) || search("/usr/local/bin:/usr/bin", found) ||
           fail("there is no " PYTHON " with a " LIBPYTHON " for %s or on PATH; set ACL_PYTHON", native);
}
