#include "runtime/sandbox/redact.h"

#include <ctype.h>
#include <sys/param.h>

#define MASK "[REDACTED]"
#define KEY_LABEL_BYTES 48
#define JSON_IN_BASE64 "eyJ"
#define WEB_TOKEN_HEADER_BYTES 1024

static const struct {
    const char *prefix;
    size_t shortest; /* with the prefix */
} token_formats[] = {
    {"ghp_", 36},     {"gho_", 36},     {"ghu_", 36},     {"ghs_", 36},  {"ghr_", 36},  {"github_pat_", 40},
    {"glpat-", 26},   {"AKIA", 20},     {"ASIA", 20},     {"AIza", 39},  {"ya29.", 40}, {"sk-", 32},
    {"sk_live_", 24}, {"rk_live_", 24}, {"xoxb-", 24},    {"xoxp-", 24}, {"xapp-", 24}, {"npm_", 36},
    {"pypi-", 60},    {"hf_", 34},      {"eyJhbGci", 40},
};

static bool starts_with(const char *bytes, size_t length, const char *prefix)
{
    return *bytes == *prefix && strlen(prefix) <= length && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

static bool is_token_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '-' || byte == '.';
}

/* Its header and its claims are both JSON objects, with their keys in any order. */
static bool starts_web_token(const char *bytes, size_t length)
{
    if (!starts_with(bytes, length, JSON_IN_BASE64))
        return false;
    for (size_t at = 0; at < MIN(length, WEB_TOKEN_HEADER_BYTES) && is_token_byte(bytes[at]); at++)
        if (bytes[at] == '.')
            return starts_with(bytes + at, length - at, "." JSON_IN_BASE64);
    return false;
}

static bool starts_token(const char *bytes, size_t length)
{
    array_each (format, token_formats) {
        if (!starts_with(bytes, length, format->prefix))
            continue;
        size_t run = 0;
        while (run < MIN(length, format->shortest) && is_token_byte(bytes[run]))
            run++;
        return run == format->shortest;
    }
    return starts_web_token(bytes, length);
}

/* The length of a private key's PEM boundary that starts here with `opening`, or 0. */
static size_t key_boundary(const char *bytes, size_t length, const char *opening)
{
    if (!starts_with(bytes, length, opening))
        return 0;
    const char *label = bytes + strlen(opening);
    const char *end = memmem(label, MIN(length - strlen(opening), KEY_LABEL_BYTES), "-----", 5);
    return end && memmem(label, (size_t)(end - label), "PRIVATE KEY", 11) ? (size_t)(end + 5 - bytes) : 0;
}

static size_t longest_secret(const struct redactor *redactor, const char *bytes, size_t length)
{
    size_t longest = 0;
    list_each (secret, redactor->secrets)
        if (starts_with(bytes, length, *secret))
            longest = MAX(longest, strlen(*secret));
    return longest;
}

/* Decides on the bytes at the front, and returns how many. */
static size_t take(struct redactor *redactor, const char *bytes, size_t length, struct text *masked)
{
    size_t taken;
    if (redactor->is_in_key) {
        taken = key_boundary(bytes, length, "-----END ");
        redactor->is_in_key = !taken;
        return taken ? taken : 1;
    }
    taken = key_boundary(bytes, length, "-----BEGIN ");
    redactor->is_in_key = taken;
    if (!taken)
        taken = longest_secret(redactor, bytes, length);
    if (!taken && redactor->is_in_token && is_token_byte(*bytes))
        return 1;
    redactor->is_in_token = !taken && !redactor->is_in_word && starts_token(bytes, length);
    /* The n of \n and the m that ends a colour are not the start of a word. */
    redactor->is_in_word = !taken && !redactor->is_in_escape && isalnum((unsigned char)*bytes);
    redactor->is_in_escape =
        *bytes == '\\' || *bytes == '\033' ||
        (redactor->is_in_escape && (*bytes == '[' || *bytes == ';' || isdigit((unsigned char)*bytes)));
    if (taken || redactor->is_in_token)
        text_add(masked, MASK);
    else
        text_add_bytes(masked, bytes, 1);
    return taken ? taken : 1;
}

static void release(struct redactor *redactor, bool has_ended, struct text *masked)
{
    size_t length = redactor->held_length, at = 0;
    const char *newline = memrchr(redactor->held, '\n', length);
    size_t decidable = has_ended ? length : length > REDACT_WINDOW ? length - REDACT_WINDOW : 0;
    if (newline)
        decidable = MAX(decidable, (size_t)(newline + 1 - redactor->held));
    while (at < decidable)
        at += take(redactor, redactor->held + at, length - at, masked);
    redactor->held_length -= at;
    memmove(redactor->held, redactor->held + at, redactor->held_length);
}

void redactor_feed(struct redactor *redactor, const char *bytes, size_t length, struct text *masked)
{
    if (length == 0)
        release(redactor, true, masked);
    for (size_t part; length; bytes += part, length -= part) {
        part = MIN(length, sizeof redactor->held - redactor->held_length);
        memcpy(redactor->held + redactor->held_length, bytes, part);
        redactor->held_length += part;
        release(redactor, false, masked);
    }
}

void redactor_add_secret(struct arena *arena, struct redactor *redactor, const char *secret)
{
    while (*(secret += strspn(secret, "\r\n"))) {
        size_t length = MIN(strcspn(secret, "\r\n"), REDACT_WINDOW);
        strings_add(arena, &redactor->secrets, arena_copy(arena, secret, length));
        secret += length;
    }
}
