/*
 * Set-up sequences are tables of named steps. A step's name is the context of its error and the
 * label of its time under --debug.
 */
#pragma once

#include "specs/base/error.h"

/* Declares `struct NAME`, a step over `struct CONTEXT`. */
#define STEP_TYPE(name, context)                                                                             \
    struct name {                                                                                            \
        const char *label;                                                                                   \
        int (*run)(struct context *, struct error *);                                                        \
    }

/* Runs a table in order, up to the first failure. Its value is 0 or -1. */
#define steps_run(table, context, err)                                                                       \
    __extension__({                                                                                          \
        int steps_result = 0;                                                                                \
        for (size_t steps_at = 0; steps_result == 0 && steps_at < array_length(table); steps_at++) {         \
            uint64_t steps_began = step_begin();                                                             \
            steps_result =                                                                                   \
                step_end((table)[steps_at].label, (table)[steps_at].run(context, err), steps_began, err);    \
        }                                                                                                    \
        steps_result < 0 ? -1 : 0;                                                                           \
    })

uint64_t step_begin(void);
must_check int step_end(const char *label, int result, uint64_t began, struct error *err);
