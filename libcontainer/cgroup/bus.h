/* Calls to systemd's manager over D-Bus. bus.c is the only user of sd-bus. Private to this module. */
#pragma once

#include "specs/base/error.h"
#include "specs/base/list.h"

enum property_type {
    PROPERTY_BOOLEAN,
    PROPERTY_NUMBER,
    PROPERTY_PID, /* a list of that one number */
    PROPERTY_STRING,
    PROPERTY_MASK,
    PROPERTY_PAIRS,
};

struct property {
    const char *name;
    enum property_type type;
    unsigned since; /* the first systemd that has it, if older ones are to do without */
    uint64_t number;
    const char *string;
    struct LIST_OF(uint8_t) mask;
    struct strings pairs; /* first and second members in turn */
};
struct properties LIST_OF(struct property);

/* Each connects anew, to the user's manager or the system's. Starting and stopping wait for the job. */
must_check int bus_start_unit(bool is_user, const char *unit, const struct properties *properties,
                              struct error *err);
must_check int bus_set_properties(bool is_user, const char *unit, const struct properties *properties,
                                  struct error *err);
/* A unit that is gone is no error. */
must_check int bus_stop_unit(bool is_user, const char *unit, struct error *err);
must_check int bus_manager_cgroup(struct arena *arena, bool is_user, const char **path, struct error *err);
