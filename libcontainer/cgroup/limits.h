/* linux.resources as a list of writes to control files. Private to this module. */
#pragma once

#include "libcontainer/cgroup/cgroup.h"

enum limit_need {
    LIMIT_REQUIRED,
    LIMIT_IF_PRESENT,  /* a host without the file already behaves as asked */
    LIMIT_IF_SWAPPING, /* forbids swap, so it is only needed on a host that has some */
};

struct limit {
    const char *field; /* the JSON path below linux.resources */
    const char *file;  /* its name starts with the controller's */
    const char *value;
    enum limit_need need;
    const char *other_file, *other_value; /* for a kernel that lacks `file` */
};

struct limits {
    struct arena *arena;
    struct LIST_OF(struct limit) writes;
};

/* Touches nothing. Leaves out the device rules. */
must_check int limits_plan(struct arena *arena, const struct oci_resources *resources, bool is_unified,
                           struct limits *limits, struct error *err);
must_check int limits_apply(const struct cgroup *cgroup, const struct limits *limits, struct error *err);

/* What the files that `limits` writes to hold now, and a best effort at writing that again. */
struct limits limits_read_back(const struct cgroup *cgroup, const struct limits *limits);
void limits_restore(const struct cgroup *cgroup, const struct limits *before);

/* The two halves of limits_plan, and what they share. Their errors start with the field. */
must_check int limits_plan_v1(const struct oci_resources *resources, struct limits *limits,
                              struct error *err);
must_check int limits_plan_v2(const struct oci_resources *resources, struct limits *limits,
                              struct error *err);

/* A member of struct oci_resources whose number goes into a file as it is. A NULL file is an error. */
struct plain_limit {
    const char *field;
    size_t offset; /* of a struct optional_int, where -1 is "unlimited", or of an optional_uint */
    const char *file;
};
#define PLAIN_LIMIT(field, member, file)                                                                     \
    {                                                                                                        \
        field, offsetof(struct oci_resources, member), file                                                  \
    }
must_check int limits_add_plain(struct limits *limits, const struct oci_resources *resources,
                                const struct plain_limit *plain, const char *unlimited, struct error *err);
/* The result is valid until the next one is added. */
struct limit *limits_add(struct limits *limits, const char *field, const char *file, const char *format, ...)
    printf_like(4, 5);

/* cpu.shares as a cpu.weight: 2, 1024 and 262144 become 1, 100 and 10000. */
uint64_t limits_weight_of_shares(uint64_t shares);
