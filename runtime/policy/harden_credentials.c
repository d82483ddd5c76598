/* What a process gets in place of its credentials. */
#include "runtime/policy/harden.h"

static void note_exposed(struct verdict *verdict, const struct oci_process *process)
{
    static const char *const telltales[] = {"TOKEN",  "SECRET",     "PASSWORD",    "PASSWD",    "API_KEY",
                                            "APIKEY", "ACCESS_KEY", "PRIVATE_KEY", "CREDENTIAL"};
    list_each (entry, process->env) {
        const char *name = arena_copy(verdict->arena, *entry, strcspn(*entry, "="));
        bool suspect = false;
        array_each (telltale, telltales)
            suspect = suspect || strcasestr(name, *telltale);
        if (suspect && (*entry)[strlen(name) + 1] && !string_map_get(&verdict->terms.placeholders, name))
            verdict_note(verdict, "The variable %s looks like a credential, and the workload can read it.",
                         name);
    }
}

/* Every entry of that name goes, and none is recorded: it may be the real value. */
static void replace_variable(struct verdict *verdict, struct oci_process *process, const char *name,
                             const char *value)
{
    const char *start = arena_format(verdict->arena, "%s=", name);
    if (!text_is(oci_env_get(process, name), value))
        verdict_change(verdict, "credentials", arena_format(verdict->arena, "process.env[%s]", name), NULL,
                       json_string(verdict->arena, value));
    for (size_t i = process->env.count; i-- > 0;)
        if (text_after(process->env.items[i], start))
            list_remove(&process->env, i);
    oci_env_set(verdict->arena, process, name, value);
}

void harden_credentials(struct verdict *verdict, struct oci_process *process)
{
    struct strings variables = strings_split(verdict->arena, TRUST_VARIABLES, ' ');
    note_exposed(verdict, process);
    if (!verdict->terms.placeholders.count)
        return;
    list_each (entry, verdict->terms.placeholders)
        replace_variable(verdict, process, entry->key, entry->value);
    list_each (variable, variables) {
        const char *file = oci_env_get(process, *variable);
        if (!text_is_empty(file) && !strings_contain(&verdict->trusted_files, file))
            strings_add(verdict->arena, &verdict->trusted_files, file);
        replace_variable(verdict, process, *variable, TRUST_INSIDE);
    }
}
