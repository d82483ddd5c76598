/* What a container must be like for CRIU to carry it whole. */
#include "runtime/isolation/native/native.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "libcontainer/rootfs/mount_api.h"
#include "runtime/isolation/native/criu.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

bool native_is_checkpointable(const struct saved_plan *saved)
{
    return saved->profile.checkpoint && saved->profile.isolation == ISOLATION_NATIVE;
}

bool native_is_mount(int fd)
{
    struct statx status;
    return statx(fd, "", AT_EMPTY_PATH, 0, &status) == 0 && status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

static void refuse(struct plan *plan, const char *path, const char *what, const char *remedy)
{
    plan_refuse(plan, "checkpoint", path,
                "%s cannot be checkpointed; %s, or unset \"checkpoint\" in the profile %s", what, remedy,
                plan->saved.profile_name);
}

static void judge_namespaces(struct plan *plan, const struct oci_config *config)
{
    const char *const own[] = {"pid", "ipc", "uts"};
    if (oci_namespace_find(config, "user"))
        refuse(plan, "linux.namespaces", "a container with a user namespace",
               "run it as root, under a profile whose \"user\" is \"non-root\"");
    array_each (type, own)
        if (!oci_namespace_is_new(config, *type))
            refuse(plan, "linux.namespaces",
                   arena_format(plan->arena, "a container that shares its %s namespace", *type),
                   "give it one of its own");
}

static void judge(struct plan *plan, const struct oci_config *config)
{
    if (!plan->saved.profile.checkpoint)
        return;
    judge_namespaces(plan, config);
    if (plan->rootfs.disposable_root_size)
        refuse(plan, "root", "a disposable root", "set \"root\" to \"read-only\"");
    if (config->process.terminal)
        refuse(plan, "process.terminal", "a container with a terminal", "run it without one");
    if (config->linux.seccomp && !text_is_empty(config->linux.seccomp->listener_path))
        refuse(plan, "linux.seccomp.listenerPath", "a seccomp agent's listener", "remove it");
    strings_add(plan->arena, &plan->warnings,
                "the profile has checkpoints, so the container runs without Landlock, and the system calls "
                "that it is denied are not logged");
    /* No refusal, since it can be installed while the container runs. */
    struct error missing;
    if (!criu_find(plan->arena, &missing))
        strings_add(
            plan->arena, &plan->warnings,
            arena_format(plan->arena, "the container cannot be checkpointed yet: %s", missing.message));
}

const struct backend native_backend = {.name = "native", .judge = judge};

/* NULL unless it is a pipe or the null device. */
static const char *name_stream(struct arena *arena, int fd)
{
    struct stat status;
    struct statfs system;
    if (fstat(fd, &status) < 0 || fstatfs(fd, &system) < 0)
        return NULL;
    if (system.f_type == PIPEFS_MAGIC)
        return arena_format(arena, "pipe:[%" PRIu64 "]", (uint64_t)status.st_ino);
    if (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3))
        return arena_format(arena, "file[%" PRIx64 ":%" PRIx64 "]", mount_id(fd), (uint64_t)status.st_ino);
    return NULL;
}

void native_name_streams(struct plan *plan, const struct externals *saved, struct externals *externals)
{
    static const char *const names[STREAMS] = {"stdin", "stdout", "stderr"};
    auto_close int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (size_t i = 0; i < STREAMS; i++) {
        bool stays_null = saved && !stream_is_pipe(saved->streams.items[i]);
        const char *name = name_stream(plan->arena, stays_null ? null : (int)i);
        /* It is Landlock that keeps a workload from opening such a file again, with more rights. */
        if (!name)
            refuse(plan, names[i], arena_format(plan->arena, "a file, socket or terminal as %s", names[i]),
                   "use a pipe or /dev/null");
        strings_add(plan->arena, &externals->streams, name);
    }
}
