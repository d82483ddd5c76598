#include "specs/base/list.h"

#include <stdlib.h>

#include "specs/base/text.h"

/*
 * Every list has this layout. We copy to and from it, because casting a list to it would break C's aliasing
 * rules.
 */
struct any_list LIST_OF(unsigned char);

void *list_open_gap(struct arena *arena, void *list, size_t index, size_t item_size)
{
    struct any_list view;
    memcpy(&view, list, sizeof view);
    /* A list over a constant array has no capacity, and is copied before it is changed. */
    if (view.count >= view.capacity) {
        view.capacity = view.count ? 2 * view.count : 4;
        unsigned char *items = arena_alloc(arena, view.capacity, item_size);
        view.items = view.count ? memcpy(items, view.items, view.count * item_size) : items;
    }
    unsigned char *gap = view.items + index * item_size;
    memmove(gap + item_size, gap, (view.count++ - index) * item_size);
    memcpy(list, &view, sizeof view);
    return memset(gap, 0, item_size);
}

void list_close_gap(void *list, size_t index, size_t item_size)
{
    struct any_list view;
    memcpy(&view, list, sizeof view);
    unsigned char *gap = view.items + index * item_size;
    memmove(gap, gap + item_size, (--view.count - index) * item_size);
    memcpy(list, &view, sizeof view);
}

void strings_add(struct arena *arena, struct strings *strings, const char *string)
{
    *list_add(arena, strings) = string;
}

bool strings_add_once(struct arena *arena, struct strings *strings, const char *string)
{
    bool is_new = !strings_contain(strings, string);
    if (is_new)
        strings_add(arena, strings, string);
    return is_new;
}

bool strings_contain(const struct strings *strings, const char *string)
{
    list_each (item, *strings)
        if (strcmp(*item, string) == 0)
            return true;
    return false;
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

void strings_sort(struct strings *strings)
{
    if (strings->count)
        qsort(strings->items, strings->count, sizeof *strings->items, by_text);
}

char **strings_vector(struct arena *arena, const struct strings *strings)
{
    char **vector = arena_alloc(arena, strings->count + 1, sizeof *vector);
    return strings->count ? memcpy(vector, strings->items, strings->count * sizeof *vector) : vector;
}

const char *strings_next_part(struct arena *arena, const char **rest, char separator)
{
    const char *start = *rest + strspn(*rest, (char[]){separator, '\0'});
    *rest = strchrnul(start, separator);
    return *start ? arena_copy(arena, start, (size_t)(*rest - start)) : NULL;
}

struct strings strings_split(struct arena *arena, const char *text, char separator)
{
    struct strings parts = {0};
    split_each (part, arena, text, separator)
        strings_add(arena, &parts, part);
    return parts;
}

char *strings_join(struct arena *arena, const struct strings *strings, const char *separator)
{
    struct text joined = text_new(arena);
    list_each (item, *strings) {
        if (item != strings->items)
            text_add(&joined, separator);
        text_add(&joined, *item);
    }
    return joined.bytes;
}
