#include "runtime/sandbox/leftovers.h"

#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "runtime/lifecycle/lifecycle.h"
#include "runtime/lifecycle/users.h"
#include "runtime/sandbox/host_root.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/path.h"

#define LONGEST_CLAIM_SECONDS 10

int leftovers_remove(const struct runtime *runtime, const char *id, struct json *last_denials,
                     struct error *err)
{
    auto_container struct container container = NO_CONTAINER;
    bool exists = container_open(runtime, id, CONTAINER_SALVAGE, &container, err) == 0;
    container.last_denials = last_denials;
    if (exists ? lifecycle_destroy(&container, err) < 0 : err->code != ENOENT)
        return -1;
    return host_root_remove(id, err);
}

bool is_sandbox_id(const char *id)
{
    const char *digits = text_after(id, SANDBOX_ID_PREFIX);
    return digits && strspn(digits, "0123456789abcdef") == SANDBOX_ID_DIGITS && !digits[SANDBOX_ID_DIGITS];
}

/*
 * A sandbox's processes keep a FIFO open (lifecycle/users.h). One that has none was killed before it could
 * make it, is being made right now, or was started by an earlier release.
 */
static bool is_abandoned_without_fifo(const struct container *named)
{
    auto_container struct container container = NO_CONTAINER;
    struct saved_plan saved;
    struct stat status;
    struct error err;
    if (fstat(named->folder, &status) < 0 || time(NULL) - status.st_mtime < LONGEST_CLAIM_SECONDS)
        return false;
    if (container_open(named->runtime, named->id, CONTAINER_READ, &container, &err) < 0)
        return err.code == ENOENT;
    return container_status(&container) == STATUS_STOPPED &&
           (saved_plan_load(&container, &saved, &err) < 0 || saved.has_no_engine);
}

static bool is_abandoned(const struct runtime *runtime, const char *id)
{
    auto_container struct container container = NO_CONTAINER;
    if (container_name(runtime, id, &container, UNREAD_ERROR) < 0)
        return false;
    container.folder = open(container.path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    /* Its maker has it locked until the FIFO is open, and so has whoever is removing it. */
    if (container.folder < 0 || flock(container.folder, LOCK_SH | LOCK_NB) < 0)
        return false;
    int remain = users_remain(&container);
    return remain < 0 ? is_abandoned_without_fifo(&container) : !remain;
}

void leftovers_clear(const struct runtime *runtime)
{
    struct strings ids = {0};
    struct error err;
    ignore_result(container_ids(runtime, &ids, &err)); /* the caller's own use of the root will tell */
    list_each (id, ids)
        if (is_sandbox_id(*id) && is_abandoned(runtime, *id) &&
            leftovers_remove(runtime, *id, NULL, &err) < 0)
            log_warning("%s", err.message);
}

int leftovers_erase(const char *path, struct error *err)
{
    auto_close int top = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (top < 0 && errno == ENOTDIR) /* a symlink to a session that was moved elsewhere */
        return unlink(path) < 0 ? error_errno(err, "remove %s", path) : 0;
    if (top < 0 || TEMP_FAILURE_RETRY(flock(top, LOCK_EX)) < 0)
        return errno == ENOENT ? 0 : error_errno(err, "remove %s", path);
    auto_arena struct arena arena = {0};
    auto_close int parent = open(path_parent(&arena, path), O_PATH | O_DIRECTORY | O_CLOEXEC);
    return folder_remove(parent, path_last(path), err);
}
