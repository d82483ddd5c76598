#pragma once

#include "specs/base/error.h"

/*
 * A handle on procfs that the container had no say in (CVE-2019-16884, CVE-2025-52881). Call it
 * before the pivot, and open files below it with RESOLVE_NO_XDEV.
 */
must_check int procfs_open(struct error *err);
/*
 * Puts a fresh procfs over the host's /proc in the caller's own mount namespace, for libraries that
 * open /proc/TID by name. The host's would hold another process under that number.
 */
must_check int procfs_cover_host(struct error *err);
