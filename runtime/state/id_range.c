#include "runtime/state/id_range.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

#include "runtime/state/saved_plan.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

#define REGISTER SHARED_STATE "/.id-ranges"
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

int id_range_claim(const struct container *container, uint32_t *first, struct error *err)
{
    auto_arena struct arena arena = {0};
    auto_close int ranges = lock_register(err);
    if (ranges < 0)
        return -1;
    /* From a changing start, so that the search is short and a range is not reused at once. */
    uint32_t start = (uint32_t)(clock_now() / 1000 % ID_RANGES);
    for (uint32_t i = 0; i < ID_RANGES; i++) {
        *first = FIRST_ID_RANGE + (start + i) % ID_RANGES * ID_RANGE_SIZE;
        const char *name = arena_format(&arena, "%u", *first);
        if (is_taken(&arena, ranges, name))
            continue;
        if ((unlinkat(ranges, name, 0) < 0 && errno != ENOENT) ||
            symlinkat(name, container->folder, BACK_LINK) < 0 || symlinkat(container->path, ranges, name) < 0)
            return error_errno(err, "register an id range in " REGISTER);
        return 0;
    }
    return error_set(err, "all %u id ranges are in use; delete some containers", ID_RANGES);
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
