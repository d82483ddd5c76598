/*
 * Snapshots: a session's files as they were at one moment, under a name. They hold its root's changes, its
 * HOME and its review, and no process or memory. docs/reference/sessions.md is the manual.
 *
 * Names belong to the user, not to a session, and follow the rules for a session's name. A name that no
 * snapshot has gives the code ENOENT. These functions lock the session themselves, so the caller must not
 * hold its lock. They may fork, and wait for that child alone.
 */
#pragma once

#include "runtime/state/runtime.h"
#include "specs/base/error.h"

struct snapshot_summary {
    const char *name, *created;
    const char *session; /* that it was taken of, and which may be gone */
    uint64_t bytes;      /* on disk, without what it shares with the snapshot that its session began from */
    const char *problem; /* why it cannot be used, or NULL. If set, only the name is known */
};
struct snapshot_summaries LIST_OF(struct snapshot_summary);

/* A session that runs is paused meanwhile, and then goes on. A name that is taken gives the code EEXIST. */
must_check int snapshot_take(const struct runtime *runtime, const char *session, const char *name,
                             struct error *err);
/*
 * Stops the session if it runs, and replaces its files by the snapshot's. Its flags stay, and its next
 * command starts it again. A refusal leaves it running.
 */
must_check int snapshot_roll_back(const struct runtime *runtime, const char *session, const char *name,
                                  struct error *err);
/* Sorted by name. */
must_check int snapshot_list(const struct runtime *runtime, struct snapshot_summaries *summaries,
                             struct error *err);
/* What the snapshots of a session take, also those that have lost their names and are still needed. */
must_check int snapshot_measure(const struct runtime *runtime, const char *session, uint64_t *bytes,
                                struct error *err);
/* The name goes at once. The files stay for as long as a sandbox, a session or another snapshot needs them.
 */
must_check int snapshot_remove(const struct runtime *runtime, const char *name, struct error *err);
