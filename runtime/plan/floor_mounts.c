/* The floor's refusals of roots and mounts. */
#include <fnmatch.h>
#include <sys/sysmacros.h>

#include "runtime/plan/floor.h"
#include "runtime/plan/host_paths.h"
#include "specs/base/path.h"

#define CONTROL_REMEDY                                                                                       \
    "which gives root on the host; start sibling containers through your orchestrator's API instead"

/* One host path that a mount shows. Each judge below returns whether it has settled the matter. */
struct showing {
    struct plan *plan;
    const struct facts *facts;
    const char *path; /* of the mount in the config */
    const struct source_facts *source;
    enum path_use use;
};

bool floor_allows_socket(const struct profile *profile, const struct source_facts *source, const char *below)
{
    auto_arena struct arena arena = {0};
    struct strings names = source->names;
    names.capacity = 0; /* copied, not changed */
    strings_add(&arena, &names, source->path);
    list_each (pattern, profile->mounts.allow_sockets)
        list_each (name, names)
            if (fnmatch(*pattern, path_clean(&arena, path_from(&arena, *name, below)), FNM_PATHNAME) == 0)
                return true;
    return false;
}

static bool judge_control_sockets(const struct showing *showing, const struct strings *names)
{
    const struct source_facts *source = showing->source;
    list_each (name, *names) {
        const char *socket = source->is_control_socket
                                 ? *name
                                 : host_path_control_socket(showing->plan->arena, showing->facts, *name,
                                                            S_ISREG(source->status.st_mode));
        if (!socket)
            continue;
        if (text_is(socket, source->path))
            plan_refuse(showing->plan, RULE_CONTROL_SOCKET, showing->path, "%s binds %s, " CONTROL_REMEDY,
                        showing->path, source->path);
        else
            plan_refuse(showing->plan, RULE_CONTROL_SOCKET, showing->path,
                        "%s binds %s, and with it %s, " CONTROL_REMEDY, showing->path, source->path, socket);
        return true;
    }
    return false;
}

static bool judge_other_sockets(const struct showing *showing)
{
    const struct source_facts *source = showing->source;
    const struct profile *profile = &showing->plan->saved.profile;
    bool is_allowed = floor_allows_socket(profile, source, "") ||
                      strings_contain(&showing->facts->cdi.sockets, source->names.items[0]);
    const char *found = S_ISSOCK(source->status.st_mode) && !is_allowed ? "" : NULL;
    if (source->lacks_listener_list)
        plan_warn(showing->plan,
                  "/proc/net/unix cannot be read, so a socket that listens deep in %s would be missed",
                  source->path);
    list_each (below, source->sockets) {
        if (host_name_is_control_socket(path_last(*below))) {
            plan_refuse(showing->plan, RULE_CONTROL_SOCKET, showing->path,
                        "%s binds %s, which holds %s, " CONTROL_REMEDY, showing->path, source->path, *below);
            return true;
        }
        /*
         * Refuse a socket that listens, because a mask over it would be lost when its server makes it anew.
         * Other socket files are only masked (harden_binds.c).
         */
        if (strings_contain(&source->listening_sockets, *below) &&
            !floor_allows_socket(profile, source, *below))
            found = *below;
    }
    if (found)
        plan_refuse(
            showing->plan, RULE_CONTROL_SOCKET, showing->path,
            "%s gives access to the host's socket %s%s%s; leave it out, or add it to the profile's mounts.allowSockets",
            showing->path, source->path, *found ? "/" : "", found);
    return found;
}

static bool judge_device(const struct showing *showing)
{
    const struct stat *status = &showing->source->status;
    if (!S_ISCHR(status->st_mode) && !S_ISBLK(status->st_mode))
        return false;
    struct device_number device = {S_ISBLK(status->st_mode), major(status->st_rdev), minor(status->st_rdev)};
    /* Terminals are among the default devices, but a node in the host's devpts leads to someone's session. */
    if (!floor_allows_device(showing->facts, device) || showing->source->is_kernel_interface)
        plan_refuse(showing->plan, RULE_DEVICE, showing->path,
                    "%s binds the device %s; add it to the profile's devices.allow", showing->path,
                    showing->source->path);
    return true;
}

static bool refuse_exposure(const struct showing *showing, const char *exposed)
{
    bool is_root = showing->source == &showing->facts->root;
    /* The user of `sandbox` has written no config in which to look a mount up. */
    if (exposed && !is_root && showing->facts->request.has_no_engine)
        plan_refuse(showing->plan, RULE_HOST_PATH, showing->path,
                    "showing %s in the sandbox exposes %s; show less, or a copy of what is needed",
                    showing->source->path, exposed);
    else if (exposed)
        plan_refuse(showing->plan, RULE_HOST_PATH, showing->path, "%s %s %s, which exposes %s; %s",
                    showing->path, is_root ? "is" : "binds", showing->source->path, exposed,
                    is_root ? "unpack an image into a folder of its own"
                            : "copy what is needed into a folder of its own, and bind that");
    return exposed;
}

static bool judge_places(const struct showing *showing, const struct strings *names)
{
    list_each (name, *names)
        if (refuse_exposure(showing,
                            host_path_exposes(showing->plan->arena, showing->facts, *name, showing->use)))
            return true;
    return false;
}

static void judge_source(const struct showing *showing)
{
    const struct source_facts *source = showing->source;
    if (strings_contain(&source->names, "/")) {
        refuse_exposure(showing, "the host's root");
        return;
    }
    if (judge_control_sockets(showing, &source->names) || judge_device(showing) ||
        judge_places(showing, &source->names) || judge_control_sockets(showing, &source->shown) ||
        judge_places(showing, &source->shown) || judge_other_sockets(showing))
        return;
    /*
     * Check the path as it was written, too. /etc/localtime is a symlink out of /etc, and writing to its
     * target changes the host's settings all the same.
     */
    if (showing->use == USE_WRITE && path_below(path_clean(showing->plan->arena, source->path), "/etc"))
        refuse_exposure(showing, "the host's /etc");
    else if (source->is_kernel_interface)
        refuse_exposure(showing, "the host's kernel interfaces");
    else if (source->credential_folder)
        refuse_exposure(showing, arena_format(showing->plan->arena, "the credentials in its %s",
                                              source->credential_folder));
    else /* ~/.ssh is often a link to a folder whose own name says nothing */
        refuse_exposure(showing,
                        host_path_credentials(showing->plan->arena, showing->facts,
                                              path_clean(showing->plan->arena, source->path), showing->use));
}

static void judge_file_system(struct plan *plan, const struct oci_mount *mount, bool is_readonly,
                              const char *path)
{
    if (!text_is_one_of(mount->type, "tmpfs proc sysfs devpts mqueue cgroup cgroup2 overlay"))
        plan_refuse(
            plan, RULE_PRIVILEGED, path,
            "%s mounts a file system of type %s, which reaches the host's kernel or disks; mount it on the host and bind it",
            path, mount->type);
    else if (text_is(mount->type, "sysfs") && !is_readonly)
        plan_refuse(plan, RULE_PRIVILEGED, path,
                    "%s makes /sys writable; remove --privileged, or add the option \"ro\"", path);
    /* The masks cover paths below /proc and /sys, so a mount anywhere else would have none. */
    else if ((text_is(mount->type, "proc") && !text_is(mount->destination, "/proc")) ||
             (text_is(mount->type, "sysfs") && !text_is(mount->destination, "/sys")))
        plan_refuse(plan, RULE_PRIVILEGED, path, "%s mounts a second, unmasked %s at %s; use the usual one",
                    path, mount->type, mount->destination);
}

static bool is_only_lower_layer(struct arena *arena, const struct mount_options *options, const char *path)
{
    return !strings_contain(&options->data, arena_format(arena, "upperdir=%s", path)) &&
           !strings_contain(&options->data, arena_format(arena, "workdir=%s", path));
}

/* An image that the engine mounts for the container lies among the engine's data, as the root does. */
static enum path_use use_of(struct arena *arena, const struct facts *facts, const struct oci_mount *mount,
                            const struct source_facts *source)
{
    struct mount_options options = mount_options_parse(arena, &mount->options);
    bool is_readonly = mount_options_are_readonly(&options), is_bind = oci_mount_is_bind(mount);
    bool is_image = is_bind ? is_readonly && !source->is_in_container_layer
                            : is_only_lower_layer(arena, &options, source->path);
    if (is_image && !source->shown.count &&
        host_source_layer(arena, facts, source, is_bind ? AS_BIND : AS_LOWER_LAYER))
        return USE_AS_ROOT;
    return is_readonly ? USE_READ : USE_WRITE;
}

static void judge_mount(struct plan *plan, const struct facts *facts, const struct oci_mount *mount,
                        const char *path)
{
    struct mount_options options = mount_options_parse(plan->arena, &mount->options);
    bool is_readonly = mount_options_are_readonly(&options);
    if ((options.own.propagation | options.tree.propagation) & MS_SHARED)
        plan_refuse(plan, RULE_PRIVILEGED, path,
                    "%s has shared propagation, so its mounts would reach the host; use rslave or rprivate",
                    path);
    if (options.behaviour & MOUNT_REMOUNT)
        plan_refuse(plan, RULE_PRIVILEGED, path,
                    "%s remounts %s, which could undo its protection; give the options to the first mount",
                    path, mount->destination);
    else if (!oci_mount_is_bind(mount))
        judge_file_system(plan, mount, is_readonly, path);

    struct strings sources = mount_host_paths(plan->arena, mount);
    list_each (source, sources) {
        const struct source_facts *known = facts_of_source(facts, *source);
        if (!known || **source != '/')
            plan_refuse(plan, RULE_HOST_PATH, path,
                        "%s names %s, which cannot be checked; give an absolute path", path, *source);
        else if (!oci_mount_is_bind(mount) && strchr(*source, '\\'))
            plan_refuse(plan, RULE_HOST_PATH, path,
                        "%s names %s, whose backslash the kernel would drop; rename the layer", path,
                        *source);
        else
            judge_source(
                &(struct showing){plan, facts, path, known, use_of(plan->arena, facts, mount, known)});
    }
}

void floor_judge_mounts(struct plan *plan, const struct facts *facts, const struct oci_config *config)
{
    struct showing root = {plan, facts, "root.path", &facts->root, USE_AS_ROOT};
    if (!facts->request.has_cached_image && !judge_places(&root, &facts->root.names) &&
        (facts->root.is_kernel_interface || text_is(facts->root.names.items[0], "/run")))
        refuse_exposure(&root, "the host's kernel interfaces");
    if (text_is_one_of(config->linux.rootfs_propagation, "shared rshared"))
        plan_refuse(
            plan, RULE_PRIVILEGED, "linux.rootfsPropagation",
            "linux.rootfsPropagation is shared, so the container's mounts would reach the host; use rslave or rprivate");
    list_each (mount, config->mounts) {
        const char *path = mount->flag
                               ? mount->flag
                               : arena_format(plan->arena, "mounts[%zu]", list_index(config->mounts, mount));
        /* It would be a second way to that mount's files, without their masks and protection. */
        if (mount_source_in_root(plan->arena, config, mount))
            plan_refuse(
                plan, RULE_HOST_PATH, path,
                "%s binds %s, which lies below an earlier mount and cannot be checked; bind that mount's own source instead",
                path, mount->source);
        else
            judge_mount(plan, facts, mount, path);
    }
}
