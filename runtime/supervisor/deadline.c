/*
 * The time limit. The kernel has no way to end a pid 1 when some other process dies, so a container with
 * a limit gets a second process, the timer, and each of the two kills the container if the other goes.
 * The timer also deals the final blow, which a busy or stopped supervisor therefore cannot delay.
 */
#include <limits.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "libcontainer/process/pidfd.h"
#include "runtime/supervisor/supervisor.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"

#define GRACE 2000
#define LONGEST_WARNING 30000

static void kill_container(const struct supervisor *supervisor)
{
    ignore_result(process_signal(SUPERVISOR_INIT, SIGKILL)); /* it may have ended */
    kill_switch_pull(&supervisor->kill_switch);
}

static void record(const struct supervisor *supervisor, const char *event, uint64_t remaining)
{
    auto_arena struct arena arena = {0};
    struct json *fields = json_new(&arena, JSON_OBJECT);
    json_add(fields, "limit", json_unsigned(&arena, supervisor->time_limit));
    if (remaining)
        json_add(fields, "remainingMs", json_unsigned(&arena, remaining));
    json_add(fields, "rule", json_string(&arena, "timeout"));
    audit_write(&supervisor->audit, event, fields);
}

static void fail_closed(const struct supervisor *supervisor)
{
    kill_container(supervisor);
    record(supervisor, "supervisor.lost", 0);
}

/* All that it is ever told is the time at which to kill. */
static _Noreturn void be_timer(struct supervisor *supervisor, int line)
{
    struct error ignored;
    /* A service manager that asks both to end would otherwise leave nobody to keep the limit. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    close(SUPERVISOR_MAILBOX);
    close(SUPERVISOR_REPORT);
    prctl(PR_SET_NAME, "agentrt-timer");
    if (supervisor_confine(supervisor, &ignored) < 0)
        _exit(1);
    for (uint64_t now, end = UINT64_MAX; (now = clock_milliseconds()) < end;) {
        struct pollfd told = {line, POLLIN, 0};
        if (poll(&told, 1, (int)MIN(end - now, INT_MAX)) == 1 && read(line, &end, sizeof end) != sizeof end) {
            fail_closed(supervisor);
            _exit(1);
        }
    }
    kill_container(supervisor);
    _exit(0);
}

int deadline_prepare(struct supervisor *supervisor, struct error *err)
{
    const struct record *record = &supervisor->container.record;
    int ends[2];
    supervisor->kill_switch = (struct kill_switch){-1, -1, -1};
    if (!supervisor->time_limit)
        return 0;
    supervisor->kill_switch = kill_switch_open(&record->cgroup, record->owns_pid_namespace);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 || (supervisor->timer = fork()) < 0)
        return error_errno(err, "fork");
    close(ends[supervisor->timer != 0]);
    if (supervisor->timer == 0)
        be_timer(supervisor, ends[1]);
    supervisor->watched.items[WATCH_TIMER].fd = ends[0];
    return 0;
}

/* If it has gone, deadline_attend sees that. */
static void set_timer(const struct supervisor *supervisor, uint64_t end)
{
    if (supervisor->watched.items[WATCH_TIMER].fd >= 0)
        ignore_result(fd_write_all(supervisor->watched.items[WATCH_TIMER].fd, &end, sizeof end));
}

void deadline_start(struct supervisor *supervisor)
{
    supervisor->started = clock_milliseconds();
    set_timer(supervisor, supervisor->started + supervisor->time_limit + GRACE);
}

uint64_t deadline_attend(struct supervisor *supervisor)
{
    struct pollfd *timer = &supervisor->watched.items[WATCH_TIMER];
    uint64_t now = clock_milliseconds(), end = supervisor->started + supervisor->time_limit;
    bool is_running = supervisor->time_limit && supervisor->started;
    if (timer->revents) {
        fd_close(&timer->fd);
        (is_running && now >= end + GRACE ? kill_container : fail_closed)(supervisor);
    }
    if (!is_running || supervisor->has_expired)
        return 0;

    uint64_t warning = end - MIN(supervisor->time_limit / 10, LONGEST_WARNING);
    if (now >= warning && now < end && !supervisor->has_warned)
        record(supervisor, "deadline.near", end - now);
    supervisor->has_warned = now >= warning;
    if (now < end)
        return supervisor->has_warned ? end : warning;
    supervisor->has_expired = true;
    record(supervisor, "deadline", 0);
    ignore_result(process_signal(SUPERVISOR_INIT, SIGTERM));
    return 0;
}

void deadline_finish(struct supervisor *supervisor)
{
    if (!supervisor->timer)
        return;
    set_timer(supervisor, 0);
    process_reap(supervisor->timer);
}
