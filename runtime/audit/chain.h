/*
 * The hash chain of `audit.chain` (docs/explanation/supervisor.md). A line ends in three members: "chain"
 * names the run by the time at which it began, "prev" is the hash of the run's last line in the file, and
 * "hash" is the SHA-256 of the line's text without that last member.
 */
#pragma once

#include "specs/json.h"

#define CHAIN_END_EVENT "audit.end"
#define CHAIN_HASH_DIGITS 64

/* What a container's writers share. Zeroed before the first line. */
struct chain {
    char name[40];
    char last[CHAIN_HASH_DIGITS + 1]; /* the hash of the last line that the file has taken */
};

/* Comes before the other functions, and before the caller is confined. */
must_check int chain_prepare(struct error *err);
/* `line` is a JSON object on one line. Returns it with the three members, and gives the last in `hash`. */
const char *chain_link(struct arena *arena, struct chain *chain, const char *line, const char **hash);
/* The hash at the end of a stored line, or NULL unless that is the hash of the rest. */
const char *chain_check(struct arena *arena, const char *line);

/*
 * Keeps other writers out until chain_unlock, or until `fd` is closed. Fails if one of them holds it for
 * longer than `patience` milliseconds, as a stopped process would.
 */
must_check bool chain_lock(int fd, uint64_t patience);
void chain_unlock(int fd);
