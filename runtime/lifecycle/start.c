#include <signal.h>

#include "libcontainer/process/command.h"
#include "libcontainer/process/pidfd.h"
#include "runtime/lifecycle/lifecycle.h"
#include "runtime/lifecycle/supervision.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/step.h"

/*
 * Init holds the report FIFO open until execve closes it. So if that ends with no message, the program runs.
 */
static int release_init(struct container *container, struct error *err)
{
    struct message report;
    auto_close int reports = openat(container->folder, REPORT_FIFO, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    auto_close int start = openat(container->folder, START_FIFO, O_RDWR | O_CLOEXEC);
    if (reports < 0 || start < 0 || fcntl(reports, F_SETFL, 0) < 0 || fd_write_all(start, "", 1) < 0)
        return error_errno(err, "release init");
    fd_close(&start);
    if (channel_receive(reports, &report, NULL) < 0)
        return error_errno(err, "hear from init");
    if (report.type != MESSAGE_FAILED)
        return 0;
    *err = report.text;
    return -1;
}

static int record_start(struct container *container, struct error *err)
{
    return container->runtime->is_bare ? 0 : supervision_before_start(container, err);
}

static int run_hooks(struct container *container, struct error *err)
{
    /* Unlock first, because a hook may call the runtime for this same container. */
    container_unlock(container);
    struct oci_state state = container_state(container, STATUS_RUNNING);
    return hooks_run("poststart", &container->record.hooks.poststart, &state, NULL, err);
}

STEP_TYPE(start_step, container);

static const struct start_step start_steps[] = {
    {"record start", record_start},
    {"start program", release_init},
    {"run hooks", run_hooks},
};

int lifecycle_start(struct container *container, struct error *err)
{
    enum container_status status = container_status(container);
    if (status != STATUS_CREATED)
        return error_set(err, "cannot start container %s: it is %s%s", container->id,
                         status == STATUS_RUNNING ? "already " : "", container_status_name(status));
    if (steps_run(start_steps, container, err) == 0)
        return 0;

    /* By the spec, a failure here stops the container. Our caller then deletes it. */
    container_unlock(container);
    auto_close int pidfd = container_open_init(container);
    if (pidfd >= 0 && lifecycle_kill(container, SIGKILL, false, UNREAD_ERROR) == 0)
        ignore_result(process_await_end(pidfd, KILL_WAIT_MILLISECONDS));
    return -1;
}
