/*
 * Restoring a checkpoint of version 1. The release that wrote it protected other paths in a bind than we do
 * now. Its mounts come back with the processes, so the plan takes its lists in place of today's.
 */
#include "runtime/plan/harden.h"
#include "specs/base/path.h"

/* Whatever is not read here differs from the plan, so that the restore is refused. */
static bool read_paths(struct arena *arena, const struct manifest *manifest, const char *name,
                       struct strings *paths)
{
    const char *stored = string_map_get(&manifest->confinement, name);
    struct text source = text_new(arena);
    struct json *tree;
    struct error ignored;
    text_add(&source, stored ? stored : "");
    return json_parse(arena, &source, JSON_STANDARD, &tree, &ignored) == 0 &&
           shape_decode(arena, &strings_shape, tree, NULL, paths, &ignored) == 0;
}

static bool is_covered(const struct strings *readonly, const char *path)
{
    list_each (above, *readonly)
        if (path_below(path, *above))
            return true;
    return false;
}

void keep_protection_of_version_1(struct plan *plan, const struct manifest *saved,
                                  const struct strings *required)
{
    struct strings *readonly = &plan->config.linux.readonly_paths, *pinned = &plan->rootfs.pinned_paths;
    struct strings kept = {0}, kept_pins = {0}, writable = {0};
    if (!read_paths(plan->arena, saved, MANIFEST_READONLY_PATHS, &kept) ||
        !read_paths(plan->arena, saved, MANIFEST_PINNED_PATHS, &kept_pins))
        return;
    list_each (path, *required)
        if (!strings_contain(&kept, *path))
            return;

    list_each (path, *readonly)
        if (!is_covered(&kept, *path))
            strings_add(plan->arena, &writable, text_printable(plan->arena, *path));
    if (writable.count)
        plan_warn(
            plan,
            "the checkpoint is from an earlier release, and leaves writable what a new container would protect: %.1000s",
            strings_join(plan->arena, &writable, ", "));

    list_remove_if(change, &plan->changes, text_is(change->rule, RULE_PROTECT));
    *readonly = *pinned = (struct strings){0};
    list_each (path, kept_pins)
        require_path(plan, RULE_PROTECT, "pinnedPaths", pinned, *path);
    list_each (path, kept)
        if (strings_contain(required, *path))
            strings_add(plan->arena, readonly, *path);
        else
            require_path(plan, RULE_PROTECT, "linux.readonlyPaths", readonly, *path);
}
