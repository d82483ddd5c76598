/*
 * Landlock, a layer of protection that does not depend on mount flags or namespaces: nothing outside the root
 * can be opened, and nothing can be written outside the mounts that the config makes writable. The threat
 * model has the one exception, which keeps opening a file fast.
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
    bool has_readonly_root;
    struct strings readonly; /* the other mounts that are */
};

struct landlock_plan landlock_plan(struct arena *arena, const struct oci_config *config, bool is_init);
/* Inside the root, with no_new_privs or CAP_SYS_ADMIN. The first `inherited` descriptors can be opened again.
 */
must_check int landlock_restrict(const struct landlock_plan *plan, int inherited, struct error *err);
/* Nothing can be opened but what is at or below those paths. */
must_check int landlock_restrict_to_paths(const struct strings *readable, const struct strings *writable,
                                          struct error *err);
