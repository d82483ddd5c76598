#include "runtime/sandbox/mcp/temporary.h"

#include <sys/file.h>

#include "runtime/sandbox/mcp/snapshots.h"
#include "runtime/sandbox/sandbox.h"
#include "runtime/sandbox/store.h"
#include "specs/base/fd.h"
#include "specs/base/log.h"

#define NAME_PREFIX "mcp-"
#define NAME_DIGITS 12
#define CLAIM_FILE "temporary"

const char *temporary_name(struct arena *arena, struct error *err)
{
    const char *digits = store_random_digits(arena, NAME_DIGITS, err);
    return digits ? arena_format(arena, NAME_PREFIX "%s", digits) : NULL;
}

static int lock_claim(const struct session *session, int flags)
{
    auto_close int claim =
        openat(session->folder, CLAIM_FILE, O_RDONLY | O_NONBLOCK | O_CLOEXEC | flags, 0600);
    return claim < 0 || flock(claim, LOCK_EX | LOCK_NB) < 0 ? -1 : fd_take(&claim);
}

int temporary_claim(const struct session *session, struct error *err)
{
    int claim = lock_claim(session, O_CREAT | O_EXCL);
    return claim < 0 ? error_errno(err, "create %s/" CLAIM_FILE, session->path) : claim;
}

/* The snapshots first, because only the session tells a later call that they are left over. */
int temporary_remove(struct session *session, struct error *err)
{
    return snapshots_remove_all(session->runtime, session->name, err) < 0 ? -1 : session_remove(session, err);
}

static int clear_if_abandoned(const struct runtime *runtime, const char *name, struct error *err)
{
    auto_session struct session session = NO_SESSION;
    bool was_running;
    /* With the session's lock, we cannot find the file between its creation and its locking. */
    if (session_open(runtime, name, SESSION_PEEK, &session, err) < 0 ||
        flock(session.folder, LOCK_EX | LOCK_NB) < 0)
        return 0;
    auto_close int claim = lock_claim(&session, 0);
    if (claim < 0)
        return 0;
    return session_stop(&session, &was_running, err) < 0 ? -1 : temporary_remove(&session, err);
}

void temporary_clear(const struct runtime *runtime)
{
    struct strings names = {0};
    struct error err;
    ignore_result(session_names(runtime, &names, &err)); /* the caller's own use of the store will tell */
    list_each (name, names)
        if (text_after(*name, NAME_PREFIX) && clear_if_abandoned(runtime, *name, &err) < 0)
            log_warning("%s", err.message);
}
