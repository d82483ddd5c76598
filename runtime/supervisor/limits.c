/* The kernel enforces the limits on memory and processes, and counts the hits. This records them. */
#include <unistd.h>

#include "runtime/supervisor/supervisor.h"

#include "specs/base/clock.h"
#include "specs/rule_names.h"

/* Cgroup v1's alarm rings before the kernel kills, so after it we look for a while. */
#define LOOK_EVERY 50
#define LOOK_FOR 2000

static const struct limit {
    const char *event;
    enum gauge hits, limit;
} limits[] = {
    {"limit.memory", GAUGE_OOM_KILLS, GAUGE_MEMORY_LIMIT},
    {"limit.pids", GAUGE_REFUSED_FORKS, GAUGE_PIDS_LIMIT},
};

void limits_open(struct supervisor *supervisor)
{
    const struct cgroup *cgroup = &supervisor->container.record.cgroup;
    supervisor->gauges = gauges_open(cgroup);
    array_each (limit, limits) {
        /* An empty cgroup that existed before us has counts of its own. */
        ignore_result(gauges_read(&supervisor->gauges, limit->hits, &supervisor->hits[limit - limits]));
        supervisor->alarms[limit - limits] = gauges_alarm(&supervisor->gauges, cgroup, limit->hits);
    }
}

static void count(struct supervisor *supervisor, const struct limit *limit)
{
    uint64_t *recorded = &supervisor->hits[limit - limits], hits, value;
    if (!gauges_read(&supervisor->gauges, limit->hits, &hits)) {
        supervisor->alarms[limit - limits].fd = -1; /* a removed group's alarm rings for ever */
        return;
    }
    if (hits <= *recorded)
        return;
    auto_arena struct arena arena = {0};
    struct json *fields = json_new(&arena, JSON_OBJECT);
    if (gauges_read(&supervisor->gauges, limit->limit, &value))
        json_add(fields, "limit", json_unsigned(&arena, value));
    json_add(fields, "rule", json_string(&arena, RULE_LIMITS));
    tally_add(&supervisor->tally, limit->event, fields, hits - *recorded);
    *recorded = hits;
}

void limits_count(struct supervisor *supervisor)
{
    array_each (limit, limits)
        count(supervisor, limit);
}

static void hear_alarm(struct supervisor *supervisor, int *alarm)
{
    uint64_t rings, now = clock_milliseconds();
    if (supervisor->alarms[0].events == POLLIN && alarm == &supervisor->alarms[0].fd &&
        read(*alarm, &rings, sizeof rings) > 0) {
        supervisor->next_look = now + LOOK_EVERY;
        supervisor->last_look = now + LOOK_FOR;
    }
    limits_count(supervisor);
}

void limits_watch(struct supervisor *supervisor)
{
    uint64_t now = clock_milliseconds();
    if (supervisor->next_look && now >= supervisor->next_look) {
        limits_count(supervisor);
        supervisor->next_look = now < supervisor->last_look ? now + LOOK_EVERY : 0;
    }
    supervisor_wake_at(supervisor, supervisor->next_look);
    array_each (alarm, supervisor->alarms)
        if (alarm->events)
            supervisor_watch(supervisor, &alarm->fd, alarm->events, hear_alarm);
}
