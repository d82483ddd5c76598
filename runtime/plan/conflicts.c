#include "runtime/plan/conflicts.h"

#include "runtime/plan/builtin.h"
#include "runtime/plan/harden.h"
#include "runtime/plan/host_paths.h"
#include "specs/base/path.h"

static bool keeps_root_in_memory(const struct profile *profile)
{
    return profile->user == USER_NAMESPACED_ROOT && profile->root == ROOT_AS_ASKED;
}

/* A size that a built-in profile has asks for nothing: `policy show` prints it, and that gets copied. */
static bool ignores_root_size(const struct profile *profile)
{
    if (profile->root == ROOT_DISPOSABLE || !profile->scratch.root_size)
        return false;
    auto_arena struct arena arena = {0};
    struct profile builtin;
    array_each (entry, builtin_profiles)
        if (policy_profile(&arena, &(struct policy){0}, entry->key, &builtin, UNREAD_ERROR) == 0 &&
            builtin.scratch.root_size == profile->scratch.root_size)
            return false;
    return true;
}

static bool ignores_noexec(const struct profile *profile)
{
    return !profile->scratch.size && !profile->scratch.exec;
}

static bool ignores_shm_size(const struct profile *profile)
{
    return !profile->scratch.size && profile->scratch.shm_size;
}

static bool ignores_capabilities(const struct profile *profile)
{
    return profile->user == USER_NON_ROOT && profile->capabilities.names.count;
}

static bool drops_raw_sockets(const struct profile *profile)
{
    return capability_is_among("CAP_NET_RAW", &profile->capabilities.names) &&
           profile->network.mode != NETWORK_MODE_OPEN && !profile->sudo;
}

static bool disarms_sudo(const struct profile *profile)
{
    return profile->sudo && !profile->capabilities.as_asked &&
           !(capability_is_among("CAP_SETUID", &profile->capabilities.names) &&
             capability_is_among("CAP_SETGID", &profile->capabilities.names));
}

static bool ignores_uid(const struct profile *profile)
{
    return profile->user != USER_NON_ROOT && profile->uid != WORKLOAD_ID;
}

static bool ignores_gid(const struct profile *profile)
{
    return profile->user != USER_NON_ROOT && profile->gid != WORKLOAD_ID;
}

static bool ignores_map_owner(const struct profile *profile)
{
    return profile->user == USER_AS_ASKED && profile->mounts.map_owner == MAP_OWNER_ALWAYS;
}

static bool allows_control_socket(const struct profile *profile)
{
    list_each (path, profile->mounts.allow_sockets)
        if (host_name_is_control_socket(path_last(*path)))
            return true;
    return false;
}

/* In that mode an entry still counts if it names a link-local address. */
static bool ignores_allowlist(const struct profile *profile)
{
    list_each (entry, profile->network.allow)
        if (profile->network.mode == NETWORK_MODE_OPEN && !text_after(*entry, "169.254.") &&
            strncasecmp(*entry + (**entry == '['), "fe80:", 5) != 0)
            return true;
    return false;
}

static bool ignores_upstream_proxy(const struct profile *profile)
{
    return profile->network.mode == NETWORK_MODE_OPEN && profile->network.upstream_proxy;
}

static bool ignores_tier_program(const struct profile *profile)
{
    return profile->isolation == ISOLATION_NATIVE && profile->tier_program;
}

static bool ignores_microvm(const struct profile *profile)
{
    return profile->isolation != ISOLATION_MICROVM &&
           (profile->microvm.accelerator || profile->microvm.boot_files);
}

static bool lacks_sockets(const struct profile *profile)
{
    return profile->isolation != ISOLATION_NATIVE && profile->mounts.allow_sockets.count;
}

static bool wasm_lacks_network(const struct profile *profile)
{
    return profile->isolation == ISOLATION_WASM && !profile_network_is_closed(profile);
}

static bool wasm_lacks_root(const struct profile *profile)
{
    return profile->isolation == ISOLATION_WASM && profile->root == ROOT_DISPOSABLE;
}

static bool gvisor_lacks_root(const struct profile *profile)
{
    return profile->isolation == ISOLATION_GVISOR && profile_has_user_namespace(profile) &&
           profile->root == ROOT_READ_ONLY;
}

static bool lacks_checkpoints(const struct profile *profile)
{
    bool suits_tier = profile->isolation == ISOLATION_NATIVE ||
                      (profile->isolation == ISOLATION_GVISOR && profile_network_is_closed(profile));
    return profile->checkpoint &&
           (!suits_tier || profile_has_user_namespace(profile) || profile->root == ROOT_DISPOSABLE ||
            profile_needs_broker(profile) || profile->network.max_sent);
}

enum blame {
    ANY_SOURCE, /* the two keys cannot both hold, wherever they come from */
    /*
     * Only if the file sets the key, and no profile that has it from there uses it. So a profile can turn off
     * what it inherits, and can hold a setting for those that extend it.
     */
    UNUSED_KEY,
};

/* clang-format off */
static const struct rule {
    bool (*holds)(const struct profile *profile);
    enum blame blame;
    struct conflict conflict;
    const char *unless_set; /* a key that shows that the operator knows */
} rules[] = {
    {keeps_root_in_memory, ANY_SOURCE, .conflict = {"root",
     "\"as-asked\" cannot hold for the user \"namespaced-root\", whose changes to the root are always thrown away; "
     "extend workbench to keep them, or set \"root\" to \"disposable\"", CONFLICT_WITH_OWN_IDS}},
    {ignores_root_size, UNUSED_KEY, .conflict = {"scratch.rootSize",
     "it is the size of a disposable root, and this one is not; set \"root\" to \"disposable\", or remove it",
     CONFLICT_ALWAYS}},
    {ignores_noexec, UNUSED_KEY, .conflict = {"scratch.exec",
     "with a scratch.size of \"none\" no mount is made noexec; give a size, or remove it",
     CONFLICT_ALWAYS}},
    {ignores_shm_size, UNUSED_KEY, .conflict = {"scratch.shmSize",
     "with a scratch.size of \"none\" /dev/shm stays the engine's; remove it, and use the engine's --shm-size",
     CONFLICT_ALWAYS}},
    {ignores_capabilities, UNUSED_KEY, .conflict = {"capabilities",
     "only root gets them, and the user is \"non-root\"; extend dev or workbench, or make the list empty",
     CONFLICT_ALWAYS}},
    {drops_raw_sockets, UNUSED_KEY, .conflict = {"capabilities",
     "CAP_NET_RAW could pass the network's gate, so it is given only in network.mode \"open\"; remove it, as ping works without",
     CONFLICT_ALWAYS}},
    {disarms_sudo, UNUSED_KEY, .conflict = {"sudo",
     "it needs CAP_SETUID and CAP_SETGID; add them to capabilities, or remove it",
     CONFLICT_ALWAYS}},
    {ignores_uid, UNUSED_KEY, .conflict = {"uid", "it is what root becomes under the user \"non-root\"; set that, or remove it",
     CONFLICT_ALWAYS}},
    {ignores_gid, UNUSED_KEY, .conflict = {"gid", "it is what root becomes under the user \"non-root\"; set that, or remove it",
     CONFLICT_ALWAYS}},
    {ignores_map_owner, UNUSED_KEY, .conflict = {"mounts.mapOwner",
     "owners are mapped only where policy changes the user, which \"as-asked\" does not; remove it",
     CONFLICT_ALWAYS}},
    {allows_control_socket, UNUSED_KEY, .conflict = {"mounts.allowSockets",
     "no profile can allow the socket of an engine or a system manager; remove that entry",
     CONFLICT_ALWAYS}},
    {ignores_allowlist, UNUSED_KEY, .conflict = {"network.allow",
     "the inherited network.mode \"open\" allows every other host too; set it to \"allowlist\", or remove the list",
     CONFLICT_WITH_ENGINE}, .unless_set = "network.mode"},
    {ignores_upstream_proxy, UNUSED_KEY, .conflict = {"network.upstreamProxy",
     "in network.mode \"open\" connections go out directly; use \"public\", or remove it", CONFLICT_WITH_ENGINE}},
    {ignores_tier_program, UNUSED_KEY, .conflict = {"engine",
     "it names the program of a tier, and isolation is \"native\"; set isolation, or remove it",
     CONFLICT_ALWAYS}},
    {ignores_microvm, UNUSED_KEY, .conflict = {"microvm", "isolation is not \"microvm\"; set that, or remove it",
     CONFLICT_ALWAYS}},

    {lacks_sockets, ANY_SOURCE, .conflict = {"mounts.allowSockets",
     "only the isolation \"native\" can reach the host's sockets; choose that, or make the list empty", CONFLICT_FOR_CHECK}},
    {wasm_lacks_network, ANY_SOURCE, .conflict = {"network",
     "the tier wasm has none; use the mode \"allowlist\", with no entries or credentials", CONFLICT_FOR_CHECK}},
    {wasm_lacks_root, ANY_SOURCE, .conflict = {"root",
     "the tier wasm cannot write to it; set it to \"read-only\"", CONFLICT_FOR_CHECK}},
    {gvisor_lacks_root, ANY_SOURCE, .conflict = {"root",
     "the tier gvisor cannot have it read-only for the user \"namespaced-root\" or \"same-ids\"; choose one of them", CONFLICT_FOR_CHECK}},
    {lacks_checkpoints, ANY_SOURCE, .conflict = {"checkpoint",
     "it needs the isolation \"native\", or \"gvisor\" with a closed network, and no user namespace, disposable root, "
     "network.requests, maxSent or credentials; change those, or remove it", CONFLICT_FOR_CHECK}},
};
/* clang-format on */

static bool is_unused_key(struct arena *arena, const struct policy *policy, const char *name,
                          const struct rule *rule)
{
    const struct json *setting = policy_setting(arena, policy, name, rule->conflict.key);
    if (!setting || (rule->unless_set && policy_setting(arena, policy, name, rule->unless_set)))
        return false;
    struct profile other;
    list_each (source, policy->file.profiles)
        if (policy_setting(arena, policy, source->name, rule->conflict.key) == setting &&
            policy_profile(arena, policy, source->name, &other, UNREAD_ERROR) == 0 && !rule->holds(&other))
            return false;
    return true;
}

struct conflicts conflicts_of_profile(struct arena *arena, const struct policy *policy, const char *name,
                                      const struct profile *profile)
{
    struct conflicts found = {0};
    array_each (rule, rules)
        if (policy->has_file && rule->holds(profile) &&
            (rule->blame == ANY_SOURCE || is_unused_key(arena, policy, name, rule)))
            *list_add(arena, &found) = rule->conflict;
    return found;
}

struct strings conflicts_of_policy(struct arena *arena, const struct policy *policy, bool is_rootless)
{
    struct strings lines = {0};
    list_each (source, policy->file.profiles) {
        struct profile profile;
        if (policy_profile(arena, policy, source->name, &profile, UNREAD_ERROR) < 0)
            continue; /* the file would not have loaded */
        struct conflicts found = conflicts_of_profile(arena, policy, source->name, &profile);
        list_each (conflict, found) {
            const struct json *setting = policy_setting(arena, policy, source->name, conflict->key);
            if (conflict->scope != CONFLICT_WITH_OWN_IDS || !is_rootless)
                strings_add_format(
                    arena, &lines, "%s: profiles.%s.%s: %s",
                    json_key_position(arena, &policy->source, setting ? setting : source->json), source->name,
                    conflict->key, conflict->message);
        }
    }
    return lines;
}
