#include "runtime/sandbox/sandbox.h"

#include <errno.h>
#include <unistd.h>

#include "cmd/agentrt/sandbox_flags.h"
#include "cmd/agentrt/sandbox_review.h"
#include "cmd/agentrt/sandbox_sessions.h"
#include "cmd/agentrt/verbs.h"
#include "runtime/sandbox/agent.h"
#include "runtime/sandbox/config.h"
#include "specs/base/fd.h"
#include "specs/base/log.h"
#include "specs/quantity.h"

#define DENIALS_SHOWN 10

static int read_flags(struct invocation *invocation, struct sandbox_request *request, struct error *err)
{
    if (sandbox_read_flags(invocation, NULL, "", request, err) < 0)
        return -1;
    if (request->replaces_agent && !(request->agent && request->args.count))
        return error_set(err,
                         "sandbox: --exec takes an agent and a command, as in --agent claude --exec -- bash");
    if (!request->args.count && !request->agent)
        return error_set(err, "sandbox: too few arguments; give a command after --, or --agent NAME");
    if ((!request->agent || request->replaces_agent) && !*request->args.items[0])
        return error_set(err, "sandbox: the command after -- is empty; name the program to run");
    return 0;
}

static struct json *number_or_null(struct arena *arena, bool is_set, uint64_t value)
{
    return is_set ? json_unsigned(arena, value) : json_new(arena, JSON_NULL);
}

/* All but the output. */
static struct json *describe_outcome(struct arena *arena, const struct sandbox_outcome *outcome,
                                     struct json *changes)
{
    const struct optional_uint *cpu = &outcome->cpu_milliseconds, *memory = &outcome->peak_memory;
    struct json *json = json_new(arena, JSON_OBJECT);
    json_add(json, "exitCode", json_signed(arena, outcome->exit_code));
    json_add(json, "signal", number_or_null(arena, outcome->signal, (uint64_t)outcome->signal));
    json_add(json, "timedOut", json_boolean(arena, outcome->timed_out));
    json_add(json, "oomKilled", json_boolean(arena, outcome->oom_killed));
    json_add(json, "wallMs", json_unsigned(arena, outcome->wall_milliseconds));
    json_add(json, "cpuMs", number_or_null(arena, cpu->is_set, cpu->value));
    json_add(json, "peakMemoryBytes", number_or_null(arena, memory->is_set, memory->value));
    json_add(json, "denials", outcome->denials);
    json_add(json, "changes", changes);
    return json;
}

static void tell_outcome(struct arena *arena, int fd, const struct sandbox_outcome *outcome,
                         const struct review *review, const struct sandbox_request *request)
{
    size_t kinds = 0;
    for (const struct json *denial = outcome->denials->first; denial; denial = denial->next)
        if (!agent_expects_denial(request->preset, denial) && kinds++ < DENIALS_SHOWN)
            dprintf(fd, "agentrt: %s\n", text_printable(arena, json_member_string(denial, "explanation")));
    if (kinds > DENIALS_SHOWN)
        dprintf(fd, "agentrt: and %zu more kinds of denial; see them with: agentrt explain %s\n",
                kinds - DENIALS_SHOWN, json_member_string(outcome->denials->first, "id"));
    if (count_changes(review))
        dprintf(fd, "agentrt: changes kept: %zu; see them with: agentrt sandbox diff %s\n",
                count_changes(review),
                request->session ? request->session : text_printable(arena, review->path));
}

static int be_worker(const struct runtime *runtime, const struct sandbox_request *request,
                     struct session *session, struct front *front, struct error *err)
{
    struct arena *arena = runtime->arena;
    struct sandbox_outcome outcome;
    struct review review = {.arena = arena};
    if (sandbox_run(runtime, request, session, front, &outcome, err) < 0)
        return -1;
    /* At once, because this also notes the state of the files that the changes were made to. */
    bool is_listed =
        !request->review || (outcome.review && review_open(arena, outcome.review, &review, err) == 0);
    if (!is_listed && outcome.review) {
        log_warning("the changes cannot be listed: %s", err->message);
        review.changes.count = 0;
    }

    if (request->keeps_output) {
        struct json *changes = is_listed ? changes_as_json(&review) : json_new(arena, JSON_NULL);
        dprintf(front->epilogue, "%s\n",
                json_format(arena, describe_outcome(arena, &outcome, changes), JSON_ONE_LINE).bytes);
    } else {
        tell_outcome(arena, front->epilogue, &outcome, &review, request);
    }
    return outcome.exit_code;
}

/* We put the output's members into the object that the worker has written, in place of its opening brace. */
static int print_with_output(struct arena *arena, const struct capture *output, const struct text *outcome,
                             struct error *err)
{
    struct json *json = json_new(arena, JSON_OBJECT);
    json_add(json, "stdout", json_string(arena, text_as_utf8(arena, &output->streams[0].kept)));
    json_add(json, "stderr", json_string(arena, text_as_utf8(arena, &output->streams[1].kept)));
    json_add(json, "truncated", json_boolean(arena, output->is_truncated));
    struct text line = json_format(arena, json, JSON_ONE_LINE);
    line.bytes[line.length - 1] = ',';
    text_add(&line, text_as_utf8(arena, outcome) + 1);
    return capture_write(STDOUT_FILENO, line.bytes, line.length) < 0 ? error_errno(err, "write the output")
                                                                     : 0;
}

static int be_front(const struct runtime *runtime, struct front *front, struct error *err)
{
    struct text epilogue;
    int code = front_attend(runtime, front, &epilogue, err);
    if (code < 0)
        return -1;
    if (front->output.keeps)
        return epilogue.length && print_with_output(runtime->arena, &front->output, &epilogue, err) < 0
                   ? -1
                   : code;

    fputs(epilogue.bytes, stderr);
    if (front->output.is_truncated)
        log_warning("the output was cut at %s; raise --max-output for more",
                    quantity_format_size(runtime->arena, front->output.limit));
    errno = front->output.write_error;
    return errno ? error_errno(err, "write the output") : code;
}

static int sandbox(struct invocation *invocation, struct error *err)
{
    struct runtime *runtime = &invocation->runtime;
    struct sandbox_request request = {0};
    struct session session;
    if (read_flags(invocation, &request, err) < 0 || sandbox_prepare(runtime, &request, &session, err) < 0)
        return -1;
    struct front front = {request.redact, .output = {request.output_limit, request.keeps_output}};
    front.replaces_stdin = request.session && isatty(STDIN_FILENO) && !sandbox_gives_terminal(&request);
    if (front_split(runtime->arena, &front, err) < 0)
        return -1;
    if (!front.worker)
        return be_worker(runtime, &request, &session, &front, err);
    /* The front reads what the workload writes, so it holds neither the session nor a secret. */
    session_close(&session);
    list_each (credential, request.credentials)
        fd_close(&credential->fd);
    return be_front(runtime, &front, err);
}

static const struct verb *const subcommands[] = {&sandbox_list_verb,     &sandbox_stop_verb,
                                                 &sandbox_remove_verb,   &sandbox_diff_verb,
                                                 &sandbox_apply_verb,    &sandbox_discard_verb,
                                                 &sandbox_snapshot_verb, &sandbox_rollback_verb,
                                                 &sandbox_prune_verb,    NULL};

const struct verb sandbox_verb = {"sandbox",
                                  "-- COMMAND [ARGUMENT...]",
                                  "Run a command or a coding agent in a sandbox, with no container engine",
                                  0,
                                  SIZE_MAX,
                                  VERB_ENTERS_CONTAINER | VERB_TAKES_COMMAND,
                                  SANDBOX_FAILED,
                                  sandbox,
                                  subcommands};
