#include "runtime/isolation/microvm/job.h"

/* clang-format off */
static const struct shape filter_shape = OBJECT_SHAPE(struct job_filter,
    FIELD(struct job_filter, flags, "flags", &uint32_shape, 0),
    FIELD(struct job_filter, instructions, "instructions", ARRAY_OF(&uint64_shape), 0));

const struct shape job_shape = OBJECT_SHAPE(struct job,
    FIELD(struct job, config, "config", &oci_config_shape, 0),
    FIELD(struct job, filters, "filters", ARRAY_OF(&filter_shape), 0),
    FIELD(struct job, wrapper, "wrapper", &string_shape, 0));
/* clang-format on */
