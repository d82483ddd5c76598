#include "runtime/network/resolv_conf.h"

#include <sys/param.h>
#include <unistd.h>

#include "specs/base/number.h"
#include "specs/base/text.h"
#include "specs/host_name.h"

#define MAX_DOTS 15

static void read_word(struct arena *arena, struct resolv_conf *conf, const char *key, const char *word)
{
    struct address server;
    struct host_name domain;
    uint64_t dots;
    const char *number = text_after(word, "ndots:");
    if (text_is(key, "nameserver") && address_parse(word, &server))
        *list_add(arena, &conf->servers) = server;
    if (text_is_one_of(key, "search domain") && host_name_parse(word, strlen(word), &domain))
        strings_add(arena, &conf->search, arena_string(arena, domain.text));
    if (text_is(key, "options") && number && number_parse(number, MAX_DOTS, &dots))
        conf->dots = (int)dots;
}

struct resolv_conf resolv_conf_parse(struct arena *arena, const char *text)
{
    struct resolv_conf conf = {.text = text, .dots = 1};
    struct strings lines = strings_split(arena, text, '\n');
    list_each (line, lines) {
        char *rest, *key = strtok_r(arena_copy(arena, *line, strcspn(*line, "#;")), " \t\r", &rest);
        if (key && text_is_one_of(key, "search domain"))
            conf.search.count = 0;
        for (const char *word; key && (word = strtok_r(NULL, " \t\r", &rest));)
            read_word(arena, &conf, key, word);
    }
    return conf;
}

struct resolv_conf resolv_conf_read(struct arena *arena, int fd)
{
    char text[RESOLV_CONF_BYTES];
    ssize_t length = pread(fd, text, sizeof text, 0);
    return resolv_conf_parse(arena, arena_copy(arena, text, length > 0 ? (size_t)length : 0));
}

size_t resolv_conf_stem(const struct resolv_conf *conf, const char *name)
{
    size_t stem = strlen(name);
    list_each (domain, conf->search)
        if (host_name_is_below(name, *domain))
            stem = MIN(stem, strlen(name) - strlen(*domain) - 1);
    return stem;
}
