/* What is done for the file tree before the container's init exists, with the runtime's privilege. */
#include <errno.h>

#include "libcontainer/rootfs/overlay.h"
#include "libcontainer/rootfs/rootfs.h"
#include "specs/base/fd.h"
#include "specs/base/log.h"

static int map_ids(struct rootfs *rootfs, struct planned_mount *planned, int user_namespace,
                   struct error *err)
{
    const struct oci_mount *config = planned->config;
    struct id_maps maps = {config->uid_mappings, config->gid_mappings};
    if (!maps.uids.count && !rootfs->extras.maps_root) /* which has that namespace already */
        maps = id_maps_of(rootfs->config);
    if (!maps.uids.count && user_namespace < 0)
        return error_set(err, "an idmapped mount needs uidMappings, or a container with a user namespace");
    if (planned->mount < 0)
        return error_set(err, "only root can make an idmapped mount");

    auto_close int made = maps.uids.count ? user_namespace_make(&maps, err) : -1;
    if (maps.uids.count && made < 0)
        return -1;
    if (mount_map_ids(planned->mount, made >= 0 ? made : user_namespace,
                      planned->options.behaviour & MOUNT_IDMAP_RECURSIVE) < 0)
        return error_errno(err, "the file system of %s cannot be idmapped", config->source);
    return 0;
}

static void resize(struct rootfs *rootfs, const struct planned_mount *planned)
{
    struct error err;
    const char *size =
        arena_format(rootfs->arena, "size=%llu", (unsigned long long)rootfs->extras.resized_size);
    if (mount_reconfigure(planned->source->fd, &(struct strings){&size, 1, 0}, &err) < 0)
        log_warning("%s keeps the size that the engine gave it: %s", planned->config->destination,
                    err.message);
}

static int plan_bind(struct rootfs *rootfs, struct sources *sources, struct planned_mount *planned,
                     int user_namespace, struct error *err)
{
    planned->source = sources_open(rootfs->arena, sources, planned->config->source, err);
    if (!planned->source)
        return -1;
    if (text_is(planned->source->path, rootfs->extras.resized_source))
        resize(rootfs, planned);
    /* An ordinary user gets EPERM here. Init then clones the mount later, inside the user namespace. */
    planned->mount = mount_clone(planned->source->fd, planned->options.behaviour & MOUNT_RECURSIVE);
    if (planned->mount < 0 && errno != EPERM)
        return error_errno(err, "bind %s", planned->source->path);

    /*
     * A clone starts as a peer of its source. Unless we change its propagation, whatever we mount below it
     * would also appear on the host.
     */
    struct mount_attr detach = {.propagation = rootfs->propagation & MS_PRIVATE ? MS_PRIVATE : MS_SLAVE};
    if (planned->mount >= 0 && !(rootfs->propagation & MS_SHARED) &&
        mount_change(planned->mount, detach, true) < 0)
        return error_errno(err, "set the propagation of %s", planned->source->path);

    bool wants_idmap = planned->options.behaviour & MOUNT_IDMAP || planned->config->uid_mappings.count;
    if (wants_idmap && map_ids(rootfs, planned, user_namespace, err) < 0) {
        if (!(planned->options.behaviour & MOUNT_IDMAP_IF_POSSIBLE))
            return -1;
        log_warning("%s keeps its owner, and may not be writable: %s", planned->config->destination,
                    err->message);
    }
    return 0;
}

static int plan_mount(struct rootfs *rootfs, struct sources *sources, const struct oci_mount *config,
                      int user_namespace, struct error *err)
{
    struct planned_mount *planned = list_add(rootfs->arena, &rootfs->mounts);
    *planned =
        (struct planned_mount){config, mount_options_parse(rootfs->arena, &config->options), .mount = -1};
    unsigned behaviour = planned->options.behaviour;
    if (behaviour & (MOUNT_COPY_UP | MOUNT_OVERLAY) && !text_is(config->type, "tmpfs"))
        return error_set(err, "tmpcopyup works only on a tmpfs");
    if (behaviour & MOUNT_REMOUNT)
        return 0;
    if (!rootfs->extras.has_plain_sources)
        planned->source_in_root = mount_source_in_root(rootfs->arena, rootfs->config, config);
    if (planned->source_in_root && (behaviour & MOUNT_IDMAP || config->uid_mappings.count))
        return error_set(err,
                         "a bind from an earlier mount cannot be idmapped; bind that mount's source instead");
    if (planned->source_in_root)
        return 0;
    if (oci_mount_is_bind(config))
        return plan_bind(rootfs, sources, planned, user_namespace, err);
    if (behaviour & MOUNT_IDMAP || config->uid_mappings.count)
        return error_set(err, "only a bind can be idmapped");
    return 0;
}

int rootfs_plan(struct rootfs *rootfs, struct sources *sources, int user_namespace, struct error *err)
{
    const struct oci_config *config = rootfs->config;
    rootfs->root_place = rootfs->root = rootfs->dev = rootfs->cover_directory = -1;
    rootfs->user_namespace = user_namespace;
    if (config->linux.rootfs_propagation &&
        names_lookup(mount_propagations, config->linux.rootfs_propagation, "linux.rootfsPropagation",
                     &rootfs->propagation, err) < 0)
        return -1;

    rootfs->root_source = sources_open(rootfs->arena, sources, config->root.path, err);
    if (!rootfs->root_source)
        return error_context(err, "root.path");
    if (!S_ISDIR(rootfs->root_source->status.st_mode))
        return error_code(err, ENOTDIR, "root.path: %s", config->root.path);
    /* Where the config brings the user namespace, the image's owners already suit it. */
    if (rootfs->extras.disposable_root_size && rootfs->owners.uids.count &&
        overlay_clone_layers(rootfs->arena, rootfs->root_source->fd, user_namespace,
                             rootfs->extras.unstacks_root, &rootfs->root_layers, err) < 0)
        return error_context(err, "root.path");

    list_each (layer, rootfs->extras.layers) {
        struct planned_mount *planned = list_add(rootfs->arena, &rootfs->layers);
        *planned =
            (struct planned_mount){layer, mount_options_parse(rootfs->arena, &layer->options), .mount = -1};
        if (plan_bind(rootfs, sources, planned, user_namespace, err) < 0)
            return error_context(err, "a layer of %s", layer->destination);
    }
    list_each (mount, config->mounts)
        if (plan_mount(rootfs, sources, mount, user_namespace, err) < 0)
            return error_context(err, "%s at %s", oci_mount_label(rootfs->arena, mount), mount->destination);
    return 0;
}

void rootfs_close(struct rootfs *rootfs)
{
    list_each (planned, rootfs->mounts)
        fd_close(&planned->mount);
    list_each (planned, rootfs->layers)
        fd_close(&planned->mount);
    list_each (layer, rootfs->root_layers)
        fd_close(layer);
}
