#include "runtime/lifecycle/supervision.h"

#include "runtime/audit/writer.h"
#include "runtime/lifecycle/agent_folder.h"
#include "runtime/state/helper_path.h"
#include "runtime/supervisor/link.h"
#include "specs/base/fd.h"

/* Fails only where policy requires the log. `warnings` may be NULL. */
static int record(const struct container *container, const struct saved_plan *saved, const char *event,
                  const struct json *fields, struct strings *warnings, struct error *err)
{
    auto_audit struct audit audit = NO_AUDIT;
    if (audit_open(container->runtime->arena, container->id, &saved->audit, container->folder, &audit, err) <
        0)
        return -1;
    if (audit.problem && warnings)
        strings_add(container->runtime->arena, warnings,
                    arena_format(container->runtime->arena,
                                 "this container is missing from the audit log: %s", audit.problem));
    if (!audit_write_everywhere(&audit, event, fields) && saved->audit.required)
        return error_set(err, "policy requires the audit log, which is full or not being read; "
                              "repair that, or unset audit.required");
    return 0;
}

int supervision_record(const struct container *container, const struct saved_plan *saved, const char *event,
                       const struct json *fields, struct error *err)
{
    return record(container, saved, event, fields, NULL, err);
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
        audit_open(arena, container->id, &settings, container->folder, &audit, err) < 0)
        return plan_check(plan, err);
    list_each (refusal, plan->refusals) {
        struct json *fields = json_new(arena, JSON_OBJECT);
        json_add(fields, "verb", json_string(arena, verb));
        json_add(fields, "profile", json_string(arena, plan->saved.profile_name));
        json_add(fields, "rule", json_string(arena, refusal->rule));
        json_add(fields, "path", json_string(arena, refusal->path));
        json_add(fields, "message", json_string(arena, refusal->message));
        audit_write(&audit, "refuse", fields);
    }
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
    json_add(fields, "root", json_string(arena, creation->runtime->root));
    json_add(fields, "bundle", json_string(arena, creation->bundle));
    /* Before the arguments, which may take all the room that is left. */
    if (saved->also_allowed.count)
        json_add(fields, "allow", shape_encode(arena, &strings_shape, &saved->also_allowed));
    return record(&creation->container, saved, "create",
                  with_process(arena, fields, &creation->plan->config.process), &creation->warnings, err);
}

uint32_t supervision_workload_uid(const struct oci_config *config)
{
    uint32_t uid; /* if it has none, init is about to fail on that */
    return oci_id_to_host(&config->linux.uid_mappings, config->process.user.uid, &uid)
               ? uid
               : config->process.user.uid;
}

int supervision_supervise(struct creation *creation, struct error *err)
{
    const char *program = helper_find(creation->runtime->arena, SUPERVISOR_PROGRAM, err);
    if (!program)
        return -1;
    return supervisor_spawn(program, &creation->container, creation->launch.pidfd,
                            supervision_workload_uid(&creation->plan->config), &creation->supervisor_report,
                            err);
}

int supervision_watch(struct creation *creation, struct error *err)
{
    auto_close int report = creation->supervisor_report;
    if (supervisor_await_ready(report, err) < 0)
        return -1;
    return supervisor_tell(&creation->container, MESSAGE_LISTENER, creation->launch.baseline_listener, err);
}

/* Without a supervisor calls are still denied, so only a time limit or a required log stops the caller. */
static int tell(const struct container *container, const struct saved_plan *saved, enum message_type type,
                int fd, struct error *err)
{
    if (supervisor_tell(container, type, fd, err) == 0 ||
        (!saved->profile.limits.timeout && !saved->audit.required))
        return 0;
    return error_set(err, "%s, and policy needs it; delete the container and make a new one",
                     arena_string(container->runtime->arena, err->message));
}

int supervision_before_start(const struct container *container, struct error *err)
{
    struct saved_plan saved;
    if (saved_plan_load(container, &saved, err) < 0 ||
        agent_folder_show_deadline(container, &saved, err) < 0 ||
        record(container, &saved, "start", NULL, NULL, err) < 0)
        return -1;
    return tell(container, &saved, MESSAGE_PROCEED, -1, err);
}

int supervision_watch_exec(const struct container *container, const struct launch *launch, struct error *err)
{
    struct saved_plan saved;
    if (saved_plan_load(container, &saved, err) < 0 ||
        tell(container, &saved, MESSAGE_LISTENER, launch->baseline_listener, err) < 0)
        return -1;
    struct json *fields = with_process(launch->arena, json_new(launch->arena, JSON_OBJECT), launch->workload);
    return record(container, &saved, "exec", fields, NULL, err);
}

void supervision_after_end(const struct container *container)
{
    struct arena *arena = container->runtime->arena;
    struct saved_plan saved;
    struct error ignored; /* nothing here may stop a delete */
    bool had_supervisor = supervisor_await_end(container);
    if (!audit_awaits_exit(container->folder) || saved_plan_load(container, &saved, &ignored) < 0)
        return;
    saved.audit.required = false;
    auto_audit struct audit audit = NO_AUDIT;
    if (audit_open(arena, container->id, &saved.audit, container->folder, &audit, &ignored) < 0)
        return;
    if (audit_claim_exit(&audit)) {
        struct gauges gauges = gauges_open(&container->record.cgroup);
        if (had_supervisor)
            audit_write(&audit, "supervisor.lost", NULL);
        audit_write(&audit, "exit", supervisor_usage(arena, &gauges));
        gauges_close(&gauges);
    }
    audit_report_losses(&audit);
}
