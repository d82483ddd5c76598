#include "runtime/proxy/recording/matching.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/param.h>

#include "runtime/proxy/broker/target.h"
#include "specs/policy.h"

#define IGNORED "*"
#define MAX_BOUNDARY 70 /* RFC 2046 */

/* A plain "id" or "user_id" is not among them, as it usually says what a request is about. */
#define USUAL_NAMES                                                                                          \
    "*request_id *requestId *call_id *callId tool_use_id *session_id *sessionId "                            \
    "metadata.user_id prompt_cache_key client_metadata timestamp create_time"

#define HEX "[0-9a-fA-F]"
#define MONTH "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
#define WEEKDAY "((Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
#define DURATION "(([0-9]+m ?)?[0-9]+\\.[0-9]+ ?(ms|s|seconds)|[0-9]+ ?ms)\\b"

static const struct usual_pattern {
    const char *entry; /* as for --replay-ignore */
    bool is_name;
} usual_patterns[] = {
    /* UUIDs, the ids of model APIs, and what mktemp and Python's tempfile make. */
    {"/" HEX "{8}-" HEX "{4}-" HEX "{4}-" HEX "{4}-" HEX "{12}/", true},
    {"/(call|chatcmpl|msg|req|resp|toolu)[_-]([a-z]{4,5}_)?[A-Za-z0-9]{16,}/", true},
    {"//tmp/tmp(\\.[A-Za-z0-9]{10}|[a-z0-9_]{8})/", true},
    /* Dates, as in 2030-01-31, "Thu, 31 Jan 2030" and "Thursday, January 31, 2030", and times of day. */
    {"/[0-9]{4}-[0-9]{2}-[0-9]{2}/", false},
    {"/" WEEKDAY "([0-9]{1,2} " MONTH "|" MONTH " {1,2}[0-9]{1,2},?( [0-9:]{8}( [A-Z]{3,4})?)?) [0-9]{4}/",
     false},
    {"/[0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]+)?/", false},
    /* npm rounds to whole seconds. This comes before the next, which would take only some of these. */
    {"/(packages?|up to date) in [0-9]+(ms|s|m)\\b/", false},
    /* Node's test runner. */
    {"/duration_ms:? [0-9.]+/", false},
    /* Only where a tool reports how long it took. Elsewhere a duration may be a setting that was changed. */
    {"/( in|[Tt]ook|Time:|Duration:?|real|user|sys)[ \t]+" DURATION "|\\(" DURATION "\\)/", false},
    /* The checksum in Claude Code's system prompt. */
    {"/cch=[0-9a-f]+;/", false},
    /* What Codex adds to a command's output. The count depends on the length of all that is ignored there. */
    {"/(\"chunk_id\":\"|Chunk ID: )[0-9a-f]+/", false},
    {"/(\"wall_time_seconds\":|Wall time:? |\"original_token_count\":|Original token count: )[0-9.e-]+/",
     false},
    /* Gemini CLI's: the end of a tool call's id, a command's process group, and a second list of its skills.
     */
    {"/_[0-9]{13}_[0-9]+|Process Group PGID: [0-9]+|\\(Available: '[^)]*'\\)/", false},
};

/* Claude Code's telemetry and feature flags. Their bodies describe the process and its device id. */
static const char *const reports[] = {"https://api.anthropic.com/api/event_logging/",
                                      "https://api.anthropic.com/api/eval/"};

int matching_start(struct arena *arena, struct matching *matching, const struct strings *ignored,
                   struct error *err)
{
    list_each (entry, *ignored)
        if (replay_ignore_add(arena, &matching->given, arena_string(arena, *entry), err) < 0)
            return -1;
    matching->usual.names = strings_split(arena, USUAL_NAMES, ' ');
    array_each (pattern, usual_patterns)
        if (replay_ignore_add(arena, &matching->usual, pattern->entry, err) < 0)
            return -1;
    return 0;
}

void matching_free(struct matching *matching)
{
    replay_ignore_free(&matching->given);
    replay_ignore_free(&matching->usual);
}

static bool is_in_token(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '-' || byte == '.';
}

/* With its prefix, which follows the real secret and so is missing where there is none. */
static const char *blank_placeholders(struct arena *arena, const char *text)
{
    if (!strstr(text, PLACEHOLDER_START))
        return text;
    struct text blanked = text_new(arena);
    for (const char *found; (found = strstr(text, PLACEHOLDER_START));) {
        const char *start = found, *digits = found + strlen(PLACEHOLDER_START);
        const char *end = digits + strspn(digits, "0123456789abcdef");
        bool is_placeholder = end - digits >= PLACEHOLDER_DIGITS;
        while (is_placeholder && start > text && is_in_token(start[-1]))
            start--;
        text_add_bytes(&blanked, text, (size_t)((is_placeholder ? start : end) - text));
        text_add(&blanked, is_placeholder ? IGNORED : "");
        text = end;
    }
    text_add(&blanked, text);
    return blanked.bytes;
}

/* Adds each match to `found`, unless that is NULL. */
static const char *blank_matches(struct arena *arena, const regex_t *pattern, const char *text,
                                 struct strings *found)
{
    struct text blanked = {0};
    regoff_t length = (regoff_t)strlen(text), copied = 0;
    /* REG_STARTEND spares regexec from measuring the text again for each match. */
    for (regmatch_t match = {0, length};
         match.rm_so < length && regexec(pattern, text, 1, &match, REG_STARTEND) == 0;
         match = (regmatch_t){MAX(match.rm_eo, match.rm_so + 1), length}) {
        if (match.rm_eo == match.rm_so)
            continue;
        blanked = blanked.bytes ? blanked : text_new(arena);
        text_add_bytes(&blanked, text + copied, (size_t)(match.rm_so - copied));
        text_add(&blanked, IGNORED);
        copied = match.rm_eo;
        if (found)
            strings_add(arena, found,
                        arena_copy(arena, text + match.rm_so, (size_t)(match.rm_eo - match.rm_so)));
    }
    if (!blanked.bytes)
        return text;
    text_add(&blanked, text + copied);
    return blanked.bytes;
}

/* What is known not to matter: placeholders, and what the user has named. */
static const char *blank_known(struct arena *arena, const struct matching *matching, const char *text)
{
    text = blank_placeholders(arena, text);
    list_each (pattern, matching->given.patterns)
        text = blank_matches(arena, *pattern, text, NULL);
    return text;
}

static const char *blank_guessed(struct arena *arena, const struct matching *matching, const char *text,
                                 struct request_form *form)
{
    list_each (pattern, matching->usual.patterns) {
        bool is_name = usual_patterns[list_index(matching->usual.patterns, pattern)].is_name;
        text = blank_matches(arena, *pattern, text, is_name ? &form->names : &form->readings);
    }
    return text;
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Gemini CLI's prompt lists skills in the order in which their files happened to be read. */
static const char *sort_skills(struct arena *arena, const char *text)
{
    static const char opening[] = "\n  <skill>\n", closing[] = "\n  </skill>";
    const char *first = strstr(text, opening), *rest = first;
    struct strings skills = {0};
    for (const char *end; rest && text_after(rest, opening) && (end = strstr(rest, closing));) {
        end += strlen(closing);
        strings_add(arena, &skills, arena_copy(arena, rest, (size_t)(end - rest)));
        rest = end;
    }
    if (skills.count < 2)
        return text;

    qsort(skills.items, skills.count, sizeof *skills.items, by_text);
    struct text sorted = text_new(arena);
    text_add_bytes(&sorted, text, (size_t)(first - text));
    list_each (skill, skills)
        text_add(&sorted, *skill);
    text_add(&sorted, rest);
    return sorted.bytes;
}

/* A name with a dot may also stand for a member of one object alone, as "metadata.user_id" does. */
static bool is_named(const struct strings *names, const char *parent, const char *key)
{
    list_each (name, *names) {
        const char *below = parent ? text_after(*name, parent) : NULL;
        if (fnmatch(*name, key, 0) == 0 || (below && *below == '.' && fnmatch(below + 1, key, 0) == 0))
            return true;
    }
    return false;
}

/* By name, or in an array by value. A query may repeat a name, and then the order of its values counts. */
static int by_key(const void *left, const void *right)
{
    const struct json *a = *(const struct json *const *)left, *b = *(const struct json *const *)right;
    int order = a->key ? strcmp(a->key, b->key) : strcmp(a->text ? a->text : "", b->text ? b->text : "");
    return order ? order : a->offset < b->offset ? -1 : 1;
}

static void sort_and_drop_ignored(const struct matching *matching, struct json *parent)
{
    auto_arena struct arena scratch = {0};
    struct LIST_OF(struct json *) kept = {0};
    for (struct json *child = parent->first; child; child = child->next)
        if (!child->key || !(is_named(&matching->given.names, parent->key, child->key) ||
                             is_named(&matching->usual.names, parent->key, child->key)))
            *list_add(&scratch, &kept) = child;
    if (kept.count)
        qsort(kept.items, kept.count, sizeof(struct json *), by_key);
    parent->first = parent->last = NULL;
    list_each (child, kept)
        json_add(parent, (*child)->key, *child);
}

/* With no `form` to keep them in, it makes no guesses. */
static void normalise(struct arena *arena, const struct matching *matching, struct json *value,
                      struct request_form *form)
{
    if (value->type == JSON_STRING) {
        value->text = blank_known(arena, matching, sort_skills(arena, value->text));
        value->text = form ? blank_guessed(arena, matching, value->text, form) : value->text;
    }
    /* In the JSON Schema of a tool, `enum` is a set. */
    if (value->first && (value->type == JSON_OBJECT || text_is(value->key, "enum")))
        sort_and_drop_ignored(matching, value);
    for (struct json *child = value->first; child; child = child->next)
        normalise(arena, matching, child, form);
}

const char *matching_endpoint(struct arena *arena, const struct matching *matching,
                              const struct har_entry *entry)
{
    const char *path = arena_copy(arena, entry->url, strcspn(entry->url, "?"));
    return arena_format(arena, "%s %s", entry->method, blank_known(arena, matching, path));
}

static struct json *read_query(struct arena *arena, const char *url)
{
    const char *query = strchr(url, '?');
    struct strings parameters = target_parameters(arena, query ? query + 1 : "");
    struct json *object = json_new(arena, JSON_OBJECT);
    list_each (parameter, parameters) {
        const char *end = strchrnul(*parameter, '=');
        struct json *value = json_string(arena, *end ? end + 1 : "");
        value->offset = (uint32_t)list_index(parameters, parameter);
        json_add(object, arena_copy(arena, *parameter, (size_t)(end - *parameter)), value);
    }
    return object;
}

/* A client draws a new multipart boundary for each upload. The body's first line has it, and its last line
 * again. */
static const char *blank_boundary(struct arena *arena, const char *body)
{
    size_t length = strcspn(body, "\r");
    if (!text_after(body, "--") || length > strlen("--") + MAX_BOUNDARY)
        return body;
    const char *delimiter = arena_format(arena, "\r\n%.*s", (int)length, body);
    if (!strstr(body, arena_format(arena, "%s--", delimiter)))
        return body;

    struct text blanked = text_new(arena);
    const char *rest = body + length;
    for (const char *found; (found = strstr(rest, delimiter)); rest = found + strlen(delimiter)) {
        text_add_bytes(&blanked, rest, (size_t)(found - rest));
        text_add(&blanked, "\r\n--" IGNORED);
    }
    text_add(&blanked, rest);
    return blanked.bytes;
}

/* As JSON if it is that, and else as one string, in which a backslash escapes NUL and itself. */
static struct json *read_body(struct arena *arena, const struct text *body)
{
    struct json *root;
    if (body->length && json_parse(arena, body, JSON_STANDARD, &root, UNREAD_ERROR) == 0)
        return root;
    struct text text = text_new(arena);
    for (const char *rest = body->bytes, *end = rest + body->length; rest < end;) {
        size_t length = strcspn(rest, "\\");
        text_add_bytes(&text, rest, length);
        rest += length;
        if (rest < end)
            text_add(&text, *rest++ ? "\\\\" : "\\0");
    }
    return json_string(arena, blank_boundary(arena, text.bytes));
}

static bool is_report(const char *url)
{
    array_each (start, reports)
        if (text_after(url, *start))
            return true;
    return false;
}

struct request_form matching_form(struct arena *arena, const struct matching *matching,
                                  const struct har_entry *entry)
{
    struct json *content = json_new(arena, JSON_OBJECT);
    struct request_form form = {.content = content};
    if (!is_report(entry->url))
        normalise(arena, matching, json_add(content, "body", read_body(arena, &entry->request.body)), &form);
    normalise(arena, matching, json_add(content, "query", read_query(arena, entry->url)), NULL);
    return form;
}
