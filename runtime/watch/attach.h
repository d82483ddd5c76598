/*
 * The runtime's side of `watch` (docs/reference/watch.md): it loads hooks.bpf.c and attaches that for a
 * container. Nothing is pinned, so the kernel detaches a program once the last descriptor of its link is
 * closed.
 */
#pragma once

#include <stdint.h>

#include "runtime/watch/binds.h"
#include "runtime/watch/marks.h"

/* What a descriptor is for. */
enum watch_part {
    WATCH_LOSSES, /* a map with one struct watch_losses */
    WATCH_RING,
    WATCH_HOOK,
    WATCH_MARKS, /* the first of MARK_GROUPS parts: one for each enum mark_group */
};

struct watch_descriptor {
    enum watch_part part;
    int fd;
};
struct watch_descriptors LIST_OF(struct watch_descriptor);

/* Fails, with the reason and the remedy, if this build or this kernel cannot watch. Needs the host's root. */
must_check int watch_check_host(struct error *err);
/* After that, the same for what only `files` needs. */
must_check int watch_check_files(struct error *err);

struct watch_request {
    bool programs;
    struct watched_mounts mounts; /* none unless files are watched */
    int cgroup;                   /* its directory in the v2 hierarchy */
    uint64_t cgroup_id;
    struct marks marks; /* those of another container, if it has any. Missing ones are made. */
};

/*
 * After those checks. The caller closes the descriptors, and calls shared_hooks_remove in
 * the end. Both hold after a failure too.
 */
must_check int watch_attach(struct arena *arena, struct watch_request *request,
                            struct watch_descriptors *descriptors, struct error *err);
