/*
 * The time limit. It must hold whichever of our processes is killed or stopped, so a container that has one
 * also gets a timer process. The timer kills the container when the time is up or the supervisor has gone,
 * and the supervisor kills it when the timer has gone. Where the runtime is root, the timer is also pid 1 of
 * a pid namespace around the container's, so that the kernel kills the container if both go at once.
 */
#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "libcontainer/process/pidfd.h"
#include "runtime/supervisor/supervisor.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/rule_names.h"

#define LONGEST_WARNING 30000

void timer_main(uint32_t workload_uid)
{
    struct error ignored; /* the supervisor reports that we have gone */
    if (helper_begin("agentrt-timer", &ignored) < 0)
        _exit(1);
    /* A service manager that asks both of us to end would otherwise leave nobody to keep the limit. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);

    struct arena arena = {0};
    struct control_message first, later;
    if (timer_confine(workload_uid, &ignored) < 0 ||
        control_receive(&arena, SUPERVISOR_CONTROL, -1, &first) < 0)
        _exit(1);
    for (uint64_t end = 0; clock_wait_until(end) != 0;) {
        int result = control_receive(&arena, SUPERVISOR_CONTROL, clock_wait_until(end), &later);
        if (result == 0 && later.length == sizeof end)
            memcpy(&end, later.body, sizeof end);
        else if (errno != EAGAIN)
            break;
    }
    supervisor_kill_container(first.fds[CONTROL_FD],
                              &(struct kill_switch){first.fds[CONTROL_CGROUP_KILL],
                                                    first.fds[CONTROL_CGROUP_MEMBERS],
                                                    first.fds[CONTROL_CGROUP_FREEZER]});
    _exit(0);
}

static uint64_t limit_of(const struct supervisor *supervisor)
{
    return supervisor->plan.profile.limits.timeout;
}

static void record(struct supervisor *supervisor, const char *event, uint64_t remaining)
{
    auto_arena struct arena arena = {0};
    struct json *fields = json_new(&arena, JSON_OBJECT);
    json_add(fields, "limit", json_unsigned(&arena, limit_of(supervisor)));
    if (remaining)
        json_add(fields, "remainingMs", json_unsigned(&arena, remaining));
    json_add(fields, "rule", json_string(&arena, RULE_TIMEOUT));
    audit_write(&supervisor->audit, event, fields);
    if (!remaining)
        supervisor_explain_kill(supervisor, event, fields);
}

/* If the timer has gone, these two sends fail, and notice_timer_end deals with that. */
void deadline_open(struct supervisor *supervisor)
{
    if (!limit_of(supervisor))
        return;
    struct kill_switch means = supervisor->kill_switch;
    supervisor->timer = SUPERVISOR_TIMER;
    ignore_result(
        control_send(supervisor->timer, &(struct control_message){CONTROL_DEADLINE,
                                                                  {[CONTROL_FD] = supervisor->init,
                                                                   [CONTROL_CGROUP_KILL] = means.kill,
                                                                   means.members,
                                                                   means.freezer},
                                                                  .length = 0}));
}

void deadline_start(struct supervisor *supervisor)
{
    if (supervisor->started)
        return;
    supervisor->started = clock_milliseconds();
    uint64_t end = supervisor->started + limit_of(supervisor) + DEADLINE_GRACE;
    if (supervisor->timer >= 0)
        ignore_result(
            control_send(supervisor->timer,
                         &(struct control_message){CONTROL_DEADLINE, .body = &end, .length = sizeof end}));
}

static void notice_timer_end(struct supervisor *supervisor, int *timer)
{
    fd_close(timer);
    supervisor_kill_container(supervisor->init, &supervisor->kill_switch);
    if (!supervisor->started ||
        clock_milliseconds() < supervisor->started + limit_of(supervisor) + DEADLINE_GRACE)
        record(supervisor, "supervisor.lost", 0);
    else if (!supervisor->has_expired) /* we got no CPU from before the limit until the timer had acted */
        record(supervisor, "deadline", 0);
}

void deadline_watch(struct supervisor *supervisor)
{
    supervisor_watch(supervisor, &supervisor->timer, POLLIN, notice_timer_end);
    if (supervisor->timer < 0 || !supervisor->started || supervisor->has_expired)
        return;

    uint64_t now = clock_milliseconds(), end = supervisor->started + limit_of(supervisor);
    uint64_t warning = end - MIN(limit_of(supervisor) / 10, LONGEST_WARNING);
    if (now >= warning && now < end && !supervisor->has_warned)
        record(supervisor, "deadline.near", end - now);
    supervisor->has_warned = now >= warning;
    if (now < end) {
        supervisor_wake_at(supervisor, supervisor->has_warned ? end : warning);
        return;
    }
    supervisor->has_expired = true;
    record(supervisor, "deadline", 0);
    ignore_result(process_signal(supervisor->init, SIGTERM)); /* it may have ended */
}

void deadline_finish(struct supervisor *supervisor)
{
    if (supervisor->timer >= 0 && shutdown(supervisor->timer, SHUT_WR) == 0)
        poll(&(struct pollfd){supervisor->timer, POLLIN, 0}, 1, CONTROL_PATIENCE / 2);
    fd_close(&supervisor->timer);
}
