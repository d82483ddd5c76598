/* From a seccomp profile to BPF, through libseccomp. */
#pragma once

#include "libcontainer/security/bpf.h"
#include "specs/base/names.h"
#include "specs/oci.h"

extern const struct named_value seccomp_actions[], seccomp_operators[], seccomp_architectures[];

/* With `native_only`, the profile's architectures are checked but not compiled. */
must_check int seccomp_compile(struct arena *arena, const struct oci_seccomp *profile, bool native_only,
                               struct bpf_program *program, struct error *err);
/* "2.5.4" */
const char *seccomp_library_version(struct arena *arena);
