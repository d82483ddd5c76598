/*
 * A directory of trees that never change once they have their names: the files of snapshots, or unpacked
 * images.
 *
 * A tree is made under a hidden name, synced and renamed, and is renamed again before it is removed. So a
 * kill or a power cut leaves each whole or absent. It is in use while a process holds it, or a record names
 * it. A record is written only while the tree is held, and store_collect looks at the records only once
 * nobody can hold the tree. So a tree that is in use is never removed.
 */
#pragma once

#include <sys/stat.h>

#include "runtime/state/runtime.h"
#include "specs/shape.h"

/* In the directory of the sessions, from which the floor keeps every bind away. */
const char *store_path(const struct runtime *runtime, const char *name);
/* The names of its finished trees, sorted. */
must_check int store_list(struct arena *arena, const char *store, struct strings *names, struct error *err);

/* Those that start with a dot, which are being made or removed. */
must_check int store_list_hidden(struct arena *arena, const char *store, struct strings *names,
                                 struct error *err);
/* From 1 to 16 hexadecimal digits, for a new name. NULL on failure. */
const char *store_random_digits(struct arena *arena, int count, struct error *err);
/* Refuses a directory that is another user's, or is open to others. */
must_check int store_check_private(const char *path, const struct stat *status, struct error *err);
/* Returns a descriptor that keeps the tree while it is open. One that is gone gives ENOENT. */
must_check int store_hold(const char *path, struct error *err);

struct store_draft {
    const char *path;
    int folder; /* which holds it, also once it is published */
};
/* An empty directory. If it is closed before it is published, store_collect removes it. */
must_check int store_begin(struct arena *arena, const char *store, struct store_draft *draft,
                           struct error *err);
/* Gives it its name, once all of it is on the disk. A name that is taken gives EEXIST. */
must_check int store_publish(struct arena *arena, struct store_draft *draft, const char *name,
                             struct error *err);
/* Closes it, and removes it unless it was published. */
void store_abandon(struct store_draft *draft);

/* Decodes a tree's record, unless its `version` is above the newest that we know. */
must_check int store_load_record(struct arena *arena, const char *file, const struct shape *shape,
                                 uint32_t newest, void *record, struct error *err);

/* Adds the name of each tree that a record needs. If it cannot tell, it must fail. */
typedef int store_find_used(const struct runtime *runtime, struct strings *names, struct error *err);
/* Removes what kills have left and, unless `find_used` is NULL, each tree that is not in use. */
must_check int store_collect(const struct runtime *runtime, const char *store, store_find_used *find_used,
                             struct error *err);

/* The bytes that a directory takes on disk, as far as we may look. A file with several names is shared out.
 */
uint64_t store_measure(const char *path);
