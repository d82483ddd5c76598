/* Entries, address classes and the decision. Metadata addresses are tested here, where no packet is sent. */
#include "runtime/network/address_class.h"
#include "runtime/network/gate.h"
#include "runtime/plan/policy.h"
#include "unit.h"

static struct network_rules rules_of(struct arena *arena, const char *mode, const char *entries)
{
    struct network_rules rules;
    struct error failure, *err = &failure;
    struct profile_network network = {.allow = strings_split(arena, entries, ' ')};
    if (mode)
        assert_ok(
            shape_decode(arena, ENUM_OF(NETWORK_MODES), json_string(arena, mode), NULL, &network.mode, err));
    assert_ok(network_rules_read(arena, &(struct profile){.network = network}, &rules, err));
    return rules;
}

/* "allowed", or the rule that denies. */
static const char *decide(const struct network_rules *rules, const char *name, const char *text,
                          uint16_t port)
{
    struct address address;
    assert_true(!text || address_parse(text, &address));
    struct decision decision =
        network_decide(rules, (struct destination){name, text ? &address : NULL, port});
    return decision.is_allowed ? "allowed" : decision.rule;
}

TEST(host_names_have_one_form)
{
    struct host_name name;
    assert_true(host_name_parse("Web_1.Example.COM.", 18, &name));
    assert_string_equal(name.text, "web_1.example.com");
    assert_false(host_name_parse("a.com\0.b.com", 12, &name));
    const char *label = arena_format(arena, "a%062d", 0);
    assert_true(host_name_parse(label, 63, &name));
    const char *bad[] = {"",
                         ".",
                         "a..com",
                         ".a.com",
                         "a.com..",
                         "a b.com",
                         "caf\xc3\xa9.com",
                         "a\\.com",
                         "a%2e.com",
                         "127.1",
                         "0x7f000001",
                         "2130706433",
                         arena_format(arena, "%sx.com", label),
                         arena_format(arena, "%s.%s.%s.%s", label, label, label, label)};
    array_each (text, bad)
        assert_false(host_name_parse(*text, strlen(*text), &name));
}

TEST(bad_allow_entries_say_why)
{
    static const struct string_entry cases[] = {
        {"*", "anyone can own"},
        {"*:443", "anyone can own"},
        {"*.com", "anyone can own"},
        {"*.co.uk", "anyone can own"},
        {"https://example.com", "is a URL"},
        {"example.com:0", "no valid port"},
        {"example.com:65536", "no valid port"},
        {"example.com:", "no valid port"},
        {"example.com:9-1", "no valid port"},
        {"", "not a host"},
        {"*example.com", "not a host"},
        {"a.*.example.com", "not a host"},
        {"example.com/path", "not a host"},
        {"10.1.2.3/24", "write 10.1.2.0/24 for the whole network, or 10.1.2.3 for"},
        {"10.1.2.3/15:5432", "write 10.0.0.0/15 for"},
        {"[2001:db8::1/32]:443", "write 2001:db8::/32 for the whole network, or 2001:db8::1 for"},
        {"10.1.2.0/255.255.255.0", "from 0 to 32"},
        {"10.0.0.0/33", "from 0 to 32"},
        {"010.0.0.1", "not a host"},
        {"[example.com]", "not a host"},
        {"[::1]x", "not a host"},
        {"fe80::1%eth0", "not a host"},
    };
    array_each (entry, cases)
        assert_fails(allow_entry_parse(entry->key, &(struct allow_entry){0}, err), entry->value);
    const char *proxies[] = {"proxy:3128",   "https://proxy:3128", "http://proxy", "http://a:b@proxy:1",
                             "http://p:1/x", "http://p:1-2",       "http://"};
    array_each (url, proxies)
        assert_fails(allow_entry_parse_proxy(*url, &(struct allow_entry){0}, err), "http://HOST:PORT");
    assert_ok(allow_entry_parse_proxy("http://[2001:db8::1]:3128/", &(struct allow_entry){0}, err));
}

TEST(bad_allow_entries_are_located_at_load)
{
    const char *in_profile = "{'version': 1, 'profiles': {'p': {'network':\n{'allow': ['*.com']}}}}";
    assert_fails(policy_parse(arena, unit_json(arena, in_profile), &(struct policy){0}, err),
                 "line 2, column");
    assert_non_null(strstr(err->message, "profiles.p.network.allow[0]"));
    const char *in_group = "{'version': 1,\n\n'hostGroups': {'unused': ['@other']}}";
    assert_fails(policy_parse(arena, unit_json(arena, in_group), &(struct policy){0}, err), "line 3, column");
}

TEST(addresses_are_classified_however_they_are_wrapped)
{
    static const char *const cases[] = {
        [ADDRESS_PUBLIC] =
            "203.0.113.1 192.0.2.1 172.32.0.1 100.128.0.1 2001:db8::1 64:ff9b::203.0.113.1 ::ffff:203.0.113.1",
        [ADDRESS_INTERNAL] =
            "0.0.0.0 127.0.0.1 10.0.0.1 172.31.255.255 192.168.0.1 100.64.0.1 224.0.0.1 255.255.255.255 :: ::1 fc00::1 ff02::1 "
            "::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1 198.51.100.7 64:ff9b::198.51.100.7",
        [ADDRESS_LINK_LOCAL] = "169.254.1.1 fe80::1 febf::1",
        [ADDRESS_METADATA] =
            "169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 fd00:ec2::254 fd20:ce::254 "
            "::ffff:169.254.169.254 64:ff9b::a9fe:a9fe 2002:a9fe:a9fe::1",
    };
    struct address own = address_from_ipv4((uint8_t[]){198, 51, 100, 7}), address;
    array_each (texts, cases) {
        struct strings list = strings_split(arena, *texts, ' ');
        list_each (text, list)
            if (!address_parse(*text, &address) ||
                address_classify(&address, &(struct addresses){&own, 1, 0}) != texts - cases)
                fail_msg("%s", *text);
    }
}

TEST(names_match_on_label_boundaries_and_ports)
{
    struct network_rules rules = rules_of(
        arena, "allowlist", "Example.com. *.cdn.example.com git.example.com:22 dev.example.com:8000-8099");
    const struct {
        const char *name;
        uint16_t port;
        bool is_allowed;
    } cases[] = {{"example.com", 80, true},
                 {"example.com", 443, true},
                 {"example.com", 22, false},
                 {"a.example.com", 443, false},
                 {"example.com.evil.net", 443, false},
                 {"a.b.cdn.example.com", 443, true},
                 {"cdn.example.com", 443, false},
                 {"acdn.example.com", 443, false},
                 {"git.example.com", 22, true},
                 {"git.example.com", 443, false},
                 {"git.example.com", 0, true},
                 {"dev.example.com", 8099, true},
                 {"dev.example.com", 8100, false}};
    array_each (test, cases)
        assert_string_equal(decide(&rules, test->name, NULL, test->port),
                            test->is_allowed ? "allowed" : RULE_NETWORK);
}

TEST(a_name_alone_never_leads_inside)
{
    struct network_rules rules = rules_of(arena, "allowlist", "db:* 10.1.2.0/24:5432 ::/0");
    assert_string_equal(decide(&rules, "db", "10.1.2.3", 5432), "allowed");
    assert_string_equal(decide(&rules, NULL, "10.1.2.3", 5432), "allowed");
    assert_string_equal(decide(&rules, "db", "10.1.2.3", 22), RULE_INTERNAL);
    assert_string_equal(decide(&rules, "db", "10.1.3.3", 5432), RULE_INTERNAL);
    assert_string_equal(decide(&rules, "other", "10.1.2.3", 5432), RULE_NETWORK);
    assert_string_equal(decide(&rules, NULL, "::ffff:203.0.113.1", 443), RULE_NETWORK);
}

TEST(modes_allow_what_they_say)
{
    static const struct {
        const char *mode, *public, *private, *link_local;
    } cases[] = {{NULL, RULE_NETWORK, RULE_NETWORK, RULE_NETWORK},
                 {"allowlist", RULE_NETWORK, RULE_NETWORK, RULE_NETWORK},
                 {"public", "allowed", RULE_INTERNAL, RULE_INTERNAL},
                 {"open", "allowed", "allowed", RULE_INTERNAL}};
    array_each (test, cases) {
        struct network_rules rules = rules_of(arena, test->mode, "");
        assert_string_equal(decide(&rules, "example.com", "203.0.113.1", 443), test->public);
        assert_string_equal(decide(&rules, NULL, "10.0.0.1", 443), test->private);
        assert_string_equal(decide(&rules, NULL, "169.254.1.1", 443), test->link_local);

        rules = rules_of(arena, test->mode, "example.com 0.0.0.0/0 169.254.169.254");
        assert_string_equal(decide(&rules, NULL, "169.254.169.254", 80), RULE_METADATA);
        assert_string_equal(decide(&rules, "example.com", "169.254.169.254", 80), RULE_METADATA);
    }
}

static const char *comment_of(struct arena *arena, const char *mode, const char *entries,
                              bool lets_root_resolve)
{
    struct network_rules rules = rules_of(arena, mode, entries);
    return gate_table(arena, &rules, (struct gate_options){.lets_root_resolve = lets_root_resolve}).comment;
}

TEST(gates_are_the_same_only_if_they_allow_the_same)
{
    const char *comment = comment_of(arena, "allowlist", "a.com b.com", false);
    assert_string_equal(comment, comment_of(arena, "allowlist", "b.com a.com", false));
    assert_string_not_equal(comment, comment_of(arena, "allowlist", "a.com", false));
    assert_string_not_equal(comment, comment_of(arena, "public", "a.com b.com", false));
    assert_string_not_equal(comment, comment_of(arena, "allowlist", "a.com b.com", true));
}

/* Whether the gate's filter lets the first packet of a flow leave for an address outside. */
static bool gate_passes(const struct firewall_table *gate, uint32_t mark, const char *text, uint8_t protocol,
                        uint16_t port)
{
    struct address address;
    assert_true(address_parse(text, &address));
    list_each (rule, gate->rules)
        if (rule->stage == FIREWALL_FILTER && rule->action != DO_LOG && !rule->conditions && !rule->from &&
            (!rule->mark || rule->mark == mark) && (!rule->to || address_range_holds(rule->to, &address)) &&
            (!rule->protocol || rule->protocol == protocol) &&
            (!rule->first || port == rule->first || (port > rule->first && port <= rule->last)))
            return rule->action == DO_ACCEPT;
    return true;
}

TEST(a_resolver_at_a_metadata_address_is_open_on_port_53_alone)
{
    const char *resolvers[] = {"168.63.129.16", "169.254.169.254", "fd00:ec2::253"};
    array_each (resolver, resolvers) {
        struct address address;
        assert_true(address_parse(*resolver, &address));
        struct gate_options options = {.resolvers = {&address, 1, 0}};
        struct network_rules open = rules_of(arena, "open", ""),
                             listed = rules_of(arena, NULL, "example.com:*");
        struct firewall_table gate = gate_table(arena, &open, options);
        assert_true(gate_passes(&gate, 0, *resolver, IPPROTO_UDP, 53) &&
                    gate_passes(&gate, 0, *resolver, IPPROTO_TCP, 53));
        assert_false(gate_passes(&gate, 0, *resolver, IPPROTO_TCP, 80));
        assert_false(gate_passes(&gate, 0, "169.254.170.2", IPPROTO_UDP, 53));

        /* Here only the supervisor asks it, and no name leads there, on any port. */
        gate = gate_table(arena, &listed, options);
        assert_true(gate_passes(&gate, GATE_MARK, *resolver, IPPROTO_UDP, 53));
        assert_false(gate_passes(&gate, GATE_MARK, *resolver, IPPROTO_TCP, 80));
        assert_false(gate_passes(&gate, 0, *resolver, IPPROTO_UDP, 53));
        assert_string_equal(decide(&listed, "example.com", *resolver, 53), RULE_METADATA);
    }
}

TEST(a_service_leads_to_private_addresses_but_never_to_metadata)
{
    static const struct string_entry cases[] = {
        {"10.1.2.3", "allowed"},          {"172.18.0.2", "allowed"},
        {"100.64.0.1", "allowed"},        {"fd12::1", "allowed"},
        {"192.0.2.1", "allowed"},         {"127.0.0.1", RULE_INTERNAL},
        {"::1", RULE_INTERNAL},           {"169.254.20.10", RULE_INTERNAL},
        {"fe80::1", RULE_INTERNAL},       {"100.100.100.200", RULE_METADATA},
        {"fd00:ec2::254", RULE_METADATA}, {"169.254.169.254", RULE_METADATA}};
    struct network_rules rules;
    assert_ok(network_rules_read(
        arena, &(struct profile){.network.services = strings_split(arena, "db:5432", ' ')}, &rules, err));
    array_each (test, cases)
        assert_string_equal(decide(&rules, "db", test->key, 5432), test->value);
    assert_string_equal(decide(&rules, "db", "10.1.2.3", 22), RULE_NETWORK);
    assert_string_equal(decide(&rules, NULL, "10.1.2.3", 5432), RULE_NETWORK);
}

TEST(an_approval_is_worth_a_name_entry_and_no_more)
{
    static const struct string_entry cases[] = {
        {"192.0.2.1", RULE_APPROVED},         {"10.1.2.3", RULE_INTERNAL},
        {"127.0.0.1", RULE_INTERNAL},         {"::1", RULE_INTERNAL},
        {"169.254.169.254", RULE_METADATA},   {"fd00:ec2::254", RULE_METADATA},
        {"64:ff9b::a9fe:a9fe", RULE_METADATA}};
    struct saved_plan plan = {.profile.network.ask = 1000, .ports.of_host = {(uint32_t[]){80}, 1, 0}};
    struct network_rules rules;
    struct address address;
    assert_ok(network_rules_of_plan(arena, &plan, &rules, err));
    array_each (test, cases) {
        assert_true(address_parse(test->key, &address));
        assert_string_equal(
            network_decide_approved(&rules, (struct destination){"example.com", &address, 80}).rule,
            test->value);
        assert_true(address_is_loopback(&address) ||
                    !network_decide_approved(&rules, (struct destination){NULL, &address, 80}).is_allowed);
    }
    rules.ask = 0;
    assert_false(network_decide_approved(&rules, (struct destination){"example.com", NULL, 80}).is_allowed);
}

TEST(a_host_port_is_one_port_of_two_addresses)
{
    struct saved_plan plan = {.ports.of_host = {(uint32_t[]){5432}, 1, 0}};
    struct network_rules rules;
    assert_ok(network_rules_of_plan(arena, &plan, &rules, err));
    assert_string_equal(decide(&rules, NULL, "127.0.0.1", 5432), "allowed");
    assert_string_equal(decide(&rules, NULL, "::1", 5432), "allowed");
    assert_string_equal(decide(&rules, NULL, "127.0.0.1", 5433), RULE_NETWORK);
    assert_string_equal(decide(&rules, NULL, "127.0.0.2", 5432), RULE_NETWORK);
    assert_string_equal(decide(&rules, "localhost", "127.0.0.1", 5432), RULE_NETWORK);
}
