#include "specs/base/text.h"

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool text_is_one_of(const char *text, const char *words)
{
    size_t length = text ? strlen(text) : 0;
    while (length && *words) {
        size_t word_length = strcspn(words, " ");
        if (word_length == length && memcmp(words, text, length) == 0)
            return true;
        words += word_length + (words[word_length] == ' ');
    }
    return false;
}

struct text text_new(struct arena *arena)
{
    return (struct text){.arena = arena, .bytes = arena_alloc(arena, 64, 1), .capacity = 64};
}

void text_add_bytes(struct text *text, const void *bytes, size_t length)
{
    if (length >= text->capacity - text->length) {
        text->capacity = 2 * text->capacity + length;
        text->bytes = memcpy(arena_alloc(text->arena, text->capacity, 1), text->bytes, text->length);
    }
    if (length)
        memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

void text_add(struct text *text, const char *string)
{
    text_add_bytes(text, string, strlen(string));
}

void text_add_format(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_add(text, arena_vformat(text->arena, format, arguments));
    va_end(arguments);
}

void text_drop(struct text *text, size_t length)
{
    text->length -= length;
    memmove(text->bytes, text->bytes + length, text->length + 1);
}

size_t text_utf8_length(const char *bytes, size_t available)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char first = (unsigned char)bytes[0];
    if (first < 0x80)
        return 1;

    size_t length = first >= 0xf8 ? 0 : first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : first >= 0xc0 ? 2 : 0;
    if (length == 0 || length > available)
        return 0;
    uint32_t point = first & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if (((unsigned char)bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | ((unsigned char)bytes[i] & 0x3fU);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

bool text_is_utf8(const char *text)
{
    size_t left = strlen(text);
    for (size_t length; left && (length = text_utf8_length(text, left)); left -= length)
        text += length;
    return !left;
}

/* U+2028 to U+202E and U+2066 to U+2069 end a line, or turn the rest of it around. */
static bool is_layout_control(const char *character, size_t length)
{
    const unsigned char *bytes = (const unsigned char *)character;
    unsigned code = length == 3 ? (bytes[0] & 0xfU) << 12 | (bytes[1] & 0x3fU) << 6 | (bytes[2] & 0x3fU) : 0;
    return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

const char *text_printable(struct arena *arena, const char *string)
{
    struct text shown = text_new(arena);
    for (size_t left = strlen(string); left;) {
        unsigned char first = (unsigned char)string[0];
        size_t length = text_utf8_length(string, left);
        bool is_c1_control = length == 2 && first == 0xc2 && (unsigned char)string[1] < 0xa0;
        if (length == 0 || first < 0x20 || first == 0x7f || is_c1_control ||
            is_layout_control(string, length)) {
            text_add_format(&shown, "\\x%02x", first);
            length = 1;
        } else {
            text_add_bytes(&shown, string, length);
        }
        string += length;
        left -= length;
    }
    return shown.bytes;
}
