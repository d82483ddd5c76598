#include "runtime/lifecycle/network.h"

#include <errno.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libcontainer/net/loopback.h"
#include "libcontainer/net/routes.h"
#include "libcontainer/net/visit.h"
#include "runtime/lifecycle/credentials.h"
#include "runtime/lifecycle/pod_entries.h"
#include "runtime/lifecycle/publish.h"
#include "runtime/lifecycle/release_1.h"
#include "runtime/lifecycle/supervisor_client.h"
#include "runtime/network/gate.h"
#include "runtime/network/recording_file.h"
#include "runtime/network/resolv_conf.h"
#include "runtime/network/settings.h"
#include "runtime/plan/harden.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/path.h"
#include "specs/base/step.h"

struct attachment {
    struct network_request request;
    struct refusal *refusal; /* NULL in a reload */

    struct arena *arena;
    uint64_t namespace_inode;
    const char *socket_name; /* by which the supervisor that serves the namespace is found */
    struct network_rules rules;
    struct firewall_table gate;
    const char *found_gate; /* its comment, if the namespace has one */
    int pod_lock, firewall, cache;
    bool has_packet_log;
    struct control_message order;
    struct text certificate;
    bool has_switched; /* so that a failure from now on must be undone */
};

STEP_TYPE(attach_step, attachment);

/* A file that cannot be opened is left out. What needs it then fails, and says so. */
static int open_for_proxy(const char *path)
{
    return path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
}

static int file_in_memory(const char *name, struct text content)
{
    auto_close int file = memfd_create(name, MFD_CLOEXEC);
    return file < 0 || fd_write_all(file, content.bytes, content.length) < 0 ? -1 : fd_take(&file);
}

static int copy_for_proxy(const char *path)
{
    auto_arena struct arena arena = {0};
    auto_close int file = open_for_proxy(path);
    struct text content;
    if (file < 0 || file_read_fd(&arena, file, MAX_HOSTS_BYTES, &content, UNREAD_ERROR) < 0)
        return -1;
    return file_in_memory(path_last(path), content);
}

static void add_resolvers(struct arena *arena, const char *path, struct addresses *resolvers)
{
    auto_close int file = open_for_proxy(path);
    struct resolv_conf conf = resolv_conf_read(arena, file, false);
    list_append(arena, &conf.servers, conf.forwarders);
    list_each (server, conf.servers)
        *list_add(arena, resolvers) = server->address;
}

static int add_host_addresses(struct text *body, struct error *err)
{
    struct ifaddrs *interfaces;
    struct address address;
    if (getifaddrs(&interfaces) < 0)
        return error_errno(err, "list the host's addresses");
    for (const struct ifaddrs *entry = interfaces; entry; entry = entry->ifa_next)
        if (entry->ifa_addr && address_from_socket(entry->ifa_addr, &address, NULL) &&
            !memmem(body->bytes, body->length, &address, sizeof address))
            text_add_bytes(body, &address, sizeof address);
    freeifaddrs(interfaces);
    return 0;
}

static int write_order(struct attachment *attachment, struct error *err)
{
    struct saved_plan whole = *attachment->request.plan, *plan = &whole;
    bool has_more = attachment->request.is_shared && pod_entries_add(&attachment->request, plan);
    struct text body = text_new(attachment->arena);
    text_add_bytes(&body, &(struct control_network){0}, sizeof(struct control_network));
    if (network_rules_of_plan(attachment->arena, plan, &attachment->rules, err) < 0 ||
        (network_is_proxied(&attachment->rules) && add_host_addresses(&body, err) < 0))
        return -1;
    attachment->order = (struct control_message){CONTROL_NETWORK, .body = body.bytes, .length = body.length};

    int *fds = attachment->order.fds;
    fds[CONTROL_RESOLV_CONF] = open_for_proxy(plan->resolv_conf);
    if (attachment->refusal && network_is_proxied(&attachment->rules)) {
        fds[CONTROL_FIRST_HOSTS] = copy_for_proxy(plan->hosts);
        fds[CONTROL_FIRST_RESOLV_CONF] = copy_for_proxy(plan->resolv_conf);
    }
    fds[CONTROL_CA_FILE] = open_for_proxy(plan->profile.network.ca_file);
    struct strings bundles =
        strings_split(attachment->arena, saved_plan_has_broker(plan) ? ROOT_BUNDLES : "", ' ');
    list_each (bundle, bundles)
        if (fds[CONTROL_HOST_ROOTS] <= 0)
            fds[CONTROL_HOST_ROOTS] = open_for_proxy(*bundle);
    fds[CONTROL_PLAN] =
        has_more ? file_in_memory(SAVED_PLAN_FILE,
                                  shape_format(attachment->arena, &saved_plan_shape, plan, JSON_ONE_LINE))
                 : openat(attachment->request.container->folder, attachment->request.plan_file,
                          O_RDONLY | O_CLOEXEC);
    return fds[CONTROL_PLAN] < 0 ? error_errno(err, "open %s", attachment->request.plan_file) : 0;
}

/* A pod's containers are created side by side. A lock on the namespace would be in the workload's reach. */
static int lock_pod(struct attachment *attachment, struct error *err)
{
    const char *root = attachment->request.container->runtime->root;
    struct stat namespace;
    if (fstat(attachment->request.namespace, &namespace) < 0)
        return error_errno(err, "identify the network namespace");
    attachment->namespace_inode = namespace.st_ino;
    attachment->socket_name = arena_format(attachment->arena, NETWORK_SOCKET_PREFIX "%" PRIu64 ".socket",
                                           attachment->namespace_inode);
    if (!attachment->request.is_shared)
        return 0;
    attachment->pod_lock = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (attachment->pod_lock < 0 || TEMP_FAILURE_RETRY(flock(attachment->pod_lock, LOCK_EX)) < 0)
        return error_errno(err, "lock %s", root);
    return 0;
}

/* Where a supervisor serves the namespace already, it has the ports, and we get none. */
static void open_ports(int type, int fds[2])
{
    struct error ignored;
    if (fds[0] > 0 || loopback_listen(type, PROXY_PORT, fds, &ignored) == 0)
        return;
    for (int *fd = fds; fd < fds + 2; fd++)
        if (*fd > 0)
            fd_close(fd);
}

static int open_sockets_inside(void *context, struct error *err)
{
    struct attachment *attachment = context;
    int *fds = attachment->order.fds;
    if (attachment->firewall < 0 && (attachment->firewall = firewall_open(err)) < 0)
        return -1;
    /* With no route, a connection to an address would fail before the gate could pass it on or log it. */
    if (attachment->request.plan->has_no_engine && attachment->refusal && routes_all_to_loopback(err) < 0)
        return -1;

    if (attachment->rules.mode != NETWORK_OPEN)
        open_ports(SOCK_DGRAM, &fds[CONTROL_QUERIES]);
    if (network_is_proxied(&attachment->rules))
        open_ports(SOCK_STREAM, &fds[CONTROL_CONNECTIONS]);
    /* Loopback has no congestion, and a host's default such as BBR would pace it. Reno is always there. */
    for (int role = CONTROL_CONNECTIONS; role <= CONTROL_CONNECTIONS6; role++)
        if (fds[role] > 0)
            setsockopt(fds[role], IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    return 0;
}

static int open_sockets(struct attachment *attachment, struct error *err)
{
    return net_visit(attachment->request.namespace, open_sockets_inside, attachment, err);
}

/* Without what `allow` has added, which must not keep a container with the pod's own profile from joining. */
static int describe_profile_rules(struct attachment *attachment, struct gate_options options,
                                  struct error *err)
{
    const struct saved_plan *plan = attachment->request.plan;
    struct profile profile = plan->profile;
    struct network_rules rules;
    profile.network = saved_plan_own_network(plan);
    if (profile.network.allow.count == attachment->rules.allow.count)
        return 0;
    if (network_rules_read(attachment->arena, &profile, &rules, err) < 0)
        return -1;
    attachment->gate.comment = gate_comment(attachment->arena, &rules, options);
    return 0;
}

static int plan_gate(struct attachment *attachment, struct error *err)
{
    const struct saved_plan *plan = attachment->request.plan;
    if (attachment->request.is_shared &&
        firewall_find(attachment->arena, attachment->firewall, GATE_TABLE, &attachment->found_gate, err) < 0)
        return -1;

    attachment->has_packet_log =
        firewall_subscribe(attachment->firewall, attachment->cache, GATE_LOG_GROUP, err) == 0;
    struct gate_options options = {.lets_root_resolve = plan->lets_root_resolve,
                                   .routes_all_to_loopback = plan->has_no_engine,
                                   .logs = attachment->has_packet_log || err->code == EPERM};
    if (attachment->rules.mode == NETWORK_OPEN)
        add_resolvers(attachment->arena, plan->resolv_conf, &options.resolvers);
    /* Docker's resolver asks the host's, from inside the namespace. */
    if (options.resolvers.count && address_range_holds(&gate_engine_resolver, options.resolvers.items))
        add_resolvers(attachment->arena, RESOLV_CONF, &options.resolvers);
    if (!options.logs)
        log_debug("refused packets will not be logged: %s", err->message);
    attachment->gate = gate_table(attachment->arena, &attachment->rules, options);
    if (describe_profile_rules(attachment, options, err) < 0)
        return -1;

    /* Containers that share a namespace cannot be told apart by their packets, so they share its rules. */
    if (!attachment->refusal || !attachment->found_gate ||
        text_is(attachment->found_gate, attachment->gate.comment))
        return 0;
    *attachment->refusal = (struct refusal){
        "profile", "linux.namespaces",
        arena_format(
            attachment->arena,
            "the network namespace that it joins has other rules (%.80s) than the profile %s (%s); give every container of a pod the same \"network\" and \"credentials\", and after a change of policy run \"agentrt policy reload --all\"",
            attachment->found_gate, plan->profile_name, attachment->gate.comment)};
    return error_set(err, "%s", refusal_text(attachment->arena, attachment->refusal));
}

static int install_gate(struct attachment *attachment, struct error *err)
{
    if (attachment->found_gate && attachment->refusal)
        return 0;
    if (firewall_install(attachment->firewall, attachment->cache, &attachment->gate,
                         attachment->found_gate != NULL, err) < 0)
        return !err->code ? -1
                          : error_context(
                                err, "the kernel needs nftables with inet, ct, nat, redir, log and reject");
    return 0;
}

static bool is_own_socket(const struct container *container, const char *name)
{
    struct stat own, named;
    return fstatat(container->folder, CONTROL_SOCKET, &own, 0) == 0 &&
           fstatat(container->folder, name, &named, 0) == 0 && file_is_same(&own, &named);
}

/* A supervisor that has died, or is of the first release, gets one beside it for the network. */
static int connect_own_supervisor(const struct attachment *attachment, struct error *err)
{
    const struct network_request *request = &attachment->request;
    int socket = supervisor_connect(request->container, CONTROL_SOCKET, err);
    if (socket >= 0 || attachment->refusal)
        return socket;
    struct supervisor_start start = {JOB_SERVE_NETWORK, request->config,    request->plan,
                                     request->init,     request->namespace, -1};
    return supervisor_start(request->container, start, err) < 0
               ? -1
               : supervisor_connect(request->container, CONTROL_SOCKET, err);
}

static int send_order(struct attachment *attachment, int supervisor, int line, struct error *err)
{
    struct control_message order = attachment->order, answer;
    order.fds[CONTROL_FD] = line;
    /* The last close of a netfilter socket takes tens of milliseconds, so leave that to the supervisor. */
    order.fds[CONTROL_PACKET_LOG] = attachment->has_packet_log ? attachment->firewall : -1;
    if (control_call(attachment->arena, supervisor, CONTROL_PATIENCE * 4, "the supervisor", order, &answer,
                     err) < 0)
        return -1;
    attachment->has_switched = true;
    text_add(&attachment->certificate, answer.body);
    return 0;
}

/* Has our own supervisor log what another reports on `line`. */
static int follow(struct attachment *attachment, int line, struct error *err)
{
    struct control_message request = {CONTROL_FOLLOW, .fds[CONTROL_FD] = line}, answer;
    auto_close int own = connect_own_supervisor(attachment, err);
    return own < 0 ? -1
                   : control_call(attachment->arena, own, CONTROL_PATIENCE * 4, "the supervisor", request,
                                  &answer, err);
}

/* Returns 1, or 0 if no supervisor serves the namespace, or the last container of its pod has just left. */
static int join_pod(struct attachment *attachment, const char *name, struct error *err)
{
    auto_close int supervisor = container_join_socket(attachment->request.container, name), ours = -1,
                   its = -1;
    if (supervisor < 0)
        return 0;
    bool is_own = is_own_socket(attachment->request.container, name);
    if (!is_own && control_pair(&ours, &its, err) < 0)
        return -1;
    if (send_order(attachment, supervisor, its, err) < 0)
        return err->code == ECONNRESET ? 0 : -1;
    return is_own || follow(attachment, ours, err) == 0 ? 1 : -1;
}

static int join_old_pod(struct attachment *attachment, uint64_t inode, struct error *err)
{
    const struct network_request *request = &attachment->request;
    int result = release_1_give_rules(request->container, request->plan, &attachment->order, request->init,
                                      inode, &attachment->certificate, err);
    attachment->has_switched = result != 0; /* its proxy may have, though its broker then failed */
    return result > 0 && attachment->refusal && follow(attachment, -1, err) < 0 ? -1 : result;
}

/* Only the first container of a pod opens it, as the pod has one proxy. */
static int open_recording(struct attachment *attachment, struct error *err)
{
    const struct saved_plan *plan = attachment->request.plan;
    int *file = &attachment->order.fds[CONTROL_RECORDING];
    if (plan->recording.replay && (*file = recording_open(plan->recording.replay, err)) < 0)
        return recording_blame("--replay", err);
    if (plan->profile.network.record &&
        (*file = recording_create(attachment->arena, plan, attachment->request.container->id,
                                  !attachment->refusal, err)) < 0)
        return recording_blame(plan->recording.record ? "--record" : "network.record", err);
    return 0;
}

static int serve_namespace(struct attachment *attachment, const char *name, struct error *err)
{
    const struct container *container = attachment->request.container;
    const int *fds = attachment->order.fds;
    /* A supervisor that was leaving may have had the ports until now. */
    if (attachment->found_gate && open_sockets(attachment, err) < 0)
        return -1;
    if (network_is_proxied(&attachment->rules) &&
        (fds[CONTROL_QUERIES] <= 0 || fds[CONTROL_CONNECTIONS] <= 0))
        return error_set(
            err, "the network namespace is served from another --root, or port %d of its loopback is taken",
            PROXY_PORT);

    /* A gate that an earlier release left allows the same, but does not send our proxy all that it needs. */
    if (attachment->found_gate && attachment->refusal && network_is_proxied(&attachment->rules) &&
        firewall_install(attachment->firewall, attachment->cache, &attachment->gate, true, err) < 0)
        return -1;

    auto_close int own = connect_own_supervisor(attachment, err);
    if (own < 0 || open_recording(attachment, err) < 0)
        return -1;
    unlinkat(container->folder, name, 0);
    if (linkat(container->folder, CONTROL_SOCKET, container->folder, name, 0) < 0)
        return error_errno(err, "create %s", name);
    return send_order(attachment, own, -1, err) < 0 ? -1 : network_publish(&attachment->request, err);
}

/* An older supervisor would take the rules, and ignore the keys that came with this type of message. */
static int check_supervisor_knows(const struct attachment *attachment, enum control_type type,
                                  const char *otherwise, struct error *err)
{
    struct control_message request = {.type = type}, answer;
    auto_close int supervisor = container_join_socket(attachment->request.container, attachment->socket_name);
    if (supervisor >= 0 &&
        control_call(attachment->arena, supervisor, CONTROL_PATIENCE, "the supervisor", request, &answer,
                     err) < 0 &&
        !err->code)
        return error_set(err, "%s", otherwise);
    return 0;
}

static int give_rules(struct attachment *attachment, struct error *err)
{
    const char *name = attachment->socket_name;
    const struct profile *profile = &attachment->request.plan->profile;
    if (attachment->found_gate && attachment->rules.ask &&
        check_supervisor_knows(attachment, CONTROL_QUESTIONS, TOO_OLD_TO_ASK, err) < 0)
        return -1;
    if (attachment->found_gate && (profile_limits_sending(profile) || profile_signs_requests(profile)) &&
        check_supervisor_knows(attachment, CONTROL_CAN_LIMIT, TOO_OLD_TO_LIMIT, err) < 0)
        return -1;
    int joined = attachment->found_gate ? join_pod(attachment, name, err) : 0;
    if (joined == 0 && attachment->found_gate)
        joined = join_old_pod(attachment, attachment->namespace_inode, err);
    if (joined < 0 || (joined == 0 && serve_namespace(attachment, name, err) < 0))
        return -1;
    return attachment->certificate.length
               ? credentials_trust(attachment->request.container, &attachment->certificate, err)
               : 0;
}

static const struct attach_step attach_steps[] = {
    {"wait for the pod", lock_pod},
    {"read rules", write_order},
    {"open sockets", open_sockets},
    {"plan gate", plan_gate},
    /* Before the rest, so that a failure there leaves the network closed. */
    {"install gate", install_gate},
    {"tell supervisor", give_rules},
};

static const struct attach_step replace_steps[] = {
    {"wait for the pod", lock_pod},
    {"read rules", write_order},
    {"open sockets", open_sockets},
    {"plan gate", plan_gate},
    /* The switch. The supervisor checks the rules whole, and takes all of them or none. */
    {"tell supervisor", give_rules},
    /* Last, so that the gate is never wider than the rules in force. It is one transaction of the kernel's.
     */
    {"install gate", install_gate},
};

static struct attachment attachment_new(struct network_request request, struct refusal *refusal)
{
    struct arena *arena = request.container->runtime->arena;
    int cache = container_open_cache(request.container->runtime);
    return (struct attachment){request,
                               refusal,
                               arena,
                               .pod_lock = -1,
                               .firewall = -1,
                               .cache = cache,
                               .certificate = text_new(arena)};
}

static void attachment_close(struct attachment *attachment)
{
    control_close(&attachment->order);
    fd_close(&attachment->firewall);
    fd_close(&attachment->cache);
    fd_close(&attachment->pod_lock);
}

#define auto_attachment __attribute__((cleanup(attachment_close)))

int network_attach(struct network_request request, struct refusal *refusal, struct error *err)
{
    auto_attachment struct attachment attachment = attachment_new(request, refusal);
    return steps_run(attach_steps, &attachment, err);
}

int network_replace(struct network_request request, const struct saved_plan *earlier, struct error *err)
{
    auto_attachment struct attachment attachment = attachment_new(request, NULL);
    if (steps_run(replace_steps, &attachment, err) == 0)
        return 0;

    struct error failure;
    control_close(&attachment.order);
    attachment.request.plan = earlier;
    attachment.request.plan_file = SAVED_PLAN_FILE;
    attachment.certificate.length = 0;
    attachment.has_packet_log = attachment.has_packet_log && !attachment.has_switched;
    if (attachment.has_switched &&
        (write_order(&attachment, &failure) < 0 || give_rules(&attachment, &failure) < 0))
        log_warning("the earlier rules could not be put back whole: %s", failure.message);
    return -1;
}
