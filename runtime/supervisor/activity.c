/* `watch`: logs the programs and the changed files that the kernel reports in its ring buffer. */
#include <linux/bpf.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "runtime/supervisor/supervisor.h"
#include "runtime/watch/attach.h"
#include "runtime/watch/fields.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/rule_names.h"

/* Each event has this many lines of its own, and regains one in every LINE_COST milliseconds. */
#define SPARE_LINES UINT64_C(10000)
#define LINE_COST 100
#define REST 25                                 /* milliseconds */
#define BYTES_AT_A_TIME (WATCH_RING_BYTES / 32) /* then the supervisor's other duties have their turn */

static void *map(int fd, size_t length, int protection, size_t offset)
{
    void *memory = mmap(NULL, length, protection, MAP_SHARED, fd, (off_t)offset);
    return memory == MAP_FAILED ? NULL : memory;
}

/*
 * A page with our position, a page with the kernel's, and the data twice over, so that no record wraps.
 * libbpf's reader is not used, because it needs the bpf call, which our filter forbids.
 */
static bool map_ring(struct activity *activity, int fd)
{
    size_t page = (size_t)getpagesize();
    activity->consumed = map(fd, page, PROT_READ | PROT_WRITE, 0);
    activity->produced = map(fd, page + 2 * (size_t)WATCH_RING_BYTES, PROT_READ, page);
    if (!activity->consumed || !activity->produced)
        return false;
    activity->data = (const char *)activity->produced + page;
    activity->ring = fd;
    return true;
}

int activity_adopt(struct supervisor *supervisor, uint8_t part, int fd, struct error *err)
{
    struct activity *activity = &supervisor->activity;
    *list_add(supervisor->runtime.arena, &activity->held) = fd;
    if ((part == WATCH_LOSSES && !(activity->losses = map(fd, sizeof *activity->losses, PROT_READ, 0))) ||
        (part == WATCH_RING && !map_ring(activity, fd)))
        return error_errno(err, "map the kernel's reports");
    if (part >= WATCH_MARKS && part < WATCH_MARKS + MARK_GROUPS)
        activity->marks.groups[part - WATCH_MARKS] = fd;
    return 0;
}

int activity_lend_marks(const struct supervisor *supervisor, uint8_t group, struct error *err)
{
    int fd = group < MARK_GROUPS ? supervisor->activity.marks.groups[group] : -1;
    return fd > 0 ? fd : error_set(err, "it has no marks");
}

static void log_record(struct supervisor *supervisor, const void *record, size_t length)
{
    auto_arena struct arena arena = {0};
    enum watch_event event;
    struct json *fields = watch_fields(&arena, record, length, &event);
    if (!fields)
        return;
    uint64_t now = clock_milliseconds(), *spent_until = &supervisor->activity.spent_until[event];
    if (*spent_until >= now + SPARE_LINES * LINE_COST) {
        tally_add(&supervisor->tally, watch_event_names[event], fields, 1);
        return;
    }
    *spent_until = MAX(*spent_until, now) + LINE_COST;
    audit_match(&supervisor->audit, watch_event_names[event], fields, 1); /* while the paths are whole */
    watch_shorten_paths(&arena, fields);
    json_add(fields, "count", json_unsigned(&arena, 1));
    audit_write_unmatched(&supervisor->audit, watch_event_names[event], fields);
}

static uint64_t count_losses(const struct watch_losses *losses, enum watch_event event)
{
    /* In this order, or an event between the two reads would look like one that was skipped. */
    uint64_t counted = __atomic_load_n(&losses->counted[event], __ATOMIC_ACQUIRE);
    uint64_t reported = __atomic_load_n(&losses->reported[event], __ATOMIC_ACQUIRE);
    uint64_t skipped = counted > reported ? counted - reported : 0;
    return __atomic_load_n(&losses->counts[event], __ATOMIC_RELAXED) + skipped;
}

static void log_losses(struct supervisor *supervisor)
{
    struct activity *activity = &supervisor->activity;
    for (enum watch_event event = 0; event < WATCH_EVENTS; event++) {
        uint64_t lost = count_losses(activity->losses, event);
        if (lost <= activity->logged_losses[event])
            continue;
        auto_arena struct arena arena = {0};
        struct json *fields = json_new(&arena, JSON_OBJECT);
        json_add(fields, "rule", json_string(&arena, RULE_OVERFLOW));
        tally_add(&supervisor->tally, watch_event_names[event], fields,
                  lost - activity->logged_losses[event]);
        activity->logged_losses[event] = lost;
    }
}

static void read_ring(struct supervisor *supervisor, unsigned long most)
{
    struct activity *activity = &supervisor->activity;
    unsigned long at = *activity->consumed;
    unsigned long end = MIN(at + most, __atomic_load_n(activity->produced, __ATOMIC_ACQUIRE));
    while (at < end) {
        const char *header = activity->data + at % WATCH_RING_BYTES;
        uint32_t length = __atomic_load_n((const uint32_t *)header, __ATOMIC_ACQUIRE);
        if (length & BPF_RINGBUF_BUSY_BIT)
            break;
        log_record(supervisor, header + BPF_RINGBUF_HDR_SZ, length);
        at += roundup(BPF_RINGBUF_HDR_SZ + length, 8UL);
        __atomic_store_n(activity->consumed, at, __ATOMIC_RELEASE);
    }
    log_losses(supervisor);
}

/* Waking us costs more than logging an event. So we let some gather, unless an alert may have to act on one.
 */
static void read_some(struct supervisor *supervisor, int *ring)
{
    (void)ring;
    struct activity *activity = &supervisor->activity;
    const struct profile *profile = &supervisor->plan.profile;
    read_ring(supervisor, BYTES_AT_A_TIME);
    bool has_caught_up = *activity->consumed == __atomic_load_n(activity->produced, __ATOMIC_ACQUIRE);
    if (has_caught_up && !profile_has_alert(profile, ALERT_PAUSE))
        activity->rests_until = clock_milliseconds() + REST;
}

void activity_watch(struct supervisor *supervisor)
{
    struct activity *activity = &supervisor->activity;
    if (!activity->data)
        return;
    if (clock_milliseconds() < activity->rests_until)
        supervisor_wake_at(supervisor, activity->rests_until);
    else
        supervisor_watch(supervisor, &activity->ring, POLLIN, read_some);
}

void activity_finish(struct supervisor *supervisor)
{
    struct activity *activity = &supervisor->activity;
    if (activity->data)
        read_ring(supervisor, WATCH_RING_BYTES);
    list_each (fd, activity->held)
        fd_close(fd);
    activity->ring = -1;
    activity->marks = NO_MARKS;
}
