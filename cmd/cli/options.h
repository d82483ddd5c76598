/* Command lines, from tables. Flags are read as Go reads them: one dash or two, "=" or a space. */
#pragma once

#include <stdio.h>

#include "specs/base/error.h"
#include "specs/base/list.h"

enum option_kind {
    OPTION_FLAG,   /* bool */
    OPTION_STRING, /* const char * */
    OPTION_CHOICE, /* const char *, where "" must not pass for the default */
    OPTION_MAYBE,  /* the same, but "" if it is last, or a long flag or "--" follows */
    OPTION_LIST,   /* struct strings, one for each use */
    OPTION_COUNT,  /* uint32_t */
};

/*
 * A table ends with a NULL name. Options without help are accepted, mostly for runc's sake, and not shown.
 * One without a target is known only to be refused, and has the reason in place of its value's name.
 */
struct option_spec {
    const char *name;
    char letter;
    enum option_kind kind;
    void *target;
    const char *value_name, *help;
};

/* For a command that always prints JSON, so that a script can give --json to every command alike. */
#define IMPLIED_JSON                                                                                         \
    {                                                                                                        \
        "json", 0, OPTION_FLAG, &(bool){false}, NULL, NULL                                                   \
    }

struct parsed_line {
    struct strings operands;
    bool wants_help;
    const struct option_spec *unsupported; /* one without a target that the line uses, or NULL */
    const char *unknown; /* after an error: the name of the flag that the table lacks, or NULL */
};

/* With `stop_at_operand`, all from the first operand on is left as it is, for a command to run. */
must_check int options_parse(struct arena *arena, const struct option_spec *table,
                             const struct strings *words, bool stop_at_operand, struct parsed_line *line,
                             struct error *err);
/* By its name or its letter. NULL if the table has no such option. */
const struct option_spec *options_find(const struct option_spec *table, const char *name);
/* Prints nothing, not even the title, if no option has help. */
void options_print(const char *title, const struct option_spec *table);
