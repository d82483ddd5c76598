#include "libcontainer/security/seal.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "libcontainer/rootfs/mount_api.h"
#include "libcontainer/security/remap.h"
#include "specs/base/fd.h"
#include "specs/base/path.h"

/*
 * Passes the binary's real path to the re-executed process. Anyone can set a variable, so its presence alone
 * never proves that the binary is sealed.
 */
#define ORIGINAL_PATH_VARIABLE "_AGENTRT_BINARY"
#define ALL_SEALS (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)
#ifndef MFD_EXEC
#define MFD_EXEC 0x10U
#endif

static char original_path[PATH_MAX];

static bool is_sealed(int binary)
{
    struct statvfs system;
    int seals = fcntl(binary, F_GET_SEALS);
    return (seals >= 0 && (seals & ALL_SEALS) == ALL_SEALS) ||
           (fstatvfs(binary, &system) == 0 && system.f_flag & ST_RDONLY);
}

/* The mount is in no namespace once its descriptor closes, so it cannot be made writable again. */
static int readonly_view(int binary)
{
    auto_close int view = mount_clone(binary, false);
    if (view < 0 || mount_change(view, (struct mount_attr){.attr_set = MOUNT_ATTR_RDONLY}, false) < 0)
        return -1;
    return fd_take(&view);
}

/* For a user who may not mount. */
static int sealed_copy(int binary)
{
    const unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
    auto_close int copy = memfd_create("agentrt", flags | MFD_EXEC);
    if (copy < 0)
        copy = memfd_create("agentrt", flags); /* before Linux 6.3 */
    return copy < 0 || fd_copy(binary, copy) < 0 || fcntl(copy, F_ADD_SEALS, ALL_SEALS) < 0 ? -1
                                                                                            : fd_take(&copy);
}

/* Whether seal_execute started this process. */
static bool runs_sealed(void)
{
    static bool is_known;
    const char *passed = getenv(ORIGINAL_PATH_VARIABLE);
    auto_close int binary = passed ? open("/proc/self/exe", O_RDONLY | O_CLOEXEC) : -1;
    if (binary >= 0 && is_sealed(binary)) {
        memccpy(original_path, passed, '\0', sizeof original_path - 1);
        unsetenv(ORIGINAL_PATH_VARIABLE);
        prctl(PR_SET_NAME, path_last(original_path));
        is_known = true;
    }
    return is_known;
}

int seal_execute(const char *program, char **argv, struct error *err)
{
    auto_close int binary = open(program, O_RDONLY | O_CLOEXEC);
    if (binary < 0)
        return error_errno(err, "open %s", program);
    auto_close int sealed = readonly_view(binary);
    if (sealed < 0)
        sealed = sealed_copy(binary);
    const char *path = seal_original_path();
    if (sealed >= 0 && path && setenv(ORIGINAL_PATH_VARIABLE, path, 1) == 0)
        fexecve(sealed, argv, environ);
    return error_errno(err, "run from a read-only copy of the runtime");
}

/* Reaches the same state as seal_execute, about a millisecond sooner. */
static bool seal_in_place(void)
{
    auto_arena struct arena arena = {0};
    auto_close int binary = seal_original_path() ? open("/proc/self/exe", O_PATH | O_CLOEXEC) : -1;
    auto_close int view = binary < 0 ? -1 : readonly_view(binary);
    auto_close int sealed =
        view < 0 ? -1 : open(arena_format(&arena, "/proc/self/fd/%d", view), O_RDONLY | O_CLOEXEC);
    return sealed >= 0 && remap_own_binary(sealed);
}

int seal_own_binary(char **argv, struct error *err)
{
    return runs_sealed() || seal_in_place() ? 0 : seal_execute("/proc/self/exe", argv, err);
}

const char *seal_original_path(void)
{
    if (!*original_path && !runs_sealed() &&
        readlink("/proc/self/exe", original_path, sizeof original_path - 1) < 0)
        return NULL;
    return original_path;
}
