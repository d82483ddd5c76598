#include "runtime/sandbox/sandbox.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/random.h>
#include <unistd.h>

#include "libcontainer/cgroup/gauges.h"
#include "runtime/audit/reader.h"
#include "runtime/lifecycle/create.h"
#include "runtime/lifecycle/foreground.h"
#include "runtime/lifecycle/lifecycle.h"
#include "runtime/sandbox/config.h"
#include "runtime/sandbox/host_root.h"
#include "runtime/sandbox/keeper.h"
#include "runtime/workspace/review.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/step.h"

#define MAX_SECRET_BYTES (64 * 1024)
#define SHELL_SIGNAL_BASE 128

struct sandbox {
    struct creation creation;
    struct oci_config config;
    const struct sandbox_request *request;
    struct sandbox_outcome *outcome;
    struct review review;
    const char *temporary_folder;
    int signals;
    struct stat earlier_log;
};

STEP_TYPE(sandbox_step, sandbox);

static int describe(struct sandbox *sandbox, struct error *err)
{
    const struct sandbox_request *request = sandbox->request;
    struct creation *creation = &sandbox->creation;
    struct arena *arena = creation->runtime->arena;
    uint64_t tag;
    if (getrandom(&tag, sizeof tag, 0) != sizeof tag)
        return error_errno(err, "getrandom");
    creation->request = (struct plan_request){.id = arena_format(arena, "sandbox-%012" PRIx64, tag >> 16),
                                              .has_no_engine = true,
                                              .also_allowed = request->allow,
                                              .has_image = request->rootfs != NULL,
                                              .review = request->review};
    if (sandbox_config(creation->runtime, request, &sandbox->config, err) < 0 ||
        (!request->rootfs && host_root_make(arena, &sandbox->config, &sandbox->temporary_folder, err) < 0))
        return -1;
    creation->given_config = &sandbox->config;
    creation->bundle = sandbox->config.root.path;
    if (!sandbox_filters_output(request))
        return 0;
    creation->output = sandbox->outcome->output.inlets;
    return capture_open(arena, &sandbox->outcome->output, err);
}

static int create(struct sandbox *sandbox, struct error *err)
{
    const struct sandbox_request *request = sandbox->request;
    struct creation *creation = &sandbox->creation;
    struct arena *arena = creation->runtime->arena;
    if (describe(sandbox, err) < 0 || lifecycle_plan(creation, err) < 0)
        return -1;

    const struct saved_plan *saved = &creation->plan->saved;
    list_each (note, creation->plan->advice)
        strings_add(arena, &creation->warnings, *note);
    /* Our denials will be after this point of the log. If this fails, the whole log is searched. */
    ignore_result(stat(saved->audit.path, &sandbox->earlier_log));
    if (request->review && review_begin(arena, request->review, request->workspace,
                                        &saved->profile.mounts.protect, &sandbox->review, err) < 0)
        return error_context(err, "--review");
    return lifecycle_create(creation, err);
}

/* Read the secrets only once init exists. It starts as a copy of this process's memory, and must not hold
 * them. */
static int load_secrets(struct sandbox *sandbox, struct error *err)
{
    struct arena *arena = sandbox->creation.runtime->arena;
    if (!sandbox->request->redact)
        return 0;
    struct redactor *redactor = arena_new(arena, struct redactor);
    list_each (credential, sandbox->creation.plan->saved.profile.credentials) {
        struct text secret;
        if (file_read(arena, AT_FDCWD, credential->file, MAX_SECRET_BYTES, &secret, err) < 0)
            return -1;
        redactor_add_secret(arena, redactor, secret.bytes);
    }
    array_each (stream, sandbox->outcome->output.streams)
        *(stream->redactor = arena_new(arena, struct redactor)) = *redactor;
    return 0;
}

static int run_command(struct sandbox *sandbox, struct error *err)
{
    struct sandbox_outcome *outcome = sandbox->outcome;
    struct launch *launch = &sandbox->creation.launch;
    uint64_t began = clock_now(), limit = sandbox->creation.plan->saved.profile.limits.timeout;
    if (lifecycle_start(&sandbox->creation.container, err) < 0)
        return -1;
    keeper_watch(launch->pidfd);
    if (sandbox_filters_output(sandbox->request))
        capture_attend(&outcome->output, launch->pidfd, sandbox->signals);
    outcome->exit_code = foreground_wait(launch, sandbox->signals);
    outcome->wall_milliseconds = (keeper_time_of_end() - began) / 1000000;
    if (outcome->exit_code > SHELL_SIGNAL_BASE && outcome->exit_code < SHELL_SIGNAL_BASE + NSIG)
        outcome->signal = outcome->exit_code - SHELL_SIGNAL_BASE;
    /* By our own clock, so that this does not depend on the audit log. */
    outcome->timed_out = limit && outcome->wall_milliseconds >= limit;
    if (outcome->timed_out)
        outcome->exit_code = SANDBOX_TIMED_OUT;

    struct gauges gauges = gauges_open(&sandbox->creation.container.record.cgroup);
    uint64_t kills;
    outcome->cpu_milliseconds.is_set =
        gauges_read(&gauges, GAUGE_CPU_MILLISECONDS, &outcome->cpu_milliseconds.value);
    outcome->peak_memory.is_set = gauges_read(&gauges, GAUGE_MEMORY_PEAK, &outcome->peak_memory.value);
    outcome->oom_killed = gauges_read(&gauges, GAUGE_OOM_KILLS, &kills) && kills;
    gauges_close(&gauges);
    return 0;
}

static const struct sandbox_step created_steps[] = {
    {"read the secrets to redact", load_secrets},
    {"run", run_command},
};

static int run_created(struct sandbox *sandbox, struct error *err)
{
    struct container *container = &sandbox->creation.container;
    struct error later;
    int result = steps_run(created_steps, sandbox, err);
    if (result < 0)
        launch_abort(&sandbox->creation.launch);
    if (container_lock(container, &later) == 0 ? lifecycle_destroy(container, &later) < 0
                                               : later.code != ENOENT)
        log_warning("%s", later.message);

    /* The supervisor has written its last line. If the log is out of reach, create has warned of that. */
    struct history history;
    if (audit_history(container->runtime->arena, sandbox->creation.plan->saved.audit.path,
                      &sandbox->earlier_log, container->id, &history, &later) < 0)
        return result;
    sandbox->outcome->denials = history.denials;
    if (history.omission)
        log_warning("%s", history.omission);
    return result;
}

/* As a shell has it, a program that cannot be run is the command's failure and not ours. */
static int blame_command(struct sandbox *sandbox, struct error *err)
{
    struct sandbox_outcome *outcome = sandbox->outcome;
    if (err->kind != ERROR_PROGRAM_MISSING && err->kind != ERROR_PROGRAM_UNUSABLE)
        return -1;
    outcome->exit_code = err->kind == ERROR_PROGRAM_MISSING ? SANDBOX_NOT_FOUND : SANDBOX_CANNOT_EXECUTE;
    if (outcome->output.keeps)
        text_add_format(&outcome->output.streams[1].kept, "%s\n", err->message);
    else
        log_error("%s", err->message);
    return 0;
}

int sandbox_run(const struct runtime *runtime, const struct sandbox_request *request,
                struct sandbox_outcome *outcome, struct error *err)
{
    struct sandbox sandbox = {
        .creation.runtime = runtime, .request = request, .outcome = outcome, .review.folder = -1};
    *outcome = (struct sandbox_outcome){.output = {request->max_output, request->keeps_output},
                                        .denials = json_new(runtime->arena, JSON_ARRAY)};
    if (keeper_begin(&sandbox.signals, err) < 0)
        return -1;

    bool is_created = create(&sandbox, err) == 0;
    int result = is_created ? run_created(&sandbox, err) : blame_command(&sandbox, err);
    struct error later;
    if (sandbox.temporary_folder && host_root_remove(sandbox.temporary_folder, &later) < 0)
        log_warning("%s", later.message);
    if (result < 0 && !is_created)
        review_discard(&sandbox.review);
    fd_close(&sandbox.review.folder);
    return result;
}
