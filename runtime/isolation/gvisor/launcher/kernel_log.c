/*
 * gVisor's kernel has no seccomp listeners, and its trace points come after the filters. Only its debug log
 * says that it has denied a call. A child reads that log, and gives the supervisor a struct gvisor_denial for
 * each. The log holds text of the workload's too, so the child can do nothing but read and write.
 */
#include <stdio.h>
#include <unistd.h>

#include "libcontainer/process/pidfd.h"
#include "libcontainer/security/identity.h"
#include "libcontainer/security/seccomp.h"
#include "runtime/isolation/gvisor/launcher/launcher.h"
#include "runtime/isolation/gvisor/protocol.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

#define KERNEL_LOG LAUNCHER_BUNDLE "/log"
#define LINE_BYTES 4096 /* the lines that we want are far shorter */
#define DRAIN_MILLISECONDS 2000

const char *kernel_log_flags(const struct launcher *launcher)
{
    /* As JSON, in which no text can end a line. The gate sees no packet of gVisor's own network stack. */
    return arena_format(launcher->arena,
                        "--debug --debug-command=boot --debug-log-format=json --debug-log=" KERNEL_LOG " %s",
                        text_is(launcher->network, "none") ? "--strace --strace-syscalls=connect" : "");
}

static void pass_on(int log, int supervisor)
{
    static char bytes[16 * LINE_BYTES];
    size_t length = 0;
    bool is_within_line = false; /* which was too long, and has lost its start */
    for (ssize_t got; (got = read(log, bytes + length, sizeof bytes - length)) > 0;) {
        char *line = bytes, *end = bytes + length + got;
        for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1) {
            struct gvisor_denial denial;
            *newline = '\0';
            /* With no supervisor, we must still keep the log from filling up. */
            if (!is_within_line && kernel_log_parse(line, &denial))
                ignore_result(write(supervisor, &denial, sizeof denial));
            is_within_line = false;
        }
        length = (size_t)(end - line);
        is_within_line = is_within_line || length > LINE_BYTES;
        length = is_within_line ? 0 : length;
        memmove(bytes, line, length);
    }
}

static int confine(struct arena *arena, struct error *err)
{
    struct oci_seccomp profile = {.default_action = "SCMP_ACT_ERRNO"};
    *list_add(arena, &profile.syscalls) = (struct oci_seccomp_rule){
        strings_split(arena, "read write exit_group", ' '), .action = "SCMP_ACT_ALLOW"};
    if (identity_set_capabilities(&(struct capability_sets){0}, err) < 0)
        return -1;
    return seccomp_load_profile(arena, &profile, err);
}

static _Noreturn void read_log(struct arena *arena)
{
    struct error err;
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    /* Not blocking at first, because the supervisor may have died. */
    int supervisor = open(GVISOR_DENIALS, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    fcntl(supervisor, F_SETFL, 0);
    int log = open(KERNEL_LOG, O_RDONLY | O_CLOEXEC);
    if (confine(arena, &err) < 0) {
        fprintf(stderr, "agentrt: the tier gvisor: denials are not logged: %s\n", err.message);
        _exit(1);
    }
    pass_on(log, supervisor);
    _exit(0);
}

int kernel_log_start(struct launcher *launcher, struct error *err)
{
    pid_t pid;
    if (mkfifo(KERNEL_LOG, 0600) < 0 || (pid = fork()) < 0)
        return error_errno(err, "start to read gVisor's log");
    if (pid == 0)
        read_log(launcher->arena);
    int pidfd = process_open(pid);
    return pidfd < 0 ? error_errno(err, "pidfd_open") : pidfd;
}

void kernel_log_drain(int reader)
{
    ignore_result(process_await_end(reader, DRAIN_MILLISECONDS));
}
