/*
 * virtiofsd holds a descriptor, and with it the host's memory, for every file that this kernel remembers.
 * The kernel forgets only when its own memory runs short. By then no file could be opened any more.
 */
#include <stdlib.h>
#include <unistd.h>

#include "runtime/isolation/microvm/guest/guest.h"
#include "runtime/isolation/microvm/job.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/number.h"

#define PAUSE_US 100000

/* Names of files that exist and that nothing uses. Those of a tmpfs always count as used. */
static int64_t count_cached(int counter)
{
    enum {
        UNUSED = 1,
        NEGATIVE = 4
    };
    char text[128] = {0}, *next = text;
    int64_t fields[NEGATIVE + 1];
    if (pread(counter, text, sizeof text - 1, 0) < 0)
        return 0;
    array_each (field, fields)
        *field = strtoll(next, &next, 10);
    return fields[UNUSED] - fields[NEGATIVE];
}

static _Noreturn void trim(int counter, int64_t budget)
{
    for (struct error ignored;; usleep(PAUSE_US))
        if (count_cached(counter) > budget)
            ignore_result(file_write(AT_FDCWD, "/proc/sys/vm/drop_caches", "2", &ignored));
}

int guest_trim_cache(struct error *err)
{
    uint64_t budget;
    const char *given = getenv(CACHED_FILES_VARIABLE);
    if (!given || !number_parse(given, UINT32_MAX, &budget))
        return error_set(err, "the kernel's command line has no " CACHED_FILES_VARIABLE);
    auto_close int counter = open("/proc/sys/fs/dentry-state", O_RDONLY | O_CLOEXEC);
    pid_t pid;
    if (counter < 0 || (pid = fork()) < 0)
        return error_errno(err, "count cached files");
    if (pid == 0)
        trim(counter, (int64_t)budget);
    return 0;
}
