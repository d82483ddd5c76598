#include "libcontainer/rootfs/accounts.h"

#include <stdio.h>

static const char *next_line(const char *line)
{
    line = strchrnul(line, '\n');
    return *line ? line + 1 : line;
}

/* The start of a field, counted from 0, or NULL if the line ends before it. */
static const char *field(const char *line, int index, size_t *length)
{
    for (;; line += *length + 1) {
        *length = strcspn(line, ":\r\n");
        if (index-- == 0)
            return line;
        if (line[*length] != ':')
            return NULL;
    }
}

bool accounts_find(struct arena *arena, const char *file, uint32_t id, struct account *account)
{
    char wanted[16];
    size_t wanted_length = (size_t)snprintf(wanted, sizeof wanted, "%u", id), length;
    for (const char *line = file; *line; line = next_line(line)) {
        const char *number = field(line, 2, &length);
        if (*line == '#' || !number || length != wanted_length || memcmp(number, wanted, length) != 0)
            continue;
        const char *home = field(line, 5, &length);
        account->home = home && length ? arena_copy(arena, home, length) : NULL;
        account->name = arena_copy(arena, line, strcspn(line, ":"));
        return true;
    }
    return false;
}

bool accounts_have_name(const char *file, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = file; *line; line = next_line(line))
        if (strncmp(line, name, length) == 0 && line[length] == ':')
            return true;
    return false;
}
