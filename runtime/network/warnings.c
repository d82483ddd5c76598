#include "runtime/network/warnings.h"

#include "runtime/network/public_suffix.h"
#include "specs/allow_entry.h"

static bool is_localhost(const char *name)
{
    return text_is_one_of(name, "localhost localhost.localdomain ip6-localhost ip6-loopback") ||
           host_name_is_below(name, "localhost");
}

static const char *doubt_about(struct arena *arena, const struct allow_entry *entry)
{
    const char *suffix;
    struct error err;
    if (entry->kind != ENTRY_ADDRESSES && is_localhost(entry->name.text))
        return "is the container's own loopback, which needs no entry, and not the host's; to reach the host, give sandbox --host-port, or list one of its other addresses";
    if (entry->kind != ENTRY_WILDCARD)
        return NULL;
    if (public_suffix_within(arena, entry->name.text, &suffix, &err) < 0)
        return arena_format(arena, "was not checked for names that anyone can get: %s", err.message);
    return suffix ? arena_format(
                        arena,
                        "covers names that anyone can get, below %s; list the hosts that you need instead",
                        suffix)
                  : NULL;
}

/* `key` says where in the profile the entries are. */
static void warn_of_entries(struct arena *arena, const char *key, const struct strings *entries,
                            struct strings *warnings)
{
    list_each (text, *entries) {
        struct allow_entry entry;
        const char *doubt =
            allow_entry_parse(*text, &entry, UNREAD_ERROR) < 0 ? NULL : doubt_about(arena, &entry);
        if (doubt)
            strings_add_once(arena, warnings, arena_format(arena, "%s: \"%s\" %s", key, *text, doubt));
    }
}

static void warn_if_empty(struct arena *arena, const char *owner, const char *key,
                          const struct strings *limit, struct strings *warnings)
{
    if (limit && !limit->count)
        strings_add_once(
            arena, warnings,
            arena_format(arena, "%s: \"%s\" is empty, which allows no request; leave it out to allow any",
                         owner, key));
}

void network_warnings(struct arena *arena, const struct profile *profile, struct strings *warnings)
{
    warn_of_entries(arena, "network.allow", &profile->network.allow, warnings);
    warn_of_entries(arena, "network.services", &profile->network.services, warnings);
    list_each (rule, profile->network.requests) {
        warn_of_entries(arena, "network.requests", &rule->hosts, warnings);
        warn_if_empty(arena, "network.requests", "methods", rule->methods, warnings);
        warn_if_empty(arena, "network.requests", "paths", rule->paths, warnings);
    }
    list_each (credential, profile->credentials) {
        const char *owner = arena_format(arena, "credential %s", credential->env);
        warn_of_entries(arena, owner, &credential->hosts, warnings);
        warn_if_empty(arena, owner, "methods", credential->methods, warnings);
        warn_if_empty(arena, owner, "paths", credential->paths, warnings);
    }
}

void network_warnings_note(struct arena *arena, const struct profile *profile, struct json *notes)
{
    struct strings warnings = {0};
    network_warnings(arena, profile, &warnings);
    list_each (warning, warnings)
        json_add(notes, NULL, json_string(arena, arena_format(arena, "Warning: %s.", *warning)));
}
