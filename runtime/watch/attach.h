/*
 * The runtime's side of `watch` (docs/reference/watch.md): it loads hooks.bpf.c and attaches that to a
 * container's cgroup. Nothing is pinned, so the kernel removes it all once the last of these descriptors is
 * closed.
 */
#pragma once

#include "libcontainer/cgroup/cgroup.h"
#include "runtime/watch/binds.h"
#include "specs/policy.h"

/* What a descriptor is for. */
enum watch_part {
    WATCH_LOSSES, /* a map with one struct watch_losses */
    WATCH_RING,
    WATCH_HOOK,
};

struct watch_descriptor {
    enum watch_part part;
    int fd;
};
struct watch_descriptors LIST_OF(struct watch_descriptor);

/* Fails, with the reason and the remedy, if this build or this kernel cannot watch. Needs the host's root. */
must_check int watch_check_host(struct error *err);
/* After watch_check_host. The caller closes the descriptors, also after a failure. */
must_check int watch_attach(struct arena *arena, struct profile_watch wanted, const struct cgroup *cgroup,
                            const struct watched_mounts *mounts, struct watch_descriptors *descriptors,
                            struct error *err);
