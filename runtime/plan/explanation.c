#include "runtime/plan/explanation.h"

#define EXPLANATION_FILE "explanation.json"

static int decode_any(struct arena *arena, const struct json *json, void *value, struct error *err)
{
    (void)arena;
    (void)err;
    *(const struct json **)value = json;
    return 0;
}

/* Copies the top node, because a node can be a member of only one tree. */
static struct json *encode_any(struct arena *arena, const void *value)
{
    const struct json *json = *(struct json *const *)value;
    struct json *copy = json_new(arena, JSON_NULL);
    return json ? memcpy(copy, json, sizeof *copy) : copy;
}

struct explanation {
    const char *profile, *verdict;
    struct changes changes;
    struct refusals refusals;
    struct strings notes;
    struct planned_files files;
    enum container_ids ids;
};

/* clang-format off */
#define F(member, key, shape) FIELD(T, member, key, shape, FIELD_REQUIRED)
static const struct shape any = {SHAPE_CUSTOM, sizeof(struct json *), .decode = decode_any, .encode = encode_any};

#define T struct change
static const struct shape change = OBJECT_SHAPE(T,
    F(rule, "rule", &string_shape),
    F(path, "path", &string_shape),
    FIELD(T, from, "from", &any, FIELD_ALWAYS),
    FIELD(T, to, "to", &any, FIELD_ALWAYS));
#undef T

#define T struct refusal
static const struct shape refusal = OBJECT_SHAPE(T,
    F(rule, "rule", &string_shape),
    F(path, "path", &string_shape),
    F(message, "message", &string_shape));
#undef T

#define T struct planned_file
static const struct shape file = OBJECT_SHAPE(T,
    F(rule, "rule", &string_shape),
    F(path_inside, "path", &string_shape));
#undef T

#define T struct explanation
static const struct shape explanation_shape = OBJECT_SHAPE(T,
    F(profile, "profile", &string_shape),
    F(verdict, "verdict", &string_shape),
    FIELD(T, ids, "ids", ENUM_OF(CONTAINER_IDS), 0),
    F(changes, "changes", ARRAY_OF(&change)),
    F(refusals, "refusals", ARRAY_OF(&refusal)),
    F(notes, "notes", &strings_shape),
    FIELD(T, files, "files", ARRAY_OF(&file), FIELD_ALWAYS));
#undef T
/* clang-format on */

static struct explanation summarise(const struct plan *plan)
{
    struct explanation summary = {plan->saved.profile_name, plan->refusals.count ? "refuse" : "run",
                                  plan->changes, .refusals = plan->refusals, .ids = plan->saved.ids};
    list_each (warning, plan->warnings)
        strings_add_format(plan->arena, &summary.notes, "Warning: %s.", *warning);
    list_append(plan->arena, &summary.notes, plan->notes);
    list_each (planned, plan->files)
        if (planned->path_inside)
            *list_add(plan->arena, &summary.files) = *planned;
    return summary;
}

struct json *explanation_of_plan(const struct plan *plan)
{
    struct explanation summary = summarise(plan);
    return shape_encode(plan->arena, &explanation_shape, &summary);
}

int explanation_save(const struct container *container, const struct plan *plan, struct error *err)
{
    struct explanation summary = summarise(plan);
    return container_store(container, EXPLANATION_FILE, &explanation_shape, &summary, err);
}

int explanation_load(const struct container *container, struct json **explanation, struct error *err)
{
    struct arena *arena = container->runtime->arena;
    struct explanation saved = {0};
    struct oci_config config;
    if (container_fetch(container, EXPLANATION_FILE, &explanation_shape, &saved, err) < 0 ||
        container_load_config(container, &config, err) < 0)
        return -1;
    *explanation = shape_encode(arena, &explanation_shape, &saved);
    json_add(*explanation, "config", shape_encode(arena, &oci_config_shape, &config));
    return 0;
}
