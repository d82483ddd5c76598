/* One stream's messages, from HTTP/2 to HTTP/1.1 text and back. */
#include <stdlib.h>
#include <sys/param.h>

#include "runtime/proxy/broker/http2.h"

/* These belong to one HTTP/1 connection. HTTP/2 forbids them, or says the same in another way. */
#define ONLY_HTTP1 "host connection proxy-connection keep-alive transfer-encoding upgrade te"
/* What HTTP/2 adds to a field's length when it counts a head's size (RFC 9113, 6.5.2). */
#define FIELD_OVERHEAD 32
/* No head is submitted while this many frames wait, so that a peer that does not read costs little. */
#define MAX_WAITING_FRAMES 8

static void add_all(struct text *out, const char *const *parts)
{
    while (*parts)
        text_add(out, *parts++);
}
/* Unlike text_add_format, this leaves no copy in the arena, which lasts as long as the stream. */
#define add(out, ...) add_all(out, (const char *const[]){__VA_ARGS__, NULL})

static struct text *pseudo_field(struct incoming *in, const char *name)
{
    return text_is(name, ":method")      ? &in->method
           : text_is(name, ":path")      ? &in->path
           : text_is(name, ":authority") ? &in->authority
           : text_is(name, ":status")    ? &in->status
                                         : NULL;
}

bool http2_stream_take_field(struct http2_stream *stream, const char *name, const char *value)
{
    struct incoming *in = &stream->in;
    in->size += strlen(name) + strlen(value) + FIELD_OVERHEAD;
    /* Not every version of nghttp2 refuses a blank in the path, where it would end the request's target. */
    if (in->size + in->heads.length > MAX_HEAD_BYTES || strpbrk(value, *name == ':' ? "\r\n\t " : "\r\n"))
        return false;
    if (*name == ':') {
        struct text *place = pseudo_field(in, name);
        if (place)
            text_add(place, value);
        return true;
    }
    /* A Host that differs from :authority is kept, so that the exchange refuses the request. */
    if (text_is(name, "host") && text_is(value, in->authority.bytes))
        return true;
    /* HTTP/2 may split it into several fields, of which HTTP/1 allows only one (RFC 9113, 8.2.3). */
    if (text_is(name, "cookie") && !in->has_head && !stream->connection->is_to_server) {
        add(&in->cookie, in->cookie.length && *value ? "; " : "", value);
        return true;
    }
    if (text_is(name, "content-length")) {
        /* A response's body is always chunked, so that trailers can follow. nghttp2 checks its length. */
        if (in->status.length && body_follows(strtoul(in->status.bytes, NULL, 10), stream->is_head_request))
            return true;
        in->has_length = true;
    }
    add(&in->fields, name, ": ", value, "\r\n");
    return true;
}

void http2_stream_end_fields(struct http2_stream *stream, bool ends_stream)
{
    struct incoming *in = &stream->in;
    if (in->has_head)
        return; /* these are trailers, which stay in `fields` until the body has been read */
    if (stream->connection->is_to_server) {
        unsigned long status = strtoul(in->status.bytes, NULL, 10);
        add(&in->heads, "HTTP/1.1 ", in->status.bytes, " \r\n");
        in->has_head = status >= ANSWER_OK;
        in->is_chunked = body_follows(status, stream->is_head_request);
    } else {
        add(&in->heads, in->method.bytes, " ", in->path.bytes, " HTTP/1.1\r\n");
        if (in->authority.length)
            add(&in->heads, "Host: ", in->authority.bytes, "\r\n");
        if (in->cookie.length)
            add(&in->heads, "cookie: ", in->cookie.bytes, "\r\n");
        /* Many servers of HTTP/1 answer "411 Length Required" otherwise. */
        if (ends_stream && !in->has_length && text_is_one_of(in->method.bytes, "POST PUT PATCH"))
            add(&in->heads, "Content-Length: 0\r\n");
        stream->is_head_request = text_is(in->method.bytes, "HEAD");
        in->has_head = true;
        in->is_chunked = !ends_stream && !in->has_length;
    }
    add(&in->heads, in->fields.bytes, in->is_chunked ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n");
    text_drop(&in->fields, in->fields.length);
    text_drop(&in->status, in->status.length);
    in->size = 0;
}

bool http2_stream_read(struct http2_stream *stream, struct text *out)
{
    struct incoming *in = &stream->in;
    const struct backlog_block *block = in->body.first;
    bool has_news = in->heads.length || block;
    text_add(out, in->heads.bytes);
    text_drop(&in->heads, in->heads.length);
    if (block) {
        if (in->is_chunked || !stream->connection->is_to_server)
            body_add_piece(out, block->bytes, block->length, in->is_chunked);
        if (!stream->is_closed)
            nghttp2_session_consume_stream(stream->connection->session, stream->id, block->length);
        backlog_drop_first(&in->body);
    }
    if (!in->has_ended || in->body.first || in->is_read)
        return has_news;
    if (in->is_chunked)
        add(out, "0\r\n", in->fields.bytes, "\r\n");
    return in->is_read = true;
}

bool http2_stream_is_cut(const struct http2_stream *stream)
{
    return stream->is_closed && !stream->in.has_ended && !stream->in.heads.length && !stream->in.body.first;
}

struct fields LIST_OF(nghttp2_nv);

/* nghttp2 copies the texts, and puts the name in lower case. */
static void add_field(struct head *head, struct fields *fields, const char *name, const char *value)
{
    *list_add(&head->arena, fields) =
        (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), NGHTTP2_NV_FLAG_NONE};
}

static void add_fields(struct head *head, struct fields *fields, const struct headers *headers)
{
    list_each (header, *headers)
        if (!name_matches(header->name.bytes, ONLY_HTTP1))
            add_field(head, fields, header->name.bytes, header->value.bytes);
}

static ssize_t give_body(nghttp2_session *session, int32_t id, uint8_t *bytes, size_t room, uint32_t *flags,
                         nghttp2_data_source *unused, void *context)
{
    (void)unused;
    struct http2_stream *stream = http2_find(context, id);
    if (!stream)
        return NGHTTP2_ERR_DEFERRED; /* it is about to be reset */
    struct outgoing *out = &stream->out;
    size_t length = MIN(room, out->body.length);
    memcpy(bytes, out->body.bytes, length);
    text_drop(&out->body, length);
    if (out->body.length || !out->is_written)
        return length ? (ssize_t)length : NGHTTP2_ERR_DEFERRED;

    struct fields trailers = {0};
    add_fields(&out->head, &trailers, &out->head.trailers);
    *flags |= NGHTTP2_DATA_FLAG_EOF | (trailers.count ? NGHTTP2_DATA_FLAG_NO_END_STREAM : 0);
    if (trailers.count && nghttp2_submit_trailer(session, id, trailers.items, trailers.count) != 0)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    return (ssize_t)length;
}

static bool submit_request(struct http2_stream *stream, const nghttp2_data_provider *body)
{
    struct head *head = &stream->out.head;
    struct fields fields = {0};
    const char *host = head_find(head, "host");
    add_field(head, &fields, ":method", head->syntax.method);
    add_field(head, &fields, ":scheme", "https");
    add_field(head, &fields, ":authority", host ? host : "");
    add_field(head, &fields, ":path", head->start.bytes);
    add_fields(head, &fields, &head->headers);
    add_field(head, &fields, "te", "trailers"); /* gRPC's servers insist on it */
    stream->is_head_request = text_is(head->syntax.method, "HEAD");
    int32_t id =
        nghttp2_submit_request(stream->connection->session, NULL, fields.items, fields.count, body, NULL);
    stream->id = MAX(id, 0);
    /* The connection has used up its stream ids. */
    if (id < 0)
        http2_leave(stream->connection);
    return id > 0;
}

static bool is_interim(const struct head *head)
{
    return head->is_response && head->syntax.status < ANSWER_OK;
}

static bool submit_response(struct http2_stream *stream, const nghttp2_data_provider *body)
{
    nghttp2_session *session = stream->connection->session;
    struct head *head = &stream->out.head;
    struct fields fields = {0};
    add_field(head, &fields, ":status", arena_format(&head->arena, "%u", head->syntax.status));
    add_fields(head, &fields, &head->headers);
    return (is_interim(head)
                ? nghttp2_submit_headers(session, NGHTTP2_FLAG_NONE, stream->id, NULL, fields.items,
                                         fields.count, NULL)
                : nghttp2_submit_response(session, stream->id, fields.items, fields.count, body)) == 0;
}

/*
 * Called only when the parser has seen all the text there is. A message that is no more than a head then ends
 * in its HEADERS frame, which is how gRPC tells a call that failed at once.
 */
static bool submit(struct http2_stream *stream)
{
    static const nghttp2_data_provider provider = {.read_callback = give_body};
    struct outgoing *out = &stream->out;
    bool is_only_head = out->is_written && !out->body.length && !out->head.trailers.count;
    out->is_submitted = !is_interim(&out->head);
    return (out->head.is_response ? submit_response : submit_request)(stream,
                                                                      is_only_head ? NULL : &provider);
}

static int on_head(void *context)
{
    struct head *head = context;
    const struct http2_stream *stream = head->context;
    if (head->is_response && !body_follows(head->syntax.status, stream->is_head_request))
        http_syntax_skip_body(&head->syntax);
    return head_finish(head) ? 0 : STOP;
}

static int on_body(void *context, const char *bytes, size_t length)
{
    struct http2_stream *stream = ((struct head *)context)->context;
    text_add_bytes(&stream->out.body, bytes, length);
    return 0;
}

static void give_up(struct http2_stream *stream)
{
    if (stream->id)
        nghttp2_submit_rst_stream(stream->connection->session, NGHTTP2_FLAG_NONE, stream->id,
                                  NGHTTP2_INTERNAL_ERROR);
    stream->error = NGHTTP2_INTERNAL_ERROR;
    stream->is_closed = true;
}

static bool must_wait(const struct http2_stream *stream)
{
    return stream->out.is_submitted
               ? stream->out.body.length > 0
               : nghttp2_session_get_outbound_queue_size(stream->connection->session) >= MAX_WAITING_FRAMES;
}

bool http2_stream_write(struct http2_stream *stream, struct text *text)
{
    static const struct http_handlers handlers = {head_on_start, head_on_name, head_on_value, on_head,
                                                  on_body};
    struct outgoing *out = &stream->out;
    struct http_syntax *syntax = &out->head.syntax;
    if (!text->length || out->is_written || stream->is_closed || must_wait(stream))
        return false;

    text_drop(text, http_syntax_feed(syntax, &handlers, &out->head, text->bytes, text->length));
    out->is_written = syntax->progress == SYNTAX_ENDED && !is_interim(&out->head);
    if (syntax->progress == SYNTAX_MALFORMED || (out->head.is_whole && !out->is_submitted && !submit(stream)))
        give_up(stream);
    else if (out->is_submitted)
        nghttp2_session_resume_data(stream->connection->session, stream->id);
    else if (syntax->progress == SYNTAX_ENDED)
        head_restart(&out->head, true, stream); /* after an interim response */
    return true;
}
