#include "cmd/cli/cli.h"

#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "cmd/cli/logging.h"
#include "libcontainer/ns/user.h"
#include "libcontainer/process/kernel.h"
#include "libcontainer/security/label.h"
#include "libcontainer/security/seal.h"
#include "libcontainer/security/seccomp_compile.h"
#include "specs/base/fd.h"
#include "specs/base/log.h"
#include "specs/base/path.h"
#include "specs/spelling.h"

struct global_flags {
    const char *log, *log_format, *rootless, *ignored;
    bool debug, version;
};

/* The last word of its name, which is what a user types after its parent's. */
static const char *word_of(const struct verb *verb)
{
    const char *space = strrchr(verb->name, ' ');
    return space ? space + 1 : verb->name;
}

static const struct verb *find_verb(const struct verb *const *verbs, const char *word)
{
    for (; verbs && *verbs; verbs++)
        if (text_is(word_of(*verbs), word))
            return *verbs;
    return NULL;
}

static int refuse_unknown_verb(struct arena *arena, const struct verb *const *verbs, const char *word,
                               struct error *err)
{
    struct strings words = {0};
    for (; *verbs; verbs++)
        strings_add(arena, &words, word_of(*verbs));
    const char *meant = spelling_likely(word, &words);
    return meant ? error_set(err, "unknown command \"%.80s\"; did you mean \"%s\"?", word, meant)
                 : error_set(err, "unknown command \"%.80s\"; --help lists the commands", word);
}

static void print_verbs(const struct verb *const *verbs)
{
    printf("\nCommands:\n");
    for (; *verbs; verbs++)
        printf("  %-11s %s\n", word_of(*verbs), (*verbs)->summary);
}

static void print_help(const struct program *program, const struct option_spec *options)
{
    printf("%s\n\nUsage: %s [GLOBAL FLAGS] COMMAND [FLAGS] [ARGUMENTS]\n", program->summary, program->name);
    print_verbs(program->verbs);
    options_print("Global flags", options);
    printf("\n\"%s COMMAND --help\" describes a command.\n", program->name);
}

static void print_verb_help(const char *program, const struct verb *verb, const struct option_spec *options)
{
    bool has_flags = false;
    for (const struct option_spec *option = options; option && option->name; option++)
        has_flags = has_flags || option->help;
    printf("%s\n\nUsage: %s %s%s%s%s\n", verb->summary, program, verb->name, has_flags ? " [FLAGS]" : "",
           *verb->operands ? " " : "", verb->operands);
    options_print("Flags", options);
    if (!verb->subcommands)
        return;
    print_verbs(verb->subcommands);
    printf("\n\"%s %s COMMAND --help\" describes a command.\n", program, verb->name);
}

int verb_parse(const struct invocation *invocation, const struct option_spec *options,
               struct strings *operands, struct error *err)
{
    const struct verb *verb = invocation->verb;
    const char *program = invocation->program->name;
    struct parsed_line line;
    if (options_parse(invocation->runtime.arena, options, &invocation->words,
                      verb->flags & VERB_TAKES_COMMAND, &line, err) < 0) {
        const struct option_spec *global =
            line.unknown ? options_find(invocation->global_options, line.unknown) : NULL;
        if (global)
            error_set(err, "--%s is a global flag; put it before the command", global->name);
        return error_context(err, "%s", verb->name);
    }
    if (line.wants_help) {
        print_verb_help(program, verb, options);
        exit(0);
    }
    *operands = line.operands;
    if (operands->count < verb->fewest_operands || operands->count > verb->most_operands)
        return error_set(err, "%s: too %s arguments; usage: %s %s%s%s", verb->name,
                         operands->count < verb->fewest_operands ? "few" : "many", program, verb->name,
                         *verb->operands ? " " : "", verb->operands);
    if (line.unsupported)
        return error_set(err, "--%s is not supported: %s; leave it out", line.unsupported->name,
                         line.unsupported->value_name);
    return 0;
}

int verb_demand_subcommand(struct invocation *invocation, struct error *err)
{
    const struct verb *verb = invocation->verb;
    struct strings operands;
    if (verb_parse(invocation, NULL, &operands, err) == 0) {
        refuse_unknown_verb(invocation->runtime.arena, verb->subcommands, operands.items[0], err);
        error_context(err, "%s", verb->name);
    }
    return -1;
}

void print_json(struct arena *arena, const struct json *json, enum json_layout layout)
{
    /* A stray byte such as 0x9b is no JSON, and some terminals take it for a control. */
    struct text text = json_format(arena, json, layout);
    puts(text_as_utf8(arena, &text));
}

int make_absolute(struct arena *arena, const char **path, struct error *err)
{
    char cwd[PATH_MAX];
    if (!*path || **path == '/')
        return 0;
    if (!getcwd(cwd, sizeof cwd))
        return error_errno(err, "find the working directory");
    *path = path_from(arena, cwd, *path);
    return 0;
}

static int settle_runtime(struct runtime *runtime, const struct global_flags *flags, struct error *err)
{
    if (flags->rootless && !text_is_one_of(flags->rootless, "true false auto"))
        return error_set(err, "--rootless: expected true, false or auto, got \"%.80s\"", flags->rootless);
    bool is_host_root = geteuid() == 0 && user_namespace_is_initial();
    runtime->is_rootless =
        text_is(flags->rootless, "true") || (!is_host_root && !text_is(flags->rootless, "false"));

    const char *own_folder = getenv("XDG_RUNTIME_DIR");
    if (!runtime->root && !is_host_root && !text_is_empty(own_folder))
        runtime->root = path_from(runtime->arena, own_folder, "agentrt");
    if (!runtime->root && geteuid() != 0)
        runtime->root = arena_format(runtime->arena, "/tmp/agentrt-%u", geteuid());
    if (!runtime->root)
        runtime->root = USUAL_ROOT;
    return make_absolute(runtime->arena, &runtime->root, err) < 0 ? error_context(err, "--root") : 0;
}

static int check_kernel(struct error *err)
{
    struct error missing;
    if (fd_check_openat2(err) < 0)
        return -1;
    return kernel_check_calls(&missing) < 0 ? error_set(err, "%.200s; " KERNEL_REMEDY, missing.message) : 0;
}

static int run_verb_or_subcommand(struct invocation *invocation, struct strings words, struct error *err)
{
    const struct verb *subcommand =
        words.count ? find_verb(invocation->verb->subcommands, words.items[0]) : NULL;
    if (subcommand) {
        invocation->verb = subcommand;
        words = (struct strings){words.items + 1, words.count - 1, 0};
    }
    invocation->words = words;
    return invocation->verb->run(invocation, err);
}

static const struct option_spec *global_options(struct runtime *runtime, struct global_flags *flags)
{
    const struct option_spec options[] = {
        {"root", 0, OPTION_STRING, &runtime->root, "DIR",
         "keep the containers' state here (default: /run/agentrt)"},
        {"log", 0, OPTION_STRING, &flags->log, "FILE", "write warnings and errors to this file"},
        {"log-format", 0, OPTION_STRING, &flags->log_format, "FORMAT",
         "write messages as text or json (default: text)"},
        {"debug", 0, OPTION_FLAG, &flags->debug, NULL, "log each step, and how long it took"},
        {"systemd-cgroup", 0, OPTION_FLAG, &runtime->use_systemd, NULL, "let systemd make the cgroups"},
        {"rootless", 0, OPTION_STRING, &flags->rootless, "WHEN",
         "act as a user without root: true, false or auto (default: auto)"},
        {"version", 'v', OPTION_FLAG, &flags->version, NULL, "print the version"},
        {"criu", 0, OPTION_STRING, &flags->ignored, NULL, NULL},
        /* For bare-runtime the table ends here. */
        {runtime->is_bare ? NULL : "policy", 0, OPTION_CHOICE, &runtime->policy_path, "FILE",
         "read this policy file (default: /etc/agentrt/policy.json)"},
        {"profile", 0, OPTION_CHOICE, &runtime->profile, "PROFILE", "give new containers this profile"},
        {0},
    };
    return memcpy(arena_alloc(runtime->arena, array_length(options), sizeof *options), options,
                  sizeof options);
}

/* "help sandbox diff" becomes "sandbox diff --help". Other words are dropped, or `sandbox` would run them. */
static void turn_into_help_flag(struct arena *arena, const struct program *program, struct strings *words)
{
    list_remove(words, 0);
    const struct verb *verb = find_verb(program->verbs, words->items[0]);
    bool has_subcommand = verb && words->count > 1 && find_verb(verb->subcommands, words->items[1]);
    words->count = has_subcommand ? 2 : 1;
    strings_add(arena, words, "--help");
}

static int dispatch(struct invocation *invocation, int argc, char **argv, struct error *err)
{
    const struct program *program = invocation->program;
    struct runtime *runtime = &invocation->runtime;
    struct global_flags *flags = arena_new(runtime->arena, struct global_flags);
    const struct option_spec *options = invocation->global_options = global_options(runtime, flags);

    /* containerd passes no arguments, so a symlink named agentrt-NAME chooses the profile. */
    const char *suffix = argc > 0 ? text_after(path_last(argv[0]), "agentrt-") : NULL;
    struct strings words = {(const char **)argv + 1, argc > 0 ? (size_t)argc - 1 : 0, 0};
    struct parsed_line line;
    if (fd_ensure_stdio(err) < 0 || options_parse(runtime->arena, options, &words, true, &line, err) < 0 ||
        logging_open(program->name, flags->log, flags->log_format, flags->debug, err) < 0)
        return -1;
    if (suffix && runtime->profile && !text_is(suffix, runtime->profile))
        return error_set(err, "--profile %.80s disagrees with the name agentrt-%.80s; use one of them",
                         runtime->profile, suffix);
    runtime->profile = suffix ? suffix : runtime->profile;

    if (flags->version) {
        printf("%s version %s\nspec: %s\nlibseccomp: %s\n", program->name, AGENTRT_VERSION, OCI_VERSION,
               seccomp_library_version(runtime->arena));
        return 0;
    }
    if (line.operands.count > 1 && text_is(line.operands.items[0], "help"))
        turn_into_help_flag(runtime->arena, program, &line.operands);
    if (line.wants_help || line.operands.count == 0 || text_is(line.operands.items[0], "help")) {
        print_help(program, options);
        return 0;
    }
    invocation->verb = find_verb(program->verbs, line.operands.items[0]);
    if (!invocation->verb)
        return refuse_unknown_verb(runtime->arena, program->verbs, line.operands.items[0], err);
    if ((invocation->verb->flags & VERB_ENTERS_CONTAINER &&
         (seal_own_binary(argv, err) < 0 || check_kernel(err) < 0)) ||
        label_withhold_runtime_profile(err) < 0 || settle_runtime(runtime, flags, err) < 0)
        return -1;
    int code = run_verb_or_subcommand(
        invocation, (struct strings){line.operands.items + 1, line.operands.count - 1, 0}, err);
    /*
     * Check ferror too: if a write larger than stdio's buffer failed, nothing is left for fflush to fail on.
     */
    return code >= 0 && (fflush(stdout) != 0 || ferror(stdout)) ? error_errno(err, "write the output") : code;
}

/* Ubuntu's restriction shows only as a denial of whichever step first needs a capability in the new
 * namespace. */
static const char *advice_for(const struct invocation *invocation, const struct error *err)
{
    bool is_denied = err->kind == ERROR_OTHER && (err->code == EPERM || err->code == EACCES);
    if (is_denied && invocation->runtime.is_rootless && invocation->verb->flags & VERB_ENTERS_CONTAINER &&
        label_lacks_runtime_profile())
        return "; AppArmor restricts user namespaces on this host, and \"agentrt doctor\" tells how to allow them";
    return "";
}

int cli_main(const struct program *program, int argc, char **argv)
{
    static struct arena arena; /* ends with the process */
    struct invocation invocation = {.runtime = {.arena = &arena, .is_bare = program->is_bare},
                                    .program = program};
    struct error err = {0};
    /*
     * Keep some spare heap. Otherwise malloc would make a system call to grow or shrink it each time that a
     * short-lived arena comes and goes.
     */
    mallopt(M_TOP_PAD, 2 << 20);
    /* If the caller ignores this signal, the kernel would reap our children before we could. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);

    int code = dispatch(&invocation, argc, argv, &err);
    if (code >= 0)
        return code;
    log_error("%s%s", err.message, advice_for(&invocation, &err));
    return invocation.verb && invocation.verb->failure_code ? invocation.verb->failure_code : 1;
}
