
#include "cmd/agentrt/verbs.h"
#include "runtime/history/lookup.h"
#include "runtime/network/warnings.h"
#include "runtime/plan/explanation.h"
#include "runtime/plan/survey.h"
#include "specs/base/file.h"

#define OBSTACLE "Policy aside, create would fail on this host: "

/*
 * The checks of `create` that make nothing. They give only notes, as the bundle may be meant for another
 * host.
 */
static void note_obstacles(const struct plan *plan, struct sources *sources, struct json *notes)
{
    struct arena *arena = plan->arena;
    const struct oci_config *config = &plan->config;
    struct oci_process process = config->process;
    struct launch launch = launch_new(arena, config, &process);
    struct error err;
    launch.extras = plan->launch;
    if (namespaces_open(config, &launch.namespaces, &err) < 0 || launch_plan_namespaces(&launch, &err) < 0)
        json_add(notes, NULL, json_string(arena, arena_format(arena, OBSTACLE "%s.", err.message)));
    launch_close(&launch);

    if (!sources_open(arena, sources, config->root.path, &err))
        json_add(notes, NULL,
                 json_string(arena, arena_format(arena, OBSTACLE "root.path: %s.", err.message)));
    /* Only the bundle's mounts have a place. The sources of ours are made at create. */
    list_each (mount, config->mounts)
        if (mount->place && oci_mount_is_bind(mount) && !sources_open(arena, sources, mount->source, &err))
            json_add(notes, NULL,
                     json_string(arena, arena_format(arena, OBSTACLE "%s: %s.", mount->place, err.message)));
}

static int explain_bundle(const struct runtime *runtime, const char *bundle, struct json **explanation,
                          struct error *err)
{
    const char *resolved = file_real_path(runtime->arena, bundle);
    struct oci_config config;
    if (!resolved)
        return error_errno(err, "--bundle: %s", bundle);
    if (oci_config_load(runtime->arena, resolved, &config, err) < 0)
        return -1;

    /* The bundle may be another host's, so a namespace that is not here is judged by its name. */
    struct sources sources = {0};
    struct namespaces namespaces = namespaces_none();
    list_each (entry, config.linux.namespaces) {
        struct oci_config one = {.linux.namespaces = {entry, 1, 0}};
        ignore_result(namespaces_open(&one, &namespaces, err));
    }
    struct facts facts;
    const struct survey survey = {runtime->arena, runtime, {"ID", .is_dry_run = true}, &config, &sources,
                                  &namespaces,    NULL};
    if (survey_host(&survey, &facts, err) < 0)
        return -1;
    const struct plan *plan = plan_make(runtime->arena, &facts, config);
    *explanation = explanation_of_plan(plan);
    json_add(*explanation, "config", shape_encode(runtime->arena, &oci_config_shape, &plan->config));
    network_warnings_note(runtime->arena, &facts.profile, json_member(*explanation, "notes"));
    if (!plan->refusals.count)
        note_obstacles(plan, &sources, json_member(*explanation, "notes"));
    return 0;
}

static const char *show_value(struct arena *arena, const struct json *value)
{
    const char *text = value->text ? value->text : json_format(arena, value, JSON_ONE_LINE).bytes;
    return strlen(text) > 160 ? arena_format(arena, "%.157s...", text) : text;
}

static const char *show_change(struct arena *arena, const struct json *change)
{
    const struct json *from = json_member(change, "from"), *to = json_member(change, "to");
    const char *what = from->type == JSON_NULL ? arena_format(arena, "+ %s", show_value(arena, to))
                       : to->type == JSON_NULL
                           ? "removed"
                           : arena_format(arena, "%s -> %s", show_value(arena, from), show_value(arena, to));
    return arena_format(arena, "[%s] %s: %s", json_member_string(change, "rule"),
                        json_member_string(change, "path"), what);
}

static const char *show_refusal(struct arena *arena, const struct json *refusal)
{
    return refusal_text(arena, &(struct refusal){.rule = json_member_string(refusal, "rule"),
                                                 .message = json_member_string(refusal, "message")});
}

static const char *show_file(struct arena *arena, const struct json *file)
{
    return arena_format(arena, "[%s] %s", json_member_string(file, "rule"), json_member_string(file, "path"));
}

static const char *show_denial(struct arena *arena, const struct json *denial)
{
    (void)arena;
    return json_member_string(denial, "explanation");
}

static void print_readable(struct arena *arena, const struct json *explanation)
{
    static const struct {
        const char *key, *title;
        const char *(*show)(struct arena *, const struct json *);
    } sections[] = {{"refusals", "Refusals", show_refusal},
                    {"changes", "Changes", show_change},
                    {"files", "Files that agentrt adds", show_file},
                    {"notes", "Notes", NULL},
                    {"denials", "Denied", show_denial}};

    printf("Profile: %s\nVerdict: %s\n", text_printable(arena, json_member_string(explanation, "profile")),
           json_member_string(explanation, "verdict"));
    array_each (section, sections) {
        const struct json *items = json_member(explanation, section->key);
        if (!items || !items->first)
            continue;
        printf("\n%s:\n", section->title);
        for (const struct json *item = items->first; item; item = item->next)
            printf("  %s\n", text_printable(arena, section->show ? section->show(arena, item) : item->text));
    }
}

static int explain(struct invocation *invocation, struct error *err)
{
    const struct runtime *runtime = &invocation->runtime;
    const char *bundle = NULL;
    bool as_json = false;
    const struct option_spec options[] = {
        {"bundle", 'b', OPTION_STRING, &bundle, "DIR", "explain this bundle, and start nothing"},
        {"json", 0, OPTION_FLAG, &as_json, NULL, "print JSON, with the config as policy has changed it"},
        {0},
    };
    struct strings operands;
    struct json *explanation = NULL;
    if (verb_parse(invocation, options, &operands, err) < 0)
        return -1;
    if (!bundle == !operands.count)
        return error_set(err, "explain: give either --bundle DIR or a container's id");
    if (bundle ? explain_bundle(runtime, bundle, &explanation, err) < 0
               : lookup_explanation(runtime, operands.items[0], &explanation, err) < 0)
        return -1;
    if (as_json)
        print_json(runtime->arena, explanation, JSON_INDENTED);
    else
        print_readable(runtime->arena, explanation);
    return text_is(json_member_string(explanation, "verdict"), "refuse");
}

const struct verb explain_verb = {
    "explain", "(--bundle DIR | ID)", "Show what policy changes, refuses or denied, and by which rule", 0,
    1,         .run = explain};
