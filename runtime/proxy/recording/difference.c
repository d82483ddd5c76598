#include "runtime/proxy/recording/difference.h"

#include <sys/param.h>

#define EXCERPT_BEFORE 30
#define EXCERPT_BYTES 120

/* A step on the way from the top of a tree. */
struct place {
    const struct place *parent;
    const char *key; /* NULL in an array */
    size_t index;
};

static void write_place(struct text *text, const struct place *place)
{
    if (!place)
        return;
    write_place(text, place->parent);
    if (place->key)
        text_add_format(text, "%s%.60s", place->parent ? "." : "", place->key);
    else
        text_add_format(text, "[%zu]", place->index);
}

static size_t size_of(const struct json *value)
{
    size_t size = value ? 1 + (value->text ? strlen(value->text) : 0) : 0;
    for (const struct json *child = value ? value->first : NULL; child; child = child->next)
        size += size_of(child);
    return size;
}

static const char *excerpt(struct arena *arena, const struct json *value, size_t common)
{
    if (!value)
        return "(nothing)";
    if (value->type != JSON_STRING)
        return value->text                  ? arena_format(arena, "%.*s", EXCERPT_BYTES, value->text)
               : value->type == JSON_OBJECT ? "{...}"
               : value->type == JSON_ARRAY  ? "[...]"
                                            : "null";
    size_t skipped = common > EXCERPT_BEFORE ? common - EXCERPT_BEFORE : 0;
    const char *part = arena_format(arena, "%.*s", EXCERPT_BYTES, value->text + skipped);
    return arena_format(arena, "%s\"%s\"%s", skipped ? "..." : "", text_printable(arena, part),
                        value->text[skipped + strlen(part)] ? "..." : "");
}

/* For two values that differ, of which one may be missing. Of two texts, only the part that differs counts.
 */
static void note(struct arena *arena, const struct place *place, const struct json *recorded,
                 const struct json *sent, struct difference *difference)
{
    size_t start = 0, end = 0;
    if (recorded && sent && recorded->type == JSON_STRING && sent->type == JSON_STRING) {
        const char *a = recorded->text, *b = sent->text;
        size_t a_length = strlen(a), b_length = strlen(b), shorter = MIN(a_length, b_length);
        while (start < shorter && a[start] == b[start])
            start++;
        while (start + end < shorter && a[a_length - end - 1] == b[b_length - end - 1])
            end++;
    }
    if (!difference->size) {
        struct text text = text_new(arena);
        write_place(&text, place);
        *difference = (struct difference){0, text_printable(arena, text.bytes),
                                          excerpt(arena, recorded, start), excerpt(arena, sent, start)};
    }
    /* A changed value counts once, or an entry that lacks it altogether would seem nearer. */
    difference->size += size_of(sent ? sent : recorded) - (start + end);
}

static void compare(struct arena *arena, const struct place *place, const struct json *recorded,
                    const struct json *sent, struct difference *difference)
{
    if (!recorded || !sent || recorded->type != sent->type ||
        (recorded->text && !text_is(recorded->text, sent->text))) {
        note(arena, place, recorded, sent, difference);
        return;
    }
    const struct json *a = recorded->first, *b = sent->first;
    for (size_t index = 0; a || b; index++) {
        int order = !a ? 1 : !b ? -1 : a->key ? strcmp(a->key, b->key) : 0;
        const struct json *only_a = order <= 0 ? a : NULL, *only_b = order >= 0 ? b : NULL;
        compare(arena, &(struct place){place, order <= 0 ? a->key : b->key, index}, only_a, only_b,
                difference);
        a = order <= 0 ? a->next : a;
        b = order >= 0 ? b->next : b;
    }
}

struct difference difference_find(struct arena *arena, const struct json *recorded, const struct json *sent)
{
    struct difference difference = {0};
    compare(arena, NULL, recorded, sent, &difference);
    return difference;
}
