#include <sys/param.h>

#include "cmd/oci/verbs.h"
#include "libcontainer/process/pidfd.h"
#include "runtime/state/container.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/quantity.h"

#define NANOSECONDS_PER_MILLISECOND 1000000
/* The kernel counts its kills, so none is lost between two looks. */
#define OOM_LOOK_MILLISECONDS 200

static int print_event(const struct container *container, const char *type, struct error *err)
{
    /* Its own arena, because the stream can last for months. */
    auto_arena struct arena arena = {0};
    struct json *event = json_new(&arena, JSON_OBJECT), *data;
    json_add(event, "type", json_string(&arena, type));
    json_add(event, "id", json_string(&arena, container->id));
    if (text_is(type, "stats")) {
        if (cgroup_stats(&arena, &container->record.cgroup, &data, err) < 0)
            return -1;
        json_add(event, "data", data);
    }
    print_json(&arena, event, JSON_ONE_LINE);
    return fflush(stdout) == 0 ? 0 : error_errno(err, "write to stdout");
}

static int stream(const struct container *container, int init, uint64_t interval, struct error *err)
{
    const struct cgroup *cgroup = &container->record.cgroup;
    uint64_t reported = cgroup_oom_kills(cgroup), last_stats = clock_now();
    for (bool has_ended = false; !has_ended;) {
        uint64_t waited = clock_now() - last_stats;
        if (waited >= interval) {
            last_stats += waited;
            waited = 0;
            if (print_event(container, "stats", err) < 0)
                return -1;
        }
        uint64_t milliseconds = (interval - waited) / NANOSECONDS_PER_MILLISECOND + 1;
        has_ended = process_await_end(init, (int)MIN(milliseconds, OOM_LOOK_MILLISECONDS));
        /* Check once more after init has ended, because an out-of-memory kill may be what ended it. */
        for (uint64_t kills = cgroup_oom_kills(cgroup); reported < kills; reported++)
            if (print_event(container, "oom", err) < 0)
                return -1;
    }
    return 0;
}

static int events(struct invocation *invocation, struct error *err)
{
    const char *interval_text = "5s";
    bool once = false;
    const struct option_spec options[] = {
        {"interval", 0, OPTION_STRING, &interval_text, "TIME", "the time between statistics (default: 5s)"},
        {"stats", 0, OPTION_FLAG, &once, NULL, "print the statistics once, and end"},
        IMPLIED_JSON,
        {0},
    };
    struct strings operands;
    uint64_t interval;
    auto_container struct container container = NO_CONTAINER;
    if (verb_parse(invocation, options, &operands, err) < 0)
        return -1;
    if (quantity_parse_duration(interval_text ? interval_text : "", &interval, err) < 0)
        return error_context(err, "--interval");
    if (container_open(&invocation->runtime, operands.items[0], CONTAINER_READ, &container, err) < 0)
        return -1;
    auto_close int init = container_open_init(&container);
    if (init < 0)
        return error_set(err, "no events for %s: container not running", container.id);
    return once ? print_event(&container, "stats", err)
                : stream(&container, init, interval * NANOSECONDS_PER_MILLISECOND, err);
}

const struct verb events_verb = {"events", "ID", "Print a container's statistics and out-of-memory kills",
                                 1,        1,    .run = events};
