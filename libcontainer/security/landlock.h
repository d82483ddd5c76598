/*
 * Landlock, a layer of protection that does not depend on mount flags or namespaces: nothing outside the root
 * can be opened, and nothing can be written outside the mounts that the config makes writable. The threat
 * model lists two exceptions, which keep opening a file fast.
 */
#pragma once

#include "specs/oci.h"

/*
 * The kernel's Landlock version, or 0. Version 1 counts as none: it forbids moving files between directories.
 */
int landlock_version(void);

struct landlock_plan {
    struct strings writable; /* paths inside the container */
    bool scope_signals, scope_abstract_sockets;
    /*
     * For a process whose ids own nothing on the host. Reading and truncating are then left to mounts and
     * file modes, unless landlock_is_needed_for one of its descriptors. While a ruleset handles either, the
     * kernel walks up to the root at every open, which adds a sixth to the reading of a small file.
     */
    bool spares_reads;
    bool has_readonly_root;
    struct strings readonly; /* the other mounts that are */
};

/* Whether any user could open the file again, by /proc/self/fd, for more than the descriptor allows. */
bool landlock_is_needed_for(int fd);

struct landlock_plan landlock_plan(struct arena *arena, const struct oci_config *config, bool is_init);
/* Inside the root, with no_new_privs or CAP_SYS_ADMIN. The first `inherited` descriptors can be opened again.
 */
must_check int landlock_restrict(const struct landlock_plan *plan, int inherited, struct error *err);
/* Nothing can be opened but what is at or below those paths. */
must_check int landlock_restrict_to_paths(const struct strings *readable, const struct strings *writable,
                                          struct error *err);
