/*
 * Which ids of the host stand behind a container's user namespace, and the rules for `"user": "same-ids"`,
 * under which every file has the same owner inside as on the host's disk.
 */
#include <sched.h>

#include "runtime/plan/harden.h"
#include "runtime/plan/host_paths.h"
#include "specs/base/path.h"

/* Ids that no distribution gives to an account. They make room in the range for some that are above it. */
#define FIRST_SPARE_ID 65488U
#define SPARE_IDS 32U

static bool is_device(const struct source_facts *source)
{
    return S_ISCHR(source->status.st_mode) || S_ISBLK(source->status.st_mode);
}

/* NULL for any other mount, and for a bind whose owners the config maps by itself. */
static const struct source_facts *source_to_map(const struct facts *facts, const struct oci_mount *mount)
{
    const struct source_facts *source =
        oci_mount_is_bind(mount) && !mount->uid_mappings.count ? facts_of_source(facts, mount->source) : NULL;
    return source && !is_device(source) ? source : NULL;
}

/* The first place that the workload must be able to write to, and that the kernel cannot idmap. */
static const char *obstacle_to_range(struct arena *arena, const struct facts *facts,
                                     const struct oci_config *config)
{
    if (facts->root.lacks_idmap && facts->profile.root != ROOT_DISPOSABLE)
        return "the root";
    list_each (mount, config->mounts) {
        const struct source_facts *source = source_to_map(facts, mount);
        if (source && source->lacks_idmap && !mount_is_readonly(arena, mount))
            return arena_format(arena, "the bind at %s", mount->destination);
    }
    return NULL;
}

/* A config that `explain` printed has our own user namespace. That is planned anew, not taken for an
 * engine's. */
static bool has_planned_namespace(const struct oci_config *config)
{
    const struct oci_id_mapping *first = config->linux.uid_mappings.items;
    return oci_namespace_is_new(config, "user") && config->linux.uid_mappings.count &&
           (first->host_id == FIRST_ID_RANGE || (first->host_id == 0 && first->size == FIRST_ID_RANGE));
}

enum container_ids choose_ids(struct arena *arena, const struct facts *facts, const struct oci_config *config)
{
    if (!profile_has_user_namespace(&facts->profile))
        return IDS_NOT_MAPPED;
    if (facts->is_rootless || (oci_namespace_find(config, "user") && !has_planned_namespace(config)))
        return IDS_ENGINE;
    return facts->profile.user == USER_SAME_IDS && obstacle_to_range(arena, facts, config) ? IDS_HOST
                                                                                           : IDS_UNUSED;
}

static void add_high_id(struct arena *arena, struct oci_ids *ids, uint32_t id)
{
    list_each (known, *ids)
        if (*known == id)
            return;
    if (id >= ID_RANGE_SIZE && ids->count < SPARE_IDS)
        *list_add(arena, ids) = id;
}

static struct oci_id_mappings range_with(struct arena *arena, const struct oci_ids *high)
{
    struct oci_id_mappings map = {0};
    uint32_t next = high->count ? FIRST_SPARE_ID : ID_RANGE_SIZE;
    *list_add(arena, &map) = (struct oci_id_mapping){0, FIRST_ID_RANGE, next};
    list_each (id, *high)
        *list_add(arena, &map) = (struct oci_id_mapping){*id, FIRST_ID_RANGE + next++, 1};
    if (high->count)
        *list_add(arena, &map) = (struct oci_id_mapping){next, FIRST_ID_RANGE + next, ID_RANGE_SIZE - next};
    return map;
}

/* Directory services hand out ids far above 65535, and platforms run containers as the user who owns a bind.
 */
static struct id_maps unused_ids(struct arena *arena, const struct facts *facts, const struct oci_user *user)
{
    struct oci_ids uids = {0}, gids = {0};
    add_high_id(arena, &uids, user->uid);
    add_high_id(arena, &gids, user->gid);
    list_each (gid, user->additional_gids)
        add_high_id(arena, &gids, *gid);
    list_each (source, facts->sources) {
        add_high_id(arena, &uids, source->status.st_uid);
        add_high_id(arena, &gids, source->status.st_gid);
    }
    return (struct id_maps){range_with(arena, &uids), range_with(arena, &gids)};
}

/* They end below the ranges of other containers, and below the uid of our helpers. */
static struct id_maps host_ids(struct arena *arena)
{
    struct oci_id_mappings map = {0};
    *list_add(arena, &map) = (struct oci_id_mapping){0, 0, FIRST_ID_RANGE};
    return (struct id_maps){map, map};
}

static void set_map(struct plan *plan, const char *path, struct oci_id_mappings *map,
                    struct oci_id_mappings to)
{
    plan_change_value(plan, RULE_USER, path, ARRAY_OF(&oci_id_mapping_shape), map->count ? map : NULL, &to);
    *map = to;
}

static void accept_host_ids(struct plan *plan, const char *obstacle)
{
    const struct profile *profile = &plan->saved.profile;
    if (profile->require_unused_ids)
        plan_refuse(
            plan, RULE_PROFILE, "requireUnusedIds",
            "this kernel cannot idmap %s, so the container's ids would be the host's own numbers; use a newer kernel or another file system, or unset requireUnusedIds in the profile %s",
            obstacle, plan->saved.profile_name);
    plan_note(
        plan,
        "The container's ids are the host's own numbers, with no capability on the host, because this kernel cannot idmap %s.",
        obstacle);
    if (profile->mounts.allow_sockets.count)
        plan_warn(plan, "the servers behind mounts.allowSockets see this container's root as the host's");
}

void give_same_ids(struct plan *plan, const struct facts *facts, struct oci_config *config)
{
    struct arena *arena = plan->arena;
    bool is_unused = plan->saved.ids == IDS_UNUSED;
    struct id_maps maps = is_unused ? unused_ids(arena, facts, &config->process.user) : host_ids(arena);
    if (!oci_namespace_find(config, "user"))
        list_add(arena, &config->linux.namespaces)->type = "user";
    set_map(plan, "linux.uidMappings", &config->linux.uid_mappings, maps.uids);
    set_map(plan, "linux.gidMappings", &config->linux.gid_mappings, maps.gids);
    plan->needs_id_range = plan->rootfs.maps_root = is_unused;
    if (is_unused)
        plan_note(plan, "The container's ids are a range that no user of the host has.");
    else
        accept_host_ids(plan, obstacle_to_range(arena, facts, config));
}

static void map_mounts(struct plan *plan, const struct facts *facts, struct oci_config *config)
{
    list_each (mount, config->mounts) {
        const struct source_facts *source = source_to_map(facts, mount);
        if (source && !source->lacks_idmap)
            require_options(plan, RULE_MAP_OWNER, mount, "ridmap");
        else if (source || text_is(mount->type, "overlay"))
            plan_warn(plan, "%s cannot be idmapped, so its files belong to nobody in the container",
                      mount->destination);
    }
}

/*
 * With the host's ids, the container's root is uid 0, which owns /proc's entries and device nodes. It needs
 * no capability to use those, or to change their modes for the whole host. So mask them, or make them
 * read-only.
 */
static void keep_kernel_from_root(struct plan *plan, const struct facts *facts, struct oci_config *config)
{
    struct oci_linux *linux = &config->linux;
    list_each (path, facts->proc.private_entries)
        require_path(plan, RULE_HOST_IDS, "linux.maskedPaths", &linux->masked_paths, *path);
    list_each (path, facts->proc.public_entries)
        require_path(plan, RULE_HOST_IDS, "linux.readonlyPaths", &linux->readonly_paths, *path);
    /* A device can still be written to through a read-only mount. */
    list_each (mount, config->mounts) {
        const struct source_facts *source = facts_of_source(facts, mount->source);
        if (oci_mount_is_bind(mount) && source && is_device(source))
            require_options(plan, RULE_HOST_IDS, mount, "ro");
    }
}

/* An engine keeps its own volumes from the host's users. A disk or share that it mounts there has other
 * users. */
static bool is_engine_private(const struct facts *facts, const struct source_facts *source)
{
    return host_source_is_engine_file(facts, source) && !source->is_open_to_all && !source->is_mounted_volume;
}

static bool overlaps_root(const struct facts *facts, const struct source_facts *source)
{
    const char *root = facts->root.names.items[0];
    list_each (name, source->names)
        if (path_below(root, *name) || path_below(*name, root))
            return true;
    return false;
}

/* A write through mmap leaves a setuid bit in place, and so does a change of the file's ACL. */
static void forbid_setuid_in_bind(struct plan *plan, const struct facts *facts, struct oci_mount *mount,
                                  const struct source_facts *source)
{
    plan->saved.forbids_setuid_bits = true;
    if (source->is_privileged_program)
        require_options(plan, RULE_SETUID_BITS, mount, "ro");
    if (overlaps_root(facts, source))
        plan_refuse(
            plan, RULE_HOST_PATH, oci_mount_label(plan->arena, mount),
            "%s and the container's root share files, so a setuid program could be moved out of the root; bind a directory apart from it",
            source->path);
}

static bool may_set_file_capabilities(const struct profile *profile)
{
    return profile->capabilities.as_asked ||
           capability_is_among("CAP_SETFCAP", &profile->capabilities.names) ||
           profile_allows_group(profile, "nested");
}

/* A file that the container's root makes in a bind is root's on the host, where our nosuid does not apply. */
static void keep_setuid_from_host(struct plan *plan, const struct facts *facts, struct oci_config *config)
{
    struct saved_plan *saved = &plan->saved;
    /* With the host's ids, root also owns any file that it was given as stdout. */
    saved->forbids_setuid_bits |= saved->ids == IDS_HOST;
    list_each (mount, config->mounts) {
        struct strings paths = mount_host_paths(plan->arena, mount);
        list_each (path, paths) {
            const struct source_facts *source = facts_of_source(facts, *path);
            if (source && !mount_is_readonly(plan->arena, mount) && !is_device(source) &&
                !is_engine_private(facts, source))
                forbid_setuid_in_bind(plan, facts, mount, source);
        }
    }
    if (saved->forbids_setuid_bits && may_set_file_capabilities(&saved->profile))
        plan_refuse(
            plan, RULE_PROFILE, "capabilities",
            "with CAP_SETFCAP or the seccomp group nested, the workload could give the host's files capabilities; remove that from the profile %s",
            saved->profile_name);

    bool keeps_changes =
        !config->root.readonly && !plan->rootfs.disposable_root_size && !facts->request.has_image;
    bool may_have_bits = !saved->forbids_setuid_bits || saved->profile.sudo;
    if (keeps_changes && may_have_bits && facts->root.is_open_to_all)
        plan_warn(
            plan,
            "the host's users can reach %s, and could run a setuid program that the workload makes there; close a directory above it with chmod go-rwx",
            config->root.path);
    /* Under a tier the call would come from its file server, which can make any mount its root. */
    saved->sets_bits_in_root = saved->forbids_setuid_bits && saved->profile.sudo && !config->root.readonly &&
                               saved->profile.isolation == ISOLATION_NATIVE;
    if (saved->forbids_setuid_bits)
        plan_note(plan, "Setuid and setgid bits can be set %s.",
                  saved->sets_bits_in_root ? "only in the container's root, not in its other mounts"
                                           : "nowhere");
}

void harden_same_ids(struct plan *plan, const struct facts *facts, struct oci_config *config)
{
    enum container_ids ids = plan->saved.ids;
    if (ids == IDS_ENGINE) {
        plan_note(plan, "The container's ids are those of the engine's own user namespace.");
        plan->saved.forbids_setuid_bits = true;
        return;
    }
    if (ids == IDS_UNUSED)
        map_mounts(plan, facts, config);
    else
        keep_kernel_from_root(plan, facts, config);
    keep_setuid_from_host(plan, facts, config);
}
