#include "runtime/lifecycle/network.h"

#include <errno.h>
#include <sched.h>
#include <sys/file.h>
#include <unistd.h>

#include "libcontainer/net/loopback.h"
#include "libcontainer/net/routes.h"
#include "libcontainer/net/visit.h"
#include "libcontainer/process/pidfd.h"
#include "runtime/isolation/tier.h"
#include "runtime/lifecycle/agent_folder.h"
#include "runtime/lifecycle/credentials.h"
#include "runtime/lifecycle/supervision.h"
#include "runtime/network/gate.h"
#include "runtime/plan/harden.h"
#include "runtime/plan/survey.h"
#include "runtime/state/helper_path.h"
#include "runtime/supervisor/broker/link.h"
#include "runtime/supervisor/egress/link.h"
#include "runtime/supervisor/link.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/step.h"

struct attachment {
    /* Given. */
    const struct container *container;
    const struct oci_config *config;
    struct plan *plan;
    int namespace, init;
    bool is_shared, is_reload;

    struct network_rules rules;
    int turn;
    int sources[NETWORK_SOURCES]; /* the first is also the socket that sets the rules */
    bool has_packet_log;
};

STEP_TYPE(attach_step, attachment);

static int read_rules(struct attachment *attachment, struct error *err)
{
    const struct saved_plan *saved = &attachment->plan->saved;
    /* Without one no name resolves, which the log then shows. */
    attachment->sources[NETWORK_RESOLV_CONF] =
        open(saved->resolv_conf ? saved->resolv_conf : "", O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct arena *arena = attachment->plan->arena;
    if (network_rules_read(arena, &saved->profile.network, &attachment->rules, err) < 0)
        return -1;
    return network_rules_add_credentials(arena, &saved->profile, &attachment->rules, err);
}

/* A pod's containers are created side by side. A lock on the namespace would be in the workload's reach. */
static int take_turn(struct attachment *attachment, struct error *err)
{
    const char *root = attachment->container->runtime->root;
    if (!attachment->is_shared)
        return 0;
    attachment->turn = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (attachment->turn < 0 || TEMP_FAILURE_RETRY(flock(attachment->turn, LOCK_EX)) < 0)
        return error_errno(err, "lock %s", root);
    return 0;
}

static int open_sockets_inside(void *context, struct error *err)
{
    struct attachment *attachment = context;
    int *sources = attachment->sources;
    if ((sources[NETWORK_PACKET_LOG] = firewall_open(err)) < 0)
        return -1;
    /* With no route, a connection to an address would fail before the gate could pass it on or log it. */
    if (attachment->plan->saved.has_no_engine && !attachment->is_reload && routes_all_to_loopback(err) < 0)
        return -1;
    /* In a pod another supervisor may have the port. With none, lookups fail all the same. */
    struct error ignored;
    if (attachment->rules.mode == NETWORK_CLOSED &&
        loopback_listen(SOCK_DGRAM, CLOSED_DNS_PORT, &sources[NETWORK_QUERIES], &ignored) < 0) {
        fd_close(&sources[NETWORK_QUERIES]);
        fd_close(&sources[NETWORK_QUERIES6]);
    }
    return 0;
}

static int open_sockets(struct attachment *attachment, struct error *err)
{
    return net_visit(attachment->namespace, open_sockets_inside, attachment, err);
}

/* Containers that share a namespace cannot be told apart by their packets, so they share its rules. */
static int check_same(const struct attachment *attachment, const char *found, const char *wanted,
                      struct error *err)
{
    struct plan *plan = attachment->plan;
    if (!text_is(found, wanted))
        plan_refuse(
            plan, "profile", "linux.namespaces",
            "the network namespace that it joins has other rules (%.80s) than the profile %s (%s); give every container of a pod the same \"network\" and \"credentials\"",
            found, plan->saved.profile_name, wanted);
    return supervision_check(attachment->container, "create", plan, err);
}

static int install_gate(struct attachment *attachment, struct error *err)
{
    struct arena *arena = attachment->plan->arena;
    int firewall = attachment->sources[NETWORK_PACKET_LOG];
    const char *found = NULL;
    if (attachment->is_shared && firewall_find(arena, firewall, GATE_TABLE, &found, err) < 0)
        return -1;

    attachment->has_packet_log = firewall_subscribe(firewall, GATE_LOG_GROUP, err) == 0;
    struct gate_options options = {.lets_root_resolve = attachment->plan->saved.lets_root_resolve,
                                   .routes_all_to_loopback = attachment->plan->saved.has_no_engine,
                                   .logs = attachment->has_packet_log || err->code == EPERM};
    if (!options.logs)
        log_debug("refused packets will not be logged: %s", err->message);
    struct firewall_table table = gate_table(arena, &attachment->rules, options);
    if (found && !attachment->is_reload)
        return check_same(attachment, found, table.comment, err);
    if (firewall_install(firewall, &table, found != NULL, err) < 0)
        return error_context(err, "the kernel needs nftables with inet, ct, zones, nat, redir and reject");
    return 0;
}

/* The packet log's socket is slow to close, so it is the supervisor that closes it last. */
static int tell_supervisor(struct attachment *attachment, struct error *err)
{
    if (!attachment->has_packet_log)
        fd_close(&attachment->sources[NETWORK_PACKET_LOG]);
    /* If it has gone, denials go unlogged, and a create is about to fail. */
    ignore_result(supervisor_hand_network(attachment->container, attachment->sources, err));
    return 0;
}

static int tell_egress(struct attachment *attachment, struct error *err)
{
    const struct container *container = attachment->container;
    struct arena *arena = container->runtime->arena;
    bool is_proxied = network_is_proxied(&attachment->rules);
    if (!is_proxied && !attachment->is_reload)
        return 0;

    auto_audit struct audit audit = NO_AUDIT;
    auto_close int saved = openat(container->folder, SAVED_PLAN_FILE, O_RDONLY | O_CLOEXEC);
    struct egress_request request = {
        container,
        attachment->namespace,
        {attachment->init, saved, attachment->sources[NETWORK_RESOLV_CONF]},
        /* From inside, so that the engine's network policy and source addresses hold. Without one, it has no
           way out. */
        .dial_from = attachment->plan->saved.has_no_engine ? -1 : attachment->namespace,
        .workload_uid = supervision_workload_uid(attachment->config),
    };
    if (saved < 0)
        return error_errno(err, "open " SAVED_PLAN_FILE);
    if ((is_proxied && !(request.program = helper_find(arena, EGRESS_PROGRAM, err))) ||
        audit_open(arena, container->id, &attachment->plan->saved.audit, container->folder, &audit, err) < 0)
        return -1;
    memcpy(&request.parts[PART_AUDIT], audit.fds, sizeof audit.fds);
    struct text certificate = text_new(arena);
    if (attachment->plan->saved.placeholders.count) {
        request.certificate = &certificate;
        if (!(request.broker_program = helper_find(arena, BROKER_PROGRAM, err)))
            return -1;
    }
    if (egress_announce(&request, err) < 0)
        return -1;
    return certificate.length ? credentials_trust(container, &certificate, err) : 0;
}

static int save_rules(struct attachment *attachment, struct error *err)
{
    return attachment->is_reload ? container_store(attachment->container, SAVED_PLAN_FILE, &saved_plan_shape,
                                                   &attachment->plan->saved, err)
                                 : 0;
}

static const struct attach_step attach_steps[] = {
    {"read rules", read_rules},
    {"wait for the pod", take_turn},
    {"open sockets", open_sockets},
    /* Before the rest, so that a failure there leaves the network closed. */
    {"install gate", install_gate},
    {"save rules", save_rules},
    {"tell supervisor", tell_supervisor},
    {"start proxy", tell_egress},
};

static int attach(struct attachment attachment, struct error *err)
{
    attachment.turn = -1;
    array_each (fd, attachment.sources)
        *fd = -1;
    int result = steps_run(attach_steps, &attachment, err);
    fd_close(&attachment.turn);
    array_each (fd, attachment.sources)
        fd_close(fd);
    return result;
}

int network_attach(struct creation *creation, struct error *err)
{
    const struct launch *launch = &creation->launch;
    struct plan plan = {launch->arena, .saved = creation->plan->saved};
    return attach((struct attachment){&creation->container, &creation->plan->config, &plan,
                                      launch->network_namespace, launch->pidfd,
                                      .is_shared = !(launch->namespaces.new_flags & CLONE_NEWNET)},
                  err);
}

static int read_new_network(const struct runtime *runtime, struct saved_plan *saved, struct error *err)
{
    struct policy policy;
    struct profile profile;
    if (policy_load(runtime->arena, runtime->policy_path ? runtime->policy_path : saved->policy_path,
                    runtime->is_rootless, &policy, err) < 0 ||
        policy_profile(runtime->arena, &policy, saved->profile_name, &profile, err) < 0)
        return -1;
    if (saved->has_no_engine)
        network_without_engine(runtime->arena, saved, &profile.network);
    /* An open container may hold raw sockets, and its connections are out of our hands. */
    if ((profile.network.mode == NETWORK_MODE_OPEN) != (saved->profile.network.mode == NETWORK_MODE_OPEN))
        return error_set(err, "network.mode cannot change to or from \"open\" while it runs; start it again");
    if (profile.credentials.count && !saved->placeholders.count)
        return error_set(err,
                         "it was made without credentials, so it does not trust their CA; start it again");
    saved->profile.network = profile.network;
    saved->profile.credentials = profile.credentials;
    return credentials_check_files(&profile, err) < 0
               ? -1
               : survey_placeholders(runtime->arena, &saved->profile, &saved->placeholders, err);
}

int network_reload(const struct container *container, struct error *err)
{
    struct arena *arena = container->runtime->arena;
    struct plan plan = {.arena = arena};
    struct oci_config config;
    auto_close int init = container_open_init(container);
    auto_close int namespace = container_open_network(container, init, err);
    if (namespace < 0 || saved_plan_load(container, &plan.saved, err) < 0 ||
        container_load_config(container, &config, err) < 0 ||
        read_new_network(container->runtime, &plan.saved, err) < 0 ||
        credentials_check_unmounted(arena, &plan.saved.profile, &config, err) < 0)
        return -1;
    const struct tier *tier = tier_of(&plan.saved.profile);
    if (tier->check_reload && tier->check_reload(container, &plan.saved.profile, err) < 0)
        return -1;
    if (attach((struct attachment){container, &config, &plan, namespace, init, .is_shared = true,
                                   .is_reload = true},
               err) < 0)
        return -1;
    return agent_folder_show_limits(container, &plan.saved, &config.linux.resources, err);
}
