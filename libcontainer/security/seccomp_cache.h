/*
 * Compiled filters, which save most of a start. `cache` is a directory, or -1. An entry is used only if it
 * holds this very key, and only in a directory that no one else can write to.
 */
#pragma once

#include "libcontainer/security/bpf.h"
#include "specs/oci.h"

/* Adds the id of this build, so that a corrected compiler never uses what its predecessor made. */
void seccomp_key_add_build(struct text *key);
/* Adds all of a profile that its program depends on. */
void seccomp_key_add(struct text *key, const struct oci_seccomp *profile);
must_check bool seccomp_cache_load(int cache, const struct text *key, struct bpf_program *program);
void seccomp_cache_store(int cache, const struct text *key, const struct bpf_program *program);
