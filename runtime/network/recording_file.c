#include "runtime/network/recording_file.h"

#include <errno.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "specs/base/fd.h"
#include "specs/base/file.h"

#define RECORDING_START "{\"log\":{\"version\":\"1.2\",\"creator\":{\"name\":\"agentrt\",\"version\":\""
#define ENTRIES_KEY "\"entries\""
#define HEADER_BYTES 4096

/* The file may lie in a workspace, where an earlier run could have left a FIFO in its place. */
static int keep_if_regular(int fd, const char *path, struct error *err)
{
    auto_close int file = fd;
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0)
        return error_errno(err, "%s", path);
    return S_ISREG(status.st_mode) ? fd_take(&file) : error_set(err, "%s is not a regular file", path);
}

/* What comes before the entries. */
static const char *read_header(struct arena *arena, int file)
{
    char *header = arena_alloc(arena, HEADER_BYTES + 1, 1);
    char *entries = pread(file, header, HEADER_BYTES, 0) > 0 ? strstr(header, ENTRIES_KEY) : NULL;
    if (entries)
        *entries = '\0';
    return header;
}

static int write_empty(struct arena *arena, int file, const struct saved_plan *plan)
{
    struct json *variables = json_new(arena, JSON_ARRAY);
    list_each (entry, plan->placeholders)
        json_add(variables, NULL, json_string(arena, entry->key));
    const char *document = arena_format(
        arena, RECORDING_START AGENTRT_VERSION "\"},\"_variables\":%s," ENTRIES_KEY ":[" RECORDING_END,
        json_format(arena, variables, JSON_ONE_LINE).bytes);
    return ftruncate(file, 0) < 0 || lseek(file, 0, SEEK_SET) < 0
               ? -1
               : fd_write_all(file, document, strlen(document));
}

/* With the time, because an engine restarts a container under the same id, even within a second. */
static const char *choose_path(struct arena *arena, const char *given, const char *id)
{
    struct stat status;
    struct timespec now;
    struct tm utc;
    char stamp[32];
    if (stat(given, &status) < 0 || !S_ISDIR(status.st_mode))
        return given;
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%S", gmtime_r(&now.tv_sec, &utc));
    return arena_format(arena, "%s/%s.%06ldZ-%s.har", given, stamp, now.tv_nsec / 1000, id);
}

/* A file that was there already may be another user's, or readable by all, as after a checkout. */
static int make_private(int file, const char *path, struct error *err)
{
    struct stat status;
    if (fstat(file, &status) < 0)
        return error_errno(err, "%s", path);
    if (status.st_uid != geteuid())
        return error_set(err, "%s belongs to another user, who could read it; remove it, or name another",
                         path);
    return status.st_mode & 077 && fchmod(file, 0600) < 0 ? error_errno(err, "make %s private", path) : 0;
}

int recording_create(struct arena *arena, const struct saved_plan *plan, const char *id, bool continues,
                     struct error *err)
{
    const char *path = choose_path(arena, plan->profile.network.record, id);
    int opened = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
    if (opened < 0 && errno == ELOOP)
        return error_set(err, "%s is a symlink; name the file itself", path);
    /* Engines would take the system's words for the first to mean that the container's program is missing. */
    if (opened < 0 && (errno == ENOENT || errno == EISDIR))
        return error_set(err, "%s cannot be made, as its directory is missing; create that first", path);
    auto_close int file = keep_if_regular(opened, path, err);
    if (file < 0)
        return -1;
    if (flock(file, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK
                   ? error_set(err, "another container is recording to %s; name another file, or a directory",
                               path)
                   : error_errno(err, "lock %s", path);

    bool is_empty = lseek(file, 0, SEEK_END) == 0;
    if (!is_empty && !text_after(read_header(arena, file), RECORDING_START))
        return error_set(
            err, "%s exists, and is not a recording as agentrt wrote it; remove it, or name another", path);
    if (make_private(file, path, err) < 0)
        return -1;
    if ((is_empty || !continues) && write_empty(arena, file, plan) < 0)
        return error_errno(err, "write %s", path);
    return fd_take(&file);
}

int recording_open(const char *path, struct error *err)
{
    return keep_if_regular(open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC), path, err);
}

int recording_blame(const char *setting, struct error *err)
{
    error_prepend(err, "%s", setting);
    err->kind = ERROR_RECORDING_UNUSABLE;
    return -1;
}

bool recording_had_variable(struct arena *arena, const char *path, const char *variable)
{
    auto_close int file = recording_open(path, UNREAD_ERROR);
    return file >= 0 && strstr(read_header(arena, file), arena_format(arena, "\"%s\"", variable));
}
