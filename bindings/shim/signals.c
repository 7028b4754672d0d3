/* Keeps the host's signal handlers in place.
 *
 * CPU drivers, through LLVM, take over some fifteen signals when they start, and swallow a few. So the
 * handlers are saved before any work that may start a driver, and put back after it. Meanwhile the calling
 * thread holds back the signals that the host handles, and threads that the driver makes inherit that.
 */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "shim.h"

typedef struct Range {
    uintptr_t start, size;
} Range;

static Range *host_code;
static size_t host_ranges;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int savers;
static struct sigaction saved[NSIG], host_on_arithmetic, driver_on_arithmetic;
static __thread sigset_t saved_mask;
static __thread int depth;

static int note_object(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        Range *grown = realloc(host_code, (host_ranges + 1) * sizeof *grown);
        if (!grown)
            return 1;
        host_code = grown;
        host_code[host_ranges++] = (Range){object->dlpi_addr + segment->p_vaddr, segment->p_memsz};
    }
    return 0;
}

void note_host_code(void)
{
    dl_iterate_phdr(note_object, NULL);
}

/* Whether the code is in a library that was loaded after the first call: a driver, or one of its kernels. */
static bool came_with_us(uintptr_t address)
{
    Dl_info object;
    for (size_t i = 0; i < host_ranges; i++)
        if (address - host_code[i].start < host_code[i].size)
            return false;
    return dladdr((void *)address, &object);
}

static bool is_function(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

/* PoCL's SIGFPE handler is what lets a kernel survive an integer division by zero, so it keeps that case. */
static void on_arithmetic(int number, siginfo_t *info, void *context)
{
    bool is_division = info->si_code == FPE_INTDIV || info->si_code == FPE_INTOVF;
    bool in_kernel = is_division && came_with_us((uintptr_t)info->si_addr);
    const struct sigaction *action = in_kernel ? &driver_on_arithmetic : &host_on_arithmetic;
    if (is_function(action) && action->sa_flags & SA_SIGINFO) {
        action->sa_sigaction(number, info, context);
    } else if (is_function(action)) {
        action->sa_handler(number);
    } else if (action->sa_handler == SIG_DFL || info->si_code > 0) { /* a real fault cannot be ignored */
        signal(number, SIG_DFL);
        raise(number);
    }
}

static void share_arithmetic(const struct sigaction *driver)
{
    if (saved[SIGFPE].sa_sigaction == on_arithmetic)
        return;
    host_on_arithmetic = saved[SIGFPE];
    driver_on_arithmetic = *driver;
    saved[SIGFPE].sa_sigaction = on_arithmetic;
    saved[SIGFPE].sa_flags = (saved[SIGFPE].sa_flags | SA_SIGINFO) & ~SA_RESETHAND;
}

void save_signals(void)
{
    if (depth++)
        return;
    static const int deferrable[] = {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE, SIGTERM};
    sigset_t handled;
    sigemptyset(&handled);
    pthread_mutex_lock(&lock);
    for (int number = 1; !savers && number < NSIG; number++)
        sigaction(number, NULL, &saved[number]);
    for (size_t i = 0; i < sizeof deferrable / sizeof *deferrable; i++)
        if (is_function(&saved[deferrable[i]]))
            sigaddset(&handled, deferrable[i]);
    savers++;
    pthread_mutex_unlock(&lock);
    pthread_sigmask(SIG_BLOCK, &handled, &saved_mask);
}

void restore_signals(void)
{
    if (--depth)
        return;
    pthread_mutex_lock(&lock);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;
        if (sigaction(number, NULL, &now) != 0 || now.sa_handler == saved[number].sa_handler)
            continue;
        if (!is_function(&now) || !came_with_us((uintptr_t)now.sa_handler)) {
            saved[number] = now; /* another of the host's threads changed it */
            continue;
        }
        if (number == SIGFPE)
            share_arithmetic(&now);
        sigaction(number, &saved[number], NULL);
    }
    savers--;
    pthread_mutex_unlock(&lock);
    pthread_sigmask(SIG_SETMASK, &saved_mask, NULL);
}
