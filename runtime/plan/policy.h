/* The operator's policy: the file, if there is one, and the profiles that it and we define. */
#pragma once

#include "specs/policy.h"

struct policy {
    const char *path; /* where the file is, or would be */
    bool has_file;
    struct text source;
    struct policy_file file;
};

/* `path` NULL means the default, which need not exist. Every profile of the file is checked. */
must_check int policy_load(struct arena *arena, const char *path, bool is_rootless, struct policy *policy,
                           struct error *err);
must_check int policy_parse(struct arena *arena, const struct text *source, struct policy *policy,
                            struct error *err);

/* The built-in ones first. */
struct strings policy_profile_names(struct arena *arena, const struct policy *policy);
/* Fails if there is no such profile. */
must_check int policy_check_profile(struct arena *arena, const struct policy *policy, const char *name,
                                    struct error *err);
/* Replaces each "@GROUP" by its members. `key` names the list in an error. */
must_check int policy_spell_out_groups(struct arena *arena, const struct policy *policy, const char *key,
                                       struct strings *entries, struct error *err);
/* With all that it inherits filled in, and host groups spelt out. */
must_check int policy_profile(struct arena *arena, const struct policy *policy, const char *name,
                              struct profile *profile, struct error *err);
/* The member of the file from which the profile has a key, such as "network.mode". NULL if it is built in. */
const struct json *policy_setting(struct arena *arena, const struct policy *policy, const char *name,
                                  const char *key);
/*
 * A warning if the file may be from before `workbench` was built in, when a profile of that name extended
 * `default`. Otherwise NULL.
 */
const char *policy_workbench_warning(struct arena *arena, const struct policy *policy);
/* Where the audit log is. */
const char *policy_audit_path(struct arena *arena, const struct policy *policy, bool is_rootless);
/* No engine asks for one, so a ceiling alone is the limit too. 0 for none. */
uint64_t profile_disk_limit(const struct profile *profile);
/* Where `sandbox` keeps its sessions. No container may see it. */
const char *policy_sessions_path(struct arena *arena, bool is_rootless);
/* Adds it, in place of any for the same variable. */
void profile_set_credential(struct arena *arena, struct profile *profile,
                            const struct profile_credential *credential);
