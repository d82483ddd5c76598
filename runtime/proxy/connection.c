/*
 * A connection from the workload, from accept to close. Its stages are a table, and each stage asks the
 * sockets how things stand, so that any event, a stale one too, only means "try again".
 */
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include "runtime/network/address_class.h"
#include "runtime/network/gate.h"
#include "runtime/proxy/allowance.h"
#include "runtime/proxy/broker/session.h"
#include "runtime/proxy/flow.h"
#include "runtime/proxy/identify.h"
#include "runtime/proxy/late_lookup.h"
#include "runtime/proxy/race.h"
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
/* The kernel forgets how it redirected a half-closed connection after 60 s of silence, which probes prevent.
 */
#define IDLE_SECONDS_BEFORE_PROBE 20
#define QUERIES_EACH_TURN 16

enum stage {
    STAGE_FREE,
    STAGE_QUERIES, /* it is DNS, which we answer ourselves */
    STAGE_IDENTIFY,
    STAGE_ASK,
    STAGE_LOOK_UP, /* a name that has only a stand-in so far */
    STAGE_CHECK,
    STAGE_HEAR,
    STAGE_FIND_PROXY,
    STAGE_DIAL,
    STAGE_TUNNEL,
    STAGE_RELAY,
    STAGE_BROKER,
};

static struct connection {
    enum stage stage;
    int client, server;
    bool is_from_loopback;
    bool is_incoming; /* from the host to a published port. It starts at STAGE_DIAL, and no rule applies */
    struct identity identity;
    bool has_changed_name;
    const char *rule;  /* that allows it */
    uint64_t question; /* that it waits for in STAGE_ASK */
    struct host_name approved;
    bool has_looked_up;

    struct race race; /* to the destination, or then to the upstream proxy */
    const struct lookup *awaited;
    struct address address; /* of the destination; with `is_tunnelled`, only if it has no name */
    bool is_tunnelled;

    struct inspection inspection;
    struct flow sent, received;
    bool is_held_back; /* by network.sendRate */
    enum brokerage brokerage;
    struct session *session; /* in STAGE_BROKER, and while its server is dialled again */
} connections[MAX_CONNECTIONS];

static size_t places; /* that were ever used */
static size_t brokered;
static uint64_t next_tick; /* 0 if nothing waits for a time */

static struct destination destination_of(const struct connection *connection)
{
    const struct identity *identity = &connection->identity;
    const char *name = *identity->judged.text ? identity->judged.text : NULL;
    bool has_address = !name || (connection->stage >= STAGE_DIAL && !connection->is_tunnelled);
    return (struct destination){name, has_address ? &connection->address : NULL, identity->port};
}

static void tick_at(uint64_t time)
{
    next_tick = time && (!next_tick || time < next_tick) ? time : next_tick;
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
    if (connection->session) {
        struct traffic traffic = session_end(connection->session);
        connection->session = NULL;
        connection->sent.moved = traffic.sent;
        connection->received.moved = traffic.received;
        brokered--;
    }
    if (connection->stage == STAGE_QUERIES)
        queries_forget(connection->client);
    if (connection->stage == STAGE_ASK)
        report_denial(destination_of(connection), RULE_NETWORK,
                      "it ended before \"agentrt approve\" answered");
    race_stop(&connection->race);
    const char *failure = connection->stage >= STAGE_RELAY   ? NULL
                          : connection->stage <= STAGE_CHECK ? "unresolved"
                                                             : "unreachable";
    if (connection->rule && connection->stage != STAGE_HEAR)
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

static bool end_at_sent_limit(const struct proxy *proxy, struct connection *connection)
{
    report_sent_limit(destination_of(connection), proxy->settings.rules.max_sent);
    return end(connection);
}

static bool deny(struct connection *connection, struct destination destination, const char *rule)
{
    report_denial(destination, rule, NULL);
    if (!connection->sent.moved && !connection->received.moved && connection->stage != STAGE_BROKER)
        connection->rule = NULL;
    return end(connection);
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

/* Watching anew is how a busy connection goes to the back of the queue. */
static bool watch(struct proxy *proxy, struct connection *connection, int fd)
{
    return connections_watch(proxy, (size_t)(connection - connections), fd);
}

static bool serve_queries(struct proxy *proxy, struct connection *connection)
{
    int result = 1;
    for (int queries = 0; result > 0 && queries < QUERIES_EACH_TURN; queries++)
        result = queries_take_from_stream(proxy, connection->client, connection->is_from_loopback);
    if (result == 0 || (result > 0 && watch(proxy, connection, connection->client)))
        return false;
    connection->sent.has_ended = connection->received.has_ended = true;
    return end(connection);
}

static bool find_name(struct proxy *proxy, struct connection *connection)
{
    if (!identify(proxy, connection->client, &connection->identity, &connection->race.targets))
        return false;
    connection->stage = STAGE_CHECK;
    return true;
}

/* Only while nothing has passed. */
static void start_again(struct connection *connection, enum stage stage)
{
    race_stop(&connection->race);
    fd_close(&connection->server);
    connection->address = connection->identity.given;
    connection->inspection = (struct inspection){0};
    connection->sent.cleared = 0;
    connection->awaited = NULL;
    connection->rule = NULL;
    connection->has_looked_up = false;
    connection->stage = stage;
}

static struct decision decide(const struct network_rules *rules, const struct connection *connection,
                              struct destination destination)
{
    return text_is(destination.name, connection->approved.text) ? network_decide_approved(rules, destination)
                                                                : network_decide(rules, destination);
}

static bool follow_verdict(struct connection *connection, const struct control_question *question)
{
    static const char *const reasons[] = {[VERDICT_NO] = "the answer was no",
                                          [VERDICT_TOO_LATE] = "\"agentrt approve\" did not answer in time",
                                          [VERDICT_TOO_MANY] = "too many questions have had no yes"};
    connection->question = question->number;
    connection->stage = question->verdict == VERDICT_PENDING ? STAGE_ASK : STAGE_CHECK;
    if (verdict_is_yes(question->verdict))
        connection->approved = question->name;
    if (!reasons[question->verdict])
        return true;
    report_denial(destination_of(connection), RULE_NETWORK, reasons[question->verdict]);
    return end(connection);
}

/* A client that has only stopped sending may still want its answer, so only a reset ends the wait. */
static bool await_verdict(struct proxy *proxy, struct connection *connection)
{
    (void)proxy;
    return poll(&(struct pollfd){connection->client, 0, 0}, 1, 0) == 1 && end(connection);
}

static bool use_late_lookup(struct proxy *proxy, struct connection *connection, const struct lookup *ended)
{
    connection->has_looked_up = true;
    connection->awaited =
        late_lookup_advance(proxy, &connection->identity.spoken, ended, &connection->race.targets);
    connection->stage = connection->awaited ? STAGE_LOOK_UP : STAGE_CHECK;
    return !connection->awaited;
}

/* With no server, only the broker can answer. */
static bool start_replay(struct proxy *proxy, struct connection *connection)
{
    struct destination destination = destination_of(connection);
    connection->brokerage = network_brokerage(&proxy->settings.rules, destination);
    if (connection->brokerage == NOT_BROKERED) {
        report_denial(destination, RULE_REPLAY, "the recording has nothing for this host and port");
        connection->rule = NULL;
        return end(connection);
    }
    inspection_start(&connection->inspection, connection->identity.spoken.text, destination.port);
    connection->is_tunnelled = true; /* so that the log names no address */
    connection->stage = STAGE_RELAY;
    return true;
}

/* The addresses that are checked here are the ones dialled: there is no second lookup to rebind. */
static bool check(struct proxy *proxy, struct connection *connection)
{
    const struct network_rules *rules = &proxy->settings.rules;
    struct destination destination = destination_of(connection);
    struct decision decision = decide(rules, connection, destination);
    if (!decision.is_allowed && network_may_ask(rules, destination)) {
        struct control_question question = request_approval(destination);
        return follow_verdict(connection, &question);
    }
    if (!decision.is_allowed)
        return deny(connection, destination, decision.rule);
    if (allowance_is_spent())
        return end_at_sent_limit(proxy, connection);
    connection->rule = decision.rule;
    if (rules->is_replay)
        return start_replay(proxy, connection);
    if (!connection->has_looked_up && late_lookup_is_needed(proxy, &connection->identity))
        return use_late_lookup(proxy, connection, NULL);

    connection->brokerage = network_brokerage(rules, destination);
    if (destination.name && rules->mode != NETWORK_PUBLIC &&
        !identity_needs_no_name(proxy, &connection->identity))
        inspection_start(&connection->inspection, connection->identity.spoken.text, destination.port);

    struct targets found = connection->race.targets, *targets = &connection->race.targets;
    bool is_inside = false;
    targets->count = 0;
    for (size_t i = 0; i < found.count; i++) {
        destination.address = &found.addresses[i];
        decision = decide(rules, connection, destination);
        if (decision.is_allowed) {
            targets->addresses[targets->count++] = found.addresses[i];
            is_inside =
                is_inside || address_classify(destination.address, &rules->host_addresses) != ADDRESS_PUBLIC;
        } else if (rules->upstream_proxy || (i + 1 == found.count && !targets->count)) {
            /* An upstream proxy looks the name up again, and might choose this one. */
            return deny(connection, destination, decision.rule);
        }
    }
    connection->is_tunnelled = rules->upstream_proxy && !is_inside;
    if (!connection->is_tunnelled && !found.count)
        return end(connection);
    if (!connection->is_tunnelled)
        connection->address = targets->addresses[0];
    connection->stage = STAGE_HEAR;
    return true;
}

/* The client's first bytes may show that we took it for the wrong one of an address's names. */
static bool correct_name(struct proxy *proxy, struct connection *connection)
{
    struct identity *identity = &connection->identity;
    struct host_name said = connection->inspection.other_name;
    if (connection->sent.moved || connection->received.moved)
        return false;
    if (identity_has_alias(proxy, identity, said.text)) {
        identity->spoken = said;
        inspection_start(&connection->inspection, identity->spoken.text, identity->port);
        return true;
    }
    /* Only once, or requests for two of the names would have us dial each in turn for ever. */
    if (connection->has_changed_name ||
        !identity_change(proxy, identity, said.text, &connection->race.targets))
        return false;
    connection->has_changed_name = true;
    start_again(connection, STAGE_CHECK);
    return true;
}

static bool fail_inspection(struct proxy *proxy, struct connection *connection)
{
    const struct inspection *inspection = &connection->inspection;
    bool is_other = text_is(inspection->rule, RULE_HOST_MISMATCH);
    struct destination wanted = {is_other ? inspection->other_name.text : inspection->name, NULL,
                                 connection->identity.port};
    return (is_other && correct_name(proxy, connection)) || deny(connection, wanted, inspection->rule);
}

/* On a web port the client speaks first, so one that asks for something else need not reach the server at
 * all. */
static bool hear(struct proxy *proxy, struct connection *connection)
{
    struct inspection *inspection = &connection->inspection;
    if (inspection->is_web_port && connection->brokerage == NOT_BROKERED &&
        !flow_inspect_ahead(&connection->sent, connection->client, inspection))
        return false;
    if (inspection->rule)
        return fail_inspection(proxy, connection);
    connection->stage = connection->is_tunnelled ? STAGE_FIND_PROXY : STAGE_DIAL;
    return true;
}

/* With the upstream proxy's IPv4 addresses, or if it has none, its IPv6 ones. */
static bool use_lookup(struct proxy *proxy, struct connection *connection, const struct lookup *lookup)
{
    if (lookup && !lookup->is_pending && !lookup->result.addresses.count && lookup->question.type == ns_t_a)
        lookup = resolver_look_up(proxy, (struct question){lookup->question.name, .type = ns_t_aaaa});
    if (!lookup)
        return end(connection);
    connection->awaited = lookup->is_pending ? lookup : NULL;
    if (lookup->is_pending)
        return false;
    struct targets *targets = &connection->race.targets;
    for (targets->count = 0; targets->count < MIN(lookup->result.addresses.count, MAX_TARGETS);
         targets->count++)
        targets->addresses[targets->count] = lookup->result.addresses.items[targets->count];
    connection->stage = STAGE_DIAL;
    return true;
}

static bool find_proxy(struct proxy *proxy, struct connection *connection)
{
    const struct allow_entry *upstream = proxy->settings.rules.upstream_proxy;
    if (upstream->kind == ENTRY_NAME)
        return use_lookup(proxy, connection,
                          resolver_look_up(proxy, (struct question){upstream->name, .type = ns_t_a}));
    connection->race.targets = (struct targets){{upstream->range.first}, 1};
    connection->stage = STAGE_DIAL;
    return true;
}

static bool dial(struct proxy *proxy, struct connection *connection)
{
    struct race *race = &connection->race;
    size_t index = (size_t)(connection - connections);
    int server =
        connection->is_tunnelled
            ? race_run(proxy, race, index, DIAL_UPSTREAM_PROXY,
                       (struct destination){.port = proxy->settings.rules.upstream_proxy->ports[0].first})
            : race_run(proxy, race, index, connection->is_incoming ? DIAL_INSIDE : DIAL_DESTINATION,
                       destination_of(connection));
    tick_at(race_due(race));
    if (server < 0)
        return server == RACE_LOST && end(connection);

    connection->server = server;
    connection->stage = connection->is_tunnelled ? STAGE_TUNNEL : STAGE_RELAY;
    if (connection->is_tunnelled)
        return upstream_ask(server, destination_of(connection)) || end(connection);
    connection->address = race->targets.addresses[race->winner];
    for (size_t i = 0; i < race->winner; i++)
        if (race->is_silent[i])
            names_note_slow(connection->identity.spoken.text, &race->targets.addresses[i]);
    return true;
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
    if (connection->session) {
        connection->stage = STAGE_BROKER;
        return session_take_server(connection->session, proxy, connection->server) || end(connection);
    }
    if (brokered == MAX_BROKERED || !(connection->session = session_start(
                                          proxy, destination, connection->brokerage == BROKERED_AND_LISTED,
                                          connection->client, connection->server)))
        return deny(connection, destination, RULE_NETWORK_LIMIT);
    brokered++;
    tick_at(clock_milliseconds() + LOOK_FOR_LATE_SESSIONS);
    connection->stage = STAGE_BROKER;
    return true;
}

static bool broker(struct proxy *proxy, struct connection *connection)
{
    enum session_status status = session_advance(connection->session);
    if (status == SESSION_NEEDS_SERVER) {
        fd_close(&connection->server);
        connection->stage = STAGE_DIAL;
        return true;
    }
    if (status == SESSION_WAITS ||
        (status == SESSION_YIELDS && watch(proxy, connection, connection->client) &&
         (connection->server < 0 || watch(proxy, connection, connection->server))))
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
    if (inspection->rule)
        return fail_inspection(proxy, connection);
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
    [STAGE_QUERIES] = serve_queries, [STAGE_IDENTIFY] = find_name,
    [STAGE_CHECK] = check,           [STAGE_HEAR] = hear,
    [STAGE_FIND_PROXY] = find_proxy, [STAGE_DIAL] = dial,
    [STAGE_TUNNEL] = tunnel,         [STAGE_RELAY] = relay,
    [STAGE_BROKER] = broker,         [STAGE_ASK] = await_verdict,
};

void connections_attend(struct proxy *proxy, size_t index)
{
    struct connection *connection = &connections[index];
    while (connection->stage != STAGE_FREE && !connection->awaited &&
           stages[connection->stage](proxy, connection))
        continue;

    connection->is_held_back = allowance_take_shortage() && connection->stage != STAGE_FREE;
    if (connection->is_held_back && allowance_is_spent())
        end_at_sent_limit(proxy, connection);
    else if (connection->is_held_back)
        tick_at(clock_milliseconds() + ALLOWANCE_PAUSE);
}

void connections_resume(struct proxy *proxy, const struct lookup *lookup)
{
    for (size_t i = 0; i < places; i++)
        if (connections[i].awaited == lookup &&
            (connections[i].stage == STAGE_LOOK_UP ? use_late_lookup : use_lookup)(proxy, &connections[i],
                                                                                   lookup))
            connections_attend(proxy, i);
}

void connections_hear_answer(struct proxy *proxy, const struct control_question *question)
{
    for (size_t i = 0; i < places; i++)
        if (connections[i].stage == STAGE_ASK && connections[i].question == question->number &&
            follow_verdict(&connections[i], question))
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
           !network_decide(&proxy->settings.rules, destination_of(connection)).is_allowed;
}

void connections_accept(struct proxy *proxy, size_t listener)
{
    union socket_address peer, original;
    socklen_t length = sizeof original;
    struct address source, address;
    struct destination destination = {.address = &address};
    __attribute__((cleanup(reset))) int client =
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
    if (!connection || !watch(proxy, connection, client)) {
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
    connections_attend(proxy, (size_t)(connection - connections));
}

void connections_accept_published(struct proxy *proxy, size_t listener_and_port)
{
    __attribute__((cleanup(reset))) int client =
        accept4((uint16_t)listener_and_port, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct connection *connection = client >= 0 ? find_place() : NULL;
    if (!connection || !watch(proxy, connection, client))
        return;
    *connection = (struct connection){STAGE_DIAL,
                                      fd_take(&client),
                                      -1,
                                      .is_incoming = true,
                                      .identity.port = (uint16_t)(listener_and_port >> 16),
                                      .race.targets = identity_localhost(true)};
    connections_attend(proxy, (size_t)(connection - connections));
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
        next_tick = brokered ? now + LOOK_FOR_LATE_SESSIONS : 0;
        resume_held_back(proxy);
        for (size_t i = 0; i < places; i++)
            if (connections[i].stage == STAGE_DIAL || connections[i].stage == STAGE_BROKER)
                connections_attend(proxy, i);
    }
    return clock_wait_until(next_tick);
}

void connections_review(struct proxy *proxy, bool has_other_broker_rules)
{
    const struct network_rules *rules = &proxy->settings.rules;
    for (struct connection *connection = connections; connection < connections + places; connection++) {
        if (connection->stage <= STAGE_QUERIES || connection->is_incoming)
            continue;
        /* Its session, which waits for a second socket, was made under the old rules. */
        if (connection->stage < STAGE_RELAY && connection->session) {
            end(connection);
            continue;
        }
        /* What it has yet to dial was checked by the old rules. */
        if (connection->stage < STAGE_RELAY) {
            start_again(connection, STAGE_IDENTIFY);
            if (!watch(proxy, connection, connection->client))
                end(connection);
            continue;
        }
        struct destination destination = destination_of(connection);
        struct decision decision = decide(rules, connection, destination);
        /* One that was let pass unread, as in mode `public`, cannot be vouched for by its name alone. */
        bool is_unread = destination.name && !connection->inspection.name && rules->mode != NETWORK_PUBLIC &&
                         !identity_needs_no_name(proxy, &connection->identity);
        if (!decision.is_allowed || is_unread)
            deny(connection, destination, is_unread ? RULE_NETWORK : decision.rule);
        else if (connection->brokerage != network_brokerage(rules, destination) ||
                 (connection->brokerage != NOT_BROKERED && has_other_broker_rules))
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
