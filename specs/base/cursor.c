#include "specs/base/cursor.h"

#include <string.h>

struct cursor cursor_take(struct cursor *cursor, size_t length)
{
    if (cursor->is_overrun || length > cursor->left)
        return *cursor = (struct cursor){cursor->next, 0, true};
    struct cursor part = cursor_over(cursor->next, length);
    cursor->next += length;
    cursor->left -= length;
    return part;
}

uint32_t cursor_number(struct cursor *cursor, size_t width)
{
    struct cursor part = cursor_take(cursor, width);
    uint32_t number = 0;
    for (size_t i = 0; i < part.left; i++)
        number = number << 8 | part.next[i];
    return number;
}

struct cursor cursor_take_counted(struct cursor *cursor, size_t width)
{
    return cursor_take(cursor, cursor_number(cursor, width));
}

void cursor_copy(struct cursor *cursor, void *target, size_t length)
{
    struct cursor part = cursor_take(cursor, length);
    if (part.is_overrun)
        memset(target, 0, length);
    else
        memcpy(target, part.next, length);
}
