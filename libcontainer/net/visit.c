#include "libcontainer/net/visit.h"

#include <errno.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "libcontainer/process/pidfd.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

#define STACK_BYTES (256 * 1024)

struct visit {
    int namespace;
    int (*work)(void *context, struct error *err);
    void *context;
    struct error *err;
};

int net_enter(int namespace, struct error *err)
{
    if (setns(namespace, CLONE_NEWNET) == 0)
        return 0;
    auto_close int owner = errno == EPERM ? ioctl(namespace, NS_GET_USERNS) : -1;
    if (owner < 0 || setns(owner, CLONE_NEWUSER) < 0 || setns(namespace, CLONE_NEWNET) < 0)
        return error_errno(err, "enter the network namespace");
    return 0;
}

static int visit_for_good(void *argument)
{
    const struct visit *visit = argument;
    return net_enter(visit->namespace, visit->err) < 0 || visit->work(visit->context, visit->err) < 0;
}

static int send_child(struct visit *visit)
{
    auto_arena struct arena arena = {0};
    char *stack = arena_alloc(&arena, STACK_BYTES, 1);
    error_record(visit->err, 0, "the process sent into the network namespace was killed");
    pid_t pid =
        clone(visit_for_good, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, visit);
    if (pid < 0)
        return error_errno(visit->err, "clone");
    return process_reap(pid) == 0 ? 0 : -1;
}

int net_visit(int namespace, int (*work)(void *context, struct error *err), void *context, struct error *err)
{
    struct stat ours, theirs;
    auto_close int home = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    if (home < 0 || fstat(home, &ours) < 0 || fstat(namespace, &theirs) < 0)
        return error_errno(err, "open the network namespace");
    if (file_is_same(&ours, &theirs))
        return error_set(err, "the container needs a network namespace of its own");

    /*
     * Enter our own namespace first, to prove that we can come back. An ordinary user cannot, and sends a
     * child process instead.
     */
    if (setns(home, CLONE_NEWNET) < 0)
        return send_child(&(struct visit){namespace, work, context, err});
    if (setns(namespace, CLONE_NEWNET) < 0)
        return error_errno(err, "enter the network namespace");
    int result = work(context, err);
    return setns(home, CLONE_NEWNET) < 0 ? error_errno(err, "leave the network namespace") : result;
}
