#include "runtime/proxy/upstream.h"

#include <errno.h>
#include <fnmatch.h>
#include <poll.h>

#define ANSWER_BYTES 4096
#define END_OF_HEAD "\r\n\r\n"

bool upstream_ask(int proxy, struct destination destination)
{
    auto_arena struct arena arena = {0};
    const char *host =
        destination.name ? destination.name : arena_string(&arena, address_format(destination.address).text);
    const char *target =
        arena_format(&arena, strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, destination.port);
    const char *request = arena_format(&arena, "CONNECT %s HTTP/1.1\r\nHost: %s" END_OF_HEAD, target, target);
    return send(proxy, request, strlen(request), 0) == (ssize_t)strlen(request);
}

int upstream_hear(int proxy)
{
    /* Before the peek, or an answer and its end could both arrive between the two. */
    bool has_ended = poll(&(struct pollfd){proxy, POLLRDHUP, 0}, 1, 0) == 1;
    char answer[ANSWER_BYTES + 1] = {0};
    ssize_t length = recv(proxy, answer, ANSWER_BYTES, MSG_PEEK);
    const char *end = strstr(answer, END_OF_HEAD);
    if (!end)
        return has_ended || length == ANSWER_BYTES || (length < 0 && errno != EAGAIN) ? -1 : 0;
    length = end + strlen(END_OF_HEAD) - answer;
    bool is_granted = fnmatch("HTTP/1.[01] 2[0-9][0-9]*", answer, 0) == 0;
    return is_granted && recv(proxy, answer, (size_t)length, 0) == length ? 1 : -1;
}
