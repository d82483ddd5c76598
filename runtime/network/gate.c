#include "runtime/network/gate.h"

#include <inttypes.h>
#include <netinet/icmp6.h>

#include "runtime/network/address_class.h"

#define GATE_VERSION 1
#define MLD2_REPORT 143

const struct address_range gate_stand_ins = {{{[10] = 0xff, 0xff, 127, 128, 0, 0}}, 96 + 16};
const struct address_range gate_engine_resolver = {{{[10] = 0xff, 0xff, 127, 0, 0, 11}}, 128};

struct draft {
    struct arena *arena;
    const struct network_rules *rules;
    struct gate_options options;
    struct firewall_table table;
};

#define RULE(...) ((struct firewall_rule){__VA_ARGS__})
#define DNS .protocol = IPPROTO_UDP, .first = DNS_PORT

static void add(struct draft *draft, struct firewall_rule rule)
{
    *list_add(draft->arena, &draft->table.rules) = rule;
}

/* At once: a dropped TCP packet would be sent again until a time-out. */
static void refuse(struct draft *draft, const struct address_range *range)
{
    if (draft->options.logs)
        add(draft, RULE(FIREWALL_FILTER, DO_LOG, GATE_LOG_GROUP, .to = range));
    add(draft, RULE(FIREWALL_FILTER, DO_RESET, .to = range, .protocol = IPPROTO_TCP));
    add(draft, RULE(FIREWALL_FILTER, DO_DROP, .to = range));
}

static void refuse_class(struct draft *draft, enum address_class class)
{
    struct address_ranges ranges = address_class_ranges(draft->arena, class);
    list_each (range, ranges)
        refuse(draft, range);
}

static void add_for_address_entries(struct draft *draft, struct firewall_rule rule)
{
    list_each (entry, draft->rules->allow) {
        for (size_t i = 0; entry->kind == ENTRY_ADDRESSES && i < entry->port_ranges; i++) {
            rule.to = &entry->range;
            rule.first = entry->ports[i].first;
            rule.last = entry->ports[i].last;
            add(draft, rule);
        }
    }
}

static void accept_loopback(struct draft *draft, enum firewall_stage stage)
{
    static const struct address_range ranges[] = {{{{[10] = 0xff, 0xff, 127}}, 96 + 8}, {{{[15] = 1}}, 128}};
    if (!draft->options.routes_all_to_loopback) {
        add(draft, RULE(stage, DO_ACCEPT, .conditions = IF_LOOPBACK));
        return;
    }
    array_each (range, ranges)
        add(draft, RULE(stage, DO_ACCEPT, .conditions = IF_LOOPBACK, .to = range));
}

/* IPv6 finds its neighbours by packets that pass the gate, where IPv4's ARP does not. */
static void accept_neighbour_discovery(struct draft *draft)
{
    add(draft, RULE(FIREWALL_FILTER, DO_ACCEPT, .protocol = IPPROTO_ICMPV6, .first = ND_ROUTER_SOLICIT,
                    .last = ND_NEIGHBOR_ADVERT));
    add(draft, RULE(FIREWALL_FILTER, DO_ACCEPT, .protocol = IPPROTO_ICMPV6, .first = MLD2_REPORT));
}

/*
 * Any IPv6 socket may send from an address that is not ours. Such a packet to ourselves begins a flow whose
 * "replies" go to that address. So flows that begin inside are tagged, and replies to them stay on loopback.
 */
static void keep_own_replies_inside(struct draft *draft)
{
    add(draft, RULE(FIREWALL_REDIRECT, .action = DO_TAG));
    add(draft, RULE(FIREWALL_LEAVE, DO_ACCEPT, .conditions = IF_LOOPBACK));
    add(draft, RULE(FIREWALL_LEAVE, DO_DROP, .conditions = IF_REPLY | IF_TAGGED));
}

static void add_for_dns(struct draft *draft, struct firewall_rule rule)
{
    rule.first = DNS_PORT;
    rule.protocol = IPPROTO_UDP;
    add(draft, rule);
    rule.protocol = IPPROTO_TCP;
    add(draft, rule);
}

static void add_open_rules(struct draft *draft)
{
    /* Some clouds and engines have their resolver at an address that is otherwise closed. */
    list_each (address, draft->options.resolvers) {
        struct address_range *resolver = arena_new(draft->arena, struct address_range);
        *resolver = (struct address_range){*address, 128};
        if (address_classify(address, &(struct addresses){0}) >= ADDRESS_LINK_LOCAL)
            add_for_dns(draft, RULE(FIREWALL_FILTER, DO_ACCEPT, .to = resolver));
    }
    refuse_class(draft, ADDRESS_METADATA);
    add(draft, RULE(FIREWALL_FILTER, DO_ACCEPT, .conditions = IF_REPLY));
    add(draft, RULE(FIREWALL_FILTER, DO_ACCEPT, .conditions = IF_LOOPBACK));
    accept_neighbour_discovery(draft);
    add_for_address_entries(draft, RULE(FIREWALL_FILTER, DO_ACCEPT, .protocol = IPPROTO_TCP));
    add_for_address_entries(draft, RULE(FIREWALL_FILTER, DO_ACCEPT, .protocol = IPPROTO_UDP));
    refuse_class(draft, ADDRESS_LINK_LOCAL);
}

/* A name may lead to any address, so the proxy gets every connection to one of its ports. */
static void add_for_names(struct draft *draft, const struct allow_entries *entries, struct firewall_rule rule)
{
    list_each (entry, *entries) {
        for (size_t i = 0; entry->kind != ENTRY_ADDRESSES && i < entry->port_ranges; i++) {
            rule.first = entry->ports[i].first;
            rule.last = entry->ports[i].last;
            bool is_new = true;
            list_each (earlier, draft->table.rules)
                is_new =
                    is_new && !(earlier->stage == rule.stage && earlier->action == rule.action &&
                                !earlier->to && earlier->first <= rule.first && earlier->last >= rule.last);
            if (is_new)
                add(draft, rule);
        }
    }
}

/*
 * A sidecar's own rules redirect TCP to it. We let them go first, so that what the sidecar then dials is what
 * reaches the proxy. And we keep them from the sockets that we dial, which would otherwise go round for ever.
 */
static void divert_to_proxy(struct draft *draft)
{
    const struct network_rules *rules = draft->rules;
    const struct firewall_rule to_proxy = {FIREWALL_REDIRECT_LATE, DO_REDIRECT, PROXY_PORT,
                                           .protocol = IPPROTO_TCP};
    /* Docker's resolver is reached by a translation of Docker's. */
    add(draft, RULE(FIREWALL_REDIRECT, DO_ACCEPT, .mark = GATE_MARK, .to = &gate_engine_resolver));
    add(draft, RULE(FIREWALL_REDIRECT, DO_KEEP_DESTINATION, .mark = GATE_MARK));
    add_for_dns(draft, RULE(FIREWALL_REDIRECT, DO_REDIRECT, .argument = PROXY_PORT));
    add(draft,
        RULE(FIREWALL_REDIRECT, DO_REDIRECT, PROXY_PORT, .to = &gate_stand_ins, .protocol = IPPROTO_TCP));
    list_each (port, rules->host_ports)
        array_each (to, localhost_addresses)
            add(draft, RULE(FIREWALL_REDIRECT, DO_REDIRECT, PROXY_PORT, .to = to, .protocol = IPPROTO_TCP,
                            .first = (uint16_t)*port));

    add(draft, RULE(FIREWALL_REDIRECT_LATE, DO_ACCEPT, .mark = GATE_MARK));
    accept_loopback(draft, FIREWALL_REDIRECT_LATE);
    if (rules->mode == NETWORK_PUBLIC || rules->ask) {
        add(draft, to_proxy);
        return;
    }
    add_for_names(draft, &rules->allow, to_proxy);
    add_for_names(draft, &rules->services, to_proxy);
    add_for_names(draft, &rules->brokered, to_proxy);
    add_for_address_entries(draft, to_proxy);
}

/* Ahead of the closed gate's rules, which meet whatever these leave. */
static void add_proxy_rules(struct draft *draft)
{
    /*
     * Otherwise a socket of ours would inherit the redirection of a flow that just used the same port. That
     * fails one lookup and lets nothing out, so a kernel without conntrack zones, such as WSL2's, may go
     * without.
     */
    add(draft, RULE(FIREWALL_UNTRACKED, DO_SET_APART, .mark = GATE_MARK, .is_optional = true));
    for (enum firewall_stage stage = FIREWALL_REDIRECT;
         draft->options.lets_root_resolve && stage <= FIREWALL_FILTER; stage++)
        add_for_dns(draft, RULE(stage, DO_ACCEPT, .conditions = IF_FROM_ROOT));
    /* Any socket can send from a loopback address, and so forge the answers of Docker's resolver. */
    if (draft->options.lets_root_resolve) {
        struct firewall_rule answer = {FIREWALL_FILTER, DO_ACCEPT, .conditions = IF_FROM_ROOT | IF_REPLY,
                                       .from = &gate_engine_resolver, .protocol = IPPROTO_UDP};
        add(draft, answer);
        add(draft, RULE(FIREWALL_FILTER, DO_DROP, .from = answer.from, .protocol = IPPROTO_UDP));
    }
    divert_to_proxy(draft);

    /* Even for the sockets that we dial, as a second defence. But the resolver may be at such an address. */
    add_for_dns(draft, RULE(FIREWALL_FILTER, DO_ACCEPT, .mark = GATE_MARK));
    refuse_class(draft, ADDRESS_METADATA);
    add(draft, RULE(FIREWALL_FILTER, DO_ACCEPT, .mark = GATE_MARK));
    array_each (to, localhost_addresses)
        add(draft,
            RULE(FIREWALL_FILTER, DO_ACCEPT, .conditions = IF_TRANSLATED, .to = to, .protocol = IPPROTO_TCP));
}

static void add_closed_rules(struct draft *draft)
{
    add(draft, RULE(FIREWALL_FILTER, DO_ACCEPT, .conditions = IF_REPLY));
    /* Every port of it, because it also listens on a random one. */
    add(draft, RULE(FIREWALL_FILTER, DO_RESET, .to = &gate_engine_resolver, .protocol = IPPROTO_TCP));
    add(draft, RULE(FIREWALL_FILTER, DO_DROP, .to = &gate_engine_resolver));
    accept_loopback(draft, FIREWALL_FILTER);
    add(draft, RULE(FIREWALL_FILTER, DO_ACCEPT, .conditions = IF_TRANSLATED, .protocol = IPPROTO_UDP,
                    .first = PROXY_PORT));
    accept_neighbour_discovery(draft);
    refuse(draft, NULL);
    /* A socket that is bound to an interface would take a redirected packet out through it. */
    add(draft, RULE(FIREWALL_LEAVE, DO_ACCEPT, .conditions = IF_REPLY));
    add(draft, RULE(FIREWALL_LEAVE, DO_DROP, .conditions = IF_TRANSLATED));
}

const char *gate_comment(struct arena *arena, const struct network_rules *rules, struct gate_options options)
{
    static const char *const modes[] = {"closed", "allowlist", "public", "open"};
    /* Root's exemption counts in a closed gate too, which a reload may open for all who share it. */
    const char *exemption = options.lets_root_resolve ? " with the engine's resolver" : "";
    /* A sum, so that the order of entries does not matter. Only the operator chooses what goes into it. */
    uint64_t sum = rules->upstream_proxy ? text_hash(rules->upstream_proxy->text) : 0;
    sum += rules->record ? text_hash(rules->record) : 0;
    sum += rules->credentials ? text_hash(rules->credentials) : 0;
    sum += rules->requests ? text_hash(rules->requests) : 0;
    sum += rules->ask + rules->max_sent * text_hash("maxSent") + rules->send_rate * text_hash("sendRate");
    list_each (entry, rules->allow)
        sum += text_hash(entry->text);
    list_each (entry, rules->services)
        sum += ~text_hash(entry->text);
    return arena_format(arena, "v%d %s%s %016" PRIx64, GATE_VERSION, modes[rules->mode], exemption, sum);
}

struct firewall_table gate_table(struct arena *arena, const struct network_rules *rules,
                                 struct gate_options options)
{
    struct draft draft = {arena, rules, options, {.name = GATE_TABLE}};
    draft.table.comment = gate_comment(arena, rules, options);
    keep_own_replies_inside(&draft);
    if (rules->mode == NETWORK_OPEN) {
        add_open_rules(&draft);
    } else if (network_is_proxied(rules)) {
        add_proxy_rules(&draft);
        add_closed_rules(&draft);
    } else {
        add(&draft, RULE(FIREWALL_REDIRECT, DO_REDIRECT, PROXY_PORT, DNS));
        add_closed_rules(&draft);
    }
    return draft.table;
}
