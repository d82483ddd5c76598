#include "runtime/plan/profile_check.h"

#include "libcontainer/security/identity.h"
#include "runtime/audit/alerts.h"
#include "runtime/plan/floor.h"
#include "specs/allow_entry.h"

static int check_credentials(const struct profile *profile, struct error *err)
{
    if (profile->credentials.count > MAX_CREDENTIALS)
        return error_set(err, "credentials: a profile may have at most %d", MAX_CREDENTIALS);
    list_each (credential, profile->credentials) {
        if (profile->network.mode == NETWORK_MODE_OPEN)
            return error_set(
                err, "credentials: they need the proxy, which network.mode \"open\" lacks; use \"public\"");
        if (!credential->file)
            return error_set(err, "credentials: %s has no \"file\"; name the one that holds the secret",
                             credential->env);
        if (!credential->hosts.count)
            return error_set(err, "credentials: %s has no hosts; name those that it is for", credential->env);
        if (credential->sign && (credential->headers.count || credential->query.count))
            return error_set(
                err, "credentials: %s has \"sign\", so it is never sent; remove \"headers\" and \"query\"",
                credential->env);
        for (const struct profile_credential *other = profile->credentials.items; other < credential; other++)
            if (text_is(other->env, credential->env))
                return error_set(err, "credentials: %s is there twice; give each its own variable",
                                 credential->env);
    }
    return 0;
}

static int check_sending(const struct profile *profile, struct error *err)
{
    const struct profile_network *network = &profile->network;
    if (network->mode == NETWORK_MODE_OPEN && profile_limits_sending(profile))
        return error_set(err,
                         "network.%s: it needs the proxy, which network.mode \"open\" lacks; use \"public\"",
                         network->requests.count ? "requests"
                         : network->max_sent     ? "maxSent"
                                                 : "sendRate");
    list_each (rule, network->requests) {
        size_t index = list_index(network->requests, rule);
        if (!rule->hosts.count)
            return error_set(err, "network.requests[%zu]: it has no hosts; name those that it is for", index);
        list_each (host, rule->hosts) /* a host group may have brought an address */
            if (allow_entry_parse_web_host(*host, &(struct allow_entry){0}, err) < 0)
                return error_context(err, "network.requests[%zu]", index);
    }
    return 0;
}

static int check_user(const struct profile *profile, struct error *err)
{
    bool has_namespace = profile_has_user_namespace(profile);
    if (profile->sudo && !has_namespace)
        return error_set(
            err,
            "sudo: a setuid program would be the host's root; set \"user\" to \"same-ids\", or \"sudo\" to false");
    if (profile->require_unused_ids && !has_namespace)
        return error_set(
            err,
            "requireUnusedIds: this \"user\" always has the host's own ids; set it to \"same-ids\" or \"namespaced-root\"");
    bool has_engines_root = profile->isolation == ISOLATION_NATIVE || profile->isolation == ISOLATION_GVISOR;
    if (!has_engines_root && (profile->sudo || profile->user == USER_SAME_IDS))
        return error_set(
            err,
            "isolation: only \"native\" and \"gvisor\" have \"sudo\" and the user \"same-ids\"; extend dev instead");
    return 0;
}

/* Entries are compared with paths as they stand. No shell, and no rule of .gitignore, reads them first. */
static int check_protected_paths(const struct strings *paths, struct error *err)
{
    auto_arena struct arena arena = {0};
    list_each (path, *paths) {
        bool is_pattern =
            strchr("~$!", **path) || strchr(*path, '\\') || (strchr(*path, '{') && strchr(*path, ','));
        bool has_blank_end = **path == ' ' || text_ends_with(*path, " ");
        if (is_pattern || has_blank_end || !text_is(*path, text_printable(&arena, *path)))
            return error_set(
                err,
                "mounts.protect[%zu]: \"%.200s\" would match nothing, as it is taken letter by letter; give a "
                "path inside the bind, such as \".github/workflows\"",
                list_index(*paths, path), text_printable(&arena, *path));
    }
    return 0;
}

int profile_check(const struct profile *profile, struct error *err)
{
    if (check_credentials(profile, err) < 0 || check_sending(profile, err) < 0 ||
        check_user(profile, err) < 0 || alerts_check(profile, err) < 0 ||
        check_protected_paths(&profile->mounts.protect, err) < 0)
        return -1;
    list_each (service, profile->network.services) /* a host group may have brought an address */
        if (allow_entry_parse_service(*service, &(struct allow_entry){0}, err) < 0)
            return error_context(err, "network.services");
    list_each (name, profile->capabilities.names)
        if (capability_number(*name) < 0 || floor_forbids_capability(capability_number(*name)))
            return error_set(err, "capabilities: %.80s is unknown, or amounts to root on the host; remove it",
                             *name);
    if (profile->root == ROOT_DISPOSABLE && !profile->scratch.root_size)
        return error_set(err, "scratch.rootSize: a disposable root needs a size");

    const struct profile_limits *limits = &profile->limits, *ceilings = &profile->ceilings;
    const struct {
        const char *key;
        uint64_t limit, ceiling;
    } pairs[] = {{"memory", limits->memory, ceilings->memory},
                 {"cpus", limits->cpus, ceilings->cpus},
                 {"pids", limits->pids, ceilings->pids},
                 {"timeout", limits->timeout, ceilings->timeout},
                 {"disk", limits->disk, ceilings->disk}};
    array_each (pair, pairs)
        if (pair->ceiling && pair->limit > pair->ceiling)
            return error_set(err, "limits.%s is above ceilings.%s, which may be inherited; set both",
                             pair->key, pair->key);
    return 0;
}
