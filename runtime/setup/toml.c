#include "runtime/setup/toml.h"

#include <fnmatch.h>

#include "specs/base/list.h"
#include "specs/json.h"

#define BLOCK_BEGIN "# BEGIN agentrt: `agentrt install` replaces this block"
#define BLOCK_END "# END agentrt"

int toml_remove_block(const char *source, struct text *rest, struct error *err)
{
    const char *begin = strstr(source, BLOCK_BEGIN), *end = strstr(source, BLOCK_END);
    if (!begin && !end) {
        text_add(rest, source);
        return 0;
    }
    if (!begin || !end || end < begin || strstr(begin + 1, BLOCK_BEGIN))
        return error_set(err, "the lines \"# BEGIN agentrt\" and \"" BLOCK_END
                              "\" are not one pair; remove agentrt's settings by hand");
    /*
     * Also remove any "#" before the marker. If the block was commented out, a leftover "#" would comment out
     * the line that follows it.
     */
    while (begin > source && strchr("# \t", begin[-1]))
        begin--;
    end = strchrnul(end, '\n');
    text_add_bytes(rest, source, (size_t)(begin - source));
    text_add(rest, end + (*end == '\n'));
    return 0;
}

void toml_add_block(struct text *file, const char *content)
{
    bool needs_newline = file->length && !text_ends_with(file->bytes, "\n");
    text_add_format(file, "%s" BLOCK_BEGIN "\n%s" BLOCK_END "\n", needs_newline ? "\n" : "", content);
}

const char *toml_quote(struct arena *arena, const char *string)
{
    /* TOML's basic strings have JSON's escapes. */
    return json_format(arena, json_string(arena, string), JSON_ONE_LINE).bytes;
}

/* Without quotes, spaces, brackets and the comment. */
static char *bare_line(struct arena *arena, const char *line)
{
    char *bare = arena_string(arena, line), *to = bare;
    for (; *line && *line != '#'; line++)
        if (!strchr("\"'[] \t\r", *line))
            *to++ = *line;
    *to = '\0';
    return bare;
}

const char *toml_find(struct arena *arena, const char *source, const char *pattern)
{
    const char *table = "";
    split_each (line, arena, source, '\n') {
        char *name = bare_line(arena, line), *equals = strchr(name, '=');
        if (line[strspn(line, " \t")] == '[') {
            table = arena_format(arena, "%s.", name);
        } else if (equals) {
            *equals = '\0';
            if (fnmatch(pattern, arena_format(arena, "%s%s", table, name), 0) == 0)
                return equals + 1;
        }
    }
    return NULL;
}
