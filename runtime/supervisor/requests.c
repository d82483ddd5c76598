/* What the runtime asks for. Only the owner of the state directory can reach the socket. */
#include <sys/socket.h>

#include "runtime/supervisor/supervisor.h"
#include "specs/base/fd.h"

static int record_refusal(struct supervisor *supervisor, struct arena *arena,
                          const struct control_message *request, struct error *err)
{
    struct json *fields;
    struct text text = {.bytes = (char *)request->body, .length = request->length};
    if (json_parse(arena, &text, JSON_STANDARD, &fields, err) < 0)
        return -1;
    audit_write(&supervisor->audit, "refuse", fields);
    return 0;
}

static int record_denial(struct supervisor *supervisor, struct arena *arena,
                         const struct control_message *request, struct error *err)
{
    struct json *body;
    struct text text = {.bytes = (char *)request->body, .length = request->length};
    if (json_parse(arena, &text, JSON_STANDARD, &body, err) < 0)
        return -1;
    if (supervisor->has_ended || body->type != JSON_OBJECT || !body->first)
        return error_set(err, "it cannot take that event");
    audit_write(&supervisor->audit, body->first->key, body->first);
    if (text_is(json_member_string(body->first, "action"),
                "kill")) /* an alert's, which the runtime carries out */
        supervisor_explain_kill(supervisor, body->first->key, body->first);
    return 0;
}

static int tell_denials(struct supervisor *supervisor, int fd, struct error *err)
{
    if (supervisor->misses_denials || supervisor->has_ended)
        return error_set(err, "only the audit log has all of its denials");
    limits_count(supervisor);
    proxy_catch_up(supervisor);
    proxy_drain(supervisor, false);
    tally_flush(&supervisor->tally);
    return denials_write(&supervisor->denials, fd) < 0 ? error_errno(err, "write the denials") : 0;
}

static int serve(struct supervisor *supervisor, int runtime, struct control_message *request,
                 struct text *answer, int *lent, struct error *err)
{
    int *fd = &request->fds[CONTROL_FD];
    switch (request->type) {
    case CONTROL_LISTENER:
        syscalls_adopt(supervisor, fd_take(fd));
        return 0;
    case CONTROL_START:
        deadline_start(supervisor);
        return 0;
    case CONTROL_REFUSAL:
        return supervisor->has_ended ? error_set(err, "container not running")
                                     : record_refusal(supervisor, answer->arena, request, err);
    case CONTROL_DENIAL:
        return record_denial(supervisor, answer->arena, request, err);
    case CONTROL_REPEAT:
        return !supervisor->has_ended &&
                       repeats_count(&supervisor->repeats, &supervisor->audit, request->body)
                   ? 0
                   : error_set(err, "it is no repeat");
    case CONTROL_DENIALS:
        return tell_denials(supervisor, *fd, err);
    case CONTROL_DENIALS_AT_END:
        fd_close(&supervisor->final_denials);
        supervisor->final_denials = fd_take(fd);
        return 0;
    case CONTROL_FINISH:
        supervisor_finish(supervisor);
        return 0;
    case CONTROL_NETWORK:
        return network_apply(supervisor, runtime, request, answer, err);
    case CONTROL_FOLLOW:
        network_follow(supervisor, fd_take(fd));
        return 0;
    case CONTROL_USERS:
        supervisor->users = fd_take(fd);
        return 0;
    case CONTROL_HOLD:
        users_hold(supervisor, *(const uint8_t *)request->body, fd_take(fd));
        return 0;
    case CONTROL_WATCH:
        return activity_adopt(supervisor, *(const uint8_t *)request->body, fd_take(fd), err);
    case CONTROL_WATCH_MARKS:
        *lent = activity_lend_marks(supervisor, *(const uint8_t *)request->body, err);
        return *lent < 0 ? -1 : 0;
    case CONTROL_SECRET:
        proxy_keep_secret(supervisor, request->body, fd_take(fd));
        return 0;
    case CONTROL_QUESTIONS:
        questions_list(supervisor, answer);
        return 0;
    case CONTROL_CAN_LIMIT:
        return 0;
    case CONTROL_ANSWER:
        return questions_answer(supervisor, request, err);
    case CONTROL_PUBLISH:
        return published_adopt(supervisor, request, err);
    default:
        return error_set(err, "its supervisor is too old for this; start the container again");
    }
}

/* Each connection carries one request, which the runtime sends as soon as it has connected. */
void requests_serve(struct supervisor *supervisor, int *control)
{
    for (;;) {
        auto_arena struct arena arena = {0};
        auto_close int runtime = accept4(*control, NULL, NULL, SOCK_CLOEXEC);
        auto_message struct control_message request = {0};
        if (runtime < 0 || control_receive(&arena, runtime, CONTROL_PATIENCE, &request) < 0)
            return;
        struct error err;
        struct text answer = text_new(&arena);
        int lent = -1, result = serve(supervisor, runtime, &request, &answer, &lent, &err);
        /* If the runtime has gone, there is no one to tell. */
        ignore_result(control_answer(
            runtime, &request, result,
            (struct control_message){.fds[CONTROL_FD] = lent, .body = answer.bytes, .length = answer.length},
            &err));
    }
}

void requests_turn_away(const struct error *reason)
{
    auto_arena struct arena arena = {0};
    struct control_message request;
    poll(&(struct pollfd){SUPERVISOR_CONTROL, POLLIN, 0}, 1, CONTROL_PATIENCE);
    auto_close int runtime = accept4(SUPERVISOR_CONTROL, NULL, NULL, SOCK_CLOEXEC);
    if (runtime >= 0 && control_receive(&arena, runtime, CONTROL_PATIENCE, &request) == 0)
        ignore_result(control_answer(runtime, &request, -1, request, reason));
}
