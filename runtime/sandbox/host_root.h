/* The root of a sandbox with no image: the host's programs, and nothing that is private to the host. */
#pragma once

#include "specs/oci.h"

/*
 * Makes a nearly empty root in a new temporary folder, and adds the binds that fill it. The caller removes
 * `folder` once it is set, also after a failure.
 */
must_check int host_root_make(struct arena *arena, struct oci_config *config, const char **folder,
                              struct error *err);
must_check int host_root_remove(const char *folder, struct error *err);
