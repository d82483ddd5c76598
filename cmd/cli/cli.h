/* What agentrt and bare-runtime share: the global flags, and the way to a verb. */
#pragma once

#include "cmd/cli/options.h"
#include "runtime/state/runtime.h"
#include "specs/json.h"

struct invocation {
    struct runtime runtime;
    const struct program *program;
    const struct verb *verb;
    struct strings words; /* after the verb's name */
    const struct option_spec *global_options;
};

enum verb_flags {
    VERB_ENTERS_CONTAINER = 1, /* so it must run from a sealed binary */
    VERB_TAKES_COMMAND = 2,    /* flags end at the first operand */
};

/*
 * The man page and the completions are made from --help, which is made from these tables. The completions
 * know the words ID, PROFILE, AGENT, SESSION and SNAPSHOT in `operands` and in a flag's value.
 */
struct verb {
    const char *name, *operands, *summary;
    size_t fewest_operands, most_operands;
    enum verb_flags flags;
    int failure_code; /* the exit code of an error; 0 means 1 */
    /* Returns the exit code, or -1. */
    int (*run)(struct invocation *invocation, struct error *err);
    /* NULL, or a list that ends with NULL. Their names start with this verb's, as in "sandbox list". */
    const struct verb *const *subcommands;
};

struct program {
    const char *name, *summary;
    const struct verb *const *verbs; /* ends with NULL */
    bool is_bare;                    /* as in struct runtime */
};

int cli_main(const struct program *program, int argc, char **argv);

/* Reads a verb's flags and counts its operands. With --help, it prints that and exits. */
must_check int verb_parse(const struct invocation *invocation, const struct option_spec *options,
                          struct strings *operands, struct error *err);
/* The `run` of a verb that does nothing but hold subcommands. */
int verb_demand_subcommand(struct invocation *invocation, struct error *err);
/* For a path from the command line, which may be NULL. */
must_check int make_absolute(struct arena *arena, const char **path, struct error *err);

void print_json(struct arena *arena, const struct json *json, enum json_layout layout);
