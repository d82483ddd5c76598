/* `audit --summary`: what the last run of a container did, added up from the log. */
#pragma once

#include "specs/base/list.h"
#include "specs/json.h"

#define MAX_SUMMARY_ROWS 20000 /* in a section. Further names share one row */

enum summary_section {
    SUMMARY_COMMANDS, /* of `exec`, and tool calls */
    SUMMARY_PROGRAMS,
    SUMMARY_FILES,
    SUMMARY_HOSTS,
    SUMMARY_CREDENTIALS,
    SUMMARY_DENIALS,
    SUMMARY_ALERTS,
    SUMMARY_SECTIONS,
};

extern const char *const summary_section_names[SUMMARY_SECTIONS];

struct summary_row {
    const char *name;
    uint64_t count;                    /* of a host: its connections */
    uint64_t requests, sent, received; /* only of a host */
    bool is_new, is_minor;             /* only of a file: the run created it; it is listed after the others */
};

struct summary {
    const char *id;
    const struct json *create, *exit; /* those lines, or NULL */
    /* Hosts are sorted by the bytes that were sent, and the others by count. */
    struct summary_rows LIST_OF(struct summary_row *) sections[SUMMARY_SECTIONS];
    struct strings notes; /* on what may be missing */
};

must_check int summary_make(struct arena *arena, const char *path, const char *id, struct summary *summary,
                            struct error *err);
struct json *summary_describe(struct arena *arena, const struct summary *summary);
