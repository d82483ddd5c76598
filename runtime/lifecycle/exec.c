#include "runtime/lifecycle/follow.h"
#include "runtime/lifecycle/hidden_files.h"
#include "runtime/lifecycle/lifecycle.h"
#include "runtime/lifecycle/supervision.h"
#include "runtime/plan/survey.h"
#include "specs/base/fd.h"
#include "specs/base/log.h"
#include "specs/base/step.h"

STEP_TYPE(exec_step, execution);

static int make_plan(struct execution *execution, struct error *err)
{
    const struct container *container = execution->container;
    struct launch *launch = &execution->launch;
    enum container_status status = container_status(container);
    if (status == STATUS_PAUSED && !execution->ignore_paused)
        return error_set(
            err,
            "cannot exec in a paused container; run \"agentrt resume\" if an alert paused it, or use --ignore-paused");
    launch->state = container_state(container, status);
    launch->extras.output = execution->output;
    launch->ends_with_runtime = execution->ends_with_runtime;
    launch->init_pid = container->record.pid;
    launch->init_pidfd = container_open_init(container);
    if (launch->init_pidfd < 0)
        return error_set(err, "cannot exec in a stopped container: container not running");

    if (oci_process_validate(launch->process, err) < 0 ||
        handover_prepare(&execution->handover, launch, err) < 0)
        return -1;

    const struct runtime *runtime = container->runtime;
    struct saved_plan saved;
    struct facts facts = survey_caller(runtime, (struct plan_request){container->id, launch->inherited_fds,
                                                                      .checkpoint = execution->checkpoint});
    facts.is_started = status != STATUS_CREATED;
    if (!runtime->is_bare && saved_plan_load(container, &saved, err) < 0)
        return -1;
    execution->plan = plan_exec(runtime->arena, &facts, runtime->is_bare ? NULL : &saved, execution->config,
                                execution->process);
    return supervision_check(container, "exec", execution->plan, err);
}

static void warn_of_lost_capabilities(const struct execution *execution)
{
    const struct oci_process *process = &execution->plan->config.process;
    list_each (name, execution->added_capabilities) {
        if (capability_number(*name) < 0)
            continue; /* the launch has warned of that */
        if (!capability_is_among(*name, &process->capabilities->bounding))
            log_warning("--cap: leaving out %s, which the profile %s does not give", *name,
                        execution->plan->saved.profile_name);
        else if (process->user.uid != 0 && !capability_is_among(*name, &process->capabilities->ambient))
            log_warning(
                "--cap: uid %u loses %s when the program starts; run as root, or make it inheritable in the config",
                process->user.uid, *name);
    }
}

static int prepare(struct execution *execution, struct error *err)
{
    struct launch *launch = &execution->launch;
    if (launch_follow_plan(launch, execution->plan, execution->container, NULL, err) < 0)
        return -1;
    return cgroup_open_entrance(launch->arena, &execution->container->record.cgroup, &execution->subgroups,
                                launch->init_pid, &launch->entrance, err);
}

static int spawn(struct execution *execution, struct error *err)
{
    struct launch *launch = &execution->launch;
    if (launch_spawn(launch, err) < 0 || rdt_add(&execution->container->record.rdt, launch->pid, err) < 0)
        return -1;
    return launch_release(launch, err);
}

static int await_ready(struct execution *execution, struct error *err)
{
    return launch_await(&execution->launch, MESSAGE_READY, err);
}

static int watch(struct execution *execution, struct error *err)
{
    const struct container *container = execution->container;
    if (container->runtime->is_bare)
        return 0;
    if (supervision_watch_exec(container, &execution->launch, err) < 0)
        return -1;
    /* Before the program runs, so that it can read why it fails. */
    hidden_files_report(container);
    supervision_record_sudo(container, execution->plan);
    return 0;
}

static int hand_over(struct execution *execution, struct error *err)
{
    struct launch *launch = &execution->launch;
    if (handover_finish(&execution->handover, launch, err) < 0)
        return -1;
    warn_of_lost_capabilities(execution);
    return launch_proceed(launch, err) < 0 ? -1 : launch_await(launch, MESSAGE_NONE, err);
}

/* An exec takes no lock: once init has ended, the kernel lets nothing into its namespaces or cgroup. */
static const struct exec_step exec_steps[] = {
    {"plan process", prepare}, {"start process", spawn}, {"confine process", await_ready},
    {"watch process", watch},  {"hand over", hand_over},
};

int lifecycle_exec(struct execution *execution, struct error *err)
{
    struct launch *launch = &execution->launch;
    *launch = launch_new(execution->container->runtime->arena, &execution->config, &execution->process);
    int result = make_plan(execution, err) < 0 ? -1 : steps_run(exec_steps, execution, err);
    launch_close(launch);
    if (result < 0) {
        launch_abort(launch);
        handover_undo(&execution->handover);
    }
    return result;
}
