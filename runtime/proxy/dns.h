/* A workload's DNS queries are read and answered here. None is ever passed on. Pure. */
#pragma once

#include "runtime/network/resolv_conf.h"
#include "runtime/network/rules.h"

#define DNS_MESSAGE_BYTES 512
#define DNS_QUESTION_BYTES (255 + 4)

struct dns_query {
    uint16_t id, type;
    bool wants_recursion;
    struct host_name name;                /* empty if it is no host name */
    uint8_t question[DNS_QUESTION_BYTES]; /* as it came: some clients check the letter case */
    size_t question_length;
};

/* False for anything but a standard query with one question, which deserves no answer. */
must_check bool dns_read_query(const void *bytes, size_t length, struct dns_query *query);
/* With no address, "no such name". Only a question for an IPv4 address gets it. Returns the length. */
size_t dns_write_answer(const struct dns_query *query, const struct address *address,
                        uint8_t answer[DNS_MESSAGE_BYTES]);

struct dns_verdict {
    bool is_allowed;
    /* It ends in a search domain, so it may be one of libc's guesses, which must hear "no such name". */
    bool may_be_guess;
    const char *denied_name, *rule; /* for net.denied; NULL if it is not worth a line */
};

struct dns_verdict dns_judge(struct arena *arena, const struct network_rules *rules,
                             const struct resolv_conf *conf, const struct dns_query *query);
