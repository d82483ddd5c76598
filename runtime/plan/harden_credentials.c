/* Gives a process placeholders instead of the profile's credentials, and points it to our CA bundle. */
#include "runtime/plan/harden.h"

static void note_exposed(struct plan *plan, const struct oci_process *process)
{
    static const char *const telltales[] = {"TOKEN",  "SECRET",     "PASSWORD",    "PASSWD",    "API_KEY",
                                            "APIKEY", "ACCESS_KEY", "PRIVATE_KEY", "CREDENTIAL"};
    list_each (entry, process->env) {
        const char *name = arena_copy(plan->arena, *entry, strcspn(*entry, "="));
        bool suspect = false;
        array_each (telltale, telltales)
            suspect = suspect || strcasestr(name, *telltale);
        if (suspect && (*entry)[strlen(name) + 1] && !string_map_get(&plan->saved.placeholders, name))
            plan_note(plan, "The variable %s looks like a credential, and the workload can read it.", name);
    }
}

/* Removes every entry of that name. The old value is not recorded, because it may be the real secret. */
static void replace_variable(struct plan *plan, struct oci_process *process, const char *name,
                             const char *value)
{
    const char *start = arena_format(plan->arena, "%s=", name);
    if (!text_is(oci_env_get(process, name), value))
        plan_change(plan, RULE_CREDENTIALS, arena_format(plan->arena, "process.env[%s]", name), NULL,
                    json_string(plan->arena, value));
    list_remove_if(entry, &process->env, text_after(*entry, start));
    oci_env_set(plan->arena, process, name, value);
}

/*
 * Java has no variable for its roots but the one for all options. Ours goes first, so that a store which the
 * user names wins. Only ours is recorded, because the others may hold a password.
 */
static void add_java_option(struct plan *plan, struct oci_process *process)
{
    const char *others = oci_env_get(process, "JAVA_TOOL_OPTIONS"),
               *ours = "-Djavax.net.ssl.trustStore=" JAVA_TRUST_INSIDE;
    if (others && strstr(others, ours))
        return;
    plan_change(
        plan, RULE_CREDENTIALS, "process.env[JAVA_TOOL_OPTIONS]", NULL,
        json_string(plan->arena, text_is_empty(others) ? ours : arena_format(plan->arena, "%s ...", ours)));
    const char *all = text_is_empty(others) ? ours : arena_format(plan->arena, "%s %s", ours, others);
    list_remove_if(entry, &process->env, text_after(*entry, "JAVA_TOOL_OPTIONS="));
    oci_env_set(plan->arena, process, "JAVA_TOOL_OPTIONS", all);
}

void harden_credentials(struct plan *plan, struct oci_process *process)
{
    note_exposed(plan, process);
    if (!saved_plan_has_broker(&plan->saved))
        return;
    list_each (entry, plan->saved.placeholders)
        replace_variable(plan, process, entry->key, entry->value);
    split_each (variable, plan->arena, TRUST_VARIABLES, ' ')
        if (plan->saved.has_broker || !text_after(variable, "GRPC_")) /* an earlier release's has no HTTP/2 */
            replace_variable(plan, process, variable, TRUST_INSIDE);
    if (plan->saved.has_broker) /* a container of an earlier release has no such store */
        add_java_option(plan, process);
}
