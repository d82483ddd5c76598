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
    harden_owner(plan, facts, config, mount, user_changed);
    if (is_readonly)
        return;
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
        /* Under "same-ids", a write to a lower layer's setuid program would copy it there with its bit. */
        bool copies_bits =
            plan->saved.profile.user == USER_SAME_IDS && !host_source_is_engine_file(facts, upper);
        struct strings layers = mount_host_paths(plan->arena, mount);
        list_each (path, layers) {
            const struct source_facts *layer = facts_of_source(facts, *path);
            if (layer && (layer == upper || copies_bits))
                list_each (below, layer->sensitive)
                    protect(plan, config, mount->destination, *below);
        }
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
