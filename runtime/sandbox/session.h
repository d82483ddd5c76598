/*
 * A session on disk: what `sandbox --session NAME` keeps from run to run. docs/reference/files.md has the
 * layout.
 *
 * The workload can write only below `files`. All that decides how it is confined lies beside that, and the
 * floor lets no container see it. A session's directory is locked while its record changes, and while its
 * container is started, joined or ended; not while a command runs.
 */
#pragma once

#include "runtime/sandbox/request.h"

#define SESSION_VERSION 1
#define SESSION_FILES "files"
#define SESSION_FILES_DRAFT "files.new" /* what is to replace those, or what they have replaced */

struct session_record {
    uint32_t version;
    const char *created;
    struct sandbox_request flags;   /* only the members that the table of flags says to store */
    const char *image_id;           /* what its --image stood for at its last start, or NULL */
    struct string_map placeholders; /* by variable */
    struct strings written;         /* every host path that a run could write to */
    struct strings links;  /* the symlinks that the paths in `flags` led through when they were given */
    struct strings warned; /* the warnings of the last start, which need not be printed again */
};

struct session {
    const struct runtime *runtime;
    const char *name, *path, *files;
    int folder;
    bool is_new;   /* it has no record yet */
    bool is_empty; /* nor had it any files when it was opened */
    struct session_record record;
    const char *saved; /* the record as it is on disk, so that an unchanged one is not written */

    /* From session_find_container. `container.folder` is -1 unless the session runs. */
    struct runtime its_runtime; /* ours, with the state root that the container was made in */
    struct container container;
};

enum session_access {
    SESSION_PEEK,    /* with no lock */
    SESSION_CHANGE,  /* locked, as are the next two */
    SESSION_ENSURE,  /* made if it does not exist */
    SESSION_SALVAGE, /* whatever its record is like */
};

#define auto_session __attribute__((cleanup(session_close)))
#define NO_SESSION ((struct session){.folder = -1, .container.folder = -1})

/* A session that does not exist, or a name that none could have, gives the code ENOENT. */
must_check int session_open(const struct runtime *runtime, const char *name, enum session_access access,
                            struct session *session, struct error *err);
must_check int session_lock(const struct session *session, struct error *err);
void session_unlock(const struct session *session);
void session_close(struct session *session);
/* The rule for a session's name, and a snapshot's. `kind` is one of those two words. A bad one gives ENOENT.
 */
must_check int session_check_name(const char *kind, const char *name, struct error *err);
/* Sorted. */
must_check int session_names(const struct runtime *runtime, struct strings *names, struct error *err);

/* Replaces the record whole, and returns once that is on the disk. */
must_check int session_save(struct session *session, struct error *err);
/* Adds to the stored --allow of a locked session, for its next start. It leaves a running container as it is.
 */
must_check int session_store_allowed(struct session *session, const char *entry, struct error *err);
/* The stored flags, as an object whose keys are their names. */
struct json *session_describe_flags(struct arena *arena, const struct sandbox_request *flags);
/* The folder of its review, or NULL if it has none. */
const char *session_review(const struct session *session, const struct sandbox_request *flags);

/*
 * If `*name` is a session's, replaces it by the folder of that session's review, or else of the changes that
 * are held for its workspace. Anything else is left as it is, to be taken as a folder. So is a name that a
 * review in the working directory has too, unless that lies in the session's workspace, where its workload
 * could have planted it.
 */
must_check int session_find_review(const struct runtime *runtime, bool is_to_apply, const char **name,
                                   struct error *err);

/* Deletes `folder`, from session_find_review, if the session keeps it. A directory of the caller's is
 * refused. */
must_check int session_drop_review(const struct runtime *runtime, const char *name, const char *folder,
                                   struct error *err);

/* Notes which container is the session's, before that is made. */
must_check int session_name_container(const struct session *session, const char *id, struct error *err);
/* Whether the container runs on the files of another: the original of a copy, or a namesake elsewhere. */
bool session_is_foreign(const struct session *session, const struct container *container);
/* Opens `container` if the session runs. With `clears`, and the lock, one that nobody uses is removed. */
must_check int session_find_container(struct session *session, bool clears, struct error *err);

/*
 * For a locked session that runs. Returns whether it is now paused, which takes a cgroup. If we are killed
 * before session_resume, the next session_find_container with `clears` resumes it.
 */
must_check int session_pause(const struct session *session, struct error *err);
/* Leaves a session alone that someone else has paused. */
must_check int session_resume(const struct session *session, struct error *err);

/* For a locked session that does not run. It is gone at once, and a later call finishes what a kill leaves.
 */
must_check int session_remove(struct session *session, struct error *err);
must_check int session_finish_removals(const struct runtime *runtime, struct error *err);
