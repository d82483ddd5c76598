/* What a hosts file says. Pure. */
#pragma once

#include "specs/base/address.h"

struct host_entry {
    struct address address;
    const char *name; /* as host_name_parse leaves it */
};

struct host_entries LIST_OF(struct host_entry);

/* Skips what it does not understand, as libc does. */
struct host_entries hosts_file_parse(struct arena *arena, const char *text);
