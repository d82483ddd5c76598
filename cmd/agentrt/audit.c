#include <unistd.h>

#include <errno.h>
#include <fcntl.h>

#include "cmd/agentrt/audit_reports.h"
#include "cmd/agentrt/verbs.h"
#include "runtime/audit/events.h"
#include "runtime/audit/writer.h"
#include "runtime/history/lookup.h"
#include "specs/base/fd.h"
#include "specs/base/log.h"

#define SHORT_ID 12 /* as engines show it */
#define ENGINE_ID 64

struct listing {
    const char *id; /* NULL for any */
    bool as_json, follow;
    int cursor; /* or -1 */
};

/* The file of --cursor, from which a later call goes on. */
struct cursor {
    char format[24];
    struct audit_place place;
};

static const struct cursor first_cursor = {.format = "agentrt audit cursor 1\n"};

static int open_cursor(const char *path, struct audit_place *place, struct error *err)
{
    struct cursor cursor = first_cursor;
    auto_close int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    ssize_t length = fd < 0 ? -1 : pread(fd, &cursor, sizeof cursor, 0);
    if (length < 0)
        return error_errno(err, "--cursor: %s", path);
    if ((length && length != sizeof cursor) ||
        memcmp(cursor.format, first_cursor.format, sizeof cursor.format) != 0)
        return error_set(err, "--cursor: %s is no cursor of agentrt's; name a new file", path);
    *place = cursor.place;
    return fd_take(&fd);
}

/* "NAMESPACE/POD/CONTAINER: ", as far as the line has them. */
static const char *place_of(struct arena *arena, const struct json *line)
{
    struct strings names = {0};
    split_each (key, arena, "namespace pod container", ' ')
        if (json_member_string(line, key))
            strings_add(arena, &names, json_member_string(line, key));
    return names.count ? arena_format(arena, "%s: ", strings_join(arena, &names, "/")) : "";
}

static int print_line(struct audit_reading *reading, struct arena *arena, const struct json *line,
                      struct error *err)
{
    const struct listing *listing = reading->context;
    const char *id = json_member_string(line, "id"), *time = json_member_string(line, "time");
    if (listing->id && !text_is(id, listing->id))
        return 0;
    if (listing->as_json)
        print_json(arena, line, JSON_ONE_LINE);
    else
        puts(text_printable(arena, arena_format(arena, "%.19sZ %.*s %-14s %s%s", time ? time : "",
                                                strlen(id) == ENGINE_ID ? SHORT_ID : (int)strlen(id), id,
                                                json_member_string(line, "event"), place_of(arena, line),
                                                event_describe(arena, line))));
    if ((listing->follow || listing->cursor >= 0) && fflush(stdout) != 0)
        return error_errno(err, "write the output");

    /* If this fails, as on a full disk, the next call only prints some lines again. */
    struct cursor cursor = first_cursor;
    cursor.place = reading->place;
    if (listing->cursor >= 0)
        ignore_result(pwrite(listing->cursor, &cursor, sizeof cursor, 0));
    return 0;
}

static int summarise(struct arena *arena, const char *path, const struct listing *listing, struct error *err)
{
    struct summary summary;
    if (summary_make(arena, path, listing->id, &summary, err) < 0)
        return -1;
    if (listing->as_json)
        print_json(arena, summary_describe(arena, &summary), JSON_INDENTED);
    else
        print_summary(arena, &summary);
    return 0;
}

static int verify(const struct runtime *runtime, const char *path, const struct listing *listing,
                  const char *outside, struct error *err)
{
    struct verification result;
    if (verification_make(runtime, path, listing->id, outside, &result, err) < 0)
        return -1;
    if (listing->as_json)
        print_json(runtime->arena, shape_encode(runtime->arena, &verification_shape, &result), JSON_INDENTED);
    else
        print_verification(&result);
    fflush(stdout); /* before the error */
    if (result.problem_count)
        return error_set(err, "the audit log %s is not whole; go by a copy that is kept outside this host",
                         path);
    return 0;
}

static int audit(struct invocation *invocation, struct error *err)
{
    const struct runtime *runtime = &invocation->runtime;
    struct listing listing = {0};
    const char *cursor_path = NULL, *outside = NULL;
    bool wants_summary = false, wants_verification = false;
    const struct option_spec options[] = {
        {"json", 0, OPTION_FLAG, &listing.as_json, NULL,
         "print the lines as they are stored, or a report as JSON"},
        {"follow", 'f', OPTION_FLAG, &listing.follow, NULL, "keep waiting for new events"},
        {"cursor", 0, OPTION_CHOICE, &cursor_path, "FILE",
         "print only what earlier calls with this file have not"},
        {"summary", 0, OPTION_FLAG, &wants_summary, NULL,
         "add up what one container did (default: the newest)"},
        {"verify", 0, OPTION_FLAG, &wants_verification, NULL, "look for changed, removed or reordered lines"},
        {"against", 0, OPTION_CHOICE, &outside, "FILE",
         "with --verify, also compare with this copy from syslog"},
        {0},
    };
    struct strings operands;
    if (verb_parse(invocation, options, &operands, err) < 0)
        return -1;
    if (wants_summary + wants_verification + (listing.follow || cursor_path) > 1)
        return error_set(err, "--summary and --verify go neither together nor with --follow or --cursor");
    if (outside && !wants_verification)
        return error_set(err, "--against needs --verify");

    const char *prefix = operands.count ? lookup_id_for_name(runtime, operands.items[0]) : "",
               *mistake = NULL;
    const char *path = lookup_log_path(runtime, prefix, &mistake);
    if (mistake)
        log_warning("%s; reading %s all the same", mistake, path);

    auto_audit struct audit log = NO_AUDIT;
    if (access(path, W_OK) == 0 && audit_open(runtime->arena, "", (struct pod_identity){0},
                                              &(struct policy_audit){.path = path}, -1, &log, err) == 0)
        audit_catch_up(&log, runtime->root);
    /* One can follow a container that is yet to come. */
    if (operands.count && audit_find_id(runtime->arena, path, prefix, &listing.id, err) < 0 &&
        !(listing.follow && err->code == ENOENT))
        return -1;
    if (wants_summary && !operands.count && audit_find_newest(runtime->arena, path, &listing.id, err) < 0)
        return -1;
    if (wants_summary)
        return summarise(runtime->arena, path, &listing, err);
    if (wants_verification)
        return verify(runtime, path, &listing, outside, err);

    struct audit_reading reading = {path, prefix, listing.follow, print_line, .context = &listing};
    auto_close int cursor = listing.cursor = cursor_path ? open_cursor(cursor_path, &reading.place, err) : -1;
    return cursor_path && cursor < 0 ? -1 : audit_read(&reading, err);
}

const struct verb audit_verb = {
    "audit", "[ID]", "Show what containers did and were denied, from the audit log", 0, 1, .run = audit};
