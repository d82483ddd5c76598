/* Stops and continues all processes of a group, unseen by them. */
#include "libcontainer/cgroup/folder.h"

#define FREEZE_SECONDS 5

struct freezer {
    const char *folder;
    const char *file, *freeze, *thaw;
    bool is_v1;
};

static struct freezer freezer_of(const struct cgroup *cgroup)
{
    const char *folder = cgroup_v1_folder(cgroup, "freezer");
    if (folder)
        return (struct freezer){folder, "freezer.state", "FROZEN", "THAWED", true};
    return (struct freezer){cgroup_v2_folder(cgroup), "cgroup.freeze", "1", "0", false};
}

const char *cgroup_freezer_folder(const struct cgroup *cgroup)
{
    return freezer_of(cgroup).folder;
}

bool cgroup_is_frozen(const struct cgroup *cgroup)
{
    auto_arena struct arena arena = {0};
    struct freezer freezer = freezer_of(cgroup);
    if (freezer.is_v1)
        return text_is(control_read(&arena, freezer.folder, freezer.file), freezer.freeze);
    return control_value(control_read(&arena, freezer.folder, "cgroup.events"), "frozen") == 1;
}

int cgroup_freeze(const struct cgroup *cgroup, bool frozen, struct error *err)
{
    struct freezer freezer = freezer_of(cgroup);
    if (!freezer.folder)
        return error_set(err, "the container has no freezer cgroup; without root, use --systemd-cgroup "
                              "on a host with cgroup v2");
    if (!frozen)
        return control_write(freezer.folder, freezer.file, freezer.thaw, err);

    /* v1 can miss a process that is forking, and tries it again only when it is asked again. */
    unsigned slept = 0;
    do {
        if (control_write(freezer.folder, freezer.file, freezer.freeze, err) < 0)
            return -1;
        if (cgroup_is_frozen(cgroup))
            return 0;
    } while (cgroup_wait(&slept, FREEZE_SECONDS));

    if (control_write(freezer.folder, freezer.file, freezer.thaw, err) < 0)
        return -1;
    return error_set(err,
                     "%s did not freeze within %d seconds; look for a process that is stuck in the kernel",
                     freezer.folder, FREEZE_SECONDS);
}
