#include "runtime/network/resolv_conf.h"

#include <arpa/inet.h>
#include <sys/param.h>
#include <unistd.h>

#include "specs/base/number.h"
#include "specs/base/text.h"
#include "specs/host_name.h"

#define MAX_DOTS 15
#define USUAL_TIMEOUT 5
#define MAX_TIMEOUT 30
#define DOCKER_FORWARDERS "# ExtServers: ["

/* Libc also takes the old forms of an IPv4 address, such as 127.1. */
static void add_server(struct arena *arena, struct nameservers *servers, const char *word)
{
    const char *zone = strchr(word, '%');
    struct nameserver server = {.zone = zone ? zone + 1 : NULL};
    struct in_addr ipv4;
    if (inet_aton(word, &ipv4))
        server.address = address_from_ipv4(&ipv4);
    else if (!address_parse(arena_copy(arena, word, strcspn(word, "%")), &server.address))
        return;
    *list_add(arena, servers) = server;
}

static void read_number(const char *word, const char *key, int most, int *value)
{
    uint64_t number;
    if (text_after(word, key) && number_parse(text_after(word, key), UINT32_MAX, &number))
        *value = (int)MIN(number, (uint64_t)most);
}

static void read_word(struct arena *arena, struct resolv_conf *conf, const char *key, const char *word)
{
    struct host_name domain;
    if (text_is(key, "nameserver"))
        add_server(arena, &conf->servers, word);
    if (text_is_one_of(key, "search domain") && host_name_parse(word, strlen(word), &domain))
        strings_add(arena, &conf->search, arena_string(arena, domain.text));
    if (text_is(key, "options")) {
        read_number(word, "ndots:", MAX_DOTS, &conf->dots);
        read_number(word, "timeout:", MAX_TIMEOUT, &conf->timeout);
        conf->uses_tcp = conf->uses_tcp || text_is(word, "use-vc");
    }
}

struct resolv_conf resolv_conf_parse(struct arena *arena, const char *text)
{
    struct resolv_conf conf = {.text = text, .dots = 1, .timeout = USUAL_TIMEOUT};
    split_each (line, arena, text, '\n') {
        const char *listed = text_after(line, DOCKER_FORWARDERS);
        split_each (word, arena, listed ? arena_copy(arena, listed, strcspn(listed, "]")) : "", ' ')
            add_server(arena, &conf.forwarders, word);

        char *rest, *key = strtok_r(arena_copy(arena, line, strcspn(line, "#;")), " \t\r", &rest);
        if (text_is_one_of(key, "search domain"))
            conf.search.count = 0;
        for (const char *word; key && (word = strtok_r(NULL, " \t\r", &rest));) {
            read_word(arena, &conf, key, word);
            key = text_is_one_of(key, "nameserver domain") ? NULL : key; /* these take one word */
        }
    }
    return conf;
}

struct resolv_conf resolv_conf_read(struct arena *arena, int fd, bool is_on_host)
{
    char text[RESOLV_CONF_BYTES];
    ssize_t length = pread(fd, text, sizeof text, 0);
    struct resolv_conf conf = resolv_conf_parse(arena, arena_copy(arena, text, (size_t)MAX(length, 0)));
    if (is_on_host && !conf.servers.count)
        add_server(arena, &conf.servers, "127.0.0.1");
    return conf;
}

size_t resolv_conf_stem(const struct resolv_conf *conf, const char *name)
{
    size_t stem = strlen(name);
    list_each (domain, conf->search)
        if (host_name_is_below(name, *domain))
            stem = MIN(stem, strlen(name) - strlen(*domain) - 1);
    return stem;
}

bool resolv_conf_completes(const struct resolv_conf *conf, const char *name, const char *full)
{
    const char *rest = text_after(full, name);
    return rest && *rest == '.' && strings_contain(&conf->search, rest + 1);
}
