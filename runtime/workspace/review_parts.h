/* What the review's own files share. */
#pragma once

#include "runtime/workspace/review.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/* Larger files are neither shown nor merged, so their base is not kept. */
#define MAX_TEXT_BYTES (4 * 1024 * 1024)
/* For Git's index, packed refs and logs. */
#define MAX_GIT_FILE_BYTES (256 * 1024 * 1024)

#define START_INDEX_FILE "index-at-start"
#define INTENT_FILE "applying"
#define SCRATCH_DIRECTORY "scratch"
/* What the name of a file starts with while `apply` writes or removes it. */
#define DRAFT_PREFIX ".agentrt-apply"

/* review_file.c */

/*
 * Follows no link. An empty name means the descriptor itself. A missing file is no error. Fails with -1 and
 * errno, which is EXDEV for a mount point.
 */
must_check int file_state_read(int directory, const char *name, struct file_state *state);
/* Leaves out the ctime, which also moves when a file is renamed or loses a hard link. */
bool file_state_is_same(const struct file_state *a, const struct file_state *b);
bool file_state_is_whiteout(int directory, const char *name, const struct file_state *state);
/* A whole regular file below the workspace or the layer. False if there is none of at most `limit` bytes. */
must_check bool review_read(struct arena *arena, int top, const char *path, size_t limit,
                            struct text *content);
/* Adds the names in a directory. Fails with -1 and errno. */
must_check int review_list(struct arena *arena, int directory, struct strings *names);
const char *review_join(struct arena *arena, const char *directory, const char *name);
bool review_same_text(const struct text *a, const struct text *b);

/* review_base.c */

enum base_kind {
    BASE_KNOWN = 'k',   /* `state` is the host's file as the command found it */
    BASE_UNKNOWN = 'u', /* the host changed it during the run; the kept bytes are Git's index at the start */
    BASE_SETTLED = 's', /* `state` is the layer's file, which was applied or never differed */
};

struct base {
    const char *path;
    enum base_kind kind;
    struct file_state state;
    uint64_t began; /* of the run that first changed the path */
    bool has_bytes;
    uint64_t offset, length; /* of those in the file of originals */

    struct file_state layer; /* now; not stored */
    bool is_spent;           /* the layer's file is no change, and may go; not stored */
};

struct bases {
    struct LIST_OF(struct base) stored;  /* by path */
    struct LIST_OF(struct base *) found; /* those that the comparison met, each directory before its files */
    uint64_t stored_at;                  /* the mtime of their file */
    int originals;
    uint64_t originals_size, deleted_bytes;
    struct base start_index; /* where the originals have it, once a file needs it */
    bool is_dirty;
};

must_check int bases_load(struct review *review, struct error *err);
/* Stores those that were found. */
must_check int bases_save(struct review *review, struct error *err);
struct base *bases_find(const struct review *review, const char *path);
/* Keeps the bytes of the host's file, unless it has changed since `base->state`, or is too large. */
void base_keep_bytes(struct review *review, struct base *base, int directory);
void base_keep_start_index(struct review *review, struct base *base);
must_check bool base_read_bytes(struct arena *arena, const struct review *review, const struct base *base,
                                struct text *content);
/* Notes that the layer's file is no change any more, whatever the host does with its own from now on. */
void base_settle(const struct review *review, struct base *base);
/* Forgets the spent ones, and frees the originals if none is left that needs them. */
must_check int bases_forget_spent(struct review *review, struct error *err);

/* review_layer.c */

bool layer_is_opaque(int directory);
bool layer_is_renamed(int directory);
/* Turns renamed and opaque directories into plain files and whiteouts. */
must_check int layer_flatten(const struct review *review, struct error *err);
/* Removes what is spent, so that the next command sees the host's version. */
void layer_prune(const struct review *review);

/* review_compare.c */

must_check int review_compare(struct review *review, struct error *err);
/* review_protected.c */
void review_mark_protected(const struct review *review, struct file_change *change);

/* review_git.c: finds each change's role, and settles those that need no look at their content. */
void review_sort_out_git(struct review *review);
/* review_merge.c */
must_check int review_merge(struct review *review, struct error *err);

/* review_settings.c. A config that both sides changed is applied setting by setting, after the other changes.
 */
bool review_is_git_config(const struct file_change *change);
void review_carry_settings(struct review *review, bool with_protected);
