#include "runtime/proxy/recording/har.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <strings.h>

#include "runtime/network/recording_file.h"
#include "runtime/proxy/broker/head.h"
#include "runtime/proxy/broker/target.h"

#define MAX_VALUES 4000000
#define HIGHEST_STATUS 999
#define BASE64 "base64"

/* JSON holds only UTF-8, which a header or a URL need not be. */
static void add_string(struct arena *arena, struct json *object, const char *key, const char *value)
{
    struct text text = {.bytes = (char *)value, .length = strlen(value)};
    json_add(object, key, json_string(arena, text_as_utf8(arena, &text)));
}

static void add_pair(struct arena *arena, struct json *list, const char *name, const char *value)
{
    struct json *pair = json_add(list, NULL, json_new(arena, JSON_OBJECT));
    add_string(arena, pair, "name", name);
    add_string(arena, pair, "value", value);
}

static const char *find_header(const struct har_message *message, const char *name)
{
    list_each (header, message->headers)
        if (strcasecmp(header->key, name) == 0)
            return header->value;
    return "";
}

/* Adds what requests and responses have in common. */
static void describe_message(struct arena *arena, struct json *object, const struct har_message *message)
{
    add_string(arena, object, "httpVersion", "HTTP/1.1");
    json_add(object, "cookies", json_new(arena, JSON_ARRAY));
    struct json *headers = json_add(object, "headers", json_new(arena, JSON_ARRAY));
    list_each (header, message->headers)
        add_pair(arena, headers, header->key, header->value);
    json_add(object, "headersSize", json_signed(arena, -1));
    json_add(object, "bodySize", json_unsigned(arena, message->body.length));
}

static struct json *describe_body(struct arena *arena, const struct har_message *message,
                                  const char *encoding_key)
{
    const struct text *body = &message->body;
    struct json *object = json_new(arena, JSON_OBJECT);
    add_string(arena, object, "mimeType", find_header(message, "content-type"));
    if (strlen(body->bytes) == body->length && text_is_utf8(body->bytes)) {
        json_add(object, "text", json_string(arena, body->bytes));
        return object;
    }
    char *encoded = arena_alloc(arena, body->length / 3 + 2, 4);
    EVP_EncodeBlock((unsigned char *)encoded, (const unsigned char *)body->bytes, (int)body->length);
    json_add(object, "text", json_string(arena, encoded));
    add_string(arena, object, encoding_key, BASE64);
    return object;
}

static struct json *describe_request(struct arena *arena, const struct har_entry *entry)
{
    struct json *request = json_new(arena, JSON_OBJECT);
    add_string(arena, request, "method", entry->method);
    add_string(arena, request, "url", entry->url);
    describe_message(arena, request, &entry->request);

    const char *query = strchr(entry->url, '?');
    struct strings parameters = target_parameters(arena, query ? query + 1 : "");
    struct json *list = json_add(request, "queryString", json_new(arena, JSON_ARRAY));
    list_each (parameter, parameters) {
        const char *end = strchrnul(*parameter, '=');
        add_pair(arena, list, arena_copy(arena, *parameter, (size_t)(end - *parameter)), *end ? end + 1 : "");
    }
    /* HAR has no `encoding` for a request's body. The names of additions must start with an underscore. */
    if (entry->request.body.length)
        json_add(request, "postData", describe_body(arena, &entry->request, "_encoding"));
    return request;
}

static struct json *describe_response(struct arena *arena, const struct har_entry *entry)
{
    struct json *response = json_new(arena, JSON_OBJECT);
    json_add(response, "status", json_unsigned(arena, entry->status));
    add_string(arena, response, "statusText", entry->reason);
    describe_message(arena, response, &entry->response);
    add_string(arena, response, "redirectURL", find_header(&entry->response, "location"));

    struct json *content = json_add(response, "content", describe_body(arena, &entry->response, "encoding"));
    json_add(content, "size", json_unsigned(arena, entry->response.body.length));
    /* Other programs store a body decompressed. We store it as it came. */
    if (*find_header(&entry->response, "content-encoding"))
        json_add(content, "_isCompressed", json_boolean(arena, true));
    if (entry->is_cut)
        json_add(content, "_isCut", json_boolean(arena, true));
    return response;
}

struct text har_format_entry(struct arena *arena, const struct har_entry *entry)
{
    struct tm utc;
    char seconds[32];
    strftime(seconds, sizeof seconds, "%Y-%m-%dT%H:%M:%S", gmtime_r(&entry->started.tv_sec, &utc));

    struct json *object = json_new(arena, JSON_OBJECT);
    add_string(arena, object, "startedDateTime",
               arena_format(arena, "%s.%03ldZ", seconds, entry->started.tv_nsec / 1000000));
    json_add(object, "time", json_unsigned(arena, entry->wait + entry->receive));
    json_add(object, "request", describe_request(arena, entry));
    json_add(object, "response", describe_response(arena, entry));
    json_add(object, "cache", json_new(arena, JSON_OBJECT));
    struct json *timings = json_add(object, "timings", json_new(arena, JSON_OBJECT));
    json_add(timings, "send", json_unsigned(arena, 0));
    json_add(timings, "wait", json_unsigned(arena, entry->wait));
    json_add(timings, "receive", json_unsigned(arena, entry->receive));
    return json_format(arena, object, JSON_ONE_LINE);
}

/* The members that a replay needs, as the file has them. */
struct stored_body {
    const char *text, *encoding;
    int64_t size;
    bool is_compressed, is_cut;
};

struct stored_entry {
    struct stored_request {
        const char *method, *url;
        struct stored_body body;
    } request;
    struct stored_response {
        int32_t status;
        const char *reason;
        struct string_map headers;
        struct stored_body body;
    } response;
};

struct stored_file {
    struct stored_log {
        const char *version;
        struct LIST_OF(struct stored_entry) entries;
    } log;
};

static int check_line(const char *text, struct error *err)
{
    for (; *text; text++)
        if ((uint8_t)*text < ' ' && *text != '\t')
            return error_set(err, "it holds a line break or another control character");
    return 0;
}

/* Browsers put the values of a repeated header, such as Set-Cookie, on lines of one string. */
static int check_lines(const char *text, struct error *err)
{
    auto_arena struct arena arena = {0};
    split_each (line, &arena, text, '\n')
        if (check_line(line, err) < 0)
            return -1;
    return 0;
}

static int check_name(const char *text, struct error *err)
{
    return !*text || strpbrk(text + 1, ": \t") || strchr(" \t", *text)
               ? error_set(err, "expected a header's name, with no colon or space")
               : check_line(text, err);
}

/* Or a file that an editor saved in another encoding would give other bytes than were recorded. */
static int check_utf8(const char *text, struct error *err)
{
    return text_is_utf8(text) ? 0 : error_set(err, "it is not UTF-8; save the file as UTF-8");
}

/* clang-format off */
#define T struct string_entry
static const struct shape header_shape = OBJECT_SHAPE(T,
    FIELD(T, key, "name", CHECKED_STRING(check_name), FIELD_REQUIRED),
    FIELD(T, value, "value", CHECKED_STRING(check_lines), FIELD_REQUIRED));
#undef T

#define T struct stored_body
static const struct shape post_data_shape = OBJECT_SHAPE(T,
    FIELD(T, text, "text", CHECKED_STRING(check_utf8), 0),
    FIELD(T, encoding, "_encoding", ONE_OF(BASE64), 0));
static const struct shape content_shape = OBJECT_SHAPE(T,
    FIELD(T, text, "text", CHECKED_STRING(check_utf8), 0),
    FIELD(T, encoding, "encoding", ONE_OF(BASE64), 0),
    FIELD(T, size, "size", INTEGER(int64_t, -INT64_MAX, INT64_MAX), 0),
    FIELD(T, is_compressed, "_isCompressed", &bool_shape, 0),
    FIELD(T, is_cut, "_isCut", &bool_shape, 0));
#undef T

#define T struct stored_request
static const struct shape request_shape = OBJECT_SHAPE(T,
    FIELD(T, method, "method", &string_shape, FIELD_REQUIRED),
    FIELD(T, url, "url", &string_shape, FIELD_REQUIRED),
    FIELD(T, body, "postData", &post_data_shape, 0));
#undef T

#define T struct stored_response
static const struct shape response_shape = OBJECT_SHAPE(T,
    FIELD(T, status, "status", INTEGER(int32_t, -1, HIGHEST_STATUS), FIELD_REQUIRED),
    FIELD(T, reason, "statusText", CHECKED_STRING(check_line), 0),
    FIELD(T, headers, "headers", ARRAY_OF(&header_shape), 0),
    FIELD(T, body, "content", &content_shape, 0));
#undef T

#define T struct stored_entry
static const struct shape entry_shape = OBJECT_SHAPE(T,
    FIELD(T, request, "request", &request_shape, FIELD_REQUIRED),
    FIELD(T, response, "response", &response_shape, FIELD_REQUIRED));
#undef T

#define T struct stored_log
static const struct shape log_shape = OBJECT_SHAPE(T,
    FIELD(T, version, "version", ONE_OF("1.1 1.2"), 0),
    FIELD(T, entries, "entries", ARRAY_OF(&entry_shape), FIELD_REQUIRED));
#undef T

static const struct shape file_shape = OBJECT_SHAPE(struct stored_file,
    FIELD(struct stored_file, log, "log", &log_shape, FIELD_REQUIRED));
/* clang-format on */

static bool read_body(struct arena *arena, const struct stored_body *stored, struct text *body)
{
    const char *text = stored->text ? stored->text : "";
    int length = (int)strlen(text), last = 0;
    *body = text_new(arena);
    if (!stored->encoding) {
        text_add(body, text);
        return true;
    }

    unsigned char *bytes = malloc((size_t)length + 1);
    EVP_ENCODE_CTX *decoder = EVP_ENCODE_CTX_new();
    if (!bytes || !decoder)
        out_of_memory();
    EVP_DecodeInit(decoder);
    bool is_good = EVP_DecodeUpdate(decoder, bytes, &length, (const unsigned char *)text, length) >= 0 &&
                   EVP_DecodeFinal(decoder, bytes + length, &last) > 0;
    if (is_good)
        text_add_bytes(body, bytes, (size_t)length + (size_t)last);
    EVP_ENCODE_CTX_free(decoder);
    free(bytes);
    return is_good;
}

static void add_header(struct arena *arena, const struct string_entry *stored, struct har_message *message)
{
    for (char *lines = arena_string(arena, stored->value); lines;)
        *list_add(arena, &message->headers) =
            (struct string_entry){arena_string(arena, stored->key), strsep(&lines, "\n")};
}

/* A browser lists requests that failed, and leaves out bodies that it has not kept. */
static bool can_be_replayed(const struct stored_entry *stored)
{
    const struct stored_response *response = &stored->response;
    const char *url = stored->request.url;
    bool lacks_body = response->body.size > 0 && !response->body.text;
    return (text_after(url, "https://") || text_after(url, "http://")) && response->status >= ANSWER_OK &&
           !lacks_body;
}

static bool read_entry(struct arena *arena, const struct stored_entry *stored, struct har_entry *entry)
{
    const struct stored_response *response = &stored->response;
    *entry = (struct har_entry){arena_string(arena, stored->request.method),
                                arena_copy(arena, stored->request.url, strcspn(stored->request.url, "#")),
                                .status = (unsigned)response->status,
                                .reason = arena_string(arena, response->reason ? response->reason : ""),
                                .is_cut = response->body.is_cut};
    /* Browsers also list HTTP/2's pseudo-headers. */
    list_each (header, response->headers)
        if (*header->key != ':' &&
            (response->body.is_compressed || !name_matches(header->key, "content-encoding")))
            add_header(arena, header, &entry->response);
    return read_body(arena, &stored->request.body, &entry->request.body) &&
           read_body(arena, &response->body, &entry->response.body);
}

int har_parse(struct arena *arena, const struct text *source, struct har_entries *entries, struct error *err)
{
    auto_arena struct arena scratch = {0};
    struct stored_file file = {0};
    struct json *root;
    if (json_parse_large(&scratch, source, MAX_RECORDING_BYTES, MAX_VALUES, &root, err) < 0 ||
        shape_decode(&scratch, &file_shape, root, NULL, &file, err) < 0)
        return -1;

    list_each (stored, file.log.entries) {
        if (!can_be_replayed(stored))
            continue;
        struct har_entry *entry = list_add(arena, entries);
        if (!read_entry(arena, stored, entry))
            return error_set(err, "log.entries[%zu]: a body is not valid base64",
                             list_index(file.log.entries, stored));
        entry->number = list_index(file.log.entries, stored) + 1;
    }
    return 0;
}

const char *har_target(const struct har_entry *entry)
{
    const char *host = strstr(entry->url, "://") + strlen("://");
    return host + strcspn(host, "/?#*");
}

const char *har_authority(struct arena *arena, const struct har_entry *entry)
{
    const char *host = strstr(entry->url, "://") + strlen("://");
    const char *written = arena_copy(arena, host, (size_t)(har_target(entry) - host));
    return text_after(entry->url, "http://") && !strchr(written, ':') ? arena_format(arena, "%s:80", written)
                                                                      : written;
}
