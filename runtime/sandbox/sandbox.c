#include "runtime/sandbox/sandbox.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/random.h>
#include <unistd.h>

#include "libcontainer/cgroup/gauges.h"
#include "libcontainer/rootfs/resolve.h"
#include "runtime/audit/reader.h"
#include "runtime/guard/judge.h"
#include "runtime/lifecycle/foreground.h"
#include "runtime/lifecycle/guard.h"
#include "runtime/lifecycle/lifecycle.h"
#include "runtime/sandbox/config.h"
#include "runtime/sandbox/host_root.h"
#include "runtime/sandbox/keeper.h"
#include "runtime/sandbox/review.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/step.h"

#define MAX_SECRET_BYTES (64 * 1024)
#define MAX_HOSTS_BYTES (1 << 20)
#define MOUNT_POINTS_SIZE (1 << 20)
#define SHELL_SIGNAL_BASE 128

struct sandbox {
    struct creation creation; /* first, so that `prepare` finds the rest */
    const struct sandbox_request *request;
    struct sandbox_outcome *outcome;
    const struct guard *usual_guard;
    struct review review;
    const char *temporary_folder;
    int signals;
    struct stat earlier_log;
};

STEP_TYPE(sandbox_step, sandbox);

static const struct saved_plan *saved_plan_of(const struct sandbox *sandbox)
{
    return &sandbox->creation.admission->plan.saved;
}

/* What `explain` would note, and a user with no bundle to explain needs to hear. */
static void warn_of_notes(struct creation *creation)
{
    list_each (note, creation->admission->plan.notes)
        if (text_after(*note, WORKSPACE_INSIDE " ") || strstr(*note, "time limit"))
            strings_add(creation->runtime->arena, &creation->warnings, *note);
}

/* An ordinary user's overlay can add to a folder only if both its owner and its group are theirs. */
static bool can_add_to_etc(const struct runtime *runtime, int root)
{
    struct stat status;
    auto_close int etc = root_open(root, "/etc", O_DIRECTORY);
    if (!runtime->is_rootless)
        return true;
    return fstat(etc < 0 ? root : etc, &status) == 0 && status.st_uid == geteuid() &&
           status.st_gid == getegid();
}

/* A mount there would cover its target, with a copy that anyone may read. */
static bool is_link(int root, const char *path)
{
    struct stat status;
    auto_close int fd = root_open(root, path, O_NOFOLLOW);
    return fd >= 0 && fstat(fd, &status) == 0 && S_ISLNK(status.st_mode);
}

/* Images leave /etc/hosts to the engine, and without it not even "localhost" resolves. */
static void name_loopback(struct creation *creation)
{
    struct arena *arena = creation->runtime->arena;
    struct text own = text_new(arena);
    struct error err;
    auto_close int root = open(creation->config.root.path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 || is_link(root, "/etc/hosts"))
        return;
    if (root_read(arena, root, "/etc/hosts", MAX_HOSTS_BYTES, &own, &err) < 0 &&
        (err.code != ENOENT || !can_add_to_etc(creation->runtime, root)))
        return;
    *list_add(arena, &creation->admission->plan.files) =
        (struct injected_file){"/etc/hosts", arena_format(arena, SANDBOX_HOSTS "%s", own.bytes)};
}

/* The verdict is in, and nothing here loosens it. */
static int prepare(struct creation *creation, struct error *err)
{
    struct sandbox *sandbox = (struct sandbox *)creation;
    const struct sandbox_request *request = sandbox->request;
    ignore_result(
        stat(saved_plan_of(sandbox)->audit.path, &sandbox->earlier_log)); /* else all of it is read */
    if (request->rootfs)
        name_loopback(creation);
    if (sandbox->usual_guard->prepare(creation, err) < 0)
        return -1;
    warn_of_notes(creation);

    /* Mount points go to an overlay, so that the image stays as it is. */
    uint64_t *overlay_size = &creation->launch.rootfs.extras.disposable_root_size;
    if (request->rootfs && !*overlay_size)
        *overlay_size = creation->config.root.readonly ? MOUNT_POINTS_SIZE : UINT64_C(512) << 20;
    if (sandbox_filters_output(request))
        creation->launch.extras.output = sandbox->outcome->output.inlets;
    if (!request->review)
        return 0;
    if (review_begin(creation->runtime->arena, request->review, request->workspace,
                     &saved_plan_of(sandbox)->profile.mounts.protect, &sandbox->review, err) < 0)
        return error_context(err, "--review");
    review_mount(&sandbox->review, &creation->config, &creation->launch.rootfs.extras);
    return 0;
}

static int describe(struct sandbox *sandbox, struct error *err)
{
    struct creation *creation = &sandbox->creation;
    struct arena *arena = creation->runtime->arena;
    uint64_t tag;
    if (getrandom(&tag, sizeof tag, 0) != sizeof tag)
        return error_errno(err, "getrandom");
    creation->id = arena_format(arena, "sandbox-%012" PRIx64, tag >> 16);
    if (sandbox_config(creation->runtime, sandbox->request, &creation->config, err) < 0 ||
        (!sandbox->request->rootfs &&
         host_root_make(arena, &creation->config, &sandbox->temporary_folder, err) < 0))
        return -1;
    creation->bundle = creation->config.root.path;
    return sandbox_filters_output(sandbox->request) ? capture_open(arena, &sandbox->outcome->output, err) : 0;
}

/* Only once init exists, since that is a copy of this process's memory. */
static int load_secrets(struct sandbox *sandbox, struct error *err)
{
    struct arena *arena = sandbox->creation.runtime->arena;
    if (!sandbox->request->redact)
        return 0;
    struct redactor *redactor = arena_new(arena, struct redactor);
    list_each (credential, saved_plan_of(sandbox)->profile.credentials) {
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
    uint64_t began = clock_now(), limit = saved_plan_of(sandbox)->profile.limits.timeout;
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
    if (audit_history(container->runtime->arena, saved_plan_of(sandbox)->audit.path, &sandbox->earlier_log,
                      container->id, &history, &later) < 0)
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
    const char *message = strstr(err->message, "find program: exec: ");
    if (!message)
        return -1;
    message += strlen("find program: ");
    bool is_missing = err->code == ENOENT || text_ends_with(message, "not found in $PATH");
    outcome->exit_code = is_missing ? SANDBOX_NOT_FOUND : SANDBOX_CANNOT_EXECUTE;
    if (outcome->output.keeps)
        text_add_format(&outcome->output.streams[1].kept, "%s\n", message);
    else
        log_error("%s", message);
    return 0;
}

int sandbox_run(const struct runtime *runtime, const struct sandbox_request *request,
                struct sandbox_outcome *outcome, struct error *err)
{
    struct guard guard = *runtime->guard;
    guard.prepare = prepare;
    struct runtime own = *runtime;
    own.guard = &guard;
    own.has_no_engine = true;
    own.also_allowed = request->allow;
    struct sandbox sandbox = {.creation = {.runtime = &own, .has_config = true},
                              .request = request,
                              .outcome = outcome,
                              .usual_guard = runtime->guard,
                              .review.folder = -1};
    *outcome = (struct sandbox_outcome){.output = {request->max_output, request->keeps_output},
                                        .denials = json_new(runtime->arena, JSON_ARRAY)};
    if (keeper_begin(&sandbox.signals, err) < 0)
        return -1;

    int result = describe(&sandbox, err);
    bool is_created = result == 0 && lifecycle_create(&sandbox.creation, err) == 0;
    if (result == 0)
        result = is_created ? run_created(&sandbox, err) : blame_command(&sandbox, err);
    struct error later;
    if (sandbox.temporary_folder && host_root_remove(sandbox.temporary_folder, &later) < 0)
        log_warning("%s", later.message);
    if (result < 0 && !is_created)
        review_discard(&sandbox.review);
    fd_close(&sandbox.review.folder);
    return result;
}
