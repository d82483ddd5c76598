/*
 * A request without what differs from run to run. Some of that is known: placeholders, members such as
 * "request_id", and what the user names. The rest is guessed from its look, such as a date, and only in a
 * body: in a URL, a date or an id says what is asked for. Pure.
 */
#pragma once

#include "runtime/network/replay_ignore.h"
#include "runtime/proxy/recording/har.h"

struct matching {
    struct replay_ignore given, usual;
};

/* `ignored` has the values of `--replay-ignore`. Free it after a failure too. */
must_check int matching_start(struct arena *arena, struct matching *matching, const struct strings *ignored,
                              struct error *err);
void matching_free(struct matching *matching);

/* The method and the URL up to its query, with "*" for what is ignored. */
const char *matching_endpoint(struct arena *arena, const struct matching *matching,
                              const struct har_entry *entry);

struct request_form {
    /* The same for the rest, as {"body": ..., "query": ...}, with the members of each object sorted. */
    const struct json *content;
    /* What was guessed to be noise, in a fixed order. */
    struct strings names;    /* ids and temporary paths */
    struct strings readings; /* dates, durations and counts */
};

struct request_form matching_form(struct arena *arena, const struct matching *matching,
                                  const struct har_entry *entry);
