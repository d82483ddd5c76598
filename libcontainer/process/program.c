#include "libcontainer/process/program.h"

#include <errno.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcontainer/rootfs/accounts.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

static int open_inside(const char *path, int flags)
{
    return fd_open(AT_FDCWD, path, flags, RESOLVE_NO_MAGICLINKS);
}

int program_enter_directory(const char *cwd, struct error *err)
{
    auto_close int folder = open_inside(cwd, O_PATH | O_DIRECTORY);
    if (folder < 0 && errno == ELOOP)
        return error_set(err, "process.cwd: %s leads outside the container's root, or in a circle", cwd);
    if (folder < 0 || fchdir(folder) < 0)
        return error_errno(err, "process.cwd: chdir to %s", cwd);
    /* The kernel starts the name of a directory outside the root with "(unreachable)". */
    char name[PATH_MAX];
    if (syscall(SYS_getcwd, name, sizeof name) < 0 || name[0] != '/')
        return error_set(err, "process.cwd: %s is outside the container's root", cwd);
    return 0;
}

static int check_program(const char *path)
{
    struct stat status;
    auto_close int fd = open_inside(path, O_PATH);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    errno = EACCES;
    return S_ISREG(status.st_mode) ? (int)syscall(SYS_faccessat2, fd, "", X_OK, AT_EMPTY_PATH | AT_EACCESS)
                                   : -1;
}

const char *program_search(struct arena *arena, const char *directories, const char *name)
{
    split_each (directory, arena, directories, ':')
        if (access(path_from(arena, directory, name), X_OK) == 0)
            return path_from(arena, directory, name);
    return NULL;
}

static int fail_as(enum error_kind kind, struct error *err)
{
    err->kind = kind;
    return -1;
}

int program_find(struct arena *arena, const struct oci_process *process, const char **path, struct error *err)
{
    const char *name = *path = process->args.items[0];
    if (strchr(name, '/')) {
        if (check_program(name) == 0)
            return 0;
        if (errno == ELOOP)
            error_set(err, "exec: \"%s\": leads outside the container's root, or in a circle", name);
        else if (errno == ENOENT)
            error_errno(err, "exec: \"%s\": stat %s", name, name);
        else
            error_errno(err, "exec: \"%s\"", name);
        return fail_as(err->code == ENOENT ? ERROR_PROGRAM_MISSING : ERROR_PROGRAM_UNUSABLE, err);
    }
    const char *search = oci_env_get(process, "PATH");
    split_each (folder, arena, search ? search : USUAL_PATH, ':') {
        *path = path_from(arena, folder, name);
        if (check_program(*path) == 0)
            return 0;
    }
    error_set(err, "exec: \"%s\": executable file not found in $PATH", name);
    return fail_as(ERROR_PROGRAM_MISSING, err);
}

static const char *home_of(struct arena *arena, uint32_t uid)
{
    struct stat status;
    struct text passwd;
    struct account account;
    auto_close int fd = open_inside("/etc/passwd", O_RDONLY | O_NONBLOCK | O_NOCTTY);
    bool found = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                 file_read_fd(arena, fd, ACCOUNTS_MAX_BYTES, &passwd, UNREAD_ERROR) == 0 &&
                 accounts_find(arena, passwd.bytes, uid, &account) && account.home;
    return found ? account.home : "/";
}

static int compare_names(const char *a, const char *b)
{
    return strncmp(a, b, strcspn(a, "=") + 1);
}

static int by_name_then_place(const void *left, const void *right)
{
    char **a = *(char **const *)left, **b = *(char **const *)right;
    int order = compare_names(*a, *b);
    return order ? order : a < b ? -1 : 1;
}

char **program_environment(struct arena *arena, struct oci_process *process)
{
    if (text_is_empty(oci_env_get(process, "HOME")))
        oci_env_set(arena, process, "HOME", home_of(arena, process->user.uid));

    /* Of two entries with one name, getenv would take the first and a shell the last. The last counts. */
    size_t count = process->env.count, kept = 0;
    char **entries = strings_vector(arena, &process->env);
    char ***sorted = arena_alloc(arena, count, sizeof *sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = &entries[i];
    qsort(sorted, count, sizeof *sorted, by_name_then_place);
    for (size_t i = 1; i < count; i++)
        if (compare_names(*sorted[i - 1], *sorted[i]) == 0)
            *sorted[i - 1] = NULL;
    for (size_t i = 0; i < count; i++)
        if (entries[i])
            entries[kept++] = entries[i];
    entries[kept] = NULL;
    return entries;
}
