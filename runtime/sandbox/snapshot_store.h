/*
 * Snapshots on disk. docs/reference/files.md has the layout.
 *
 * A snapshot has only what its session had changed, as overlay layers, and lists the snapshots that lie below
 * it. Its files are a tree of store.h under a random id. A name is a symlink to that, and so is a session's
 * base.
 */
#pragma once

#include "runtime/sandbox/session.h"
#include "runtime/sandbox/store.h"

#define SNAPSHOT_VERSION 1
/* The names of all layers must fit in one mount option. */
#define MAX_SNAPSHOT_GENERATIONS 64

struct snapshot_record {
    uint32_t version;
    const char *created, *session;
    uint64_t bytes;
    struct strings below; /* ids, nearest first */

    /* The session's flags that its files depend on. */
    const char *rootfs, *image, *image_id, *profile, *policy;
    const char *workspace; /* that its review is of, or NULL if it has none */
    bool is_here;
    struct string_map placeholders;
};

struct snapshot {
    const char *name; /* for messages */
    const char *path;
    int folder; /* which keeps it, and all below it */
    struct snapshot_record record;
    struct stored_layers roots, homes; /* its own and those below, topmost first */
};

#define auto_snapshot __attribute__((cleanup(snapshot_close)))
#define NO_SNAPSHOT ((struct snapshot){.folder = -1})

must_check int snapshot_open(const struct runtime *runtime, const char *name, struct snapshot *snapshot,
                             struct error *err);
/* The one that a session's files lie over. If there is none, `path` stays NULL. */
must_check int snapshot_open_base(const struct session *session, struct snapshot *snapshot,
                                  struct error *err);
void snapshot_close(struct snapshot *snapshot);
/* Makes it the base of the session that is to have the directory `files`. */
must_check int snapshot_make_base(const struct snapshot *snapshot, int files, struct error *err);

/* Begins one whose name is still free. */
must_check int snapshot_begin(const struct runtime *runtime, const char *name, struct store_draft *draft,
                              struct error *err);
/* Once the layers are in the draft. It is a snapshot from the moment that it has its name. */
must_check int snapshot_publish(const struct runtime *runtime, const char *name, struct store_draft *draft,
                                struct snapshot_record record, struct error *err);
/* Removes the files that nothing needs any more. */
must_check int snapshot_collect(const struct runtime *runtime, struct error *err);
/* Adds the id of each image that a snapshot's files lie over. */
must_check int snapshot_find_images(const struct runtime *runtime, struct strings *ids, struct error *err);
