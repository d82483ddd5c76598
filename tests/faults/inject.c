/*
 * Faults for test builds, in the runtime and the processes that it forks. TEST_FAULT is one of:
 *   fail STEP    the step does its work, and then counts as failed
 *   kill STEP    the process ends after it, with no clean-up
 *   memory N     the Nth allocation fails, also within a library
 */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "specs/base/step.h"
#include "specs/base/text.h"

/* So that a test knows when it has run out of faults. */
static void announce(void)
{
    static const char line[] = "<fault>\n";
    ignore_result(write(STDERR_FILENO, line, sizeof line - 1));
}

static const char *wanted(const char *kind)
{
    const char *fault = getenv("TEST_FAULT");
    return fault ? text_after(fault, kind) : NULL;
}

int __real_step_end(const char *label, int result, uint64_t began, struct error *err);
int __wrap_step_end(const char *label, int result, uint64_t began, struct error *err);

int __wrap_step_end(const char *label, int result, uint64_t began, struct error *err)
{
    if (text_is(wanted("kill "), label)) {
        announce();
        raise(SIGKILL);
        _exit(128 + SIGKILL); /* a pid 1 does not get its own signal */
    }
    if (text_is(wanted("fail "), label)) {
        announce();
        result = error_code(err, EIO, "injected");
    }
    return __real_step_end(label, result, began, err);
}

/* AddressSanitizer has these to itself. */
#ifndef AGENTRT_SANITIZE
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

static bool runs_out(void)
{
    static long count;
    const char *number = wanted("memory ");
    if (!number || ++count != strtol(number, NULL, 10))
        return false;
    announce();
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return runs_out() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return runs_out() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
    return runs_out() ? NULL : __libc_realloc(old, size);
}
#endif
