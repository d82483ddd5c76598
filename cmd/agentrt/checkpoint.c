/* checkpoint and restore, with runc's flags. They need a profile, so bare-runtime has neither. */
#include "cmd/agentrt/verbs.h"
#include "runtime/lifecycle/lifecycle.h"
#include "runtime/lifecycle/run.h"

#define MAX_OPTIONS 32

/* `own` are the verb's flags beside those that the two verbs share. */
static int parse(struct invocation *invocation, const struct option_spec *own, struct checkpoint *checkpoint,
                 const char **id, struct error *err)
{
    const char *cgroups_mode = NULL;
    struct strings empty_namespaces = {0}, operands;
    *checkpoint = (struct checkpoint){.path = "checkpoint", .directory = -1, .work = -1};
    struct option_spec options[MAX_OPTIONS] = {
        {"image-path", 0, OPTION_CHOICE, &checkpoint->path, "DIR",
         "the checkpoint's directory (default: ./checkpoint)"},
        {"work-path", 0, OPTION_CHOICE, &checkpoint->work_path, "DIR",
         "the directory for CRIU's logs (default: the checkpoint's)"},
        {"tcp-established", 0, OPTION_FLAG, &checkpoint->tcp_established, NULL,
         "save and restore open TCP connections"},
        {"file-locks", 0, OPTION_FLAG, &checkpoint->file_locks, NULL, "save and restore file locks"},
        {"manage-cgroups-mode", 0, OPTION_STRING, &cgroups_mode, NULL, NULL},
        {"empty-ns", 0, OPTION_LIST, &empty_namespaces, NULL, NULL},
        {"pre-dump", 0, OPTION_FLAG, NULL, "every checkpoint is whole", NULL},
        {"parent-path", 0, OPTION_STRING, NULL, "every checkpoint is whole", NULL},
        {"auto-dedup", 0, OPTION_FLAG, NULL, "every checkpoint is whole", NULL},
        {"lazy-pages", 0, OPTION_FLAG, NULL, "memory goes only to the checkpoint's directory", NULL},
        {"status-fd", 0, OPTION_STRING, NULL, "memory goes only to the checkpoint's directory", NULL},
        {"page-server", 0, OPTION_STRING, NULL, "memory goes only to the checkpoint's directory", NULL},
        {"ext-unix-sk", 0, OPTION_FLAG, NULL, "it would connect the workload to the host's sockets as root",
         NULL},
        {"shell-job", 0, OPTION_FLAG, NULL, "a container has a session of its own", NULL},
        {"link-remap", 0, OPTION_FLAG, NULL, "it would leave links in the container's directories", NULL},
        {"tcp-skip-in-flight", 0, OPTION_FLAG, NULL, "it would drop connections unseen", NULL},
        {"lsm-profile", 0, OPTION_STRING, NULL, "the label is the config's", NULL},
        {"lsm-mount-context", 0, OPTION_STRING, NULL, "the label is the config's", NULL},
    };
    for (struct option_spec *next = options; own->name; next++)
        if (!next->name)
            *next = *own++;
    if (verb_parse(invocation, options, &operands, err) < 0)
        return -1;
    *id = operands.items[0];

    if (cgroups_mode && !text_is_one_of(cgroups_mode, "soft ignore"))
        return error_set(err,
                         "--manage-cgroups-mode %.80s is not supported: the cgroup is made from the "
                         "config; use soft or ignore",
                         cgroups_mode);
    list_each (type, empty_namespaces)
        if (!text_is(*type, "network"))
            return error_set(err, "--empty-ns %.80s is not supported; only network is", *type);
    return 0;
}

static int checkpoint_container(struct invocation *invocation, struct error *err)
{
    struct checkpoint checkpoint;
    const struct option_spec options[] = {
        {"leave-running", 0, OPTION_FLAG, &checkpoint.leave_running, NULL,
         "leave the container running afterwards"},
        {0},
    };
    const char *id;
    auto_container struct container container = NO_CONTAINER;
    if (parse(invocation, options, &checkpoint, &id, err) < 0 ||
        container_open(&invocation->runtime, id, CONTAINER_LOCK, &container, err) < 0)
        return -1;
    return lifecycle_checkpoint(&container, &checkpoint, err);
}

static int restore_container(struct invocation *invocation, struct error *err)
{
    struct checkpoint checkpoint;
    struct creation creation = {
        .runtime = &invocation->runtime, .bundle = ".", .request.checkpoint = &checkpoint};
    struct handover *handover = &creation.handover;
    bool ignored;
    const struct option_spec options[] = {
        {"bundle", 'b', OPTION_STRING, &creation.bundle, "DIR",
         "the directory that holds config.json (default: .)"},
        {"detach", 'd', OPTION_FLAG, &handover->is_detached, NULL, "return once the container runs again"},
        {"pid-file", 0, OPTION_STRING, &handover->pid_file, "FILE", "write the process's pid here"},
        {"console-socket", 0, OPTION_STRING, &handover->console_socket, "PATH",
         "send the terminal to this socket"},
        {"no-pivot", 0, OPTION_FLAG, &creation.request.no_pivot, NULL, NULL},
        {"no-subreaper", 0, OPTION_FLAG, &ignored, NULL, NULL},
        {0},
    };
    if (parse(invocation, options, &checkpoint, &creation.request.id, err) < 0)
        return -1;
    return lifecycle_run(&creation, false, err);
}

const struct verb checkpoint_verb = {"checkpoint",
                                     "ID",
                                     "Save a running container to a directory",
                                     1,
                                     1,
                                     VERB_ENTERS_CONTAINER,
                                     .run = checkpoint_container};
const struct verb restore_verb = {"restore",
                                  "ID",
                                  "Start a container from a checkpoint",
                                  1,
                                  1,
                                  VERB_ENTERS_CONTAINER,
                                  .run = restore_container};
