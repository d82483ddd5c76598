#include "runtime/sandbox/front.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "libcontainer/process/pidfd.h"
#include "runtime/control/helper.h"
#include "runtime/control/message.h"
#include "runtime/lifecycle/foreground.h"
#include "runtime/state/container.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

#define MAX_SECRET_BYTES (64 * 1024)

int front_split(struct arena *arena, struct front *front, struct error *err)
{
    auto_close int its_secrets = -1;
    int signals[2];
    if (foreground_begin(&front->caught, err) < 0 || control_pair(&front->secrets, &its_secrets, err) < 0 ||
        capture_open(arena, &front->output, err) < 0)
        return -1;
    if (pipe2(signals, O_CLOEXEC | O_NONBLOCK) < 0 ||
        (front->epilogue = memfd_create("epilogue", MFD_CLOEXEC)) < 0 || (front->worker = fork()) < 0)
        return error_errno(err, "fork");

    bool is_front = front->worker > 0;
    front->signals = signals[is_front];
    close(signals[!is_front]);
    for (size_t i = 0; i < array_length(front->output.streams); i++)
        fd_close(is_front ? &front->output.inlets[i] : &front->output.streams[i].pipe);
    if (is_front)
        return 0;

    fd_close(&front->secrets);
    front->secrets = fd_take(&its_secrets);
    /* A signal to the caller's process group must reach the command once, and by way of the front. */
    return setsid() < 0 ? error_errno(err, "setsid") : 0;
}

static int confine(const struct runtime *runtime, struct error *err)
{
    static const struct argument_rule by_argument[] = {{true, "mmap", 2, PROT_EXEC, 0}};
    auto_close int cache = container_open_cache(runtime);
    return helper_confine(&(struct confinement){"lseek fstat newfstatat wait4", by_argument,
                                                array_length(by_argument), .cache = cache},
                          err);
}

/* The worker sends them before it starts the command, so we have all of them before any output. */
static int take_secrets(struct arena *arena, struct front *front, struct error *err)
{
    struct redactor *redactor = arena_new(arena, struct redactor);
    struct control_message message;
    while (control_receive(arena, front->secrets, -1, &message) == 0) {
        auto_close int file = message.fds[CONTROL_FD];
        struct text secret;
        if (file_read_fd(arena, file, MAX_SECRET_BYTES, &secret, err) < 0)
            return error_context(err, "read the secrets to redact");
        redactor_add_secret(arena, redactor, secret.bytes);
    }
    if (errno != ECONNRESET)
        return error_errno(err, "receive the secrets to redact");
    array_each (stream, front->output.streams)
        *(stream->redactor = arena_new(arena, struct redactor)) = *redactor;
    return 0;
}

int front_attend(const struct runtime *runtime, struct front *front, struct text *epilogue, struct error *err)
{
    enum {
        OUTPUT,
        ERRORS,
        SIGNALS,
        WORKER,
        CALLER
    };
    /* The caller by pidfd, because a parent-death signal would come when its thread ends. */
    struct pollfd events[] = {[SIGNALS] = {front->caught, POLLIN, 0},
                              {process_open(front->worker), POLLIN, 0},
                              {process_open(getppid()), POLLIN, 0}};
    if (events[WORKER].fd < 0)
        return error_errno(err, "watch process %d", front->worker);
    if (confine(runtime, err) < 0 || (front->redacts && take_secrets(runtime->arena, front, err) < 0))
        return -1;

    while (!events[WORKER].revents) {
        for (size_t i = OUTPUT; i <= ERRORS; i++)
            events[i] = (struct pollfd){front->output.streams[i].pipe, POLLIN, 0};
        if (TEMP_FAILURE_RETRY(poll(events, array_length(events), -1)) < 0 || events[CALLER].revents)
            return error_set(err, "the caller is gone");
        for (size_t i = OUTPUT; i <= ERRORS; i++)
            if (events[i].revents)
                capture_read(&front->output, &front->output.streams[i]);
        struct signalfd_siginfo caught;
        while (events[SIGNALS].revents && read(front->caught, &caught, sizeof caught) == sizeof caught)
            if (caught.ssi_signo != SIGPIPE) /* which this very write raises, once the worker has ended */
                ignore_result(write(front->signals, &caught, sizeof caught));
    }
    capture_finish(&front->output);

    int code = process_reap(front->worker);
    if (lseek(front->epilogue, 0, SEEK_SET) < 0 ||
        file_read_fd(runtime->arena, front->epilogue, INT_MAX, epilogue, err) < 0)
        return error_set(err, "the outcome cannot be read");
    return code;
}
