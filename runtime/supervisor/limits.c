/* The kernel enforces the limits on memory and processes, and counts the hits. This records them. */
#include <unistd.h>

#include "runtime/supervisor/supervisor.h"

#include "specs/base/clock.h"

/* After an alarm that comes before the kill. */
#define LOOK_EVERY 50
#define LOOK_FOR 2000

static const struct limit {
    const char *event;
    size_t watch;
    enum gauge hits, limit;
} limits[] = {
    {"limit.memory", WATCH_MEMORY, GAUGE_OOM_KILLS, GAUGE_MEMORY_LIMIT},
    {"limit.pids", WATCH_PIDS, GAUGE_REFUSED_FORKS, GAUGE_PIDS_LIMIT},
};

void limits_watch(struct supervisor *supervisor)
{
    const struct cgroup *cgroup = &supervisor->container.record.cgroup;
    supervisor->gauges = gauges_open(cgroup);
    array_each (limit, limits) {
        /* An empty group that was there before has its history. */
        ignore_result(gauges_read(&supervisor->gauges, limit->hits, &supervisor->hits[limit - limits]));
        supervisor->watched.items[limit->watch] = gauges_alarm(&supervisor->gauges, cgroup, limit->hits);
    }
}

static void count(struct supervisor *supervisor, const struct limit *limit)
{
    uint64_t *recorded = &supervisor->hits[limit - limits], hits, value;
    if (!gauges_read(&supervisor->gauges, limit->hits, &hits)) {
        supervisor->watched.items[limit->watch].fd = -1; /* a removed group's alarm rings for ever */
        return;
    }
    if (hits <= *recorded)
        return;
    auto_arena struct arena arena = {0};
    struct json *fields = json_new(&arena, JSON_OBJECT);
    if (gauges_read(&supervisor->gauges, limit->limit, &value))
        json_add(fields, "limit", json_unsigned(&arena, value));
    json_add(fields, "rule", json_string(&arena, "limits"));
    tally_add_many(&supervisor->tally, limit->event, fields, hits - *recorded);
    *recorded = hits;
}

void limits_count(struct supervisor *supervisor)
{
    array_each (limit, limits)
        count(supervisor, limit);
}

uint64_t limits_attend(struct supervisor *supervisor)
{
    uint64_t now = clock_milliseconds(), rings;
    bool is_due = supervisor->next_look && now >= supervisor->next_look;
    array_each (limit, limits) {
        const struct pollfd *alarm = &supervisor->watched.items[limit->watch];
        is_due = is_due || alarm->revents;
        if (alarm->revents && alarm->events == POLLIN && read(alarm->fd, &rings, sizeof rings) > 0)
            supervisor->last_look = now + LOOK_FOR;
    }
    if (is_due) {
        limits_count(supervisor);
        supervisor->next_look = now < supervisor->last_look ? now + LOOK_EVERY : 0;
    }
    return supervisor->next_look;
}
