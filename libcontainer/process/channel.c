#include "libcontainer/process/channel.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "specs/base/fd.h"

_Static_assert(sizeof(struct message) <= PIPE_BUF, "a message must cross a FIFO in one piece");

int channel_send(int channel, const struct message *message, int fd)
{
    return fd < 0 ? fd_write_all(channel, message, sizeof *message)
                  : fd_send(channel, message, sizeof *message, fd);
}

int channel_receive(int channel, struct message *message, int *fd)
{
    ssize_t length;
    /* A peer that left with our message unread causes one ECONNRESET, and its own messages follow. */
    do
        length =
            fd ? fd_receive(channel, message, sizeof *message, fd) : read(channel, message, sizeof *message);
    while (length < 0 && (errno == EINTR || errno == ECONNRESET));
    if (length == 0)
        *message = (struct message){.type = MESSAGE_NONE};
    else if (length > 0 && length != sizeof *message)
        errno = EPROTO;
    message->text.message[sizeof message->text.message - 1] = '\0';
    return length == 0 || length == sizeof *message ? 0 : -1;
}
