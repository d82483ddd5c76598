#include "specs/json.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <yajl/yajl_gen.h>
#include <yajl/yajl_parse.h>

#include "specs/json_mistakes.h"

#define ESCAPE_BYTES 6 /* of \uXXXX */
#define HIGH_SURROGATES "89abAB"
#define LOW_SURROGATES "cdefCDEF"

struct json *json_new(struct arena *arena, enum json_type type)
{
    struct json *value = arena_new(arena, struct json);
    value->type = type;
    return value;
}

static struct json *scalar(struct arena *arena, enum json_type type, const char *text)
{
    struct json *value = json_new(arena, type);
    value->text = text;
    return value;
}

struct json *json_string(struct arena *arena, const char *text)
{
    return scalar(arena, text ? JSON_STRING : JSON_NULL, text);
}

struct json *json_unsigned(struct arena *arena, uint64_t value)
{
    return scalar(arena, JSON_NUMBER, arena_format(arena, "%" PRIu64, value));
}

struct json *json_signed(struct arena *arena, int64_t value)
{
    return scalar(arena, JSON_NUMBER, arena_format(arena, "%" PRId64, value));
}

struct json *json_boolean(struct arena *arena, bool value)
{
    return scalar(arena, JSON_BOOLEAN, value ? "true" : "false");
}

struct json *json_add(struct json *parent, const char *key, struct json *value)
{
    value->key = key;
    value->next = NULL;
    *(parent->last ? &parent->last->next : &parent->first) = value;
    return parent->last = value;
}

struct json *json_member(const struct json *object, const char *key)
{
    if (!object || object->type != JSON_OBJECT)
        return NULL;
    struct json *member = object->first;
    while (member && strcmp(member->key, key) != 0)
        member = member->next;
    return member;
}

const char *json_member_string(const struct json *object, const char *key)
{
    const struct json *member = json_member(object, key);
    return member && member->type == JSON_STRING ? member->text : NULL;
}

static const char *json_position(struct arena *arena, const struct text *source, size_t offset)
{
    size_t line = 1, column = 0;
    for (size_t i = 0; i < offset && i < source->length; i++, column++) {
        if (i > 0 && source->bytes[i - 1] == '\n') {
            line++;
            column = 0;
        }
    }
    return arena_format(arena, "line %zu, column %zu", line, column ? column : 1);
}

const char *json_key_position(struct arena *arena, const struct text *source, const struct json *member)
{
    size_t offset = member ? member->offset : 0, length = member && member->key ? strlen(member->key) + 1 : 0;
    return json_position(arena, source,
                         offset > length && source->bytes[offset - 1] == '"' ? offset - length : offset);
}

/* yajl does not check its allocations, so it gets an arena, whose allocations cannot fail. */
static void *scratch_alloc(void *arena, size_t size)
{
    max_align_t *header = arena_alloc(arena, sizeof *header + size, 1);
    memcpy(header, &size, sizeof size);
    return header + 1;
}

static void *scratch_realloc(void *arena, void *old, size_t size)
{
    size_t old_size = 0;
    if (old)
        memcpy(&old_size, (max_align_t *)old - 1, sizeof old_size);
    void *grown = scratch_alloc(arena, size);
    return old_size ? memcpy(grown, old, old_size < size ? old_size : size) : grown;
}

static void scratch_free(void *arena, void *pointer)
{
    (void)arena;
    (void)pointer;
}

struct parser {
    struct arena *arena;
    yajl_handle yajl;
    struct json *root, *open[JSON_MAX_DEPTH];
    size_t depth, values, max_values, skipped;
    const char *key;
    uint32_t key_offset;
    const char *problem; /* why a callback stopped the parse */
    uint32_t problem_offset;
};

static uint32_t offset_now(const struct parser *parser)
{
    return (uint32_t)(parser->skipped + yajl_get_bytes_consumed(parser->yajl));
}

static int stop(struct parser *parser, uint32_t offset, const char *problem)
{
    parser->problem = problem;
    parser->problem_offset = offset;
    return 0;
}

static int place(struct parser *parser, struct json *value)
{
    value->offset = parser->key ? parser->key_offset : offset_now(parser);
    if (++parser->values > parser->max_values)
        return stop(parser, value->offset,
                    arena_format(parser->arena, "more than %zu values", parser->max_values));
    if (parser->depth)
        json_add(parser->open[parser->depth - 1], parser->key, value);
    else
        parser->root = value;
    parser->key = NULL;
    return 1;
}

static int on_null(void *context)
{
    struct parser *parser = context;
    return place(parser, json_new(parser->arena, JSON_NULL));
}

static int on_boolean(void *context, int value)
{
    struct parser *parser = context;
    return place(parser, json_boolean(parser->arena, value));
}

static int on_number(void *context, const char *digits, size_t length)
{
    struct parser *parser = context;
    return place(parser, scalar(parser->arena, JSON_NUMBER, arena_copy(parser->arena, digits, length)));
}

/*
 * Refuse a string with a NUL in it. C would end the string there, and we would act on a different path than
 * the sender meant.
 */
static const char *take_string(struct parser *parser, const unsigned char *bytes, size_t length)
{
    if (!memchr(bytes, '\0', length))
        return arena_copy(parser->arena, bytes, length);
    stop(parser, offset_now(parser), "a string contains a NUL character");
    return NULL;
}

static int on_string(void *context, const unsigned char *bytes, size_t length)
{
    struct parser *parser = context;
    const char *text = take_string(parser, bytes, length);
    return text && place(parser, json_string(parser->arena, text));
}

static int on_key(void *context, const unsigned char *bytes, size_t length)
{
    struct parser *parser = context;
    parser->key = take_string(parser, bytes, length);
    parser->key_offset = offset_now(parser);
    return parser->key != NULL;
}

static int open_container(struct parser *parser, enum json_type type)
{
    if (parser->depth == JSON_MAX_DEPTH)
        return stop(parser, offset_now(parser),
                    arena_format(parser->arena, "nested more than %d deep", JSON_MAX_DEPTH));
    struct json *container = json_new(parser->arena, type);
    int placed = place(parser, container);
    parser->open[parser->depth++] = container;
    return placed;
}

static int on_object(void *context)
{
    return open_container(context, JSON_OBJECT);
}

static int on_array(void *context)
{
    return open_container(context, JSON_ARRAY);
}

static int on_array_end(void *context)
{
    ((struct parser *)context)->depth--;
    return 1;
}

static int by_key_then_offset(const void *left, const void *right)
{
    const struct json *a = *(const struct json *const *)left, *b = *(const struct json *const *)right;
    int order = strcmp(a->key, b->key);
    return order ? order : a->offset < b->offset ? -1 : 1;
}

/*
 * Refuse duplicate keys. JSON parsers disagree on which one wins, so a tool that checked the document could
 * have seen another value than we use.
 */
static int on_object_end(void *context)
{
    struct parser *parser = context;
    const struct json *object = parser->open[--parser->depth];
    size_t count = 0;
    for (const struct json *member = object->first; member; member = member->next)
        count++;
    const struct json **sorted = arena_alloc(parser->arena, count, sizeof(const struct json *));
    count = 0;
    for (const struct json *member = object->first; member; member = member->next)
        sorted[count++] = member;
    qsort(sorted, count, sizeof(const struct json *), by_key_then_offset);
    for (size_t i = 1; i < count; i++)
        if (strcmp(sorted[i - 1]->key, sorted[i]->key) == 0)
            return stop(parser, sorted[i]->offset,
                        arena_format(parser->arena, "duplicate key \"%.80s\"", sorted[i]->key));
    return 1;
}

/* Whether an escape starts here whose second digit, after "\ud", is one of `digits`. */
static bool is_surrogate(const char *at, const char *end, const char *digits)
{
    return end - at >= ESCAPE_BYTES && (text_after(at, "\\ud") || text_after(at, "\\uD")) && at[3] &&
           strchr(digits, at[3]) && isxdigit((unsigned char)at[4]) && isxdigit((unsigned char)at[5]);
}

/*
 * JavaScript writes half of a surrogate pair when a string was cut within an emoji. yajl would drop the
 * character after it, which may be a quote in a shell command. So it becomes U+FFFD first, as it does in Go.
 */
static const char *without_lone_surrogates(struct arena *arena, const struct text *source)
{
    const char *end = source->bytes + source->length;
    char *copy = NULL;
    for (const char *at = source->bytes; at < end && (at = memchr(at, '\\', (size_t)(end - at))); at += 2) {
        if (is_surrogate(at, end, HIGH_SURROGATES) && is_surrogate(at + ESCAPE_BYTES, end, LOW_SURROGATES)) {
            at += ESCAPE_BYTES;
        } else if (is_surrogate(at, end, HIGH_SURROGATES LOW_SURROGATES)) {
            copy = copy ? copy : arena_copy(arena, source->bytes, source->length);
            /* NOLINTNEXTLINE(bugprone-not-null-terminated-result): it is in the midst of a text */
            memcpy(copy + (at - source->bytes), "\\ufffd", ESCAPE_BYTES);
        }
    }
    return copy ? copy : source->bytes;
}

static int parse(struct arena *arena, const struct text *source, enum json_syntax syntax, size_t max_bytes,
                 size_t max_values, struct json **root, struct error *err)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_object_end,
        .yajl_start_array = on_array,
        .yajl_end_array = on_array_end,
    };
    if (source->length > max_bytes)
        return error_set(err, "larger than the limit of %zu bytes", max_bytes);

    auto_arena struct arena scratch = {0};
    yajl_alloc_funcs memory = {scratch_alloc, scratch_realloc, scratch_free, &scratch};
    struct parser parser = {.arena = arena,
                            .max_values = max_values,
                            .skipped = text_after(source->bytes, "\xef\xbb\xbf") ? 3 : 0};
    parser.yajl = yajl_alloc(&callbacks, &memory, &parser);
    yajl_config(parser.yajl, yajl_allow_comments, syntax == JSON_WITH_COMMENTS);
    /* Do not insist on UTF-8: on Linux, arguments and paths can hold any bytes. */
    yajl_config(parser.yajl, yajl_dont_validate_strings, 1);

    const unsigned char *bytes =
        (const unsigned char *)without_lone_surrogates(&scratch, source) + parser.skipped;
    bool parsed = yajl_parse(parser.yajl, bytes, source->length - parser.skipped) == yajl_status_ok;
    size_t offset = offset_now(&parser);
    if (parsed && yajl_complete_parse(parser.yajl) == yajl_status_ok && parser.root) {
        *root = parser.root;
        return 0;
    }
    if (parser.problem)
        return error_set(err, "%s: %s", json_position(arena, source, parser.problem_offset), parser.problem);
    const char *reason = (const char *)yajl_get_error(parser.yajl, 0, bytes, 0);
    const char *detail = strstr(reason, ": ");
    const char *mistake = json_name_mistake(source, parser.skipped, offset, syntax);
    if (!mistake && strstr(reason, "premature EOF"))
        mistake = "premature EOF; it is cut short, or lacks a closing bracket or quote";
    reason = mistake ? mistake : detail ? detail + 2 : reason;
    return error_set(err, "%s: invalid JSON: %.*s", json_position(arena, source, offset),
                     (int)strcspn(reason, "\n"), reason);
}

int json_parse(struct arena *arena, const struct text *source, enum json_syntax syntax, struct json **root,
               struct error *err)
{
    return parse(arena, source, syntax, JSON_MAX_BYTES, JSON_MAX_VALUES, root, err);
}

int json_parse_large(struct arena *arena, const struct text *source, size_t max_bytes, size_t max_values,
                     struct json **root, struct error *err)
{
    return parse(arena, source, JSON_STANDARD, max_bytes, max_values, root, err);
}

/*
 * yajl escapes only the ASCII controls, and passes on the runs between them whole. Any other invisible
 * character can only be inside a string, where an escape means the same to every reader.
 */
static void print_to_text(void *text, const char *bytes, size_t length)
{
    size_t done = 0;
    for (size_t at = 0; at < length; at++) {
        uint32_t character;
        size_t size =
            (unsigned char)bytes[at] < 0x7f ? 0 : text_utf8_decode(bytes + at, length - at, &character);
        if (size == 0 || !text_is_invisible(character))
            continue;
        text_add_bytes(text, bytes + done, at - done);
        if (character > 0xffff)
            text_add_format(text, "\\u%04x\\u%04x", 0xd7c0 + (character >> 10), 0xdc00 + (character & 0x3ff));
        else
            text_add_format(text, "\\u%04x", character);
        done = at + size;
    }
    text_add_bytes(text, bytes + done, length - done);
}

static void generate(yajl_gen generator, const struct json *value)
{
    bool is_object = value->type == JSON_OBJECT;
    if (value->type == JSON_NULL) {
        yajl_gen_null(generator);
    } else if (value->type == JSON_STRING) {
        yajl_gen_string(generator, (const unsigned char *)value->text, strlen(value->text));
    } else if (value->text) {
        yajl_gen_number(generator, value->text, strlen(value->text));
    } else if (!value->first) {
        yajl_gen_number(generator, is_object ? "{}" : "[]", 2); /* yajl would indent an empty line */
    } else {
        (is_object ? yajl_gen_map_open : yajl_gen_array_open)(generator);
        for (const struct json *child = value->first; child; child = child->next) {
            if (is_object)
                yajl_gen_string(generator, (const unsigned char *)child->key, strlen(child->key));
            generate(generator, child);
        }
        (is_object ? yajl_gen_map_close : yajl_gen_array_close)(generator);
    }
}

struct text json_format(struct arena *arena, const struct json *value, enum json_layout layout)
{
    auto_arena struct arena scratch = {0};
    yajl_alloc_funcs memory = {scratch_alloc, scratch_realloc, scratch_free, &scratch};
    struct text text = text_new(arena);
    yajl_gen generator = yajl_gen_alloc(&memory);
    yajl_gen_config(generator, yajl_gen_print_callback, print_to_text, &text);
    yajl_gen_config(generator, yajl_gen_beautify, layout == JSON_INDENTED);
    yajl_gen_config(generator, yajl_gen_indent_string, "  ");
    generate(generator, value);
    if (text.length && text.bytes[text.length - 1] == '\n')
        text.bytes[--text.length] = '\0';
    return text;
}
