#pragma once

#include "specs/base/compiler.h"

#include <stdbool.h>

/*
 * Makes /proc/self/exe lead to `binary`, without the cost of an execve. `binary` must be the running
 * program's own file, opened for reading through another mount. False if the kernel or our privilege does not
 * allow that; the program then goes on as before.
 */
must_check bool remap_own_binary(int binary);
