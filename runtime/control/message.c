#include "runtime/control/message.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "specs/base/fd.h"

struct header {
    uint32_t version, type, wants_answer;
    uint32_t roles; /* a bit for each descriptor that comes with it, in that order */
};

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(CONTROL_ROLES * sizeof(int))];
};

static bool is_ready(int socket, short event, int patience)
{
    errno = EAGAIN;
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){socket, event, 0}, 1, patience)) == 1;
}

int control_send(int socket, const struct control_message *message)
{
    struct header header = {CONTROL_VERSION, message->type, message->wants_answer, 0};
    union rights rights = {.space = {0}};
    size_t size = 0;
    for (unsigned role = 0; role < CONTROL_ROLES; role++) {
        if (message->fds[role] <= 0)
            continue;
        header.roles |= 1U << role;
        memcpy(rights.space + CMSG_LEN(size), &message->fds[role], sizeof(int));
        size += sizeof(int);
    }
    rights.header = (struct cmsghdr){CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};

    struct iovec parts[] = {{&header, sizeof header}, {(void *)message->body, message->length}};
    struct msghdr datagram = {.msg_iov = parts,
                              .msg_iovlen = 2,
                              .msg_control = &rights,
                              .msg_controllen = size ? CMSG_SPACE(size) : 0};
    while (sendmsg(socket, &datagram, MSG_NOSIGNAL | MSG_DONTWAIT) < 0) {
        errno = errno == EPIPE ? ECONNRESET : errno;
        if (errno != EAGAIN || !is_ready(socket, POLLOUT, CONTROL_PATIENCE))
            return -1;
    }
    return 0;
}

/* A descriptor for which the header has no role is closed, so that a hostile sender cannot use up ours. */
static void assign_roles(const union rights *rights, uint32_t roles, struct control_message *message)
{
    unsigned role = 0;
    for (size_t at = CMSG_LEN(0); at < rights->header.cmsg_len; at += sizeof(int), role++) {
        int fd;
        memcpy(&fd, rights->space + at, sizeof fd);
        while (role < CONTROL_ROLES && !(roles & 1U << role))
            role++;
        if (role < CONTROL_ROLES)
            message->fds[role] = fd;
        else
            close(fd);
    }
}

int control_receive(struct arena *arena, int socket, int patience, struct control_message *message)
{
    *message = (struct control_message){.body = ""};
    array_each (fd, message->fds)
        *fd = -1;
    if (patience && !is_ready(socket, POLLIN, patience))
        return -1;

    struct header header = {0};
    union rights rights = {.space = {0}};
    static char body[CONTROL_BODY_BYTES]; /* on the stack, every page of it would be touched */
    struct iovec parts[] = {{&header, sizeof header}, {body, sizeof body}};
    struct msghdr datagram = {
        .msg_iov = parts, .msg_iovlen = 2, .msg_control = &rights, .msg_controllen = sizeof rights};
    ssize_t length = recvmsg(socket, &datagram, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    if (length < 0)
        return -1;
    assign_roles(&rights, header.roles, message);
    if (length < (ssize_t)sizeof header || header.version != CONTROL_VERSION ||
        datagram.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
        control_close(message);
        errno = length == 0 ? ECONNRESET : EPROTO;
        return -1;
    }

    message->type = header.type;
    message->wants_answer = header.wants_answer;
    message->length = (size_t)length - sizeof header;
    message->body = arena_copy(arena, body, message->length);
    explicit_bzero(body, message->length); /* it may have been a secret */
    return 0;
}

void control_close(struct control_message *message)
{
    array_each (fd, message->fds)
        if (*fd > 0)
            fd_close(fd);
}

int control_await(struct arena *arena, int socket, int patience, const char *peer,
                  struct control_message *answer, struct error *err)
{
    if (control_receive(arena, socket, patience, answer) < 0)
        return error_errno(err, "%s does not answer", peer);
    if (answer->type == CONTROL_DONE)
        return 0;
    const char *message = answer->body;
    error_record(err, 0, "%.1000s", message);
    if (answer->length == strlen(message) + 2)
        err->kind = (uint8_t)message[answer->length - 1];
    return -1;
}

int control_call(struct arena *arena, int socket, int patience, const char *peer,
                 struct control_message message, struct control_message *answer, struct error *err)
{
    message.wants_answer = true;
    if (control_send(socket, &message) < 0)
        return error_errno(err, "%s does not answer", peer);
    return control_await(arena, socket, patience, peer, answer, err);
}

int control_answer(int socket, const struct control_message *request, int result,
                   struct control_message answer, const struct error *err)
{
    char failure[sizeof err->message + 1];
    answer.type = CONTROL_DONE;
    if (result < 0) {
        int length = snprintf(failure, sizeof failure, "%s", err->message);
        failure[length + 1] = (char)err->kind;
        answer = (struct control_message){CONTROL_FAILED, .body = failure, .length = (size_t)length + 2};
    }
    return request->wants_answer ? control_send(socket, &answer) : 0;
}

int control_pair(int *ours, int *theirs, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "socketpair");
    *ours = ends[0];
    *theirs = ends[1];
    return 0;
}

int control_listen(int directory, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" CONTROL_SOCKET, directory);
    unlinkat(directory, CONTROL_SOCKET, 0);
    auto_close int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "create " CONTROL_SOCKET);
    return fd_take(&fd);
}
