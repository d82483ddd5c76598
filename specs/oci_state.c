#include "specs/oci_state.h"

/* clang-format off */
#define T struct oci_state
const struct shape oci_state_shape = OBJECT_SHAPE(T,
    FIELD(T, oci_version, "ociVersion", &string_shape, FIELD_REQUIRED),
    FIELD(T, id, "id", &string_shape, FIELD_REQUIRED),
    FIELD(T, status, "status", &string_shape, FIELD_REQUIRED),
    FIELD(T, pid, "pid", &int32_shape, 0),
    FIELD(T, bundle, "bundle", &string_shape, FIELD_REQUIRED),
    FIELD(T, annotations, "annotations", &string_map_shape, 0));
/* clang-format on */
