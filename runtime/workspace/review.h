/*
 * A review folder: what commands changed in a workspace, kept aside as the upper layer of an overlay.
 * docs/reference/files.md lists its files. The command chose every name, link and mode in that layer, so
 * nothing in it is followed or opened by a path that could leave it.
 *
 * Three versions of a path matter: the layer's, the host's as it is now, and the base, which is the host's as
 * the command found it.
 */
#pragma once

#include "libcontainer/rootfs/rootfs.h"

#define REVIEW_VERSION 2
#define REVIEW_RECORD_FILE "review.json"

struct review_record {
    uint32_t version;
    const char *workspace;
    uint64_t workspace_inode;
    uint64_t began;         /* of the latest run, in nanoseconds since 1970 */
    struct strings protect; /* the profile's mounts.protect */
};

/* Zeroed where there is no file. */
struct file_state {
    uint32_t mode, uid, gid, links;
    uint64_t inode, size;
    uint64_t modified, changed; /* mtime and ctime, in nanoseconds */
};

enum change_kind {
    CHANGE_ADDED,
    CHANGE_MODIFIED,
    CHANGE_DELETED,
};

/* What a file in a Git directory is for. */
enum git_role {
    GIT_ROLE_NONE, /* also the files in one that a person should read, such as hooks and config */
    GIT_ROLE_OBJECT,
    GIT_ROLE_REF, /* HEAD too */
    GIT_ROLE_PACKED_REFS,
    GIT_ROLE_LOG,
    GIT_ROLE_INDEX,
    GIT_ROLE_TRANSIENT, /* such as ORIG_HEAD, a lock or a cache */
};

/* A rename is a deletion and an addition. So is a change between a directory and anything else. */
struct file_change {
    enum change_kind kind;
    const char *path;                /* relative */
    struct file_state before, after; /* the host's and the layer's */
    struct base *base;               /* NULL for a change that the layer has no file for */

    bool is_protected;    /* the host would later run it, or take orders from it */
    bool is_conflict;     /* the host has changed it too, and the two do not merge */
    bool is_merged;       /* the host has changed it too, and `content` has both changes */
    bool is_dropped;      /* the host's version stays, and nothing is lost by that: it is not listed */
    bool is_selected;     /* by review_select; at first all are */
    bool is_applied;      /* by review_apply */
    const char *obstacle; /* why it can never be applied, or NULL */
    const char *note;     /* for the user, or NULL */

    enum git_role git_role;
    const char *git_directory; /* that it lies in, or NULL */
    bool is_shared_repository; /* which the host and the layer both have */

    struct text content;  /* if it has bytes, they are applied in place of the layer's */
    struct text original; /* if it has bytes: the base as Git has it, or a ref's old value */
};
struct file_changes LIST_OF(struct file_change);

struct review {
    struct arena *arena;
    const char *path;
    int folder; /* locked */
    struct review_record record;
    bool is_new; /* it held no review before */

    /* Once finished or opened. */
    int workspace, layer;
    struct file_changes changes; /* deletions come just before the addition that takes their place */
    struct bases *bases;
    bool is_in_use;       /* by another process, so that we only read */
    bool may_override;    /* see review_open */
    bool overrides_modes; /* we have the capability to read any file of the review or the workspace */
};

/* Makes the folder, or takes an empty one. */
must_check int review_begin(struct arena *arena, const char *path, const char *workspace,
                            const struct strings *protect, struct review *review, struct error *err);
/*
 * The same, but a folder that holds a review of this workspace is taken too, and the next command starts from
 * its changes. No overlay may be mounted on the folder, since what is no longer a change leaves the layer.
 */
must_check int review_continue(struct arena *arena, const char *path, const char *workspace,
                               const struct strings *protect, struct review *review, struct error *err);
/*
 * Makes a directory of the workspace, and those above it, in the layer, with their owners and modes. It can
 * then be the upper layer of an overlay on that directory alone. Call this after each review_continue.
 */
must_check int review_add_directory(const struct review *review, const char *path, struct error *err);
/*
 * Before a run: copies the workspace's .git/index, if it can. That names a base for the files that the host
 * changes while the command runs, which could otherwise not be merged.
 */
void review_keep_index(const struct review *review);
/* For changes that are added after their run: when that began, in nanoseconds since 1970. */
must_check int review_set_start(struct review *review, uint64_t began, struct error *err);
/* Empties a new folder that was begun for a command that never ran. */
void review_discard(const struct review *review);
/* Releases the descriptors, and so the lock. It may follow any of these calls, even one that failed. */
void review_close(struct review *review);

/*
 * For when the command has ended and the review is closed: notes what the changes were made to, and lists
 * them. It reads no Git data, so a file that both sides changed is a conflict here even if it would merge.
 */
must_check int review_finish(struct arena *arena, const char *path, struct review *review, struct error *err);

/*
 * As review_finish, and then merges what both sides changed, in a child that has no privilege. It removes
 * OVERLAY_WORK. A review that is in use is read as it is now. If a file's mode keeps an ordinary user from
 * it, the process is moved to a user namespace, in which no mode keeps it from the user's own files.
 */
must_check int review_open(struct arena *arena, const char *path, struct review *review, struct error *err);
/* The same, but it waits for the workspace's lock, and first tidies up after an interrupted apply. */
must_check int review_open_to_apply(struct arena *arena, const char *path, struct review *review,
                                    struct error *err);
bool review_was_interrupted(const struct review *review);

/* Narrows the selection to these paths of the workspace and what they need. No paths leave it as it is. */
must_check int review_select(struct review *review, const struct strings *paths, struct error *err);

struct apply_options {
    bool with_protected;
    bool skips_conflicts; /* else one conflict stops everything */
};
/* Sets is_applied. Each change is whole or not made, so after any failure it can be run again. */
must_check int review_apply(struct review *review, struct apply_options options, struct error *err);

static inline bool review_lists(const struct file_change *change)
{
    return change->is_selected && !change->is_dropped;
}

/* Such a change always gets a line of its own. A new mode can open a directory to other users. */
static inline bool review_needs_attention(const struct file_change *change)
{
    return change->is_protected || change->is_conflict || change->obstacle ||
           (change->kind == CHANGE_MODIFIED && S_ISDIR(change->after.mode));
}

/* Opens a path below the workspace or the layer, through no link. Fails with -1 and errno. */
must_check int review_open_below(int top, const char *path, int flags);
/* Where the link at such a path leads, or NULL. */
const char *review_read_link(struct arena *arena, int top, const char *path);
/* What `apply` sets: no setuid, setgid or sticky bit, and a directory stays open to its owner. */
mode_t review_safe_mode(mode_t mode);
