#pragma once

#include "specs/base/error.h"

/*
 * An image whose program starts with "#!/proc/self/exe" gets a handle on the runtime's binary, and
 * could overwrite it (CVE-2019-5736). This returns 0 once /proc/self/exe leads to a view of the binary that
 * nobody can write to. Where the kernel does not let us switch to that in place, the runtime is executed
 * again.
 */
must_check int seal_own_binary(char **argv, struct error *err);
/* Executes such a view of another program, which then counts as being where this one is. Returns only to
 * fail. */
must_check int seal_execute(const char *program, char **argv, struct error *err);
/* Where the binary is on the host, sealed or not. NULL if that cannot be told. */
const char *seal_original_path(void);
