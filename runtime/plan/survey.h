/* The survey opens and reads all that the rules need to know. It changes nothing that a container sees. */
#pragma once

#include "libcontainer/net/unix_listeners.h"
#include "libcontainer/rootfs/mount_table.h"
#include "runtime/plan/facts.h"

struct survey {
    struct arena *arena;
    const struct runtime *runtime;
    struct plan_request request;
    struct oci_config *config;
    struct sources
        *sources; /* gets the root and each bind's source, so that what was judged is what is mounted */
    const struct namespaces *namespaces;
    const struct cgroup *cgroup; /* NULL if none is planned: then every limit counts as possible */
};

/* These grow with the host's load, so each is read at most once, when a bind first needs it. */
struct host_tables {
    struct mount_table mounts;
    struct unix_listeners listeners;
    const char **real_paths; /* of the listeners: NULL until needed, and "" for one that is gone */
};

/* The facts that an exec needs too. */
struct facts survey_caller(const struct runtime *runtime, struct plan_request request);
/* A source that cannot be opened is judged by its path. Creating the container then fails on it. */
must_check int survey_host(const struct survey *survey, struct facts *facts, struct error *err);

/* Before the profile is chosen. */
void survey_pod(const struct survey *survey, struct facts *facts);

/* Its parts, each of which may rely on the profile. */
must_check int survey_mounts(const struct survey *survey, struct facts *facts, struct error *err);
/* These three follow no symlink out of the directory, and their effort is bounded. */
void survey_bound_folder(const struct survey *survey, const struct facts *all, int folder,
                         struct source_facts *facts);
void survey_engine_storage(struct arena *arena, const struct facts *all, int fd, struct source_facts *source);
/* For a directory whose names are known, and that is on the mount with the id `own_mount`. */
void survey_listeners(struct arena *arena, struct host_tables *host, uint64_t own_mount,
                      struct source_facts *facts);
/* Once the sources are surveyed. */
void survey_docker(struct arena *arena, struct facts *facts);
/* Protects in each bind what the symlinks and settings of the others lead to. */
void survey_across_binds(const struct survey *survey, struct facts *facts);
/* `root` is -1 if it could not be opened. */
void survey_image(const struct survey *survey, int root, struct facts *facts);
/* After survey_mounts. */
must_check int survey_ids(const struct survey *survey, struct facts *facts, struct error *err);
/* A user namespace with which to try whether a mount can be idmapped. */
must_check int survey_trial_namespace(struct error *err);
/* Whether a directory above the path lets only root pass. */
bool survey_is_closed_to_host_users(struct arena *arena, const char *path);
/* Whether the file is setuid or setgid, or has capabilities. */
bool survey_is_privileged_program(struct arena *arena, int fd);
must_check int survey_cdi(const struct survey *survey, struct facts *facts, struct error *err);
must_check int survey_disk(const struct survey *survey, struct facts *facts, struct error *err);
must_check int survey_trust(const struct survey *survey, struct facts *facts, struct error *err);

/* The lines of the host's resolv.conf that complete short names; "" if it has none. */
const char *survey_search_list(struct arena *arena);

/* Adds a random placeholder for each of the profile's credentials that has none yet. */
must_check int survey_placeholders(struct arena *arena, const struct profile *profile,
                                   struct string_map *placeholders, struct error *err);
/* Adds where a path, which may be NULL, leads, and each symlink on the way (see file_resolve). */
void survey_way_to(struct arena *arena, const char *path, struct strings *places);
/* The names of the credentials that a directory, which is at `path`, holds as a home would. */
struct strings survey_credentials(struct arena *arena, int folder, const char *path);
