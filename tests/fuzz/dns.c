#include "runtime/proxy/dns.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    auto_arena struct arena arena = {0};
    struct dns_query query, shorter;
    resolv_conf_parse(&arena, arena_copy(&arena, bytes, length));
    if (!dns_read_query(bytes, length, &query))
        return 0;
    for (size_t cut = 0; cut < 12 + query.question_length; cut++)
        require(!dns_read_query(bytes, cut, &shorter));

    struct resolv_conf conf = resolv_conf_parse(&arena, "search example.com");
    require(!dns_judge(&arena, &(struct network_rules){0}, &conf, &query).is_allowed);
    require(!query.name.text[strspn(query.name.text, "abcdefghijklmnopqrstuvwxyz0123456789-_.")]);
    /* The same bytes serve as the resolver's answer. */
    struct address addresses[DNS_MAX_ADDRESSES] = {0};
    struct dns_result result = {.addresses = {addresses, length % DNS_MAX_ADDRESSES, 0},
                                .message = fuzz_text(&arena, bytes, length)};
    require(dns_write_answer(&arena, &query, &result).length <= query.room);
    return 0;
}
