#include "specs/json_mistakes.h"

#define BLANKS " \t\r\n"
#define CURLY_QUOTES "replace the curly quotes with straight double quotes (\")"

static uint32_t character_at(const struct text *source, size_t at)
{
    uint32_t character;
    return text_utf8_decode(source->bytes + at, source->length - at, &character) ? character : 0;
}

static bool is_curly_quote(uint32_t character)
{
    return (character >= 0x2018 && character <= 0x201f) || character == 0xab || character == 0xbb;
}

/* For a character that can start nothing in JSON. */
static const char *name_stray(uint32_t character, enum json_syntax syntax)
{
    if (character == '#')
        return syntax == JSON_WITH_COMMENTS ? "a comment starts with //, not with #"
                                            : "remove the # comment, because JSON has none";
    if (character == '\'')
        return "replace the single quotes with double quotes (\")";
    if (is_curly_quote(character))
        return CURLY_QUOTES;
    if (character == 0xa0 || character == 0x202f || character == 0x3000 ||
        (character >= 0x2000 && character <= 0x200a))
        return "replace the non-breaking or other special space with a plain one";
    return character > 0x7f && text_is_invisible(character) ? "remove the invisible character here" : NULL;
}

static bool follows_comma(const struct text *source, size_t at)
{
    while (at && strchr(BLANKS, source->bytes[at - 1]))
        at--;
    return at && source->bytes[at - 1] == ',';
}

/* A string that ends in a curly quote runs on, so the parser fails only later in that line. */
static bool line_has_curly_end(const struct text *source, size_t at)
{
    while (at-- && source->bytes[at] != '\n')
        if (character_at(source, at) == 0x201d && strchr(":,]}\r\n", source->bytes[at + strlen("\u201d")]))
            return true;
    return false;
}

const char *json_name_mistake(const struct text *source, size_t start, size_t offset, enum json_syntax syntax)
{
    if (text_looks_like_utf16(source->bytes, source->length))
        return "it is in UTF-16 or UTF-32; save it as UTF-8";
    const char *first = source->bytes + start + strspn(source->bytes + start, BLANKS);
    if (first == source->bytes + source->length)
        return "it is empty";
    if (*first == '`')
        return "remove the Markdown fence around it";
    if (offset <= start || offset > source->length)
        return NULL;

    size_t at = offset - 1;
    uint32_t character = character_at(source, at);
    if ((character == '}' || character == ']') && follows_comma(source, at))
        return "remove the comma before this bracket";
    return line_has_curly_end(source, at) ? CURLY_QUOTES : name_stray(character, syntax);
}
