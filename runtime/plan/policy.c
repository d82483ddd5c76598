#include "runtime/plan/policy.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/plan/agents.h"
#include "runtime/plan/builtin.h"
#include "runtime/plan/offer.h"
#include "runtime/plan/profile_check.h"
#include "runtime/state/user_files.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"
#include "specs/spelling.h"

#define MAX_POLICY_BYTES (1024 * 1024)
#define MAX_INHERITANCE 32

static const struct json *file_profile(const struct policy *policy, const char *name)
{
    list_each (source, policy->file.profiles)
        if (text_is(source->name, name))
            return source->json;
    return NULL;
}

static const char *builtin_profile(const char *name)
{
    array_each (builtin, builtin_profiles)
        if (text_is(builtin->key, name))
            return builtin->value;
    return NULL;
}

struct strings policy_profile_names(struct arena *arena, const struct policy *policy)
{
    struct strings names = {0};
    array_each (builtin, builtin_profiles)
        strings_add(arena, &names, builtin->key);
    list_each (source, policy->file.profiles)
        if (!builtin_profile(source->name))
            strings_add(arena, &names, source->name);
    return names;
}

int policy_check_profile(struct arena *arena, const struct policy *policy, const char *name,
                         struct error *err)
{
    struct strings names = policy_profile_names(arena, policy);
    if (strings_contain(&names, name))
        return 0;
    return error_set(err, "there is no profile \"%.80s\"; did you mean \"%s\"?", name,
                     spelling_nearest(name, &names));
}

/* Puts the place of a member of the file before an error that its shape could not see. */
static int locate(struct arena *arena, const struct policy *policy, const struct json *member,
                  const char *path, struct error *err)
{
    return error_context(err, "%s: %s", json_key_position(arena, &policy->source, member), path);
}

static int apply_builtin(struct arena *arena, const char *name, struct profile *profile, struct error *err)
{
    const char *json = builtin_profile(name);
    struct text text = {.bytes = (char *)json, .length = strlen(json)};
    bool has_base = text_is(name, "default") || apply_builtin(arena, "default", profile, err) == 0;
    return has_base ? shape_parse(arena, &profile_shape, &text, DIALECT_TYPED, profile, err) : -1;
}

/* A profile of the file with a built-in name adjusts the built-in one. */
static const char *parent_of(const struct json *json, const char *name)
{
    const char *parent = json_member_string(json, "extends");
    return parent ? parent : builtin_profile(name) ? name : "default";
}

static int apply(struct arena *arena, const struct policy *policy, const char *name, int depth,
                 struct profile *profile, struct error *err)
{
    const struct json *json = file_profile(policy, name);
    if (!json)
        return apply_builtin(arena, name, profile, err);

    const char *path = arena_format(arena, "profiles.%s", name), *parent = parent_of(json, name);
    const struct json *extends = json_member(json, "extends");
    bool adjusts_builtin = text_is(parent, name) && builtin_profile(name);
    if (depth == MAX_INHERITANCE)
        error_set(err, "\"%s\" extends itself, by way of \"%s\"; break the circle", name, parent);
    if (depth == MAX_INHERITANCE || policy_check_profile(arena, policy, parent, err) < 0)
        return locate(arena, policy, extends ? extends : json, arena_format(arena, "%s.extends", path), err);
    if (adjusts_builtin ? apply_builtin(arena, name, profile, err) < 0
                        : apply(arena, policy, parent, depth + 1, profile, err) < 0)
        return -1;
    profile->description = NULL;
    return shape_decode(arena, &profile_shape, json,
                        &(struct shape_origin){DIALECT_TYPED, &policy->source, path}, profile, err);
}

int policy_spell_out_groups(struct arena *arena, const struct policy *policy, const char *key,
                            struct strings *entries, struct error *err)
{
    struct strings spelt = {0};
    list_each (entry, *entries) {
        const struct strings *members = **entry == '@' ? NULL : &(struct strings){entry, 1, 0};
        list_each (group, policy->file.host_groups)
            if (**entry == '@' && text_is(group->name, *entry + 1))
                members = &group->entries;
        if (!members)
            return error_set(err, "%s: there is no \"%.80s\" in hostGroups; define it", key, *entry + 1);
        list_append(arena, &spelt, *members);
    }
    *entries = spelt;
    return 0;
}

static int spell_out_network(struct arena *arena, const struct policy *policy,
                             struct profile_network *network, struct error *err)
{
    list_each (rule, network->requests)
        if (policy_spell_out_groups(arena, policy, "network.requests", &rule->hosts, err) < 0)
            return -1;
    if (policy_spell_out_groups(arena, policy, "network.allow", &network->allow, err) < 0)
        return -1;
    return policy_spell_out_groups(arena, policy, "network.services", &network->services, err);
}

int policy_profile(struct arena *arena, const struct policy *policy, const char *name,
                   struct profile *profile, struct error *err)
{
    *profile = (struct profile){0};
    if (policy_check_profile(arena, policy, name, err) < 0 || apply(arena, policy, name, 0, profile, err) < 0)
        return -1;
    profile->extends = NULL;
    if (spell_out_network(arena, policy, &profile->network, err) < 0 || profile_check(profile, err) < 0)
        return locate(arena, policy, file_profile(policy, name), arena_format(arena, "profiles.%s", name),
                      err);
    return 0;
}

void profile_set_credential(struct arena *arena, struct profile *profile,
                            const struct profile_credential *credential)
{
    list_remove_if(same, &profile->credentials, text_is(same->env, credential->env));
    *list_add(arena, &profile->credentials) = *credential;
}

uint64_t profile_disk_limit(const struct profile *profile)
{
    return profile->limits.disk ? profile->limits.disk : profile->ceilings.disk;
}

const struct json *policy_setting(struct arena *arena, const struct policy *policy, const char *name,
                                  const char *key)
{
    const struct json *json = file_profile(policy, name), *member = json;
    split_each (part, arena, key, '.')
        member = json_member(member, part);
    if (!json || (member && member->type != JSON_NULL))
        return member;
    return text_is(parent_of(json, name), name) ? NULL
                                                : policy_setting(arena, policy, parent_of(json, name), key);
}

static int check_name(const char *name, const char *whose, struct error *err)
{
    /* A profile's becomes part of a link's name, and of a runtime's in each engine; an agent's, of a
     * session's. */
    if (!*name || *name == '-' || strlen(name) > 48 ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_")])
        return error_set(err, "use up to 48 lower-case letters, digits, \"-\" and \"_\" in %s name", whose);
    return 0;
}

/* A name that Kubernetes could not give would match no pod, and so leave the intended ones unbounded. */
static bool is_namespace_name(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return length && length < 64 && !name[length] && name[0] != '-' && name[length - 1] != '-';
}

/* `object` has the two keys, and `path` leads to it. */
static int check_choices(struct arena *arena, const struct policy *policy, struct profile_choices choices,
                         const struct json *object, const char *path, struct error *err)
{
    if (choices.default_profile && policy_check_profile(arena, policy, choices.default_profile, err) < 0)
        return locate(arena, policy, json_member(object, "defaultProfile"),
                      arena_format(arena, "%sdefaultProfile", path), err);
    struct strings names = choices.selectable_profiles ? *choices.selectable_profiles : (struct strings){0};
    list_each (name, names)
        if (policy_check_profile(arena, policy, *name, err) < 0)
            return locate(arena, policy, json_member(object, "selectableProfiles"),
                          arena_format(arena, "%sselectableProfiles", path), err);
    return 0;
}

static int check_namespaces(struct arena *arena, const struct policy *policy, const struct json *all,
                            struct error *err)
{
    list_each (entry, policy->file.namespaces) {
        const struct json *object = json_member(all, entry->name);
        if (!is_namespace_name(entry->name) && !text_is(entry->name, OTHER_NAMESPACES)) {
            error_set(err,
                      "\"%.80s\" is no namespace's name; use up to 63 lower-case letters, digits and \"-\", "
                      "or \"" OTHER_NAMESPACES "\" alone for all that are not listed",
                      text_printable(arena, entry->name));
            return locate(arena, policy, object, "namespaces", err);
        }
        if (check_choices(arena, policy, entry->choices, object,
                          arena_format(arena, "namespaces.%s.", entry->name), err) < 0)
            return -1;
    }
    return 0;
}

int policy_parse(struct arena *arena, const struct text *source, struct policy *policy, struct error *err)
{
    struct json *root;
    struct policy_file *file = &policy->file;
    policy->has_file = true;
    policy->source = *source;
    if (json_parse(arena, source, JSON_WITH_COMMENTS, &root, err) < 0 ||
        shape_decode(arena, &policy_file_shape, root, &(struct shape_origin){DIALECT_TYPED, source, ""}, file,
                     err) < 0)
        return -1;

    list_each (entry, file->profiles) {
        struct profile checked;
        if (check_name(entry->name, "a profile's", err) < 0)
            return locate(arena, policy, entry->json, "profiles", err);
        if (policy_profile(arena, policy, entry->name, &checked, err) < 0)
            return -1;
    }
    list_each (entry, file->agents) {
        if (check_name(entry->name, "an agent's", err) < 0)
            return locate(arena, policy, entry->json, "agents", err);
        if (policy_agent(arena, policy, entry->name, &(struct agent){0}, err) < 0)
            return -1;
    }
    struct profile_choices choices = {file->default_profile, &file->selectable_profiles};
    if (check_choices(arena, policy, choices, root, "", err) < 0)
        return -1;
    return check_namespaces(arena, policy, json_member(root, "namespaces"), err);
}

const char *policy_workbench_warning(struct arena *arena, const struct policy *policy)
{
    const struct json *json = file_profile(policy, "workbench");
    if (!json || json_member_string(json, "extends"))
        return NULL;
    return arena_format(
        arena,
        "%s: %s: profiles.workbench adjusts the built-in profile, which has root and sudo, but under agentrt 0.1 it extended default; add \"extends\": \"workbench\" or \"extends\": \"default\" to say which you mean",
        policy->path, json_key_position(arena, &policy->source, json));
}

const char *policy_audit_path(struct arena *arena, const struct policy *policy, bool is_rootless)
{
    if (policy->file.audit.path)
        return policy->file.audit.path;
    return is_rootless ? user_file(arena, "XDG_STATE_HOME", ".local/state", "audit.jsonl")
                       : "/var/log/agentrt/audit.jsonl";
}

const char *policy_sessions_path(struct arena *arena, bool is_rootless)
{
    return is_rootless ? user_file(arena, "XDG_STATE_HOME", ".local/state", "sessions")
                       : "/var/lib/agentrt/sessions";
}

int policy_load(struct arena *arena, const char *path, bool is_rootless, struct policy *policy,
                struct error *err)
{
    *policy = (struct policy){.path = path};
    if (!path)
        policy->path = is_rootless ? user_file(arena, "XDG_CONFIG_HOME", ".config", "policy.json")
                                   : "/etc/agentrt/policy.json";

    struct stat status;
    auto_close int fd = open(policy->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    /* A link to nowhere is a policy that cannot be read, not an absent one. */
    if (fd < 0 && !path && errno == ENOENT && lstat(policy->path, &status) < 0)
        return 0;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(err, "policy %s", policy->path);
    if (!S_ISREG(status.st_mode))
        return error_set(err, "policy %s: not a regular file", policy->path);
    if ((status.st_uid != 0 && status.st_uid != geteuid()) || status.st_mode & 022)
        return error_set(
            err,
            "policy %s: others could change it; it must be owned by you or root, and writable by no one else (chmod go-w)",
            policy->path);

    struct text source;
    if (file_read_fd(arena, fd, MAX_POLICY_BYTES, &source, err) < 0 ||
        policy_parse(arena, &source, policy, err) < 0)
        return error_context(err, "policy %s", policy->path);
    return 0;
}
