#include "runtime/isolation/microvm/wire/switchboard.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define FREE 0

static bool can_queue(const struct switchboard *board)
{
    return sizeof board->out.bytes - board->out.length >= FRAME_MAX_BYTES;
}

static void queue(struct switchboard *board, const struct frame *frame)
{
    board->out.length += frame_write(frame, board->out.bytes + board->out.length);
}

static void drop_front(struct frame_buffer *buffer, size_t length)
{
    buffer->length -= length;
    memmove(buffer->bytes, buffer->bytes + length, buffer->length);
}

/* MAX_SESSIONS if there is none. */
static size_t find_line(const struct switchboard *board, uint32_t session)
{
    size_t index = 0;
    while (index < MAX_SESSIONS && board->lines[index].session != session)
        index++;
    return index;
}

static void hang_up(struct line *line)
{
    close(line->socket);
    line->session = FREE;
}

bool switchboard_has_room(const struct switchboard *board)
{
    return can_queue(board) && find_line(board, FREE) < MAX_SESSIONS && board->last_session < UINT32_MAX;
}

void switchboard_add(struct switchboard *board, int socket)
{
    board->lines[find_line(board, FREE)] = (struct line){++board->last_session, socket};
    queue(board, &(struct frame){FRAME_OPEN, .session = board->last_session});
}

void switchboard_watch(const struct switchboard *board, struct pollfd watches[SWITCHBOARD_WATCHES])
{
    watches[0] = (struct pollfd){board->port, (short)(POLLIN | (board->out.length ? POLLOUT : 0)), 0};
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        const struct line *line = &board->lines[i];
        watches[1 + i] = (struct pollfd){line->session && can_queue(board) ? line->socket : -1, POLLIN, 0};
    }
}

static void collect(struct switchboard *board, struct line *line)
{
    uint8_t bytes[FRAME_MAX_BYTES];
    struct frame frame;
    ssize_t length = recv(line->socket, bytes, sizeof bytes, MSG_DONTWAIT);
    /* A reset only says that the process left frames unread. Its own last ones are still to come. */
    if (length < 0 && (errno == EAGAIN || errno == ECONNRESET))
        return;
    if (length <= 0 || frame_read(bytes, (size_t)length, board->side, &frame, UNREAD_ERROR) <= 0)
        frame = (struct frame){.type = FRAME_CLOSE};
    frame.session = line->session;
    queue(board, &frame);
    if (frame.type == FRAME_CLOSE)
        hang_up(line);
}

static int open_line(struct switchboard *board, uint32_t session, struct error *err)
{
    size_t index = find_line(board, FREE);
    int socket = index < MAX_SESSIONS ? board->open(session) : -1;
    if (socket < 0)
        return error_errno(err, "start a session");
    board->lines[index] = (struct line){session, socket};
    return 0;
}

static int deliver(struct switchboard *board, const struct frame *frame, const uint8_t *bytes, size_t size,
                   struct error *err)
{
    if (frame->type == FRAME_OPEN)
        return open_line(board, frame->session, err);
    size_t index = find_line(board, frame->session);
    if (frame->session == FREE || index == MAX_SESSIONS)
        return 0; /* it crossed our FRAME_CLOSE */
    struct line *line = &board->lines[index];
    board->has_started |= frame->type == FRAME_STARTED;
    if (frame->type == FRAME_CLOSE)
        hang_up(line);
    /* Only a sender that does not wait for its turn can fill the socket. That ends the session. */
    else if (send(line->socket, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno == EAGAIN)
        shutdown(line->socket, SHUT_RDWR);
    return 0;
}

static int read_port(struct switchboard *board, struct error *err)
{
    struct frame_buffer *in = &board->in;
    ssize_t length = read(board->port, in->bytes + in->length, sizeof in->bytes - in->length);
    if (length < 0 && errno == EAGAIN)
        return 0;
    if (length <= 0)
        return error_code(err, EPIPE, "read from the serial port");
    in->length += (size_t)length;

    struct frame frame;
    size_t used = 0;
    int size;
    while ((size = frame_read(in->bytes + used, in->length - used, side_opposite(board->side), &frame, err)) >
           0) {
        if (deliver(board, &frame, in->bytes + used, (size_t)size, err) < 0)
            return -1;
        used += (size_t)size;
    }
    drop_front(in, used);
    return size;
}

int switchboard_serve(struct switchboard *board, const struct pollfd watches[SWITCHBOARD_WATCHES],
                      struct error *err)
{
    /* Start from a different line each time, so that a busy one does not starve those after it. */
    board->turn++;
    for (size_t i = 0; i < MAX_SESSIONS && can_queue(board); i++) {
        size_t index = (board->turn + i) % MAX_SESSIONS;
        if (watches[1 + index].revents)
            collect(board, &board->lines[index]);
    }
    /* If the other side has gone, reading says so. */
    ssize_t written = board->out.length ? write(board->port, board->out.bytes, board->out.length) : 0;
    if (written > 0)
        drop_front(&board->out, (size_t)written);
    return watches[0].revents & ~POLLOUT ? read_port(board, err) : 0;
}
