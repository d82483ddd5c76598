#include "runtime/lifecycle/agent_folder.h"

#include <inttypes.h>
#include <time.h>

#include "runtime/audit/writer.h"
#include "runtime/plan/harden.h"
#include "specs/base/file.h"

/* Readable by any user of the container, whatever the caller's umask. */
static int show(const struct container *container, const struct saved_plan *saved, const char *path,
                const char *content, struct error *err)
{
    if (!saved->has_agent_folder)
        return 0;
    if (file_replace(container->folder, path, content, strlen(content), 0644, err) < 0)
        return -1;
    return fchmodat(container->folder, path, 0644, 0) < 0 ? error_errno(err, "chmod %s", path) : 0;
}

int agent_folder_show_limits(const struct container *container, const struct saved_plan *saved,
                             const struct oci_resources *resources, struct error *err)
{
    return show(container, saved, AGENT_FOLDER "/" LIMITS_FILE,
                limits_file_content(container->runtime->arena, saved, resources), err);
}

int agent_folder_show_deadline(const struct container *container, const struct saved_plan *saved,
                               struct error *err)
{
    uint64_t limit = saved->profile.limits.timeout;
    if (!limit)
        return 0;
    return show(container, saved, AGENT_FOLDER "/" DEADLINE_FILE,
                arena_format(container->runtime->arena, "%" PRIu64 "\n", (uint64_t)time(NULL) + limit / 1000),
                err);
}
