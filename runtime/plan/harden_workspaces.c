/*
 * Keeps a workload from changing what the host later runs, while Git goes on working. A protected file is
 * covered with a private copy where that is possible, and is read-only where it is not.
 */
#include <stdlib.h>

#include "runtime/plan/harden.h"
#include "runtime/plan/host_paths.h"
#include "runtime/plan/tree_walk.h"
#include "specs/base/path.h"

#define MARKER_TEXT                                                                                          \
    "# The directory above is a copy. agentrt holds its changes until the user applies them.\n*\n"

struct protection {
    struct plan *plan;
    const struct facts *facts;
    const struct oci_mount *mount;
    const struct source_facts *source;
    struct workspace *workspace; /* NULL for a layer of an overlay */
    bool may_copy, hides_pins;
    struct strings settled; /* directories below which nothing more is to be done */
    struct strings masked;  /* checkouts in it, as the host's paths */
};

static const char *inside(const struct protection *protection, const char *path)
{
    return path_from(protection->plan->arena, protection->mount->destination, path);
}

/* Where the container sees a path of the host's, or NULL. */
static const char *place_of(const struct protection *protection, const char *path)
{
    const char *rest = path_below(path, protection->source->names.items[0]);
    if (rest)
        return inside(protection, rest);
    list_each (mount, protection->plan->config.mounts) {
        const struct source_facts *source = facts_of_source(protection->facts, mount->source);
        if (source && oci_mount_is_bind(mount) && (rest = path_below(path, source->names.items[0])))
            return path_from(protection->plan->arena, mount->destination, rest);
    }
    return NULL;
}

/* Whether a path of the host's leads to the same file inside. */
static bool keeps_meaning(const struct protection *protection, const char *path)
{
    const char *link = protection->plan->rootfs.link;
    return text_is(place_of(protection, path), path) || (link && path_below(path, link));
}

/* Otherwise the workload could rename a directory on the way, and put an unprotected file in its place. */
static void pin(const struct protection *protection, const char *path)
{
    struct plan *plan = protection->plan;
    for (const char *end = path; *end; end += *end == '/') {
        end = strchrnul(end, '/');
        require_path(plan, RULE_PROTECT, "pinnedPaths", &plan->rootfs.pinned_paths,
                     inside(protection, arena_copy(plan->arena, path, (size_t)(end - path))));
    }
    if (*path && protection->hides_pins)
        strings_add_once(plan->arena, &plan->rootfs.seamless_mounts, protection->mount->destination);
}

static void pin_above(const struct protection *protection, const char *path)
{
    pin(protection, strchr(path, '/') ? path_parent(protection->plan->arena, path) : "");
}

static void make_read_only(const struct protection *protection, const char *path)
{
    struct plan *plan = protection->plan;
    pin_above(protection, path);
    require_path(plan, RULE_PROTECT, "linux.readonlyPaths", &plan->config.linux.readonly_paths,
                 inside(protection, path));
}

/* Two binds of one directory share their copies, as they share everything else. */
static const char *copy_name(const struct protection *protection, struct private_copy wanted)
{
    struct plan *plan = protection->plan;
    struct workspace *workspace = protection->workspace;
    list_each (copy, workspace->copies)
        if (copy->kind == wanted.kind && text_is(copy->path, wanted.path) &&
            (copy->content == wanted.content || text_is(copy->content, wanted.content)))
            return copy->name;
    wanted.name = arena_format(plan->arena, "%zu-%zu", list_index(plan->workspaces.all, workspace),
                               workspace->copies.count);
    *list_add(plan->arena, &workspace->copies) = wanted;
    return wanted.name;
}

static void cover(const struct protection *protection, enum copy_kind kind, const char *path,
                  const char *content)
{
    struct plan *plan = protection->plan;
    struct mount_options options = mount_options_parse(plan->arena, &protection->mount->options);
    struct cover cover = {inside(protection, path),
                          copy_name(protection, (struct private_copy){kind, path, .content = content}),
                          .is_noexec = (options.own.attr_set | options.tree.attr_set) & MOUNT_ATTR_NOEXEC};
    pin_above(protection, path);
    plan_change(plan, RULE_PROTECT, "copiedPaths", NULL, json_string(plan->arena, cover.path));
    /* Git needs to know what is staged in a worktree, or it would collect that as garbage. */
    if (kind == COPY_WORKTREE)
        cover.kept_readonly = "index modules";
    if (kind == COPY_HELD && text_is(path_last(path), ".claude"))
        cover.kept = path_last(AGENT_WORKTREES);
    *list_add(plan->arena, &plan->rootfs.covers) = cover;
}

/* A submodule's config names its checkout by a relative path, which holds only where both keep their places.
 */
static const char *config_addition(const struct protection *protection, const char *path)
{
    const char *checkout = protection->source->checkout;
    if (!checkout || !protection->source->is_submodule || !text_is(path, "config") ||
        keeps_meaning(protection, checkout) || strpbrk(place_of(protection, checkout), "\"\\\n"))
        return NULL;
    return arena_format(protection->plan->arena, "\n[core]\n\tworktree = \"%s\"\n",
                        place_of(protection, checkout));
}

/* Whether another mount lies at or above the path, within this bind; or with `is_below`, below the path. */
static bool meets_other_mount(const struct protection *protection, const char *path, bool is_below)
{
    const struct oci_mounts *mounts = &protection->plan->config.mounts;
    const char *place = inside(protection, path);
    for (const struct oci_mount *later = protection->mount + 1; later < mounts->items + mounts->count;
         later++)
        if (is_below ? path_below(later->destination, place) : path_below(place, later->destination))
            return true;
    return false;
}

static bool can_copy(const struct protection *protection, const char *path)
{
    return protection->workspace && protection->may_copy && !meets_other_mount(protection, path, false) &&
           !meets_other_mount(protection, path, true);
}

/* Whether a checkout in this bind takes its config from the registration, whatever that says about it. */
static bool is_in_use(const struct protection *protection, const char *registration)
{
    list_each (file, protection->source->found.files)
        if (file->kind == PROTECTED_GIT_FILE && file->target &&
            text_is(path_below(file->target, protection->source->names.items[0]), registration))
            return true;
    return false;
}

/* `git worktree prune` removes the registration of a worktree that it does not find. */
static void protect_registration(struct protection *protection, const struct protected_file *file)
{
    struct arena *arena = protection->plan->arena;
    bool is_visible =
        file->has_target && !strings_contain(&protection->masked, path_parent(arena, file->target));
    const char *place = is_visible ? place_of(protection, file->target) : NULL;
    const char *pointer = tree_path(arena, file->path, "gitdir");
    if (place ? keeps_meaning(protection, file->target)
              : !file->has_target && is_in_use(protection, file->path))
        return;
    if (place && can_copy(protection, pointer)) {
        cover(protection, COPY_POINTER, pointer, arena_format(arena, "%s\n", place));
        return;
    }
    strings_add(arena, &protection->settled, file->path);
    if (file->has_target && can_copy(protection, file->path))
        cover(protection, COPY_WORKTREE, file->path, NULL);
    else if (file->has_target)
        make_read_only(protection, file->path);
}

/* Returns false if the file needs nothing, and so is not protected. */
static bool protect_git_file(const struct protection *protection, const struct protected_file *file)
{
    const char *place = file->has_target ? place_of(protection, file->target) : NULL;
    bool is_in_same_bind = place && path_below(file->target, protection->source->names.items[0]);
    bool has_moved = !text_is(protection->mount->destination, protection->source->names.items[0]);
    bool needs_new_path =
        place && (file->is_absolute ? !keeps_meaning(protection, file->target)
                                    : !is_in_same_bind && (has_moved || !text_is(place, file->target)));
    if (!needs_new_path &&
        (file->is_leftover || (protection->workspace && protection->workspace->is_reviewed)))
        return false;
    if (file->is_small && can_copy(protection, file->path))
        cover(protection, COPY_POINTER, file->path,
              needs_new_path ? arena_format(protection->plan->arena, "gitdir: %s\n", place) : NULL);
    else
        make_read_only(protection, file->path);
    return true;
}

static void protect_content(const struct protection *protection, const struct protected_file *file)
{
    struct plan *plan = protection->plan;
    const struct oci_mount *dev = oci_mount_find(&plan->config, "/dev");
    bool is_copied = file->is_small && can_copy(protection, file->path);
    bool is_config = file->kind == PROTECTED_CONFIG && S_ISREG(file->status.st_mode) &&
                     file->status.st_size <= GIT_CONFIG_MAX_BYTES && !(dev && oci_mount_is_bind(dev));
    if (is_copied && is_config) {
        cover(protection, COPY_CONFIG, file->path, config_addition(protection, file->path));
    } else if (is_copied && S_ISDIR(file->status.st_mode)) {
        cover(protection, COPY_HELD, file->path,
              protection->source->found.has_repository && file->kind == PROTECTED_PLAIN ? MARKER_TEXT : NULL);
    } else {
        make_read_only(protection, file->path);
        if (protection->workspace && file->kind == PROTECTED_PLAIN)
            strings_add_once(plan->arena, &protection->workspace->read_only, file->path);
        if (protection->may_copy && file->kind != PROTECTED_READ_ONLY && S_ISDIR(file->status.st_mode))
            plan_advise(plan, "%s is read-only: it is protected, and too large or not fit to be copied.",
                        text_printable(plan->arena, inside(protection, file->path)));
    }
}

/* Returns whether the workload is kept from changing it. */
static bool protect(struct protection *protection, const struct protected_file *file)
{
    list_each (directory, protection->settled)
        if (path_below(file->path, *directory))
            return false;
    if (file->kind == PROTECTED_MISSING || file->is_watched)
        return false;
    if (file->kind == PROTECTED_WORKTREE) {
        protect_registration(protection, file);
        return !file->is_leftover;
    }
    if (file->kind == PROTECTED_GIT_FILE)
        return protect_git_file(protection, file);
    if (file->kind == PROTECTED_READ_ONLY) {
        make_read_only(protection, file->path);
        return true;
    }
    if (file->is_leftover || (protection->workspace && protection->workspace->is_reviewed))
        return false;

    if (file->kind == PROTECTED_LINK)
        pin(protection, file->path);
    else
        protect_content(protection, file);
    if (file->kind == PROTECTED_LINK && protection->workspace)
        strings_add_once(protection->plan->arena, &protection->workspace->read_only, file->path);
    /* A copy has all that is below it. The search lists only checkouts that stay outside of the copy. */
    if (S_ISDIR(file->status.st_mode) && !file->has_worktrees)
        strings_add(protection->plan->arena, &protection->settled, file->path);
    return true;
}

/* A checkout inside the Git directory that it has brought along is masked there, or has a bind of its own. */
static void settle_checkouts(struct protection *protection)
{
    struct arena *arena = protection->plan->arena;
    const struct source_facts *source = protection->source;
    protection->masked = checkouts_to_mask(arena, protection->facts, source);
    list_each (checkout, protection->masked) {
        pin_above(protection, path_below(*checkout, source->path));
        strings_add(arena, &protection->settled, path_below(*checkout, source->path));
    }
    const char *own = path_below(source->checkout, source->path);
    if (own && meets_other_mount(protection, own, false)) {
        pin_above(protection, own);
        strings_add(arena, &protection->settled, own);
    }
}

/* A directory comes before what is in it. */
static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct protected_file *)a)->path, ((const struct protected_file *)b)->path);
}

static void protect_all(struct protection protection)
{
    struct plan *plan = protection.plan;
    const struct source_facts *source = protection.source;
    struct workspace *workspace = protection.workspace;
    struct protected_files sorted = {0};
    list_append(plan->arena, &sorted.files, source->found.files);
    if (sorted.files.count)
        qsort(sorted.files.items, sorted.files.count, sizeof *sorted.files.items, by_path);
    if (source->checkout)
        settle_checkouts(&protection);
    list_each (file, sorted.files) {
        bool is_protected = protect(&protection, file);
        if (workspace && workspace->is_reviewed && file->kind != PROTECTED_WORKTREE && *file->path &&
            !protected_by_name(file->path, S_ISDIR(file->status.st_mode),
                               &plan->saved.profile.mounts.protect))
            strings_add(plan->arena, &workspace->reached, file->path);
        if (workspace && file->kind != PROTECTED_MISSING)
            *list_add(plan->arena, is_protected ? &workspace->known : &workspace->unprotected) =
                (struct known_file){file->path, file->status.st_ino};
        if (workspace && text_is(file->path, ".git") && file->target)
            workspace->git_index = path_from(plan->arena, file->target, "index");
    }
    /* These two are those of the repository's main worktree, which is not visible either. */
    if (source->checkout && !source->is_submodule)
        split_each (name, plan->arena, "HEAD index", ' ')
            make_read_only(&protection, name);
    list_each (gap, source->found.gaps)
        plan_warn(plan, "in %s, %s", source->path, *gap);
    if (workspace)
        workspace->gaps = source->found.gaps;
}

static struct workspace *workspace_of(struct plan *plan, const struct facts *facts,
                                      const struct oci_mount *mount, const struct source_facts *source)
{
    const char *path = source->names.items[0];
    bool is_reviewed = facts->request.review && text_is(mount->destination, facts->request.workspace);
    list_each (known, plan->workspaces.all)
        if (text_is(known->path, path) && known->is_reviewed == is_reviewed)
            return known;
    struct workspace *added = list_add(plan->arena, &plan->workspaces.all);
    *added = (struct workspace){path,
                                mount->destination,
                                source->status.st_ino,
                                source->status.st_mode & ALLPERMS,
                                source->depth,
                                is_reviewed,
                                .git_index = path_from(plan->arena, path, ".git/index")};
    return added;
}

static void protect_bind(struct plan *plan, const struct facts *facts, const struct oci_mount *mount)
{
    const struct profile *profile = &plan->saved.profile;
    const struct source_facts *source = facts_of_source(facts, mount->source);
    if (!source || !S_ISDIR(source->status.st_mode) || !source->depth ||
        mount_is_readonly(plan->arena, mount))
        return;
    /*
     * With checkpoints nothing is copied, since a restore could not bring the copies back. A pin that a clone
     * of the bind covers (see rootfs/covers.c) holds only in this mount namespace. So pins stay uncovered if
     * the workload or a tier's program can make a namespace of its own.
     */
    bool hides_pins = !profile->checkpoint && profile->isolation == ISOLATION_NATIVE &&
                      !profile_allows_group(profile, "nested");
    protect_all((struct protection){plan, facts, mount, source, workspace_of(plan, facts, mount, source),
                                    !profile->checkpoint, hides_pins, .settled = {0}});
}

/* Writes to an overlay land in its upper layer, a directory of the host's. So protect that like a bind. */
static void protect_overlay(struct plan *plan, const struct facts *facts, const struct oci_mount *mount)
{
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
                protect_all((struct protection){plan, facts, mount, .source = layer});
        }
    }
}

static bool has_copy_of_config(const struct plan *plan)
{
    list_each (workspace, plan->workspaces.all)
        list_each (copy, workspace->copies)
            if (copy->kind == COPY_CONFIG)
                return true;
    return false;
}

void protect_workspaces(struct plan *plan, const struct facts *facts)
{
    struct arena *arena = plan->arena;
    struct strings required = {0};
    list_append(arena, &required, plan->config.linux.readonly_paths);
    list_each (mount, plan->config.mounts)
        if (oci_mount_is_bind(mount))
            protect_bind(plan, facts, mount);
        else if (text_is(mount->type, "overlay"))
            protect_overlay(plan, facts, mount);
    if (facts->restored.version == 1)
        keep_protection_of_version_1(plan, &facts->restored, &required);

    plan->workspaces.version = WORKSPACES_VERSION;
    if (plan->rootfs.covers.count)
        plan->rootfs.cover_directory = path_from(arena, facts->state_directory, COPIES_FOLDER);
    plan->shows_configs = has_copy_of_config(plan);
}
