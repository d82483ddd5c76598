/* The seccomp filters of a process: the config's profile, and a baseline beneath it. */
#pragma once

#include "libcontainer/security/seccomp_compile.h"

#define LOW_HALF UINT64_C(0xffffffff) /* all that the kernel reads of an int argument */

/*
 * A baseline is two profiles, because libseccomp cannot say "allow this call, unless its arguments
 * are such": `exceptions` denies by argument and allows the rest, and `allowlist` then goes by name.
 *
 * Its EPERM and EAFNOSUPPORT verdicts can go to a listener instead, which must answer with the error.
 * Its EBUSY verdict must be what keeps the workload from adding a listener of its own: once ours had
 * died, that one could let such calls through.
 */
struct seccomp_baseline {
    struct oci_seccomp exceptions, allowlist;
    bool wants_listener;
};

enum seccomp_listener {
    LISTENER_NONE,
    LISTENER_FOR_BASELINE,
    LISTENER_FOR_CONFIG,
};

struct seccomp_filter {
    struct bpf_program program;
    unsigned flags;
    enum seccomp_listener listener;
};

/* In the order of loading. */
struct seccomp_filters LIST_OF(struct seccomp_filter);

extern const struct named_value seccomp_flags[];

/* `baseline` and `profile` may each be NULL. `cache` is as in security/cache.h. */
must_check int seccomp_plan(struct arena *arena, int cache, const struct seccomp_baseline *baseline,
                            const struct oci_seccomp *profile, struct seccomp_filters *filters,
                            struct error *err);
/* `listener` gets the descriptor if the filter has one, else -1. */
must_check int seccomp_filter_load(const struct seccomp_filter *filter, int *listener, struct error *err);
/* Compiles a profile that has no listener, and adds it to the caller's filters. */
must_check int seccomp_load_profile(struct arena *arena, const struct oci_seccomp *profile,
                                    struct error *err);
