#include "runtime/supervisor/supervisor.h"

#include <limits.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "runtime/plan/plan.h"
#include "runtime/supervisor/helper_process.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/number.h"
#include "specs/base/step.h"

STEP_TYPE(supervisor_step, supervisor);

static int leave_caller(struct supervisor *supervisor, struct error *err)
{
    (void)supervisor;
    return helper_leave_caller(err);
}

static int read_terms(struct supervisor *supervisor, struct error *err)
{
    struct container *container = &supervisor->container;
    struct saved_plan saved = {0};
    if (container_open(&supervisor->runtime, container->id, CONTAINER_READ, container, err) < 0 ||
        container_fetch(container, SAVED_PLAN_FILE, &saved_plan_shape, &saved, err) < 0)
        return -1;
    supervisor->time_limit = saved.profile.limits.timeout;
    supervisor->tally.audit = &supervisor->audit;
    return audit_open(supervisor->runtime.arena, container->id, &saved.audit, container->folder,
                      &supervisor->audit, err);
}

static int open_watched(struct supervisor *supervisor, struct error *err)
{
    while (supervisor->watched.count < WATCH_LISTENERS)
        *list_add(supervisor->runtime.arena, &supervisor->watched) = (struct pollfd){-1, POLLIN, 0};
    supervisor->watched.items[WATCH_INIT].fd = SUPERVISOR_INIT;
    supervisor->watched.items[WATCH_MAILBOX].fd = SUPERVISOR_MAILBOX;
    limits_watch(supervisor);
    container_close(&supervisor->container);
    supervisor->proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return supervisor->proc < 0 ? error_errno(err, "open /proc") : 0;
}

static const struct supervisor_step start_steps[] = {
    {"leave the caller", leave_caller},
    {"read the policy", read_terms},
    {"watch the container", open_watched},
    {"start the timer", deadline_prepare},
    /* Before the runtime hears that we are ready, and so before the workload has run. */
    {"confine itself", supervisor_confine},
};

static void read_mail(struct supervisor *supervisor)
{
    struct message message;
    auto_close int fd = -1;
    if (channel_receive(SUPERVISOR_MAILBOX, &message, &fd) < 0)
        return;
    if (message.type == MESSAGE_LISTENER && fd >= 0)
        denials_adopt(supervisor, fd_take(&fd));
    if (message.type == MESSAGE_NETWORK && fd >= 0 && (unsigned)message.value < NETWORK_SOURCES)
        network_adopt(supervisor, (enum network_source)message.value, fd_take(&fd));
    if (message.type == MESSAGE_PROCEED && !supervisor->started)
        deadline_start(supervisor);
}

/* Shortens a wait, where -1 is for ever, to end by a time, where 0 is never. */
static int wait_until(int milliseconds, uint64_t time)
{
    uint64_t now = clock_milliseconds(), left = time > now ? MIN(time - now, INT_MAX) : 0;
    return time && (milliseconds < 0 || left < (uint64_t)milliseconds) ? (int)left : milliseconds;
}

/* With nothing to count down to, it sleeps until the kernel has something for it. */
static void attend(struct supervisor *supervisor)
{
    for (int wait = -1; !supervisor->watched.items[WATCH_INIT].revents;) {
        if (poll(supervisor->watched.items, supervisor->watched.count, wait) < 0)
            continue;
        if (supervisor->watched.items[WATCH_MAILBOX].revents)
            read_mail(supervisor);
        denials_attend(supervisor);
        network_attend(supervisor);
        uint64_t next_look = limits_attend(supervisor), next_deadline = deadline_attend(supervisor);
        wait = wait_until(wait_until(tally_tick(&supervisor->tally), next_look), next_deadline);
    }
}

static void record_exit(struct supervisor *supervisor)
{
    struct arena *arena = supervisor->runtime.arena;
    limits_count(supervisor);
    network_finish(supervisor);
    tally_flush(&supervisor->tally);
    struct json *fields = supervisor_usage(arena, &supervisor->gauges);
    if (supervisor->started)
        json_add(fields, "wallMs", json_unsigned(arena, clock_milliseconds() - supervisor->started));
    if (audit_claim_exit(&supervisor->audit))
        audit_write(&supervisor->audit, "exit", fields);
    audit_report_losses(&supervisor->audit);
}

int supervisor_main(int argc, char **argv)
{
    static struct arena arena; /* ends with the process */
    uint64_t uid;
    if (argc != 4 || !number_parse(argv[3], UINT32_MAX, &uid)) {
        fputs(SUPERVISOR_PROGRAM ": agentrt starts this program itself\n", stderr);
        return 2;
    }
    log_configure(NULL, false);
    struct supervisor supervisor = {.runtime = {.arena = &arena, .root = argv[1]},
                                    .container.id = argv[2],
                                    .workload_uid = (uint32_t)uid,
                                    .resolv_conf = -1,
                                    .caller_name = -1};
    struct message report = {0};
    report.type = steps_run(start_steps, &supervisor, &report.text) < 0 ? MESSAGE_FAILED : MESSAGE_READY;
    ignore_result(channel_send(SUPERVISOR_REPORT, &report, -1)); /* if the runtime has gone, so will init */
    close(SUPERVISOR_REPORT);
    if (report.type == MESSAGE_FAILED)
        return 1;

    attend(&supervisor);
    record_exit(&supervisor);
    deadline_finish(&supervisor);
    _exit(0); /* exit handlers would meet the filter */
}
