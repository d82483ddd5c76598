#include "runtime/state/id_range.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "runtime/state/saved_plan.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

#define REGISTER USUAL_ROOT "/.id-ranges"
#define BACK_LINK "id-range"

static int lock_register(struct error *err)
{
    auto_close int folder = folder_ensure(REGISTER, 0700, err);
    if (folder >= 0 && TEMP_FAILURE_RETRY(flock(folder, LOCK_EX)) < 0)
        return error_errno(err, "lock " REGISTER);
    return fd_take(&folder);
}

static bool is_taken(struct arena *arena, int ranges, const char *name)
{
    return text_is(fd_read_link(arena, ranges, arena_format(arena, "%s/" BACK_LINK, name)), name);
}

static uint32_t range_of_entry(const char *name)
{
    return (uint32_t)strtoul(name, NULL, 10);
}

/* Whether a container has the range. Removes the stale entries that it meets. */
static bool is_range_taken(struct arena *arena, int ranges, const struct strings *entries, uint32_t first)
{
    list_each (name, *entries) {
        if (range_of_entry(*name) != first)
            continue;
        if (is_taken(arena, ranges, *name))
            return true;
        unlinkat(ranges, *name, 0);
    }
    return false;
}

/*
 * A pod always starts its search at the same place, so it most likely gets its range again after all of its
 * containers were gone. Others start from the time, so that a range is not reused at once.
 */
static uint32_t search_start(const char *pod)
{
    uint64_t start = pod ? 0 : clock_now() / 1000;
    for (const char *letter = pod; letter && *letter; letter++)
        start = start * 31 + (unsigned char)*letter;
    return (uint32_t)(start % ID_RANGES);
}

/* 0 if all are in use. */
static uint32_t choose_range(struct arena *arena, int ranges, const struct strings *entries, const char *pod)
{
    const char *mark = pod ? arena_format(arena, ".%s.", pod) : NULL;
    list_each (name, *entries)
        if (mark && strstr(*name, mark) && is_taken(arena, ranges, *name))
            return range_of_entry(*name);
    uint32_t start = search_start(pod);
    for (uint32_t i = 0; i < ID_RANGES; i++) {
        uint32_t first = FIRST_ID_RANGE + (start + i) % ID_RANGES * ID_RANGE_SIZE;
        if (!is_range_taken(arena, ranges, entries, first))
            return first;
    }
    return 0;
}

int id_range_claim(const struct container *container, const char *pod, uint32_t *first, struct error *err)
{
    auto_arena struct arena arena = {0};
    auto_close int ranges = lock_register(err);
    if (ranges < 0)
        return -1;
    struct strings entries = {0};
    auto_closedir DIR *listing = fd_list(ranges, ".");
    if (!listing)
        return error_errno(err, "list " REGISTER);
    for (struct dirent *entry; (entry = fd_list_next(listing));)
        strings_add(&arena, &entries, arena_string(&arena, entry->d_name));
    if (!(*first = choose_range(&arena, ranges, &entries, pod)))
        return error_set(err, "all %u id ranges are in use; delete some containers", ID_RANGES);

    const char *name = arena_format(&arena, "%u", *first);
    for (unsigned number = 0; pod && (number == 0 || is_taken(&arena, ranges, name)); number++)
        name = arena_format(&arena, "%u.%s.%u", *first, pod, number);
    if ((unlinkat(ranges, name, 0) < 0 && errno != ENOENT) ||
        symlinkat(name, container->folder, BACK_LINK) < 0 || symlinkat(container->path, ranges, name) < 0)
        return error_errno(err, "register an id range in " REGISTER);
    return 0;
}

/* Finds the range of a container whose state directory has lost its files, and with them the link back. */
static const char *search_register(struct arena *arena, const struct container *container)
{
    auto_closedir DIR *listing = fd_list(AT_FDCWD, REGISTER);
    for (struct dirent *entry; listing && (entry = fd_list_next(listing));)
        if (text_is(fd_read_link(arena, dirfd(listing), entry->d_name), container->path))
            return arena_string(arena, entry->d_name);
    return NULL;
}

int id_range_release(const struct container *container, struct error *err)
{
    auto_arena struct arena arena = {0};
    const char *name = fd_read_link(&arena, container->folder, BACK_LINK);
    if (!name && faccessat(container->folder, SAVED_PLAN_FILE, F_OK, 0) < 0)
        name = search_register(&arena, container);
    if (!name)
        return 0;
    auto_close int ranges = lock_register(err);
    if (ranges < 0)
        return -1;
    if (text_is(fd_read_link(&arena, ranges, name), container->path) && unlinkat(ranges, name, 0) < 0)
        return error_errno(err, "release the id range %s", name);
    return 0;
}
