#include "runtime/proxy/broker/head.h"

#include <fnmatch.h>
#include <stdio.h>

void head_restart(struct head *head, bool is_response, void *context)
{
    arena_wipe(&head->arena);
    *head = (struct head){.is_response = is_response, .context = context};
    head->start = text_new(&head->arena);
    http_syntax_start(&head->syntax, is_response, MAX_HEAD_BYTES);
}

int head_on_start(void *context, const char *bytes, size_t length)
{
    text_add_bytes(&((struct head *)context)->start, bytes, length);
    return 0;
}

static struct headers *current_fields(struct head *head)
{
    return head->is_whole ? &head->trailers : &head->headers;
}

int head_on_name(void *context, const char *bytes, size_t length)
{
    struct head *head = context;
    struct headers *fields = current_fields(head);
    if (head->is_in_value || !fields->count)
        *list_add(&head->arena, fields) = (struct header){text_new(&head->arena), text_new(&head->arena)};
    head->is_in_value = false;
    text_add_bytes(&fields->items[fields->count - 1].name, bytes, length);
    return fields->count > MAX_HEADERS ? STOP : 0;
}

int head_on_value(void *context, const char *bytes, size_t length)
{
    struct head *head = context;
    struct headers *fields = current_fields(head);
    head->is_in_value = true;
    if (fields->count)
        text_add_bytes(&fields->items[fields->count - 1].value, bytes, length);
    return 0;
}

static bool is_plain(const struct text *text, bool may_have_blanks)
{
    for (size_t i = 0; i < text->length; i++)
        if ((uint8_t)text->bytes[i] <= ' ' &&
            !(may_have_blanks && (text->bytes[i] == ' ' || text->bytes[i] == '\t')))
            return false;
    return true;
}

static bool finish_fields(struct headers *fields)
{
    list_each (header, *fields) {
        struct text *value = &header->value;
        if (!is_plain(&header->name, false) || !is_plain(value, true))
            return false;
        while (value->length && strchr(" \t", value->bytes[value->length - 1]))
            value->bytes[--value->length] = '\0';
    }
    return true;
}

bool head_finish(struct head *head)
{
    head->is_whole = true;
    return finish_fields(&head->headers) && is_plain(&head->start, head->is_response);
}

bool head_finish_trailers(struct head *head)
{
    return finish_fields(&head->trailers);
}

bool body_follows(unsigned long status, bool is_head_request)
{
    return !is_head_request && status >= ANSWER_OK && status != ANSWER_NO_CONTENT &&
           status != ANSWER_NOT_MODIFIED;
}

void body_add_piece(struct text *out, const char *bytes, size_t length, bool as_chunk)
{
    char size[32];
    snprintf(size, sizeof size, "%zx\r\n", length);
    text_add(out, length && as_chunk ? size : "");
    text_add_bytes(out, bytes, length);
    text_add(out, length && as_chunk ? "\r\n" : "");
}

bool name_matches(const char *name, const char *names)
{
    auto_arena struct arena arena = {0};
    char *spelt = arena_string(&arena, name);
    /* Treat "_" as "-", because many servers cannot tell them apart in a header's name. */
    for (char *underscore; (underscore = strchr(spelt, '_'));)
        *underscore = '-';
    split_each (pattern, &arena, names, ' ')
        if (fnmatch(pattern, spelt, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

const char *head_find(const struct head *head, const char *names)
{
    const char *value = NULL;
    list_each (header, head->headers)
        if (name_matches(header->name.bytes, names))
            value = header->value.bytes;
    return value;
}
