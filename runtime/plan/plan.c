#include "runtime/plan/plan.h"

void plan_change(struct plan *plan, const char *rule, const char *path, struct json *from, struct json *to)
{
    struct arena *arena = plan->arena;
    *list_add(arena, &plan->changes) = (struct change){rule, path, from ? from : json_new(arena, JSON_NULL),
                                                       to ? to : json_new(arena, JSON_NULL)};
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

int plan_check(const struct plan *plan, struct error *err)
{
    if (plan->refusals.count == 0)
        return 0;
    return error_set(err, "%s", refusal_text(plan->arena, &plan->refusals.items[0]));
}
