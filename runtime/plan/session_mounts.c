/*
 * What a sandbox adds to the rules for mounts: the HOME and root of a session or a snapshot, and pins above
 * its read-only paths.
 */
#include <inttypes.h>

#include "libcontainer/rootfs/overlay.h"
#include "runtime/plan/harden.h"
#include "specs/base/path.h"
#include "specs/quantity.h"

#define USUAL_SESSION_DISK (UINT64_C(20) << 30)
#define LAYERS_SIZE (UINT64_C(1) << 20) /* of the tmpfs that the overlay's layers are attached in */

/*
 * Each run gets another range of ids, so the files are stored under one that no process has. Root is mapped
 * too, because the kernel does an overlay's own work as root.
 */
static struct oci_id_mappings stored_range_map(const struct plan *plan)
{
    struct oci_id_mappings map = {0};
    if (plan->needs_id_range) {
        *list_add(plan->arena, &map) =
            (struct oci_id_mapping){STORED_ID_RANGE, FIRST_ID_RANGE, ID_RANGE_SIZE};
        *list_add(plan->arena, &map) = (struct oci_id_mapping){0, 0, 1};
    }
    return map;
}

static struct oci_mount session_bind(struct plan *plan, const char *source, const char *place,
                                     const char *options)
{
    struct oci_mount mount = oci_mount_new(plan->arena, place, "bind", source,
                                           arena_format(plan->arena, "bind nodev %s " OWN_MOUNT, options));
    mount.uid_mappings = mount.gid_mappings = stored_range_map(plan);
    return mount;
}

static void add_layer(struct plan *plan, const char *rule, struct oci_mount layer)
{
    *list_add(plan->arena, &plan->rootfs.layers) = layer;
    plan_change_value(plan, rule, "layers", &oci_mount_shape, NULL, &layer);
}

static bool is_in_stored_range(uint32_t id)
{
    return id - STORED_ID_RANGE < ID_RANGE_SIZE;
}

/*
 * A snapshot may have been taken under a profile with other ids. Its root then gets the owners that the
 * container saw, as an image does.
 */
static struct oci_id_mappings root_layer_map(const struct plan *plan, uint32_t owner)
{
    struct oci_id_mappings map = {0};
    if (is_in_stored_range(owner) == plan->needs_id_range)
        return stored_range_map(plan);
    if (plan->needs_id_range) {
        *list_add(plan->arena, &map) = (struct oci_id_mapping){0, FIRST_ID_RANGE, ID_RANGE_SIZE};
        return map;
    }
    *list_add(plan->arena, &map) = (struct oci_id_mapping){STORED_ID_RANGE, 0, ID_RANGE_SIZE};
    /* Mount points are the host root's, and an overlay cannot copy a directory whose owner has no id. */
    *list_add(plan->arena, &map) = (struct oci_id_mapping){0, STORED_ID_RANGE, 1};
    return map;
}

/* Its HOME goes to the workload's user, whose id on disk would be `stored`. */
static struct oci_id_mappings home_layer_map(const struct plan *plan, uint32_t owner, uint32_t stored)
{
    struct oci_id_mappings map = {0};
    if (owner == stored)
        return stored_range_map(plan);
    uint32_t on_host = plan->needs_id_range ? stored - STORED_ID_RANGE + FIRST_ID_RANGE : stored;
    *list_add(plan->arena, &map) = (struct oci_id_mapping){owner, on_host, 1};
    if (owner && on_host)
        *list_add(plan->arena, &map) = (struct oci_id_mapping){0, 0, 1};
    return map;
}

/* `home` is NULL for a layer of the root. An ordinary user's files are all that user's, in every profile. */
static void add_stored_layer(struct plan *plan, const struct facts *facts, const struct stored_layer *stored,
                             const struct session_home *home)
{
    struct oci_mount layer = session_bind(plan, stored->path, home ? home->place : "/", "ro");
    if (!facts->is_rootless) {
        layer.uid_mappings =
            home ? home_layer_map(plan, stored->uid, home->uid) : root_layer_map(plan, stored->uid);
        layer.gid_mappings = home ? home_layer_map(plan, stored->gid, home->gid) : layer.uid_mappings;
    }
    /* The kernel takes both maps or neither. */
    if (layer.uid_mappings.count && !layer.gid_mappings.count)
        *list_add(plan->arena, &layer.gid_mappings) = (struct oci_id_mapping){0, 0, FIRST_ID_RANGE};
    if (layer.gid_mappings.count && !layer.uid_mappings.count)
        *list_add(plan->arena, &layer.uid_mappings) = (struct oci_id_mapping){0, 0, FIRST_ID_RANGE};
    add_layer(plan, RULE_SNAPSHOT, layer);
}

/* An overlay of the layers that were added for the place. Unless one of them keeps the changes, this does. */
static struct oci_mount overlay_at(struct plan *plan, const char *place, const char *options)
{
    const struct profile_scratch *scratch = &plan->saved.profile.scratch;
    const struct oci_user *user = &plan->config.process.user;
    uint64_t size = scratch->size ? scratch->size : scratch->root_size ? scratch->root_size : LAYERS_SIZE;
    return oci_mount_new(plan->arena, place, "tmpfs", "tmpfs",
                         arena_format(plan->arena,
                                      "nodev %s size=%" PRIu64 " mode=755 uid=%u gid=%u x-agentrt.overlay",
                                      options, size, user->uid, user->gid));
}

void show_snapshot_review(struct plan *plan, const struct plan_request *request)
{
    struct oci_mount *workspace = oci_mount_find(&plan->config, request->workspace);
    struct oci_mount layer = *workspace;
    layer.options = (struct strings){0};
    list_append(plan->arena, &layer.options, workspace->options);
    strings_add(plan->arena, &layer.options, "rro");

    struct oci_mount changes = layer;
    changes.source = path_from(plan->arena, request->review, OVERLAY_UPPER);
    add_layer(plan, RULE_SNAPSHOT, changes);
    add_layer(plan, RULE_SNAPSHOT, layer);
    *workspace = overlay_at(plan, request->workspace, "nosuid");
}

static uint32_t stored_id(const struct plan *plan, const struct oci_id_mappings *map, uint32_t inside)
{
    uint32_t outside = inside;
    if (plan->needs_id_range)
        return STORED_ID_RANGE + inside;
    return oci_id_to_host(map, inside, &outside) ? outside : inside;
}

static struct oci_mount stack_home(struct plan *plan, const struct facts *facts, const char *options)
{
    struct session_home *home = &plan->session_home;
    if (facts->request.session) {
        const char *changes = path_from(plan->arena, facts->request.session_files, SESSION_HOME_CHANGES);
        home->source = path_from(plan->arena, changes, OVERLAY_UPPER);
        home->is_layered = true;
        add_layer(plan, RULE_SESSION, session_bind(plan, changes, home->place, ""));
    }
    list_each (layer, facts->request.home_layers)
        add_stored_layer(plan, facts, layer, home);
    return overlay_at(plan, home->place, options);
}

static void add_home(struct plan *plan, const struct facts *facts)
{
    struct oci_config *config = &plan->config;
    const struct profile *profile = &plan->saved.profile;
    const struct oci_user *user = &config->process.user;
    const char *place = profile->scratch.size
                            ? oci_env_get(&config->process, "HOME")
                            : home_folder(plan->arena, profile, &config->process, facts->passwd);
    oci_env_set(plan->arena, &config->process, "HOME", place);
    plan->session_home = (struct session_home){.place = place,
                                               stored_id(plan, &config->linux.uid_mappings, user->uid),
                                               stored_id(plan, &config->linux.gid_mappings, user->gid)};

    /* It takes the place of the scratch directory, which comes before every bind. */
    size_t index = 0;
    list_each (mount, config->mounts)
        if (strings_contain(&plan->scratch_directories, mount->destination) && !oci_mount_is_bind(mount) &&
            path_below(place, mount->destination))
            index = list_index(config->mounts, mount) + 1;
    if (index && text_is(config->mounts.items[index - 1].destination, place))
        list_remove(&config->mounts, --index);
    const char *options = profile->scratch.size && !profile->scratch.exec ? "nosuid noexec" : "nosuid";
    if (facts->request.home_layers.count) {
        insert_mount(plan, RULE_SNAPSHOT, config, index, stack_home(plan, facts, options));
        return;
    }
    plan->session_home.source = path_from(plan->arena, facts->request.session_files, SESSION_HOME);
    insert_mount(plan, RULE_SESSION, config, index,
                 session_bind(plan, plan->session_home.source, place, options));
}

static void keep_root(struct plan *plan, const struct facts *facts)
{
    plan->rootfs.disposable_root_size = LAYERS_SIZE;
    plan->session_root = path_from(plan->arena, facts->request.session_files, SESSION_ROOT);
    add_layer(plan, RULE_SESSION, session_bind(plan, plan->session_root, "/", ""));
}

static void bound_session(struct plan *plan, const struct plan_request *request)
{
    struct profile *profile = &plan->saved.profile;
    if (profile->ceilings.disk && request->disk > profile->ceilings.disk)
        plan_refuse(plan, RULE_LIMIT_CEILING, "--disk",
                    "--disk is above the ceiling of %s in the profile %s; lower it, or raise ceilings.disk",
                    quantity_format_size(plan->arena, profile->ceilings.disk), plan->saved.profile_name);
    if (request->disk || !profile->limits.disk)
        profile->limits.disk = request->disk ? request->disk : USUAL_SESSION_DISK;
    plan->saved.disk = (struct saved_disk){.folder = request->session_files, .is_layer = true};
    plan_note(plan, "The session's files are watched. The container is killed once they take %s.",
              quantity_format_size(plan->arena, profile->limits.disk));
}

void adopt_session(struct plan *plan, const struct plan_request *request)
{
    plan->saved.session = request->session;
    if (request->session && plan->saved.profile.isolation == ISOLATION_WASM)
        plan_refuse(plan, RULE_PROFILE, "--session",
                    "the tier wasm runs no init that could hold a session open; leave --session out");
    if (request->session)
        bound_session(plan, request);
}

void add_kept_files(struct plan *plan, const struct facts *facts)
{
    add_home(plan, facts);
    if (facts->request.session && !plan->config.root.readonly)
        keep_root(plan, facts);
    list_each (layer, facts->request.root_layers)
        add_stored_layer(plan, facts, layer, NULL);
}

static void pin_between(struct plan *plan, const char *top, const char *folder)
{
    if (text_is(folder, top))
        return;
    pin_between(plan, top, path_parent(plan->arena, folder));
    require_path(plan, RULE_PROTECT, "pinnedPaths", &plan->rootfs.pinned_paths, folder);
}

/* Otherwise the workload could rename a directory above one, and put a writable file at its path. */
void pin_readonly_binds(struct plan *plan)
{
    list_each (inner, plan->config.mounts) {
        const struct oci_mount *outer = NULL;
        for (const struct oci_mount *earlier = plan->config.mounts.items; earlier < inner; earlier++)
            outer = text_is_empty(path_below(inner->destination, earlier->destination)) ? outer : earlier;
        if (outer && oci_mount_is_bind(outer) && oci_mount_is_bind(inner) &&
            mount_is_readonly(plan->arena, inner) && !mount_is_readonly(plan->arena, outer))
            pin_between(plan, outer->destination, path_parent(plan->arena, inner->destination));
    }
}
