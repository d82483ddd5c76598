#include "runtime/sandbox/agent.h"

#include <ctype.h>
#include <stdlib.h>

#include "libcontainer/process/command.h"
#include "libcontainer/process/program.h"
#include "runtime/git/config.h"
#include "runtime/network/recording_file.h"
#include "runtime/plan/agents.h"
#include "runtime/sandbox/agent_install.h"
#include "runtime/sandbox/here.h"
#include "specs/base/file.h"
#include "specs/base/path.h"
#include "specs/rule_names.h"

#define FOLDER_NAME_BYTES 24
#define GIT_SECONDS 5
/* All that Git gets of the caller's environment. Others, such as LD_LIBRARY_PATH, can lead into a workspace.
 */
#define GIT_VARIABLES "HOME XDG_CONFIG_HOME GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM GIT_CONFIG_NOSYSTEM SUDO_UID"
/* Every agent gets these from the caller. They say how to draw, or who commits. */
#define PASSED_VARIABLES                                                                                     \
    "COLORTERM NO_COLOR TERM_PROGRAM TZ DO_NOT_TRACK "                                                       \
    "GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL EMAIL"

/* FNV-1a. The name is stored, so this must never change. */
static uint32_t hash_of(const char *text)
{
    uint32_t hash = 2166136261U;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 16777619U;
    return hash;
}

static const char *session_name(struct arena *arena, const char *agent, const char *workspace)
{
    char *folder = arena_format(arena, "%.*s", FOLDER_NAME_BYTES, path_last(workspace));
    for (char *letter = folder; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) ? *letter : '-';
    return arena_format(arena, "%s-%s-%08x", agent, folder, hash_of(workspace));
}

int agent_imply_flags(struct arena *arena, struct sandbox_request *request, struct error *err)
{
    if (!request->agent)
        return 0;
    request->runs_agent = !request->replaces_agent;
    request->is_here = request->is_here || !request->workspace;
    if (request->is_here && sandbox_find_here(arena, request, err) < 0)
        return -1;

    const char *workspace = file_resolve(arena, request->workspace, &(struct strings){0});
    const char *home = sandbox_real_home(arena);
    if (home && path_below(home, workspace))
        return error_set(err,
                         "--agent: the workspace would be %s, with all of your home directory; "
                         "change to a project's directory first",
                         workspace);
    if (!request->session)
        request->session = session_name(arena, request->agent, workspace);
    return 0;
}

int agent_find_session(const struct runtime *runtime, const char *agent, const char **name, struct error *err)
{
    struct sandbox_request request = {.agent = agent};
    auto_session struct session session = NO_SESSION;
    if (agent_imply_flags(runtime->arena, &request, err) < 0)
        return -1;
    *name = request.session;
    if (session_open(runtime, *name, SESSION_SALVAGE, &session, err) == 0)
        return 0;
    return err->code != ENOENT
               ? -1
               : error_set(
                     err,
                     "--agent: %.80s has no session for %s; \"agentrt sandbox list\" shows those that there are",
                     agent, request.workspace);
}

/* Whether a flag or the profile says already what becomes of this variable. */
static bool is_spoken_for(const struct sandbox_request *request, const struct profile *profile,
                          const char *name)
{
    const struct strings *lists[] = {&request->env, &request->secrets};
    array_each (list, lists)
        list_each (entry, **list)
            if (text_after(*entry, name) && strcspn(*entry, "=@") == strlen(name))
                return true;
    list_each (credential, profile->credentials)
        if (text_is(credential->env, name))
            return true;
    return false;
}

/* The "HOST[:PORT]" of a URL, without any password, and without the port that HTTPS implies. */
static const char *authority_of(struct arena *arena, const char *url)
{
    const char *scheme_end = strstr(url, "://"), *start = scheme_end ? scheme_end + strlen("://") : url;
    const char *authority = arena_copy(arena, start, strcspn(start, "/?#")), *at = strrchr(authority, '@');
    const char *host = at ? at + 1 : authority;
    if (text_after(url, "https://") && text_ends_with(host, ":443"))
        return arena_copy(arena, host, strlen(host) - strlen(":443"));
    return host;
}

/* The broker serves only HTTPS, and no host port. Elsewhere the agent has to hold the key itself. */
static const char *gateway_flags(struct arena *arena, const char *key, const char *url, const char *authority)
{
    const char *colon = strrchr(authority, ':');
    if (colon && text_is_one_of(arena_copy(arena, authority, (size_t)(colon - authority)),
                                "localhost 127.0.0.1 [::1]"))
        return arena_format(arena, "--host-port %.5s --env %s (which lets the agent read it)", colon + 1,
                            key);
    if (text_after(url, "http://"))
        return arena_format(arena, "--allow %.200s --env %s (which lets the agent read it)", authority, key);
    return arena_format(arena, "--secret %s@%.200s", key, authority);
}

/* The value that a flag, or else the preset, gives the variable. NULL if there is none. */
static const char *value_given(const struct sandbox_request *request, const char *name)
{
    const char *value = string_map_get(&request->preset->env, name);
    list_each (entry, request->env) {
        const char *rest = text_after(*entry, name);
        if (rest && (!*rest || *rest == '='))
            value = *rest ? rest + 1 : NULL;
    }
    return value;
}

/*
 * A key that the caller uses with a gateway must not go to the preset's hosts. Nor may the variable choose
 * the host: a file in the workspace, such as .envrc, can set it.
 */
static int check_url(struct arena *arena, const struct agent_key *key, const char *url, const char *env_flag,
                     struct error *err)
{
    const char *host = text_is_empty(url) ? NULL : text_printable(arena, authority_of(arena, url));
    if (host && !strings_contain(&key->hosts, host))
        return error_set(err,
                         "%s names another host for %s; to use the key there, add %s%s, "
                         "or else unset one of the two",
                         key->url_env, key->env, env_flag, gateway_flags(arena, key->env, url, host));
    return 0;
}

static int add_key(struct arena *arena, const struct agent_key *key, struct sandbox_request *request,
                   struct error *err)
{
    if (key->url_env && (check_url(arena, key, value_given(request, key->url_env), "", err) < 0 ||
                         check_url(arena, key, getenv(key->url_env),
                                   arena_format(arena, "--env %s ", key->url_env), err) < 0))
        return -1;
    strings_add_format(arena, &request->secrets, "%s@%s", key->env, strings_join(arena, &key->hosts, ","));
    if (request->runs_agent) /* a running session then takes the new value, or says that it cannot */
        strings_add_format(arena, &request->given_secrets, "%s@", key->env);
    return 0;
}

/* In a replay the agent must find the variables that it had, or it would ask for a login. */
static bool has_key(struct arena *arena, const struct sandbox_request *request, const char *variable)
{
    const char *replay = request->recording.replay;
    return replay ? recording_had_variable(arena, replay, variable) : !text_is_empty(getenv(variable));
}

static int add_variables(struct arena *arena, const struct profile *profile, struct sandbox_request *request,
                         struct error *err)
{
    const struct agent *agent = request->preset;
    list_each (key, agent->keys)
        if (has_key(arena, request, key->env) && !is_spoken_for(request, profile, key->env) &&
            add_key(arena, key, request, err) < 0)
            return -1;

    struct strings passed = strings_split(arena, PASSED_VARIABLES, ' ');
    list_append(arena, &passed, agent->pass_env);
    list_each (name, passed)
        if (getenv(*name) && !is_spoken_for(request, profile, *name))
            strings_add(arena, &request->env, *name);
    list_each (entry, agent->env)
        if (!is_spoken_for(request, profile, entry->key))
            strings_add_format(arena, &request->env, "%s=%s", entry->key, entry->value);
    return 0;
}

static void add_git_value(struct text *config, const char *key, const char *value)
{
    text_add_format(config, "\t%s = \"", key);
    for (; *value; value++) {
        if (strchr("\"\\\n", *value))
            text_add(config, "\\");
        text_add_bytes(config, *value == '\n' ? "n" : value, 1);
    }
    text_add(config, "\"\n");
}

/*
 * The name and address that the caller would commit with here. We ask Git, because they often come from a
 * conditional include. The rest of the caller's config can hold tokens, and names programs that are not
 * inside.
 */
static const char *git_identity(struct arena *arena, const char *workspace)
{
    struct strings environment = strings_split(arena, "PATH=" GIT_SEARCH_PATH, ' ');
    split_each (name, arena, GIT_VARIABLES, ' ')
        if (getenv(name))
            strings_add_format(arena, &environment, "%s=%s", name, getenv(name));

    const char *git = program_search(arena, GIT_SEARCH_PATH, "git");
    const char *args[] = {
        "git", "-C", workspace, "config", "--null", "--get-regexp", "^user\\.(name|email)$"};
    struct text output = text_new(arena), config = text_new(arena);
    struct command command = {git,
                              {args, array_length(args), 0},
                              strings_vector(arena, &environment),
                              .output = &output,
                              .timeout_seconds = GIT_SECONDS};
    if (!git || command_run(&command, UNREAD_ERROR) < 0)
        return NULL;

    text_add(&config, "[user]\n");
    for (const char *entry = output.bytes; entry < output.bytes + output.length; entry += strlen(entry) + 1) {
        const char *name = text_after(entry, "user.name\n"), *email = text_after(entry, "user.email\n");
        if (name || email)
            add_git_value(&config, name ? "name" : "email", name ? name : email);
    }
    return config.bytes;
}

/* All that this run or an earlier one can have changed. */
static struct strings writable_folders(const struct session *session, const struct sandbox_request *request)
{
    struct arena *arena = session->runtime->arena;
    struct strings folders = {0};
    list_append(arena, &folders, session->record.written);
    strings_add(arena, &folders, request->workspace);
    list_each (entry, request->writable)
        strings_add(arena, &folders,
                    file_resolve(arena, request_split_path(arena, *entry).source, &(struct strings){0}));
    return folders;
}

/* The setup runs inside, as the workload: HOME is the workload's, so we must not write to it. */
static void set_command(struct arena *arena, const char *program, struct sandbox_request *request)
{
    const struct agent *agent = request->preset;
    struct strings args = {0};
    if (agent->setup.count) {
        args = strings_split(arena, "/bin/sh -c", ' ');
        strings_add_format(arena, &args, "%s\nexec \"$@\"", strings_join(arena, &agent->setup, "\n"));
        strings_add(arena, &args, agent->name);
    }
    strings_add(arena, &args, program);
    list_append(arena, &args, agent->arguments);
    list_append(arena, &args, request->args);
    request->args = args;
}

static int add_preset(const struct runtime *runtime, struct sandbox_request *request, struct error *err)
{
    struct arena *arena = runtime->arena;
    struct agent *agent = arena_new(arena, struct agent);
    struct policy policy;
    struct profile profile;
    if (policy_load(arena, request->policy, runtime->is_rootless, &policy, err) < 0 ||
        policy_agent(arena, &policy, request->agent, agent, err) < 0)
        return -1;
    request->preset = agent;
    request->profile = request->profile ? request->profile : agent->profile;
    const char *profile_name = request->profile ? request->profile : policy.file.default_profile;
    if (policy_profile(arena, &policy, profile_name ? profile_name : "default", &profile, err) < 0 ||
        add_variables(arena, &profile, request, err) < 0)
        return -1;
    list_each (host, agent->hosts)
        strings_add_once(arena, &request->allow, *host);
    return 0;
}

static int add_program(const struct session *session, struct sandbox_request *request, struct error *err)
{
    struct arena *arena = session->runtime->arena;
    const struct agent *agent = request->preset;
    struct install install;
    struct strings writable = writable_folders(session, request);
    bool is_found = install_find(arena, agent->program, &writable, &install, err) == 0;
    /* An image must have the program itself, unless the caller's own install can be shown in it. */
    if (request_has_image(request) && (!is_found || !install.paths.count))
        install = (struct install){.program = agent->program};
    else if (!is_found)
        return -1;
    list_each (path, install.paths)
        strings_add_once(arena, &request->read_only, *path);
    request->interpreter_folder = install.search_path;
    if (session->container.folder < 0)
        request->git_config = git_identity(arena, request->workspace);
    if (request->runs_agent)
        set_command(arena, install.program, request);
    return 0;
}

int agent_fill_request(const struct session *session, struct sandbox_request *request, struct error *err)
{
    if (!request->agent)
        return 0;
    struct sandbox_request *flags = arena_new(session->runtime->arena, struct sandbox_request);
    *flags = *request;
    request->without_preset = flags;
    if (add_preset(session->runtime, request, err) < 0 || add_program(session, request, err) < 0)
        return error_context(err, "--agent");
    return 0;
}

bool agent_expects_denial(const struct agent *agent, const struct json *denial)
{
    const char *host = json_member_string(denial, "host");
    return agent && host && text_is(json_member_string(denial, "rule"), RULE_NETWORK) &&
           strings_contain(&agent->quiet_hosts, host);
}
