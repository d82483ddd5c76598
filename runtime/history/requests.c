#include "runtime/history/requests.h"

#include "runtime/audit/events.h"
#include "runtime/audit/reader.h"

#define MAX_KINDS 2000

struct collection {
    struct arena *arena;
    const char *id;
    struct seen_requests seen;
};

/* NULL if the kind is new and there is no room for it. */
static struct seen_request *kind_of(struct collection *collection, const char *host, uint16_t port,
                                    const char *method)
{
    struct arena *arena = collection->arena;
    list_each (kind, collection->seen.kinds)
        if (kind->port == port && text_is(kind->host, host) && text_is(kind->method, method))
            return kind;
    if (collection->seen.kinds.count >= MAX_KINDS)
        return NULL;
    struct seen_request *kind = list_add(arena, &collection->seen.kinds);
    *kind = (struct seen_request){arena_string(arena, host), arena_string(arena, method), .port = port};
    return kind;
}

static void add_request(struct collection *collection, const struct json *line)
{
    const char *host = json_member_string(line, "host"), *method = json_member_string(line, "method");
    const char *path = json_member_string(line, "path");
    /* In a flood, a line counts requests without naming them. */
    struct seen_request *kind =
        host && method && path ? kind_of(collection, host, (uint16_t)event_number(line, "port", 0), method)
                               : NULL;
    if (!kind)
        collection->seen.has_gaps = true;
    else if (kind->paths.count <= MAX_SEEN_PATHS && !strings_contain(&kind->paths, path))
        strings_add(collection->arena, &kind->paths, arena_string(collection->arena, path));
}

static int add_line(struct audit_reading *reading, struct arena *arena, const struct json *line,
                    struct error *err)
{
    (void)arena, (void)err;
    struct collection *collection = reading->context;
    const char *event = json_member_string(line, "event");
    if (!text_is(json_member_string(line, "id"), collection->id))
        return 0;
    /* An id can be used again, and then its sequence starts again. */
    if (event_number(line, "seq", 0) == 1)
        collection->seen = (struct seen_requests){0};

    if (text_is(event, "request") && !json_member(line, "rule"))
        add_request(collection, line);
    else if (text_is(event, "audit.lost") && text_is(json_member_string(line, "sink"), "file"))
        collection->seen.has_gaps = true;
    return 0;
}

struct seen_requests requests_from_log(struct arena *arena, const char *log_path, const char *id)
{
    struct collection collection = {arena, id, {.has_gaps = true}}; /* until the run's first line is found */
    struct audit_reading reading = {log_path, id, false, add_line, .context = &collection};
    if (audit_read(&reading, UNREAD_ERROR) < 0)
        collection.seen.has_gaps = true;
    return collection.seen;
}
