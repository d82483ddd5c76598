/* /proc/self/mountinfo. It grows with the number of containers, so the usual start does not read it. */
#pragma once

#include "specs/base/error.h"
#include "specs/base/list.h"

struct mount_entry {
    uint64_t id;
    const char *device; /* "8:1" */
    const char *root;   /* the part of the file system that is mounted */
    const char *point;
    const char *type;
    struct strings options; /* of the file system */
};

struct mount_table LIST_OF(struct mount_entry);

must_check int mount_table_read(struct arena *arena, struct mount_table *table, struct error *err);
/* Another process's. */
must_check int mount_table_read_at(struct arena *arena, const char *path, struct mount_table *table,
                                   struct error *err);
must_check int mount_table_find(struct arena *arena, uint64_t id, struct mount_entry *entry,
                                struct error *err);
