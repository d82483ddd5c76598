/* Adds what a workload needs under a read-only root: scratch directories, a home, and a name for its user. */
#include <inttypes.h>

#include "libcontainer/rootfs/accounts.h"
#include "runtime/plan/harden.h"
#include "runtime/plan/host_paths.h"
#include "specs/base/path.h"

#define RUN_SIZE (UINT64_C(64) << 20)
#define ENGINE_SHM_SIZES "size=65536k size=67108864 size=64m size=64000k size=65536000"

static const char *last_option(struct arena *arena, const struct oci_mount *mount, const char *prefix)
{
    const char *found = NULL;
    struct mount_options options = mount_options_parse(arena, &mount->options);
    list_each (option, options.data)
        found = text_after(*option, prefix) ? *option : found;
    return found;
}

static const char *size_option(struct arena *arena, uint64_t bytes)
{
    return arena_format(arena, "size=%" PRIu64 "k", (bytes + 1023) / 1024);
}

/* A tmpfs of the config's, such as Docker's --tmpfs or ctr's /run, gets the same bounds as ours. */
static void bound_tmpfs(struct plan *plan, const struct oci_config *config, struct oci_mount *mount)
{
    struct arena *arena = plan->arena;
    const struct profile_scratch *scratch = &plan->saved.profile.scratch;
    const char *size = last_option(arena, mount, "size=");
    if (text_is(mount->destination, "/dev/shm") && scratch->shm_size &&
        (!size || text_is_one_of(size, ENGINE_SHM_SIZES)) &&
        !text_is(size, size_option(arena, scratch->shm_size)))
        require_options(plan, RULE_SCRATCH, mount, size_option(arena, scratch->shm_size));
    else if (!size || text_is(size, "size=0"))
        require_options(plan, RULE_SCRATCH, mount, size_option(arena, scratch->size));

    require_options(plan, RULE_SCRATCH, mount,
                    text_is(mount->destination, "/dev") ? "nosuid" : "nosuid nodev");
    if (!scratch->exec)
        require_options(plan, RULE_SCRATCH, mount, "noexec");
    const struct oci_user *user = &config->process.user;
    if (text_is(mount->destination, "/run") && user->uid != 0 && !last_option(arena, mount, "uid="))
        require_options(plan, RULE_SCRATCH, mount,
                        arena_format(arena, "uid=%u gid=%u", user->uid, user->gid));
}

/*
 * Podman and Kubernetes mount /dev/shm on the host and bind it, so that a pod's containers can share it. A
 * tmpfs of our own would end that, so theirs is resized, unless its user chose the size.
 */
static void resize_bound_shm(struct plan *plan, const struct facts *facts, const struct oci_mount *mount)
{
    uint64_t size = plan->saved.profile.scratch.shm_size;
    const struct source_facts *source =
        oci_mount_is_bind(mount) ? facts_of_source(facts, mount->source) : NULL;
    if (!size || !source || !host_source_is_engine_file(facts, source) ||
        host_source_is_engine_volume(facts, source) ||
        !text_is_one_of(size_option(plan->arena, source->tmpfs_size), ENGINE_SHM_SIZES) ||
        size == source->tmpfs_size)
        return;
    plan->rootfs.resized_source = mount->source;
    plan->rootfs.resized_size = size;
    plan_change(plan, RULE_SCRATCH, "mounts[/dev/shm].size", json_unsigned(plan->arena, source->tmpfs_size),
                json_unsigned(plan->arena, size));
}

/*
 * Inserts a tmpfs at `*index`, unless the config has a mount that covers the path. Returns false if the image
 * has no place to mount one.
 */
static bool add_scratch(struct plan *plan, const struct facts *facts, struct oci_config *config,
                        const char *path, size_t *index)
{
    struct arena *arena = plan->arena;
    const struct profile_scratch *scratch = &plan->saved.profile.scratch;
    const struct oci_user *user = &config->process.user;
    enum folder_content content = facts_of_folder(facts, path);
    list_each (mount, config->mounts)
        if (path_below(path, mount->destination) &&
            (list_index(config->mounts, mount) >= *index || text_is(mount->destination, path)))
            return true;
    if (content == FOLDER_MISSING && !facts->root_takes_mount_points && !config_covers(config, path))
        return false;

    bool is_shared = text_is_one_of(path, "/tmp /var/tmp");
    uint64_t size = text_is(path, "/run") && scratch->size > RUN_SIZE ? RUN_SIZE : scratch->size;
    const char *owner =
        is_shared ? "mode=1777" : arena_format(arena, "mode=755 uid=%u gid=%u", user->uid, user->gid);
    /*
     * Keep the image's files visible. A copy can be given to the user, but would take too long if there are
     * many.
     */
    const char *copy = user->uid == 0 ? "tmpcopyup" : "x-agentrt.own-copy";
    const char *filling = content == FOLDER_SMALL ? copy : content == FOLDER_LARGE ? "x-agentrt.overlay" : "";
    const char *options = arena_format(arena, "nosuid nodev %s %s %s %s", scratch->exec ? "" : "noexec",
                                       size_option(arena, size), owner, filling);
    insert_mount(plan, RULE_SCRATCH, config, (*index)++,
                 oci_mount_new(arena, path, "tmpfs", "tmpfs", options));
    strings_add(arena, &plan->scratch_directories, path);
    return true;
}

static void inject(struct plan *plan, const char *destination, const char *image_content, const char *line)
{
    const char *gap = *image_content && !text_ends_with(image_content, "\n") ? "\n" : "";
    add_own_file(plan, RULE_USER, path_last(destination), destination,
                 arena_format(plan->arena, "%s%s%s\n", image_content, gap, line));
    plan_change(plan, RULE_USER, destination, NULL, json_string(plan->arena, line));
}

static const char *free_name(struct arena *arena, const char *file, uint32_t id)
{
    return accounts_have_name(file, "agent") ? arena_format(arena, "agent%u", id) : "agent";
}

/* Adds the user and its group to /etc/passwd and /etc/group. Without a name, whoami, ssh and git fail. */
static void name_user(struct plan *plan, const struct facts *facts, const struct oci_user *user,
                      const char *home)
{
    struct arena *arena = plan->arena;
    struct account known;
    if (facts->passwd && !accounts_find(arena, facts->passwd, user->uid, &known))
        inject(plan, "/etc/passwd", facts->passwd,
               arena_format(arena, "%s:x:%u:%u::%s:/bin/sh", free_name(arena, facts->passwd, user->uid),
                            user->uid, user->gid, home));
    if (facts->group && !accounts_find(arena, facts->group, user->gid, &known))
        inject(plan, "/etc/group", facts->group,
               arena_format(arena, "%s:x:%u:", free_name(arena, facts->group, user->gid), user->gid));
}

void harden_scratch(struct plan *plan, const struct facts *facts, struct oci_config *config)
{
    struct arena *arena = plan->arena;
    struct oci_process *process = &config->process;
    if (!plan->saved.profile.scratch.size)
        return;
    const struct oci_mount *dev = oci_mount_find(config, "/dev");
    if (!oci_mount_find(config, "/dev/shm"))
        insert_mount(
            plan, RULE_SCRATCH, config, dev ? list_index(config->mounts, dev) + 1 : config->mounts.count,
            oci_mount_new(arena, "/dev/shm", "tmpfs", "shm", "nosuid nodev noexec mode=1777 size=65536k"));
    list_each (mount, config->mounts)
        if (text_is(mount->type, "tmpfs") && !oci_mount_is_bind(mount))
            bound_tmpfs(plan, config, mount);
    resize_bound_shm(plan, facts, oci_mount_find(config, "/dev/shm"));

    /*
     * Insert ours before the config's mounts, so that those land on top. Otherwise a symlink in the image
     * could also point into a bind, and we would make the mount point on the host.
     */
    size_t index = 0;
    split_each (folder, arena, SCRATCH_FOLDERS, ' ')
        if (!text_is(folder, "/var/tmp") || facts_of_folder(facts, folder) != FOLDER_MISSING)
            add_scratch(plan, facts, config, folder, &index);

    const char *home = home_folder(arena, &plan->saved.profile, process, facts->passwd),
               *asked = oci_env_get(process, "HOME");
    bool has_own_home = process->user.uid == 0 && !config->root.readonly;
    if (!has_own_home && !add_scratch(plan, facts, config, home, &index))
        home = "/tmp";
    if (!text_is(asked, home)) {
        plan->saved.chose_home = true;
        oci_env_set(arena, process, "HOME", home);
        plan_change(plan, RULE_SCRATCH, "process.env.HOME", json_string(arena, asked),
                    json_string(arena, home));
    }
    if (process->user.uid != 0)
        name_user(plan, facts, &process->user, home);
}
