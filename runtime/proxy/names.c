/* The workload never learns a real address, so the address that it connects to tells which name it means. */
#include <stdio.h>
#include <sys/param.h>

#include "runtime/network/gate.h"
#include "runtime/proxy/dns.h"
#include "runtime/proxy/proxy.h"

/* The oldest name gives way. Its address is not used again for another sixteen rounds. */
#define MAX_NAMES 4096
#define MAX_WAITING 64

struct asker {
    int socket;
    union socket_address address;
    socklen_t length;
    struct dns_query query;
    const struct known_name *awaited;
};

static struct known_name names[MAX_NAMES];
static uint64_t names_given;
static struct asker waiting[MAX_WAITING];

struct known_name *names_remember(const char *name)
{
    for (size_t i = 0; i < MIN(names_given, MAX_NAMES); i++)
        if (text_is(names[i].name.text, name))
            return &names[i];
    for (size_t tries = 0; tries < MAX_NAMES; tries++) {
        uint16_t number = (uint16_t)names_given++;
        struct known_name *known = &names[number % MAX_NAMES];
        if (known->is_resolving)
            continue;
        *known = (struct known_name){.stand_in = gate_stand_ins.first};
        snprintf(known->name.text, sizeof known->name.text, "%s", name);
        number++; /* some programs take a last byte of 0 for a network, so the first is not that */
        known->stand_in.bytes[14] = (uint8_t)(number >> 8);
        known->stand_in.bytes[15] = (uint8_t)number;
        return known;
    }
    return NULL;
}

struct known_name *names_by_stand_in(const struct address *stand_in)
{
    uint16_t number = (uint16_t)((stand_in->bytes[14] << 8 | stand_in->bytes[15]) - 1);
    struct known_name *known = &names[number % MAX_NAMES];
    return address_equals(&known->stand_in, stand_in) ? known : NULL;
}

static void answer(const struct asker *asker, const struct known_name *known)
{
    uint8_t message[DNS_MESSAGE_BYTES];
    size_t length = dns_write_answer(&asker->query, known ? &known->stand_in : NULL, message);
    sendto(asker->socket, message, length, 0, &asker->address.any, asker->length);
}

void names_resume(const struct known_name *known)
{
    array_each (asker, waiting) {
        if (asker->awaited == known) {
            answer(asker, known->address_count ? known : NULL);
            asker->awaited = NULL;
        }
    }
}

/* With too many waiting it gets no answer, and asks again. */
static void answer_if_it_exists(struct proxy *proxy, const struct asker *asker, struct known_name *known)
{
    array_each (place, waiting) {
        if (place->awaited)
            continue;
        *place = *asker;
        place->awaited = known;
        if (resolver_ensure(proxy, known))
            names_resume(known);
        return;
    }
}

void names_answer_query(struct proxy *proxy, size_t socket)
{
    uint8_t message[DNS_MESSAGE_BYTES];
    struct asker asker = {.socket = (int)socket, .length = sizeof asker.address};
    ssize_t length = recvfrom(asker.socket, message, sizeof message, 0, &asker.address.any, &asker.length);
    if (length < 0 || !dns_read_query(message, (size_t)length, &asker.query))
        return;

    auto_arena struct arena arena = {0};
    struct dns_verdict verdict =
        dns_judge(&arena, &proxy->settings.rules, resolver_settings(proxy), &asker.query);
    struct known_name *known = verdict.is_allowed ? names_remember(asker.query.name.text) : NULL;
    if (verdict.denied_name)
        report_denial((struct destination){.name = verdict.denied_name}, verdict.rule, NULL);
    if (known && verdict.may_be_guess)
        answer_if_it_exists(proxy, &asker, known);
    else
        answer(&asker, known);
}
