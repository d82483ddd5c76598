/* Numbers with units, as runc's flags take them. A fraction is allowed, and an overflow is refused. */
#pragma once

#include "libcontainer/base/compiler.h"

/* "4096", "512m", "1.5GiB". Every unit is a power of 1024. */
must_check bool quantity_parse_bytes(const char *text, uint64_t *bytes);
/* "250ms", "5s", "1m30s" */
must_check bool quantity_parse_duration(const char *text, uint64_t *nanoseconds);
