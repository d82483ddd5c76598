/* The host's programs, in a root of our own making. */
#pragma once

#include "specs/oci.h"

#define PROGRAM_FOLDERS "/usr /bin /sbin /lib /lib32 /lib64 /libx32"

/* Each of `paths` that exists becomes a read-only bind in `config`, or a link in `root` if it is one. */
must_check int host_programs_show(struct arena *arena, struct oci_config *config, int root, const char *paths,
                                  struct error *err);
/* Always as a bind. */
void host_path_show(struct arena *arena, struct oci_config *config, const char *path);
