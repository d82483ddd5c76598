#include "runtime/network/rules.h"

#include "runtime/network/address_class.h"
#include "runtime/network/ports.h"

static int add_credentials(struct arena *arena, const struct profile *profile, struct network_rules *rules,
                           struct error *err)
{
    if (!profile->credentials.count)
        return 0;
    list_each (credential, profile->credentials)
        list_each (text, credential->hosts)
            if (allow_entry_parse_tls_host(*text, list_add(arena, &rules->brokered), err) < 0)
                return error_context(err, "credential %s", credential->env);
    struct json *all = shape_encode(arena, ARRAY_OF(&profile_credential_shape), &profile->credentials);
    rules->credentials = json_format(arena, all, JSON_ONE_LINE).bytes;
    rules->mode = rules->mode == NETWORK_CLOSED ? NETWORK_ALLOWLIST : rules->mode;
    return 0;
}

static int add_requests(struct arena *arena, const struct request_rules *requests,
                        struct network_rules *rules, struct error *err)
{
    if (!requests->count)
        return 0;
    list_each (rule, *requests)
        list_each (text, rule->hosts)
            if (allow_entry_parse_web_host(*text, list_add(arena, &rules->limited), err) < 0)
                return error_context(err, "network.requests");
    list_append(arena, &rules->brokered, rules->limited);
    rules->request_rules = *requests;
    rules->requests = shape_format(arena, ARRAY_OF(&request_rule_shape), requests, JSON_ONE_LINE).bytes;
    rules->mode = rules->mode == NETWORK_CLOSED ? NETWORK_ALLOWLIST : rules->mode;
    return 0;
}

int network_rules_read(struct arena *arena, const struct profile *profile, struct network_rules *rules,
                       struct error *err)
{
    const struct profile_network *network = &profile->network;
    *rules = (struct network_rules){0};
    list_each (text, network->allow)
        if (allow_entry_parse(*text, list_add(arena, &rules->allow), err) < 0)
            return error_context(err, "network.allow");
    list_each (text, network->services)
        if (allow_entry_parse_service(*text, list_add(arena, &rules->services), err) < 0)
            return error_context(err, "network.services");
    if (network->upstream_proxy) {
        rules->upstream_proxy = arena_new(arena, struct allow_entry);
        if (allow_entry_parse_proxy(network->upstream_proxy, rules->upstream_proxy, err) < 0)
            return error_context(err, "network.upstreamProxy");
    }
    rules->mode = network->mode == NETWORK_MODE_OPEN                            ? NETWORK_OPEN
                  : network->mode == NETWORK_MODE_PUBLIC                        ? NETWORK_PUBLIC
                  : rules->allow.count || rules->services.count || network->ask ? NETWORK_ALLOWLIST
                                                                                : NETWORK_CLOSED;
    rules->record = network->record;
    rules->ask = rules->mode == NETWORK_ALLOWLIST ? network->ask : 0;
    rules->max_sent = network->max_sent;
    rules->send_rate = network->send_rate;
    return add_credentials(arena, profile, rules, err) < 0
               ? -1
               : add_requests(arena, &network->requests, rules, err);
}

int network_rules_of_plan(struct arena *arena, const struct saved_plan *plan, struct network_rules *rules,
                          struct error *err)
{
    if (network_rules_read(arena, &plan->profile, rules, err) < 0)
        return -1;
    rules->host_ports = plan->ports.of_host;
    rules->is_replay = plan->recording.replay != NULL;
    if (rules->mode == NETWORK_CLOSED && (saved_plan_has_ports(plan) || rules->is_replay))
        rules->mode = NETWORK_ALLOWLIST;
    rules->ask = rules->is_replay ? 0 : rules->ask;
    return 0;
}

bool network_is_proxied(const struct network_rules *rules)
{
    return rules->mode == NETWORK_ALLOWLIST || rules->mode == NETWORK_PUBLIC;
}

static bool covers(const struct allow_entry *entry, struct destination destination)
{
    if (destination.port && !allow_entry_has_port(entry, destination.port))
        return false;
    switch (entry->kind) {
    case ENTRY_NAME:
        return text_is(destination.name, entry->name.text);
    case ENTRY_WILDCARD:
        return destination.name && host_name_is_below(destination.name, entry->name.text);
    default:
        return destination.address && address_range_holds(&entry->range, destination.address);
    }
}

bool credential_covers(const struct profile_credential *credential, struct destination destination)
{
    struct allow_entry entry;
    struct error ignored;
    list_each (text, credential->hosts)
        if (allow_entry_parse_tls_host(*text, &entry, &ignored) == 0 && covers(&entry, destination))
            return true;
    return false;
}

static const char *find_entry(const struct allow_entries *entries, struct destination destination)
{
    list_each (entry, *entries)
        if (covers(entry, destination))
            return entry->text;
    return NULL;
}

bool request_rule_covers(const struct request_rule *rule, struct destination destination)
{
    struct allow_entry entry;
    list_each (text, rule->hosts)
        if (allow_entry_parse_web_host(*text, &entry, UNREAD_ERROR) == 0 && covers(&entry, destination))
            return true;
    return false;
}

/* On every web port, or a wider entry of network.allow would lead to the same service around the rules. */
static bool limits_requests(const struct network_rules *rules, struct destination destination)
{
    destination.port = port_is_for_web(destination.port) ? 0 : destination.port;
    return find_entry(&rules->limited, destination);
}

const struct request_rules *network_request_rules(struct arena *arena, const struct network_rules *rules,
                                                  struct destination destination)
{
    if (!limits_requests(rules, destination))
        return NULL;
    struct request_rules *found = arena_new(arena, struct request_rules);
    list_each (rule, rules->request_rules)
        if (request_rule_covers(rule, destination))
            *list_add(arena, found) = *rule;
    return found;
}

bool network_is_service(const struct network_rules *rules, struct destination destination)
{
    return find_entry(&rules->services, destination);
}

bool network_is_host_port(const struct network_rules *rules, struct destination destination)
{
    return !destination.name && destination.address && address_is_localhost(destination.address) &&
           ports_contain(&rules->host_ports, destination.port);
}

static struct decision decide(const struct network_rules *rules, struct destination destination,
                              bool is_approved)
{
    if (network_is_host_port(rules, destination))
        return (struct decision){true, RULE_HOST_PORT};
    enum address_class class =
        destination.address ? address_classify(destination.address, &rules->host_addresses) : ADDRESS_PUBLIC;
    if (class == ADDRESS_METADATA)
        return (struct decision){false, RULE_METADATA};

    struct destination named = {destination.name, NULL, destination.port};
    const char *by_service = find_entry(&rules->services, named);
    const char *by_name = by_service ? by_service : find_entry(&rules->allow, named);
    by_name = by_name ? by_name : find_entry(&rules->brokered, named);
    by_name = by_name || !is_approved ? by_name : RULE_APPROVED;
    const char *by_address =
        find_entry(&rules->allow, (struct destination){NULL, destination.address, destination.port});
    const char *by_mode = rules->mode == NETWORK_OPEN     ? "open"
                          : rules->mode == NETWORK_PUBLIC ? "public"
                                                          : NULL;
    const char *by_entry = destination.name ? by_name : by_address;
    if (!by_entry && !by_mode)
        return (struct decision){false, RULE_NETWORK};

    /* Whoever owns a name chooses its address, so only a service's name leads inside by itself. */
    bool is_inside = rules->mode == NETWORK_OPEN ? class == ADDRESS_LINK_LOCAL : class != ADDRESS_PUBLIC;
    if (is_inside && !by_address && !(by_service && address_is_private(destination.address)))
        return (struct decision){false, RULE_INTERNAL};
    return (struct decision){true, by_entry ? by_entry : by_mode};
}

struct decision network_decide(const struct network_rules *rules, struct destination destination)
{
    return decide(rules, destination, false);
}

struct decision network_decide_approved(const struct network_rules *rules, struct destination destination)
{
    return decide(rules, destination, rules->ask != 0);
}

/* A name with no dot is a neighbour's or the container's own, and so could only lead to an internal address.
 */
bool network_may_ask(const struct network_rules *rules, struct destination destination)
{
    destination.address = NULL;
    return rules->ask && destination.name && strchr(destination.name, '.') &&
           !network_decide(rules, destination).is_allowed;
}

bool network_is_upstream_proxy(const struct network_rules *rules, const struct address *address,
                               uint16_t port)
{
    const struct allow_entry *proxy = rules->upstream_proxy;
    /* Only the proxy looks names up, so we cannot tell which addresses one has. */
    return proxy && allow_entry_has_port(proxy, port) &&
           (proxy->kind == ENTRY_NAME || address_range_holds(&proxy->range, address)) &&
           address_classify(address, &rules->host_addresses) != ADDRESS_METADATA;
}

enum brokerage network_brokerage(const struct network_rules *rules, struct destination destination)
{
    destination.address = NULL;
    if (limits_requests(rules, destination))
        return BROKERED_AND_LISTED;
    if (!find_entry(&rules->brokered, destination))
        return NOT_BROKERED;
    return rules->mode == NETWORK_PUBLIC || find_entry(&rules->allow, destination) ||
                   network_is_service(rules, destination)
               ? BROKERED_AND_LISTED
               : BROKERED;
}

struct json *destination_fields(struct arena *arena, struct destination destination, const char *rule)
{
    struct json *fields = json_new(arena, JSON_OBJECT);
    const char *address =
        destination.address ? arena_string(arena, address_format(destination.address).text) : NULL;
    json_add(fields, "host", json_string(arena, destination.name ? destination.name : address));
    if (destination.port)
        json_add(fields, "port", json_unsigned(arena, destination.port));
    if (destination.name && address)
        json_add(fields, "address", json_string(arena, address));
    json_add(fields, "rule", json_string(arena, rule));
    return fields;
}
