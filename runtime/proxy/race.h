/*
 * Dials a destination's addresses as RFC 8305 has it: the next attempt begins when one fails, or has gone
 * unanswered for a moment, and the first to connect is kept. A client cannot do that for itself, as its
 * connection to us succeeds at once.
 */
#pragma once

#include "runtime/proxy/names.h"
#include "runtime/proxy/proxy.h"

struct race {
    struct targets targets;
    int sockets[MAX_TARGETS];
    bool is_silent[MAX_TARGETS]; /* when last looked at; one that has refused costs no time */
    size_t started;
    uint64_t next_start;
    size_t winner;
};

#define RACE_LOST (-1)
#define RACE_RUNS (-2)

/* Returns the winner's socket, or one of the above. `index` is the connection's. */
must_check int race_run(struct proxy *proxy, struct race *race, size_t index, enum control_subject subject,
                        struct destination destination);
/* When race_run must be called again even if no socket stirs, or 0. */
uint64_t race_due(const struct race *race);
void race_stop(struct race *race);
