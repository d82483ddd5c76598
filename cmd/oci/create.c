/* create and run, which is create, start, wait and delete in one. */
#include "runtime/lifecycle/create.h"
#include "cmd/oci/verbs.h"
#include "runtime/lifecycle/run.h"

static int parse(struct invocation *invocation, struct creation *creation, bool *keep, struct error *err)
{
    struct handover *handover = &creation->handover;
    bool ignored;
    const struct option_spec options[] = {
        {"bundle", 'b', OPTION_STRING, &creation->bundle, "DIR",
         "the directory that holds config.json (default: .)"},
        {"console-socket", 0, OPTION_STRING, &handover->console_socket, "PATH",
         "send the terminal to this socket"},
        {"pidfd-socket", 0, OPTION_STRING, &handover->pidfd_socket, "PATH",
         "send the process's pidfd to this socket"},
        {"pid-file", 0, OPTION_STRING, &handover->pid_file, "FILE", "write the process's pid here"},
        {"preserve-fds", 0, OPTION_COUNT, &handover->preserve_fds, "N",
         "pass on N more file descriptors after stdio"},
        {"no-pivot", 0, OPTION_FLAG, &creation->request.no_pivot, NULL,
         "do not use pivot_root (policy refuses this)"},
        {"no-new-keyring", 0, OPTION_FLAG, &creation->no_new_keyring, NULL,
         "keep the caller's session keyring"},
        /* For create the table ends here. */
        {keep ? "detach" : NULL, 'd', OPTION_FLAG, &handover->is_detached, NULL,
         "return once the process has started"},
        {"keep", 0, OPTION_FLAG, keep, NULL, "do not delete the container when it ends"},
        {"no-subreaper", 0, OPTION_FLAG, &ignored, NULL, NULL},
        {0},
    };
    struct strings operands;
    if (verb_parse(invocation, options, &operands, err) < 0)
        return -1;
    creation->runtime = &invocation->runtime;
    creation->request.id = operands.items[0];
    creation->bundle = creation->bundle ? creation->bundle : ".";
    return 0;
}

static int create(struct invocation *invocation, struct error *err)
{
    struct creation creation = {.handover.is_detached = true};
    if (parse(invocation, &creation, NULL, err) < 0 || lifecycle_create(&creation, err) < 0)
        return -1;
    container_unlock(&creation.container);
    return 0;
}

static int run(struct invocation *invocation, struct error *err)
{
    struct creation creation = {0};
    bool keep = false;
    return parse(invocation, &creation, &keep, err) < 0 ? -1 : lifecycle_run(&creation, keep, err);
}

const struct verb create_verb = {
    "create",     "ID", "Create a container from a bundle, ready to be started", 1, 1, VERB_ENTERS_CONTAINER,
    .run = create};
const struct verb run_verb = {"run",     "ID", "Create and start a container, wait for it and delete it",
                              1,         1,    VERB_ENTERS_CONTAINER,
                              .run = run};
