#include "runtime/proxy/broker/target.h"

#include <ctype.h>
#include <stdlib.h>

#include "specs/base/path.h"
#include "specs/base/text.h"

#define MAX_LAYERS 3 /* of escapes: a proxy and an application may each take one off */

static bool is_unreserved(int c)
{
    return isalnum(c) || (c && strchr("-._~", c));
}

/* The byte that an escape at the start of `text` stands for, or -1. */
static int escaped_byte(const char *text)
{
    bool is_escape = *text == '%' && isxdigit((uint8_t)text[1]) && isxdigit((uint8_t)text[2]);
    return is_escape ? (int)strtol((char[]){text[1], text[2], '\0'}, NULL, 16) : -1;
}

/* With `only_unreserved`, what could be structure stays escaped. */
static char *unescape(struct arena *arena, const char *text, bool only_unreserved)
{
    char *result = arena_string(arena, text), *out = result;
    for (; *text; text++) {
        int c = escaped_byte(text);
        if (c >= 0 && (!only_unreserved || is_unreserved(c))) {
            *out++ = (char)(c ? c : '\1'); /* a control character that does not end the string */
            text += 2;
        } else {
            *out++ = *text;
        }
    }
    *out = '\0';
    return result;
}

/*
 * Whether decoded text has what some server turns into a dot or leaves out, so that ".." could hide behind
 * it: a control character, an overlong UTF-8 sequence, or a "%uXXXX" escape.
 */
static bool has_disguise(const char *path)
{
    for (const uint8_t *at = (const uint8_t *)path; *at; at++) {
        bool is_overlong = at[0] == 0xc0 || at[0] == 0xc1 || (at[0] == 0xe0 && (at[1] & 0xe0) == 0x80) ||
                           (at[0] == 0xf0 && (at[1] & 0xf0) == 0x80);
        bool is_wide_escape = at[0] == '%' && tolower(at[1]) == 'u' &&
                              strspn((const char *)at + 2, "0123456789abcdefABCDEF") >= 4;
        if (*at < ' ' || is_overlong || is_wide_escape)
            return true;
    }
    return false;
}

/* Writes as dots the characters that Unicode normalisation (NFKC) turns into one or two. */
static const char *fold_dots(struct arena *arena, const char *path)
{
    struct text folded = text_new(arena);
    for (size_t left = strlen(path), size; left; path += size, left -= size) {
        uint32_t c = 0;
        size = text_utf8_decode(path, left, &c);
        size = size ? size : 1;
        if (c == 0x2024 || c == 0xfe52 || c == 0xff0e)
            text_add(&folded, ".");
        else if (c == 0x2025 || c == 0xfe30)
            text_add(&folded, "..");
        else
            text_add_bytes(&folded, path, size);
    }
    return folded.bytes;
}

/* Some servers decode slashes, take a backslash for one, or ignore what follows a ";" or a blank. */
static bool could_climb(struct arena *arena, const char *path)
{
    for (int layers = 0; layers < MAX_LAYERS; layers++)
        path = unescape(arena, path, false);
    path = fold_dots(arena, path);
    for (const char *dots = path; (dots = strstr(dots, "..")); dots++)
        if (!isalnum((uint8_t)dots[2]) && dots > path && !isalnum((uint8_t)dots[-1]) &&
            (dots[2] != '.' || dots[-1] != '.'))
            return true;
    return has_disguise(path) || !text_is(path, unescape(arena, path, false));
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

const char *target_respell(struct arena *arena, const char *text, const char *delimiters)
{
    struct text spelt = text_new(arena);
    for (; *text; text++) {
        int c = escaped_byte(text);
        if (c >= 0 && (!c || c == '%' || strchr(delimiters, c)))
            text_add_format(&spelt, "%%%02X", c);
        else
            text_add_bytes(&spelt, c < 0 ? text : &(char){(char)c}, 1);
        text += c < 0 ? 0 : 2;
    }
    return spelt.bytes;
}

/*
 * One spelling of a path, for comparing. An escaped slash is not a plain one, because many servers find the
 * segments first and decode them afterwards. The exception is npm's "@scope%2Fname", which is "@scope/name"
 * too.
 */
static const char *comparable(struct arena *arena, const char *target)
{
    const char *path = target_respell(arena, arena_copy(arena, target, strcspn(target, "?")), "/\\;?#");
    struct text result = text_new(arena);
    split_each (segment, arena, path, '/') {
        const char *slash = *segment == '@' ? strstr(segment, "%2F") : NULL;
        if (slash)
            text_add_format(&result, "/%.*s/%s", (int)(slash - segment), segment, slash + strlen("%2F"));
        else
            text_add_format(&result, "/%s", segment);
    }
    return result.bytes;
}

bool target_is_within(const char *target, const struct strings *paths)
{
    auto_arena struct arena arena = {0};
    const char *asked = comparable(&arena, target);
    list_each (path, *paths) {
        const char *rest = text_after(asked, comparable(&arena, *path));
        if (rest && (!*rest || *rest == '/'))
            return true;
    }
    return false;
}

struct strings target_parameters(struct arena *arena, const char *query)
{
    struct strings parameters = {0};
    for (char *rest = arena_string(arena, query); rest;)
        strings_add(arena, &parameters, unescape(arena, strsep(&rest, "&;"), false));
    return parameters;
}

const char *target_unescape(struct arena *arena, const char *text)
{
    return unescape(arena, text, false);
}

const char *target_escape(struct arena *arena, const char *text, const char *kept, bool in_lower_case)
{
    struct text escaped = text_new(arena);
    for (; *text; text++)
        if (is_unreserved((uint8_t)*text) || strchr(kept, *text))
            text_add_bytes(&escaped, text, 1);
        else
            text_add_format(&escaped, in_lower_case ? "%%%02x" : "%%%02X", (uint8_t)*text);
    return escaped.bytes;
}
