/* Who owns the files of a bind or an engine's volume, as the container sees them. */

#include "runtime/plan/harden.h"
#include "runtime/plan/host_paths.h"

struct bind {
    struct plan *plan;
    const struct facts *facts;
    const struct oci_config *config;
    struct oci_mount *mount;
    const struct source_facts *source;
    bool is_readonly, is_volume;
    uint32_t uid, gid; /* of the container's user, on the host */
};

static void add_range(struct arena *arena, struct oci_id_mappings *map, uint32_t on_disk, uint32_t shown,
                      uint32_t size)
{
    if (size)
        *list_add(arena, map) = (struct oci_id_mapping){on_disk, shown, size};
}

/* The two ids trade places and all others stay, so that no file loses its owner. */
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

/*
 * A namespace's root may use every id that is mapped, so no host user but the owner may be among them. The
 * container's other users are stored as ids that nobody on the host has, and that are the same in every run.
 */
static struct oci_id_mappings owner_among_guests(struct arena *arena, uint32_t owner, uint32_t user)
{
    struct oci_id_mappings map = {0};
    uint32_t below = user - FIRST_ID_RANGE;
    if (owner - STORED_ID_RANGE < ID_RANGE_SIZE) { /* an earlier run gave the whole directory away */
        add_range(arena, &map, STORED_ID_RANGE, FIRST_ID_RANGE, ID_RANGE_SIZE);
        return map;
    }
    add_range(arena, &map, owner, user, 1);
    add_range(arena, &map, STORED_ID_RANGE, FIRST_ID_RANGE, below);
    add_range(arena, &map, STORED_ID_RANGE + below + 1, user + 1, ID_RANGE_SIZE - below - 1);
    return map;
}

static struct oci_id_mappings owner_as_user(const struct bind *bind, uint32_t owner, uint32_t user)
{
    struct arena *arena = bind->plan->arena;
    struct oci_id_mappings alone = {0};
    add_range(arena, &alone, owner, user, 1);
    if (bind->plan->needs_id_range)
        return owner_among_guests(arena, owner, user);
    return bind->config->linux.uid_mappings.count ? alone : swap_ids(arena, owner, user);
}

static void record_mapping(const struct bind *bind, uint32_t on_disk, uint32_t inside)
{
    struct arena *arena = bind->plan->arena;
    require_options(bind->plan, RULE_MAP_OWNER, bind->mount, "x-agentrt.try-idmap");
    plan_change(bind->plan, RULE_MAP_OWNER,
                arena_format(arena, "%s.uidMappings", oci_mount_place(arena, bind->mount)),
                json_unsigned(arena, on_disk), json_unsigned(arena, inside));
}

static void map_owner_to_user(const struct bind *bind)
{
    const struct stat *status = &bind->source->status;
    bind->mount->uid_mappings = owner_as_user(bind, status->st_uid, bind->uid);
    bind->mount->gid_mappings = owner_as_user(bind, status->st_gid, bind->gid);
    record_mapping(bind, status->st_uid, bind->config->process.user.uid);
}

/* Every id on disk is the same inside, as under runc, whichever range the container gets. */
static void map_every_id(const struct bind *bind)
{
    add_range(bind->plan->arena, &bind->mount->uid_mappings, 0, FIRST_ID_RANGE, ID_RANGE_SIZE);
    bind->mount->gid_mappings = bind->mount->uid_mappings;
    record_mapping(bind, bind->source->status.st_uid, bind->source->status.st_uid);
}

/* Whether the user can write to a directory of root's as it is, as with an emptyDir or a pod's fsGroup. */
static bool is_open_to_user(const struct bind *bind)
{
    const struct stat *status = &bind->source->status;
    const struct oci_user *user = &bind->config->process.user;
    bool is_member = user->gid == status->st_gid;
    list_each (gid, user->additional_gids)
        is_member = is_member || *gid == status->st_gid;
    return status->st_mode & S_IWOTH || (bind->is_volume && is_member && status->st_mode & S_IWGRP);
}

/* An engine makes a volume as root. Changing its owner, as Podman does, also serves every later run. */
static bool give_new_volume(const struct bind *bind)
{
    struct plan *plan = bind->plan;
    const struct oci_user *user = &bind->config->process.user;
    const struct source_facts *source = bind->source;
    if (!bind->is_volume || bind->is_readonly || !source->volume.is_empty || source->status.st_uid != 0 ||
        user->uid == 0 || bind->uid == 0 || is_open_to_user(bind))
        return false;
    /* With a range of our own, the volume is mapped so that its ids are the container's. */
    struct new_volume given = {bind->mount->source, plan->needs_id_range ? user->uid : bind->uid,
                               plan->needs_id_range ? user->gid : bind->gid};
    *list_add(plan->arena, &plan->new_volumes) = given;
    plan_change(plan, RULE_NEW_VOLUME,
                arena_format(plan->arena, "%s.owner", oci_mount_place(plan->arena, bind->mount)),
                json_unsigned(plan->arena, 0), json_unsigned(plan->arena, given.uid));
    return true;
}

static void advise_unwritable(const struct bind *bind)
{
    uint32_t owner = bind->source->status.st_uid;
    const char *without_root = bind->facts->request.has_no_engine
                                   ? "Name a directory of your own."
                                   : "With Podman, use --userns=keep-id:uid=1000,gid=1000.";
    const char *fix = bind->facts->is_rootless ? without_root
                      : owner == 0
                          ? "Give it to an ordinary user with chown, or set mounts.mapOwner to \"always\"."
                          : "Set mounts.mapOwner to \"non-root\".";
    plan_advise(bind->plan, "%s belongs to %s, so the workload cannot write to it. %s",
                bind->mount->destination, owner ? arena_format(bind->plan->arena, "uid %u", owner) : "root",
                fix);
}

/* The workload will make files of the owner's that the host's users can reach. */
static void forbid_privileged_files(const struct bind *bind)
{
    struct plan *plan = bind->plan;
    const struct stat *status = &bind->source->status;
    /* A setuid bit set in here would be root's on the host, whatever this mount's options. */
    plan->saved.forbids_setuid_bits |= status->st_uid == 0 || status->st_gid == 0;
    const struct profile *profile = &plan->saved.profile;
    const char *means = profile_allows_group(profile, "nested") ? "the seccomp group nested" : NULL;
    if (plan->needs_id_range && capability_is_among("CAP_SETFCAP", &profile->capabilities.names))
        means = "CAP_SETFCAP";
    if (status->st_uid == 0 && means)
        plan_refuse(
            plan, RULE_PROFILE, "mounts.mapOwner",
            "%s belongs to root, and with %s the workload could give files there capabilities on the host; "
            "chown it to an ordinary user",
            bind->mount->source, means);
}

static void map_writable(const struct bind *bind, bool may_map)
{
    const struct source_facts *source = bind->source;
    bool is_roots = source->status.st_uid == 0;
    if ((host_source_is_engine_file(bind->facts, source) && !S_ISDIR(source->status.st_mode)) ||
        (is_roots && is_open_to_user(bind)))
        return;
    /* If root owns nothing inside, the files are their users' already, and a swap would take them away. */
    bool is_safe_volume = bind->is_volume && source->volume.is_closed_to_host_users;
    bool may_map_root = bind->plan->saved.profile.mounts.map_owner == MAP_OWNER_ALWAYS ||
                        (is_safe_volume && source->volume.has_files_of_owner);
    if (!may_map || (is_roots && !may_map_root)) {
        advise_unwritable(bind);
        return;
    }
    if (!is_safe_volume)
        forbid_privileged_files(bind);
    map_owner_to_user(bind);
}

static bool takes_every_id(const struct bind *bind)
{
    const struct source_facts *source = bind->source;
    /* A pod's containers share their ids, and Linux before 6.3 cannot idmap a tmpfs. So only if it is needed.
     */
    bool serves_as_it_is =
        source->is_in_memory && source->status.st_mode & S_IWOTH && !source->volume.has_private_files;
    return bind->plan->needs_id_range && bind->is_volume && !serves_as_it_is &&
           source->status.st_uid < ID_RANGE_SIZE &&
           (bind->is_readonly || source->volume.is_closed_to_host_users);
}

void harden_owner(struct plan *plan, const struct facts *facts, const struct oci_config *config,
                  struct oci_mount *mount, bool user_changed)
{
    const struct source_facts *source = facts_of_source(facts, mount->source);
    struct mount_options options = mount_options_parse(plan->arena, &mount->options);
    struct bind bind = {plan,
                        facts,
                        config,
                        mount,
                        source,
                        mount_options_are_readonly(&options),
                        host_source_is_engine_volume(facts, source),
                        .uid = 0};
    /* Under "same-ids" the option is our own, and leaves the ids as they are on disk. */
    bool is_mapped_by_config = mount->uid_mappings.count ||
                               (options.behaviour & MOUNT_IDMAP && plan->saved.profile.user != USER_SAME_IDS);
    if (!(S_ISDIR(source->status.st_mode) || S_ISREG(source->status.st_mode)) || is_mapped_by_config ||
        !oci_id_to_host(&config->linux.uid_mappings, config->process.user.uid, &bind.uid) ||
        !oci_id_to_host(&config->linux.gid_mappings, config->process.user.gid, &bind.gid))
        return;

    bool is_wanted = plan->saved.profile.mounts.map_owner != MAP_OWNER_NEVER;
    bool may_map = is_wanted && !facts->is_rootless;
    if (is_wanted && give_new_volume(&bind)) {
        struct source_facts *given = arena_new(plan->arena, struct source_facts);
        *given = *source;
        given->status.st_uid = plan->new_volumes.items[plan->new_volumes.count - 1].uid;
        given->status.st_gid = plan->new_volumes.items[plan->new_volumes.count - 1].gid;
        bind.source = source = given;
    }
    if (!user_changed || source->status.st_uid == bind.uid)
        return;

    if (may_map && takes_every_id(&bind))
        map_every_id(&bind);
    else if (!bind.is_readonly)
        map_writable(&bind, may_map);
    else if (may_map && bind.is_volume &&
             source->volume.has_private_files) /* such as a secret of mode 0400 */
        map_owner_to_user(&bind);
}
