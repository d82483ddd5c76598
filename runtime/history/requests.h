/* The requests that network.requests allowed in the last run of a container, read from the log. */
#pragma once

#include "specs/base/error.h"
#include "specs/base/list.h"

/* Past this, a method's paths probably hold ids, and the next run would use others. */
#define MAX_SEEN_PATHS 10

/* All of one method to one host and port. */
struct seen_request {
    const char *host, *method;
    uint16_t port;
    struct strings paths; /* each once, and at most one more than MAX_SEEN_PATHS */
};

struct seen_requests {
    struct LIST_OF(struct seen_request) kinds;
    bool has_gaps; /* the run may have made other kinds, which the log does not name */
};

/* A log that cannot be read counts as a gap. */
struct seen_requests requests_from_log(struct arena *arena, const char *log_path, const char *id);
