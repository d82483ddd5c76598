/* Which namespaces a process gets, and entering those that exist already. */
#pragma once

#include <sys/types.h>

#include "specs/oci.h"

struct namespace_kind {
    const char *type; /* in the config */
    const char *file; /* in /proc/PID/ns */
    int flag;
};

#define NAMESPACE_KINDS 8
extern const struct namespace_kind namespace_kinds[NAMESPACE_KINDS];
const struct namespace_kind *namespace_kind(const char *type);

struct namespaces {
    int new_flags;               /* CLONE_NEW* of those to make */
    int joined[NAMESPACE_KINDS]; /* descriptors, in the order of namespace_kinds, or -1 */
};

/* No namespace at all: what `namespaces_close` can be called on. */
struct namespaces namespaces_none(void);
/* Opens the namespaces that the config names by path. Policy judges these very descriptors. */
must_check int namespaces_open(const struct oci_config *config, struct namespaces *namespaces,
                               struct error *err);
/* Adds those that the config wants made. Comes after policy, which may ask for more. */
void namespaces_plan_new(const struct oci_config *config, struct namespaces *namespaces);
void namespaces_close(struct namespaces *namespaces);

bool namespaces_any_joined(const struct namespaces *namespaces);
/* Whether a descriptor is the namespace of that kind which `pid` is in. Pid 0 is the caller. */
bool namespace_is_of(int fd, const struct namespace_kind *kind, pid_t pid);

must_check int namespaces_join(const struct namespaces *namespaces, struct error *err);
/* The CLONE_NEW* flags of the namespaces in which a process differs from the caller. */
must_check int namespaces_that_differ(pid_t pid, int *flags, struct error *err);

/* For the new init: makes a time namespace, sets its clocks and enters it. */
must_check int namespaces_make_time(const struct oci_linux *linux, struct error *err);
