/*
 * A workspace is a writable bind of a directory. This is what `create` records about each, so that `delete`
 * can deal with what the workload did there. docs/reference/workspaces.md is the manual.
 */
#pragma once

#include "runtime/state/container.h"
#include "specs/policy.h"

#define WORKSPACES_VERSION 1
#define WORKSPACES_FILE "workspaces.json"
#define COPIES_FOLDER "copies"   /* in the state directory */
#define CONFIGS_FOLDER "configs" /* in that, and shown at: */
#define COPY_MARKER ".agentrt"   /* a directory of ours in the copy of a directory */
#define CONFIGS_INSIDE "/dev/agentrt-git"

/* The most that is copied for one workspace, and again the most that is held for it. */
#define COPY_ENTRIES 4096
#define COPY_BYTES (16 << 20)
#define COPY_DEPTH 64

#define SEARCH_DEPTHS "sockets volume workspace"
enum search_depth {
    SEARCH_SOCKETS = 1, /* for a read-only bind */
    SEARCH_VOLUME,      /* shallow, unless it has a repository: a volume may be a database's */
    SEARCH_WORKSPACE,
};

#define COPY_KINDS "held config pointer worktree"
enum copy_kind {
    COPY_HELD =
        1,        /* a directory, whose changes wait for the user. `content` is a .gitignore in COPY_MARKER */
    COPY_CONFIG,  /* Git's, whose harmless changes reach the host. `content` is added to it */
    COPY_POINTER, /* a file that holds a path, or `content` if that differs inside. Its changes are dropped */
    COPY_WORKTREE, /* the registration of one that is not visible inside. Its changes are dropped */
};

/* What the container sees in place of a protected file. */
struct private_copy {
    enum copy_kind kind;
    const char *path; /* relative to the workspace */
    const char *name; /* in COPIES_FOLDER */
    const char *content;
};

struct known_file {
    const char *path;
    uint64_t inode;
};
struct known_files LIST_OF(struct known_file);

struct workspace {
    const char *path; /* on the host, with no symlink */
    const char *destination;
    uint64_t inode;
    uint32_t mode;
    enum search_depth depth;
    bool is_reviewed; /* so the workload cannot change it */
    struct LIST_OF(struct private_copy) copies;
    struct known_files known;       /* what was protected */
    struct strings read_only;       /* those of them that Git might want to replace */
    struct known_files unprotected; /* what was there, and was left open */
    struct strings gaps;            /* what `create` said about the search */
    struct strings reached; /* for a review, and not saved: what is protected for more than its name */
    const char *git_index;  /* on the host, or NULL */
};

struct workspaces {
    uint32_t version;
    struct LIST_OF(struct workspace) all;
};
extern const struct shape workspaces_shape;

/*
 * Something that a workload left in a workspace, with its change time in nanoseconds. As long as that time is
 * the same, nobody else has touched it. So it needs no protection, and is no reason to refuse the next run.
 */
struct leftover {
    const char *path;
    uint64_t changed;
};

struct leftovers {
    uint32_t version;
    const char *workspace;
    struct LIST_OF(struct leftover) all;
};

/* Where these and the held changes are kept, for all workspaces; and the place of one's held changes. */
const char *workspaces_store(struct arena *arena, bool is_rootless);
const char *workspace_held_path(struct arena *arena, bool is_rootless, const char *workspace);
must_check int workspaces_discard_held(const char *path, struct error *err);
/* Removes what is kept for workspaces that are gone, and what an interrupted discard has left. */
void workspaces_tidy_store(bool is_rootless);

/* Without a readable record there are none, and everything is protected. */
struct leftovers leftovers_load(struct arena *arena, bool is_rootless, const char *workspace);
must_check int leftovers_save(struct arena *arena, bool is_rootless, const struct leftovers *leftovers,
                              struct error *err);
/* `leftovers` may be NULL. */
bool leftovers_have(const struct leftovers *leftovers, const struct leftover *leftover);
