/* JSON as a tree in an arena. json.c is the only user of yajl. */
#pragma once

#include "specs/base/error.h"
#include "specs/base/text.h"

/* Far above real use: Docker's config is 10 KiB, 6 deep, with 600 values. */
#define JSON_MAX_BYTES (16 * 1024 * 1024)
#define JSON_MAX_DEPTH 64
#define JSON_MAX_VALUES 250000

enum json_type {
    JSON_NULL,
    JSON_BOOLEAN,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
};

struct json {
    enum json_type type;
    uint32_t offset;           /* in the parsed text: the end of the key, or of the value if it has no key */
    const char *key;           /* for a member of an object */
    const char *text;          /* a string's content; a number, true or false as written */
    struct json *first, *last; /* an array's or object's children */
    struct json *next;
};

enum json_syntax {
    JSON_STANDARD,
    JSON_WITH_COMMENTS,
};

/*
 * Accepts a byte order mark, and reads half of a surrogate pair as U+FFFD. Refuses NULs, duplicate keys and
 * trailing text, by line and column.
 */
must_check int json_parse(struct arena *arena, const struct text *source, enum json_syntax syntax,
                          struct json **root, struct error *err);
/* The same for standard JSON, with other limits than JSON_MAX_BYTES and JSON_MAX_VALUES. */
must_check int json_parse_large(struct arena *arena, const struct text *source, size_t max_bytes,
                                size_t max_values, struct json **root, struct error *err);
/* "line 3, column 7": where a member's key starts. */
const char *json_key_position(struct arena *arena, const struct text *source, const struct json *member);

/* NULL if `object` is NULL, is no object or has no such member. */
struct json *json_member(const struct json *object, const char *key);
/* The member's content if it is a string, else NULL. */
const char *json_member_string(const struct json *object, const char *key);

/* Building. The text is not copied. json_string(NULL) is null. */
struct json *json_new(struct arena *arena, enum json_type type);
struct json *json_string(struct arena *arena, const char *text);
struct json *json_unsigned(struct arena *arena, uint64_t value);
struct json *json_signed(struct arena *arena, int64_t value);
struct json *json_boolean(struct arena *arena, bool value);
/* Appends `value`, with a NULL key to an array, and returns it. */
struct json *json_add(struct json *parent, const char *key, struct json *value);

enum json_layout {
    JSON_ONE_LINE,
    JSON_INDENTED,
};

/* With no final newline. Invisible characters are escaped. Bytes that are no UTF-8 are kept as they are. */
struct text json_format(struct arena *arena, const struct json *value, enum json_layout layout);
