#include "runtime/supervisor/supervisor.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <signal.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcontainer/net/visit.h"
#include "libcontainer/process/pidfd.h"
#include "runtime/audit/events.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/number.h"
#include "specs/base/step.h"

/* The kubelet keeps only 4 KiB of a termination message. */
#define DENIALS_FOR_KUBELET 10

struct watch {
    int *fd;
    supervisor_handler *handler;
};

STEP_TYPE(supervisor_step, supervisor);

static int read_plan(struct supervisor *supervisor, struct error *err)
{
    struct container *container = &supervisor->container;
    if (helper_begin(SUPERVISOR_PROGRAM, err) < 0 ||
        container_open(&supervisor->runtime, container->id, CONTAINER_READ, container, err) < 0)
        return -1;
    return saved_plan_load(container, &supervisor->plan, err);
}

static int open_container(struct supervisor *supervisor, struct error *err)
{
    struct container *container = &supervisor->container;
    if (audit_open(supervisor->runtime.arena, container->id, supervisor->plan.identity,
                   &supervisor->plan.audit, container->folder, &supervisor->audit, err) < 0)
        return -1;
    supervisor->audit.remembered = &supervisor->denials;
    supervisor->tally.audit = &supervisor->audit;
    if (!supervisor->serves_network_only && gvisor_denials_open(supervisor, err) < 0)
        return -1;
    container_close(container);
    if (saved_plan_may_kill(&supervisor->plan))
        supervisor->kill_switch =
            kill_switch_open(&container->record.cgroup, container->record.owns_pid_namespace);
    alerts_open(supervisor);
    if (!supervisor->serves_network_only) {
        if (supervisor->plan.termination_log)
            supervisor->termination_log = fd_open(AT_FDCWD, supervisor->plan.termination_log,
                                                  O_WRONLY | O_APPEND | O_NONBLOCK, RESOLVE_NO_SYMLINKS);
        limits_open(supervisor);
        deadline_open(supervisor);
        if (disk_open(supervisor, err) < 0)
            return -1;
    }
    return getrandom(&supervisor->ca_seed, sizeof supervisor->ca_seed, 0) < 0 ? error_errno(err, "getrandom")
                                                                              : 0;
}

/* We dial from inside, so that the engine's network policy applies. A sandbox's namespace has no way out. */
static int enter_network(struct supervisor *supervisor, struct error *err)
{
    auto_close int namespace = SUPERVISOR_NAMESPACE;
    return supervisor->plan.has_no_engine ? 0 : net_enter(namespace, err);
}

static const struct supervisor_step start_steps[] = {
    {"read the plan", read_plan},
    {"open the log and the cgroup", open_container},
    {"enter the network namespace", enter_network},
    /* Before we answer the runtime, and so before the workload runs. */
    {"confine itself", supervisor_confine},
};

void supervisor_watch(struct supervisor *supervisor, int *fd, short events, supervisor_handler *handler)
{
    if (*fd < 0)
        return;
    *list_add(supervisor->runtime.arena, &supervisor->polled) = (struct pollfd){*fd, events, 0};
    *list_add(supervisor->runtime.arena, &supervisor->watches) = (struct watch){fd, handler};
}

void supervisor_wake_at(struct supervisor *supervisor, uint64_t time)
{
    if (time && (!supervisor->wake || time < supervisor->wake))
        supervisor->wake = time;
}

void supervisor_kill_container(int init, const struct kill_switch *kill_switch)
{
    ignore_result(process_signal(init, SIGKILL)); /* it may have ended */
    kill_switch_pull(kill_switch);
}

static void tell_kubelet(const struct supervisor *supervisor, const char *words)
{
    auto_arena struct arena arena = {0};
    /* They may hold the workload's text, and kubectl shows this on a terminal. */
    const char *line = arena_format(&arena, "agentrt: %s\n", text_printable(&arena, words));
    if (supervisor->termination_log >= 0)
        ignore_result(fd_write_all(supervisor->termination_log, line, strlen(line))); /* only a copy */
}

void supervisor_explain_kill(struct supervisor *supervisor, const char *event, const struct json *fields)
{
    auto_arena struct arena arena = {0};
    struct json line = {.type = JSON_OBJECT};
    json_add(&line, "event", json_string(&arena, event))->next = fields->first;
    tell_kubelet(supervisor, event_describe(&arena, &line));
}

/*
 * Nobody can read denials.jsonl in a pod that has ended, such as a Job's, so the last denials become the
 * termination message. One that is there already stays as it is, since a program may be going to parse it.
 */
static void leave_denials_for_kubelet(const struct supervisor *supervisor)
{
    struct stat status;
    if (supervisor->termination_log < 0 || supervisor->audit.fds[AUDIT_RECENT] < 0 ||
        fstat(supervisor->termination_log, &status) < 0 || status.st_size)
        return;
    auto_arena struct arena arena = {0};
    const struct json *all = json_member(denials_describe(&arena, &supervisor->denials), "denials");
    size_t left = supervisor->denials.kinds.count;
    if (left > DENIALS_FOR_KUBELET)
        tell_kubelet(supervisor, "earlier denials are in the audit log");
    for (const struct json *denial = all->first; denial; denial = denial->next, left--)
        if (left <= DENIALS_FOR_KUBELET)
            tell_kubelet(supervisor, json_member_string(denial, "explanation"));
}

static void record_exit(struct supervisor *supervisor)
{
    struct arena *arena = supervisor->runtime.arena;
    gvisor_denials_read(supervisor, &supervisor->gvisor_denials);
    limits_count(supervisor);
    disk_finish(supervisor);
    activity_finish(supervisor);
    struct json *fields = gauges_describe(arena, &supervisor->gauges);
    if (supervisor->started)
        json_add(fields, "wallMs", json_unsigned(arena, clock_milliseconds() - supervisor->started));
    audit_match(&supervisor->audit, "exit", fields, 1);
    alerts_carry_out(supervisor);
    tally_flush(&supervisor->tally);
    repeats_flush(&supervisor->repeats, &supervisor->audit);
    leave_denials_for_kubelet(supervisor);
    if (audit_claim_exit(&supervisor->audit))
        audit_write_unmatched(&supervisor->audit, "exit", fields);
    audit_report_losses(&supervisor->audit);
}

void supervisor_finish(struct supervisor *supervisor)
{
    if (!supervisor->has_ended) {
        network_finish(supervisor);
        alerts_carry_out(supervisor);
        if (supervisor->serves_network_only)
            tally_flush(&supervisor->tally);
        else
            record_exit(supervisor);
        ignore_result(denials_write(&supervisor->denials, supervisor->final_denials)); /* if anyone asked */
        deadline_finish(supervisor);
        audit_close(&supervisor->audit);
        fd_close(&supervisor->init);
        supervisor->has_ended = true;
    }
    if (supervisor->member_count)
        return;
    /* Before the control socket closes: a runtime which finds that closed opens these ports for our
     * successor. */
    control_close(&supervisor->order);
    _exit(0); /* exit handlers would meet the filter */
}

static void notice_end(struct supervisor *supervisor, int *init)
{
    (void)init;
    requests_serve(supervisor, &supervisor->control); /* what the runtime said while init still ran */
    supervisor_finish(supervisor);
}

/* With nothing to count down to, it sleeps until the kernel has something for it. */
static void take_turn(struct supervisor *supervisor)
{
    supervisor->polled.count = supervisor->watches.count = supervisor->wake = 0;
    proxy_watch(supervisor);
    network_watch(supervisor);
    questions_watch(supervisor);
    if (!supervisor->has_ended) {
        syscalls_watch(supervisor);
        supervisor_watch(supervisor, &supervisor->gvisor_denials, POLLIN, gvisor_denials_read);
        limits_watch(supervisor);
        disk_watch(supervisor);
        activity_watch(supervisor);
        deadline_watch(supervisor);
        users_watch_for_end(supervisor);
        alerts_carry_out(supervisor);
        supervisor_wake_at(supervisor, tally_tick(&supervisor->tally));
        supervisor_wake_at(supervisor, repeats_tick(&supervisor->repeats, &supervisor->audit));
        if (supervisor->audit.alerts.raised.count) /* by a loss that those two have reported */
            supervisor_wake_at(supervisor, clock_milliseconds());
    }
    /* Handlers run in this order. These two are last, as they may move or close what the others refer to. */
    supervisor_watch(supervisor, &supervisor->control, POLLIN, requests_serve);
    supervisor_watch(supervisor, &supervisor->init, POLLIN, notice_end);

    if (poll(supervisor->polled.items, supervisor->polled.count, clock_wait_until(supervisor->wake)) <= 0)
        return;
    list_each (watch, supervisor->watches)
        if (supervisor->polled.items[list_index(supervisor->watches, watch)].revents && *watch->fd >= 0)
            watch->handler(supervisor, watch->fd);
}

int supervisor_main(int argc, char **argv)
{
    static struct arena arena; /* ends with the process */
    static struct supervisor supervisor;
    uint64_t uid;
    if (argc != 5 || !number_parse(argv[3], UINT32_MAX, &uid)) {
        fputs(SUPERVISOR_PROGRAM ": agentrt starts this program itself\n", stderr);
        return 2;
    }
    if (text_is(argv[4], JOB_KEEP_TIME))
        timer_main((uint32_t)uid);

    supervisor.runtime = (struct runtime){.arena = &arena, .root = argv[1]};
    supervisor.container.id = argv[2];
    supervisor.workload_uid = (uint32_t)uid;
    supervisor.misses_denials = supervisor.serves_network_only = text_is(argv[4], JOB_SERVE_NETWORK);
    supervisor.init = SUPERVISOR_INIT;
    supervisor.control = SUPERVISOR_CONTROL;
    supervisor.final_denials = supervisor.caller_name = supervisor.timer = supervisor.followed = -1;
    supervisor.termination_log = supervisor.proxy_orders = supervisor.proxy_requests =
        supervisor.proxy_memory = -1;
    supervisor.gvisor_denials = -1;
    array_each (fd, supervisor.order.fds)
        *fd = -1;
    array_each (member, supervisor.members)
        member->line = -1;

    struct error err;
    if (steps_run(start_steps, &supervisor, &err) < 0) {
        error_prepend(&err, "the supervisor did not start");
        requests_turn_away(&err);
        _exit(1);
    }
    for (;;)
        take_turn(&supervisor);
}
