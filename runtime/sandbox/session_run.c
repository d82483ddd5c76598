/*
 * A command in a session. The container's init only holds it open, and every command is an exec, the first
 * one too. So no command depends on another, and the container ends with its last user (lifecycle/users.h).
 */
#include <signal.h>
#include <unistd.h>

#include "libcontainer/process/pidfd.h"
#include "runtime/audit/events.h"
#include "runtime/lifecycle/lifecycle.h"
#include "runtime/lifecycle/supervisor_client.h"
#include "runtime/lifecycle/users.h"
#include "runtime/sandbox/config.h"
#include "runtime/sandbox/image/cache.h"
#include "runtime/sandbox/leftovers.h"
#include "runtime/sandbox/session_files.h"
#include "runtime/sandbox/session_flags.h"
#include "runtime/sandbox/space.h"
#include "runtime/sandbox/stages.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/path.h"

/* In the state directory. The supervisor writes it as the container ends, for every command that was in it.
 */
#define FINAL_DENIALS "denials.json"
#define STOP_WAIT_MILLISECONDS 3000

static int hold(const struct container *container, uint8_t what, int fd, struct error *err)
{
    return supervisor_ask(
        container,
        (struct control_message){CONTROL_HOLD, .fds[CONTROL_FD] = fd, .body = &what, .length = sizeof what},
        err);
}

static int save(struct sandbox *sandbox, struct error *err)
{
    const struct sandbox_request *request = sandbox->request;
    sandbox->session->record.flags = request->without_preset ? *request->without_preset : *request;
    sandbox->session->record.image_id = request->unpacked ? request->unpacked->id : NULL;
    return session_save(sandbox->session, err);
}

static int instruct_supervisor(struct sandbox *sandbox, struct error *err)
{
    const struct container *container = &sandbox->creation.container;
    auto_close int denials = openat(container->folder, FINAL_DENIALS, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (denials < 0)
        return error_errno(err, "create " FINAL_DENIALS);
    if (sandbox->review.folder >= 0 && hold(container, HELD_REVIEW, sandbox->review.folder, err) < 0)
        return -1;
    return supervisor_tell(container,
                           (struct control_message){CONTROL_DENIALS_AT_END, .fds[CONTROL_FD] = denials}, err);
}

static bool tells_of_gap(const struct plan *plan, const char *warning)
{
    list_each (workspace, plan->workspaces.all)
        list_each (gap, workspace->gaps)
            if (text_ends_with(warning, *gap))
                return true;
    return false;
}

/* What is unprotected in a workspace is said every time, since the workload can bring that about. */
static void drop_repeated_warnings(struct session *session, struct creation *creation)
{
    const struct strings before = session->record.warned;
    session->record.warned = (struct strings){0};
    list_each (warning, creation->warnings)
        if (!tells_of_gap(creation->plan, *warning))
            strings_add(session->runtime->arena, &session->record.warned, *warning);
    list_remove_if(warning, &creation->warnings, strings_contain(&before, *warning));
}

/*
 * Notes that the workspace has yet to be searched and its changes held. The container's end does that and
 * removes the note. If a reboot comes first, the next start finds the note and warns.
 */
static int mark_unsettled(const struct sandbox *sandbox, struct error *err)
{
    const char *path = path_from(sandbox->runtime->arena, sandbox->session->files, SESSION_UNSETTLED);
    bool is_needed = false;
    list_each (workspace, sandbox->creation.plan->workspaces.all)
        is_needed = is_needed || !workspace->is_reviewed;
    return is_needed && mknod(path, S_IFREG | 0600, 0) < 0 && errno != EEXIST
               ? error_errno(err, "create %s", path)
               : 0;
}

static int create(struct sandbox *sandbox, int null, struct error *err)
{
    struct session *session = sandbox->session;
    struct creation *creation = &sandbox->creation;
    const int output[] = {null, null};
    if (sandbox_plan(sandbox, output, err) < 0 || session_prepare_files(session, creation->plan, err) < 0 ||
        session_name_container(session, creation->request.id, err) < 0)
        return -1;
    drop_repeated_warnings(session, creation);
    list_each (entry, creation->plan->saved.placeholders)
        string_map_set(sandbox->runtime->arena, &session->record.placeholders, entry->key, entry->value);
    return sandbox_create(sandbox, err);
}

/* Init outlives this command, so it must not hold the caller's terminal or pipes. */
static int create_detached(struct sandbox *sandbox, struct error *err)
{
    auto_close int null = open("/dev/null", O_RDWR | O_CLOEXEC),
                   input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (null < 0 || input < 0 || dup2(null, STDIN_FILENO) < 0)
        return error_errno(err, "open /dev/null");
    int result = create(sandbox, null, err);
    dup2(input, STDIN_FILENO);
    return result;
}

/* The flags are stored only once they have proved usable. Returns the descriptor that makes us a user. */
static int start(struct sandbox *sandbox, struct error *err)
{
    struct creation *creation = &sandbox->creation;
    if (create_detached(sandbox, err) < 0) {
        sandbox_discard(sandbox);
        return -1;
    }
    bool is_ready = instruct_supervisor(sandbox, err) == 0 && save(sandbox, err) == 0 &&
                    mark_unsettled(sandbox, err) == 0;
    review_close(&sandbox->review);
    if (!is_ready || lifecycle_start(&creation->container, err) < 0) {
        container_unlock(&creation->container);
        ignore_result(leftovers_remove(sandbox->runtime, creation->request.id, NULL, UNREAD_ERROR));
        return -1;
    }
    sandbox->session->container = creation->container;
    return creation->users;
}

/* A secret that is given again replaces the running one, so that a key can be rotated. */
static int join(struct sandbox *sandbox, struct error *err)
{
    const struct sandbox_request *request = sandbox->request;
    const struct container *container = &sandbox->session->container;
    struct arena *arena = sandbox->runtime->arena;
    struct profile_credentials given = {0};
    list_each (credential, request->credentials)
        list_each (entry, request->given_secrets)
            if (text_after(*entry, arena_format(arena, "%s@", credential->env)))
                *list_add(arena, &given) = *credential;

    struct saved_plan saved;
    if (given.count && saved_plan_load(container, &saved, err) < 0)
        return -1;
    list_each (credential, given)
        if (!string_map_get(&saved.placeholders, credential->env))
            return error_set(err, "session %s was started without %s; first run \"agentrt sandbox stop %s\"",
                             request->session, credential->env, request->session);
    auto_close int user = users_join(container, err);
    return user < 0 || supervisor_give_secrets(container, &given, err) < 0 || save(sandbox, err) < 0
               ? -1
               : fd_take(&user);
}

static int hand_over_secrets(struct sandbox *sandbox, const struct container *container, struct error *err)
{
    struct saved_plan saved;
    if (saved_plan_load(container, &saved, err) < 0)
        return -1;
    /* Of those in memory, we have only the ones that this caller has too. */
    struct profile_credentials known = saved.profile.credentials;
    list_remove_if(credential, &known, !credential->file);
    list_append(sandbox->runtime->arena, &known, sandbox->request->credentials);
    return sandbox_hand_over_secrets(sandbox, &known, err);
}

/*
 * A command's stdout and stderr. Neither may be the caller's terminal: a process that outlives the command
 * could read from it what is typed later (see keyboard.h).
 */
static const int *choose_output(const struct sandbox *sandbox)
{
    if (sandbox_gives_terminal(sandbox->request))
        return NULL;
    int *output = arena_alloc(sandbox->runtime->arena, 2, sizeof *output);
    for (int i = 0; i < 2; i++) {
        bool is_relayed = request_filters_output(sandbox->request) || isatty(STDOUT_FILENO + i);
        output[i] = is_relayed ? sandbox->front->output.inlets[i] : STDOUT_FILENO + i;
    }
    return output;
}

int sandbox_execute(struct sandbox *sandbox, const struct container *container, struct execution *execution,
                    struct error *err)
{
    const struct sandbox_request *request = sandbox->request;
    *execution = (struct execution){
        .container = container, .output = choose_output(sandbox), .ends_with_runtime = true};
    if (container_load_config(execution->container, &execution->config, err) < 0 ||
        (request->redact && hand_over_secrets(sandbox, container, err) < 0))
        return -1;
    execution->process = execution->config.process;
    execution->process.env = (struct strings){0};
    list_append(sandbox->runtime->arena, &execution->process.env, execution->config.process.env);
    sandbox_describe_command(sandbox->runtime->arena, request, &execution->process);
    return lifecycle_exec(execution, err);
}

struct json *sandbox_read_denials(const struct container *container, int final, struct error *err)
{
    struct history history = {.id = container->id};
    auto_close int file = supervisor_ask_denials(container, CONTROL_DENIALS, err);
    return supervisor_read_denials(container->runtime->arena, file >= 0 ? file : final, &history, err) < 0
               ? NULL
               : history.denials;
}

/* The supervisor lists kinds in the order in which they first came, so `before` is a prefix of `after`. */
void sandbox_add_new_denials(struct arena *arena, const struct json *before, struct json *after,
                             struct sandbox_outcome *outcome)
{
    const struct json *old = before->first;
    for (struct json *denial = after->first, *next; denial; denial = next, old = old ? old->next : NULL) {
        uint64_t count = event_number(denial, "count", 1), earlier = old ? event_number(old, "count", 1) : 0;
        next = denial->next;
        denial->next = NULL;
        if (count <= earlier)
            continue;
        json_member(denial, "count")->text = json_unsigned(arena, count - earlier)->text;
        json_add(outcome->denials, NULL, denial);
        if (text_is(json_member_string(denial, "event"), "deadline") && outcome->signal) {
            outcome->timed_out = true;
            outcome->exit_code = SANDBOX_TIMED_OUT;
        }
    }
}

static int run_command(struct sandbox *sandbox, struct error *err)
{
    const struct container *container = &sandbox->session->container;
    struct execution execution;
    struct usage before = usage_read(container);
    uint64_t began = clock_milliseconds();
    if (sandbox_execute(sandbox, container, &execution, err) < 0)
        return sandbox_blame_command(sandbox, err);

    struct spaces spaces = spaces_open(container, &execution.process);
    sandbox_await(sandbox, &execution.launch, began, sandbox->request->limits.timeout, 0);
    /* Its process group goes with a command that was killed. What one that ends leaves behind, runs on. */
    if (sandbox->outcome->signal == SIGKILL)
        kill(-execution.launch.pid, SIGKILL);
    usage_tell(container, &before, sandbox->outcome);
    spaces_explain(sandbox->runtime->arena, &spaces, container->id, sandbox->outcome->denials);
    return 0;
}

/*
 * The last one keeps the lock until it exits, so that nobody starts the session while its review is finished.
 * The others list the changes only if they are asked to, since that can take longer than the command.
 */
static void leave(struct sandbox *sandbox, int *user)
{
    struct session *session = sandbox->session;
    struct container *container = &session->container;
    struct error err;
    bool is_locked = session_lock(session, &err) == 0;
    fd_close(user);
    bool is_last =
        is_locked && (users_remain(container) != 1 || container_status(container) == STATUS_STOPPED);
    if (is_last || sandbox->request->keeps_output)
        sandbox->outcome->review = session_review(session, sandbox->request);
    if (!is_last)
        session_unlock(session);
    else if (leftovers_remove(container->runtime, container->id, sandbox->outcome->denials, &err) < 0)
        log_warning("%s", err.message);
}

int session_run(struct sandbox *sandbox, struct error *err)
{
    const struct container *container = &sandbox->session->container;
    bool joins = container->folder >= 0;
    auto_close int user = (joins ? join : start)(sandbox, err);
    if (user < 0)
        return -1;

    /* Before the exec, which the workload can hold up. It must not be able to hold up `stop` too. */
    session_unlock(sandbox->session);
    struct error unread;
    auto_close int final = openat(container->folder, FINAL_DENIALS, O_RDONLY | O_CLOEXEC);
    const struct json *before = joins && !sandbox->front->serve
                                    ? sandbox_read_denials(container, final, &unread)
                                    : json_new(sandbox->runtime->arena, JSON_ARRAY);
    int result = sandbox->request->keep && hold(container, HELD_USER, user, err) < 0 ? -1
                 : sandbox->front->serve
                     ? sandbox->front->serve(sandbox, &sandbox->session->container, final, err)
                     : run_command(sandbox, err);
    /* `stop` holds the lock until it has removed the container. */
    if (result < 0 && session_lock(sandbox->session, &unread) == 0 && access(container->path, F_OK) < 0)
        return error_set(err, "session %s was stopped before the command could start",
                         sandbox->session->name);
    bool was_stopped = result < 0 && container_status(container) == STATUS_STOPPED;
    leave(sandbox, &user);
    if (result == 0 && sandbox->front->serve) /* which has told of the denials itself */
        return 0;

    struct json *after = sandbox_read_denials(container, final, &unread);
    if (before && after)
        sandbox_add_new_denials(sandbox->runtime->arena, before, after, sandbox->outcome);
    else if (result == 0)
        log_warning("%s", unread.message);
    /* As when the session is so far over its disk limit that it is killed as it starts. */
    if (was_stopped && sandbox->outcome->denials->last)
        return error_set(err, "%s", json_member_string(sandbox->outcome->denials->last, "explanation"));
    return result;
}

int session_stop(struct session *session, bool *was_running, struct error *err)
{
    struct container *container = &session->container;
    if (session_find_container(session, true, err) < 0)
        return -1;
    *was_running = container->folder >= 0;
    if (!*was_running)
        return 0;
    auto_close int init = container_open_init(container);
    if (init >= 0 && !cgroup_is_frozen(&container->record.cgroup) && process_signal(init, SIGTERM) == 0)
        ignore_result(process_await_end(init, STOP_WAIT_MILLISECONDS));
    return leftovers_remove(container->runtime, container->id, NULL, err);
}

bool session_finish_review(const struct session *session)
{
    const char *folder = session_review(session, &session->record.flags);
    struct review review;
    struct error err;
    if (!folder)
        return false;
    bool is_listed = review_open(session->runtime->arena, folder, &review, &err) == 0;
    if (!is_listed)
        log_warning("the changes cannot be listed: %s", err.message);
    review_close(&review);
    return is_listed && review.changes.count;
}
