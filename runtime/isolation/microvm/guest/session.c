/* The guest's end of a session: it takes a job, runs it and reports how it ended. */
#include <errno.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "libcontainer/process/pidfd.h"
#include "runtime/isolation/microvm/guest/container.h"
#include "runtime/isolation/microvm/guest/guest.h"
#include "runtime/isolation/microvm/wire/relay.h"
#include "specs/base/cursor.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

struct session {
    struct arena arena;
    struct relay relay;
    struct job job;
    struct launch launch;
    struct winsize size;
};

static void take_size(struct session *session, const struct frame *frame)
{
    struct cursor cursor = cursor_over(frame->payload, frame->length);
    session->size.ws_row = (unsigned short)cursor_number(&cursor, 2);
    session->size.ws_col = (unsigned short)cursor_number(&cursor, 2);
}

static int take_job(struct session *session, struct error *err)
{
    struct text text = text_new(&session->arena);
    struct frame frame;
    do {
        if (relay_receive(&session->relay, &frame, err) < 0)
            return -1;
        if (frame.type == FRAME_RESIZE)
            take_size(session, &frame);
        if (frame.type == FRAME_DATA) {
            text_add_bytes(&text, frame.payload, frame.length);
            relay_send(&session->relay, (struct frame){.type = FRAME_TAKEN, .value = STREAM_JOB});
        }
    } while (frame.type != FRAME_END);
    if (shape_parse(&session->arena, &job_shape, &text, DIALECT_OCI, &session->job, err) < 0)
        return error_context(err, "the job");
    session->job.config.process.console_size =
        (struct oci_console_size){session->size.ws_row, session->size.ws_col};
    return 0;
}

/* The launched process inherits our stdio, so put pipes to the relay there. */
static int make_pipes(struct session *session, struct error *err)
{
    for (int name = 0; name < RELAY_STREAMS; name++) {
        int ends[2], ours = name == STREAM_INPUT;
        if (pipe2(ends, O_CLOEXEC) < 0 || dup2(ends[!ours], name) < 0 ||
            fcntl(ends[ours], F_SETFL, O_NONBLOCK) < 0)
            return error_errno(err, "make a pipe");
        close(ends[!ours]);
        session->relay.streams[name].fd = ends[ours];
    }
    return 0;
}

static void leave_stdio_to_process(struct session *session)
{
    int terminal = session->launch.terminal;
    if (terminal >= 0)
        fcntl(terminal, F_SETFL, O_NONBLOCK);
    for (int name = 0; name < RELAY_STREAMS; name++) {
        int *fd = &session->relay.streams[name].fd;
        if (terminal >= 0) {
            fd_close(fd);
            *fd = name == STREAM_ERRORS ? -1 : fcntl(terminal, F_DUPFD_CLOEXEC, RELAY_STREAMS);
        }
        close(name);
    }
}

/* The exit code that an engine would give for the same error from `create`. */
static int code_for_failure(const struct error *err)
{
    if (err->code == ENOENT || err->kind == ERROR_PROGRAM_MISSING)
        return 127;
    return err->code == EACCES || err->code == ENOEXEC ? 126 : 125;
}

/* Returns the exit code, or -1 if the host's end has gone. */
static int attend(struct session *session, struct error *err)
{
    struct relay *relay = &session->relay;
    const struct launch *launch = &session->launch;
    int code = -1;
    while (code < 0 || !relay_is_drained(relay)) {
        struct frame frame;
        int event = relay_turn(relay, code < 0 ? launch->pidfd : -1, &frame, err);
        if (event < 0)
            return -1;
        if (event == RELAY_WOKEN) {
            code = process_reap(launch->pid);
            relay_finish(relay);
        } else if (event == RELAY_FRAME && frame.type == FRAME_SIGNAL) {
            ignore_result(process_signal(launch->pidfd, frame.value)); /* it may have ended */
        } else if (event == RELAY_FRAME && frame.type == FRAME_RESIZE) {
            take_size(session, &frame);
            ioctl(launch->terminal, TIOCSWINSZ, &session->size);
        }
        if (event == RELAY_FRAME)
            relay_send(relay, (struct frame){.type = FRAME_TAKEN, .value = STREAM_JOB});
    }
    return code;
}

void guest_session(int socket, bool is_init)
{
    static struct session session = {.relay.side = SIDE_GUEST};
    struct launch *launch = &session.launch;
    struct error err;
    session.relay.socket = socket;
    if (take_job(&session, &err) < 0 || make_pipes(&session, &err) < 0 ||
        guest_launch(&session.arena, &session.job, is_init, launch, &err) < 0 ||
        launch_proceed(launch, &err) < 0 || launch_await(launch, MESSAGE_NONE, &err) < 0) {
        relay_send(&session.relay, (struct frame){FRAME_EXIT, (uint8_t)code_for_failure(&err), err.message,
                                                  .length = strlen(err.message)});
        launch_abort(launch);
        return;
    }
    launch_close(launch);
    leave_stdio_to_process(&session);
    relay_send(&session.relay, (struct frame){.type = FRAME_STARTED});

    int code = attend(&session, &err);
    if (code < 0) {
        ignore_result(process_signal(launch->pidfd, SIGKILL));
        return;
    }
    if (is_init)
        sync(); /* the machine is not shut down, only ended */
    relay_send(&session.relay, (struct frame){.type = FRAME_EXIT, .value = (uint8_t)code});
}
