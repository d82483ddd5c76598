#include "runtime/plan/plan.h"

struct plan *plan_new(struct arena *arena, const struct saved_plan *saved, struct oci_config config)
{
    struct plan *plan = arena_new(arena, struct plan);
    *plan = (struct plan){arena, config, .saved = saved ? *saved : (struct saved_plan){0}};
    return plan;
}

void plan_change(struct plan *plan, const char *rule, const char *path, struct json *from, struct json *to)
{
    struct arena *arena = plan->arena;
    *list_add(arena, &plan->changes) = (struct change){rule, path, from ? from : json_new(arena, JSON_NULL),
                                                       to ? to : json_new(arena, JSON_NULL)};
}

void plan_change_value(struct plan *plan, const char *rule, const char *path, const struct shape *shape,
                       const void *from, const void *to)
{
    struct arena *arena = plan->arena;
    struct json *before = from ? shape_encode(arena, shape, from) : NULL,
                *after = shape_encode(arena, shape, to);
    if (!before || !text_is(json_format(arena, before, JSON_ONE_LINE).bytes,
                            json_format(arena, after, JSON_ONE_LINE).bytes))
        plan_change(plan, rule, path, before, after);
}

void plan_refuse(struct plan *plan, const char *rule, const char *path, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    *list_add(plan->arena, &plan->refusals) =
        (struct refusal){rule, path, arena_vformat(plan->arena, format, arguments)};
    va_end(arguments);
}

void plan_advise(struct plan *plan, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *note = arena_vformat(plan->arena, format, arguments);
    va_end(arguments);
    strings_add(plan->arena, &plan->notes, note);
    strings_add(plan->arena, &plan->advice, note);
}

const char *refusal_text(struct arena *arena, const struct refusal *refusal)
{
    return arena_format(arena, "refused by policy [%s]: %s", refusal->rule, refusal->message);
}

/*
 * Engines search an error for these phrases, and take it for a program that cannot be run (exit 126 or 127)
 * or for a container that is gone. A refusal quotes names that its user or the image chose.
 */
static const char *const engine_phrases[] = {
    "permission denied", "operation not permitted", "is a directory", "not a directory",
    "no such file",      "no such process",         "file not found", "cannot find the file",
    "open executable",   "failed to run runc",      "not running",    "does not exist",
};

/*
 * Writes the first space in each of them as "\x20", which is how text_printable writes what is unsafe to
 * show.
 */
static const char *without_engine_phrases(struct arena *arena, const char *message)
{
    array_each (phrase, engine_phrases) {
        for (const char *found; (found = strcasestr(message, *phrase));) {
            const char *space = strchr(found, ' ');
            message = arena_format(arena, "%.*s\\x20%s", (int)(space - message), message, space + 1);
        }
    }
    return message;
}

int plan_check(const struct plan *plan, struct error *err)
{
    if (plan->refusals.count == 0)
        return 0;
    /* Cut to the size of an error first, which bounds the work. */
    error_set(err, "%s", refusal_text(plan->arena, &plan->refusals.items[0]));
    return error_set(err, "%s", without_engine_phrases(plan->arena, arena_string(plan->arena, err->message)));
}
