#include "cmd/agentrt/sandbox_flags.h"

/* --profile and --policy may come before the verb or after it. */
static int adopt_global_flag(const char *name, const char *global, const char **own, struct error *err)
{
    if (global && *own && !text_is(global, *own))
        return error_set(err, "--%s %.200s disagrees with %.200s before the command; use one of them", name,
                         *own, global);
    *own = *own ? *own : global;
    return 0;
}

int sandbox_read_flags(struct invocation *invocation, const struct option_spec *own, const char *left_out,
                       struct sandbox_request *request, struct error *err)
{
    static const enum option_kind kinds[] = {[FLAG_SWITCH] = OPTION_FLAG,
                                             [FLAG_TEXT] = OPTION_CHOICE,
                                             [FLAG_OPTIONAL_TEXT] = OPTION_MAYBE,
                                             [FLAG_LIST] = OPTION_LIST};
    const struct runtime *runtime = &invocation->runtime;
    struct LIST_OF(struct option_spec) options = {0};
    for (; own && own->name; own++)
        *list_add(runtime->arena, &options) = *own;
    for (const struct sandbox_flag *flag = sandbox_flags; flag->name; flag++)
        if (!text_is_one_of(flag->name, left_out))
            *list_add(runtime->arena, &options) =
                (struct option_spec){flag->name,        text_is(flag->name, "env") ? 'e' : 0,
                                     kinds[flag->kind], request_member(request, flag),
                                     flag->value_name,  flag->help};
    *list_add(runtime->arena, &options) = (struct option_spec){0};
    if (verb_parse(invocation, options.items, &request->args, err) < 0)
        return request->agent ? error_set(err, "%s (put the agent's own flags after --)",
                                          arena_string(runtime->arena, err->message))
                              : -1;
    if (adopt_global_flag("profile", runtime->profile, &request->profile, err) < 0)
        return -1;
    return adopt_global_flag("policy", runtime->policy_path, &request->policy, err);
}
