/* From a rule to nftables expressions. Each test loads a value into one register, and compares it. */
#include "libcontainer/net/nftables.h"

#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tuple_common.h>
#include <linux/netfilter/nf_tables.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#define LOOPBACK_INDEX 1
#define FLOW_TAG 0x61720000
#define OWN_ZONE 0x6172
#define DESTINATION_PORT_AT 2 /* in TCP and UDP alike */

struct attribute {
    uint16_t type;
    uint32_t value;
};

#define ADD(rule, name, ...)                                                                                 \
    add(rule, name, (struct attribute[]){__VA_ARGS__}, array_length(((struct attribute[]){__VA_ARGS__})))

static struct nftnl_expr *add(struct nftnl_rule *rule, const char *name, const struct attribute *attributes,
                              size_t count)
{
    struct nftnl_expr *expression = nftables_checked(nftables.nftnl_expr_alloc(name));
    for (size_t i = 0; i < count; i++)
        nftables.nftnl_expr_set_u32(expression, attributes[i].type, attributes[i].value);
    nftables.nftnl_rule_add_expr(rule, expression);
    return expression;
}

static void compare(struct nftnl_rule *rule, uint32_t operator, const void * value, uint32_t length)
{
    struct nftnl_expr *test = ADD(rule, "cmp", {NFTNL_EXPR_CMP_SREG, NFT_REG_1}, {NFTNL_EXPR_CMP_OP, operator});
    nftables.nftnl_expr_set(test, NFTNL_EXPR_CMP_DATA, value, length);
}

static void mask(struct nftnl_rule *rule, const void *bits, uint32_t length)
{
    struct nftnl_expr *step = ADD(rule, "bitwise", {NFTNL_EXPR_BITWISE_SREG, NFT_REG_1},
                                  {NFTNL_EXPR_BITWISE_DREG, NFT_REG_1}, {NFTNL_EXPR_BITWISE_LEN, length});
    nftables.nftnl_expr_set(step, NFTNL_EXPR_BITWISE_MASK, bits, length);
    nftables.nftnl_expr_set(step, NFTNL_EXPR_BITWISE_XOR, &(struct address){0}, length);
}

static void load_payload(struct nftnl_rule *rule, uint32_t header, uint32_t offset, uint32_t length)
{
    ADD(rule, "payload", {NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1}, {NFTNL_EXPR_PAYLOAD_BASE, header},
        {NFTNL_EXPR_PAYLOAD_OFFSET, offset}, {NFTNL_EXPR_PAYLOAD_LEN, length});
}

static void load_flow(struct nftnl_rule *rule, uint32_t key)
{
    ADD(rule, "ct", {NFTNL_EXPR_CT_DREG, NFT_REG_1}, {NFTNL_EXPR_CT_KEY, key});
}

static void match_meta(struct nftnl_rule *rule, uint32_t key, const void *value, uint32_t length)
{
    ADD(rule, "meta", {NFTNL_EXPR_META_DREG, NFT_REG_1}, {NFTNL_EXPR_META_KEY, key});
    compare(rule, NFT_CMP_EQ, value, length);
}

static void match_conditions(struct nftnl_rule *rule, unsigned conditions)
{
    if (conditions & IF_REPLY) {
        load_flow(rule, NFT_CT_DIRECTION);
        compare(rule, NFT_CMP_EQ, &(uint8_t){IP_CT_DIR_REPLY}, sizeof(uint8_t));
    }
    if (conditions & IF_TRANSLATED) {
        load_flow(rule, NFT_CT_STATUS);
        mask(rule, &(uint32_t){IPS_DST_NAT}, sizeof(uint32_t));
        compare(rule, NFT_CMP_NEQ, &(uint32_t){0}, sizeof(uint32_t));
    }
    if (conditions & IF_TAGGED) {
        load_flow(rule, NFT_CT_MARK);
        compare(rule, NFT_CMP_EQ, &(uint32_t){FLOW_TAG}, sizeof(uint32_t));
    }
    if (conditions & IF_LOOPBACK)
        match_meta(rule, NFT_META_OIF, &(uint32_t){LOOPBACK_INDEX}, sizeof(uint32_t));
    if (conditions & IF_FROM_ROOT)
        match_meta(rule, NFT_META_SKUID, &(uint32_t){0}, sizeof(uint32_t));
}

static void match_range(struct nftnl_rule *rule, const struct address_range *range, bool is_source)
{
    bool is_ipv4 = address_is_ipv4(&range->first);
    uint32_t skipped = is_ipv4 ? IPV4_AT : 0, length = (uint32_t)sizeof(struct address) - skipped;
    struct address bits = address_range_mask(range);
    match_meta(rule, NFT_META_NFPROTO, &(uint8_t){is_ipv4 ? NFPROTO_IPV4 : NFPROTO_IPV6}, sizeof(uint8_t));
    /* In both headers the destination follows the source. */
    uint32_t source = is_ipv4 ? offsetof(struct iphdr, saddr) : offsetof(struct ip6_hdr, ip6_src);
    load_payload(rule, NFT_PAYLOAD_NETWORK_HEADER, is_source ? source : source + length, length);
    if (range->bits < 128)
        mask(rule, bits.bytes + skipped, length);
    compare(rule, NFT_CMP_EQ, range->first.bytes + skipped, length);
}

static void match_ports_or_types(struct nftnl_rule *rule, const struct firewall_rule *wanted)
{
    uint32_t length = wanted->protocol == IPPROTO_ICMPV6 ? 1 : 2;
    const uint8_t first[] = {(uint8_t)(wanted->first >> 8), (uint8_t)wanted->first};
    const uint8_t last[] = {(uint8_t)(wanted->last >> 8), (uint8_t)wanted->last};
    load_payload(rule, NFT_PAYLOAD_TRANSPORT_HEADER, length == 1 ? 0 : DESTINATION_PORT_AT, length);
    compare(rule, wanted->last > wanted->first ? NFT_CMP_GTE : NFT_CMP_EQ, first + 2 - length, length);
    if (wanted->last > wanted->first)
        compare(rule, NFT_CMP_LTE, last + 2 - length, length);
}

static void act(struct nftnl_rule *rule, enum firewall_action action, uint16_t argument)
{
    switch (action) {
    case DO_ACCEPT:
    case DO_DROP:
        ADD(rule, "immediate", {NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT},
            {NFTNL_EXPR_IMM_VERDICT, action == DO_ACCEPT ? NF_ACCEPT : NF_DROP});
        break;
    case DO_RESET:
        ADD(rule, "reject", {NFTNL_EXPR_REJECT_TYPE, NFT_REJECT_TCP_RST});
        break;
    case DO_REDIRECT:
        nftables.nftnl_expr_set_u16(ADD(rule, "immediate", {NFTNL_EXPR_IMM_DREG, NFT_REG_1}),
                                    NFTNL_EXPR_IMM_DATA, htons(argument));
        ADD(rule, "redir", {NFTNL_EXPR_REDIR_REG_PROTO_MIN, NFT_REG_1});
        break;
    case DO_KEEP_DESTINATION:
        /* A flow is translated once, so translate it to the port that it has. */
        load_payload(rule, NFT_PAYLOAD_TRANSPORT_HEADER, DESTINATION_PORT_AT, sizeof(uint16_t));
        ADD(rule, "nat", {NFTNL_EXPR_NAT_TYPE, NFT_NAT_DNAT}, {NFTNL_EXPR_NAT_FAMILY, NFPROTO_INET},
            {NFTNL_EXPR_NAT_REG_PROTO_MIN, NFT_REG_1});
        break;
    case DO_LOG:
        nftables.nftnl_expr_set_u16(add(rule, "log", NULL, 0), NFTNL_EXPR_LOG_GROUP, argument);
        break;
    case DO_SET_APART:
        nftables.nftnl_expr_set_u16(ADD(rule, "immediate", {NFTNL_EXPR_IMM_DREG, NFT_REG_1}),
                                    NFTNL_EXPR_IMM_DATA, OWN_ZONE);
        /* For this direction only: replies carry no mark. */
        nftables.nftnl_expr_set(
            ADD(rule, "ct", {NFTNL_EXPR_CT_SREG, NFT_REG_1}, {NFTNL_EXPR_CT_KEY, NFT_CT_ZONE}),
            NFTNL_EXPR_CT_DIR, &(uint8_t){IP_CT_DIR_ORIGINAL}, sizeof(uint8_t));
        break;
    case DO_TAG:
        ADD(rule, "immediate", {NFTNL_EXPR_IMM_DREG, NFT_REG_1}, {NFTNL_EXPR_IMM_DATA, FLOW_TAG});
        ADD(rule, "ct", {NFTNL_EXPR_CT_SREG, NFT_REG_1}, {NFTNL_EXPR_CT_KEY, NFT_CT_MARK});
        break;
    }
}

void firewall_rule_compile(const struct firewall_rule *rule, struct nftnl_rule *compiled)
{
    match_conditions(compiled, rule->conditions);
    if (rule->mark)
        match_meta(compiled, NFT_META_MARK, &rule->mark, sizeof rule->mark);
    if (rule->to)
        match_range(compiled, rule->to, false);
    if (rule->from)
        match_range(compiled, rule->from, true);
    if (rule->protocol)
        match_meta(compiled, NFT_META_L4PROTO, &rule->protocol, sizeof rule->protocol);
    if (rule->first)
        match_ports_or_types(compiled, rule);
    act(compiled, rule->action, rule->argument);
}
