/*
 * A container's state folder, ROOT/ID. Its record names each host resource before that is made, so
 * that `delete` can undo a create that died at any point. docs/reference/files.md lists the files.
 */
#pragma once

#include "libcontainer/cgroup/cgroup.h"
#include "libcontainer/cgroup/rdt.h"
#include "runtime/state/runtime.h"
#include "specs/oci.h"
#include "specs/oci_state.h"

#define RECORD_VERSION 1
#define FINAL_RECORD "state.json" /* written once, as `create` ends */
#define START_FIFO "start.fifo"
#define REPORT_FIFO "report.fifo"

/* Small, because every verb reads it. The config is beside it for those that need more. */
struct record {
    uint32_t version;
    const char *oci_version, *bundle, *rootfs, *created;
    struct string_map annotations;
    struct oci_hooks hooks; /* poststart and poststop */
    struct cgroup cgroup;
    struct rdt rdt;
    bool owns_pid_namespace;
    bool has_outer_root; /* its processes are those of a tier's program, with the workload inside */
    /* Known once create has finished. Together they name one process for ever. */
    int32_t pid;
    uint64_t start_time;
    const char *boot_id;
    uint64_t create_microseconds; /* how long `create` took */
    uint64_t watched_cgroup;      /* the id under which `watch` reports on it, or 0 */
};

extern const struct shape record_shape;

struct container {
    const struct runtime *runtime;
    const char *id, *path;
    int folder;
    struct record record;
    struct json
        *last_denials; /* if not NULL, an array that gets those that `delete` finds, which are else printed */
};

enum container_status {
    STATUS_CREATING,
    STATUS_CREATED,
    STATUS_RUNNING,
    STATUS_PAUSED,
    STATUS_STOPPED,
};

#define auto_container __attribute__((cleanup(container_close)))
#define NO_CONTAINER ((struct container){.folder = -1})

enum container_access {
    CONTAINER_READ,
    CONTAINER_LOCK,   /* against other verbs that change it */
    CONTAINER_SALVAGE /* locked, and with whatever of a damaged record is left */
};

/* Fills in the id and path, and touches nothing. */
must_check int container_name(const struct runtime *runtime, const char *id, struct container *container,
                              struct error *err);
must_check int container_check_unused(const struct container *container, struct error *err);
/* Makes and locks the folder of a named container. Of many callers, one wins. */
must_check int container_claim(struct container *container, struct error *err);
/* A container that does not exist gives the code ENOENT. */
must_check int container_open(const struct runtime *runtime, const char *id, enum container_access access,
                              struct container *container, struct error *err);
/* ENOENT if it was deleted meanwhile. */
must_check int container_lock(const struct container *container, struct error *err);
void container_unlock(const struct container *container);
void container_close(struct container *container);
/* Sorted. */
must_check int container_ids(const struct runtime *runtime, struct strings *ids, struct error *err);

/* The state root of each container that container_search can find, by its id. */
struct string_map container_all(const struct runtime *runtime);
/* The state root of the one container whose id starts with `*id`, which is completed. NULL if there is not
 * just one. */
const char *container_search(const struct runtime *runtime, const char **id);
/*
 * Connects to the live socket that any container of the root has under this name, or returns -1. That
 * container may be deleted first, so this one gets its own hard link to it.
 */
int container_join_socket(const struct container *container, const char *name);

/* First without a pid, then with. The first stays as a fallback, should the second be damaged. */
must_check int container_save(struct container *container, struct error *err);
must_check int container_remove(const struct container *container, struct error *err);
/* A document in the state folder. */
must_check int container_store(const struct container *container, const char *name, const struct shape *shape,
                               const void *value, struct error *err);
must_check int container_fetch(const struct container *container, const char *name, const struct shape *shape,
                               void *value, struct error *err);
/* The effective config: what policy made of the bundle's. */
must_check int container_save_config(const struct container *container, const struct oci_config *config,
                                     struct error *err);
must_check int container_load_config(const struct container *container, struct oci_config *config,
                                     struct error *err);
/* The folder for compiled filters, or -1. */
int container_open_cache(const struct runtime *runtime);

must_check int container_set_init(struct container *container, pid_t pid, struct error *err);
/* Whether the host has restarted since then. */
bool container_predates_boot(const struct container *container);
/* A pidfd of the live init, or -1. */
int container_open_init(const struct container *container);
/* The network namespace of the init that `init` is a pidfd of, which may be -1. */
must_check int container_open_network(const struct container *container, int init, struct error *err);
/* Whether it runs, and in the network namespace of that descriptor. */
bool container_is_in_network(const struct container *container, int namespace);
enum container_status container_status(const struct container *container);
const char *container_status_name(enum container_status status);
struct oci_state container_state(const struct container *container, enum container_status status);
