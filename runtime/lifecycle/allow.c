#include "runtime/lifecycle/allow.h"

#include <stdio.h>
#include <unistd.h>

#include "runtime/lifecycle/pod_entries.h"
#include "runtime/lifecycle/reload.h"
#include "runtime/lifecycle/supervision.h"
#include "runtime/lifecycle/supervisor_client.h"
#include "runtime/network/address_class.h"
#include "specs/allow_entry.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/number.h"
#include "specs/rule_names.h"

#define QUESTION_PATIENCE                                                                                    \
    1000 /* milliseconds. One stuck supervisor must not hide the questions of the rest */

/* By the kernel's word, and not the environment's. The login is who is behind `sudo`. */
static const char *caller(struct arena *arena)
{
    const char *login = file_read_or_null(arena, "/proc/self/loginuid", 16);
    uint64_t uid;
    bool is_other = login && number_parse(login, UINT32_MAX - 1, &uid) && uid != getuid();
    return is_other ? arena_format(arena, "uid %u, logged in as uid %s", getuid(), login)
                    : arena_format(arena, "uid %u", getuid());
}

int allow_check_entry(const char *entry, struct error *err)
{
    struct allow_entry parsed;
    if (allow_entry_parse(entry, &parsed, err) < 0)
        return -1;
    if (parsed.kind == ENTRY_ADDRESSES && parsed.range.bits == 128 &&
        address_classify(&parsed.range.first, &(struct addresses){0}) == ADDRESS_METADATA)
        return error_set(err, "refused by policy [" RULE_METADATA "]: no entry opens %.200s", entry);
    return 0;
}

struct json *allow_describe(struct arena *arena, const char *entry)
{
    struct json *fields = json_new(arena, JSON_OBJECT);
    json_add(fields, "entry", json_string(arena, entry));
    json_add(fields, "uid", json_unsigned(arena, getuid()));
    json_add(fields, "by", json_string(arena, caller(arena)));
    return fields;
}

int lifecycle_allow(const struct container *container, const char *entry, struct error *err)
{
    struct arena *arena = container->runtime->arena;
    struct saved_plan next;
    if (saved_plan_load(container, &next, err) < 0 || pod_entries_mark(container, err) < 0)
        return -1;
    if (strings_add_once(arena, &next.also_allowed, entry))
        strings_add(arena, &next.profile.network.allow, entry);

    /* Logged first: where policy requires the log, nothing is allowed that is not in it. */
    if (supervision_record(container, &next, "allow", allow_describe(arena, entry), err) < 0)
        return -1;
    if (lifecycle_replace_network(container, &next, err) == 0)
        return 0;
    struct json *fields = allow_describe(arena, entry);
    json_add(fields, "failure", json_string(arena, err->message));
    ignore_result(supervision_record(container, &next, "allow", fields, UNREAD_ERROR));
    return -1;
}

/* In a pod that is another container's supervisor. */
static int call_network(struct arena *arena, const struct container *container, int patience,
                        struct control_message request, struct control_message *answer, struct error *err)
{
    auto_closedir DIR *listing = fd_list(container->folder, ".");
    for (struct dirent *entry; listing && (entry = fd_list_next(listing));) {
        if (!text_after(entry->d_name, NETWORK_SOCKET_PREFIX))
            continue;
        auto_close int socket = fd_connect(arena_format(arena, "%s/%s", container->path, entry->d_name),
                                           SOCK_SEQPACKET | SOCK_NONBLOCK, err);
        if (socket >= 0)
            return control_call(arena, socket, patience, "its supervisor", request, answer, err);
    }
    return error_code(err, ESRCH, "no supervisor serves its network");
}

int questions_fetch(struct arena *arena, const struct container *container, struct questions *questions,
                    struct error *err)
{
    struct control_message answer;
    if (call_network(arena, container, QUESTION_PATIENCE, (struct control_message){.type = CONTROL_QUESTIONS},
                     &answer, err) < 0)
        return -1;
    *questions = (struct questions){(void *)answer.body, answer.length / sizeof *questions->items, 0};
    return 0;
}

int questions_send_answer(const struct container *container, struct control_question question,
                          struct error *err)
{
    struct arena *arena = container->runtime->arena;
    struct control_message request = {CONTROL_ANSWER, .body = &question, .length = sizeof question}, answer;
    snprintf(question.by, sizeof question.by, "%s", caller(arena));
    return call_network(arena, container, CONTROL_PATIENCE, request, &answer, err);
}
