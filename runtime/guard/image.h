/*
 * A checkpoint's folder. What it holds is run with no further judgement, so it must be the caller's alone,
 * and its manifest must name the very confinement that policy gives the container today.
 */
#pragma once

#include "runtime/isolation/native/native.h"

/* Made at create and kept in the state folder. A checkpoint's folder gets a copy. */
#define MANIFEST_FILE "checkpoint.json"

struct manifest {
    uint32_t version;
    struct string_map confinement; /* what a restored process brings along, as JSON text by its name */
    struct externals externals;    /* in the native tier */
};

extern const struct shape manifest_shape;

/* From the verdict on a config, before any file of our own is added to that. */
struct manifest manifest_of(const struct plan *plan, const struct oci_config *config);
/* Refuses a checkpoint that was confined in another way. */
void manifest_compare(struct plan *plan, const struct manifest *saved, const struct manifest *wanted);

/* Each opens the image and work folders. */
must_check int image_create(struct arena *arena, struct checkpoint *checkpoint,
                            const struct oci_config *config, struct error *err);
must_check int image_open(struct arena *arena, struct checkpoint *checkpoint, const struct oci_config *config,
                          struct manifest *manifest, struct error *err);
must_check int image_describe(struct arena *arena, const struct checkpoint *checkpoint,
                              const struct manifest *manifest, struct error *err);
/* After a failure: removes all but the log. */
void image_discard(const struct checkpoint *checkpoint);
