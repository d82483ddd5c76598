/* Docker has no drop-in files, so its daemon.json is edited. */
#include "runtime/setup/engine.h"
#include "specs/base/path.h"

/*
 * Whether `install` wrote this runtime entry. One that the operator wrote, with a similar name but other
 * arguments, must be left alone.
 */
static bool is_ours(const struct json *runtime)
{
    const char *path = json_member_string(runtime, "path"), *profile = text_after(runtime->key, "agentrt-");
    const struct json *arguments = json_member(runtime, "runtimeArgs");
    return path && text_is(path_last(path), "agentrt") &&
           (text_is(runtime->key, "agentrt") ||
            (arguments && arguments->last && text_is(arguments->last->text, profile)));
}

static struct json *describe(const struct registration *registration, const struct handler *handler)
{
    struct arena *arena = registration->arena;
    struct strings arguments = {0};
    if (registration->policy_path) {
        strings_add(arena, &arguments, "--policy");
        strings_add(arena, &arguments, registration->policy_path);
    }
    if (handler->profile) {
        strings_add(arena, &arguments, "--profile");
        strings_add(arena, &arguments, handler->profile);
    }
    struct json *runtime = json_new(arena, JSON_OBJECT);
    json_add(runtime, "path", json_string(arena, handler->program));
    if (arguments.count)
        json_add(runtime, "runtimeArgs", shape_encode(arena, &strings_shape, &arguments));
    return runtime;
}

static void copy_member(struct arena *arena, struct json *object, const struct json *member)
{
    struct json *copy = arena_new(arena, struct json);
    *copy = *member;
    json_add(object, member->key, copy);
}

static struct json *edit_runtimes(const struct registration *registration, const struct json *old)
{
    struct json *runtimes = json_new(registration->arena, JSON_OBJECT);
    list_each (handler, registration->handlers)
        json_add(runtimes, handler->name, describe(registration, handler));
    for (const struct json *runtime = old ? old->first : NULL; runtime; runtime = runtime->next)
        if (!is_ours(runtime) && !json_member(runtimes, runtime->key))
            copy_member(registration->arena, runtimes, runtime);
    return runtimes;
}

/* In one string, and without a leading --policy if the operator has named a file this time. */
static const char *arguments_of(const struct registration *registration, const struct json *runtime)
{
    const struct json *arguments = json_member(runtime, "runtimeArgs");
    const struct json *word = arguments ? arguments->first : NULL;
    if (registration->policy_path && word && word->next && text_is(word->text, "--policy"))
        word = word->next->next;
    struct strings words = {0};
    for (; word; word = word->next)
        strings_add(registration->arena, &words, word->text ? word->text : "?");
    return strings_join(registration->arena, &words, " ");
}

/*
 * Refuse to drop a --policy or --profile from an existing entry. That would silently change what its
 * containers may do.
 */
static int check_arguments_stay(const struct registration *registration, const struct json *old,
                                const struct json *runtimes, struct error *err)
{
    list_each (handler, registration->handlers) {
        const char *had = arguments_of(registration, json_member(old, handler->name));
        if (*had && !text_is(had, arguments_of(registration, json_member(runtimes, handler->name))))
            return error_set(err,
                             "the runtime %.80s would lose its arguments \"%.300s\"; give the same --policy "
                             "before `install`, or rename or remove that entry",
                             handler->name, had);
    }
    return 0;
}

static int edit(struct registration *registration, struct error *err)
{
    struct arena *arena = registration->arena;
    const struct text *before = &registration->before;
    struct json *old = json_new(arena, JSON_OBJECT), *new = json_new(arena, JSON_OBJECT);
    if (strspn(before->bytes, " \t\r\n") < before->length &&
        json_parse(arena, before, JSON_STANDARD, &old, err) < 0)
        return -1;
    const struct json *old_runtimes = json_member(old, "runtimes");
    if (old->type != JSON_OBJECT || (old_runtimes && old_runtimes->type != JSON_OBJECT))
        return error_set(err, "expected an object, with an object as \"runtimes\"");

    struct json *runtimes = edit_runtimes(registration, old_runtimes);
    if (check_arguments_stay(registration, old_runtimes, runtimes, err) < 0)
        return -1;
    const char *usual = json_member_string(old, "default-runtime");
    if (usual && json_member(old_runtimes, usual) && !json_member(runtimes, usual))
        return error_set(err, "Docker would not start without its default-runtime, %.80s; change that first",
                         usual);
    /* "runtimes" stays even if empty: a reload leaves alone what the file does not mention. */
    for (const struct json *member = old->first; member; member = member->next) {
        if (member != old_runtimes)
            copy_member(arena, new, member);
        else
            json_add(new, "runtimes", runtimes);
    }
    if (!old_runtimes && runtimes->first)
        json_add(new, "runtimes", runtimes);

    /* A file that says the same already keeps its layout. */
    const char *text = json_format(arena, new, JSON_INDENTED).bytes;
    if (text_is(text, json_format(arena, old, JSON_INDENTED).bytes))
        registration->after = *before;
    else
        text_add_format(&registration->after, "%s\n", text);
    return 0;
}

const struct engine docker_engine = {
    .name = "docker",
    .program = "dockerd",
    .config_path = "/etc/docker/daemon.json",
    .user_config_path = "docker/daemon.json",
    .reload = "systemctl reload docker",
    .user_reload = "systemctl --user reload docker",
    .passes_arguments = true,
    .edit = edit,
};
