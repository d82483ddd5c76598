#include "runtime/audit/writer.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <syslog.h>
#include <unistd.h>

#include "runtime/audit/events.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define COUNTERS_FILE "audit-counters.1" /* the suffix is the layout's version */
#define MAX_FIELD_BYTES 4000             /* so that a line fits one datagram */
#define RECENT_BYTES (32 * 1024)

struct audit_counters {
    _Atomic uint64_t seq, recent_bytes, lost[AUDIT_SINKS];
    atomic_bool is_wanted[AUDIT_SINKS], is_torn, has_exit;
};

static const char *const sink_names[AUDIT_SINKS] = {"file", "syslog", "socket"};

static int open_file(struct arena *arena, const char *path, struct error *err)
{
    struct stat status;
    auto_close int folder = folder_ensure(path_parent(arena, path), 0700, err);
    if (folder < 0)
        return -1;
    auto_close int fd =
        openat(folder, path_last(path),
               O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(err, "open %s", path);
    if (!S_ISREG(status.st_mode))
        return error_set(err, "%s is not a regular file", path);
    return fd_take(&fd);
}

static int open_socket(const char *path, struct error *err)
{
    int fd = fd_connect(path, SOCK_DGRAM | SOCK_NONBLOCK, err);
    return fd < 0 && err->code == EPROTOTYPE ? fd_connect(path, SOCK_STREAM | SOCK_NONBLOCK, err) : fd;
}

static int map_counters(struct audit *audit, struct error *err)
{
    int fd = audit->fds[AUDIT_COUNTERS];
    void *counters = mmap(NULL, sizeof *audit->counters, PROT_READ | PROT_WRITE,
                          fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    if (counters == MAP_FAILED)
        return error_errno(err, "map the audit counters");
    audit->counters = counters;
    return 0;
}

static int open_state(struct audit *audit, int folder, struct error *err)
{
    int fd = audit->fds[AUDIT_COUNTERS] = openat(folder, COUNTERS_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    /* Allocated now, because a store to a mapped hole on a full disk is a SIGBUS. */
    if (fd < 0 || (errno = posix_fallocate(fd, 0, sizeof *audit->counters)))
        return error_errno(err, "create " COUNTERS_FILE);
    /* Absent if the profile hides it. */
    audit->fds[AUDIT_RECENT] = openat(folder, RECENT_DENIALS, O_RDWR | O_APPEND | O_NONBLOCK | O_CLOEXEC);
    return 0;
}

int audit_open(struct arena *arena, const char *id, const struct policy_audit *settings, int folder,
               struct audit *audit, struct error *err)
{
    *audit = NO_AUDIT;
    audit->id = id;
    if ((folder >= 0 && open_state(audit, folder, err) < 0) || map_counters(audit, err) < 0)
        return -1;

    const char *paths[AUDIT_SINKS] = {settings->path, settings->syslog, settings->socket};
    for (int sink = 0; sink < AUDIT_SINKS; sink++) {
        if (!paths[sink])
            continue;
        audit->counters->is_wanted[sink] = true;
        audit->fds[sink] =
            sink == AUDIT_FILE ? open_file(arena, paths[sink], err) : open_socket(paths[sink], err);
        if (audit->fds[sink] < 0)
            audit->problem = arena_string(arena, err->message);
    }
    if (audit->problem && settings->required)
        return error_set(err, "policy requires the audit log: %s; repair that, or unset audit.required",
                         audit->problem);
    return 0;
}

int audit_adopt(const char *id, const int fds[AUDIT_DESCRIPTORS], struct audit *audit, struct error *err)
{
    *audit = (struct audit){.id = id};
    for (int i = 0; i < AUDIT_DESCRIPTORS; i++)
        audit->fds[i] = fcntl(fds[i], F_SETFD, FD_CLOEXEC) < 0 ? -1 : fds[i];
    return map_counters(audit, err);
}

void audit_close(struct audit *audit)
{
    array_each (fd, audit->fds)
        fd_close(fd);
    if (audit->counters)
        munmap(audit->counters, sizeof *audit->counters);
    audit->counters = NULL;
}

struct budget {
    size_t bytes;
    bool is_exceeded;
};

static const char *fit_string(struct arena *arena, const char *string, struct budget *budget)
{
    const char *shown =
        text_printable(arena, arena_copy(arena, string, strnlen(string, 2 * MAX_FIELD_BYTES)));
    size_t length = strlen(shown);
    if (length > budget->bytes) {
        budget->is_exceeded = true;
        for (length = budget->bytes; ((unsigned char)shown[length] & 0xc0) == 0x80;)
            length--; /* not within a character */
    }
    budget->bytes -= length;
    return arena_copy(arena, shown, length);
}

static void copy_children(struct arena *arena, struct json *to, const struct json *from,
                          struct budget *budget)
{
    for (const struct json *child = from->first; child; child = child->next) {
        /* An item costs its quotes and comma, so that empty ones run out too. */
        if (from->type == JSON_ARRAY && budget->bytes < 3) {
            budget->is_exceeded = true;
            return;
        }
        budget->bytes -= from->type == JSON_ARRAY ? 3 : 0;
        struct json *copy = json_add(to, child->key, json_new(arena, child->type));
        copy->text = child->type == JSON_STRING ? fit_string(arena, child->text, budget) : child->text;
        copy_children(arena, copy, child, budget);
    }
}

static struct json *build_line(struct arena *arena, const struct audit *audit, const char *event,
                               const struct json *fields)
{
    struct budget budget = {.bytes = MAX_FIELD_BYTES};
    struct json *line = json_new(arena, JSON_OBJECT);
    json_add(line, "v", json_unsigned(arena, AUDIT_VERSION));
    json_add(line, "time", json_string(arena, clock_timestamp(arena)));
    json_add(line, "id", json_string(arena, audit->id));
    json_add(line, "seq", json_unsigned(arena, ++audit->counters->seq));
    json_add(line, "event", json_string(arena, event));
    if (fields)
        copy_children(arena, line, fields, &budget);
    if (budget.is_exceeded)
        json_add(line, "truncated", json_boolean(arena, true));
    return line;
}

/* One write to a file opened for appending is not mixed with another. */
static bool append_to_file(struct arena *arena, const struct audit *audit, const char *line)
{
    struct stat status;
    if (fstat(audit->fds[AUDIT_FILE], &status) < 0 || status.st_nlink == 0)
        return false; /* rotated away and removed */
    const char *bytes = arena_format(arena, "%s%s\n", audit->counters->is_torn ? "\n" : "", line);
    ssize_t written = write(audit->fds[AUDIT_FILE], bytes, strlen(bytes));
    if (written > 0)
        audit->counters->is_torn = bytes[written - 1] != '\n'; /* the disk filled up within the line */
    return written == (ssize_t)strlen(bytes);
}

static bool deliver(struct arena *arena, const struct audit *audit, int sink, const char *line,
                    bool is_denial)
{
    if (sink == AUDIT_FILE)
        return append_to_file(arena, audit, line);
    const char *bytes = sink == AUDIT_SOCKET
                            ? arena_format(arena, "%s\n", line)
                            : arena_format(arena, "<%d>agentrt: %s\n",
                                           LOG_AUTHPRIV | (is_denial ? LOG_NOTICE : LOG_INFO), line);
    return send(audit->fds[sink], bytes, strlen(bytes), MSG_DONTWAIT | MSG_NOSIGNAL) ==
           (ssize_t)strlen(bytes);
}

/* Whoever's line crosses a multiple of RECENT_BYTES cuts the file down, so that no lock is needed. */
static void show_to_agent(struct arena *arena, const struct audit *audit, struct json *line)
{
    int fd = audit->fds[AUDIT_RECENT];
    json_add(line, "explanation", json_string(arena, event_describe(arena, line)));
    struct text text = json_format(arena, line, JSON_ONE_LINE);
    text_add(&text, "\n");
    ignore_result(fd_write_all(fd, text.bytes, text.length)); /* only a copy */

    struct stat status;
    uint64_t before = atomic_fetch_add(&audit->counters->recent_bytes, text.length);
    if (before % RECENT_BYTES + text.length < RECENT_BYTES || fstat(fd, &status) < 0 ||
        status.st_size <= RECENT_BYTES)
        return;
    char *tail = arena_alloc(arena, RECENT_BYTES + 1, 1);
    const char *end_of_cut_line =
        pread(fd, tail, RECENT_BYTES, status.st_size - RECENT_BYTES) > 0 ? strchr(tail, '\n') : NULL;
    if (end_of_cut_line && ftruncate(fd, 0) == 0)
        ignore_result(fd_write_all(fd, end_of_cut_line + 1, strlen(end_of_cut_line + 1)));
}

/* Returns a bit for each sink that took the line. */
static unsigned write_line(const struct audit *audit, const char *event, const struct json *fields)
{
    auto_arena struct arena arena = {0};
    struct json *line = build_line(&arena, audit, event, fields);
    const char *text = json_format(&arena, line, JSON_ONE_LINE).bytes;
    bool is_denial = event_is_denial(line);
    unsigned taken = 0;
    for (int sink = 0; sink < AUDIT_SINKS; sink++) {
        if (audit->fds[sink] >= 0 && deliver(&arena, audit, sink, text, is_denial))
            taken |= 1U << sink;
        else if (audit->counters->is_wanted[sink])
            audit->counters->lost[sink]++;
    }
    if (is_denial && audit->fds[AUDIT_RECENT] >= 0)
        show_to_agent(&arena, audit, line);
    return taken;
}

static void report_losses(const struct audit *audit, unsigned sinks)
{
    for (int sink = 0; sink < AUDIT_SINKS; sink++) {
        uint64_t count = sinks & 1U << sink ? atomic_exchange(&audit->counters->lost[sink], 0) : 0;
        if (!count)
            continue;
        auto_arena struct arena arena = {0};
        struct json *fields = json_new(&arena, JSON_OBJECT);
        json_add(fields, "sink", json_string(&arena, sink_names[sink]));
        json_add(fields, "count", json_unsigned(&arena, count));
        unsigned taken = write_line(audit, "audit.lost", fields);
        if (!(taken & 1U << sink))
            audit->counters->lost[sink]--; /* or the report would itself need one */
        if (!taken)
            audit->counters->lost[sink] += count;
    }
}

bool audit_write_everywhere(const struct audit *audit, const char *event, const struct json *fields)
{
    unsigned taken = write_line(audit, event, fields);
    report_losses(audit, taken);
    for (int sink = 0; sink < AUDIT_SINKS; sink++)
        if (audit->counters->is_wanted[sink] && !(taken & 1U << sink))
            return false;
    return true;
}

void audit_write(const struct audit *audit, const char *event, const struct json *fields)
{
    ignore_result(audit_write_everywhere(audit, event, fields));
}

void audit_report_losses(const struct audit *audit)
{
    report_losses(audit, ~0U);
}

bool audit_claim_exit(const struct audit *audit)
{
    return !atomic_exchange(&audit->counters->has_exit, true);
}

bool audit_awaits_exit(int folder)
{
    struct audit_counters counters;
    auto_close int fd = openat(folder, COUNTERS_FILE, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, &counters, sizeof counters) != sizeof counters)
        return false;
    return !counters.has_exit || counters.lost[AUDIT_FILE] || counters.lost[AUDIT_SYSLOG] ||
           counters.lost[AUDIT_SOCKET];
}
