/*
 * A shape says how a C value looks in JSON. One table of fields for each object drives decoding,
 * encoding, and errors that name the JSON path.
 *
 * An absent or null member leaves its field zeroed, and a zeroed field is left out when encoding.
 * Where "absent" and 0 differ, the field is one of the optional types below, or a pointer.
 */
#pragma once

#include "specs/base/list.h"
#include "specs/json.h"

struct optional_bool {
    bool is_set, value;
};

struct optional_int {
    bool is_set;
    int64_t value;
};

struct optional_uint {
    bool is_set;
    uint64_t value;
};

struct string_entry {
    const char *key, *value;
};
struct string_map LIST_OF(struct string_entry);

const char *string_map_get(const struct string_map *map, const char *key);
void string_map_set(struct arena *arena, struct string_map *map, const char *key, const char *value);

enum shape_kind {
    SHAPE_BOOL,    /* bool, or struct optional_bool */
    SHAPE_INTEGER, /* of 4 or 8 bytes, or struct optional_int or optional_uint */
    SHAPE_STRING,  /* const char * */
    SHAPE_ENUM,    /* an enum that numbers the `choices` from 1, so that 0 means "absent" */
    SHAPE_OBJECT,  /* a structure, by `fields` */
    SHAPE_POINTER, /* a pointer to `inner` */
    SHAPE_LIST,    /* a LIST_OF `inner` */
    SHAPE_MAP,     /* a LIST_OF structures that start with their key; `inner` is what follows it */
    SHAPE_CUSTOM,  /* by `decode` and `encode` */
};

struct shape {
    enum shape_kind kind;
    size_t size;
    bool is_optional;
    int64_t min;
    uint64_t max;
    const char *choices; /* of a string or an enum, separated by spaces */
    int (*check)(const char *string, struct error *err);
    const struct field *fields; /* ends with a NULL key */
    const struct shape *inner;
    size_t entry_size; /* of a map */
    int (*decode)(struct arena *arena, const struct json *json, void *value, struct error *err);
    struct json *(*encode)(struct arena *arena, const void *value); /* NULL leaves it out */
};

enum field_flags {
    FIELD_REQUIRED = 1, /* must be present; always encoded */
    FIELD_ALWAYS = 2,   /* may be absent; always encoded */
};

struct field {
    const char *key;
    size_t offset;
    const struct shape *shape;
    enum field_flags flags;
};

/* clang-format off */
#define OBJECT_SHAPE(type, ...) \
    {.kind = SHAPE_OBJECT, .size = sizeof(type), .fields = (const struct field[]){__VA_ARGS__, {0}}}
#define FIELD(type, member, key, shape, flags) {key, offsetof(type, member), shape, flags}
#define INTEGER(type, low, high) \
    (&(const struct shape){.kind = SHAPE_INTEGER, .size = sizeof(type), .min = (low), .max = (high)})
#define OPTIONAL_INTEGER(low, high) (&(const struct shape){.kind = SHAPE_INTEGER, \
    .size = sizeof(struct optional_int), .is_optional = true, .min = (low), .max = (high)})
#define ONE_OF(words) (&(const struct shape){.kind = SHAPE_STRING, .size = sizeof(char *), .choices = (words)})
#define ENUM_OF(words) (&(const struct shape){.kind = SHAPE_ENUM, .size = sizeof(unsigned), .choices = (words)})
#define CHECKED_STRING(function) \
    (&(const struct shape){.kind = SHAPE_STRING, .size = sizeof(char *), .check = (function)})
#define POINTER_TO(target) \
    (&(const struct shape){.kind = SHAPE_POINTER, .size = sizeof(void *), .inner = (target)})
#define ARRAY_OF(item) \
    (&(const struct shape){.kind = SHAPE_LIST, .size = sizeof(struct strings), .inner = (item)})
#define MAP_OF(entry, value) (&(const struct shape){.kind = SHAPE_MAP, .size = sizeof(struct strings), \
    .entry_size = sizeof(entry), .inner = (value)})
/* clang-format on */

extern const struct shape bool_shape, optional_bool_shape, string_shape, strings_shape, string_map_shape;
extern const struct shape int32_shape, uint32_shape, int64_shape, uint64_shape;
extern const struct shape optional_int_shape, optional_uint_shape;

enum shape_dialect {
    /* As the OCI spec and Go's decoder have it: unknown keys are skipped, and letter case is not. */
    DIALECT_OCI,
    /* For files that people type: comments, no unknown keys, and errors with line and column. */
    DIALECT_TYPED,
};

/* Decodes over `value`: members that the document leaves out keep what they held. */
must_check int shape_parse(struct arena *arena, const struct shape *shape, const struct text *source,
                           enum shape_dialect dialect, void *value, struct error *err);
/* The same from a file, whose name starts each error. */
must_check int shape_load(struct arena *arena, const struct shape *shape, int folder, const char *path,
                          void *value, struct error *err);

struct shape_origin {
    enum shape_dialect dialect;
    const struct text *source; /* the text that a tree came from */
    const char *path;          /* of the tree within it */
};

/* The same from a tree. A NULL origin means DIALECT_OCI. */
must_check int shape_decode(struct arena *arena, const struct shape *shape, const struct json *json,
                            const struct shape_origin *origin, void *value, struct error *err);

struct json *shape_encode(struct arena *arena, const struct shape *shape, const void *value);
struct text shape_format(struct arena *arena, const struct shape *shape, const void *value,
                         enum json_layout layout);
