/* A profile's network rules, and the one decision that every name and connection passes. Pure. */
#pragma once

#include "runtime/state/saved_plan.h"
#include "specs/allow_entry.h"
#include "specs/rule_names.h"

enum network_mode {
    NETWORK_CLOSED, /* an allowlist with nothing on it */
    NETWORK_ALLOWLIST,
    NETWORK_PUBLIC,
    NETWORK_OPEN,
};

/* Zeroed, they allow nothing. */
struct network_rules {
    enum network_mode mode;
    struct allow_entries allow;
    struct allow_entries services; /* names that may lead to private addresses */
    struct allow_entries
        brokered; /* the hosts of credentials and of network.requests, which are allowed too */
    struct allow_entries limited; /* those of network.requests alone */
    struct request_rules request_rules;
    const char *requests;               /* those as JSON, like the next */
    const char *credentials;            /* as JSON, to tell whether two are the same; NULL for none */
    struct allow_entry *upstream_proxy; /* or NULL */
    struct addresses host_addresses;    /* for the caller to fill */
    uint64_t ask;                       /* as in the profile, in mode `allowlist` alone */
    uint64_t max_sent, send_rate;       /* as in the profile */
    const char *record;                 /* as in the profile */
    bool is_replay;                     /* a recording answers, and nothing is dialled or looked up */
    struct port_numbers host_ports;     /* of the host's loopback, for a sandbox */
};

/* What is known so far of where a workload wants to go. */
struct destination {
    const char *name;              /* NULL if it gave an address */
    const struct address *address; /* NULL until the name is looked up */
    uint16_t port;                 /* 0 in a DNS query */
};

/* The rules that a net.denied event can have. */
#define DENYING_RULES                                                                                        \
    RULE_NETWORK " " RULE_INTERNAL " " RULE_METADATA " " RULE_HOST_MISMATCH " " RULE_PROTOCOL                \
                 " " RULE_NETWORK_LIMIT " " RULE_FOREIGN " " RULE_CREDENTIAL_LIMIT " " RULE_SECRET_FILE      \
                 " " RULE_RECORD " " RULE_REPLAY " " RULE_CERTIFICATE " " RULE_REQUEST                       \
                 " " RULE_UNSEEN_LOOKUP
/* How the reason of a RULE_REQUEST ends, after the method and the path, if listing those would help. */
#define REQUEST_NOT_LISTED "is not in network.requests"

struct decision {
    bool is_allowed;
    const char *rule; /* the entry or mode that allows it, or a rule's name */
};

/* From a profile's `network` and `credentials`. Host groups must be spelt out. */
must_check int network_rules_read(struct arena *arena, const struct profile *profile,
                                  struct network_rules *rules, struct error *err);
/* The same with a sandbox's ports. */
must_check int network_rules_of_plan(struct arena *arena, const struct saved_plan *plan,
                                     struct network_rules *rules, struct error *err);
bool credential_covers(const struct profile_credential *credential, struct destination destination);
bool request_rule_covers(const struct request_rule *rule, struct destination destination);
/* The rules of network.requests of which a request must meet one. NULL if any request may go there. */
const struct request_rules *network_request_rules(struct arena *arena, const struct network_rules *rules,
                                                  struct destination destination);

enum brokerage {
    NOT_BROKERED,
    BROKERED, /* and allowed only because it is */
    BROKERED_AND_LISTED,
};

/* Whether a connection passes through the broker. */
enum brokerage network_brokerage(const struct network_rules *rules, struct destination destination);
/* Whether network.services has the name and port. */
bool network_is_service(const struct network_rules *rules, struct destination destination);
/* Whether connections pass through the proxy. */
bool network_is_proxied(const struct network_rules *rules);
bool network_is_upstream_proxy(const struct network_rules *rules, const struct address *address,
                               uint16_t port);

/* Asked before a name is looked up, and again for each address before that is dialled. */
struct decision network_decide(const struct network_rules *rules, struct destination destination);

/* The same for a name and port that a person has approved. That is worth an entry for the name, and no more.
 */
struct decision network_decide_approved(const struct network_rules *rules, struct destination destination);
/* Whether all that keeps a connection from a name and port is that they are not listed, and a person may say.
 */
bool network_may_ask(const struct network_rules *rules, struct destination destination);
/* Whether it is for a port of `--host-port`. Only the address itself leads there, and never a name. */
bool network_is_host_port(const struct network_rules *rules, struct destination destination);

/* `host`, `port` and `rule`, for the audit log. */
struct json *destination_fields(struct arena *arena, struct destination destination, const char *rule);
