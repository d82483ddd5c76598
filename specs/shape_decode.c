#include <inttypes.h>
#include <strings.h>

#include "specs/base/file.h"
#include "specs/base/number.h"
#include "specs/shape.h"
#include "specs/spelling.h"

struct decoder {
    struct arena *arena;
    struct shape_origin origin;
    struct error *err;
};

/*
 * A JSON value and its chain of parents. It lives on the stack, and becomes a path such as "mounts[2].type"
 * only for an error.
 */
struct place {
    const struct place *parent;
    const struct json *json;
    size_t index;
};

static void spell_path(struct text *path, const struct place *place)
{
    if (!place->parent)
        return;
    spell_path(path, place->parent);
    if (place->json->key)
        text_add_format(path, "%s%.100s", path->length ? "." : "", place->json->key);
    else
        text_add_format(path, "[%zu]", place->index);
}

/* Puts the place before the error that is already set. */
static int locate(const struct decoder *decoder, const struct place *place)
{
    struct text path = text_new(decoder->arena);
    text_add(&path, decoder->origin.path);
    spell_path(&path, place);
    if (path.length)
        error_context(decoder->err, "%s", path.bytes);
    if (decoder->origin.dialect == DIALECT_TYPED)
        error_context(decoder->err, "%s",
                      json_key_position(decoder->arena, decoder->origin.source, place->json));
    return -1;
}

static int mismatch(const struct decoder *decoder, const struct place *place, const char *expected)
{
    static const char *const kinds[] = {
        [JSON_NULL] = "null", [JSON_ARRAY] = "an array", [JSON_OBJECT] = "an object"};
    const struct json *json = place->json;
    const char *quote = json->type == JSON_STRING ? "\"" : "";
    error_set(decoder->err, "expected %s, got %s%.80s%s", expected, quote,
              json->text ? json->text : kinds[json->type], quote);
    return locate(decoder, place);
}

static int decode(const struct decoder *decoder, const struct shape *shape, const struct place *place,
                  void *value);

static int decode_bool(const struct decoder *decoder, const struct shape *shape, const struct place *place,
                       void *value)
{
    if (place->json->type != JSON_BOOLEAN)
        return mismatch(decoder, place, "true or false");
    bool truth = text_is(place->json->text, "true");
    if (shape->is_optional)
        *(struct optional_bool *)value = (struct optional_bool){true, truth};
    else
        *(bool *)value = truth;
    return 0;
}

static int decode_integer(const struct decoder *decoder, const struct shape *shape, const struct place *place,
                          void *value)
{
    struct optional_uint number = {.is_set = true};
    const char *digits = place->json->type == JSON_NUMBER ? place->json->text : "";
    bool valid =
        shape->min < 0
            ? number_parse_signed(digits, shape->min, (int64_t)shape->max, (int64_t *)&number.value)
            : number_parse(digits, shape->max, &number.value) && number.value >= (uint64_t)shape->min;
    if (!valid && shape->min >= 0 && (uint64_t)shape->min == shape->max)
        return mismatch(decoder, place, arena_format(decoder->arena, "%" PRId64, shape->min));
    if (!valid)
        return mismatch(
            decoder, place,
            arena_format(decoder->arena, "an integer from %" PRId64 " to %" PRIu64, shape->min, shape->max));

    if (shape->is_optional)
        memcpy(value, &number, sizeof number);
    else if (shape->size == sizeof(uint64_t))
        *(uint64_t *)value = number.value;
    else
        *(uint32_t *)value = (uint32_t)number.value;
    return 0;
}

static int decode_string(const struct decoder *decoder, const struct shape *shape, const struct place *place,
                         void *value)
{
    const char *text = place->json->text;
    if (place->json->type != JSON_STRING)
        return mismatch(decoder, place, "a string");
    struct strings choices = strings_split(decoder->arena, shape->choices ? shape->choices : "", ' ');
    if (choices.count && !strings_contain(&choices, text)) {
        error_set(decoder->err, "expected one of %s, got \"%.80s\"; did you mean \"%s\"?",
                  strings_join(decoder->arena, &choices, ", "), text, spelling_nearest(text, &choices));
        return locate(decoder, place);
    }
    if (shape->check && shape->check(text, decoder->err) < 0)
        return locate(decoder, place);
    if (shape->kind == SHAPE_STRING) {
        *(const char **)value = text;
        return 0;
    }
    list_each (choice, choices)
        if (text_is(*choice, text))
            *(unsigned *)value = (unsigned)list_index(choices, choice) + 1;
    return 0;
}

static int unknown_key(const struct decoder *decoder, const struct shape *shape, const struct place *member)
{
    struct strings keys = {0};
    for (const struct field *field = shape->fields; field->key; field++)
        strings_add(decoder->arena, &keys, field->key);
    error_set(decoder->err, "unknown key; did you mean \"%s\"?", spelling_nearest(member->json->key, &keys));
    return locate(decoder, member);
}

static int decode_object(const struct decoder *decoder, const struct shape *shape, const struct place *place,
                         char *value)
{
    if (place->json->type != JSON_OBJECT)
        return mismatch(decoder, place, "an object");
    int (*compare)(const char *, const char *) = decoder->origin.dialect == DIALECT_OCI ? strcasecmp : strcmp;
    uint64_t seen = 0, filled = 0; /* a bit for each field */

    for (struct place member = {place, place->json->first, 0}; member.json; member.json = member.json->next) {
        const struct field *field = shape->fields;
        while (field->key && compare(field->key, member.json->key) != 0)
            field++;
        if (!field->key && decoder->origin.dialect == DIALECT_TYPED)
            return unknown_key(decoder, shape, &member);
        if (!field->key)
            continue;
        uint64_t bit = UINT64_C(1) << (field - shape->fields);
        if (seen & bit) {
            error_set(decoder->err, "duplicate key: \"%s\" is given twice, in different letter case",
                      field->key);
            return locate(decoder, &member);
        }
        seen |= bit;
        if (member.json->type == JSON_NULL)
            continue;
        filled |= bit;
        if (decode(decoder, field->shape, &member, value + field->offset) < 0)
            return -1;
    }

    for (const struct field *field = shape->fields; field->key; field++) {
        if (field->flags & FIELD_REQUIRED && !(filled >> (field - shape->fields) & 1)) {
            struct json missing = {.key = field->key, .offset = place->json->offset};
            error_set(decoder->err, "missing, but required");
            return locate(decoder, &(struct place){place, &missing, 0});
        }
    }
    return 0;
}

static int decode_collection(const struct decoder *decoder, const struct shape *shape,
                             const struct place *place, void *list)
{
    bool is_map = shape->kind == SHAPE_MAP;
    if (place->json->type != (is_map ? JSON_OBJECT : JSON_ARRAY))
        return mismatch(decoder, place, is_map ? "an object" : "an array");

    memset(list, 0, shape->size);
    size_t item_size = is_map ? shape->entry_size : shape->inner->size;
    struct place child = {place, place->json->first, 0};
    for (size_t count = 0; child.json; child.json = child.json->next, child.index++) {
        if (is_map && child.json->type == JSON_NULL)
            continue;
        char *item = list_open_gap(decoder->arena, list, count++, item_size);
        if (is_map)
            memcpy(item, &child.json->key, sizeof child.json->key);
        if (decode(decoder, shape->inner, &child, is_map ? item + sizeof(char *) : item) < 0)
            return -1;
    }
    return 0;
}

static int decode(const struct decoder *decoder, const struct shape *shape, const struct place *place,
                  void *value)
{
    void *target;
    switch (shape->kind) {
    case SHAPE_BOOL:
        return decode_bool(decoder, shape, place, value);
    case SHAPE_INTEGER:
        return decode_integer(decoder, shape, place, value);
    case SHAPE_STRING:
    case SHAPE_ENUM:
        return decode_string(decoder, shape, place, value);
    case SHAPE_OBJECT:
        return decode_object(decoder, shape, place, value);
    case SHAPE_POINTER:
        target = arena_alloc(decoder->arena, 1, shape->inner->size);
        memcpy(value, &target, sizeof target);
        return decode(decoder, shape->inner, place, target);
    case SHAPE_CUSTOM:
        return shape->decode(decoder->arena, place->json, value, decoder->err) < 0 ? locate(decoder, place)
                                                                                   : 0;
    default:
        return decode_collection(decoder, shape, place, value);
    }
}

int shape_decode(struct arena *arena, const struct shape *shape, const struct json *json,
                 const struct shape_origin *origin, void *value, struct error *err)
{
    struct decoder decoder = {arena, origin ? *origin : (struct shape_origin){DIALECT_OCI, NULL, ""}, err};
    return decode(&decoder, shape, &(struct place){.json = json}, value);
}

int shape_parse(struct arena *arena, const struct shape *shape, const struct text *source,
                enum shape_dialect dialect, void *value, struct error *err)
{
    struct json *root;
    if (json_parse(arena, source, dialect == DIALECT_TYPED ? JSON_WITH_COMMENTS : JSON_STANDARD, &root, err) <
        0)
        return -1;
    return shape_decode(arena, shape, root, &(struct shape_origin){dialect, source, ""}, value, err);
}

int shape_load(struct arena *arena, const struct shape *shape, int folder, const char *path, void *value,
               struct error *err)
{
    struct text source;
    if (file_read(arena, folder, path, JSON_MAX_BYTES, &source, err) < 0)
        return -1;
    return shape_parse(arena, shape, &source, DIALECT_OCI, value, err) < 0 ? error_context(err, "%s", path)
                                                                           : 0;
}
