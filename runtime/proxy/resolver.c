/* Looks up allowed names, in queries of our own making, through c-ares and the container's resolvers. */
#define CARES_NO_DEPRECATED /* what replaces ares_set_socket_functions needs c-ares 1.34 */
#include <ares.h>
#include <errno.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

#include "runtime/proxy/proxy.h"

#include "specs/base/clock.h"
#include "specs/base/fd.h"

#define MAX_LOOKUPS 256
#define TRY_MILLISECONDS 2000
#define TRIES 2
#define LONGEST_KEEP_SECONDS 30

static struct {
    struct proxy *proxy;
    struct arena arena;
    struct resolv_conf conf;
    ares_channel channel; /* made at the first lookup */
    bool is_stale, is_stream;
    unsigned lookups;
} resolver;

/* The supervisor makes a socket only for a known address, so until c-ares names that, it gets a stand-in. */
static ares_socket_t open_socket(int family, int type, int protocol, void *proxy)
{
    (void)family, (void)protocol, (void)proxy;
    resolver.is_stream = type == SOCK_STREAM;
    return dup(STDIN_FILENO);
}

static int close_socket(ares_socket_t fd, void *proxy)
{
    (void)proxy;
    return close(fd);
}

static int connect_socket(ares_socket_t fd, const struct sockaddr *address, ares_socklen_t length,
                          void *proxy)
{
    (void)length, (void)proxy;
    struct address server;
    struct destination destination = {.address = &server};
    enum control_subject subject = resolver.is_stream ? DIAL_RESOLVER_BY_TCP : DIAL_RESOLVER_BY_UDP;
    auto_close int dialled =
        address_from_socket(address, &server, &destination.port) ? request_dial(subject, destination) : -1;
    bool is_dialled = dialled >= 0 && dup3(dialled, fd, 0) == fd;
    errno = is_dialled ? EINPROGRESS : ENETUNREACH;
    return is_dialled && !resolver.is_stream ? 0 : -1;
}

static ares_ssize_t receive(ares_socket_t fd, void *bytes, size_t capacity, int flags, struct sockaddr *from,
                            ares_socklen_t *length, void *proxy)
{
    (void)proxy;
    return recvfrom(fd, bytes, capacity, flags, from, length);
}

static ares_ssize_t send_parts(ares_socket_t fd, const struct iovec *parts, int count, void *proxy)
{
    (void)proxy;
    return writev(fd, parts, count);
}

static void watch_socket(void *proxy, ares_socket_t fd, int reads, int writes)
{
    /* If this fails, the lookup times out. */
    if (reads || writes)
        ignore_result(
            proxy_watch_fd(proxy, fd, EPOLLIN | (writes ? EPOLLOUT : 0), SOURCE_RESOLVER, (size_t)fd));
}

const struct resolv_conf *resolver_settings(struct proxy *proxy)
{
    auto_arena struct arena arena = {0};
    struct resolv_conf conf = resolv_conf_read(&arena, proxy->resolv_conf);
    if (!text_is(conf.text, resolver.conf.text)) {
        arena_free(&resolver.arena);
        resolver.conf = resolv_conf_parse(&resolver.arena, arena_string(&resolver.arena, conf.text));
        resolver.is_stale = true;
    }
    return &resolver.conf;
}

/* Everything is given, so that nothing comes from the host's files. */
static bool open_channel(struct proxy *proxy)
{
    static const struct ares_socket_functions functions = {open_socket, close_socket, connect_socket, receive,
                                                           send_parts};
    const struct resolv_conf *conf = resolver_settings(proxy);
    if (resolver.channel && (!resolver.is_stale || resolver.lookups))
        return true;
    if (resolver.channel)
        ares_destroy(resolver.channel);
    resolver.channel = NULL;
    resolver.proxy = proxy;
    resolver.is_stale = false;

    auto_arena struct arena arena = {0};
    struct strings servers = {0};
    list_each (server, conf->servers)
        strings_add(
            &arena, &servers,
            arena_format(&arena, address_is_ipv4(server) ? "%s" : "[%s]", address_format(server).text));
    struct ares_options options = {.timeout = TRY_MILLISECONDS,
                                   .tries = TRIES,
                                   .ndots = conf->dots,
                                   .domains = strings_vector(&arena, &conf->search),
                                   .ndomains = (int)conf->search.count,
                                   .lookups = "b",
                                   .sock_state_cb = watch_socket,
                                   .sock_state_cb_data = proxy};
    if (!servers.count ||
        ares_init_options(&resolver.channel, &options,
                          ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_NDOTS | ARES_OPT_DOMAINS |
                              ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB) != ARES_SUCCESS)
        return false;
    ares_set_socket_functions(resolver.channel, &functions, proxy);
    resolver.is_stale =
        ares_set_servers_ports_csv(resolver.channel, strings_join(&arena, &servers, ",")) != ARES_SUCCESS;
    return !resolver.is_stale;
}

static void keep_addresses(void *argument, int status, int timeouts, struct ares_addrinfo *result)
{
    (void)timeouts;
    struct known_name *known = argument;
    /* Behind a corporate proxy names often do not resolve, and every connection would wait to learn that. */
    int seconds =
        status == ARES_SUCCESS || resolver.proxy->settings.rules.upstream_proxy ? LONGEST_KEEP_SECONDS : 0;
    const int families[] = {AF_INET, AF_INET6};
    array_each (family, families) {
        size_t limit = known->address_count + MAX_ADDRESSES / array_length(families);
        for (const struct ares_addrinfo_node *node = result ? result->nodes : NULL; node;
             node = node->ai_next) {
            if (node->ai_family == *family && known->address_count < limit)
                known->address_count +=
                    address_from_socket(node->ai_addr, &known->addresses[known->address_count], NULL);
            seconds = MIN(seconds, MAX(node->ai_ttl, 0));
        }
    }
    if (result)
        ares_freeaddrinfo(result);
    known->expires = clock_milliseconds() + (uint64_t)seconds * 1000;
    known->is_resolving = false;
    names_resume(known);
    connections_resume(resolver.proxy, known);
    resolver.lookups--; /* last, so that what resumes does not replace the channel beneath c-ares */
}

bool resolver_ensure(struct proxy *proxy, struct known_name *known)
{
    if (known->is_resolving || clock_milliseconds() < known->expires)
        return !known->is_resolving;
    known->address_count = 0;
    if (resolver.lookups == MAX_LOOKUPS || !open_channel(proxy))
        return true;
    known->is_resolving = true;
    resolver.lookups++;
    ares_getaddrinfo(resolver.channel, known->name.text, NULL,
                     &(struct ares_addrinfo_hints){.ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC},
                     keep_addresses, known);
    return false;
}

void resolver_attend(struct proxy *proxy, size_t socket)
{
    (void)proxy;
    if (resolver.channel)
        ares_process_fd(resolver.channel, (int)socket, (int)socket);
}

int resolver_tick(void)
{
    struct timeval left;
    if (!resolver.lookups)
        return -1;
    ares_process_fd(resolver.channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    return ares_timeout(resolver.channel, NULL, &left) ? (int)(left.tv_sec * 1000 + left.tv_usec / 1000 + 1)
                                                       : -1;
}
