/* The host's end of a session: it stands in for the process in the guest. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "runtime/isolation/microvm/job.h"
#include "runtime/isolation/microvm/launcher/launcher.h"
#include "runtime/isolation/microvm/wire/relay.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

/* Until the guest is up there is no program to pass these to. Returns the signal's number, 0 or -1. */
static int await_guest(int socket, struct error *err)
{
    const int stopping[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT};
    struct signalfd_siginfo signal = {0};
    sigset_t set;
    sigemptyset(&set);
    array_each (number, stopping)
        sigaddset(&set, *number);
    auto_close int signals = signalfd(-1, &set, SFD_CLOEXEC);
    struct pollfd watches[] = {{socket, POLLIN, 0}, {signals, POLLIN, 0}};
    if (signals < 0 || TEMP_FAILURE_RETRY(poll(watches, array_length(watches), -1)) < 0 ||
        (watches[1].revents && read(signals, &signal, sizeof signal) < 0))
        return error_errno(err, "wait for the guest");
    return (int)signal.ssi_signo;
}

/* Returns as await_guest does. */
static int send_job(struct arena *arena, struct relay *relay, struct error *err)
{
    const char *piece;
    for (size_t i = 0; (piece = getenv(arena_format(arena, JOB_VARIABLE, i))); i++) {
        struct frame answer;
        relay_send(relay, (struct frame){FRAME_DATA, STREAM_JOB, piece,
                                         .length = strnlen(piece, FRAME_MAX_PAYLOAD)});
        int stopped = await_guest(relay->socket, err);
        if (stopped)
            return stopped;
        if (relay_receive(relay, &answer, err) < 0)
            return -1;
        if (answer.type != FRAME_TAKEN)
            return error_set(err, "the guest did not take the job");
    }
    relay_send(relay, (struct frame){.type = FRAME_END, .value = STREAM_JOB});
    return 0;
}

static void send_size(const struct relay *relay)
{
    struct winsize size = {0};
    ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    const uint8_t bytes[] = {(uint8_t)(size.ws_row >> 8), (uint8_t)size.ws_row, (uint8_t)(size.ws_col >> 8),
                             (uint8_t)size.ws_col};
    relay_send(relay, (struct frame){FRAME_RESIZE, .payload = bytes, .length = sizeof bytes});
}

/* The guest's terminal does the echoing and editing. */
static int make_raw(struct error *err)
{
    struct termios modes;
    if (tcgetattr(STDIN_FILENO, &modes) < 0)
        return error_errno(err, "read the terminal's modes");
    cfmakeraw(&modes);
    return tcsetattr(STDIN_FILENO, TCSANOW, &modes) < 0 ? error_errno(err, "set the terminal's modes") : 0;
}

/* Returns whether a frame was sent. */
static bool pass_signal(const struct relay *relay, int signals, bool has_terminal)
{
    struct signalfd_siginfo signal;
    if (read(signals, &signal, sizeof signal) != sizeof signal)
        return false;
    /* Those two are about our own child, and our own writes. */
    bool is_ours = (signal.ssi_signo == SIGCHLD && signal.ssi_code > 0) ||
                   (signal.ssi_signo == SIGPIPE && signal.ssi_pid == (uint32_t)getpid());
    if (signal.ssi_signo == SIGWINCH && has_terminal)
        send_size(relay);
    else if (!is_ours)
        relay_send(relay, (struct frame){.type = FRAME_SIGNAL, .value = (uint8_t)signal.ssi_signo});
    return !is_ours;
}

int client_run(int socket, bool has_terminal, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct relay *relay = arena_new(&arena, struct relay);
    relay->side = SIDE_HOST;
    relay->socket = socket;
    /* Stderr stays open for our own last words. */
    relay->streams[STREAM_INPUT].fd = STDIN_FILENO;
    relay->streams[STREAM_OUTPUT].fd = STDOUT_FILENO;
    relay->streams[STREAM_ERRORS].fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);

    sigset_t all;
    sigfillset(&all);
    auto_close int signals = signalfd(-1, &all, SFD_CLOEXEC);
    if (signals < 0)
        return error_errno(err, "signalfd");
    if (has_terminal && make_raw(err) < 0)
        return -1;
    if (has_terminal)
        send_size(relay);
    *err->message = '\0';
    int stopped = send_job(&arena, relay, err);
    if (stopped)
        return stopped < 0 ? -1 : 128 + stopped;

    struct frame frame;
    int event;
    /* One signal at a time, or a burst would overrun the guest's queue. The rest wait in the kernel's. */
    bool awaits_turn = false;
    while ((event = relay_turn(relay, awaits_turn ? -1 : signals, &frame, err)) != RELAY_FRAME ||
           frame.type != FRAME_EXIT) {
        if (event < 0)
            return -1;
        if (event == RELAY_WOKEN)
            awaits_turn = pass_signal(relay, signals, has_terminal);
        else if (event == RELAY_FRAME && frame.type == FRAME_TAKEN)
            awaits_turn = false;
    }
    error_record(err, 0, "%s", arena_copy(&arena, frame.payload, frame.length));
    return frame.value;
}
