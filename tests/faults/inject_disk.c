/*
 * Faults in what sandboxes keep on disk. Of the calls that change a name or sync a file below one directory,
 * counted over all processes, the Nth goes wrong. TEST_FAULT is one of:
 *   full N DIRECTORY    it fails with ENOSPC
 *   cut N DIRECTORY     the process is killed just before it
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "specs/base/fd.h"
#include "specs/base/path.h"
#include "specs/base/text.h"

static struct {
    atomic_long *calls_left;
    bool kills;
    const char *directory;
} fault;

/* Ahead of time, since some processes erase their environment. */
__attribute__((constructor)) static void read_fault(void)
{
    static struct arena arena;
    const char *wanted = getenv("TEST_FAULT");
    if (!wanted || !(text_after(wanted, "full ") || (fault.kills = text_after(wanted, "cut "))))
        return;
    char *rest;
    fault.calls_left =
        mmap(NULL, sizeof *fault.calls_left, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *fault.calls_left = strtol(strchr(wanted, ' '), &rest, 10);
    fault.directory = arena_string(&arena, rest + 1);
}

static bool goes_wrong(int parent, const char *name)
{
    static const char line[] = "<fault>\n";
    auto_arena struct arena arena = {0};
    const char *path = !fault.directory || parent == AT_FDCWD ? name : fd_path(&arena, parent);
    if (!fault.directory || !path || !path_below(path, fault.directory) || --*fault.calls_left != 0)
        return false;
    ignore_result(write(STDERR_FILENO, line, sizeof line - 1));
    if (fault.kills) {
        kill(getpid(), SIGKILL);
        _exit(128 + SIGKILL); /* a pid 1 does not get its own signal */
    }
    errno = ENOSPC;
    return true;
}

/* clang-format off */
#define WRAP(call, parent, name, parameters, arguments) \
    int __real_##call parameters; \
    int __wrap_##call parameters; \
    int __wrap_##call parameters { return goes_wrong(parent, name) ? -1 : __real_##call arguments; }

WRAP(mkdir, AT_FDCWD, name, (const char *name, mode_t mode), (name, mode))
WRAP(mkdirat, at, name, (int at, const char *name, mode_t mode), (at, name, mode))
WRAP(rename, AT_FDCWD, name, (const char *old, const char *name), (old, name))
WRAP(renameat, at, name, (int from, const char *old, int at, const char *name), (from, old, at, name))
WRAP(renameat2, at, name, (int from, const char *old, int at, const char *name, unsigned flags), (from, old, at, name, flags))
WRAP(linkat, at, name, (int from, const char *old, int at, const char *name, int flags), (from, old, at, name, flags))
WRAP(symlink, AT_FDCWD, name, (const char *target, const char *name), (target, name))
WRAP(symlinkat, at, name, (const char *target, int at, const char *name), (target, at, name))
WRAP(unlink, AT_FDCWD, name, (const char *name), (name))
WRAP(unlinkat, at, name, (int at, const char *name, int flags), (at, name, flags))
WRAP(fsync, fd, "", (int fd), (fd))
WRAP(syncfs, fd, "", (int fd), (fd))
/* clang-format on */
