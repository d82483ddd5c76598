/* The host's programs, in a root of our own making. */
#pragma once

#include "runtime/state/files.h"
#include "specs/oci.h"

#define PROGRAM_FOLDERS "/usr /bin /sbin /lib /lib32 /lib64 /libx32"

/*
 * Adds a read-only bind for each of `paths`, separated by spaces, that the host has. If `links` is not NULL,
 * a path that leads into /usr gets a symlink in the directory `root` instead, which costs less than a mount.
 */
void host_programs_list(struct arena *arena, const char *paths, const char *root, struct oci_mounts *binds,
                        struct planned_files *links);
