#include "runtime/proxy/dns.h"

#include <ctype.h>
#include <sys/param.h>

#include "specs/base/cursor.h"

#define FLAG_ANSWER 0x8000
#define OPCODE_BITS 0x7800
#define FLAG_TRUNCATED 0x0200
#define FLAG_WANTS_RECURSION 0x0100
#define FLAG_HAS_RECURSION 0x0080
#define POINTER_TO_QUESTION 0xc00c
#define TYPE_SVCB 64
#define TYPE_HTTPS 65
#define ECH_VERSION "\xfe\x0d" /* with which each such key begins */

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
    /* EDNS: a record with no name, which has the client's limit in place of a class. */
    bool has_limit = cursor_number(&cursor, 3) == ns_t_opt;
    uint32_t room = cursor_number(&cursor, 2);
    query->room = (uint16_t)(has_limit ? MAX(room, NS_PACKETSZ) : NS_PACKETSZ);
    return true;
}

static void put_words(struct text *message, const uint16_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        text_add_bytes(message, &(uint16_t){htons(words[i])}, sizeof *words);
}

static bool is_passed_on(const struct dns_query *query, const struct text *message)
{
    if (!message->bytes || message->length < NS_HFIXEDSZ + query->question_length ||
        message->length > query->room)
        return false;
    for (size_t i = 0; i < query->question_length - NS_QFIXEDSZ; i++)
        if (tolower(query->question[i]) != tolower((uint8_t)message->bytes[NS_HFIXEDSZ + i]))
            return false;
    return true;
}

/* A client that has a key for an encrypted hello would hide the server name, and we would have to refuse it.
 */
static bool offers_encrypted_hello(const struct dns_query *query, const struct text *message)
{
    return (query->type == TYPE_SVCB || query->type == TYPE_HTTPS) && message->length > NS_HFIXEDSZ &&
           memmem(message->bytes + NS_HFIXEDSZ, message->length - NS_HFIXEDSZ, ECH_VERSION,
                  strlen(ECH_VERSION));
}

struct text dns_write_answer(struct arena *arena, const struct dns_query *query,
                             const struct dns_result *result)
{
    const struct text *theirs =
        offers_encrypted_hello(query, &result->message) ? &(struct text){0} : &result->message;
    struct text message = text_new(arena);
    size_t start = NS_HFIXEDSZ + query->question_length;
    if (is_passed_on(query, theirs)) {
        put_words(&message, &query->id, 1);
        text_add_bytes(&message, theirs->bytes + NS_INT16SZ, NS_HFIXEDSZ - NS_INT16SZ);
        text_add_bytes(&message, query->question, query->question_length);
        text_add_bytes(&message, theirs->bytes + start, theirs->length - start);
        return message;
    }

    uint16_t size = query->type == ns_t_a ? IPV4_BYTES : sizeof(struct address);
    const uint16_t record[] = {POINTER_TO_QUESTION, query->type, ns_c_in, 0, (uint16_t)result->seconds, size};
    size_t count = MIN(result->addresses.count, (query->room - start) / (sizeof record + size));
    bool is_cut = count < result->addresses.count || (!count && theirs->length > query->room);
    uint16_t flags = (uint16_t)(FLAG_ANSWER | FLAG_HAS_RECURSION | (is_cut ? FLAG_TRUNCATED : 0) |
                                (query->wants_recursion ? FLAG_WANTS_RECURSION : 0) | result->code);
    const uint16_t header[] = {query->id, flags, 1, (uint16_t)count, 0, 0};
    put_words(&message, header, array_length(header));
    text_add_bytes(&message, query->question, query->question_length);
    for (size_t i = 0; i < count; i++) {
        put_words(&message, record, array_length(record));
        text_add_bytes(&message, result->addresses.items[i].bytes + sizeof(struct address) - size, size);
    }
    return message;
}

const char *dns_judged_name(struct arena *arena, const struct network_rules *rules,
                            const struct resolv_conf *conf, struct destination destination)
{
    const char *name = destination.name;
    /* By its short name, a connection to a credential's host would avoid the broker. */
    if (network_is_service(rules, destination) ||
        (destination.port && network_brokerage(rules, destination) != NOT_BROKERED))
        return name;
    list_each (domain, conf->search) {
        if (!host_name_is_below(name, *domain))
            continue;
        destination.name = arena_copy(arena, name, strlen(name) - strlen(*domain) - 1);
        if (network_is_service(rules, destination))
            return destination.name;
    }
    return name;
}

/* Whether `guess` is a wrong completion of `stem`, and one that libc tries after it is an allowed service. */
static bool precedes_service(struct arena *arena, const struct network_rules *rules,
                             const struct resolv_conf *conf, const char *stem, const char *guess)
{
    struct strings later = {0};
    bool is_later = false;
    list_each (domain, conf->search) {
        const char *full = arena_format(arena, "%s.%s", stem, *domain);
        if (is_later)
            strings_add(arena, &later, full);
        is_later = is_later || text_is(full, guess);
    }
    if (is_later)
        strings_add(arena, &later, stem);
    list_each (name, later) {
        struct destination next = {.name = *name};
        next.name = dns_judged_name(arena, rules, conf, next);
        if (network_is_service(rules, next))
            return true;
    }
    return false;
}

struct dns_verdict dns_judge(struct arena *arena, const struct network_rules *rules,
                             const struct resolv_conf *conf, const struct dns_query *query)
{
    struct destination asked = {.name = query->name.text};
    if (!*asked.name)
        return (struct dns_verdict){.name = "(not a host name)", .rule = RULE_PROTOCOL};

    /* What the program asked for, before libc added a search domain. */
    struct destination stem = {.name = arena_copy(arena, asked.name, resolv_conf_stem(conf, asked.name))};
    bool may_be_guess = !text_is(stem.name, asked.name);
    asked.name = dns_judged_name(arena, rules, conf, asked);
    struct decision decision = network_decide(rules, asked);
    if (decision.is_allowed)
        return (struct dns_verdict){true, may_be_guess, asked.name, .rule = decision.rule};

    /* Browsers send the last two beside each query for an address. */
    bool precedes_connection =
        dns_is_for_addresses(query->type) || query->type == TYPE_HTTPS || query->type == TYPE_SVCB;
    if (precedes_connection && network_may_ask(rules, stem))
        return (struct dns_verdict){.is_deferred = !may_be_guess};

    decision = network_decide(rules, stem);
    if (!decision.is_allowed && precedes_service(arena, rules, conf, stem.name, query->name.text))
        return (struct dns_verdict){0};
    if (!decision.is_allowed) /* Programs ask for the name of an address in passing. */
        return (struct dns_verdict){.name = query->type == ns_t_ptr ? NULL : stem.name,
                                    .rule = decision.rule};
    /* Libc will come to the plain name too, and for its addresses we then go through the search list
     * ourselves. */
    return dns_is_for_addresses(query->type)
               ? (struct dns_verdict){0}
               : (struct dns_verdict){true, true, stem.name, .rule = decision.rule};
}
