/*
 * A block at the end of config.toml. An imported file will not do: before containerd 2, its section
 * for a plugin replaces the main file's, and with it every setting that Kubernetes depends on.
 */
#include "libcontainer/process/command.h"
#include "runtime/setup/engine.h"
#include "runtime/setup/toml.h"
#include "specs/base/log.h"

#define RUNC_SHIM "  runtime_type = \"io.containerd.runc.v2\"\n"

/* The settings as containerd understands them, with its defaults and the file's imports. */
static int dump(struct arena *arena, const char *path, struct text *settings, struct error *err)
{
    *settings = text_new(arena);
    const char *words[] = {"containerd", "--config", path, "config", "dump"};
    const struct command command = {
        "containerd", {words, array_length(words), 0}, .output = settings, .timeout_seconds = 60};
    return command_run(&command, err) < 0 ? error_context(err, "have containerd read it") : 0;
}

/* A handler must make cgroups as the kubelet does, and so as the default runtime is set to. */
static bool uses_systemd(struct arena *arena, const char *settings)
{
    const char *usual = toml_find(arena, settings, "*.containerd.default_runtime_name");
    const char *key = arena_format(arena, "*.runtimes.%s.options.SystemdCgroup", usual ? usual : "runc");
    return text_is(toml_find(arena, settings, key), "true");
}

/* Whether the file had that runtime, and has it no longer. */
static bool has_lost(const struct registration *registration, const char *name)
{
    struct arena *arena = registration->arena;
    const char *key = arena_format(arena, "*.containerd.runtimes.%s.runtime_type", name);
    return toml_find(arena, registration->before.bytes, key) &&
           !toml_find(arena, registration->after.bytes, key);
}

static bool lists_runtimes(const struct registration *registration)
{
    return toml_find(registration->arena, registration->after.bytes, "*.containerd.runtimes.*");
}

static int check_default_stays(const struct registration *registration, struct error *err)
{
    const char *named = toml_find(registration->arena, registration->after.bytes, "*.default_runtime_name");
    const char *usual = named ? named : "runc";
    if (has_lost(registration, usual) && (!text_is(usual, "runc") || lists_runtimes(registration)))
        return error_set(err,
                         "containerd would not start without its default_runtime_name, %.80s; change that "
                         "first, or move that runtime's table out of agentrt's block",
                         usual);
    return 0;
}

static const char *describe(const struct registration *registration, bool is_version_2, bool use_systemd)
{
    struct arena *arena = registration->arena;
    struct text block = text_new(arena);
    const char *table =
        arena_format(arena, "plugins.\"%s\".containerd.runtimes",
                     is_version_2 ? "io.containerd.grpc.v1.cri" : "io.containerd.cri.v1.runtime");
    /* Before containerd 2, a file that lists any runtime loses the built-in one. */
    if (is_version_2 && (!lists_runtimes(registration) || has_lost(registration, "runc")))
        text_add_format(&block, "[%s.runc]\n" RUNC_SHIM, table);
    list_each (handler, registration->handlers) {
        const char *name = toml_quote(arena, handler->name);
        text_add_format(&block, "[%s.%s]\n" RUNC_SHIM "  pod_annotations = [\"io.agentrt.*\"]\n", table,
                        name);
        text_add_format(&block, "[%s.%s.options]\n  BinaryName = %s\n  SystemdCgroup = %s\n", table, name,
                        toml_quote(arena, handler->program), use_systemd ? "true" : "false");
    }
    return block.bytes;
}

static int edit(struct registration *registration, struct error *err)
{
    struct arena *arena = registration->arena;
    struct text *file = &registration->after, settings = text_new(arena);
    if (toml_remove_block(registration->before.bytes, file, err) < 0)
        return -1;
    if (registration->handlers.count == 0)
        return check_default_stays(registration, err);
    if (file->length == 0)
        text_add(file, "version = 2\n"); /* which every release reads */
    else if (dump(arena, registration->config_path, &settings, err) < 0)
        return -1;

    const char *version = toml_find(arena, file->bytes, "version");
    if (!version || !text_is_one_of(version, "2 3 4"))
        return error_set(err, "expected version 2, 3 or 4, got %.20s; start from `containerd config default`",
                         version ? version : "none");
    bool use_systemd = uses_systemd(arena, settings.bytes) || uses_systemd(arena, file->bytes);
    toml_add_block(file, describe(registration, text_is(version, "2"), use_systemd));
    return check_default_stays(registration, err);
}

static int check(const struct registration *registration, const char *draft, struct error *err)
{
    struct text settings;
    if (registration->handlers.count == 0)
        return 0;
    if (dump(registration->arena, draft, &settings, err) < 0)
        return error_context(err, "%s with agentrt's block", registration->config_path);
    if (!toml_find(registration->arena, settings.bytes, "*.runtimes.agentrt.runtime_type"))
        log_warning("containerd does not take the handlers from %s; if an imported file sets up the CRI "
                    "plugin, name that one with --config",
                    registration->config_path);
    return 0;
}

const struct engine containerd_engine = {
    .name = "containerd",
    .program = "containerd",
    .config_path = "/etc/containerd/config.toml",
    .user_config_path = "containerd/config.toml",
    .reload = "systemctl restart containerd",
    .user_reload = "systemctl --user restart containerd",
    .edit = edit,
    .check = check,
};
