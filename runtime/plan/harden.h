/* The rules that make a plan, and their helpers. make.c applies them in order. All are pure. */
#pragma once

#include "runtime/plan/plan.h"
#include "runtime/state/id_range.h"

#define WORKLOAD_ID 1000 /* what root becomes, unless the profile says otherwise */
#define APPARMOR_PROFILE "agentrt"
#define GET_A_CGROUP "use cgroup v2 with delegation (systemd-run --user --scope -p Delegate=yes)"
#define SCRATCH_FOLDERS "/tmp /run /var/tmp"
/* Where distributions keep their root certificates, and the variables that name others. */
#define ROOT_BUNDLES                                                                                                \
    "/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem " \
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
#define TRUST_VARIABLES                                                                                      \
    "SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"

/* Starts the saved plan from the profile that the facts name, or refuses. */
void adopt_profile(struct plan *plan, const struct facts *facts);
/* Judges the config by the floor, then changes it to suit the profile. A second pass changes nothing. */
void harden(struct plan *plan, const struct facts *facts, struct oci_config *config);
void harden_devices(struct plan *plan, const struct facts *facts, struct oci_config *config);
/* Before `harden`, which then treats the mounts that it adds like any other. */
void add_workspace_paths(struct plan *plan, const struct facts *facts);
/* The other worktrees that lie inside a Git directory that a checkout has brought along, as the host's paths.
 */
struct strings checkouts_to_mask(struct arena *arena, const struct facts *facts,
                                 const struct source_facts *repository);
/* After `harden`, when the binds are final. */
void protect_workspaces(struct plan *plan, const struct facts *facts);
/* Adds our own files and the mounts that show them. */
void add_own_mounts(struct plan *plan, const struct facts *facts);
/* session_mounts.c, for `sandbox`. The first does nothing without a session. */
void adopt_session(struct plan *plan, const struct plan_request *request);
void add_kept_files(struct plan *plan, const struct facts *facts);
void show_snapshot_review(struct plan *plan, const struct plan_request *request);
void pin_readonly_binds(struct plan *plan);
/* `required` has the read-only paths that do not come from the protection of binds. */
void keep_protection_of_version_1(struct plan *plan, const struct manifest *saved,
                                  const struct strings *required);
/* Refuses what could not be checkpointed or restored, and makes the manifest. */
void judge_checkpoints(struct plan *plan, const struct facts *facts);

/* The parts of harden, one file each. */
void harden_process(struct plan *plan, const struct facts *facts, struct oci_process *process);
void harden_identity(struct plan *plan, const struct facts *facts, struct oci_config *config);
/* harden_ids.c. The last two are for `"user": "same-ids"`: its user namespace, and what follows for mounts.
 */
enum container_ids choose_ids(struct arena *arena, const struct facts *facts,
                              const struct oci_config *config);
void give_same_ids(struct plan *plan, const struct facts *facts, struct oci_config *config);
void harden_same_ids(struct plan *plan, const struct facts *facts, struct oci_config *config);
/* Call this once the process is hardened. Not when rootless: there, id 0 outside is not the host's root. */
void check_not_host_root(struct plan *plan, const struct oci_config *config,
                         const struct oci_process *process);
void harden_disk(struct plan *plan, const struct facts *facts);
/* Once the mounts are final. */
void harden_watch(struct plan *plan, const struct facts *facts);
void harden_limits(struct plan *plan, const struct facts *facts, struct oci_config *config);
void harden_alerts(struct plan *plan, const struct facts *facts);
void harden_update(struct plan *plan, struct oci_resources *update);
void harden_binds(struct plan *plan, const struct facts *facts, struct oci_config *config, bool user_changed);
/* For a bind whose source was surveyed. */
void harden_owner(struct plan *plan, const struct facts *facts, const struct oci_config *config,
                  struct oci_mount *mount, bool user_changed);
void harden_scratch(struct plan *plan, const struct facts *facts, struct oci_config *config);
void harden_network(struct plan *plan, const struct facts *facts, struct oci_config *config);
void harden_credentials(struct plan *plan, struct oci_process *process);
void harden_seccomp(struct plan *plan, struct oci_seccomp *profile);

/* Shared with `policy reload`: adds to a profile's network what the flags of `sandbox`, and `allow`, have. */
void network_add_requested(struct arena *arena, const struct saved_plan *saved,
                           struct profile_network *network);
/* Shared with `update` and `policy reload`: the content of LIMITS_FILE. */
const char *limits_file_content(struct arena *arena, const struct saved_plan *saved,
                                const struct oci_resources *resources);

/* Shared with the survey, which must look at the same places. */
const char *home_folder(struct arena *arena, const struct profile *profile, const struct oci_process *process,
                        const char *passwd);
/* Whether one of the config's mounts is at the path or above it. */
bool config_covers(const struct oci_config *config, const char *path);

/* `name` is in the state directory. add_own_mounts shows the file at `path_inside`. */
void add_own_file(struct plan *plan, const char *rule, const char *name, const char *path_inside,
                  const char *content);
/* Appends those of the options, separated by spaces, that would change the mount, and records that. */
void require_options(struct plan *plan, const char *rule, struct oci_mount *mount, const char *options);
void insert_mount(struct plan *plan, const char *rule, struct oci_config *config, size_t index,
                  struct oci_mount mount);
/* Adds the path unless the list has it, and records the change. `place` is the list's in the config. */
void require_path(struct plan *plan, const char *rule, const char *place, struct strings *list,
                  const char *path);
