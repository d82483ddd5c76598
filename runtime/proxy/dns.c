#include "runtime/proxy/dns.h"

#include <arpa/nameser.h>

#include "specs/base/cursor.h"

#define FLAG_ANSWER 0x8000
#define OPCODE_BITS 0x7800
#define FLAG_WANTS_RECURSION 0x0100
#define FLAG_HAS_RECURSION 0x0080
#define POINTER_TO_QUESTION 0xc00c
#define ANSWER_SECONDS 60

/* A question has nothing before it to point to, so a compressed name is malformed. */
static bool read_name(struct cursor *cursor, struct host_name *name)
{
    char dotted[NS_MAXCDNAME];
    size_t length = 0;
    bool has_inner_dot = false;
    for (struct cursor label; (label = cursor_take_counted(cursor, 1)).left;) {
        size_t size = label.left;
        if (size > HOST_LABEL_BYTES || length + size + 1 >= sizeof dotted)
            return false;
        cursor_copy(&label, dotted + length, size);
        has_inner_dot = has_inner_dot || memchr(dotted + length, '.', size);
        length += size;
        dotted[length++] = '.';
    }
    if (has_inner_dot || !host_name_parse(dotted, length, name))
        *name = (struct host_name){0};
    return true;
}

bool dns_read_query(const void *bytes, size_t length, struct dns_query *query)
{
    struct cursor cursor = cursor_over(bytes, length);
    *query = (struct dns_query){.id = (uint16_t)cursor_number(&cursor, 2)};
    uint32_t flags = cursor_number(&cursor, 2), questions = cursor_number(&cursor, 2);
    cursor_take(&cursor, 6); /* the counts of other records, which are not read */

    struct cursor question = cursor;
    if (flags & (FLAG_ANSWER | OPCODE_BITS) || questions != 1 || !read_name(&cursor, &query->name))
        return false;
    query->wants_recursion = flags & FLAG_WANTS_RECURSION;
    query->type = (uint16_t)cursor_number(&cursor, 2);
    if (cursor_number(&cursor, 2) != ns_c_in)
        return false;
    query->question_length = question.left - cursor.left;
    cursor_copy(&question, query->question, query->question_length);
    return true;
}

static uint8_t *put_words(uint8_t *at, const uint16_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        *at++ = (uint8_t)(words[i] >> 8);
        *at++ = (uint8_t)words[i];
    }
    return at;
}

size_t dns_write_answer(const struct dns_query *query, const struct address *address,
                        uint8_t answer[DNS_MESSAGE_BYTES])
{
    bool has_record = address && query->type == ns_t_a;
    uint16_t flags = FLAG_ANSWER | FLAG_HAS_RECURSION | (query->wants_recursion ? FLAG_WANTS_RECURSION : 0) |
                     (address ? ns_r_noerror : ns_r_nxdomain);
    const uint16_t header[] = {query->id, flags, 1, has_record, 0, 0};
    const uint16_t record[] = {POINTER_TO_QUESTION, ns_t_a, ns_c_in, 0, ANSWER_SECONDS, IPV4_BYTES};
    uint8_t *end =
        mempcpy(put_words(answer, header, array_length(header)), query->question, query->question_length);
    if (has_record)
        end = mempcpy(put_words(end, record, array_length(record)), address->bytes + IPV4_AT, IPV4_BYTES);
    return (size_t)(end - answer);
}

struct dns_verdict dns_judge(struct arena *arena, const struct network_rules *rules,
                             const struct resolv_conf *conf, const struct dns_query *query)
{
    const char *name = query->name.text;
    if (!*name)
        return (struct dns_verdict){.denied_name = "(not a host name)", .rule = RULE_PROTOCOL};
    if (query->type == ns_t_ptr)
        return (struct dns_verdict){0}; /* programs ask these in passing */

    /* What the program asked for, before libc added a search domain. Libc will come to that name too. */
    struct destination stem = {.name = arena_copy(arena, name, resolv_conf_stem(conf, name))};
    if (network_decide(rules, (struct destination){.name = name}).is_allowed)
        return (struct dns_verdict){.is_allowed = true, .may_be_guess = !text_is(stem.name, name)};
    struct decision decision = network_decide(rules, stem);
    return (struct dns_verdict){.denied_name = decision.is_allowed ? NULL : stem.name, .rule = decision.rule};
}
