#include <poll.h>
#include <sys/param.h>

#include "cmd/agentrt/allow.h"
#include "cmd/agentrt/approve_answers.h"
#include "cmd/agentrt/verbs.h"
#include "runtime/lifecycle/allow.h"
#include "runtime/state/saved_plan.h"
#include "specs/allow_entry.h"
#include "specs/base/clock.h"
#include "specs/base/log.h"

#define LOOK_MILLISECONDS 100
#define LOOKS_FOR_EACH_SEARCH 5 /* for new containers, which takes reading the plan of each */

struct watched {
    const char *root, *id;
    uint64_t newest; /* the number of the last question to attend to */
};

struct watch_list LIST_OF(struct watched);

struct approval {
    const struct runtime *runtime;
    bool follows, as_json;
    const char *command, *only;
    const char *session; /* the one to follow from run to run, or NULL */
    enum verdict given;  /* by --answer */

    struct arena seen_arena;
    struct LIST_OF(struct control_question) seen;
    size_t count;
    bool has_failed, input_has_ended;
};

static bool asks(const struct container *container)
{
    struct saved_plan plan;
    return saved_plan_load(container, &plan, UNREAD_ERROR) == 0 && plan.profile.network.ask;
}

/* `runtime` is where the container keeps its root and arena. */
static bool open_watched(struct runtime *runtime, struct watched watched, struct container *container)
{
    runtime->root = watched.root;
    return container_open(runtime, watched.id, CONTAINER_READ, container, UNREAD_ERROR) == 0;
}

static struct watch_list find_asking(struct runtime runtime, const char *session)
{
    struct watch_list found = {0};
    struct string_map all = container_all(&runtime);
    list_each (entry, all) {
        auto_container struct container container = NO_CONTAINER;
        struct watched watched = {entry->value, entry->key, UINT64_MAX};
        if (open_watched(&runtime, watched, &container) && asks(&container) &&
            (!session || text_is(session, allow_session_of(&container))))
            *list_add(runtime.arena, &found) = watched;
    }
    return found;
}

/* Each container of a pod has the same questions, and one that was left open is there at each look. */
static bool is_new(struct approval *approval, const struct control_question *question)
{
    list_remove_if(old, &approval->seen, old->until + LOOK_MILLISECONDS < clock_milliseconds());
    list_each (old, approval->seen)
        if (old->number == question->number && text_is(old->name.text, question->name.text))
            return false;
    *list_add(&approval->seen_arena, &approval->seen) = *question;
    return true;
}

static bool is_selected(const struct approval *approval, const struct asked *asked)
{
    return !approval->only || text_is(approval->only, asked->question.name.text) ||
           text_is(approval->only, asked_destination(asked));
}

static int carry_out(const struct asked *asked, struct error *err)
{
    if (asked->question.verdict != VERDICT_ALWAYS)
        return questions_send_answer(asked->container, asked->question, err);
    /* The command may have given up, and its run have ended, while the prompt was on the screen. */
    if (asked->session && container_status(asked->container) == STATUS_STOPPED)
        return allow_session(asked->container->runtime, asked->session, asked_destination(asked), err);
    return allow_for_good(asked->container, asked_destination(asked), &asked->question, err);
}

static void attend(struct approval *approval, struct asked *asked)
{
    approval->count++;
    if (approval->as_json)
        fputs(asked_as_json(asked), stdout);
    fflush(stdout);
    if (approval->given)
        asked->question.verdict = approval->given;
    else if (approval->command)
        answer_by_command(asked, approval->command);
    else if (!approval->as_json && !answer_by_person(asked))
        approval->input_has_ended = true;
    if (asked->question.verdict == VERDICT_PENDING) {
        approval->has_failed |= approval->command != NULL;
        return;
    }

    struct error err;
    if (carry_out(asked, &err) < 0) {
        log_error("the answer for %s was not taken: %s", asked_destination(asked), err.message);
        approval->has_failed = true;
    } else if (!approval->as_json) {
        printf("%s: %s: %s\n", asked->label, asked_destination(asked), answer_name(asked->question.verdict));
    }
    fflush(stdout);
}

static int fetch(struct runtime *runtime, struct watched watched, struct container *container,
                 struct questions *questions, struct error *err)
{
    if (!open_watched(runtime, watched, container) || container_status(container) == STATUS_STOPPED)
        return error_code(err, ENOENT, "container %s", watched.id);
    if (questions_fetch(runtime->arena, container, questions, err) < 0)
        return error_context(err, "container %s", watched.id);
    return 0;
}

/* Otherwise a workload that follows each yes with a new question would get that yes again and again. */
static void leave_out_later_questions(struct runtime runtime, struct watched *watched)
{
    auto_container struct container container = NO_CONTAINER;
    struct questions questions = {0};
    ignore_result(fetch(&runtime, *watched, &container, &questions, UNREAD_ERROR)); /* `look` reports it */
    watched->newest = 0;
    list_each (question, questions)
        watched->newest = MAX(watched->newest, question->number);
}

/* Attends to one question at most, as the others may be gone by the end of that. 1 if there was one. */
static int look(struct approval *approval, struct watched watched, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct runtime runtime = *approval->runtime;
    auto_container struct container container = NO_CONTAINER;
    struct questions questions;
    runtime.arena = &arena;
    if (fetch(&runtime, watched, &container, &questions, err) < 0)
        return -1;

    list_each (question, questions) {
        const char *session = allow_session_of(&container);
        struct asked asked = {&arena, &container, session,
                              session ? session : arena_format(&arena, "%.32s", container.id), *question};
        struct host_name name;
        if (!host_name_parse(question->name.text, strnlen(question->name.text, sizeof name.text), &name))
            continue;
        asked.question.name = name;
        if (question->number <= watched.newest && is_selected(approval, &asked) &&
            is_new(approval, &asked.question)) {
            attend(approval, &asked);
            return 1;
        }
    }
    return 0;
}

/* The containers take turns, so that one with many questions does not keep the others' waiting. */
static int look_at_all(struct approval *approval, const struct watch_list *list, bool is_named,
                       struct error *err)
{
    for (bool has_found = true; has_found && !approval->input_has_ended;) {
        has_found = false;
        list_each (watched, *list) {
            int result = look(approval, *watched, err);
            if (result < 0 && is_named && !(approval->follows && err->code == EAGAIN))
                return -1;
            has_found |= result > 0;
        }
    }
    return 0;
}

static int watch(struct approval *approval, const struct watched *named, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct runtime runtime = *approval->runtime;
    struct watch_list list = {0};
    runtime.arena = &arena;
    if (named)
        *list_add(&arena, &list) = *named;
    for (unsigned looks = 0;; looks++) {
        if (!named && looks % LOOKS_FOR_EACH_SEARCH == 0) {
            arena_free(&arena);
            arena = (struct arena){0};
            list = find_asking(runtime, approval->session);
        }
        list_each (watched, list)
            if (!approval->follows)
                leave_out_later_questions(runtime, watched);
        if (look_at_all(approval, &list, named != NULL, err) < 0)
            return err->code == ENOENT || err->code == ECONNRESET ? 0 : -1; /* it has ended */
        if (approval->follows && approval->input_has_ended)
            return error_set(err, "approve: the input has ended; without a person, use --exec or --json");
        if (!approval->follows)
            return 0;
        poll(NULL, 0, LOOK_MILLISECONDS);
    }
}

static int read_flags(struct invocation *invocation, struct approval *approval, struct strings *operands,
                      struct error *err)
{
    const char *answer = NULL;
    const struct option_spec options[] = {
        {"follow", 'f', OPTION_FLAG, &approval->follows, NULL, "keep waiting for new questions"},
        {"json", 0, OPTION_FLAG, &approval->as_json, NULL,
         "print each question as a line of JSON; do not prompt"},
        {"exec", 0, OPTION_CHOICE, &approval->command, "COMMAND",
         "run this for each question, and take the answer it prints"},
        {"answer", 0, OPTION_CHOICE, &answer, "WORD", "answer each question with once, always or no"},
        {"only", 0, OPTION_CHOICE, &approval->only, "HOST[:PORT]", "take only the questions about this host"},
        {0},
    };
    struct allow_entry entry;
    if (verb_parse(invocation, options, operands, err) < 0)
        return -1;
    if (answer && (approval->given = answer_parse(answer)) == VERDICT_PENDING)
        return error_set(err, "--answer: expected once, always or no, got \"%.80s\"", answer);
    if (answer && approval->command)
        return error_set(err, "--answer and --exec both give the answer; keep one");
    if (approval->only && (allow_entry_parse(approval->only, &entry, err) < 0 || entry.kind != ENTRY_NAME ||
                           (entry.port_ranges == 1 && entry.ports[0].first != entry.ports[0].last)))
        return error_set(err, "--only: expected one name, with or without a port, got \"%.200s\"",
                         approval->only);
    if (approval->only)
        approval->only = entry.port_ranges > 1 ? arena_string(invocation->runtime.arena, entry.name.text)
                                               : arena_format(invocation->runtime.arena, "%s:%u",
                                                              entry.name.text, entry.ports[0].first);
    return 0;
}

static int approve(struct invocation *invocation, struct error *err)
{
    struct approval approval = {.runtime = &invocation->runtime};
    auto_container struct container container = NO_CONTAINER;
    auto_session struct session session = NO_SESSION;
    struct strings operands;
    if (read_flags(invocation, &approval, &operands, err) < 0 ||
        (operands.count && allow_find(approval.runtime, operands.items[0], &session, &container, err) < 0))
        return -1;
    if (container.folder >= 0 && !asks(&container))
        return error_set(err, "%.200s asks nothing; set network.ask in its profile, or give sandbox --ask",
                         operands.items[0]);

    approval.session = session.folder >= 0 ? session.name : NULL;
    approval.runtime = container.folder >= 0 ? container.runtime : approval.runtime;
    bool is_one = container.folder >= 0 && !approval.session;
    int result = watch(
        &approval, is_one ? &(struct watched){container.runtime->root, container.id, UINT64_MAX} : NULL, err);
    arena_free(&approval.seen_arena);
    if (result == 0 && !approval.count && !approval.follows && approval.given)
        return error_set(err, "no such question is waiting; list them with: agentrt approve --json");
    if (result == 0 && !approval.count && !approval.follows && !approval.as_json)
        puts("No question is waiting. With --follow, this waits for one.");
    return result < 0 ? -1 : approval.has_failed && !approval.follows;
}

const struct verb approve_verb = {
    "approve", "[ID|SESSION]", "Allow or deny the connections that wait for an answer", 0, 1, .run = approve};
