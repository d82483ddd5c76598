#include <unistd.h>

#include <errno.h>

#include "cmd/agentrt/verbs.h"
#include "runtime/audit/events.h"
#include "runtime/audit/writer.h"
#include "runtime/history/recall.h"
#include "specs/base/log.h"

#define SHORT_ID 12 /* as engines show it */
#define ENGINE_ID 64

struct listing {
    const char *id; /* NULL for any */
    bool as_json, follow;
};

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
        puts(text_printable(arena,
                            arena_format(arena, "%.19sZ %.*s %-14s %s", time ? time : "",
                                         strlen(id) == ENGINE_ID ? SHORT_ID : (int)strlen(id), id,
                                         json_member_string(line, "event"), event_describe(arena, line))));
    return listing->follow && fflush(stdout) != 0 ? error_errno(err, "write the output") : 0;
}

static int audit(struct invocation *invocation, struct error *err)
{
    const struct runtime *runtime = &invocation->runtime;
    struct listing listing = {0};
    const struct option_spec options[] = {
        {"json", 0, OPTION_FLAG, &listing.as_json, NULL, "print the lines as they are stored"},
        {"follow", 'f', OPTION_FLAG, &listing.follow, NULL, "wait for more"},
        {0},
    };
    struct strings operands;
    if (verb_parse(invocation, options, &operands, err) < 0)
        return -1;
    const char *prefix = operands.count ? operands.items[0] : "", *mistake = NULL;
    const char *path = recall_log_path(runtime, prefix, &mistake);
    if (mistake)
        log_warning("%s; reading %s all the same", mistake, path);

    auto_audit struct audit log = NO_AUDIT;
    if (access(path, W_OK) == 0 &&
        audit_open(runtime->arena, "", &(struct policy_audit){.path = path}, -1, &log, err) == 0)
        audit_catch_up(&log, runtime->root);
    /* One can follow a container that is yet to come. */
    if (operands.count && audit_find_id(runtime->arena, path, prefix, &listing.id, err) < 0 &&
        !(listing.follow && err->code == ENOENT))
        return -1;
    return audit_read(&(struct audit_reading){path, prefix, listing.follow, print_line, &listing}, err);
}

const struct verb audit_verb = {"audit", "[ID]", "Show what containers did and were denied",
                                0,       1,      .run = audit};
