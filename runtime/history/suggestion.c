#include "runtime/history/suggestion.h"

#include "runtime/audit/events.h"
#include "runtime/history/narrowing.h"
#include "runtime/network/address_class.h"
#include "runtime/network/rules.h"
#include "runtime/plan/surprises.h"
#include "specs/rule_names.h"

#define METADATA_NAMES                                                                                       \
    "metadata metadata.goog metadata.google.internal instance-data instance-data.ec2.internal"

struct draft {
    struct arena *arena;
    const struct profile *base;
    struct profile wanted;
    bool needs_workbench;
};

/* Each is false if no profile would help. */
static bool lift_group(struct draft *draft, const struct json *denial)
{
    const char *rule = json_member_string(denial, "rule"),
               *group = rule ? text_after(rule, "seccomp-") : NULL;
    /* With its namespaces, bubblewrap would fail one step later, at its first mount. */
    if (!text_is_one_of(group, "debug nested") || text_is(json_member_string(denial, "comm"), "bwrap"))
        return false;
    if (!strings_contain(&draft->wanted.seccomp.allow_groups, group))
        strings_add(draft->arena, &draft->wanted.seccomp.allow_groups, group);
    return true;
}

/* A denied lookup does not tell the port, and a service's is seldom 80 or 443. */
static bool allow_service(struct draft *draft, const char *host, uint64_t port)
{
    struct strings *services = &draft->wanted.network.services;
    const char *any_port = arena_format(draft->arena, "%s:*", host);
    if (text_is(host, "localhost") || !host_name_parse(host, strlen(host), &(struct host_name){0}))
        return false;
    if (!strings_contain(services, any_port))
        strings_add_once(draft->arena, services,
                         port ? arena_format(draft->arena, "%s:%u", host, (unsigned)port) : any_port);
    return true;
}

/* The workload chose the name, so it must stand for that one host: no wildcard, range or group. */
static bool allow_host(struct draft *draft, const struct json *denial)
{
    const char *host = json_member_string(denial, "host"), *entry = host;
    uint64_t port = event_number(denial, "port", 0);
    const char *rule = json_member_string(denial, "rule"), *led_to = json_member_string(denial, "address");
    if (!host || strpbrk(host, "*/@") || text_is_one_of(host, METADATA_NAMES))
        return false;
    struct address address;
    bool is_private = text_is(rule, RULE_INTERNAL) && led_to && address_parse(led_to, &address) &&
                      address_is_private(&address);
    bool is_address = address_parse(host, &address);
    if (!is_address && host_name_is_service(host) && (is_private || text_is(rule, RULE_NETWORK)))
        return allow_service(draft, host, port);
    if (!text_is(rule, RULE_NETWORK) || (!is_address && strchr(host, ':')))
        return false;
    if (port && (is_address || (port != HTTP_PORT && port != HTTPS_PORT)))
        entry = arena_format(draft->arena, strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, (unsigned)port);

    struct profile alone = {.network.allow = {&entry, 1, 0}};
    struct network_rules rules;
    struct error ignored;
    struct destination destination = {is_address ? NULL : host, is_address ? &address : NULL, (uint16_t)port};
    if (network_rules_read(draft->arena, &alone, &rules, &ignored) < 0 ||
        !network_decide(&rules, destination).is_allowed)
        return false;
    if (!strings_contain(&draft->wanted.network.allow, entry))
        strings_add(draft->arena, &draft->wanted.network.allow, entry);
    return true;
}

static struct strings *list_of_one(struct arena *arena, const char *text)
{
    struct strings *list = arena_new(arena, struct strings);
    strings_add(arena, list, text);
    return list;
}

static bool is_only(const struct strings *list, const char *text)
{
    return list && list->count == 1 && text_is(list->items[0], text);
}

/* One rule for each host and method, so that no method gains the paths of another. */
static bool allow_request(struct draft *draft, const struct json *denial)
{
    struct arena *arena = draft->arena;
    const char *host = json_member_string(denial, "host"), *reason = json_member_string(denial, "reason");
    const char *method = json_member_string(denial, "method"), *path = json_member_string(denial, "path");
    uint64_t port = event_number(denial, "port", 0);
    if (!host || !method || !path || !reason || !text_ends_with(reason, REQUEST_NOT_LISTED))
        return false;
    if (port != HTTP_PORT && port != HTTPS_PORT)
        host = arena_format(arena, "%s:%u", host, (unsigned)port);
    struct request_rule wanted = {*list_of_one(arena, host), list_of_one(arena, method),
                                  list_of_one(arena, path)};
    /* The workload chose the host, so it must be no pattern. */
    if (strpbrk(host, "*@") || !request_rule_is_valid(arena, &wanted))
        return false;

    list_each (rule, draft->wanted.network.requests) {
        if (is_only(&rule->hosts, host) && is_only(rule->methods, method) && rule->paths) {
            strings_add_once(arena, rule->paths, path);
            return true;
        }
    }
    *list_add(arena, &draft->wanted.network.requests) = wanted;
    return true;
}

/* How much was needed is not known, so it is doubled. A limit that the engine set is not the profile's. */
static bool raise_limit(const struct json *denial, uint64_t usual, uint64_t *limit, uint64_t *ceiling)
{
    const uint64_t page = 65536; /* the largest, to which the kernel rounds memory */
    uint64_t hit = event_number(denial, "limit", 0);
    bool is_memory = text_is(json_member_string(denial, "event"), "limit.memory");
    if (!hit || hit > usual || usual - hit >= (is_memory ? page : 1))
        return false;
    *limit = 2 * usual;
    *ceiling = *ceiling && *ceiling < *limit ? *limit : *ceiling;
    return true;
}

#define RAISE(member)                                                                                        \
    static bool raise_##member(struct draft *draft, const struct json *denial)                               \
    {                                                                                                        \
        const struct profile *base = draft->base;                                                            \
        return raise_limit(denial, base->limits.member ? base->limits.member : base->ceilings.member,        \
                           &draft->wanted.limits.member, &draft->wanted.ceilings.member);                    \
    }
RAISE(memory)
RAISE(pids)
RAISE(timeout)
RAISE(disk)

static bool raise_sent(struct draft *draft, const struct json *denial)
{
    return raise_limit(denial, draft->base->network.max_sent, &draft->wanted.network.max_sent,
                       &(uint64_t){0});
}

/* That profile has no other tier and no checkpoints, and giving those up is for the operator to decide. */
static bool choose_workbench(struct draft *draft, const struct json *denial)
{
    bool is_refusal = text_is(json_member_string(denial, "event"), "refuse");
    if (draft->base->isolation != ISOLATION_NATIVE || draft->base->checkpoint ||
        (is_refusal && !text_is(json_member_string(denial, "rule"), RULE_ROOT)))
        return false;
    draft->needs_workbench = true;
    return true;
}

/* Takes its user and its root. The network, the limits and all else stay as the container had them. */
static void move_to_workbench(struct profile *wanted, const struct profile *workbench)
{
    wanted->user = workbench->user;
    wanted->uid = workbench->uid;
    wanted->gid = workbench->gid;
    wanted->capabilities = workbench->capabilities;
    wanted->sudo = workbench->sudo;
    wanted->root = workbench->root;
    wanted->scratch = workbench->scratch;
    wanted->init = workbench->init;
    wanted->mounts.map_owner = workbench->mounts.map_owner;
    if (!profile_disk_limit(wanted))
        wanted->limits.disk = profile_disk_limit(workbench);
    wanted->require_unused_ids |= workbench->require_unused_ids;
}

static const struct {
    const char *event;
    bool (*answer)(struct draft *draft, const struct json *denial);
} answers[] = {
    {"syscall.denied", lift_group}, {"file.hidden", choose_workbench}, {"sudo.denied", choose_workbench},
    {"refuse", choose_workbench},   {"net.denied", allow_host},        {"limit.memory", raise_memory},
    {"limit.pids", raise_pids},     {"deadline", raise_timeout},       {"limit.disk", raise_disk},
    {"net.denied", allow_request},  {"limit.sent", raise_sent},
};

/* Objects are inherited key by key, so `to` gets only the members of `wanted` that `base` does not have. */
static void add_differences(struct arena *arena, struct json *to, struct json *wanted,
                            const struct json *base)
{
    for (struct json *member = wanted->first, *next; member; member = next) {
        const struct json *inherited = json_member(base, member->key);
        next = member->next;
        if (inherited && text_is(json_format(arena, member, JSON_ONE_LINE).bytes,
                                 json_format(arena, inherited, JSON_ONE_LINE).bytes))
            continue;
        if (member->type == JSON_OBJECT)
            add_differences(arena, json_add(to, member->key, json_new(arena, JSON_OBJECT)), member,
                            inherited);
        else
            json_add(to, member->key, member);
    }
}

static void narrow_requests(struct draft *draft, const struct seen_requests *seen, struct strings *notes)
{
    struct strings hosts = narrow_request_rules(draft->arena, seen, &draft->wanted.network.requests);
    list_each (host, hosts)
        strings_add_format(draft->arena, notes, "It limits %s to the kinds of request that this run made.",
                           *host);
    if (hosts.count && seen->has_gaps)
        strings_add(draft->arena, notes,
                    "The log does not name every request of the run, so the next one may have some denied; "
                    "suggest again after it.");
}

int suggestion_make(struct arena *arena, const struct policy *policy, const struct history *history,
                    const struct seen_requests *requests, struct suggestion *suggestion, struct error *err)
{
    struct profile base;
    struct draft draft = {.arena = arena, .base = &base};
    if (!history->profile)
        return error_set(err, "the audit log no longer has the start of container %s; run it again",
                         history->id);
    if (policy_profile(arena, policy, history->profile, &base, err) < 0 ||
        policy_profile(arena, policy, history->profile, &draft.wanted, err) < 0)
        return error_context(err, "the profile of container %s", history->id);

    *suggestion = (struct suggestion){.policy_file = json_new(arena, JSON_OBJECT)};
    list_each (entry, history->also_allowed)
        if (!strings_contain(&draft.wanted.network.allow, *entry))
            strings_add(arena, &draft.wanted.network.allow, *entry);
    if (history->lacks_allowed)
        strings_add(arena, &suggestion->left_out,
                    "the last entries of --allow, for which the log had no room");
    if (base.checkpoint || base.isolation == ISOLATION_GVISOR || base.isolation == ISOLATION_MICROVM)
        strings_add(arena, &suggestion->left_out,
                    "what the log lacks: under gVisor, a microVM or checkpoints, not every denial is logged");
    narrow_requests(&draft, requests, &suggestion->notes);
    for (const struct json *denial = history->denials->first; denial; denial = denial->next) {
        const char *event = json_member_string(denial, "event");
        bool is_answered = text_is(event, "deadline.near"); /* only a warning */
        array_each (row, answers)
            is_answered = is_answered || (text_is(row->event, event) && row->answer(&draft, denial));
        if (!is_answered)
            strings_add(arena, &suggestion->left_out, event_describe(arena, denial));
    }

    const char *parent = draft.needs_workbench ? "workbench" : history->profile;
    if (policy_profile(arena, policy, parent, &base, err) < 0)
        return -1;
    if (draft.needs_workbench) {
        move_to_workbench(&draft.wanted, &base);
        strings_add(arena, &suggestion->notes,
                    "It extends workbench, under which the workload can be root and write to its root.");
    } else {
        add_unlogged_failures(arena, &base, &suggestion->notes);
    }

    const char *name = "suggested";
    struct strings taken = policy_profile_names(arena, policy);
    for (unsigned number = 2; strings_contain(&taken, name); number++)
        name = arena_format(arena, "suggested-%u", number);
    json_add(suggestion->policy_file, "version", json_unsigned(arena, POLICY_VERSION));
    struct json *profiles = json_add(suggestion->policy_file, "profiles", json_new(arena, JSON_OBJECT));
    struct json *profile = json_add(profiles, name, json_new(arena, JSON_OBJECT));
    json_add(profile, "extends", json_string(arena, parent));
    add_differences(arena, profile, shape_encode(arena, &profile_shape, &draft.wanted),
                    shape_encode(arena, &profile_shape, &base));
    suggestion->name = name;
    suggestion->is_empty = profile->first == profile->last && !draft.needs_workbench;
    return 0;
}
