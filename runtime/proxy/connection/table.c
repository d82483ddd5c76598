/* All the connections: new ones get a place here, and events, answers and the clock find theirs. */
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include "runtime/network/address_class.h"
#include "runtime/network/gate.h"
#include "runtime/proxy/connection/connection.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"

#define ORIGINAL_DESTINATION 80 /* SO_ORIGINAL_DST, for both families; its headers clash with libc's */
#define EVENTS (EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)
#define CONNECTIONS_EACH_SECOND 5000
/* The kernel sizes the buffers of this many. Those of the rest are fixed. */
#define ROOMY_CONNECTIONS 16
#define BUFFER_BYTES 65536
/* The kernel forgets how it redirected a half-closed connection after 60 s of silence, which probes prevent.
 */
#define IDLE_SECONDS_BEFORE_PROBE 20

static struct connection connections[MAX_CONNECTIONS];
static size_t places;      /* that were ever used */
static uint64_t next_tick; /* 0 if nothing waits for a time */

void connections_tick_at(uint64_t time)
{
    next_tick = time && (!next_tick || time < next_tick) ? time : next_tick;
}

size_t connection_index(const struct connection *connection)
{
    return (size_t)(connection - connections);
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value); /* all of them only tune */
}

bool connections_watch(struct proxy *proxy, size_t index, int fd)
{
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

bool connection_watch(struct proxy *proxy, struct connection *connection, int fd)
{
    return connections_watch(proxy, connection_index(connection), fd);
}

void connections_attend(struct proxy *proxy, size_t index)
{
    connection_attend(proxy, &connections[index]);
}

void connections_resume(struct proxy *proxy, const struct lookup *lookup)
{
    for (size_t i = 0; i < places; i++)
        if (connections[i].awaited == lookup &&
            (connections[i].stage == STAGE_LOOK_UP
                 ? connection_use_late_lookup
                 : connection_use_proxy_lookup)(proxy, &connections[i], lookup))
            connections_attend(proxy, i);
}

void connections_hear_answer(struct proxy *proxy, const struct control_question *question)
{
    for (size_t i = 0; i < places; i++)
        if (connections[i].stage == STAGE_ASK && connections[i].question == question->number &&
            connection_follow_verdict(&connections[i], question))
            connections_attend(proxy, i);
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

/* Port 53 of a host that the rules allow is that host's, unless it is the container's resolver. */
static bool is_for_resolver(struct proxy *proxy, struct connection *connection)
{
    if (connection->identity.port != DNS_PORT)
        return false;
    if (address_is_loopback(&connection->address) &&
        !address_range_holds(&gate_stand_ins, &connection->address))
        return true;
    const struct resolv_conf *conf = resolver_settings(proxy);
    list_each (server, conf->servers)
        if (address_equals(&server->address, &connection->address))
            return true;
    return identify(proxy, connection->client, &connection->identity, &connection->race.targets) &&
           !network_decide(&proxy->settings.rules, connection_destination(connection)).is_allowed;
}

void connections_accept(struct proxy *proxy, size_t listener)
{
    union socket_address peer, original;
    socklen_t length = sizeof original;
    struct address source, address;
    struct destination destination = {.address = &address};
    __attribute__((cleanup(socket_reset))) int client =
        accept4((int)listener, &peer.any, &(socklen_t){sizeof peer}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (getsockopt(client, listener == PROXY_CONNECTIONS ? SOL_IP : SOL_IPV6, ORIGINAL_DESTINATION, &original,
                   &length) < 0 ||
        !address_from_socket(&original.any, &address, &destination.port) ||
        !address_from_socket(&peer.any, &source, NULL))
        return;

    /* Port 0 would match every entry, and our own port would have us dial ourselves. */
    bool is_valid =
        destination.port && destination.port != PROXY_PORT &&
        (!address_range_holds(&gate_stand_ins, &address) || names_newest(&address, NULL, NULL, NULL));
    struct connection *connection = is_valid ? find_place() : NULL;
    if (!connection || !connection_watch(proxy, connection, client)) {
        destination.name = names_newest(&address, NULL, NULL, NULL);
        destination.address = destination.name ? NULL : &address;
        report_denial(destination, is_valid ? RULE_NETWORK_LIMIT : RULE_PROTOCOL, NULL);
        return;
    }
    *connection = (struct connection){STAGE_IDENTIFY,
                                      fd_take(&client),
                                      -1,
                                      address_is_loopback(&source),
                                      .identity = {address, .port = destination.port},
                                      .address = address,
                                      .sent.is_metered = true};
    if (is_for_resolver(proxy, connection))
        connection->stage = STAGE_QUERIES;
    connection_attend(proxy, connection);
}

void connections_accept_published(struct proxy *proxy, size_t listener_and_port)
{
    __attribute__((cleanup(socket_reset))) int client =
        accept4((uint16_t)listener_and_port, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct connection *connection = client >= 0 ? find_place() : NULL;
    if (!connection || !connection_watch(proxy, connection, client))
        return;
    *connection = (struct connection){STAGE_DIAL,
                                      fd_take(&client),
                                      -1,
                                      .is_incoming = true,
                                      .identity.port = (uint16_t)(listener_and_port >> 16),
                                      .race.targets = identity_localhost(true)};
    connection_attend(proxy, connection);
}

/* The first may take all that there is to send, so they take turns at being first. */
static void resume_held_back(struct proxy *proxy)
{
    static size_t last_first;
    bool is_first = true;
    for (size_t start = last_first + 1, i = start; i < start + places; i++) {
        if (!connections[i % places].is_held_back)
            continue;
        last_first = is_first ? i % places : last_first;
        is_first = false;
        connections_attend(proxy, i % places);
    }
}

int connections_tick(struct proxy *proxy)
{
    uint64_t now = clock_milliseconds();
    if (next_tick && now >= next_tick) {
        next_tick = 0;
        resume_held_back(proxy);
        for (size_t i = 0; i < places; i++)
            if (connections[i].stage == STAGE_DIAL || connections[i].stage == STAGE_BROKER)
                connections_attend(proxy, i);
    }
    return clock_wait_until(next_tick);
}

void connections_review(struct proxy *proxy, bool has_other_broker_rules)
{
    for (size_t i = 0; i < places; i++)
        connection_review(proxy, &connections[i], has_other_broker_rules);
}

void connections_end_all(void)
{
    for (size_t i = 0; i < places; i++)
        if (connections[i].stage != STAGE_FREE)
            connection_end(&connections[i]);
}
