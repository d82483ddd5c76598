#include "runtime/sandbox/request.h"

#include <stdlib.h>

#include "runtime/network/ports.h"
#include "runtime/network/replay_ignore.h"
#include "runtime/network/secret.h"
#include "runtime/sandbox/here.h"
#include "runtime/sandbox/image/import.h"
#include "specs/allow_entry.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/path.h"
#include "specs/base/text.h"
#include "specs/quantity.h"

#define USUAL_MAX_OUTPUT (1 << 20)
#define LEAST_MEMORY (1 << 20)

struct shown_path request_split_path(struct arena *arena, const char *entry)
{
    const char *colon = strstr(entry, ":/");
    return colon ? (struct shown_path){arena_copy(arena, entry, (size_t)(colon - entry)), .place = colon + 1}
                 : (struct shown_path){entry, .place = entry};
}

static const char *place_of(struct arena *arena, const char *entry)
{
    return request_split_path(arena, entry).place;
}

static const char *variable_of(struct arena *arena, const char *entry)
{
    return arena_copy(arena, entry, strcspn(entry, "=@"));
}

static const char *host_port_of(struct arena *arena, const char *entry)
{
    return arena_copy(arena, entry, strcspn(entry, ":"));
}

#define AT(member) offsetof(struct sandbox_request, member)
/* clang-format off */
const struct sandbox_flag sandbox_flags[] = {
    {"agent", FLAG_TEXT, AT(agent), FLAG_PER_RUN, "AGENT", "run a coding agent: claude, codex, gemini, opencode or your own", NULL},
    {"exec", FLAG_SWITCH, AT(replaces_agent), FLAG_PER_CALL, NULL, "with --agent, run COMMAND in the agent's sandbox, such as a shell", NULL},
    {"image", FLAG_TEXT, AT(image), FLAG_PER_RUN, "NAME|PATH", "use this image of Docker or Podman, OCI layout or archive", NULL},
    {"rootfs", FLAG_TEXT, AT(rootfs), FLAG_PER_RUN, "DIR", "use this unpacked image (default: the host's programs)", NULL},
    {"from", FLAG_TEXT, AT(from), FLAG_PER_RUN, "SNAPSHOT", "start with the files of a snapshot", NULL},
    {"here", FLAG_SWITCH, AT(is_here), FLAG_PER_RUN, NULL, "work in this directory or its repository, at its own path", NULL},
    {"workspace", FLAG_TEXT, AT(workspace), FLAG_PER_RUN, "DIR", "work in this directory, which appears as /workspace", NULL},
    {"review", FLAG_OPTIONAL_TEXT, AT(review), FLAG_PER_RUN, "[DIR]",
     "keep changes out of the workspace, in DIR or in the session", NULL},
    {"no-review", FLAG_SWITCH, AT(ends_review), FLAG_PER_CALL, NULL, "forget the --review that the session has stored", NULL},
    {"ro", FLAG_LIST, AT(read_only), FLAG_PER_RUN, "PATH[:PLACE]", "mount a path of the host read-only, at PLACE if given", place_of},
    {"rw", FLAG_LIST, AT(writable), FLAG_PER_RUN, "PATH[:PLACE]", "mount a path of the host writable, at PLACE if given", place_of},
    {"env", FLAG_LIST, AT(env), FLAG_PER_COMMAND, "NAME[=VALUE]", "set an environment variable, or pass on yours", variable_of},
    {"secret", FLAG_LIST, AT(secrets), FLAG_PER_RUN, "NAME@HOST[,HOST]",
     "send your variable NAME to those hosts, unseen by the command", variable_of},
    {"allow", FLAG_LIST, AT(allow), FLAG_PER_RUN, "HOST[:PORT]", "allow connections to this host", NULL},
    {"ask", FLAG_SWITCH, AT(asks), FLAG_PER_RUN, NULL, "make connections to other hosts wait for \"agentrt approve\"", NULL},
    {"publish", FLAG_LIST, AT(published), FLAG_PER_RUN, "[HOSTPORT:]PORT", "open a port of the sandbox on your localhost", host_port_of},
    {"host-port", FLAG_LIST, AT(host_ports), FLAG_PER_RUN, "PORT", "open a port of your localhost in the sandbox", NULL},
    {"record", FLAG_TEXT, AT(recording.record), FLAG_PER_CALL, "FILE", "record requests to the secrets' hosts in this HAR file", NULL},
    {"replay", FLAG_TEXT, AT(recording.replay), FLAG_PER_CALL, "FILE", "answer requests from a recording, with no network or secret", NULL},
    {"replay-ignore", FLAG_LIST, AT(recording.ignored), FLAG_PER_CALL, "NAME",
     "let this field, or a /PATTERN/, differ from the recording", NULL},
    {"session", FLAG_TEXT, AT(session), FLAG_PER_CALL, "SESSION", "keep HOME and these flags under a name; join it if it runs", NULL},
    {"keep", FLAG_SWITCH, AT(keep), FLAG_PER_CALL, NULL, "leave the session running, until \"sandbox stop\"", NULL},
    {"reset", FLAG_SWITCH, AT(reset), FLAG_PER_CALL, NULL, "forget the flags that the session has stored", NULL},
    {"profile", FLAG_TEXT, AT(profile), FLAG_PER_RUN, "PROFILE", "use this profile", NULL},
    {"policy", FLAG_TEXT, AT(policy), FLAG_PER_RUN, "FILE", "read this policy file", NULL},
    {"timeout", FLAG_TEXT, AT(timeout), FLAG_PER_CALL, "TIME", "stop the command after this long, such as 30s", NULL},
    {"memory", FLAG_TEXT, AT(memory), FLAG_PER_RUN, "SIZE", "the memory limit, such as 512MiB", NULL},
    {"cpus", FLAG_TEXT, AT(cpus), FLAG_PER_RUN, "NUMBER", "the CPU limit, such as 0.5", NULL},
    {"disk", FLAG_TEXT, AT(disk), FLAG_PER_RUN, "SIZE", "the most that the session may store (default: 20GiB)", NULL},
    {"max-output", FLAG_TEXT, AT(max_output), FLAG_PER_CALL, "SIZE", "cut stdout and stderr here (default with --json: 1MiB)", NULL},
    {"redact", FLAG_SWITCH, AT(redact), FLAG_PER_CALL, NULL, "mask keys and tokens in the output", NULL},
    {"json", FLAG_SWITCH, AT(keeps_output), FLAG_PER_CALL, NULL, "print the output and the outcome as one JSON object", NULL},
    {0},
};
/* clang-format on */

/* With `may_be_new`, only the folder above has to exist. */
static int resolve_folder(struct arena *arena, const char *flag, const char **path, bool may_be_new,
                          struct error *err)
{
    if (text_is_empty(*path))
        return 0;
    const char *resolved = file_real_path(arena, arena_format(arena, "%s/", *path));
    if (resolved) {
        *path = resolved;
        return 0;
    }
    char *name = arena_string(arena, *path);
    for (size_t length = strlen(name); length > 1 && name[length - 1] == '/';)
        name[--length] = '\0';
    if (!may_be_new || errno != ENOENT || !(resolved = file_real_path(arena, path_parent(arena, name))))
        return error_errno(err, "--%s: %s", flag, *path);
    *path = path_clean(arena, path_from(arena, resolved, path_last(name)));
    return 0;
}

/* Symlinks stay in the path, because programs look for it as the caller has it, and the floor judges that
 * too. */
static int make_absolute(struct arena *arena, const char **path, struct error *err)
{
    const char *here = **path == '/' ? "/" : file_real_path(arena, ".");
    if (!here)
        return error_errno(err, "find the working directory");
    *path = path_clean(arena, path_from(arena, here, *path));
    return 0;
}

static int settle_path(struct arena *arena, const char **entry, struct error *err)
{
    struct shown_path path = request_split_path(arena, *entry);
    bool has_place = path.place != path.source;
    if (!*path.source)
        return error_set(err, "expected PATH or PATH:PLACE, got \"%.200s\"", *entry);
    if (has_place && strchr(path.place, ':'))
        return error_set(err, "%.200s: nothing may follow the place; --ro and --rw give the mode", *entry);

    const char *typed = path.source, *real = file_real_path(arena, typed);
    if (!real && errno == ENOENT && (*typed == '~' || strchr(typed, ':')))
        return error_set(err, "%.200s does not exist; %s", typed,
                         *typed == '~' ? "your shell left the ~ as it is, so write $HOME"
                                       : "the PLACE in PATH:PLACE must be absolute");
    if (!real)
        return error_errno(err, "%s", typed);
    if (make_absolute(arena, &path.source, err) < 0)
        return -1;
    /* A ".." after a symlink leads elsewhere than its text says. */
    if (!text_is(file_real_path(arena, path.source), real))
        path.source = real;
    if (strstr(path.source, ":/"))
        return error_set(err, "%s lies in a directory whose name ends in a colon; rename that", path.source);
    if (has_place && text_is(path_clean(arena, path.place), "/"))
        return error_set(err, "%.200s would replace the whole root; use --rootfs for that", *entry);
    *entry =
        has_place ? arena_format(arena, "%s:%s", path.source, path_clean(arena, path.place)) : path.source;
    return 0;
}

/* No message quotes the entry, which could be the secret itself, typed in the wrong place. */
static int parse_secret(struct arena *arena, const char *entry, struct profile_credential *credential,
                        struct error *err)
{
    const char *name = variable_of(arena, entry), *hosts = entry + strlen(name);
    *credential = (struct profile_credential){.env = name};
    if (*hosts == '=')
        return error_set(err,
                         "--secret: others can read arguments, so export the variable and give NAME@HOST");
    if (*hosts)
        credential->hosts = strings_split(arena, hosts + 1, ',');
    if (!credential->hosts.count || policy_check_variable(name, err) < 0)
        return error_set(err, "--secret: expected a variable's name and the hosts that it is for, "
                              "as in API_KEY@api.example.com");
    list_each (host, credential->hosts)
        if (allow_entry_parse_tls_host(*host, &(struct allow_entry){0}, err) < 0)
            return error_context(err, "--secret");
    return 0;
}

static int settle_secrets(struct arena *arena, const struct sandbox_request *request, struct error *err)
{
    struct strings names = {0};
    list_each (entry, request->secrets) {
        struct profile_credential credential;
        if (parse_secret(arena, *entry, &credential, err) < 0)
            return -1;
        if (text_is_empty(getenv(credential.env)) && !request->recording.replay)
            return error_set(err, "--secret: the variable for %.200s is not set; export it first",
                             credential.hosts.items[0]);
        if (!strings_add_once(arena, &names, credential.env))
            return error_set(err, "--secret: %s is there twice; list its hosts in one flag, with commas",
                             credential.env);
    }
    return 0;
}

static int settle_image(struct arena *arena, struct sandbox_request *request, struct error *err)
{
    request->names_image = request->image != NULL;
    if (request->image && request->rootfs)
        return error_set(err, "--image and --rootfs each give the root; use one of them");
    return request->image && image_settle_name(arena, &request->image, err) < 0
               ? error_context(err, "--image")
               : 0;
}

static int settle_recording(struct arena *arena, struct saved_recording *recording, struct error *err)
{
    __attribute__((cleanup(replay_ignore_free))) struct replay_ignore ignore = {0};
    if (recording->record && recording->replay)
        return error_set(err, "--record and --replay exclude each other; use one of them");
    if (recording->ignored.count && !recording->replay)
        return error_set(err, "--replay-ignore is for a replay; add --replay FILE");
    list_each (entry, recording->ignored)
        if (replay_ignore_add(arena, &ignore, *entry, err) < 0)
            return error_context(err, "--replay-ignore");

    const char **path = recording->record ? &recording->record : &recording->replay;
    if (*path && !**path)
        return error_set(err, "--%s: expected a file's name", recording->record ? "record" : "replay");
    return *path ? make_absolute(arena, path, err) : 0;
}

static int check_allowed(struct arena *arena, const char *text, struct error *err)
{
    struct allow_entry entry;
    if (allow_entry_parse(text, &entry, err) < 0)
        return error_context(err, "--allow");
    const char *colon = strrchr(text, ':');
    const char *host = colon ? arena_copy(arena, text, (size_t)(colon - text)) : text;
    if (text_is_one_of(host, "localhost 127.0.0.1 [::1]"))
        log_warning("--allow %s does not lead to your machine, as the sandbox has a localhost of its own; "
                    "use --host-port %s",
                    text, colon ? colon + 1 : "PORT");
    return 0;
}

int request_settle(struct arena *arena, struct sandbox_request *request, struct error *err)
{
    if (request->ends_review && request->review)
        return error_set(err, "--review and --no-review exclude each other; use one of them");
    list_each (text, request->allow)
        if (check_allowed(arena, *text, err) < 0)
            return -1;
    list_each (entry, request->env)
        if (!**entry || **entry == '=')
            return error_set(err, "--env: expected NAME or NAME=VALUE, got \"%.80s\"", *entry);
    list_each (entry, request->read_only)
        if (settle_path(arena, entry, err) < 0)
            return error_context(err, "--ro");
    list_each (entry, request->writable)
        if (settle_path(arena, entry, err) < 0)
            return error_context(err, "--rw");
    if ((request->is_here && !request->here && sandbox_find_here(arena, request, err) < 0) ||
        settle_recording(arena, &request->recording, err) < 0 || settle_secrets(arena, request, err) < 0 ||
        settle_image(arena, request, err) < 0 ||
        (request->policy && make_absolute(arena, &request->policy, err) < 0) ||
        resolve_folder(arena, "rootfs", &request->rootfs, false, err) < 0 ||
        resolve_folder(arena, "workspace", &request->workspace, false, err) < 0)
        return -1;
    return resolve_folder(arena, "review", &request->review, true, err);
}

static int parse_quantity(const char *flag, const char *text,
                          int (*parse)(const char *, uint64_t *, struct error *), uint64_t *value,
                          struct error *err)
{
    return text && parse(text, value, err) < 0 ? error_context(err, "--%s", flag) : 0;
}

static int add_paths(struct arena *arena, struct sandbox_request *request, const struct strings *entries,
                     bool is_writable, struct error *err)
{
    list_each (entry, *entries) {
        struct shown_path path = request_split_path(arena, *entry);
        path.is_writable = is_writable;
        list_remove_if(same, &request->paths,
                       text_is(same->place, path.place) && text_is(same->source, path.source) &&
                           same->is_writable == is_writable);
        list_each (other, request->paths)
            if (text_is(other->place, path.place))
                return error_set(err, "--ro and --rw name the place %s twice; keep one of them", path.place);
        *list_add(arena, &request->paths) = path;
    }
    return 0;
}

/* `path` is real. If `writable` shows it too, makes it read-only at that place, unless a flag names that. */
static int cover_within(struct arena *arena, struct sandbox_request *request, const char *path,
                        struct shown_path writable, struct error *err)
{
    const char *rest = path_below(path, file_resolve(arena, writable.source, &(struct strings){0}));
    if (!rest)
        return 0;
    if (!*rest)
        return error_set(err, "--ro: %s is also writable, at %s; give it once, or name a part of it", path,
                         writable.place);
    const char *place = path_from(arena, writable.place, rest);
    list_each (other, request->paths)
        if (text_is(other->place, place))
            return 0;
    *list_add(arena, &request->paths) = (struct shown_path){path, .place = place};
    return 0;
}

/* `--workspace . --ro data` means that the command cannot change data, which it finds at /workspace/data. */
static int cover_read_only_paths(struct arena *arena, struct sandbox_request *request, struct error *err)
{
    list_each (entry, request->read_only) {
        struct shown_path path = request_split_path(arena, *entry);
        if (!text_is(path.source, path.place))
            continue;
        const char *real = file_resolve(arena, path.source, &(struct strings){0});
        struct shown_path workspace = {request->workspace, .place = sandbox_workspace_inside(request)};
        if (request->workspace && cover_within(arena, request, real, workspace, err) < 0)
            return -1;
        list_each (writable, request->writable)
            if (cover_within(arena, request, real, request_split_path(arena, *writable), err) < 0)
                return -1;
    }
    return 0;
}

static bool is_secret(struct arena *arena, const struct sandbox_request *request, const char *name)
{
    list_each (entry, request->secrets)
        if (text_is(variable_of(arena, *entry), name))
            return true;
    return false;
}

/* Arguments go to the audit log, a session stores --env, and the command can read both. */
static int check_not_exposed(struct arena *arena, const struct sandbox_request *request, const char *name,
                             struct error *err)
{
    const char *secret = getenv(name);
    size_t length = secret ? strcspn(secret, "\r\n") : 0; /* a line ending is no part of it */
    if (length < MIN_SECRET_BYTES)                        /* which is refused for that */
        return 0;
    list_each (argument, request->args)
        if (memmem(*argument, strlen(*argument), secret, length))
            return error_set(err,
                             "the command holds the value of %s, which is to stay secret; put $%s in single "
                             "quotes, as in: sh -c '... $%s'",
                             name, name, name);
    list_each (entry, request->env) {
        const char *variable = arena_copy(arena, *entry, strcspn(*entry, "=")), *given = strchr(*entry, '=');
        const char *value = given ? given : is_secret(arena, request, variable) ? NULL : getenv(variable);
        if (value && memmem(value, strlen(value), secret, length))
            return error_set(err,
                             "--env %.80s holds the value of %s, which is to stay secret; leave it out, or "
                             "give it with --secret",
                             variable, name);
    }
    return 0;
}

static int take_secrets(struct arena *arena, struct sandbox_request *request, struct error *err)
{
    list_each (entry, request->secrets) {
        /* One that a session has stored. If the session is not running, the caller has been warned. */
        bool is_unset = text_is_empty(getenv(variable_of(arena, *entry)));
        if (is_unset && !request->recording.replay)
            continue;
        struct profile_credential *credential = list_add(arena, &request->credentials);
        if (parse_secret(arena, *entry, credential, err) < 0 ||
            check_not_exposed(arena, request, credential->env, err) < 0 ||
            (!is_unset && secret_take_variable(credential, err) < 0))
            return -1;
    }
    return 0;
}

static int check_needs(const struct sandbox_request *request, struct error *err)
{
    const char *for_session = request->keep    ? "keep"
                              : request->reset ? "reset"
                              : request->disk  ? "disk"
                                               : NULL;
    if (for_session && !request->session)
        return error_set(err, "--%s is for a session; add --session NAME", for_session);
    if (request->review && !request->workspace)
        return error_set(err, "--review keeps the changes to a workspace; add --workspace DIR or --here");
    if (request->review && !*request->review && !request->session)
        return error_set(err, "--review needs a place for the changes; name a folder, or add --session NAME");
    return 0;
}

int request_interpret(struct arena *arena, struct sandbox_request *request, struct error *err)
{
    struct profile_limits *limits = &request->limits;
    if (parse_quantity("timeout", request->timeout, quantity_parse_duration, &limits->timeout, err) < 0 ||
        parse_quantity("memory", request->memory, quantity_parse_size, &limits->memory, err) < 0 ||
        parse_quantity("cpus", request->cpus, quantity_parse_cpus, &limits->cpus, err) < 0 ||
        parse_quantity("disk", request->disk, quantity_parse_size, &limits->disk, err) < 0 ||
        parse_quantity("max-output", request->max_output, quantity_parse_size, &request->output_limit, err) <
            0)
        return -1;
    /* With less, the sandbox would be killed during its own set-up, and could not say why. */
    if (request->memory && limits->memory < LEAST_MEMORY)
        return error_set(err, "--memory: no program can start in %.80s; give 1MiB or more", request->memory);
    if (ports_parse(arena, &request->published, &request->host_ports, &request->ports, err) < 0)
        return -1;
    if (request->keeps_output && !request->output_limit)
        request->output_limit = USUAL_MAX_OUTPUT;
    if (check_needs(request, err) < 0 || add_paths(arena, request, &request->read_only, false, err) < 0 ||
        add_paths(arena, request, &request->writable, true, err) < 0 ||
        cover_read_only_paths(arena, request, err) < 0)
        return -1;
    return take_secrets(arena, request, err);
}
