#include "runtime/proxy/http_reader.h"

#include <stdio.h>
#include <strings.h>
#include <sys/param.h>

#include "specs/base/text.h"

#define MAX_REQUEST_HEAD_BYTES ((size_t)80 * 1024)

static int append(struct http_piece *piece, const char *bytes, size_t length)
{
    if (piece->length < sizeof piece->bytes - 1)
        memcpy(piece->bytes + piece->length, bytes, MIN(length, sizeof piece->bytes - 1 - piece->length));
    piece->length += length;
    return 0;
}

static bool piece_is(const struct http_piece *piece, const char *word)
{
    return piece->length == strlen(word) && strcasecmp(piece->bytes, word) == 0;
}

/*
 * Checks an authority such as "example.com:8080". Its port is ignored, because the connection's real port was
 * already allowed.
 */
static int check_authority(struct http_reader *reader, const char *text, size_t length)
{
    size_t host = length;
    while (host > 0 && text[host - 1] >= '0' && text[host - 1] <= '9')
        host--;
    if (!host_name_parse(text, host > 0 && text[host - 1] == ':' ? host - 1 : length, &reader->other_host))
        return STOP;
    if (text_is(reader->other_host.text, reader->host))
        return 0;
    reader->status = REQUEST_FOR_OTHER_HOST;
    return STOP;
}

/* A server prefers the host in an absolute target to the Host header. */
static int check_target(struct http_reader *reader)
{
    const struct http_piece *target = &reader->request.target;
    if (*target->bytes == '/' || piece_is(target, "*"))
        return 0;
    const char *authority = text_after(target->bytes, "http://");
    size_t length = authority ? strcspn(authority, "/") : 0;
    if (!authority || (!authority[length] && target->length >= sizeof target->bytes))
        return STOP;
    return check_authority(reader, authority, length);
}

static int end_header(struct http_reader *reader)
{
    struct http_request *request = &reader->request;
    struct http_piece *value = &request->value;
    int result = 0;
    if (piece_is(&request->field, "host")) {
        request->hosts++;
        result =
            value->length < sizeof value->bytes ? check_authority(reader, value->bytes, value->length) : STOP;
    } else if (piece_is(&request->field, "upgrade")) {
        request->names_websocket = ++request->upgrades == 1 && piece_is(value, "websocket");
    } else if (piece_is(&request->field, "transfer-encoding")) {
        /* Servers differ on where any other body ends. */
        if (++request->encodings > 1 || !piece_is(value, "chunked"))
            result = STOP;
    }
    request->field = request->value = (struct http_piece){0};
    request->is_in_value = false;
    return result;
}

/*
 * Outside a body, require every line to end in CR LF, and refuse folded lines. The parser may accept other
 * forms. A server that split those differently could find a request in them that we never checked.
 */
static int check_lines(struct http_reader *reader, const char *end)
{
    struct http_request *request = &reader->request;
    for (; reader->unchecked < end; reader->unchecked++) {
        char c = *reader->unchecked;
        if ((request->last == '\r') != (c == '\n') || (request->last == '\n' && (c == ' ' || c == '\t')) ||
            (request->is_after_body && c != '\r'))
            return STOP;
        request->last = c;
        request->is_after_body = false;
    }
    return 0;
}

static int on_target(void *context, const char *bytes, size_t length)
{
    struct http_reader *reader = context;
    return append(&reader->request.target, bytes, length);
}

static int on_field(void *context, const char *bytes, size_t length)
{
    struct http_reader *reader = context;
    /*
     * Refuse a space in a name: the parser would not see "Host :" as Host, but a server might. Refuse
     * trailers too, because the request has already been passed on when they arrive.
     */
    if (memchr(bytes, ' ', length) || reader->request.is_checked ||
        (reader->request.is_in_value && end_header(reader) == STOP))
        return STOP;
    return append(&reader->request.field, bytes, length);
}

static int on_value(void *context, const char *bytes, size_t length)
{
    struct http_reader *reader = context;
    reader->request.is_in_value = true;
    return append(&reader->request.value, bytes, length);
}

static int on_head(void *context)
{
    struct http_reader *reader = context;
    if (end_header(reader) == STOP || text_is(reader->syntax.method, "CONNECT") ||
        check_target(reader) == STOP || reader->request.hosts != 1 || reader->syntax.major != 1)
        return STOP;
    /* Some servers ignore Transfer-Encoding in HTTP/1.0, and would take the body for another request. */
    if (reader->request.encodings && reader->syntax.minor == 0)
        return STOP;
    reader->wants_websocket = ++reader->requests == 1 && reader->request.names_websocket;
    reader->request.is_checked = true;
    return 0;
}

static int on_body(void *context, const char *bytes, size_t length)
{
    struct http_reader *reader = context;
    int result = check_lines(reader, bytes);
    reader->unchecked = bytes + length;
    reader->request.is_after_body = true;
    return result;
}

void http_reader_start(struct http_reader *reader, const char *host)
{
    *reader = (struct http_reader){.host = host};
    http_syntax_start(&reader->syntax, false, MAX_REQUEST_HEAD_BYTES);
}

enum http_status_so_far http_reader_feed(struct http_reader *reader, const void *bytes, size_t length)
{
    static const struct http_handlers handlers = {on_target, on_field, on_value, on_head, on_body};
    struct http_syntax *syntax = &reader->syntax;
    for (size_t at = 0; at < length && reader->status == REQUESTS_AGREE;) {
        const char *start = reader->unchecked = (const char *)bytes + at;
        size_t used = http_syntax_feed(syntax, &handlers, reader, start, length - at);
        if (syntax->progress == SYNTAX_MALFORMED || check_lines(reader, start + used) == STOP)
            return reader->status = reader->status == REQUESTS_AGREE ? REQUEST_MALFORMED : reader->status;
        at += used;
        reader->fed += used;
        if (reader->request.is_checked)
            reader->cleared = reader->fed;
        /* Also after an Upgrade request: if the server declines it, what follows is a request to check. */
        if (syntax->progress == SYNTAX_ENDED) {
            reader->request = (struct http_request){0};
            http_syntax_start(syntax, false, MAX_REQUEST_HEAD_BYTES);
        }
    }
    return reader->status;
}

int http_is_request(const void *bytes, size_t length)
{
    static const char *const targets[] = {"/", "http://"};
    int result = 0;
    for (const char *const *method = http_methods; *method; method++) {
        array_each (target, targets) {
            char start[32];
            size_t needed = (size_t)snprintf(start, sizeof start, "%s %s", *method, *target);
            if (memcmp(bytes, start, MIN(length, needed)) != 0)
                continue;
            if (length >= needed)
                return 1;
            result = -1;
        }
    }
    return result;
}
