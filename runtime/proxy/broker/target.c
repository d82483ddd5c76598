#include "runtime/proxy/broker/target.h"

#include <ctype.h>
#include <stdlib.h>

#include "specs/base/path.h"
#include "specs/base/text.h"

#define MAX_LAYERS 3 /* of escapes: a proxy and an application may each take one off */

/* With `only_unreserved`, what could be structure stays escaped. */
static char *unescape(struct arena *arena, const char *text, bool only_unreserved)
{
    char *result = arena_string(arena, text), *out = result;
    for (; *text; text++) {
        bool is_escape = *text == '%' && isxdigit((uint8_t)text[1]) && isxdigit((uint8_t)text[2]);
        int c = is_escape ? (int)strtol((char[]){text[1], text[2], '\0'}, NULL, 16) : 0;
        if (is_escape && (!only_unreserved || isalnum(c) || (c && strchr("-._~", c)))) {
            *out++ = (char)(c ? c : ' ');
            text += 2;
        } else {
            *out++ = *text;
        }
    }
    *out = '\0';
    return result;
}

/* Some servers decode slashes, take a backslash for one, or ignore what follows a ";" or a blank. */
static bool could_climb(struct arena *arena, const char *path)
{
    for (int layers = 0; layers < MAX_LAYERS; layers++)
        path = unescape(arena, path, false);
    for (const char *dots = path; (dots = strstr(dots, "..")); dots++)
        if (!isalnum((uint8_t)dots[2]) && dots > path && !isalnum((uint8_t)dots[-1]) &&
            (dots[2] != '.' || dots[-1] != '.'))
            return true;
    return !text_is(path, unescape(arena, path, false));
}

const char *target_normalise(struct arena *arena, const char *target)
{
    const char *query = strchrnul(target, '?');
    const char *written = unescape(arena, arena_copy(arena, target, (size_t)(query - target)), true);
    const char *path = path_clean(arena, written);
    bool is_folder = text_ends_with(written, "/") || text_is_one_of(path_last(written), ". ..");
    if (*target != '/' || strchr(target, '#') || could_climb(arena, path))
        return NULL;
    return arena_format(arena, "%s%s%s", path, is_folder && path[1] ? "/" : "", query);
}

bool target_is_within(const char *target, const char *path)
{
    size_t length = strlen(path) - text_ends_with(path, "/");
    return strncmp(target, path, length) == 0 && strchr("/?", target[length]);
}

struct strings target_parameters(struct arena *arena, const char *target)
{
    struct strings parameters = {0};
    char *query = strchr(arena_string(arena, target), '?');
    for (query = query ? query + 1 : NULL; query;)
        strings_add(arena, &parameters, unescape(arena, strsep(&query, "&;"), false));
    return parameters;
}
