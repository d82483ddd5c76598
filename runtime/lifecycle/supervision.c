#include "runtime/lifecycle/supervision.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <sched.h>

#include "libcontainer/cgroup/gauges.h"
#include "runtime/audit/writer.h"
#include "runtime/isolation/tier.h"
#include "runtime/lifecycle/agent_folder.h"
#include "runtime/lifecycle/alerts.h"
#include "runtime/lifecycle/network.h"
#include "runtime/lifecycle/supervisor_client.h"
#include "specs/base/fd.h"
#include "specs/base/log.h"
#include "specs/rule_names.h"

/* Fails only where policy requires the log, or an alert kills. `warnings` may be NULL. */
static int record(const struct container *container, const struct saved_plan *saved, const char *event,
                  const struct json *fields, struct strings *warnings, struct error *err)
{
    auto_audit struct audit audit = NO_AUDIT;
    if (audit_open(container->runtime->arena, container->id, saved->identity, &saved->audit,
                   container->folder, &audit, err) < 0)
        return -1;
    if (warnings)
        audit_catch_up(&audit, container->runtime->root);
    if (audit.problem && warnings)
        strings_add(container->runtime->arena, warnings,
                    arena_format(container->runtime->arena,
                                 "this container is missing from the audit log: %s", audit.problem));
    audit.alerts.rules = saved->profile.alerts;
    bool is_logged = audit_write_everywhere(&audit, event, fields);
    if (container->folder < 0 && saved->audit.chain) /* no later line can join this one */
        audit_finish(&audit, container->runtime->root);
    if (alerts_carry_out_now(container, &audit, err) < 0)
        return -1;
    if (!is_logged && saved->audit.required)
        return error_set(err, "policy requires the audit log, which is full or not being read; "
                              "repair that, or unset audit.required");
    return 0;
}

int supervision_record(const struct container *container, const struct saved_plan *saved, const char *event,
                       const struct json *fields, struct error *err)
{
    return record(container, saved, event, fields, NULL, err);
}

void supervision_record_denial(const struct container *container, const struct saved_plan *saved,
                               const char *event, struct json *fields)
{
    if (!supervisor_take_denial(container, event, fields))
        ignore_result(record(container, saved, event, fields, NULL, UNREAD_ERROR));
}

void supervision_record_sudo(const struct container *container, const struct plan *plan)
{
    if (!plan->failing_sudo)
        return;
    struct json *fields = json_new(plan->arena, JSON_OBJECT);
    json_add(fields, "rule", json_string(plan->arena, RULE_NO_NEW_PRIVILEGES));
    json_add(fields, "program", json_string(plan->arena, plan->failing_sudo));
    supervision_record_denial(container, &plan->saved, "sudo.denied", fields);
}

int supervision_check(const struct container *container, const char *verb, const struct plan *plan,
                      struct error *err)
{
    struct arena *arena = plan->arena;
    /* Opened once: without a state folder, nothing else carries the sequence from one line to the next. */
    struct policy_audit settings = plan->saved.audit;
    settings.required = false; /* the verb fails either way */
    auto_audit struct audit audit = NO_AUDIT;
    if (!plan->refusals.count ||
        audit_open(arena, container->id, plan->saved.identity, &settings, container->folder, &audit, err) < 0)
        return plan_check(plan, err);
    audit.alerts.rules = plan->saved.profile.alerts;
    list_each (refusal, plan->refusals) {
        struct json *fields = json_new(arena, JSON_OBJECT);
        json_add(fields, "verb", json_string(arena, verb));
        json_add(fields, "profile", json_string(arena, plan->saved.profile_name));
        json_add(fields, "rule", json_string(arena, refusal->rule));
        json_add(fields, "path", json_string(arena, refusal->path));
        json_add(fields, "message", json_string(arena, refusal->message));
        /* A supervisor must know all of its container's denials. */
        struct text text = json_format(arena, fields, JSON_ONE_LINE);
        if (container->folder < 0 ||
            supervisor_ask(
                container,
                (struct control_message){CONTROL_REFUSAL, .body = text.bytes, .length = text.length},
                err) < 0)
            audit_write(&audit, "refuse", fields);
    }
    ignore_result(alerts_carry_out_now(container, &audit, UNREAD_ERROR));
    if (container->folder < 0)
        audit_finish(&audit, container->runtime->root);
    return plan_check(plan, err);
}

/* The arguments come last, because a line that is too long is cut from the end. */
static struct json *with_process(struct arena *arena, struct json *fields, const struct oci_process *process)
{
    json_add(fields, "uid", json_unsigned(arena, process->user.uid));
    json_add(fields, "args", shape_encode(arena, &strings_shape, &process->args));
    return fields;
}

int supervision_record_create(struct creation *creation, struct error *err)
{
    struct arena *arena = creation->runtime->arena;
    const struct saved_plan *saved = &creation->plan->saved;
    struct json *fields = json_new(arena, JSON_OBJECT);
    json_add(fields, "profile", json_string(arena, saved->profile_name));
    json_add(fields, "tier", json_string(arena, tier_of(&saved->profile)->name));
    json_add(fields, "root", json_string(arena, creation->runtime->root));
    json_add(fields, "bundle", json_string(arena, creation->bundle));
    if (saved->ids != IDS_NOT_MAPPED)
        json_add(fields, "ids", shape_encode(arena, ENUM_OF(CONTAINER_IDS), &saved->ids));
    if (saved_plan_has_ports(saved))
        json_add(fields, "ports", shape_encode(arena, &saved_ports_shape, &saved->ports));
    /* Before the arguments, which may take all the room that is left. */
    if (saved->also_allowed.count)
        json_add(fields, "allow", shape_encode(arena, &strings_shape, &saved->also_allowed));
    return record(&creation->container, saved, "create",
                  with_process(arena, fields, &creation->plan->config.process), &creation->warnings, err);
}

int supervision_record_update(const struct container *container, const struct saved_plan *saved,
                              const struct oci_resources *resources, struct error *err)
{
    struct arena *arena = container->runtime->arena;
    struct oci_resources limits = *resources;
    struct json *fields = json_new(arena, JSON_OBJECT);
    limits.devices = (struct oci_device_rules){0};
    json_add(fields, "resources", shape_encode(arena, &oci_resources_shape, &limits));
    return record(container, saved, "update", fields, NULL, err);
}

int supervision_start_timer(struct creation *creation, struct error *err)
{
    const struct profile *profile = &creation->plan->saved.profile;
    /* CRIU restores no pid namespace around the container's. */
    bool encloses = oci_namespace_is_new(&creation->plan->config, "pid") && !profile->checkpoint;
    if (profile->limits.timeout)
        creation->timer = timer_start(&creation->container, &creation->launch, encloses, err);
    return profile->limits.timeout && creation->timer < 0 ? -1 : 0;
}

int supervision_supervise(struct creation *creation, struct error *err)
{
    const struct launch *launch = &creation->launch;
    auto_close int timer = fd_take(&creation->timer);
    return supervisor_start(&creation->container,
                            (struct supervisor_start){JOB_SUPERVISE, launch->config, &creation->plan->saved,
                                                      launch->pidfd, launch->network_namespace, timer},
                            err);
}

int supervision_attach_network(struct creation *creation, struct error *err)
{
    const struct launch *launch = &creation->launch;
    struct plan refused = {.arena = launch->arena, .saved = creation->plan->saved};
    struct refusal refusal = {0};
    struct network_request request = {&creation->container,
                                      launch->config,
                                      &refused.saved,
                                      SAVED_PLAN_FILE,
                                      launch->network_namespace,
                                      launch->pidfd,
                                      !(launch->namespaces.new_flags & CLONE_NEWNET)};
    if (network_attach(request, &refusal, err) == 0)
        return 0;
    if (!refusal.rule)
        return -1;
    *list_add(launch->arena, &refused.refusals) = refusal;
    return supervision_check(&creation->container, "create", &refused, err);
}

static struct control_message listener_of(const struct launch *launch)
{
    return (struct control_message){CONTROL_LISTENER, .fds[CONTROL_FD] = launch->baseline_listener};
}

int supervision_watch(struct creation *creation, struct error *err)
{
    supervision_record_sudo(&creation->container, creation->plan);
    if (supervisor_give_secrets(&creation->container, &creation->plan->saved.profile.credentials, err) < 0)
        return -1;
    return supervisor_tell(&creation->container, listener_of(&creation->launch), err);
}

/* Without a supervisor calls are still denied, so the caller stops only for a limit or an alert that it
 * keeps, `watch`, or a required log. */
static int tell(const struct container *container, const struct saved_plan *saved,
                struct control_message message, struct error *err)
{
    if (supervisor_tell(container, message, err) == 0 ||
        (!saved_plan_may_kill(saved) && !profile_watches(&saved->profile) && !saved->audit.required))
        return 0;
    return error_set(err, "%s, and policy needs it; delete the container and make a new one",
                     arena_string(container->runtime->arena, err->message));
}

static struct json *describe_start(const struct container *container, const struct saved_plan *saved)
{
    struct arena *arena = container->runtime->arena;
    struct json *fields = json_new(arena, JSON_OBJECT);
    json_add(fields, "tier", json_string(arena, tier_of(&saved->profile)->name));
    if (container->record.create_microseconds) /* an earlier release did not measure it */
        json_add(fields, "createUs", json_unsigned(arena, container->record.create_microseconds));
    return fields;
}

int supervision_before_start(const struct container *container, struct error *err)
{
    struct saved_plan saved;
    if (saved_plan_load(container, &saved, err) < 0 ||
        agent_folder_show_deadline(container, &saved, err) < 0 ||
        record(container, &saved, "start", describe_start(container, &saved), NULL, err) < 0)
        return -1;
    /* The timer learns of the start from the supervisor, so the command must not run before that has
     * answered. */
    struct control_message start = {CONTROL_START, .wants_answer = saved.profile.limits.timeout != 0};
    return tell(container, &saved, start, err);
}

static bool is_counted_as_repeat(const struct container *container, const struct json *fields)
{
    struct text text = json_format(container->runtime->arena, fields, JSON_ONE_LINE);
    struct control_message message = {CONTROL_REPEAT, .body = text.bytes, .length = text.length};
    return supervisor_ask(container, message, UNREAD_ERROR) == 0;
}

static bool has_alert_on_exec(const struct profile *profile)
{
    list_each (alert, profile->alerts)
        if (fnmatch(alert->on, "exec", 0) == 0)
            return true;
    return false;
}

int supervision_watch_exec(const struct container *container, const struct launch *launch, struct error *err)
{
    struct saved_plan saved;
    if (saved_plan_load(container, &saved, err) < 0 || tell(container, &saved, listener_of(launch), err) < 0)
        return -1;
    struct json *fields = with_process(launch->arena, json_new(launch->arena, JSON_OBJECT), launch->workload);
    /* The kubelet's probes have no terminal. A log that is required, or an alert, must see each before it
     * runs. */
    bool may_be_probe = saved.identity.pod && !launch->workload->terminal && !saved.audit.required &&
                        !has_alert_on_exec(&saved.profile);
    if (may_be_probe && is_counted_as_repeat(container, fields))
        return 0;
    return record(container, &saved, "exec", fields, NULL, err);
}

/* Nothing about the log may stop a delete. */
static bool open_for_delete(const struct container *container, struct saved_plan *saved, struct audit *audit)
{
    if (saved_plan_load(container, saved, UNREAD_ERROR) < 0)
        return false;
    saved->audit.required = false;
    return audit_open(container->runtime->arena, container->id, saved->identity, &saved->audit,
                      container->folder, audit, UNREAD_ERROR) == 0;
}

void supervision_after_end(const struct container *container)
{
    struct arena *arena = container->runtime->arena;
    struct saved_plan saved;
    auto_audit struct audit audit = NO_AUDIT;
    bool had_supervisor = supervisor_await_end(container);
    if (!audit_awaits_exit(container->folder) || !open_for_delete(container, &saved, &audit))
        return;
    audit.alerts.rules = saved.profile.alerts;
    if (audit_claim_exit(&audit)) {
        struct gauges gauges = gauges_open(&container->record.cgroup);
        struct json *lost = json_new(arena, JSON_OBJECT);
        if (saved.profile.limits.timeout)
            json_add(lost, "rule", json_string(arena, RULE_TIMEOUT));
        if (had_supervisor)
            audit_write(&audit, "supervisor.lost", lost);
        audit_write(&audit, "exit", gauges_describe(arena, &gauges));
        gauges_close(&gauges);
    }
    audit_report_losses(&audit);
    ignore_result(alerts_carry_out_now(container, &audit, UNREAD_ERROR));
}

void supervision_finish_log(const struct container *container)
{
    struct saved_plan saved;
    auto_audit struct audit audit = NO_AUDIT;
    if (!audit_awaits_finish(container->folder) || !open_for_delete(container, &saved, &audit))
        return;
    /* A create that failed has run nothing, and has an error of its own to give. */
    bool has_run = container->record.pid;
    uint64_t missing = has_run || saved.audit.chain ? audit_finish(&audit, container->runtime->root) : 0;
    if (missing && has_run)
        log_warning("%" PRIu64
                    " events of container %s are missing from %s, which is full or cannot be written",
                    missing, container->id, audit.path);
}
