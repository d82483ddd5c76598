/*
 * Starting a process in a container: its init, or one for exec. The runtime plans (plan.c), then forks a
 * child that only carries the plan out. init.c and join.c hold the child's steps, and confine.c the
 * last ones, which both share. This header is the runtime's side.
 */
#pragma once

#include "libcontainer/ns/namespaces.h"
#include "libcontainer/process/channel.h"
#include "libcontainer/rootfs/rootfs.h"
#include "libcontainer/security/identity.h"
#include "libcontainer/security/landlock.h"
#include "libcontainer/security/seccomp.h"
#include "specs/oci_state.h"

#define WORKLOAD_ROOT "/workload"

struct launch;

/*
 * Brings a saved init back. It runs in the child once the file tree is built, with no pid namespace and all
 * privileges. It makes the init a child of its own, and calls child_stand_in before that runs.
 */
struct restorer {
    int (*run)(struct launch *launch, struct error *err);
};

/* What can be asked for beyond an OCI config. */
struct launch_extras {
    const struct seccomp_baseline *baseline;
    bool use_landlock;
    bool signals_execs; /* init must be able to, which Landlock would prevent */
    /* A program in the container that is run instead, with the real one's path and arguments. */
    const char *wrapper;
    /* If the launch has `stop_reports`, this is the wrapper, and is given "--job" and that descriptor first.
     */
    const char *job_wrapper;
    /* If not NULL, two descriptors that take the place of our stdout and stderr. */
    const int *output;
    /*
     * Build the container as the host's root, and enter its new user namespace only then. The
     * workload gets no power over its other namespaces, and those can be a pod's.
     */
    bool user_namespace_last;
    /*
     * If not NULL, this config's process runs in place of the one given, under this config's seccomp filter
     * and in its file tree. The container's own tree is mounted in there, at WORKLOAD_ROOT.
     */
    struct oci_config *outer;
    struct restorer *restorer;
    /* Replace a stdio stream that is the host's null device, whose mode the host's uid 0 could change. */
    bool reopens_null;
    bool holds_network; /* fill in `network_namespace` */
};

struct launch {
    /* Given. */
    struct arena *arena;
    const struct oci_config *config;
    struct oci_process *process; /* once planned, the outer config's if there is one */
    const struct oci_process *workload;
    struct oci_state state; /* for hooks and seccomp agents */
    struct launch_extras extras;
    int inherited_fds; /* how many the workload gets: stdio, and those asked for */
    bool keep_keyring;
    bool ends_with_runtime; /* the kernel kills it when the runtime's process ends */
    struct cgroup_entrance entrance;
    int stops,
        stop_reports; /* our end and the job wrapper's, of a socket that tells when the program stops */

    /* Given for an init. */
    struct namespaces namespaces;
    struct rootfs rootfs;
    int outer_pid_namespace;   /* if not -1, the new pid namespace is made within this one */
    bool admits_rootless_exec; /* before `start`. Only with a pid namespace in which nothing else runs */
    int start_fifo;            /* it waits for a byte on this before execve */
    int report_fifo;           /* and from then on reports failure here */

    /* Given for an exec. */
    pid_t init_pid;
    int init_pidfd;

    /* Planned. */
    struct rootfs outer_rootfs;
    struct capability_sets capabilities;
    struct seccomp_filters filters;
    struct landlock_plan landlock;
    int late_user_namespace;
    int namespaces_to_join; /* CLONE_NEW* flags, for an exec */

    /* The process, and what it has handed over. */
    int channel;
    pid_t pid;
    pid_t restorer_pid; /* from when `pid` is the restored init */
    int pidfd;
    int terminal, baseline_listener;
    int network_namespace;

    /* In the child. */
    const char *program;
    char **environment;
};

/* A launch that holds nothing yet. */
struct launch launch_new(struct arena *arena, const struct oci_config *config, struct oci_process *process);
/* The first part of launch_plan_init, which makes nothing: namespaces, and the ids and sysctls in them. */
must_check int launch_plan_namespaces(struct launch *launch, struct error *err);
/* `cache` is as in security/cache.h. */
must_check int launch_plan_init(struct launch *launch, struct sources *sources, int cache, struct error *err);
must_check int launch_plan_exec(struct launch *launch, int cache, struct error *err);

/* Forks a child, which waits. `pid` is that child until launch_release. */
must_check int launch_spawn(struct launch *launch, struct error *err);
/* Lets it into its namespaces. Afterwards `pid` and `pidfd` are the final process, a child of the caller. */
must_check int launch_release(struct launch *launch, struct error *err);
/* Waits for MESSAGE_MOUNTED (an init only), then MESSAGE_READY, then for an exec MESSAGE_NONE. */
must_check int launch_await(struct launch *launch, enum message_type expected, struct error *err);
/* Answers the first two. Until the second answer, the child ends if the runtime does. */
must_check int launch_proceed(struct launch *launch, struct error *err);
/* With a restorer, in place of the first answer and MESSAGE_READY. `pid` and `pidfd` become the init's. */
must_check int launch_await_restored(struct launch *launch, struct error *err);

/* One of the process's namespaces, by its type in the config. */
must_check int launch_open_namespace(const struct launch *launch, const char *type, struct error *err);

/* After `start`: waits for a restorer to end, which makes the init a child of the caller. */
void launch_reap_restorer(struct launch *launch);
/* If the process has reported a failure that is still unread, that is the cause, and replaces `err`. */
void launch_find_cause(const struct launch *launch, struct error *err);
/* Kills and reaps the process, if there is one. */
void launch_abort(struct launch *launch);
/* Closes all but `pidfd`, `terminal` and `stops`. */
void launch_close(struct launch *launch);
