/* The entries of the recording that is replayed, and which of them answers a request. Pure. */
#pragma once

#include "runtime/proxy/recording/matching.h"

struct recording {
    struct arena arena;
    struct matching matching;
    struct LIST_OF(struct recorded) entries;
    struct strings authorities; /* each once */
};

/* `ignored` has the values of `--replay-ignore`. Free it after a failure too. */
must_check int recording_read(struct recording *recording, const struct text *source,
                              const struct strings *ignored, struct error *err);
void recording_free(struct recording *recording);

/*
 * Equal requests get their responses in the recorded order, and then the last one again. With NULL, `miss`
 * tells of the nearest entry. Its first line has no value from a query or a body, so that may be logged.
 */
const struct har_entry *recording_find(struct recording *recording, const struct har_entry *request,
                                       struct arena *arena, const char **miss);
