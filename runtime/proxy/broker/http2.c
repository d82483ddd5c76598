#include "runtime/proxy/broker/http2.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/param.h>

#define MAX_STREAMS 100
#define MAX_STREAMS_IN_ALL 1024
#define MAX_UNSENT_FRAMES 1000
#define ENOUGH_TO_SEND 16384

/*
 * A stream's window bounds what we hold for it. The usual 64 KiB would slow a large download or upload, so a
 * few streams at a time get more. The connection's window never closes, so that a stream that is not
 * read does not hold up the others.
 */
#define LARGE_WINDOW_BYTES (4 << 20)
#define LARGE_WINDOW_AFTER_BYTES 32768
#define MAX_LARGE_WINDOWS 32
#define CONNECTION_WINDOW_BYTES (1 << 30)

/*
 * Floods. Some versions of nghttp2 bound some of them; these limits hold with every version. Every frame
 * is paid for from a budget, which time refills. Useful frames add to it, since each may
 * draw window updates and pings.
 */
#define FRAMES_AT_ONCE 1000
#define FRAMES_EACH_SECOND 100
#define FRAMES_FOR_A_USEFUL_ONE 8
#define CANCELLATIONS_AT_ONCE 500
#define CANCELLATIONS_EACH_SECOND 30

static size_t client_streams, large_windows; /* of all connections */

static bool spend(struct budget *budget, uint64_t second, uint64_t each_second, uint64_t at_once)
{
    if (budget->left < at_once)
        budget->left = MIN(at_once, budget->left + (second - budget->second) * each_second);
    budget->second = second;
    if (!budget->left)
        return false;
    budget->left--;
    return true;
}

/* For a callback to return. */
static int fail(struct http2 *connection, const char *fault)
{
    connection->fault = connection->fault ? connection->fault : fault;
    return NGHTTP2_ERR_CALLBACK_FAILURE;
}

static void end(struct http2 *connection)
{
    connection->has_ended = connection->is_leaving = true;
    for (struct http2_stream *stream = connection->streams; stream; stream = stream->next) {
        if (!stream->is_closed)
            stream->error = stream->id ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_REFUSED_STREAM;
        stream->is_closed = true;
    }
}

struct http2_stream *http2_find(const struct http2 *connection, int32_t id)
{
    struct http2_stream *stream = connection->streams;
    while (stream && (stream->id != id || !id))
        stream = stream->next;
    return stream;
}

struct http2_stream *http2_open(struct http2 *connection)
{
    struct http2_stream *stream = calloc(1, sizeof *stream), **place = &connection->streams;
    if (!stream)
        out_of_memory();
    stream->connection = connection;
    struct incoming *in = &stream->in;
    struct text *texts[] = {&in->method, &in->path,   &in->authority, &in->status,
                            &in->cookie, &in->fields, &in->heads,     &stream->out.body};
    array_each (text, texts)
        **text = text_new(&stream->arena);
    head_restart(&stream->out.head, !connection->is_to_server, stream);
    client_streams += !connection->is_to_server;
    while (*place)
        place = &(*place)->next;
    return *place = stream;
}

struct http2_stream *http2_accept(struct http2 *connection)
{
    struct http2_stream *stream = connection->streams;
    while (stream && (stream->is_accepted || !stream->in.has_head))
        stream = stream->next;
    if (stream)
        stream->is_accepted = true;
    return stream;
}

/*
 * curl 7.88 drops a whole response if the reset that stops its upload comes in the same read. So that reset
 * waits for the answer to a PING, which carries the stream's id.
 */
static void reset(const struct http2_stream *stream, uint32_t error)
{
    nghttp2_session *session = stream->connection->session;
    uint8_t payload[8] = {0};
    memcpy(payload, &stream->id, sizeof stream->id);
    if (error == NGHTTP2_NO_ERROR)
        nghttp2_submit_ping(session, NGHTTP2_FLAG_NONE, payload);
    else
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream->id, error);
}

/* The peer chooses the payload, so only a stream that is still open, and that we have finished with, is
 * reset. */
static void reset_after_ping(const struct http2 *connection, const uint8_t *payload)
{
    int32_t id;
    memcpy(&id, payload, sizeof id);
    if (id > 0 && !http2_find(connection, id) &&
        nghttp2_session_get_stream_remote_close(connection->session, id) == 0)
        nghttp2_submit_rst_stream(connection->session, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR);
}

void http2_close(struct http2_stream *stream, uint32_t error)
{
    if (!stream)
        return;
    struct http2 *connection = stream->connection;
    struct http2_stream **place = &connection->streams;
    while (*place != stream)
        place = &(*place)->next;
    *place = stream->next;
    if (stream->id && !stream->is_closed)
        reset(stream, error);
    client_streams -= !connection->is_to_server;
    large_windows -= stream->has_large_window;
    backlog_clear(&stream->in.body);
    arena_wipe(&stream->out.head.arena);
    arena_wipe(&stream->arena);
    free(stream);
}

static int on_frame_start(nghttp2_session *session, const nghttp2_frame_hd *header, void *context)
{
    (void)header;
    struct http2 *connection = context;
    if (nghttp2_session_get_outbound_queue_size(session) > MAX_UNSENT_FRAMES)
        return fail(connection, "asks for answers that it does not read");
    return spend(&connection->frames, connection->second, FRAMES_EACH_SECOND, FRAMES_AT_ONCE)
               ? 0
               : fail(connection, "sends too many frames that carry nothing");
}

static int on_fields_start(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *connection = context;
    if (connection->is_to_server || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    if (client_streams == MAX_STREAMS_IN_ALL) {
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM);
        connection->has_refused = true;
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    http2_open(connection)->id = frame->hd.stream_id;
    return 0;
}

/* nghttp2 ends both texts with a NUL, and has refused any that holds one. */
static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                    size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                    void *context)
{
    (void)session, (void)name_length, (void)value_length, (void)flags;
    struct http2_stream *stream = http2_find(context, frame->hd.stream_id);
    if (!stream || frame->hd.type != NGHTTP2_HEADERS)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    return http2_stream_take_field(stream, (const char *)name, (const char *)value)
               ? 0
               : fail(context, "sends a head that is too long, or malformed");
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes, size_t length,
                   void *context)
{
    (void)flags;
    struct http2 *connection = context;
    struct http2_stream *stream = http2_find(connection, id);
    nghttp2_session_consume_connection(session, length);
    if (!stream)
        return 0;
    connection->frames.left += FRAMES_FOR_A_USEFUL_ONE;
    backlog_add(&stream->in.body, bytes, length);
    stream->in.body_length += length;
    if (stream->in.body_length > LARGE_WINDOW_AFTER_BYTES && !stream->has_large_window &&
        large_windows < MAX_LARGE_WINDOWS) {
        stream->has_large_window = true;
        large_windows++;
        nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, id, LARGE_WINDOW_BYTES);
    }
    return 0;
}

static bool is_part_of_message(const nghttp2_frame *frame)
{
    return frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;
}

static int on_frame_heard(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)session;
    struct http2 *connection = context;
    if (frame->hd.type == NGHTTP2_GOAWAY && connection->is_to_server)
        connection->is_leaving = true;
    if (frame->hd.type == NGHTTP2_PING && frame->hd.flags & NGHTTP2_FLAG_ACK && !connection->is_to_server)
        reset_after_ping(connection, frame->ping.opaque_data);
    struct http2_stream *stream = http2_find(connection, frame->hd.stream_id);
    if (!stream || !is_part_of_message(frame))
        return 0;
    stream->in.has_ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (frame->hd.type == NGHTTP2_HEADERS)
        http2_stream_end_fields(stream, stream->in.has_ended);
    return 0;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)session;
    struct http2 *connection = context;
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR)
        connection->fault = "breaks the rules of HTTP/2";
    struct http2_stream *stream = http2_find(connection, frame->hd.stream_id);
    if (!stream || !is_part_of_message(frame))
        return 0;
    connection->frames.left += FRAMES_FOR_A_USEFUL_ONE;
    stream->out.is_sent = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t error, void *context)
{
    (void)session;
    struct http2 *connection = context;
    struct http2_stream *stream = http2_find(connection, id);
    if (!stream)
        return 0;
    stream->is_closed = true;
    stream->error = error;
    if (connection->is_to_server || stream->out.is_sent)
        return 0;
    if (!stream->is_accepted)
        http2_close(stream, error);
    /* Counted here and not by RST_STREAM, because a client can also make us reset a stream, by a bad frame.
     */
    return spend(&connection->cancellations, connection->second, CANCELLATIONS_EACH_SECOND,
                 CANCELLATIONS_AT_ONCE)
               ? 0
               : fail(connection, "cancels too many streams");
}

/* nghttp2's buffers hold real values, so they are wiped like ours. */

static void *allocate(size_t size, void *unused)
{
    (void)unused;
    return malloc(size);
}

static void *allocate_zeroed(size_t count, size_t size, void *unused)
{
    (void)unused;
    return calloc(count, size);
}

static void wipe(void *memory, void *unused)
{
    (void)unused;
    if (memory)
        explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}

static void *reallocate(void *old, size_t size, void *unused)
{
    void *memory = malloc(size);
    if (memory && old) {
        memcpy(memory, old, MIN(size, malloc_usable_size(old)));
        wipe(old, unused);
    }
    return memory;
}

static nghttp2_session *make_session(struct http2 *connection)
{
    static nghttp2_mem memory = {NULL, allocate, wipe, allocate_zeroed, reallocate};
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    nghttp2_session *session;
    if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0)
        out_of_memory();
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_frame_start);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_fields_start);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_heard);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);

    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, (size_t)4 * MAX_HEAD_BYTES);
    /* With a table, a request would get shorter when one of the workload's headers matched a real value. */
    nghttp2_option_set_max_deflate_dynamic_table_size(options, 0);
#if NGHTTP2_VERSION_NUM >= 0x013200
    /* Blanks around a value are trimmed, as in HTTP/1. Earlier versions never refuse them. */
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);
#endif
    if ((connection->is_to_server ? nghttp2_session_client_new3 : nghttp2_session_server_new3)(
            &session, callbacks, connection, options, &memory) != 0)
        out_of_memory();
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
    return session;
}

void http2_start(struct http2 *connection, bool is_to_server)
{
    const nghttp2_settings_entry settings[] = {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS},
                                               {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, MAX_HEAD_BYTES},
                                               {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}};
    *connection = (struct http2){.is_to_server = is_to_server,
                                 .frames.left = FRAMES_AT_ONCE,
                                 .cancellations.left = CANCELLATIONS_AT_ONCE};
    nghttp2_session *session = connection->session = make_session(connection);
    /* Only a client says whether it takes pushes. */
    if (nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings,
                                array_length(settings) - !is_to_server) != 0 ||
        nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW_BYTES) != 0)
        out_of_memory();
}

void http2_free(struct http2 *connection)
{
    end(connection);
    for (struct http2_stream *stream = connection->streams, *next; stream; stream = next) {
        next = stream->next;
        http2_close(stream, NGHTTP2_CANCEL);
    }
    nghttp2_session_del(connection->session);
}

void http2_hear(struct http2 *connection, const char *bytes, size_t length, uint64_t second)
{
    if (connection->has_ended)
        return;
    connection->second = second;
    ssize_t result =
        length ? nghttp2_session_mem_recv(connection->session, (const uint8_t *)bytes, length) : 0;
    if (result < 0)
        fail(connection, "breaks the rules of HTTP/2");
    if (!length || connection->fault)
        end(connection);
}

bool http2_speak(struct http2 *connection, struct text *out)
{
    size_t before = out->length;
    while (!connection->has_ended && out->length < ENOUGH_TO_SEND) {
        const uint8_t *bytes;
        ssize_t length = nghttp2_session_mem_send(connection->session, &bytes);
        if (length > 0) {
            text_add_bytes(out, bytes, (size_t)length);
            continue;
        }
        if (length == 0 && !connection->fault &&
            (nghttp2_session_want_read(connection->session) ||
             nghttp2_session_want_write(connection->session)))
            break;
        end(connection);
        return true;
    }
    return out->length > before;
}

void http2_leave(struct http2 *connection)
{
    if (!connection->is_leaving)
        nghttp2_submit_goaway(connection->session, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(connection->session), NGHTTP2_NO_ERROR,
                              NULL, 0);
    connection->is_leaving = true;
}
