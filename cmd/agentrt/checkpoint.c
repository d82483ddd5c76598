/* checkpoint and restore, with runc's flags. They need a profile, so bare-runtime has neither. */
#include "cmd/agentrt/verbs.h"
#include "runtime/lifecycle/lifecycle.h"
#include "runtime/lifecycle/run.h"

#define MAX_OPTIONS 32

/* runc's flags that we know only to refuse. */
static const struct {
    const char *name;
    enum option_kind kind;
    const char *reason;
} unsupported[] = {
    {"pre-dump", OPTION_FLAG, "every checkpoint is whole"},
    {"parent-path", OPTION_STRING, "every checkpoint is whole"},
    {"auto-dedup", OPTION_FLAG, "every checkpoint is whole"},
    {"lazy-pages", OPTION_FLAG, "memory goes only to the image folder"},
    {"status-fd", OPTION_STRING, "memory goes only to the image folder"},
    {"page-server", OPTION_STRING, "memory goes only to the image folder"},
    {"ext-unix-sk", OPTION_FLAG, "it would connect the workload to the host's sockets as root"},
    {"shell-job", OPTION_FLAG, "a container has a session of its own"},
    {"link-remap", OPTION_FLAG, "it would leave links in the container's folders"},
    {"tcp-skip-in-flight", OPTION_FLAG, "it would drop connections unseen"},
    {"lsm-profile", OPTION_STRING, "the label is the config's"},
    {"lsm-mount-context", OPTION_STRING, "the label is the config's"},
};

struct line {
    const char *cgroups_mode;
    struct strings empty_namespaces;
    struct {
        bool flag;
        const char *value;
    } refused[array_length(unsupported)];
};

static int check_line(const struct line *line, struct error *err)
{
    for (size_t i = 0; i < array_length(unsupported); i++)
        if (line->refused[i].flag || line->refused[i].value)
            return error_set(err, "--%s is not supported: %s; leave it out", unsupported[i].name,
                             unsupported[i].reason);
    if (!text_is_empty(line->cgroups_mode) && !text_is_one_of(line->cgroups_mode, "soft ignore"))
        return error_set(err,
                         "--manage-cgroups-mode %.80s is not supported: the cgroup is made from the "
                         "config; use soft or ignore",
                         line->cgroups_mode);
    list_each (type, line->empty_namespaces)
        if (!text_is(*type, "network"))
            return error_set(err, "--empty-ns %.80s is not supported; only network is", *type);
    return 0;
}

static int parse(struct invocation *invocation, const struct option_spec *own, struct checkpoint *checkpoint,
                 const char **id, struct error *err)
{
    struct line line = {0};
    *checkpoint = (struct checkpoint){.path = "checkpoint", .directory = -1, .work = -1};
    struct option_spec options[MAX_OPTIONS] = {
        {"image-path", 0, OPTION_CHOICE, &checkpoint->path, "DIR", "the checkpoint's folder (checkpoint)"},
        {"work-path", 0, OPTION_CHOICE, &checkpoint->work_path, "DIR",
         "the folder for logs (the checkpoint's)"},
        {"tcp-established", 0, OPTION_FLAG, &checkpoint->tcp_established, NULL, "carry open TCP connections"},
        {"file-locks", 0, OPTION_FLAG, &checkpoint->file_locks, NULL, "carry file locks"},
        {"manage-cgroups-mode", 0, OPTION_STRING, &line.cgroups_mode, NULL, NULL},
        {"empty-ns", 0, OPTION_LIST, &line.empty_namespaces, NULL, NULL},
    };
    struct option_spec *next = options;
    while (next->name)
        next++;
    while (own->name)
        *next++ = *own++;
    for (size_t i = 0; i < array_length(unsupported); i++)
        *next++ = (struct option_spec){unsupported[i].name, .kind = unsupported[i].kind,
                                       .target = unsupported[i].kind == OPTION_FLAG
                                                     ? (void *)&line.refused[i].flag
                                                     : (void *)&line.refused[i].value};
    struct strings operands;
    if (verb_parse(invocation, options, &operands, err) < 0)
        return -1;
    *id = operands.items[0];
    return check_line(&line, err);
}

static int checkpoint_container(struct invocation *invocation, struct error *err)
{
    struct checkpoint checkpoint;
    const struct option_spec options[] = {
        {"leave-running", 0, OPTION_FLAG, &checkpoint.leave_running, NULL, "do not end and delete it"},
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
        {"bundle", 'b', OPTION_STRING, &creation.bundle, "DIR", "the folder that holds config.json (.)"},
        {"detach", 'd', OPTION_FLAG, &handover->is_detached, NULL, "return once it runs again"},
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
                                     "Save a running container to a folder",
                                     1,
                                     1,
                                     VERB_ENTERS_CONTAINER,
                                     .run = checkpoint_container};
const struct verb restore_verb = {"restore",
                                  "ID",
                                  "Run a container on from a checkpoint",
                                  1,
                                  1,
                                  VERB_ENTERS_CONTAINER,
                                  .run = restore_container};
