#include "libcontainer/ns/namespaces.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/nsfs.h>
#include <linux/sched.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "specs/base/fd.h"
#include "specs/base/file.h"

/* In the order of joining. The user namespace is last: entering it gives up privilege outside it. */
const struct namespace_kind namespace_kinds[NAMESPACE_KINDS] = {
    {"ipc", "ipc", CLONE_NEWIPC},  {"uts", "uts", CLONE_NEWUTS},          {"network", "net", CLONE_NEWNET},
    {"pid", "pid", CLONE_NEWPID},  {"cgroup", "cgroup", CLONE_NEWCGROUP}, {"time", "time", CLONE_NEWTIME},
    {"mount", "mnt", CLONE_NEWNS}, {"user", "user", CLONE_NEWUSER},
};

const struct namespace_kind *namespace_kind(const char *type)
{
    array_each (kind, namespace_kinds)
        if (text_is(kind->type, type))
            return kind;
    return NULL;
}

struct namespaces namespaces_none(void)
{
    struct namespaces none = {0};
    array_each (fd, none.joined)
        *fd = -1;
    return none;
}

static int stat_namespace(pid_t pid, const struct namespace_kind *kind, struct stat *status)
{
    char path[64];
    if (pid)
        snprintf(path, sizeof path, "/proc/%d/ns/%s", pid, kind->file);
    else
        snprintf(path, sizeof path, "/proc/self/ns/%s", kind->file);
    return stat(path, status);
}

bool namespace_is_of(int fd, const struct namespace_kind *kind, pid_t pid)
{
    struct stat given, theirs;
    return fstat(fd, &given) == 0 && stat_namespace(pid, kind, &theirs) == 0 && file_is_same(&given, &theirs);
}

int namespaces_open(const struct oci_config *config, struct namespaces *namespaces, struct error *err)
{
    list_each (entry, config->linux.namespaces) {
        if (!entry->path)
            continue;
        size_t index = list_index(config->linux.namespaces, entry);
        const struct namespace_kind *kind = namespace_kind(entry->type);
        auto_close int fd = open(entry->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        if (fd < 0)
            return error_errno(err, "linux.namespaces[%zu].path: open %s", index, entry->path);
        if (ioctl(fd, NS_GET_NSTYPE) != kind->flag)
            return error_set(err, "linux.namespaces[%zu].path: %s is not a %s namespace", index, entry->path,
                             kind->type);
        /* The kernel refuses to enter the user namespace that one is in. */
        if (kind->flag != CLONE_NEWUSER || !namespace_is_of(fd, kind, 0))
            namespaces->joined[kind - namespace_kinds] = fd_take(&fd);
    }
    return 0;
}

void namespaces_plan_new(const struct oci_config *config, struct namespaces *namespaces)
{
    list_each (entry, config->linux.namespaces)
        if (!entry->path)
            namespaces->new_flags |= namespace_kind(entry->type)->flag;
}

void namespaces_close(struct namespaces *namespaces)
{
    array_each (fd, namespaces->joined)
        fd_close(fd);
}

bool namespaces_any_joined(const struct namespaces *namespaces)
{
    array_each (fd, namespaces->joined)
        if (*fd >= 0)
            return true;
    return false;
}

/*
 * Root can join every namespace before the user namespace. An ordinary user gains the right only by entering
 * that one, so those that fail with EPERM get a second pass.
 */
int namespaces_join(const struct namespaces *namespaces, struct error *err)
{
    int postponed = 0;
    for (int pass = 0; pass < 2; pass++) {
        array_each (kind, namespace_kinds) {
            int fd = namespaces->joined[kind - namespace_kinds];
            if (fd < 0 || (pass == 1 && !(postponed & kind->flag)) || setns(fd, kind->flag) == 0)
                continue;
            if (errno != EPERM || pass == 1)
                return error_errno(err, "join the %s namespace", kind->type);
            postponed |= kind->flag;
        }
    }
    return 0;
}

int namespaces_that_differ(pid_t pid, int *flags, struct error *err)
{
    *flags = 0;
    array_each (kind, namespace_kinds) {
        struct stat ours, theirs;
        if (stat_namespace(0, kind, &ours) < 0 && errno == ENOENT)
            continue; /* the kernel was built without this kind */
        if (stat_namespace(pid, kind, &theirs) < 0)
            return error_errno(err, "read the %s namespace of process %d", kind->type, pid);
        if (!file_is_same(&ours, &theirs))
            *flags |= kind->flag;
    }
    return 0;
}

/* The offsets can be written only while the namespace is empty, so clone cannot make this one. */
int namespaces_make_time(const struct oci_linux *linux, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct text offsets = text_new(&arena);
    list_each (offset, linux->time_offsets) {
        if (!text_is_one_of(offset->clock, "monotonic boottime"))
            return error_set(err, "linux.timeOffsets.%.80s: unknown clock; use monotonic or boottime",
                             offset->clock);
        text_add_format(&offsets, "%s %" PRId64 " %u\n", offset->clock, offset->span.secs,
                        offset->span.nanosecs);
    }
    if (unshare(CLONE_NEWTIME) < 0)
        return error_errno(err, "unshare");
    if (offsets.length && file_write(AT_FDCWD, "/proc/self/timens_offsets", offsets.bytes, err) < 0)
        return error_context(err, "linux.timeOffsets");
    auto_close int fd = open("/proc/self/ns/time_for_children", O_RDONLY | O_CLOEXEC);
    return fd < 0 || setns(fd, CLONE_NEWTIME) < 0 ? error_errno(err, "enter it") : 0;
}
