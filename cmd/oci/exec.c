#include <fcntl.h>

#include "cmd/oci/verbs.h"
#include "runtime/lifecycle/foreground.h"
#include "runtime/lifecycle/lifecycle.h"
#include "specs/base/fd.h"
#include "specs/base/number.h"

struct exec_flags {
    const char *process_file, *cwd, *user, *apparmor, *label;
    struct strings env, additional_gids, capabilities;
    bool tty, no_new_privileges;
};

static int parse_id(const char *flag, const char *text, uint32_t *id, struct error *err)
{
    uint64_t number;
    if (!number_parse(text, OCI_MAX_ID, &number))
        return error_set(err, "--%s: expected an id from 0 to %u, got \"%.80s\"", flag, OCI_MAX_ID, text);
    *id = (uint32_t)number;
    return 0;
}

static int override_user(struct arena *arena, const struct exec_flags *flags, struct oci_user *user,
                         struct error *err)
{
    if (flags->user) {
        const char *colon = strchrnul(flags->user, ':');
        if (parse_id("user", arena_copy(arena, flags->user, (size_t)(colon - flags->user)), &user->uid, err) <
                0 ||
            (*colon && parse_id("user", colon + 1, &user->gid, err) < 0))
            return -1;
    }
    list_each (gid, flags->additional_gids)
        if (parse_id("additional-gids", *gid, list_add(arena, &user->additional_gids), err) < 0)
            return -1;
    return 0;
}

/* Without --process, the new process is the container's own with these flags laid over it. */
static int process_from_flags(struct arena *arena, const struct exec_flags *flags, struct strings command,
                              struct oci_process *process, struct error *err)
{
    if (command.count && text_is(command.items[0], "--"))
        list_remove(&command, 0);
    if (command.count == 0)
        return error_set(err, "exec: name a command to run, or give --process");
    process->args = command;
    process->terminal = flags->tty;
    process->console_size = (struct oci_console_size){0};
    process->no_new_privileges = process->no_new_privileges || flags->no_new_privileges;
    process->cwd = flags->cwd ? flags->cwd : process->cwd;
    process->apparmor_profile = flags->apparmor;
    process->selinux_label = flags->label;
    /* The sockets of socket activation went to init alone. */
    if (text_is(oci_env_get(process, "LISTEN_PID"), "1"))
        list_remove_if(entry, &process->env,
                       text_after(*entry, "LISTEN_PID=") || text_after(*entry, "LISTEN_FDS=") ||
                           text_after(*entry, "LISTEN_FDNAMES="));
    list_each (entry, flags->env)
        strings_add(arena, &process->env, *entry);
    list_each (name, flags->capabilities) {
        if (!process->capabilities)
            process->capabilities = arena_new(arena, struct oci_capabilities);
        strings_add(arena, &process->capabilities->bounding, *name);
        strings_add(arena, &process->capabilities->effective, *name);
        strings_add(arena, &process->capabilities->permitted, *name);
        /* It never becomes inheritable by this flag (CVE-2022-29162), and only then can it be ambient. */
        if (capability_is_among(*name, &process->capabilities->inheritable))
            strings_add(arena, &process->capabilities->ambient, *name);
    }
    return override_user(arena, flags, &process->user, err);
}

/* What a process file leaves out is the container's. Otherwise it would be the caller's, whose limits are far
 * higher. */
static void inherit_unset(const struct oci_process *first, struct oci_process *process)
{
    if (!process->capabilities)
        process->capabilities = first->capabilities;
    if (!process->oom_score_adj.is_set)
        process->oom_score_adj = first->oom_score_adj;
    if (!process->rlimits.count)
        process->rlimits = first->rlimits;
    if (!process->scheduler)
        process->scheduler = first->scheduler;
    if (!process->io_priority)
        process->io_priority = first->io_priority;
    if (!process->exec_cpu_affinity.initial && !process->exec_cpu_affinity.final)
        process->exec_cpu_affinity = first->exec_cpu_affinity;
}

static int describe_process(struct arena *arena, const struct exec_flags *flags, struct strings command,
                            struct execution *execution, struct error *err)
{
    if (container_load_config(execution->container, &execution->config, err) < 0)
        return -1;
    if (!flags->process_file) {
        execution->process = execution->config.process;
        execution->process.env = (struct strings){0};
        list_append(arena, &execution->process.env, execution->config.process.env);
        execution->added_capabilities = flags->capabilities;
        return process_from_flags(arena, flags, command, &execution->process, err);
    }
    if (shape_load(arena, &oci_process_shape, AT_FDCWD, flags->process_file, &execution->process, err) < 0)
        return -1;
    inherit_unset(&execution->config.process, &execution->process);
    return 0;
}

static int exec(struct invocation *invocation, struct error *err)
{
    struct exec_flags flags = {0};
    struct execution execution = {0};
    struct handover *handover = &execution.handover;
    const struct option_spec options[] = {
        {"process", 'p', OPTION_STRING, &flags.process_file, "FILE",
         "take the whole process from this JSON file"},
        {"cwd", 0, OPTION_STRING, &flags.cwd, "DIR", "start in this directory"},
        {"env", 'e', OPTION_LIST, &flags.env, "NAME=VALUE", "set an environment variable"},
        {"user", 'u', OPTION_STRING, &flags.user, "UID[:GID]", "run as this user"},
        {"additional-gids", 'g', OPTION_LIST, &flags.additional_gids, "GID", "add a supplementary group"},
        {"cap", 'c', OPTION_LIST, &flags.capabilities, "NAME",
         "ask for a capability, which the profile must allow"},
        {"no-new-privs", 0, OPTION_FLAG, &flags.no_new_privileges, NULL,
         "let no program gain privileges, as by setuid"},
        {"apparmor", 0, OPTION_STRING, &flags.apparmor, "NAME", "run under this AppArmor profile"},
        {"process-label", 0, OPTION_STRING, &flags.label, "LABEL", "run with this SELinux label"},
        {"tty", 't', OPTION_FLAG, &flags.tty, NULL, "give the process a terminal"},
        {"console-socket", 0, OPTION_STRING, &handover->console_socket, "PATH",
         "send the terminal to this socket"},
        {"detach", 'd', OPTION_FLAG, &handover->is_detached, NULL, "return once the process has started"},
        {"pidfd-socket", 0, OPTION_STRING, &handover->pidfd_socket, "PATH",
         "send the process's pidfd to this socket"},
        {"pid-file", 0, OPTION_STRING, &handover->pid_file, "FILE", "write the process's pid here"},
        {"preserve-fds", 0, OPTION_COUNT, &handover->preserve_fds, "N",
         "pass on N more file descriptors after stdio"},
        {"cgroup", 0, OPTION_LIST, &execution.subgroups, "[CONTROLLER:]PATH",
         "run in this existing sub-cgroup"},
        {"ignore-paused", 0, OPTION_FLAG, &execution.ignore_paused, NULL,
         "if the container is paused, wait instead of failing"},
        {0},
    };
    struct strings operands;
    auto_container struct container container = NO_CONTAINER;
    auto_close int signals = -1;
    if (verb_parse(invocation, options, &operands, err) < 0 ||
        container_open(&invocation->runtime, operands.items[0], CONTAINER_READ, &container, err) < 0)
        return -1;
    list_remove(&operands, 0);
    execution.container = &container;
    if (describe_process(invocation->runtime.arena, &flags, operands, &execution, err) < 0 ||
        (!handover->is_detached && foreground_begin(&signals, err) < 0) ||
        lifecycle_exec(&execution, err) < 0)
        return -1;
    return handover->is_detached ? 0 : foreground_wait(&execution.launch, signals, 0);
}

const struct verb exec_verb = {"exec",
                               "ID [COMMAND...]",
                               "Run another process in a running container",
                               1,
                               SIZE_MAX,
                               VERB_ENTERS_CONTAINER | VERB_TAKES_COMMAND,
                               .failure_code = 255,
                               .run = exec};
