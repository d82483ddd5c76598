#include "runtime/sandbox/sandbox.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "libcontainer/cgroup/gauges.h"
#include "runtime/lifecycle/create.h"
#include "runtime/lifecycle/foreground.h"
#include "runtime/lifecycle/lifecycle.h"
#include "runtime/lifecycle/supervisor_client.h"
#include "runtime/network/secret.h"
#include "runtime/sandbox/agent.h"
#include "runtime/sandbox/config.h"
#include "runtime/sandbox/host_root.h"
#include "runtime/sandbox/image/choice.h"
#include "runtime/sandbox/leftovers.h"
#include "runtime/sandbox/request_paths.h"
#include "runtime/sandbox/session_flags.h"
#include "runtime/sandbox/snapshot_start.h"
#include "runtime/sandbox/space.h"
#include "runtime/sandbox/stages.h"
#include "runtime/sandbox/store.h"
#include "runtime/sandbox/tools.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/log.h"
#include "specs/base/path.h"

#define SHELL_SIGNAL_BASE 128

static void describe_session(const struct session *session, const struct sandbox_request *request,
                             struct creation *creation)
{
    creation->request.session = session->name;
    creation->request.session_files = session->files;
    creation->request.disk = request->limits.disk;
    creation->request.placeholders = session->record.placeholders;
    creation->request.review = session_review(session, request);
    creation->handover.is_detached = true;
}

static int describe(struct sandbox *sandbox, struct error *err)
{
    const struct sandbox_request *request = sandbox->request;
    struct creation *creation = &sandbox->creation;
    struct arena *arena = creation->runtime->arena;
    const char *digits = store_random_digits(arena, SANDBOX_ID_DIGITS, err);
    if (!digits)
        return -1;
    creation->request = (struct plan_request){.id = arena_format(arena, SANDBOX_ID_PREFIX "%s", digits),
                                              .has_no_engine = true,
                                              .agent = request->preset,
                                              .git_config = request->git_config,
                                              .also_allowed = request->allow,
                                              .also_asks = request->asks,
                                              .ports = request->ports,
                                              .recording = request->recording,
                                              .secrets = request->credentials,
                                              .has_image = request_has_image(request),
                                              .has_cached_image = request->unpacked != NULL,
                                              .workspace = sandbox_workspace_inside(request),
                                              .review = request->review};
    if (sandbox->session)
        describe_session(sandbox->session, request, creation);
    snapshot_describe(arena, request, &creation->request);
    if (sandbox_config(creation->runtime, request, &sandbox->config, err) < 0 ||
        (!request_has_image(request) &&
         host_root_make(arena, creation->request.id, &sandbox->config, err) < 0))
        return -1;
    /* After the host's programs, which would hide a workspace below /usr. */
    if (request->workspace) {
        struct oci_mount *bind = list_add(arena, &sandbox->config.mounts);
        *bind = oci_mount_new(arena, creation->request.workspace, "bind", request->workspace, "rbind");
        bind->flag = request->is_here ? "--here" : "--workspace";
    }
    sandbox_add_paths(arena, request, &sandbox->config);
    creation->given_config = &sandbox->config;
    creation->bundle = sandbox->config.root.path;
    return 0;
}

/* A login session's cgroup is root's, but the user's own systemd can give us one. */
static const struct runtime *choose_cgroup_manager(const struct runtime *given, const char *id)
{
    if (!given->is_rootless || given->use_systemd || !cgroup_prefers_user_manager(given->arena, id))
        return given;
    struct runtime *runtime = arena_new(given->arena, struct runtime);
    *runtime = *given;
    runtime->use_systemd = true;
    return runtime;
}

int sandbox_plan(struct sandbox *sandbox, const int *output, struct error *err)
{
    struct creation *creation = &sandbox->creation;
    creation->output = output;
    if (describe(sandbox, err) < 0)
        return -1;
    creation->runtime = choose_cgroup_manager(sandbox->runtime, creation->request.id);
    if (lifecycle_plan(creation, err) < 0 ||
        snapshot_check_mount_points(sandbox->request, creation->plan, err) < 0 ||
        request_check_sources(sandbox->runtime->arena, sandbox->request, &creation->sources, err) < 0)
        return -1;
    list_each (note, creation->plan->advice)
        strings_add(sandbox->runtime->arena, &creation->warnings, *note);
    if (sandbox->front->repeats_sandbox && !sandbox->session)
        creation->warnings.count = 0;
    return 0;
}

int sandbox_create(struct sandbox *sandbox, struct error *err)
{
    struct creation *creation = &sandbox->creation;
    const char *review = creation->request.discards_review ? NULL : creation->request.review;
    /* Beside the operator's list, a review must know what protected symlinks and Git's settings lead to. */
    struct strings protect = {0};
    list_append(sandbox->runtime->arena, &protect, creation->plan->saved.profile.mounts.protect);
    list_each (workspace, creation->plan->workspaces.all)
        list_append(sandbox->runtime->arena, &protect, workspace->reached);
    if (review &&
        snapshot_seed_review(sandbox->request, sandbox->session, &sandbox->has_seeded_review, err) < 0)
        return error_context(err, "--review");
    if (creation->request.review && request_check_review_places(sandbox->runtime->arena, sandbox->request,
                                                                creation->request.review, err) < 0)
        return -1;
    bool continues = sandbox->session || sandbox->has_seeded_review;
    if (review && (continues ? review_continue : review_begin)(sandbox->runtime->arena, review,
                                                               sandbox->request->workspace, &protect,
                                                               &sandbox->review, err) < 0)
        return error_context(err, "--review");
    if (review)
        review_keep_index(&sandbox->review);
    return lifecycle_create(creation, err);
}

void sandbox_discard(struct sandbox *sandbox)
{
    struct error err;
    const char *id = sandbox->creation.request.id;
    if (id && host_root_remove(id, &err) < 0)
        log_warning("%s", err.message);
    review_discard(&sandbox->review);
    if (!sandbox->has_seeded_review)
        return;
    review_close(&sandbox->review);
    if (leftovers_erase(sandbox->request->review, &err) < 0)
        log_warning("%s", err.message);
}

/* Only their files, so that this process never holds a secret. */
int sandbox_hand_over_secrets(struct sandbox *sandbox, const struct profile_credentials *credentials,
                              struct error *err)
{
    list_each (credential, *credentials) {
        auto_close int file = secret_open(credential, err);
        if (file < 0 && sandbox->request->recording.replay) /* which needs none */
            continue;
        if (file < 0)
            return -1;
        if (control_send(sandbox->front->secrets,
                         &(struct control_message){CONTROL_SECRET, .fds[CONTROL_FD] = file}) < 0)
            return error_errno(err, "hand over the secrets to redact");
    }
    shutdown(sandbox->front->secrets, SHUT_WR);
    return 0;
}

void sandbox_await(struct sandbox *sandbox, struct launch *launch, uint64_t began, uint64_t limit,
                   uint64_t grace)
{
    struct sandbox_outcome *outcome = sandbox->outcome;
    array_each (inlet, sandbox->front->output.inlets)
        fd_close(inlet);
    outcome->exit_code = foreground_wait(launch, sandbox->front->signals, limit ? began + limit + grace : 0);
    outcome->wall_milliseconds = clock_milliseconds() - began;
    const char *advice = outcome->exit_code == SANDBOX_NOT_FOUND
                             ? tools_advice(sandbox->runtime->arena, sandbox->request, true)
                             : NULL;
    if (advice)
        log_warning("%s", advice);
    if (outcome->exit_code > SHELL_SIGNAL_BASE && outcome->exit_code < SHELL_SIGNAL_BASE + NSIG)
        outcome->signal = outcome->exit_code - SHELL_SIGNAL_BASE;
    /* By our own clock, so that this does not depend on the audit log. */
    outcome->timed_out = limit && outcome->wall_milliseconds >= limit;
    if (outcome->timed_out)
        outcome->exit_code = SANDBOX_TIMED_OUT;
}

struct usage usage_read(const struct container *container)
{
    struct usage usage = {0};
    struct gauges gauges = gauges_open(&container->record.cgroup);
    usage.cpu_milliseconds.is_set =
        gauges_read(&gauges, GAUGE_CPU_MILLISECONDS, &usage.cpu_milliseconds.value);
    usage.peak_memory.is_set = gauges_read(&gauges, GAUGE_MEMORY_PEAK, &usage.peak_memory.value);
    if (!gauges_read(&gauges, GAUGE_OOM_KILLS, &usage.oom_kills))
        usage.oom_kills = 0;
    gauges_close(&gauges);
    return usage;
}

void usage_tell(const struct container *container, const struct usage *before,
                struct sandbox_outcome *outcome)
{
    struct usage now = usage_read(container);
    outcome->cpu_milliseconds = (struct optional_uint){
        now.cpu_milliseconds.is_set, now.cpu_milliseconds.value - before->cpu_milliseconds.value};
    outcome->peak_memory = now.peak_memory;
    outcome->oom_killed = now.oom_kills > before->oom_kills;
}

/* As a shell has it, a program that cannot be run is the command's failure and not ours. */
int sandbox_blame_command(struct sandbox *sandbox, struct error *err)
{
    struct sandbox_outcome *outcome = sandbox->outcome;
    if (err->kind != ERROR_PROGRAM_MISSING && err->kind != ERROR_PROGRAM_UNUSABLE)
        return -1;
    outcome->exit_code = err->kind == ERROR_PROGRAM_MISSING ? SANDBOX_NOT_FOUND : SANDBOX_CANNOT_EXECUTE;
    shutdown(sandbox->front->secrets, SHUT_WR);
    struct arena *arena = sandbox->runtime->arena;
    const char *advice =
        err->kind == ERROR_PROGRAM_MISSING ? tools_advice(arena, sandbox->request, false) : NULL;
    const char *message = advice ? arena_format(arena, "%s: %s", err->message, advice) : err->message;
    if (sandbox->request->keeps_output)
        dprintf(sandbox->front->output.inlets[1], "%s\n", message);
    else
        log_error("%s", message);
    return 0;
}

static int run_command(struct sandbox *sandbox, struct error *err)
{
    struct creation *creation = &sandbox->creation;
    const struct profile *profile = &creation->plan->saved.profile;
    uint64_t began = clock_milliseconds();
    if ((sandbox->request->redact && sandbox_hand_over_secrets(sandbox, &profile->credentials, err) < 0) ||
        lifecycle_start(&creation->container, err) < 0)
        return -1;
    /* We keep the time limit too, for an ordinary user, whose supervisor and timer could both be killed. */
    sandbox_await(sandbox, &creation->launch, began, profile->limits.timeout, 2 * DEADLINE_GRACE);
    usage_tell(&creation->container, &(struct usage){0}, sandbox->outcome);
    return 0;
}

static int run_created(struct sandbox *sandbox, struct error *err)
{
    struct container *container = &sandbox->creation.container;
    struct arena *arena = sandbox->runtime->arena;
    struct error later;
    struct spaces spaces = spaces_open(container, &sandbox->creation.plan->config.process);
    auto_close int denials = supervisor_ask_denials(container, CONTROL_DENIALS_AT_END, err);
    int result = denials < 0             ? -1
                 : sandbox->front->serve ? sandbox->front->serve(sandbox, container, denials, err)
                                         : run_command(sandbox, err);
    if (result < 0)
        launch_abort(&sandbox->creation.launch);
    container->last_denials = sandbox->outcome->denials;
    if ((container_lock(container, &later) == 0 ? lifecycle_destroy(container, &later) < 0
                                                : later.code != ENOENT) ||
        host_root_remove(container->id, &later) < 0)
        log_warning("%s", later.message);

    struct history history = {.id = container->id, .denials = json_new(arena, JSON_ARRAY)};
    if (result == 0 && supervisor_read_denials(arena, denials, &history, &later) < 0)
        log_warning("%s", later.message);
    /*
     * Only the first few denials are printed. Those about the workspace's protected files are in the list
     * already, so the command cannot push them off the screen by causing many others.
     */
    for (struct json *denial = history.denials->first, *next; denial; denial = next) {
        next = denial->next;
        denial->next = NULL;
        json_add(sandbox->outcome->denials, NULL, denial);
    }
    spaces_explain(arena, &spaces, container->id, sandbox->outcome->denials);
    if (history.omission)
        log_warning("%s", history.omission);
    return result;
}

static int run_alone(struct sandbox *sandbox, struct error *err)
{
    const int *output = request_filters_output(sandbox->request) ? sandbox->front->output.inlets : NULL;
    sandbox->outcome->review = sandbox->request->review;
    if (sandbox_plan(sandbox, output, err) == 0 && sandbox_create(sandbox, err) == 0)
        return run_created(sandbox, err);
    /* The review of a command that was not found stays, and is empty. */
    int result = sandbox_blame_command(sandbox, err);
    if (result == 0)
        sandbox->review.is_new = sandbox->has_seeded_review = false;
    sandbox_discard(sandbox);
    return result;
}

/* A session whose first start fails is not left behind. */
static int give_up(struct session *session)
{
    if (session->is_new && session->is_empty && session->folder >= 0)
        ignore_result(session_remove(session, UNREAD_ERROR));
    return -1;
}

int sandbox_prepare(struct runtime *runtime, struct sandbox_request *request, struct session *session,
                    struct error *err)
{
    struct arena *arena = runtime->arena;
    *session = NO_SESSION;
    if (agent_imply_flags(arena, request, err) < 0 || request_settle(arena, request, err) < 0 ||
        (request->session && session_adopt(runtime, request, session, err) < 0) ||
        snapshot_adopt(runtime, request, session, err) < 0 || agent_fill_request(session, request, err) < 0 ||
        request_interpret(arena, request, err) < 0 ||
        (session->container.folder < 0 &&
         request_check_paths(arena, request, &session->record.written, err) < 0) ||
        image_adopt(runtime, request, session, err) < 0)
        return give_up(session);
    runtime->profile = request->profile;
    runtime->policy_path = request->policy;
    return 0;
}

int sandbox_prepare_again(const struct runtime *runtime, struct sandbox_request *request,
                          struct session *session, struct error *err)
{
    *session = NO_SESSION;
    if (request->session && session_adopt_again(runtime, request, session, err) < 0)
        return -1;
    if (session->container.folder >= 0)
        return 0;
    /* A rollback may have given the session another base. Any other sandbox still holds its snapshot. */
    if (request->session && snapshot_adopt(runtime, request, session, err) < 0)
        return -1;
    return request_check_paths(runtime->arena, request, &session->record.written, err);
}

int sandbox_run(const struct runtime *runtime, const struct sandbox_request *request, struct session *session,
                struct front *front, struct sandbox_outcome *outcome, struct error *err)
{
    struct sandbox sandbox = {runtime,
                              request,
                              request->session ? session : NULL,
                              front,
                              outcome,
                              .creation.runtime = runtime,
                              .review = {.folder = -1, .workspace = -1, .layer = -1}};
    *outcome = (struct sandbox_outcome){.denials = json_new(runtime->arena, JSON_ARRAY)};
    if (session->container.folder < 0)
        leftovers_clear(runtime);
    int result = (request->session ? session_run : run_alone)(&sandbox, err);
    review_close(&sandbox.review);
    return result < 0 ? give_up(session) : 0;
}
