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

uint64_t text_hash(const char *text)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++)
        hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
    return hash;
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

size_t text_utf8_decode(const char *bytes, size_t available, uint32_t *character)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char first = (unsigned char)bytes[0];
    *character = first;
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
    *character = point;
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

size_t text_utf8_length(const char *bytes, size_t available)
{
    return text_utf8_decode(bytes, available, &(uint32_t){0});
}

bool text_looks_like_utf16(const char *bytes, size_t length)
{
    if (length < 4)
        return false;
    bool has_mark = memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0 ||
                    memcmp(bytes, "\0\0\xfe\xff", 4) == 0;
    return has_mark || (bytes[0] && !bytes[1] && !bytes[3]) || (!bytes[0] && !bytes[2] && bytes[3]);
}

bool text_is_utf8(const char *text)
{
    size_t left = strlen(text);
    for (size_t length; left && (length = text_utf8_length(text, left)); left -= length)
        text += length;
    return !left;
}

/*
 * Unicode's controls, format characters, line separators and default-ignorable characters. Left out are the
 * few format characters that have a shape, and the two selectors that choose between an emoji and its plain
 * form.
 */
static const uint32_t invisible_ranges[][2] = {
    {0x0, 0x1f},      {0x7f, 0x9f},       {0xad, 0xad},       {0x34f, 0x34f},     {0x61c, 0x61c},
    {0x115f, 0x1160}, {0x17b4, 0x17b5},   {0x180b, 0x180f},   {0x200b, 0x200f},   {0x2028, 0x202e},
    {0x2060, 0x206f}, {0x3164, 0x3164},   {0xfe00, 0xfe0d},   {0xfeff, 0xfeff},   {0xffa0, 0xffa0},
    {0xfff0, 0xfffb}, {0x13430, 0x1343f}, {0x1bca0, 0x1bca3}, {0x1d173, 0x1d17a}, {0xe0000, 0xe0fff},
};

bool text_is_invisible(uint32_t character)
{
    array_each (range, invisible_ranges)
        if (character <= (*range)[1])
            return character >= (*range)[0];
    return false;
}

const char *text_printable(struct arena *arena, const char *string)
{
    struct text shown = text_new(arena);
    for (size_t left = strlen(string); left;) {
        uint32_t character;
        size_t length = text_utf8_decode(string, left, &character);
        /* The bytes that follow this one are then invalid on their own, and are written in the same way. */
        if (length == 0 || text_is_invisible(character)) {
            text_add_format(&shown, "\\x%02x", (unsigned char)*string);
            length = 1;
        } else {
            text_add_bytes(&shown, string, length);
        }
        string += length;
        left -= length;
    }
    return shown.bytes;
}

const char *text_as_utf8(struct arena *arena, const struct text *text)
{
    struct text valid = text_new(arena);
    for (size_t at = 0; at < text->length;) {
        size_t length = text->bytes[at] ? text_utf8_length(text->bytes + at, text->length - at) : 0;
        if (length)
            text_add_bytes(&valid, text->bytes + at, length);
        else
            text_add(&valid, "\xef\xbf\xbd");
        at += length ? length : 1;
    }
    return valid.bytes;
}
