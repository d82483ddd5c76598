/* Decides which resolv.conf and hosts file the proxy trusts, and whether the gate lets root reach an engine's
 * resolver. */

#include "runtime/plan/harden.h"
#include "runtime/plan/host_paths.h"
#include "specs/base/path.h"
#include "specs/quantity.h"

#define HOSTS "/etc/hosts"
#define USUAL_ASK_MILLISECONDS 60000

static bool can_be_root_in_network(const struct plan *plan, const struct oci_config *config)
{
    const struct profile *profile = &plan->saved.profile;
    if (plan->needs_id_range)
        return false;
    bool can_switch =
        profile->capabilities.as_asked || capability_is_among("CAP_SETUID", &profile->capabilities.names);
    return can_switch || profile->user != USER_NON_ROOT || oci_namespace_find(config, "user");
}

/* The engine writes its file anew for each container. Any other could hold what an earlier workload wrote. */
static bool can_trust_hosts(struct arena *arena, const struct facts *facts, const struct oci_mount *mount,
                            const char *source)
{
    const struct source_facts *found = facts_of_source(facts, source);
    return mount_is_readonly(arena, mount) || (found && host_source_is_engine_file(facts, found));
}

static void explain_openings(struct plan *plan)
{
    const struct saved_plan *saved = &plan->saved;
    const struct profile_network *network = &saved->profile.network;
    if (network->ask && network->mode == NETWORK_MODE_ALLOWLIST)
        plan_note(plan, "A connection to an unlisted name waits up to %s for \"agentrt approve\".",
                  quantity_format_duration(plan->arena, network->ask));
    else if (saved->also_asks)
        plan_advise(plan,
                    "--ask has no effect, because the profile %s allows every public host; "
                    "use one with the network mode allowlist",
                    saved->profile_name);
    list_each (rule, network->requests)
        plan_note(plan,
                  "The proxy reads the requests to %s, also inside TLS, and holds them to network.requests.",
                  strings_join(plan->arena, &rule->hosts, ", "));
    if (network->max_sent)
        plan_note(plan, "All connections together may send %s.",
                  quantity_format_size(plan->arena, network->max_sent));
    if (network->send_rate)
        plan_note(plan, "All connections together may send %s in each second.",
                  quantity_format_size(plan->arena, network->send_rate));
    list_each (port, saved->ports.published)
        plan_note(plan, "Port %u of the host's loopback leads to port %u inside.", port->host, port->inside);
    list_each (port, saved->ports.of_host)
        plan_note(plan, "Port %u of the loopback inside leads to the host's.", *port);
    if (saved_plan_has_ports(saved) && saved->profile.isolation != ISOLATION_NATIVE)
        plan_refuse(
            plan, RULE_ISOLATION, "network",
            "--publish and --host-port work only in the tier native; leave them out, or use another profile");
}

static void judge_replay(struct plan *plan)
{
    const struct saved_plan *saved = &plan->saved;
    plan_note(plan, "HTTPS requests are answered from %s. No connection leads out, and no secret is used.",
              saved->recording.replay);
    if (saved->profile.isolation != ISOLATION_NATIVE || saved->profile.checkpoint)
        plan_refuse(plan, RULE_ISOLATION, "network",
                    "--replay works only in the tier native, and without checkpoints; use another profile");
    if (saved->ports.of_host.count)
        plan_refuse(plan, RULE_NETWORK, "network",
                    "--replay leaves no way out, and --host-port is one; leave it out");
}

static void judge_record(struct plan *plan)
{
    const struct profile *profile = &plan->saved.profile;
    if (!profile_needs_broker(profile))
        plan_refuse(
            plan, RULE_NETWORK, "network.record",
            "nothing would be recorded, as the proxy ends TLS only for the hosts of credentials and of "
            "network.requests; add one of those, such as by --secret or the key of an --agent");
    plan_note(plan,
              "The HTTPS requests to the hosts of credentials and of network.requests are recorded in %s.",
              profile->network.record);
}

void harden_network(struct plan *plan, const struct facts *facts, struct oci_config *config)
{
    struct arena *arena = plan->arena;
    struct saved_plan *saved = &plan->saved;
    bool is_open = saved->profile.network.mode == NETWORK_MODE_OPEN;

    /*
     * Whoever chooses the resolver chooses where allowed names lead. So use the host's resolv.conf or the
     * engine's, never the image's, and do not let the workload write to it.
     */
    saved->resolv_conf = RESOLV_CONF;
    saved->hosts = saved->has_no_engine ? HOSTS : NULL;
    list_each (mount, config->mounts) {
        struct strings sources = mount_host_paths(arena, mount);
        const char *place = sources.count == 1 ? path_clean(arena, mount->destination) : NULL;
        if (text_is(place, RESOLV_CONF) && !is_open)
            require_options(plan, RULE_NETWORK, mount, "ro");
        if (text_is(place, RESOLV_CONF))
            saved->resolv_conf = sources.items[0];
        if (text_is(place, HOSTS) && !saved->has_no_engine)
            saved->hosts = can_trust_hosts(arena, facts, mount, sources.items[0]) ? sources.items[0] : NULL;
    }
    /*
     * Recognise Docker by where it keeps that file, containers/ID. It writes its resolver's address there
     * only later, in a hook.
     */
    bool is_docker =
        text_is(path_last(path_parent(arena, path_parent(arena, saved->resolv_conf))), "containers");
    saved->lets_root_resolve = is_docker && !is_open && !can_be_root_in_network(plan, config);
    explain_openings(plan);
    if (saved->recording.replay)
        judge_replay(plan);
    if (saved->profile.network.record)
        judge_record(plan);
}

void network_add_requested(struct arena *arena, const struct saved_plan *saved,
                           struct profile_network *network)
{
    /* With no engine nobody adds a network interface, so the proxy is the only way out. */
    if (saved->has_no_engine && network->mode == NETWORK_MODE_OPEN)
        network->mode = NETWORK_MODE_PUBLIC;
    if (saved->also_asks && !network->ask)
        network->ask = USUAL_ASK_MILLISECONDS;
    if (saved->recording.record || saved->recording.replay)
        network->record = saved->recording.record;
    list_append(arena, &network->allow, saved->also_allowed);
}
