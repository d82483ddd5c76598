/* Reading the audit log: the file that logrotate last put aside, PATH.1, and then the file itself. */
#pragma once

#include <stdio.h>

#include "specs/base/list.h"
#include "specs/json.h"

/* A file's first bytes hold a time, so they tell it from others, and from itself once truncated. */
#define AUDIT_START_BYTES 48

struct audit_source {
    FILE *file;
    char start[AUDIT_START_BYTES];
    uint64_t lines;
};

struct audit_place {
    char start[AUDIT_START_BYTES];
    int64_t offset;
};

struct audit_reading {
    const char *path;
    const char *id_prefix; /* "" for every container */
    bool follow;           /* wait for more, for ever */
    /* `line` has a string "id" and "event", and lasts for the call. Damaged lines are skipped. */
    int (*visit)(struct audit_reading *reading, struct arena *arena, const struct json *line,
                 struct error *err);
    void *context;
    struct audit_place
        place; /* after the line that is visited. A reading begins there, if the log still has it */
    struct audit_source older, newer;  /* zeroed at first */
    const struct audit_source *source; /* of the line that is visited */
    const char *text;                  /* that line as it is stored */
    uint64_t damaged_lines;
};

must_check int audit_read(struct audit_reading *reading, struct error *err);
/* For a caller with its own loop: visits what is new since the last call, and keeps the files open until the
 * end. */
must_check int audit_read_more(struct audit_reading *reading, struct error *err);
void audit_read_end(struct audit_reading *reading);
/* "line 7 of PATH", for a visitor whose reading began at the start. */
const char *audit_reading_describe_place(struct arena *arena, const struct audit_reading *reading);
/* The id that is `prefix`, or else the only one that starts with it. If there is none, the code is ENOENT. */
must_check int audit_find_id(struct arena *arena, const char *path, const char *prefix, const char **id,
                             struct error *err);
/* The id of the container that was created last. */
must_check int audit_find_newest(struct arena *arena, const char *path, const char **id, struct error *err);

/* The last container of an id. */
struct history {
    const char *id, *profile;
    const char *root;            /* its state root; NULL if it was refused, or its start is rotated away */
    struct json *denials;        /* an array with one event for each kind, whose "count" is the sum */
    const char *omission;        /* if there were too many kinds, a sentence that says so; else NULL */
    struct strings also_allowed; /* by `sandbox --allow` */
    bool lacks_start;            /* so that denials may be missing too */
    bool lacks_allowed;          /* the line had no room for all of those */
};

/* After a failure too, `denials` is an array. */
must_check int audit_history(struct arena *arena, const char *path, const char *id, struct history *history,
                             struct error *err);
/* From what denials_describe gives. */
void history_set_denials(struct arena *arena, struct history *history, const struct json *described);
