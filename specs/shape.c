/* The shapes that every document shares, and encoding. Decoding is in shape_decode.c. */
#include "specs/shape.h"

const struct shape bool_shape = {.kind = SHAPE_BOOL, .size = sizeof(bool)};
const struct shape optional_bool_shape = {
    .kind = SHAPE_BOOL, .size = sizeof(struct optional_bool), .is_optional = true};
const struct shape string_shape = {.kind = SHAPE_STRING, .size = sizeof(char *)};
const struct shape strings_shape = {
    .kind = SHAPE_LIST, .size = sizeof(struct strings), .inner = &string_shape};
const struct shape string_map_shape = {.kind = SHAPE_MAP,
                                       .size = sizeof(struct string_map),
                                       .entry_size = sizeof(struct string_entry),
                                       .inner = &string_shape};

const struct shape int32_shape = {SHAPE_INTEGER, sizeof(int32_t), .min = INT32_MIN, .max = INT32_MAX};
const struct shape uint32_shape = {SHAPE_INTEGER, sizeof(uint32_t), .max = UINT32_MAX};
const struct shape int64_shape = {SHAPE_INTEGER, sizeof(int64_t), .min = INT64_MIN, .max = INT64_MAX};
const struct shape uint64_shape = {SHAPE_INTEGER, sizeof(uint64_t), .max = UINT64_MAX};
const struct shape optional_int_shape = {SHAPE_INTEGER, sizeof(struct optional_int), .is_optional = true,
                                         .min = INT64_MIN, .max = INT64_MAX};
const struct shape optional_uint_shape = {SHAPE_INTEGER, sizeof(struct optional_uint), .is_optional = true,
                                          .max = UINT64_MAX};

const char *string_map_get(const struct string_map *map, const char *key)
{
    list_each (entry, *map)
        if (text_is(entry->key, key))
            return entry->value;
    return NULL;
}

void string_map_set(struct arena *arena, struct string_map *map, const char *key, const char *value)
{
    list_each (entry, *map) {
        if (text_is(entry->key, key)) {
            entry->value = value;
            return;
        }
    }
    *list_add(arena, map) = (struct string_entry){key, value};
}

static struct json *encode(struct arena *arena, const struct shape *shape, const void *value, bool always);

static struct json *encode_bool(struct arena *arena, const struct shape *shape, const void *value,
                                bool always)
{
    const struct optional_bool *optional = value;
    if (shape->is_optional)
        return optional->is_set ? json_boolean(arena, optional->value) : NULL;
    return always || *(const bool *)value ? json_boolean(arena, *(const bool *)value) : NULL;
}

static struct json *encode_integer(struct arena *arena, const struct shape *shape, const void *value,
                                   bool always)
{
    struct optional_uint number = {0};
    if (shape->is_optional)
        memcpy(&number, value, sizeof number);
    else if (shape->size == sizeof(uint64_t))
        number.value = *(const uint64_t *)value;
    else
        number.value =
            shape->min < 0 ? (uint64_t)(int64_t) * (const int32_t *)value : *(const uint32_t *)value;

    if (shape->is_optional ? !number.is_set : !always && number.value == 0)
        return NULL;
    return shape->min < 0 ? json_signed(arena, (int64_t)number.value) : json_unsigned(arena, number.value);
}

static struct json *encode_object(struct arena *arena, const struct shape *shape, const char *value)
{
    struct json *object = json_new(arena, JSON_OBJECT);
    for (const struct field *field = shape->fields; field->key; field++) {
        struct json *member = encode(arena, field->shape, value + field->offset, field->flags != 0);
        if (member)
            json_add(object, field->key, member);
    }
    return object;
}

static struct json *encode_collection(struct arena *arena, const struct shape *shape, const void *value)
{
    struct LIST_OF(const char) list;
    memcpy(&list, value, sizeof list);
    bool is_map = shape->kind == SHAPE_MAP;
    struct json *collection = json_new(arena, is_map ? JSON_OBJECT : JSON_ARRAY);
    for (size_t i = 0; i < list.count; i++) {
        const char *item = list.items + i * (is_map ? shape->entry_size : shape->inner->size);
        const char *key = NULL;
        if (is_map)
            memcpy(&key, item, sizeof key);
        json_add(collection, key, shape_encode(arena, shape->inner, is_map ? item + sizeof key : item));
    }
    return collection;
}

/* NULL for a value that is to be left out. */
static struct json *encode(struct arena *arena, const struct shape *shape, const void *value, bool always)
{
    const void *pointer;
    unsigned choice;
    struct json *container;
    switch (shape->kind) {
    case SHAPE_BOOL:
        return encode_bool(arena, shape, value, always);
    case SHAPE_INTEGER:
        return encode_integer(arena, shape, value, always);
    case SHAPE_STRING:
        memcpy(&pointer, value, sizeof pointer);
        return pointer || always ? json_string(arena, pointer ? pointer : "") : NULL;
    case SHAPE_ENUM:
        memcpy(&choice, value, sizeof choice);
        return choice ? json_string(arena, strings_split(arena, shape->choices, ' ').items[choice - 1])
                      : NULL;
    case SHAPE_POINTER:
        memcpy(&pointer, value, sizeof pointer);
        return pointer ? encode(arena, shape->inner, pointer, true) : NULL;
    case SHAPE_CUSTOM:
        return shape->encode(arena, value);
    case SHAPE_OBJECT:
        container = encode_object(arena, shape, value);
        break;
    default:
        container = encode_collection(arena, shape, value);
    }
    return always || container->first ? container : NULL;
}

struct json *shape_encode(struct arena *arena, const struct shape *shape, const void *value)
{
    struct json *json = encode(arena, shape, value, true);
    return json ? json : json_new(arena, JSON_NULL);
}

struct text shape_format(struct arena *arena, const struct shape *shape, const void *value,
                         enum json_layout layout)
{
    return json_format(arena, shape_encode(arena, shape, value), layout);
}
