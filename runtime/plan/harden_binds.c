/* Hardens binds: the workload's user can use them, but cannot use them to run code on the host. */
#include "runtime/plan/floor.h"
#include "runtime/plan/harden.h"
#include "runtime/plan/host_paths.h"
#include "specs/base/path.h"

static bool is_kubernetes_token(const struct oci_mount *mount)
{
    return text_ends_with(mount->destination, "/run/secrets/kubernetes.io/serviceaccount") ||
           (mount->source && strstr(mount->source, "/kubernetes.io~projected/kube-api-access-"));
}

static void add_range(struct arena *arena, struct oci_id_mappings *map, uint32_t on_disk, uint32_t shown,
                      uint32_t size)
{
    if (size)
        *list_add(arena, map) = (struct oci_id_mapping){on_disk, shown, size};
}

/* An id map in which `a` and `b` trade places. All other ids stay, so that no file loses its owner. */
static struct oci_id_mappings swap_ids(struct arena *arena, uint32_t a, uint32_t b)
{
    struct oci_id_mappings map = {0};
    uint32_t low = a < b ? a : b, high = a < b ? b : a;
    add_range(arena, &map, 0, 0, low);
    add_range(arena, &map, low, high, 1);
    if (high != low) {
        add_range(arena, &map, low + 1, low + 1, high - low - 1);
        add_range(arena, &map, high, low, 1);
    }
    add_range(arena, &map, high + 1, high + 1, OCI_MAX_ID - high);
    return map;
}

static void map_owner(struct plan *plan, const struct facts *facts, const struct oci_config *config,
                      struct oci_mount *mount, const struct source_facts *source)
{
    struct arena *arena = plan->arena;
    enum profile_map_owner when = plan->saved.profile.mounts.map_owner;
    const struct stat *status = &source->status;
    uint32_t uid, gid;
    if (!oci_id_to_host(&config->linux.uid_mappings, config->process.user.uid, &uid) ||
        !oci_id_to_host(&config->linux.gid_mappings, config->process.user.gid, &gid) || status->st_uid == uid)
        return;
    bool is_engine_file = host_source_is_engine_file(facts, source);
    if ((is_engine_file && !S_ISDIR(status->st_mode)) || (status->st_uid == 0 && status->st_mode & S_IWOTH))
        return;
    if (facts->is_rootless || when == MAP_OWNER_NEVER || (status->st_uid == 0 && when != MAP_OWNER_ALWAYS)) {
        const char *fix =
            facts->is_rootless ? "With Podman, use --userns=keep-id:uid=1000,gid=1000."
            : status->st_uid == 0
                ? "Give it to an ordinary user with chown, or set mounts.mapOwner to \"always\"."
                : "Set mounts.mapOwner to \"non-root\".";
        plan_advise(plan, "%s belongs to %s, so the workload cannot write to it. %s", mount->destination,
                    status->st_uid ? arena_format(arena, "uid %u", status->st_uid) : "root", fix);
        return;
    }

    /* The root of a user namespace can become any id in it. So there, map the owner's id and no other. */
    if (config->linux.uid_mappings.count) {
        add_range(arena, &mount->uid_mappings, status->st_uid, uid, 1);
        add_range(arena, &mount->gid_mappings, status->st_gid, gid, 1);
    } else {
        mount->uid_mappings = swap_ids(arena, status->st_uid, uid);
        mount->gid_mappings = swap_ids(arena, status->st_gid, gid);
    }
    /*
     * If the workload set a setuid bit here, the file would be setuid root on the host, whatever this mount's
     * options.
     */
    plan->saved.forbids_setuid_bits |= status->st_uid == 0 || status->st_gid == 0;
    if (status->st_uid == 0 && strings_contain(&plan->saved.profile.seccomp.allow_groups, "nested"))
        plan_refuse(
            plan, "profile", "mounts.mapOwner",
            "%s belongs to root, and with the seccomp group nested the workload could give files there capabilities on the host; chown it to an ordinary user",
            mount->source);
    require_options(plan, "map-owner", mount, "x-agentrt.try-idmap");
    plan_change(plan, "map-owner", arena_format(arena, "%s.uidMappings", oci_mount_place(arena, mount)),
                json_unsigned(arena, status->st_uid), json_unsigned(arena, config->process.user.uid));
}

static void protect(struct plan *plan, struct oci_config *config, const char *destination, const char *below)
{
    struct arena *arena = plan->arena;
    /*
     * Pin each directory on the way. Otherwise the workload could rename one, and make a new one with an
     * unprotected file in its place.
     */
    for (const char *end = below; *end; end += *end == '/') {
        end = strchrnul(end, '/');
        const char *pinned = path_from(arena, destination, arena_copy(arena, below, (size_t)(end - below)));
        require_path(plan, "protect", "pinnedPaths", &plan->rootfs.pinned_paths, pinned);
    }
    require_path(plan, "protect", "linux.readonlyPaths", &config->linux.readonly_paths,
                 path_from(arena, destination, below));
}

static void harden_bind(struct plan *plan, const struct facts *facts, struct oci_config *config,
                        struct oci_mount *mount, bool user_changed)
{
    struct arena *arena = plan->arena;
    const struct source_facts *source = facts_of_source(facts, mount->source);
    if (!source)
        return;
    struct mount_options options = mount_options_parse(arena, &mount->options);
    bool is_readonly = mount_options_are_readonly(&options);
    bool is_device = S_ISCHR(source->status.st_mode) || S_ISBLK(source->status.st_mode);
    require_options(
        plan, "binds", mount,
        arena_format(arena, "rnosuid %s %s", is_device ? "" : "rnodev", is_readonly ? "rro" : ""));

    /* Mask the sockets, but not in an engine's volume: those are there for containers to share. */
    bool is_engine_file = host_source_is_engine_file(facts, source);
    list_each (below, source->sockets)
        if (!is_engine_file && !floor_allows_socket(&plan->saved.profile, source, *below))
            require_path(plan, "control-socket", "linux.maskedPaths", &config->linux.masked_paths,
                         path_from(arena, mount->destination, *below));
    if (is_readonly)
        return;
    if (user_changed && (S_ISDIR(source->status.st_mode) || S_ISREG(source->status.st_mode)) &&
        !mount->uid_mappings.count && !(options.behaviour & MOUNT_IDMAP))
        map_owner(plan, facts, config, mount, source);
    list_each (below, source->sensitive)
        protect(plan, config, mount->destination, *below);
}

/* Writes to an overlay land in its upper layer, a directory of the host's. So protect that like a bind. */
static void harden_overlay(struct plan *plan, const struct facts *facts, struct oci_config *config,
                           struct oci_mount *mount)
{
    require_options(plan, "binds", mount, "rnosuid rnodev");
    struct mount_options options = mount_options_parse(plan->arena, &mount->options);
    list_each (option, options.data) {
        const struct source_facts *upper = facts_of_source(facts, text_after(*option, "upperdir="));
        if (!upper)
            continue;
        list_each (below, upper->sensitive)
            protect(plan, config, mount->destination, *below);
    }
}

void harden_binds(struct plan *plan, const struct facts *facts, struct oci_config *config, bool user_changed)
{
    for (size_t i = config->mounts.count; i-- > 0;) {
        struct oci_mount *mount = &config->mounts.items[i];
        if (plan->saved.profile.keep_kubernetes_token || !is_kubernetes_token(mount))
            continue;
        plan_change(plan, "kubernetes-token", oci_mount_place(plan->arena, mount),
                    shape_encode(plan->arena, &oci_mount_shape, mount), NULL);
        list_remove(&config->mounts, i);
    }
    list_each (mount, config->mounts)
        if (oci_mount_is_bind(mount))
            harden_bind(plan, facts, config, mount, user_changed);
        else if (text_is(mount->type, "overlay"))
            harden_overlay(plan, facts, config, mount);
}
