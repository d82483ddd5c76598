/* The entries of an HTTP Archive (HAR 1.2), to and from JSON. Pure. */
#pragma once

#include <time.h>

#include "specs/shape.h"

struct har_message {
    struct string_map headers; /* a name may be there more than once */
    struct text body;
};

struct har_entry {
    const char *method, *url;
    struct har_message request;

    unsigned status; /* 0 until the response begins */
    const char *reason;
    struct har_message response;
    bool is_cut; /* one side left before the response had ended */

    struct timespec started;
    uint64_t wait, receive; /* milliseconds until the response began, and then until it ended */
    size_t number;          /* in the file that it was read from, starting at 1 */
};

struct har_entries LIST_OF(struct har_entry);

/* On one line. */
struct text har_format_entry(struct arena *arena, const struct har_entry *entry);
/*
 * Gives the entries that can be replayed: those for HTTP or HTTPS that have their response. Their status,
 * reason and headers are safe to write as an HTTP head. The times and the requests' headers are not read.
 */
must_check int har_parse(struct arena *arena, const struct text *source, struct har_entries *entries,
                         struct error *err);
/* What follows the host in an entry's URL. */
const char *har_target(const struct har_entry *entry);
/* The host, with its port unless the URL leaves that to be 443. */
const char *har_authority(struct arena *arena, const struct har_entry *entry);
