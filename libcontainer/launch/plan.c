/* What is checked and worked out before the child exists. */
#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcontainer/launch/launch.h"
#include "libcontainer/ns/sysctl.h"
#include "libcontainer/process/pidfd.h"
#include "libcontainer/security/label.h"

static int check_inherited(const struct launch *launch, struct error *err)
{
    for (int fd = 0; fd < launch->inherited_fds; fd++) {
        struct stat status;
        /* Ours are all close-on-exec, so one that took a free number is not passed on by mistake. */
        if (fcntl(fd, F_GETFD) != 0 || fstat(fd, &status) < 0)
            return error_set(err, "descriptor %d is to be passed on, but is not open; check --preserve-fds",
                             fd);
        if (S_ISDIR(status.st_mode))
            return error_set(
                err,
                "descriptor %d is a directory, which would lead outside the container's root; bind it instead",
                fd);
    }
    return 0;
}

static int plan_confinement(struct launch *launch, int cache, struct error *err)
{
    struct oci_config *outer = launch->extras.outer;
    const struct oci_config *config = outer ? outer : launch->config;
    if (outer)
        launch->process = &outer->process;
    const struct oci_capabilities *wanted = launch->process->capabilities;
    if (wanted)
        launch->capabilities =
            capabilities_plan(wanted, launch->process->user.uid == 0, oci_namespace_find(config, "user"));
    if (launch->extras.use_landlock)
        launch->landlock =
            landlock_plan(launch->arena, config, launch->init_pidfd < 0 && !launch->extras.signals_execs);
    if (launch->extras.use_landlock && outer) /* the mounts there say what is writable */
        strings_add(launch->arena, &launch->landlock.writable, WORKLOAD_ROOT);
    if (check_inherited(launch, err) < 0 || label_plan(launch->process, config->linux.mount_label, err) < 0)
        return -1;
    return seccomp_plan(launch->arena, cache, launch->extras.baseline, config->linux.seccomp,
                        &launch->filters, err);
}

/* The kernel's own errors for these would come later, and name neither cause nor cure. */
static int check_ids(const struct launch *launch, struct error *err)
{
    if (geteuid() != 0 && !oci_namespace_find(launch->config, "user"))
        return error_set(err, "linux.namespaces: without root, a container needs a \"user\" entry; "
                              "start from the config that \"spec --rootless\" writes");
    struct id_maps maps = id_maps_of(launch->config);
    const struct oci_user *user = &launch->process->user;
    uint32_t outside;
    if (oci_namespace_is_new(launch->config, "user") &&
        !(oci_id_to_host(&maps.uids, user->uid, &outside) && oci_id_to_host(&maps.gids, user->gid, &outside)))
        return error_set(err, "process.user: %u:%u has no ids in the user namespace; map them", user->uid,
                         user->gid);
    return 0;
}

int launch_plan_namespaces(struct launch *launch, struct error *err)
{
    struct namespaces *namespaces = &launch->namespaces;
    namespaces_plan_new(launch->config, namespaces);
    if (launch->extras.restorer) /* those two come with the saved processes */
        namespaces->new_flags &= ~(CLONE_NEWPID | CLONE_NEWTIME);
    if (!oci_namespace_find(launch->config, "mount"))
        return error_set(
            err, "linux.namespaces: a container needs a \"mount\" entry, or its mounts would be the host's");
    if (check_ids(launch, err) < 0)
        return -1;
    /* Before the next check: a namespace that is entered last does not hold the sysctls. */
    if (launch->extras.user_namespace_last)
        namespaces->new_flags &= ~CLONE_NEWUSER;
    return sysctl_check(launch->config, namespaces, err);
}

int launch_plan_init(struct launch *launch, struct sources *sources, int cache, struct error *err)
{
    if (launch->extras.restorer && prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return error_errno(err, "prctl");
    if (launch_plan_namespaces(launch, err) < 0 || plan_confinement(launch, cache, err) < 0)
        return -1;

    int user_namespace = launch->namespaces.joined[namespace_kind("user") - namespace_kinds];
    if (launch->extras.user_namespace_last) {
        launch->rootfs.owners = id_maps_of(launch->config);
        user_namespace = launch->late_user_namespace = user_namespace_make(&launch->rootfs.owners, err);
        if (user_namespace < 0)
            return -1;
    }
    launch->outer_rootfs = (struct rootfs){launch->arena, launch->extras.outer,
                                           .cgroup = launch->rootfs.cgroup, .owners = launch->rootfs.owners};
    if (launch->extras.outer && rootfs_plan(&launch->outer_rootfs, sources, user_namespace, err) < 0)
        return -1;
    return rootfs_plan(&launch->rootfs, sources, user_namespace, err);
}

int launch_plan_exec(struct launch *launch, int cache, struct error *err)
{
    if (namespaces_that_differ(launch->init_pid, &launch->namespaces_to_join, err) < 0)
        return err->code == EACCES && text_is(launch->state.status, "created")
                   ? error_set(
                         err,
                         "without root, a container that shares its pid namespace cannot be entered before it runs; start it first")
                   : -1;
    /* Those were read by pid, which is init's only while init lives. */
    if (process_await_end(launch->init_pidfd, 0))
        return error_set(err, "container not running");
    return plan_confinement(launch, cache, err);
}
