#include "libcontainer/security/landlock.h"

#include <errno.h>
#include <linux/landlock.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcontainer/rootfs/mount_options.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/* Newer than the oldest headers that we build with. */
#define ACCESS_UP_TO_REFER ((UINT64_C(1) << 14) - 1)
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)
#define SCOPE_ABSTRACT_SOCKETS 1U
#define SCOPE_SIGNALS 2U
struct ruleset_attributes {
    uint64_t handled_access_fs, handled_access_net, scoped;
};

#define ACCESS_READ (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define ACCESS_WRITE_FILE (LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE)
/* The kernel looks these up whenever a file is opened, the last one in case of a later ftruncate. */
#define ACCESS_AT_EVERY_OPEN (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR | ACCESS_TRUNCATE)
#define MOST_TOP_ENTRIES 64

int landlock_version(void)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    return version < 2 ? 0 : (int)version;
}

struct landlock_plan landlock_plan(struct arena *arena, const struct oci_config *config, bool is_init)
{
    /*
     * An exec cannot join init's domain, and a scope of its own would cut it off from init's
     * processes. So would a scope over a namespace that a pod shares.
     */
    struct landlock_plan plan = {
        .scope_signals = is_init && oci_namespace_is_new(config, "pid"),
        .scope_abstract_sockets = is_init && oci_namespace_is_new(config, "network"),
        .has_readonly_root = config->root.readonly,
    };
    strings_add(arena, &plan.writable, config->root.readonly ? "/dev" : "/");
    list_each (mount, config->mounts) {
        /* Under a writable root, a bind's own rule only ends the kernel's walk before it changes mounts. */
        if (mount_is_readonly(arena, mount))
            strings_add(arena, &plan.readonly, path_from(arena, "/", mount->destination));
        else if (config->root.readonly || oci_mount_is_bind(mount))
            strings_add(arena, &plan.writable, mount->destination);
    }
    return plan;
}

static int allow(int ruleset, int fd, uint64_t access)
{
    struct landlock_path_beneath_attr rule = {.allowed_access = access, .parent_fd = fd};
    return (int)syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

static int allow_path(int ruleset, const char *path, uint64_t access)
{
    struct stat status;
    auto_close int fd = fd_open(AT_FDCWD, path, O_PATH, RESOLVE_NO_MAGICLINKS);
    if (fd < 0)
        return 0; /* covered by a later mount, or out of this user's reach: no rule means no access */
    if (fstat(fd, &status) < 0)
        return -1;
    if (!S_ISDIR(status.st_mode))
        access &= ACCESS_WRITE_FILE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE;
    return allow(ruleset, fd, access) < 0 && errno != EBADFD ? -1 : 0;
}

/* /dev/stdout leads outside the root when the caller gave a file or terminal. Pipes need no rule. */
static int allow_inherited(int ruleset, int fd, uint64_t handled)
{
    int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
    uint64_t access =
        (mode != O_WRONLY ? LANDLOCK_ACCESS_FS_READ_FILE : 0) | (mode != O_RDONLY ? ACCESS_WRITE_FILE : 0);
    return allow(ruleset, fd, access & handled) < 0 && errno != EBADFD ? -1 : 0;
}

/*
 * Until a rule allows truncating, each open walks on past the root, and takes the host's lock on all mounts
 * there. A rule on "/" would also cover read-only binds of the host's files. These cover only those of the
 * image's top directories that hold no such mount, where the read-only root and the files' modes both forbid
 * truncating. A rule that cannot be added costs only time.
 */
static void shorten_walks(int ruleset, const struct strings *readonly_mounts)
{
    auto_arena struct arena arena = {0};
    struct strings mounted_tops = {0};
    list_each (mount, *readonly_mounts) {
        const char *real = file_real_path(&arena, *mount);
        if (!real)
            return;
        strings_add(&arena, &mounted_tops, arena_copy(&arena, real + 1, strcspn(real + 1, "/")));
    }

    auto_closedir DIR *listing = fd_list(AT_FDCWD, "/");
    const struct dirent *entry;
    for (int seen = 0; listing && seen < MOST_TOP_ENTRIES && (entry = fd_list_next(listing)); seen++) {
        if (entry->d_type != DT_DIR || strings_contain(&mounted_tops, entry->d_name))
            continue;
        auto_close int top = fd_open(dirfd(listing), entry->d_name, O_PATH | O_DIRECTORY,
                                     RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
        if (top >= 0)
            allow(ruleset, top, ACCESS_AT_EVERY_OPEN);
    }
}

/* The first `inherited` descriptors can be opened again. */
static int enforce(const struct landlock_plan *plan, const struct strings *readable, int inherited,
                   struct error *err)
{
    int version = landlock_version();
    uint64_t handled = ACCESS_UP_TO_REFER | (version >= 3 ? ACCESS_TRUNCATE : 0);
    uint64_t scopes = (plan->scope_signals ? SCOPE_SIGNALS : 0) |
                      (plan->scope_abstract_sockets ? SCOPE_ABSTRACT_SOCKETS : 0);
    struct ruleset_attributes attributes = {.handled_access_fs = handled,
                                            .scoped = version >= 6 ? scopes : 0};
    auto_close int ruleset = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    if (ruleset < 0)
        return error_errno(err, "make a ruleset");

    list_each (path, *readable)
        if (allow_path(ruleset, *path, ACCESS_READ) < 0)
            return error_errno(err, "allow reading %s", *path);
    list_each (path, plan->writable)
        if (allow_path(ruleset, *path, handled) < 0)
            return error_errno(err, "allow writing to %s", *path);
    if (plan->has_readonly_root && handled & ACCESS_TRUNCATE)
        shorten_walks(ruleset, &plan->readonly);
    for (int fd = 0; fd < inherited; fd++)
        if (allow_inherited(ruleset, fd, handled) < 0)
            return error_errno(err, "allow descriptor %d", fd);
    return syscall(SYS_landlock_restrict_self, ruleset, 0) < 0 ? error_errno(err, "enforce the ruleset") : 0;
}

int landlock_restrict(const struct landlock_plan *plan, int inherited, struct error *err)
{
    const char *root = "/";
    return enforce(plan, &(struct strings){&root, 1, 0}, inherited, err);
}

int landlock_restrict_to_paths(const struct strings *readable, const struct strings *writable,
                               struct error *err)
{
    return enforce(&(struct landlock_plan){.writable = *writable}, readable, 0, err);
}
