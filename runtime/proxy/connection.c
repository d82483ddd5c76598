/*
 * A connection from the workload, from accept to close. Its stages are a table, and each stage asks the
 * sockets how things stand, so that any event, a stale one too, only means "try again".
 */
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>

#include "runtime/network/address_class.h"
#include "runtime/network/gate.h"
#include "runtime/proxy/broker/session.h"
#include "runtime/proxy/flow.h"
#include "runtime/proxy/proxy.h"
#include "runtime/proxy/upstream.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"

#define ORIGINAL_DESTINATION 80 /* SO_ORIGINAL_DST, for both families; its headers clash with libc's */
#define EVENTS (EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)
#define MAX_BROKERED 128
#define LOOK_FOR_LATE_SESSIONS 1000
#define CONNECTIONS_EACH_SECOND 5000
/* The kernel sizes the buffers of this many. Those of the rest are fixed. */
#define ROOMY_CONNECTIONS 16
#define BUFFER_BYTES 65536
/* The kernel gives up after about 7 and 31 seconds. */
#define RETRIES_BEFORE_NEXT 2
#define RETRIES_OF_LAST 4
#define IDLE_SECONDS_BEFORE_PROBE 60

enum stage {
    STAGE_FREE,
    STAGE_RESOLVE,
    STAGE_CHECK,
    STAGE_FIND_PROXY,
    STAGE_DIAL,
    STAGE_TUNNEL,
    STAGE_RELAY,
    STAGE_BROKER,
};

static struct connection {
    enum stage stage;
    int client, server;
    struct host_name name; /* empty if the workload gave an address */
    uint16_t port;
    const char *rule; /* that allows it */

    const struct known_name *awaited;
    struct address targets[MAX_ADDRESSES]; /* of the destination, or then of the upstream proxy */
    size_t target_count, target;
    uint16_t target_port;
    struct address address; /* of the destination; with `is_tunnelled`, only if it has no name */
    bool is_tunnelled;

    struct inspection inspection;
    struct flow sent, received;
    enum brokerage brokerage;
    struct session *session; /* in STAGE_BROKER */
} connections[MAX_CONNECTIONS];

static size_t places; /* that were ever used */
static size_t brokered;

static struct destination destination_of(const struct connection *connection)
{
    const char *name = *connection->name.text ? connection->name.text : NULL;
    bool has_address = !name || (connection->stage >= STAGE_DIAL && !connection->is_tunnelled);
    return (struct destination){name, has_address ? &connection->address : NULL, connection->port};
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value); /* all of them only tune */
}

/* So that neither side takes a broken stream for a whole one. */
static void reset(int *fd)
{
    setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    fd_close(fd);
}

/* These two are false, as a stage that is not to be followed by another. */
static bool end(struct connection *connection)
{
    if (connection->stage == STAGE_BROKER) {
        struct traffic traffic = session_end(connection->session);
        connection->sent.moved = traffic.sent;
        connection->received.moved = traffic.received;
        brokered--;
    }
    const char *failure = connection->stage >= STAGE_RELAY   ? NULL
                          : connection->stage <= STAGE_CHECK ? "unresolved"
                                                             : "unreachable";
    if (connection->rule)
        report_connection(destination_of(connection), connection->rule, failure, connection->sent.moved,
                          connection->received.moved);
    bool is_whole = connection->sent.has_ended && connection->received.has_ended;
    (is_whole ? fd_close : reset)(&connection->client);
    (is_whole ? fd_close : reset)(&connection->server);
    flow_drop(&connection->sent);
    flow_drop(&connection->received);
    connection->stage = STAGE_FREE;
    connection->awaited = NULL;
    return false;
}

static bool deny(struct connection *connection, struct destination destination, const char *rule)
{
    report_denial(destination, rule, NULL);
    if (!connection->sent.moved && !connection->received.moved && connection->stage != STAGE_BROKER)
        connection->rule = NULL;
    return end(connection);
}

/* Watching anew reports again what is ready, which is how a busy connection goes to the back of the queue. */
static bool watch(struct proxy *proxy, struct connection *connection, int fd)
{
    size_t index = (size_t)(connection - connections);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    /* The workload's own probes end with us, and a peer that has vanished would keep its place for ever. */
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, IDLE_SECONDS_BEFORE_PROBE);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    if (index >= ROOMY_CONNECTIONS) {
        set_option(fd, SOL_SOCKET, SO_RCVBUF, BUFFER_BYTES);
        set_option(fd, SOL_SOCKET, SO_SNDBUF, BUFFER_BYTES);
    }
    return proxy_watch_fd(proxy, fd, EVENTS, SOURCE_CONNECTION, index) == 0;
}

static void take_targets(struct connection *connection, const struct known_name *known)
{
    memcpy(connection->targets, known->addresses, sizeof connection->targets);
    connection->target_count = known->address_count;
    connection->awaited = NULL;
}

/* Moves on to `next`, now or in connections_resume. */
static bool look_up(struct proxy *proxy, struct connection *connection, const char *name, enum stage next)
{
    struct known_name *known = names_remember(name);
    if (!known)
        return end(connection);
    connection->stage = next;
    connection->awaited = known;
    if (!resolver_ensure(proxy, known))
        return false;
    take_targets(connection, known);
    return true;
}

static bool resolve(struct proxy *proxy, struct connection *connection)
{
    struct destination destination = destination_of(connection);
    struct decision decision = network_decide(&proxy->settings.rules, destination);
    if (!decision.is_allowed)
        return deny(connection, destination, decision.rule);
    connection->rule = decision.rule;
    connection->brokerage = network_brokerage(&proxy->settings.rules, destination);
    if (destination.name && proxy->settings.rules.mode != NETWORK_PUBLIC)
        inspection_start(&connection->inspection, destination.name, destination.port);
    if (destination.name)
        return look_up(proxy, connection, destination.name, STAGE_CHECK);
    connection->targets[connection->target_count++] = connection->address;
    connection->stage = STAGE_CHECK;
    return true;
}

/* The addresses that are checked here are the ones dialled: there is no second lookup to rebind. */
static bool check(struct proxy *proxy, struct connection *connection)
{
    struct destination destination = destination_of(connection);
    size_t found = connection->target_count;
    bool is_inside = false;
    connection->target_count = 0;
    for (size_t i = 0; i < found; i++) {
        struct address address = connection->targets[i];
        destination.address = &address;
        struct decision decision = network_decide(&proxy->settings.rules, destination);
        if (decision.is_allowed) {
            connection->targets[connection->target_count++] = address;
            is_inside = is_inside ||
                        address_classify(&address, &proxy->settings.rules.host_addresses) != ADDRESS_PUBLIC;
        } else if (proxy->settings.rules.upstream_proxy || (i + 1 == found && !connection->target_count)) {
            /* An upstream proxy looks the name up again, and might choose this one. */
            return deny(connection, destination, decision.rule);
        }
    }
    connection->is_tunnelled = proxy->settings.rules.upstream_proxy && !is_inside;
    connection->target_port = connection->port;
    if (!connection->is_tunnelled && !found)
        return end(connection);
    connection->stage = connection->is_tunnelled ? STAGE_FIND_PROXY : STAGE_DIAL;
    return true;
}

static bool find_proxy(struct proxy *proxy, struct connection *connection)
{
    const struct allow_entry *upstream = proxy->settings.rules.upstream_proxy;
    connection->target_port = upstream->ports[0].first;
    if (upstream->kind == ENTRY_NAME)
        return look_up(proxy, connection, upstream->name.text, STAGE_DIAL);
    connection->targets[0] = upstream->range.first;
    connection->target_count = 1;
    connection->stage = STAGE_DIAL;
    return true;
}

static void start_attempt(struct proxy *proxy, struct connection *connection)
{
    const struct address *target = &connection->targets[connection->target];
    bool is_last = connection->target + 1 == connection->target_count;
    if (connection->is_tunnelled) {
        connection->server =
            request_dial(DIAL_UPSTREAM_PROXY, (struct destination){NULL, target, connection->target_port});
    } else {
        connection->address = *target;
        connection->server = request_dial(DIAL_DESTINATION, destination_of(connection));
    }
    set_option(connection->server, IPPROTO_TCP, TCP_SYNCNT, is_last ? RETRIES_OF_LAST : RETRIES_BEFORE_NEXT);
    if (!watch(proxy, connection, connection->server))
        fd_close(&connection->server);
}

static bool dial(struct proxy *proxy, struct connection *connection)
{
    for (; connection->target < connection->target_count; connection->target++) {
        if (connection->server < 0)
            start_attempt(proxy, connection);
        struct pollfd attempt = {connection->server, POLLOUT, 0};
        if (connection->server >= 0 && poll(&attempt, 1, 0) == 0)
            return false;
        if (attempt.revents == POLLOUT) {
            connection->stage = connection->is_tunnelled ? STAGE_TUNNEL : STAGE_RELAY;
            return !connection->is_tunnelled ||
                   upstream_ask(connection->server, destination_of(connection)) || end(connection);
        }
        fd_close(&connection->server);
    }
    return end(connection);
}

static bool tunnel(struct proxy *proxy, struct connection *connection)
{
    (void)proxy;
    int answer = upstream_hear(connection->server);
    if (answer > 0)
        connection->stage = STAGE_RELAY;
    return answer < 0 ? end(connection) : answer > 0;
}

/* After its end of input nothing reads from the client, so nothing else would notice. */
static bool client_has_gone(const struct connection *connection)
{
    struct pollfd client = {connection->client, 0, 0};
    return connection->sent.has_ended && poll(&client, 1, 0) == 1 && client.revents & POLLERR;
}

static bool hand_to_broker(struct proxy *proxy, struct connection *connection)
{
    struct destination destination = destination_of(connection);
    if (brokered == MAX_BROKERED || !(connection->session = session_start(
                                          proxy, destination, connection->brokerage == BROKERED_AND_LISTED,
                                          connection->client, connection->server)))
        return deny(connection, destination, RULE_LIMIT);
    brokered++;
    connection->stage = STAGE_BROKER;
    return true;
}

static bool broker(struct proxy *proxy, struct connection *connection)
{
    enum session_status status = session_advance(connection->session);
    if (status == SESSION_WAITS ||
        (status == SESSION_YIELDS && watch(proxy, connection, connection->client) &&
         watch(proxy, connection, connection->server)))
        return false;
    connection->sent.has_ended = connection->received.has_ended = true; /* or else TLS has said so */
    return end(connection);
}

static bool relay(struct proxy *proxy, struct connection *connection)
{
    if (connection->brokerage != NOT_BROKERED)
        return hand_to_broker(proxy, connection);
    struct inspection *inspection = &connection->inspection;
    enum flow_status out = flow_move(&connection->sent, connection->client, connection->server, inspection);
    if (inspection->rule) {
        bool is_other = text_is(inspection->rule, RULE_HOST_MISMATCH);
        struct destination wanted = {is_other ? inspection->other_name.text : inspection->name, NULL,
                                     connection->port};
        return deny(connection, wanted, inspection->rule);
    }
    if (inspection->http.wants_websocket && !connection->received.moved) {
        char start[16];
        ssize_t length = recv(connection->server, start, sizeof start, MSG_PEEK);
        if (length < 0 && errno == EAGAIN && out == FLOW_WAITS)
            return false;
        inspection_see_answer(inspection, start, length > 0 ? (size_t)length : 0);
    }
    enum flow_status in = flow_move(&connection->received, connection->server, connection->client, NULL);
    if (out == FLOW_BROKEN || in == FLOW_BROKEN || client_has_gone(connection) ||
        (connection->sent.has_ended && connection->received.has_ended))
        return end(connection);
    if ((out == FLOW_YIELDS && !watch(proxy, connection, connection->client)) ||
        (in == FLOW_YIELDS && !watch(proxy, connection, connection->server)))
        return end(connection);
    return false;
}

/* Each is true if the connection has moved to a stage that can start now. */
static bool (*const stages[])(struct proxy *proxy, struct connection *connection) = {
    [STAGE_RESOLVE] = resolve, [STAGE_CHECK] = check, [STAGE_FIND_PROXY] = find_proxy, [STAGE_DIAL] = dial,
    [STAGE_TUNNEL] = tunnel,   [STAGE_RELAY] = relay, [STAGE_BROKER] = broker,
};

void connections_attend(struct proxy *proxy, size_t index)
{
    struct connection *connection = &connections[index];
    while (connection->stage != STAGE_FREE && !connection->awaited &&
           stages[connection->stage](proxy, connection))
        continue;
}

void connections_resume(struct proxy *proxy, const struct known_name *known)
{
    for (size_t i = 0; i < places; i++) {
        if (connections[i].awaited == known) {
            take_targets(&connections[i], known);
            connections_attend(proxy, i);
        }
    }
}

static struct connection *find_place(void)
{
    static uint64_t second, accepted;
    uint64_t now = clock_milliseconds() / 1000;
    accepted = now == second ? accepted + 1 : 1;
    second = now;
    for (size_t i = 0; i < MAX_CONNECTIONS && accepted <= CONNECTIONS_EACH_SECOND; i++) {
        if (connections[i].stage == STAGE_FREE) {
            places += i == places;
            return &connections[i];
        }
    }
    return NULL;
}

void connections_accept(struct proxy *proxy, size_t listener)
{
    union socket_address original;
    socklen_t length = sizeof original;
    struct address address;
    struct destination destination = {.address = &address};
    __attribute__((cleanup(reset))) int client =
        accept4((int)listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (getsockopt(client, listener == PROXY_CONNECTIONS ? SOL_IP : SOL_IPV6, ORIGINAL_DESTINATION, &original,
                   &length) < 0 ||
        !address_from_socket(&original.any, &address, &destination.port))
        return;

    const struct known_name *known = names_by_stand_in(&address);
    if (known)
        destination = (struct destination){known->name.text, NULL, destination.port};
    /* Port 0 would match every entry, and our own port would have us dial ourselves. */
    if (destination.port == 0 || destination.port == PROXY_PORT ||
        (!known && address_range_holds(&gate_stand_ins, &address))) {
        report_denial(destination, RULE_PROTOCOL, NULL);
        return;
    }
    struct connection *connection = find_place();
    if (!connection || !watch(proxy, connection, client)) {
        report_denial(destination, RULE_LIMIT, NULL);
        return;
    }
    *connection = (struct connection){STAGE_RESOLVE, fd_take(&client), -1, .port = destination.port,
                                      .address = address};
    if (known)
        connection->name = known->name;
    connections_attend(proxy, (size_t)(connection - connections));
}

int connections_tick(struct proxy *proxy)
{
    static uint64_t next_look;
    uint64_t now = clock_milliseconds();
    if (brokered && now >= next_look) {
        next_look = now + LOOK_FOR_LATE_SESSIONS;
        for (size_t i = 0; i < places; i++)
            if (connections[i].stage == STAGE_BROKER)
                connections_attend(proxy, i);
    }
    return brokered ? (int)(next_look - now) : -1;
}

void connections_review(struct proxy *proxy, bool has_other_credentials)
{
    for (struct connection *connection = connections; connection < connections + places; connection++) {
        if (connection->stage == STAGE_FREE)
            continue;
        struct decision decision = network_decide(&proxy->settings.rules, destination_of(connection));
        /* The addresses that it has yet to try were checked by the old rules. */
        if (connection->stage == STAGE_DIAL && !connection->is_tunnelled)
            connection->target_count = connection->target + 1;
        /* One that mode `public` let pass unread cannot be vouched for by an allowlist. */
        bool is_unread = *connection->name.text && !connection->inspection.name &&
                         proxy->settings.rules.mode != NETWORK_PUBLIC;
        if (!decision.is_allowed || is_unread)
            deny(connection, destination_of(connection), is_unread ? RULE_NOT_LISTED : decision.rule);
        else if (connection->brokerage !=
                     network_brokerage(&proxy->settings.rules, destination_of(connection)) ||
                 (connection->brokerage != NOT_BROKERED && has_other_credentials))
            end(connection);
        else
            connection->rule = decision.rule;
    }
}

void connections_end_all(void)
{
    for (size_t i = 0; i < places; i++)
        if (connections[i].stage != STAGE_FREE)
            end(&connections[i]);
}
