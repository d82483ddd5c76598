/*
 * Compiled seccomp filters and firewall rules, which save much of a start. `cache` is a directory, or -1. An
 * entry is used only if it holds this very key, and only in a directory that no one else can write to.
 */
#pragma once

#include "specs/base/error.h"
#include "specs/base/text.h"

/* The caller adds to `source` all that the content depends on. */
struct cache_key {
    const char *kind; /* begins the entry's name */
    struct text source;
};

/* It starts with the id of this build, so that a corrected compiler never uses what its predecessor made. */
struct cache_key cache_key_new(struct arena *arena, const char *kind);
void cache_key_add_numbers(struct cache_key *key, uint64_t first, uint64_t second);
/* NULL counts as empty. */
void cache_key_add_word(struct cache_key *key, const char *word);

/* `content` is in the key's arena, and is never empty. */
must_check bool cache_load(int cache, const struct cache_key *key, struct text *content);
void cache_store(int cache, const struct cache_key *key, const void *content, size_t length);
