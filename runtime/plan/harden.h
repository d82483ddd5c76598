/* From a config and a profile to the effective config. Pure: it knows the host only by the facts. */
#pragma once

#include "runtime/plan/facts.h"
#include "runtime/plan/plan.h"
#include "runtime/plan/policy.h"

#define WORKLOAD_ID 1000 /* what root becomes */
#define APPARMOR_PROFILE "agentrt"
#define SCRATCH_FOLDERS "/tmp /run /var/tmp"
/* Where distributions keep their root certificates, and the variables that name others. */
#define ROOT_BUNDLES                                                                                         \
    "/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem"
#define TRUST_VARIABLES "SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS"

/* Ids that neither login.defs nor systemd hands out, for containers with a root of their own. */
#define FIRST_ID_RANGE 0x70000000U
#define ID_RANGE_SIZE 65536U
#define ID_RANGES 4094U

/*
 * Fills in the verdict's terms, or refuses. `operator_choice` comes from a flag or link, or is NULL.
 * Annotations may come from the image, so they choose only what the operator has listed.
 */
void choose_profile(struct plan *plan, const struct policy *policy, const char *operator_choice,
                    const struct string_map *annotations);

/* Judges the config by the floor, then changes it in place. Doing so twice changes nothing more. */
void harden(struct plan *plan, const struct facts *facts, struct oci_config *config);
/* For exec. `config` is the container's effective one. */
void harden_exec(struct plan *plan, const struct oci_config *config, struct oci_process *process);
/* For create and exec, once the process is hardened. Not when rootless: then id 0 outside is no real root. */
void check_not_host_root(struct plan *plan, const struct oci_config *config,
                         const struct oci_process *process);
/* For update. */
void harden_update(struct plan *plan, const struct oci_resources *current, struct oci_resources *update);

/* The parts of harden, one file each. */
void harden_process(struct plan *plan, struct oci_process *process);
void harden_identity(struct plan *plan, const struct facts *facts, struct oci_config *config);
/* Podman sends a pids limit that its user did not ask for, at create and again with every update. */
void drop_engine_defaults(struct plan *plan, const struct string_map *annotations,
                          struct oci_resources *resources);
void harden_limits(struct plan *plan, const struct facts *facts, struct oci_config *config);
void harden_binds(struct plan *plan, const struct facts *facts, struct oci_config *config, bool user_changed);
void harden_scratch(struct plan *plan, const struct facts *facts, struct oci_config *config);
void harden_network(struct plan *plan, struct oci_config *config);
void harden_credentials(struct plan *plan, struct oci_process *process);
void harden_seccomp(struct plan *plan, struct oci_seccomp *profile);

/* Shared with the survey, which must look at the same places. */
const char *home_folder(struct arena *arena, const struct profile *profile, const struct oci_process *process,
                        const char *passwd);
/* The host paths that a mount shows: a bind's source, or an overlay's layers. */
struct strings mount_host_paths(struct arena *arena, const struct oci_mount *mount);
/* Whether one of the config's mounts is at the path or above it. */
bool config_covers(const struct oci_config *config, const char *path);

/* Adds the options that a mount lacks, so that they count, and records the change. */
void require_options(struct plan *plan, const char *rule, struct oci_mount *mount, const char *options);
void insert_mount(struct plan *plan, const char *rule, struct oci_config *config, size_t index,
                  struct oci_mount mount);
/* Adds those of `paths` that the list lacks. `path` is the list's place in the config. */
void require_paths(struct plan *plan, const char *rule, const char *path, struct strings *list,
                   struct strings paths);
