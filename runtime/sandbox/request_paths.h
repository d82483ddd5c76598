/*
 * Checks of the host paths that a sandbox's flags name. An earlier sandbox, or one that runs now, may have
 * put a symlink on the way to one, and so chosen what this one gets to see or change.
 */
#pragma once

#include "libcontainer/rootfs/sources.h"
#include "runtime/sandbox/session.h"

/* Notes the symlinks that the caller's own flags lead through. A later start accepts no others. */
void request_note_links(struct session *session, const struct sandbox_request *given);
/* For a request that has its session's flags: refuses a path that is gone, or leads through another symlink.
 */
must_check int request_check_stored_paths(const struct session *session,
                                          const struct sandbox_request *request, struct error *err);

/*
 * Refuses a path that leads through a symlink which a sandbox could have planted: one in a directory that
 * this request makes writable, or in `written`, to which those are added. Also refuses a review or a policy
 * file in such a directory.
 */
must_check int request_check_paths(struct arena *arena, const struct sandbox_request *request,
                                   struct strings *written, struct error *err);
/* Refuses a place in the workspace that leads through a symlink which an earlier run left in the review. */
must_check int request_check_review_places(struct arena *arena, const struct sandbox_request *request,
                                           const char *review, struct error *err);
/* After planning: what will be mounted must be what was checked, though another sandbox may be at work there.
 */
must_check int request_check_sources(struct arena *arena, const struct sandbox_request *request,
                                     const struct sources *opened, struct error *err);
