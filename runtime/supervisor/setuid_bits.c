/*
 * Sets a setuid or setgid bit for a workload that may have such files in its root, but not in the host's
 * directories. A filter cannot tell the two apart, so the baseline denies every such call, and it waits here.
 *
 * The workload's own call never continues, because it could change the path after we had looked. We open the
 * file once, ask the kernel which mount it is on, and change that same file. The path is passed to the kernel
 * with the caller's own ids and rights, and unread but for /proc/self/fd/N.
 */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcontainer/rootfs/mount_api.h"
#include "libcontainer/security/identity.h"
#include "runtime/supervisor/supervisor.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/number.h"

#define SETUID_BITS (S_ISUID | S_ISGID)
#define NO_ARGUMENT (-1)
#define MAX_STATUS_BYTES (1 << 20) /* enough for 65,536 groups */
/* Those that open ignores, or that make no sense for a new file, are left out: openat2 would refuse them. */
#define OPEN_FLAGS                                                                                           \
    (O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | O_APPEND | O_NONBLOCK | O_SYNC | O_NOFOLLOW | O_TMPFILE)

/* Which argument of a call is which. */
static const struct call_form {
    const char *name;
    int fd, path, mode, flags;
    bool creates;
} forms[] = {
    {"chmod", NO_ARGUMENT, 0, 1, NO_ARGUMENT, false},
    {"fchmod", 0, NO_ARGUMENT, 1, NO_ARGUMENT, false},
    {"fchmodat", 0, 1, 2, NO_ARGUMENT, false},
    {"fchmodat2", 0, 1, 2, 3, false},
    {"creat", NO_ARGUMENT, 0, 1, NO_ARGUMENT, true},
    {"open", NO_ARGUMENT, 0, 2, 1, true},
    {"openat", 0, 1, 3, 2, true},
};

struct file_identity {
    uid_t uid;
    gid_t gid;
    struct oci_ids groups;
    mode_t umask;
    uint64_t capabilities;
};

struct request {
    struct arena *arena;
    struct file_identity caller;
    struct oci_id_mappings uids; /* of the caller's user namespace */
    bool may_have_sandbox;       /* of its own, such as a Landlock domain, which takes no_new_privs */
    int root;
    int start;        /* the descriptor that the call names, or the working directory */
    const char *path; /* from the root; NULL if `start` is the file itself */
    mode_t mode;
    int flags;
};

static void request_close(struct request *request)
{
    fd_close(&request->root);
    fd_close(&request->start);
}

/* The numbers on one line of /proc/PID/status. The kernel escapes the only text there that the workload
 * chose. */
static struct oci_ids status_numbers(struct arena *arena, const char *status, const char *key, int base)
{
    struct oci_ids numbers = {0};
    const char *next = strstr(status, key);
    next = next ? next + strlen(key) : "";
    for (char *end; *(next += strspn(next, " \t")) && *next != '\n'; next = end) {
        *list_add(arena, &numbers) = (uint32_t)strtoull(next, &end, base);
        if (end == next)
            return (struct oci_ids){0};
    }
    return numbers;
}

static int read_uid_map(int process, struct request *request)
{
    struct text map;
    if (file_read(request->arena, process, "uid_map", MAX_STATUS_BYTES, &map, UNREAD_ERROR) < 0)
        return -1;
    split_each (line, request->arena, map.bytes, '\n') {
        struct oci_ids range = status_numbers(request->arena, line, "", 10);
        if (range.count == 3)
            *list_add(request->arena, &request->uids) =
                (struct oci_id_mapping){range.items[0], range.items[1], range.items[2]};
    }
    return 0;
}

static int read_identity(int process, struct request *request)
{
    struct arena *arena = request->arena;
    struct text status;
    if (file_read(arena, process, "status", MAX_STATUS_BYTES, &status, UNREAD_ERROR) < 0)
        return -1;
    struct oci_ids uids = status_numbers(arena, status.bytes, "\nUid:", 10),
                   gids = status_numbers(arena, status.bytes, "\nGid:", 10),
                   mask = status_numbers(arena, status.bytes, "\nUmask:", 8),
                   capabilities = status_numbers(arena, status.bytes, "\nCapEff:", 16);
    errno = ESRCH;
    if (uids.count != 4 || gids.count != 4 || mask.count != 1 || capabilities.count != 1)
        return -1;
    /* The last of the four ids is the one for files. */
    request->caller = (struct file_identity){uids.items[3], gids.items[3],
                                             status_numbers(arena, status.bytes, "\nGroups:", 10),
                                             mask.items[0], capabilities.items[0] & FILE_CAPABILITIES};
    request->may_have_sandbox = !strstr(status.bytes, "\nNoNewPrivs:\t0");
    return read_uid_map(process, request);
}

static const char *read_path(struct arena *arena, int process, uint64_t address)
{
    char path[PATH_MAX];
    auto_close int memory = openat(process, "mem", O_RDONLY | O_CLOEXEC);
    ssize_t length = memory < 0 ? -1 : pread(memory, path, sizeof path, (off_t)address);
    errno = length == sizeof path ? ENAMETOOLONG : EFAULT;
    return length > 0 && memchr(path, '\0', (size_t)length) ? arena_string(arena, path) : NULL;
}

/* Fails with the errno that the caller is to get. */
static int read_request(const struct seccomp_notif *call, const struct call_form *form,
                        struct request *request)
{
    struct arena *arena = request->arena;
    const __u64 *arguments = call->data.args;
    request->mode = arguments[form->mode] & 07777;
    request->flags = form->flags != NO_ARGUMENT ? (int)arguments[form->flags]
                     : form->creates            ? O_CREAT | O_WRONLY | O_TRUNC
                                                : 0;
    auto_close int process = open(arena_format(arena, "/proc/%u", call->pid), O_PATH | O_CLOEXEC);
    if (process < 0 || (request->root = openat(process, "root", O_PATH | O_CLOEXEC)) < 0 ||
        read_identity(process, request) < 0)
        return -1;

    const char *path = form->path == NO_ARGUMENT ? "" : read_path(arena, process, arguments[form->path]);
    if (!path)
        return -1;
    /* Libc changes a mode without following a symlink by opening the file, and naming it like this. */
    uint64_t own;
    const char *number = form->creates ? NULL : text_after(path, "/proc/self/fd/");
    if (number && number_parse(number, INT_MAX, &own)) {
        request->start = openat(process, arena_format(arena, "fd/%d", (int)own), O_PATH | O_CLOEXEC);
        return request->start < 0 ? -1 : 0;
    }
    if (*path == '/') {
        request->path = path;
        return 0;
    }
    int fd = form->fd == NO_ARGUMENT ? AT_FDCWD : (int)arguments[form->fd];
    const char *name = fd == AT_FDCWD && form->path != NO_ARGUMENT ? "cwd" : arena_format(arena, "fd/%d", fd);
    request->start = openat(process, name, O_PATH | O_CLOEXEC);
    errno = EBADF;
    if (request->start < 0)
        return -1;
    if (form->path == NO_ARGUMENT || (!*path && !form->creates && request->flags & AT_EMPTY_PATH))
        return 0;

    /* From the root, so that ".." and symlinks lead where they would for the caller. */
    const char *directory = fd_path(arena, request->start);
    request->path = directory && *path ? arena_format(arena, "%s/%s", directory, path) : NULL;
    errno = ENOENT;
    return request->path ? 0 : -1;
}

/* Changes only what counts for files, so the workload can neither signal nor inspect us meanwhile. */
static bool assume(const struct file_identity *identity, uint64_t held)
{
    struct capability_sets all = {.permitted = held, .effective = held},
                           its = {.permitted = held, .effective = identity->capabilities};
    umask(identity->umask);
    return identity_set_capabilities(&all, UNREAD_ERROR) == 0 &&
           setgroups(identity->groups.count, identity->groups.items) == 0 &&
           identity_assume_for_files(identity->uid, identity->gid, UNREAD_ERROR) == 0 &&
           identity_set_capabilities(&its, UNREAD_ERROR) == 0;
}

/* The caller's capabilities count only for files of its namespace's users. In our hands they count for all.
 */
static bool is_users_file(const struct request *request, const struct stat *status)
{
    list_each (range, request->uids)
        if (status->st_uid - range->host_id < range->size)
            return true;
    return false;
}

/* We can search directories in a bind that the caller cannot, so every failure beyond the root is EXDEV. */
static int look_up(const struct request *request)
{
    const uint64_t resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS;
    int flags = O_PATH | (request->flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0);
    int file = fd_open(request->root, request->path, flags, resolve | RESOLVE_NO_XDEV);
    if (file >= 0 || errno != EXDEV)
        return file;
    file = fd_open(request->root, request->path, flags, resolve);
    errno = EXDEV;
    return file;
}

/* These two fail with EXDEV where the call stays denied, as for a file outside the root's own mount. */
static int change_mode(const struct request *request)
{
    auto_close int opened = request->path ? look_up(request) : -1;
    int file = request->path ? opened : request->start;
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0)
        return -1;
    /* `chmod g+w` repeats the setgid bit that a shared directory has already. */
    bool adds_nothing = S_ISDIR(status.st_mode) && !(request->mode & SETUID_BITS & ~status.st_mode);
    uint64_t mount = mount_id(file);
    errno = EXDEV;
    if (!mount || (mount != mount_id(request->root) && !adds_nothing) || !is_users_file(request, &status))
        return -1;
    errno = EOPNOTSUPP;
    if (S_ISLNK(status.st_mode))
        return -1;
    return fchmodat(AT_FDCWD, arena_format(request->arena, "/proc/self/fd/%d", file), request->mode, 0);
}

static int create_file(const struct request *request)
{
    /* The caller's sandbox does not bind us, so it would get a file that it has forbidden itself. */
    errno = EXDEV;
    if (request->may_have_sandbox)
        return -1;
    /* Without O_NONBLOCK, a FIFO at that path would hold up the supervisor. */
    struct open_how how = {.flags =
                               (unsigned)((request->flags & OPEN_FLAGS) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC),
                           .mode = request->mode,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV};
    auto_close int file = (int)syscall(SYS_openat2, request->root, request->path, &how, sizeof how);
    return file < 0 || fcntl(file, F_SETFL, request->flags & (O_APPEND | O_NONBLOCK)) < 0 ? -1
                                                                                          : fd_take(&file);
}

/* Returns the new file's descriptor, 0 after a change of mode, or minus an errno. */
static int act_as_caller(const struct supervisor *supervisor, const struct call_form *form,
                         const struct request *request)
{
    const struct file_identity own = {0, getegid(), .umask = umask(0),
                                      .capabilities = supervisor->capabilities};
    errno = EPERM;
    int result = !assume(&request->caller, supervisor->capabilities) ? -1
                 : form->creates                                     ? create_file(request)
                                                                     : change_mode(request);
    int code = errno;
    if (!assume(&own, supervisor->capabilities))
        _exit(1); /* as the workload's user we could not do our job */
    return result < 0 ? -code : result;
}

bool setuid_bits_serve(struct supervisor *supervisor, int listener, const struct seccomp_notif *call,
                       const char *name)
{
    const struct call_form *form = NULL;
    array_each (candidate, forms)
        form = text_is(candidate->name, name) ? candidate : form;
    if (!form || !supervisor->plan.sets_bits_in_root)
        return false;

    auto_arena struct arena arena = {0};
    __attribute__((cleanup(request_close))) struct request request = {&arena, .root = -1, .start = -1};
    int result = read_request(call, form, &request) < 0 ? -errno : 0;
    /* If the call still waits, then its pid was not reused while we read. */
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) < 0)
        return true;
    if (result == 0)
        result = act_as_caller(supervisor, form, &request);
    if (result == -EXDEV)
        return false;

    auto_close int file = form->creates && result >= 0 ? result : -1;
    struct seccomp_notif_addfd given = {call->id, SECCOMP_ADDFD_FLAG_SEND, (uint32_t)file,
                                        .newfd_flags = (uint32_t)request.flags & O_CLOEXEC};
    if (file >= 0 && ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &given) >= 0)
        return true;
    struct seccomp_notif_resp answer = {.id = call->id, .error = file >= 0 ? -errno : result};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    return true;
}
