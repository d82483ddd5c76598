/*
 * Walks a tree that a workload may be changing. Unlike fts and nftw, it can be paused, keeps no list of
 * names in memory, and never resolves a path of more than one name, so no symlink or mount leads it outside.
 */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

#define WALK_DEPTH 512

struct walk {
    DIR *open[WALK_DEPTH];
    size_t depth;
    bool is_incomplete; /* a folder was too deep, or closed to us */
};

struct walk_entry {
    int folder; /* these two are valid until the next step */
    const char *name;
    struct stat status;
};

void walk_begin(struct walk *walk, int root);
/* False at the end. A folder comes before what is in it. */
bool walk_next(struct walk *walk, struct walk_entry *entry);
void walk_close(struct walk *walk);
