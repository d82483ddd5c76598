#pragma once

#include "libcontainer/ns/namespaces.h"

/* Refuses a key that is not confined to one of the container's namespaces. */
must_check int sysctl_check(const struct oci_config *config, const struct namespaces *namespaces,
                            struct error *err);
/* From inside those namespaces. */
must_check int sysctl_apply(const struct string_map *settings, struct error *err);
