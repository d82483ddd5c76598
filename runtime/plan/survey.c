#include "runtime/plan/survey.h"

#include <glob.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "libcontainer/security/label.h"
#include "libcontainer/security/seal.h"
#include "runtime/checkpoint/criu.h"
#include "runtime/isolation/gvisor/gvisor.h"
#include "runtime/isolation/microvm/microvm.h"
#include "runtime/isolation/pod.h"
#include "runtime/network/resolv_conf.h"
#include "runtime/plan/harden.h"
#include "runtime/plan/host_paths.h"
#include "runtime/state/helper_path.h"
#include "runtime/watch/attach.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

struct facts survey_caller(const struct runtime *runtime, struct plan_request request)
{
    struct facts facts = {
        .request = request,
        .is_bare = runtime->is_bare,
        .is_rootless = runtime->is_rootless,
        .has_landlock = landlock_version() > 0,
        .own_uid = geteuid(),
        .state_directory = path_from(runtime->arena, runtime->root, request.id),
    };
    struct rlimit own;
    for (size_t i = 0; i < PRIORITY_LIMITS; i++)
        facts.inherited_priorities[i] =
            getrlimit(priority_limits[i].resource, &own) == 0 ? own.rlim_max : RLIM_INFINITY;
    const char *score =
        runtime->is_bare ? NULL : file_read_or_null(runtime->arena, "/proc/self/oom_score_adj", 16);
    facts.inherited_oom_score_adj = score ? (int)strtol(score, NULL, 10) : 0;
    return facts;
}

const char *survey_search_list(struct arena *arena)
{
    const char *text = file_read_or_null(arena, RESOLV_CONF, RESOLV_CONF_BYTES);
    struct resolv_conf conf = resolv_conf_parse(arena, text ? text : "");
    return conf.search.count ? arena_format(arena, "search %s\noptions ndots:%d\n",
                                            strings_join(arena, &conf.search, " "), conf.dots)
                             : "";
}

static int survey_policy(const struct survey *survey, struct facts *facts, struct error *err)
{
    const struct runtime *runtime = survey->runtime;
    if (policy_load(survey->arena, runtime->policy_path, runtime->is_rootless, &facts->policy, err) < 0)
        return -1;
    /* With its symlinks, for a reload: Kubernetes changes a mounted file by pointing one elsewhere. */
    const char *here = *facts->policy.path == '/' ? "/" : file_real_path(survey->arena, ".");
    if (facts->policy.has_file && here)
        facts->policy_path = path_from(survey->arena, here, facts->policy.path);
    facts->audit_path = policy_audit_path(survey->arena, &facts->policy, runtime->is_rootless);
    facts->operator_choice = runtime->profile;
    survey_pod(survey, facts);
    facts_choose_profile(survey->arena, facts, &survey->config->annotations);
    list_each (secret, survey->request.secrets)
        profile_set_credential(survey->arena, &facts->profile, secret);
    if (!facts->profile_problem && facts->profile.credentials.count > MAX_CREDENTIALS)
        return error_set(err, "--secret: a sandbox may have at most %d credentials", MAX_CREDENTIALS);
    return 0;
}

/* This covers every profile, because one container must not read the secrets that are meant for another. */
static void survey_own_paths(const struct survey *survey, struct facts *facts)
{
    struct arena *arena = survey->arena;
    const char *own[] = {survey->runtime->root,
                         USUAL_ROOT,
                         facts->policy.path,
                         facts->audit_path,
                         policy_sessions_path(arena, survey->runtime->is_rootless),
                         workspaces_store(arena, facts->is_rootless)};
    array_each (path, own)
        survey_way_to(arena, *path, &facts->own_paths);
    survey_way_to(arena, seal_original_path(), &facts->trusted_paths);
    survey_way_to(arena, helper_find(arena, "agentrt-supervisor", UNREAD_ERROR), &facts->trusted_paths);
    /* All of that directory, since the archive has its libraries there too. */
    survey_way_to(arena, helper_installed_folder(arena), &facts->trusted_paths);

    /* The file may no longer name what an older pod's rules do. */
    if (facts->keeps_older_rules) {
        list_each (credential, facts->profile.credentials)
            survey_way_to(arena, credential->file, &facts->own_paths);
        survey_way_to(arena, facts->profile.network.ca_file, &facts->trusted_paths);
    }
    list_each (source, facts->policy.file.profiles) {
        const struct json *profile = source->json, *credentials = json_member(profile, "credentials");
        for (const struct json *entry = credentials ? credentials->first : NULL; entry; entry = entry->next)
            survey_way_to(arena, json_member_string(entry, "file"), &facts->own_paths);
        microvm_add_boot_files(arena, profile, &facts->own_paths);
        const char *tier_program = json_member_string(profile, "engine");
        survey_way_to(arena, tier_program, &facts->trusted_paths);
        survey_way_to(arena, gvisor_helper_folder(arena, tier_program), &facts->trusted_paths);
        survey_way_to(arena, json_member_string(json_member(profile, "network"), "record"),
                      &facts->own_paths);
        survey_way_to(arena, json_member_string(json_member(profile, "network"), "caFile"),
                      &facts->trusted_paths);
    }
}

static void survey_namespaces(const struct survey *survey, struct facts *facts)
{
    list_each (entry, survey->config->linux.namespaces) {
        const struct namespace_kind *kind = namespace_kind(entry->type);
        int fd = survey->namespaces->joined[kind - namespace_kinds];
        if (!entry->path)
            continue;
        /* Rootless Podman's runtime has namespaces of its own, so pid 1's are compared too. */
        bool is_host =
            fd >= 0 ? namespace_is_of(fd, kind, 0) || namespace_is_of(fd, kind, 1)
                    : kind->flag == CLONE_NEWUSER || text_ends_with(entry->path, "/docker/netns/default");
        facts->host_namespaces |= is_host ? kind->flag : 0;
    }
}

/* Devices are compared by number, because a config can give a node any path. */
static void survey_devices(const struct survey *survey, struct facts *facts)
{
    list_each (pattern, facts->profile.devices.allow) {
        glob_t found = {0};
        struct stat status;
        glob(*pattern, 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++)
            if (stat(found.gl_pathv[i], &status) == 0 && (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)))
                *list_add(survey->arena, &facts->allowed_devices) = (struct device_number){
                    S_ISBLK(status.st_mode), major(status.st_rdev), minor(status.st_rdev)};
        globfree(&found);
    }
}

static void survey_limits(const struct cgroup *cgroup, struct facts *facts)
{
    facts->is_cgroup_v2 = cgroup_host_is_unified();
    facts->can_limit_memory = !cgroup || cgroup_can_limit(cgroup, "memory");
    facts->can_limit_cpu = !cgroup || cgroup_can_limit(cgroup, "cpu");
    facts->can_limit_pids = !cgroup || cgroup_can_limit(cgroup, "pids");
    facts->can_freeze = !cgroup || cgroup_freezer_folder(cgroup);
    facts->cpus_above = cgroup ? cgroup_cpus_above(cgroup) : 0;
}

static void survey_watch(const struct survey *survey, struct facts *facts)
{
    struct error problem;
    if (!profile_watches(&facts->profile) || facts->is_rootless)
        return;
    if (survey->cgroup && !cgroup_v2_folder(survey->cgroup))
        facts->watch_problem = "this host has only cgroup v1; mount cgroup2 at /sys/fs/cgroup/unified";
    else if (watch_check_host(&problem) < 0)
        facts->watch_problem = arena_string(survey->arena, problem.message);
    else if (facts->profile.watch.files && watch_check_files(&problem) < 0)
        facts->watch_files_problem = arena_string(survey->arena, problem.message);
}

static int survey_checkpoint(const struct survey *survey, struct facts *facts, struct error *err)
{
    struct checkpoint *restored = survey->request.checkpoint;
    const struct strings *saved_streams = &facts->restored.externals.streams;
    if (restored && checkpoint_open(survey->arena, restored, survey->config, &facts->restored, err) < 0)
        return -1;
    if (!checkpoint_uses_criu(&facts->profile))
        return 0;
    if (!criu_find(survey->arena, err))
        facts->criu_problem = arena_string(survey->arena, err->message);
    if (!survey->request.is_dry_run)
        facts->streams = criu_name_streams(survey->arena, saved_streams);
    return 0;
}

static int survey_tier(const struct survey *survey, struct facts *facts, struct error *err)
{
    struct tier_request request = {survey->request.is_dry_run, host_pod_name(survey->arena, facts) != NULL};
    facts->tier = tier_survey(survey->arena, &facts->profile, request);
    int uts = survey->namespaces->joined[namespace_kind("uts") - namespace_kinds];
    if (uts < 0 || !tier_of(&facts->profile)->pass_filters || facts->tier.problem || facts->is_rootless)
        return 0;
    return pod_read_hostname(survey->arena, uts, &facts->joined_hostname, err);
}

int survey_host(const struct survey *survey, struct facts *facts, struct error *err)
{
    const struct profile *profile = &facts->profile;
    *facts = survey_caller(survey->runtime, survey->request);
    if (facts->is_bare)
        return 0;
    if (survey_policy(survey, facts, err) < 0)
        return -1;
    if (facts->profile_problem)
        return 0;

    /* A config that `explain` printed has our own mounts. Plan them anew, so that it is accepted in turn. */
    list_remove_if(mount, &survey->config->mounts, strings_contain(&mount->options, OWN_MOUNT));
    facts->has_apparmor_profile = label_apparmor_is_loaded(APPARMOR_PROFILE);
    survey_limits(survey->cgroup, facts);
    survey_own_paths(survey, facts);
    survey_namespaces(survey, facts);
    survey_devices(survey, facts);
    survey_watch(survey, facts);
    if (survey_mounts(survey, facts, err) < 0 || survey_tier(survey, facts, err) < 0 ||
        !(facts->init_program = helper_find(survey->arena, "agentrt-init", err)) ||
        (profile->user == USER_SAME_IDS && survey_ids(survey, facts, err) < 0) ||
        (profile->devices.cdi.count && survey_cdi(survey, facts, err) < 0) ||
        (profile_disk_limit(profile) && survey_disk(survey, facts, err) < 0) ||
        ((profile_needs_broker(profile) || survey->request.recording.replay) &&
         survey_trust(survey, facts, err) < 0))
        return -1;
    return profile->checkpoint ? survey_checkpoint(survey, facts, err) : 0;
}
