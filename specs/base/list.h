/* Growable arrays in an arena. A zeroed list is empty. Growing moves the items. */
#pragma once

#include <string.h>

#include "specs/base/arena.h"

#define LIST_OF(type)                                                                                        \
    {                                                                                                        \
        type *items;                                                                                         \
        size_t count, capacity;                                                                              \
    }

#define list_each(item, list)                                                                                \
    for (__typeof__(*(list).items) *item = (list).items; item && item < (list).items + (list).count; item++)

#define list_index(list, item) ((size_t)((item) - (list).items))

/* Each makes room for one zeroed item, and points to it. */
#define list_insert(arena, list, index)                                                                      \
    ((__typeof__((list)->items))list_open_gap(arena, list, index, sizeof *(list)->items))
#define list_add(arena, list) list_insert(arena, list, (list)->count)

#define list_remove(list, index) list_close_gap(list, index, sizeof *(list)->items)

#define list_remove_if(item, list, condition)                                                                \
    for (size_t item##_at = (list)->count; item##_at-- > 0;)                                                 \
        for (__typeof__((list)->items) item = &(list)->items[item##_at]; item && (condition); item = NULL)   \
    list_remove(list, item##_at)

#define list_append(arena, list, more)                                                                       \
    list_each (list_appended, more)                                                                          \
    *list_add(arena, list) = *list_appended

void *list_open_gap(struct arena *arena, void *list, size_t index, size_t item_size)
    __attribute__((returns_nonnull));
void list_close_gap(void *list, size_t index, size_t item_size);

struct strings LIST_OF(const char *);

void strings_add(struct arena *arena, struct strings *strings, const char *string);
#define strings_add_format(arena, strings, ...) strings_add(arena, strings, arena_format(arena, __VA_ARGS__))
/* Adds it unless it is there already, and returns whether it did. */
bool strings_add_once(struct arena *arena, struct strings *strings, const char *string);
bool strings_contain(const struct strings *strings, const char *string);
void strings_sort(struct strings *strings);
/* A copy that ends in NULL, for execve. */
char **strings_vector(struct arena *arena, const struct strings *strings);
/* The parts between separators; empty parts are left out. */
struct strings strings_split(struct arena *arena, const char *text, char separator);
/* Copies the next such part and moves `*rest` past it. NULL when none is left. */
const char *strings_next_part(struct arena *arena, const char **rest, char separator);
/* Loops over the parts that strings_split would give. `part` is a const char *, in the arena. */
#define split_each(part, arena, text, separator)                                                             \
    for (const char *part##_rest = (text), *part; (part = strings_next_part(arena, &part##_rest, separator));)
char *strings_join(struct arena *arena, const struct strings *strings, const char *separator);
