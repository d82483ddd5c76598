#include "libcontainer/cgroup/systemd.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define REFUSE                                                                                               \
    {                                                                                                        \
        return error_set(err, "--systemd-cgroup is not supported by this build");                            \
    }
int systemd_plan(struct arena *arena, const struct cgroup_request *request, struct cgroup *cgroup,
                 const char **path, struct error *err) REFUSE const
    char *systemd_manager_folder(struct arena *arena, const struct cgroup *cgroup)
{
    return NULL;
}
int systemd_start(const struct cgroup *cgroup, const struct limits *limits, pid_t pid,
                  struct error *err) REFUSE
    int systemd_stop(const struct cgroup *cgroup, struct error *err) REFUSE
    int systemd_set_limits(const struct cgroup *cgroup, const struct limits *limits, struct error *err) REFUSE
    int systemd_set_devices(const struct cgroup *cgroup, const struct device_filter *filter,
                            struct error *err) REFUSE
