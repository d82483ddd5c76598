#include "runtime/audit/writer.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <syslog.h>
#include <unistd.h>

#include "runtime/audit/chain.h"
#include "runtime/audit/events.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"
#include "specs/rule_names.h"

#define COUNTERS_FILE "audit-counters.1" /* the suffix is the layout's version */
#define MAX_FIELD_BYTES 4000             /* so that a line fits one datagram */
#define MAX_IDENTITY_BYTES 1000
#define NOTES_NAME_BYTES 200
#define MAX_NOTES_BYTES (4 * 1024 * 1024)
#define LOCK_PATIENCE 2000
#define RECENT_BYTES (32 * 1024)

struct audit_counters {
    _Atomic uint64_t seq, unused, lost[AUDIT_SINKS];
    atomic_bool is_wanted[AUDIT_SINKS], is_torn, has_exit;
    /* An earlier release's file ends here. */
    struct chain chain;
    bool has_chain_end;
};

static const char *const sink_names[AUDIT_SINKS] = {"file", "syslog", "socket"};

static int open_file(struct audit *audit, struct error *err)
{
    struct stat status;
    auto_close int fd =
        openat(audit->fds[AUDIT_DIRECTORY], path_last(audit->path),
               O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(err, "open %s", audit->path);
    if (!S_ISREG(status.st_mode))
        return error_set(err, "%s is not a regular file", audit->path);
    return fd_take(&fd);
}

static int open_directory_and_file(struct arena *arena, struct audit *audit, struct error *err)
{
    audit->fds[AUDIT_DIRECTORY] = folder_ensure(path_parent(arena, audit->path), 0700, err);
    return audit->fds[AUDIT_DIRECTORY] < 0 ? -1 : open_file(audit, err);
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

int audit_open(struct arena *arena, const char *id, struct pod_identity identity,
               const struct policy_audit *settings, int folder, struct audit *audit, struct error *err)
{
    *audit = NO_AUDIT;
    audit->id = id;
    audit->identity = identity;
    audit->path = settings->path;
    audit->has_chain = settings->chain;
    if (audit->has_chain && chain_prepare(err) < 0)
        return error_context(err, "audit.chain");
    if ((folder >= 0 && open_state(audit, folder, err) < 0) || map_counters(audit, err) < 0)
        return -1;

    const char *paths[AUDIT_SINKS] = {settings->path, settings->syslog, settings->socket};
    for (int sink = 0; sink < AUDIT_SINKS; sink++) {
        if (!paths[sink])
            continue;
        audit->counters->is_wanted[sink] = true;
        audit->fds[sink] =
            sink == AUDIT_FILE ? open_directory_and_file(arena, audit, err) : open_socket(paths[sink], err);
        if (audit->fds[sink] < 0)
            audit->problem = arena_string(arena, err->message);
    }
    if (audit->problem && settings->required)
        return error_set(err, "policy requires the audit log: %s; repair that, or unset audit.required",
                         audit->problem);
    return 0;
}

void audit_close(struct audit *audit)
{
    array_each (fd, audit->fds)
        fd_close(fd);
    if (audit->counters)
        munmap(audit->counters, sizeof *audit->counters);
    audit->counters = NULL;
    alerts_clear(&audit->alerts);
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

/* It has room of its own, so that neither it nor the event's fields can crowd the other out. */
static void add_identity(struct arena *arena, struct json *line, const struct pod_identity *identity,
                         const struct json *fields)
{
    struct budget budget = {.bytes = MAX_IDENTITY_BYTES};
    const struct json *parts =
        identity->namespace ? shape_encode(arena, &pod_identity_shape, identity) : NULL;
    for (const struct json *part = parts ? parts->first : NULL; part; part = part->next)
        if (!json_member(fields, part->key)) /* a checkpoint has an "image" of its own */
            json_add(line, part->key, json_string(arena, fit_string(arena, part->text, &budget)));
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
    add_identity(arena, line, &audit->identity, fields);
    if (fields)
        copy_children(arena, line, fields, &budget);
    if (budget.is_exceeded)
        json_add(line, "truncated", json_boolean(arena, true));
    return line;
}

/* Goes over to the file that now has the name. False if we have none that anyone could still read. */
static bool follow_rotation(struct audit *audit)
{
    struct stat held = {0}, named;
    struct error ignored;
    fstat(audit->fds[AUDIT_FILE], &held);
    if (fstatat(audit->fds[AUDIT_DIRECTORY], path_last(audit->path), &named, AT_SYMLINK_NOFOLLOW) == 0 &&
        file_is_same(&held, &named))
        return true;
    int fresh = open_file(audit, &ignored);
    if (fresh < 0)
        return held.st_nlink > 0;
    fd_close(&audit->fds[AUDIT_FILE]);
    audit->fds[AUDIT_FILE] = fresh;
    return true;
}

/* One write to a file opened for appending is not mixed with another. */
static bool append_to_file(struct arena *arena, struct audit *audit, const char *line)
{
    if (!audit->path || !follow_rotation(audit))
        return false;
    const char *bytes = arena_format(arena, "%s%s\n", audit->counters->is_torn ? "\n" : "", line);
    ssize_t written = write(audit->fds[AUDIT_FILE], bytes, strlen(bytes));
    if (written > 0)
        audit->counters->is_torn = bytes[written - 1] != '\n'; /* the disk filled up within the line */
    return written >= (ssize_t)strlen(bytes) - 1;              /* readers can do without the newline */
}

/* With a chain, numbering a line and appending it is one step among a container's writers. */
static void take_turn(struct audit *audit)
{
    if (audit->has_chain && audit->fds[AUDIT_COUNTERS] >= 0)
        audit->is_locked_out =
            !chain_lock(audit->fds[AUDIT_COUNTERS], audit->is_locked_out ? 0 : LOCK_PATIENCE);
}

static void end_turn(struct audit *audit)
{
    if (audit->has_chain && !audit->is_locked_out)
        chain_unlock(audit->fds[AUDIT_COUNTERS]);
}

/*
 * Appends a line to the file, or to `notes` unless that is -1, and gives its text. The chain moves on only if
 * the line was taken. So it leads past a line that was lost, and breaks at one that was removed.
 */
static bool store(struct arena *arena, struct audit *audit, const struct json *line, int notes,
                  const char **text)
{
    const char *hash = NULL;
    *text = json_format(arena, line, JSON_ONE_LINE).bytes;
    if (audit->is_locked_out)
        return false;
    if (audit->has_chain)
        *text = chain_link(arena, &audit->counters->chain, *text, &hash);
    bool is_taken = notes < 0 ? append_to_file(arena, audit, *text) : dprintf(notes, "%s\n", *text) > 0;
    if (hash && is_taken)
        memcpy(audit->counters->chain.last, hash, CHAIN_HASH_DIGITS);
    return is_taken;
}

static bool send_outside(struct arena *arena, struct audit *audit, int sink, const char *line, bool is_denial)
{
    const char *bytes = sink == AUDIT_SOCKET
                            ? arena_format(arena, "%s\n", line)
                            : arena_format(arena, "<%d>agentrt: %s\n",
                                           LOG_AUTHPRIV | (is_denial ? LOG_NOTICE : LOG_INFO), line);
    return audit->fds[sink] >= 0 && send(audit->fds[sink], bytes, strlen(bytes),
                                         MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)strlen(bytes);
}

/* Whoever's line crosses a multiple of RECENT_BYTES cuts the file down, so that a pod's writers need no lock.
 */
static void show_to_agent(struct arena *arena, struct audit *audit, struct json *line)
{
    int fd = audit->fds[AUDIT_RECENT];
    /* That reason names the secret's path on the host. */
    if (text_is(json_member_string(line, "rule"), RULE_SECRET_FILE) && json_member_string(line, "reason"))
        json_member(line, "reason")->text = "the secret cannot be read";
    json_add(line, "explanation", json_string(arena, event_describe(arena, line)));
    struct text text = json_format(arena, line, JSON_ONE_LINE);
    text_add(&text, "\n");
    ignore_result(fd_write_all(fd, text.bytes, text.length)); /* only a copy */

    off_t end = lseek(fd, 0, SEEK_CUR);
    if (end < 2 * RECENT_BYTES || end % RECENT_BYTES >= (off_t)text.length)
        return;
    char *tail = arena_alloc(arena, RECENT_BYTES + 1, 1);
    const char *end_of_cut_line =
        pread(fd, tail, RECENT_BYTES, end - RECENT_BYTES) > 0 ? strchr(tail, '\n') : NULL;
    if (end_of_cut_line && ftruncate(fd, 0) == 0)
        ignore_result(fd_write_all(fd, end_of_cut_line + 1, strlen(end_of_cut_line + 1)));
}

/* Returns a bit for each sink that took the line. */
static unsigned write_line(struct audit *audit, const char *event, const struct json *fields)
{
    auto_arena struct arena arena = {0};
    const char *text;
    take_turn(audit);
    struct json *line = build_line(&arena, audit, event, fields);
    bool is_stored = store(&arena, audit, line, -1, &text), is_denial = event_is_denial(line);
    end_turn(audit);

    unsigned taken = 0;
    for (int sink = 0; sink < AUDIT_SINKS; sink++) {
        if (sink == AUDIT_FILE ? is_stored : send_outside(&arena, audit, sink, text, is_denial))
            taken |= 1U << sink;
        else if (audit->counters->is_wanted[sink])
            audit->counters->lost[sink]++;
    }
    if (audit->remembered)
        denials_add(audit->remembered, line);
    if (is_denial && audit->fds[AUDIT_RECENT] >= 0)
        show_to_agent(&arena, audit, line);
    return taken;
}

static struct json *describe_loss(struct arena *arena, int sink, uint64_t count)
{
    struct json *fields = json_new(arena, JSON_OBJECT);
    json_add(fields, "sink", json_string(arena, sink_names[sink]));
    json_add(fields, "count", json_unsigned(arena, count));
    return fields;
}

static void report_losses(struct audit *audit, unsigned sinks)
{
    for (int sink = 0; sink < AUDIT_SINKS; sink++) {
        uint64_t count = sinks & 1U << sink ? atomic_exchange(&audit->counters->lost[sink], 0) : 0;
        if (!count)
            continue;
        auto_arena struct arena arena = {0};
        const struct json *fields = describe_loss(&arena, sink, count);
        unsigned taken = write_line(audit, "audit.lost", fields);
        if (taken)
            audit_match(audit, "audit.lost", fields, count);
        if (!(taken & 1U << sink))
            audit->counters->lost[sink]--; /* or the report would itself need one */
        if (!taken)
            audit->counters->lost[sink] += count;
    }
}

void audit_match(struct audit *audit, const char *event, const struct json *fields, uint64_t count)
{
    if (!audit->alerts.rules.count)
        return;
    auto_arena struct arena arena = {0};
    struct json *line = json_new(&arena, JSON_OBJECT);
    json_add(line, "event", json_string(&arena, event));
    json_add(line, "id", json_string(&arena, audit->id));
    add_identity(&arena, line, &audit->identity, fields);
    line->last->next = fields ? fields->first : NULL; /* whole, so that padding hides nothing */
    alerts_match(&audit->alerts, line, count);
}

void audit_write_unmatched(struct audit *audit, const char *event, const struct json *fields)
{
    report_losses(audit, write_line(audit, event, fields));
}

bool audit_write_everywhere(struct audit *audit, const char *event, const struct json *fields)
{
    audit_match(audit, event, fields, event_number(fields, "count", 1));
    if (audit->only_matches)
        return true;
    unsigned taken = write_line(audit, event, fields);
    report_losses(audit, taken);
    for (int sink = 0; sink < AUDIT_SINKS; sink++)
        if (audit->counters->is_wanted[sink] && !(taken & 1U << sink))
            return false;
    return true;
}

void audit_write(struct audit *audit, const char *event, const struct json *fields)
{
    ignore_result(audit_write_everywhere(audit, event, fields));
}

void audit_report_losses(struct audit *audit)
{
    report_losses(audit, ~0U);
}

/* Each log has its own notes, named for its path. */
static const char *notes_path(struct arena *arena, const struct audit *audit, const char *root)
{
    char *name = arena_format(arena, ".lost-%s",
                              audit->path + MAX(strlen(audit->path), NOTES_NAME_BYTES) - NOTES_NAME_BYTES);
    for (char *slash; (slash = strchr(name, '/'));)
        *slash = '_';
    return path_from(arena, root, name);
}

/* Returns them locked, or -1. */
static int open_notes(const char *path, int flags)
{
    for (;;) {
        struct stat status;
        auto_close int notes = open(path, flags | O_RDWR | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (notes < 0 || flock(notes, LOCK_EX) < 0 || fstat(notes, &status) < 0 || status.st_uid != geteuid())
            return -1;
        if (status.st_nlink) /* or else they were moved to the log while we waited */
            return fd_take(&notes);
    }
}

/* For the file, or for `notes` unless that is -1. A last link goes outside only once it is kept here. */
static bool end_chain(struct arena *arena, struct audit *audit, int notes)
{
    const char *text;
    if (!store(arena, audit, build_line(arena, audit, CHAIN_END_EVENT, NULL), notes, &text))
        return false;
    send_outside(arena, audit, AUDIT_SYSLOG, text, false);
    send_outside(arena, audit, AUDIT_SOCKET, text, false);
    return audit->counters->has_chain_end = true;
}

uint64_t audit_finish(struct audit *audit, const char *root)
{
    auto_arena struct arena arena = {0};
    const char *text;
    take_turn(audit);
    bool needs_end = audit->has_chain && !audit->counters->has_chain_end;
    uint64_t count = atomic_exchange(&audit->counters->lost[AUDIT_FILE], 0);
    if (needs_end && !count && !end_chain(&arena, audit, -1))
        count = 1;
    auto_close int notes = count ? open_notes(notes_path(&arena, audit, root), O_CREAT) : -1;
    if (notes >= 0 && lseek(notes, 0, SEEK_END) <= MAX_NOTES_BYTES - MAX_FIELD_BYTES) {
        const struct json *fields = describe_loss(&arena, AUDIT_FILE, count);
        store(&arena, audit, build_line(&arena, audit, "audit.lost", fields), notes, &text);
        if (needs_end)
            end_chain(&arena, audit, notes);
    }
    end_turn(audit);
    return count;
}

void audit_catch_up(struct audit *audit, const char *root)
{
    auto_arena struct arena arena = {0};
    struct text lines;
    struct error ignored;
    auto_close int notes = audit->path ? open_notes(notes_path(&arena, audit, root), 0) : -1;
    if (notes < 0 || file_read_fd(&arena, notes, MAX_NOTES_BYTES, &lines, &ignored) < 0 || !lines.length)
        return;
    if (append_to_file(&arena, audit, arena_copy(&arena, lines.bytes, lines.length - 1)))
        unlink(notes_path(&arena, audit, root));
}

void audit_remember(struct audit *audit, const char *event, const struct json *fields)
{
    auto_arena struct arena arena = {0};
    struct json *line = json_new(&arena, JSON_OBJECT);
    json_add(line, "time", json_string(&arena, clock_timestamp(&arena)));
    json_add(line, "event", json_string(&arena, event));
    copy_children(&arena, line, fields, &(struct budget){.bytes = MAX_FIELD_BYTES});
    denials_add(audit->remembered, line);
}

bool audit_claim_exit(const struct audit *audit)
{
    return !atomic_exchange(&audit->counters->has_exit, true);
}

static bool read_counters(int folder, struct audit_counters *counters)
{
    auto_close int fd = openat(folder, COUNTERS_FILE, O_RDONLY | O_CLOEXEC);
    *counters = (struct audit_counters){0};
    return fd >= 0 && read(fd, counters, sizeof *counters) >= (ssize_t)offsetof(struct audit_counters, chain);
}

uint64_t audit_unreported_losses(int folder)
{
    struct audit_counters counters;
    if (!read_counters(folder, &counters))
        return 0;
    return counters.lost[AUDIT_FILE] + counters.lost[AUDIT_SYSLOG] + counters.lost[AUDIT_SOCKET];
}

bool audit_awaits_finish(int folder)
{
    struct audit_counters counters;
    return read_counters(folder, &counters) &&
           (counters.lost[AUDIT_FILE] || (*counters.chain.name && !counters.has_chain_end));
}

bool audit_awaits_exit(int folder)
{
    struct audit_counters counters;
    return read_counters(folder, &counters) && (!counters.has_exit || audit_unreported_losses(folder));
}
