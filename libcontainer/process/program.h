/* The working directory, program and environment. All run inside the root, as the final user. */
#pragma once

#include "specs/oci_process.h"

/* Refuses a way out through /proc/self/fd and its like (CVE-2024-21626). */
must_check int program_enter_directory(const char *cwd, struct error *err);
/* As a shell finds it, with the errors that engines turn into exit codes 126 and 127. */
must_check int program_find(struct arena *arena, const struct oci_process *process, const char **path,
                            struct error *err);
/* Each variable once, with HOME from the container's passwd if the config has none. */
char **program_environment(struct arena *arena, struct oci_process *process);
/* On the host: the first executable of that name, which may be absolute, in a list like PATH's. Or NULL. */
const char *program_search(struct arena *arena, const char *directories, const char *name);
