/* A container's state as the OCI runtime-spec has it, for hooks and seccomp agents. */
#pragma once

#include "specs/shape.h"

struct oci_state {
    const char *oci_version, *id, *status;
    int32_t pid;
    const char *bundle;
    struct string_map annotations;
};

extern const struct shape oci_state_shape;
