/* The policy file. docs/reference/policy.md explains each key, and policy.schema.json describes them to
 * editors. */
#pragma once

#include "specs/shape.h"

#define POLICY_VERSION 1
#define AS_ASKED "as-asked"
#define MAX_CREDENTIALS 32
#define MAX_WORKLOAD_ID 0x6fffffffU /* above it lie the id ranges of containers, and our helpers' uid */
#define PLACEHOLDER_START "agentrt_"
#define PLACEHOLDER_DIGITS 32 /* random, in hex, after that */

/* Each enum follows the order of its words in policy.c. It starts at 1, because 0 means "not given". */
enum profile_user {
    USER_NON_ROOT = 1,
    USER_NAMESPACED_ROOT,
    USER_AS_ASKED,
    USER_SAME_IDS,
};

enum profile_root {
    ROOT_READ_ONLY = 1,
    ROOT_DISPOSABLE,
    ROOT_AS_ASKED,
};

enum profile_map_owner {
    MAP_OWNER_NEVER = 1,
    MAP_OWNER_NON_ROOT,
    MAP_OWNER_ALWAYS,
};

#define NETWORK_MODES "allowlist public open"
enum profile_network_mode {
    NETWORK_MODE_ALLOWLIST = 1,
    NETWORK_MODE_PUBLIC,
    NETWORK_MODE_OPEN,
};

enum profile_isolation {
    ISOLATION_NATIVE = 1,
    ISOLATION_GVISOR,
    ISOLATION_MICROVM,
    ISOLATION_WASM,
};

enum profile_accelerator {
    ACCELERATOR_KVM = 1,
    ACCELERATOR_EMULATION,
};

/* 0 is "none". */
struct profile_limits {
    uint64_t memory; /* bytes */
    uint64_t cpus;   /* thousandths */
    uint64_t pids;
    uint64_t timeout; /* milliseconds */
    uint64_t disk;    /* bytes */
};

struct profile_scratch {
    uint64_t size; /* of each directory; 0 leaves the config's mounts as they are */
    bool exec;
    uint64_t shm_size, root_size;
};

struct profile_mounts {
    enum profile_map_owner map_owner;
    struct strings allow_sockets;
    bool protect_defaults;
    struct strings protect;
};

struct request_rule {
    struct strings hosts;
    struct strings *methods, *paths; /* NULL for any; an empty list allows none */
};
struct request_rules LIST_OF(struct request_rule);

struct profile_network {
    enum profile_network_mode mode;
    struct strings allow, services;
    const char *ca_file, *upstream_proxy;
    const char *record; /* a HAR file, or a directory for one */
    uint64_t ask;       /* milliseconds for which a connection to an unlisted name waits for a person */
    struct request_rules requests;
    uint64_t max_sent, send_rate; /* bytes, and bytes each second; 0 is "none" */
};

enum credential_signing {
    SIGN_AWS_SIGV4 = 1,
};

struct profile_credential {
    const char *env;
    const char *file; /* NULL for one of `sandbox --secret`, which a policy file cannot have */
    struct strings hosts;
    struct strings *methods, *paths; /* NULL for any; an empty list allows none */
    struct strings headers;          /* that carry it, beside the usual ones */
    struct strings query;            /* the parameters that carry it */
    const char *prefix; /* of its placeholder; NULL for the secret's own, if that is well known */
    int fd;             /* with no `file`: a file in memory, or 0 in a process that was not given it */
    enum credential_signing sign; /* 0 if the secret itself is sent */
};
struct profile_credentials LIST_OF(struct profile_credential);

#define ALERT_ACTIONS "log pause kill"
enum alert_action {
    ALERT_LOG = 1,
    ALERT_PAUSE,
    ALERT_KILL,
};

struct profile_alert {
    const char *on;          /* a pattern for the event's name */
    struct string_map match; /* patterns for its fields */
    enum alert_action action;
};
struct profile_alerts LIST_OF(struct profile_alert);

struct profile_watch {
    bool programs, files;
};

struct profile {
    const char *extends, *description;
    enum profile_user user;
    uint32_t uid, gid; /* what root becomes; 0 in a profile that the first release saved */
    bool require_unused_ids, sudo;
    struct profile_capabilities {
        bool as_asked;
        struct strings names;
    } capabilities;
    enum profile_root root;
    struct profile_scratch scratch;
    struct profile_limits limits, ceilings;
    struct profile_seccomp {
        struct strings allow_groups;
    } seccomp;
    bool init;
    struct profile_mounts mounts;
    struct profile_devices {
        struct strings allow, cdi;
    } devices;
    struct profile_network network;
    struct profile_credentials credentials;
    struct profile_alerts alerts;
    bool keep_kubernetes_token;
    bool show_denials; /* and limits, under /run/agentrt */
    struct profile_watch watch;
    bool checkpoint;
    enum profile_isolation isolation;
    const char *tier_program; /* the key "engine"; NULL to look for it in the usual directories */
    struct profile_microvm {
        enum profile_accelerator accelerator; /* KVM if not given */
        const char *boot_files;
    } microvm;
};

static inline bool profile_watches(const struct profile *profile)
{
    return profile->watch.programs || profile->watch.files;
}

struct agent_key {
    const char *env;
    struct strings hosts;
    const char *url_env; /* the variable by which the agent would send the key elsewhere */
};

/* A preset of `sandbox --agent`. */
struct agent {
    const char *name; /* its key in the file */
    const char *extends, *description, *program, *profile;
    struct strings arguments, setup;
    struct string_map env;
    struct strings pass_env;
    struct LIST_OF(struct agent_key) keys;
    struct strings hosts, quiet_hosts;
    struct agent_limits {
        uint64_t memory, cpus, pids, scratch;
    } limits;
};

struct policy_audit {
    const char *path, *syslog, *socket;
    bool required, chain;
};

struct host_group {
    const char *name;
    struct strings entries;
};

/* A profile or a preset is decoded over the one that it extends, so it stays a tree until that is known. */
struct profile_source {
    const char *name;
    const struct json *json;
};
struct profile_sources LIST_OF(struct profile_source);

/* For the pods of one Kubernetes namespace, in place of the file's own keys. NULL where it is not given. */
struct policy_namespace {
    const char *name;
    struct profile_choices {
        const char *default_profile;
        struct strings *selectable_profiles;
    } choices;
};

struct policy_file {
    uint32_t version;
    const char *schema, *default_profile;
    struct strings selectable_profiles;
    struct LIST_OF(struct policy_namespace) namespaces;
    struct policy_audit audit;
    struct LIST_OF(struct host_group) host_groups;
    struct profile_sources profiles, agents;
};

extern const struct shape policy_file_shape, policy_audit_shape, profile_shape, profile_credential_shape;
extern const struct shape agent_shape, request_rule_shape;

/* Whether TLS is ended for some host, which takes the broker and a CA that the container trusts. */
static inline bool profile_needs_broker(const struct profile *profile)
{
    return profile->credentials.count || profile->network.requests.count;
}

/* Whether no connection can be made at all. */
static inline bool profile_network_is_closed(const struct profile *profile)
{
    const struct profile_network *network = &profile->network;
    return network->mode == NETWORK_MODE_ALLOWLIST && !network->allow.count && !network->services.count &&
           !network->ask && !profile_needs_broker(profile);
}

static inline bool profile_has_user_namespace(const struct profile *profile)
{
    return profile->user == USER_NAMESPACED_ROOT || profile->user == USER_SAME_IDS;
}

/* `group` is "debug" or "nested". */
static inline bool profile_allows_group(const struct profile *profile, const char *group)
{
    return strings_contain(&profile->seccomp.allow_groups, group);
}

static inline bool profile_signs_requests(const struct profile *profile)
{
    list_each (credential, profile->credentials)
        if (credential->sign)
            return true;
    return false;
}

static inline bool profile_limits_sending(const struct profile *profile)
{
    return profile->network.requests.count || profile->network.max_sent || profile->network.send_rate;
}

must_check int policy_check_variable(const char *name, struct error *err);
/* Whether an alert has this action or a stronger one. */
bool profile_has_alert(const struct profile *profile, enum alert_action action);
