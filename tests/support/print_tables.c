/*
 * Prints the policy file's keys and the audit log's events as JSON, from the tables that agentrt acts on.
 * tests/integration/reference compares the schema and the manual with this.
 */
#include <stdio.h>

#include "runtime/audit/alerts.h"
#include "runtime/audit/event_kinds.h"
#include "specs/policy.h"
#include "specs/quantity.h"

static struct arena arena;

static struct json *words(const char *text)
{
    struct strings list = strings_split(&arena, text, ' ');
    return shape_encode(&arena, &strings_shape, &list);
}

static const char *type_of(const struct shape *shape)
{
    static const char *const names[] = {
        [SHAPE_BOOL] = "boolean", [SHAPE_INTEGER] = "integer", [SHAPE_STRING] = "string",
        [SHAPE_ENUM] = "string",  [SHAPE_OBJECT] = "object",   [SHAPE_LIST] = "list",
        [SHAPE_MAP] = "map",      [SHAPE_CUSTOM] = "custom"};
    return shape == &size_shape       ? "size"
           : shape == &duration_shape ? "duration"
           : shape == &cpus_shape     ? "CPUs"
           : shape == &count_shape    ? "count"
                                      : names[shape->kind];
}

static struct json *describe(const struct shape *shape)
{
    if (shape->kind == SHAPE_POINTER)
        return describe(shape->inner);
    struct json *json = json_new(&arena, JSON_OBJECT);
    json_add(json, "type", json_string(&arena, type_of(shape)));
    if (shape->choices)
        json_add(json, "choices", words(shape->choices));
    if (shape->kind == SHAPE_INTEGER) {
        json_add(json, "minimum", json_signed(&arena, shape->min));
        json_add(json, "maximum", json_unsigned(&arena, shape->max));
    }
    if (shape->inner)
        json_add(json, "items", describe(shape->inner));
    struct json *keys = shape->fields ? json_add(json, "keys", json_new(&arena, JSON_OBJECT)) : NULL;
    for (const struct field *field = shape->fields; field && field->key; field++)
        json_add(json_add(keys, field->key, describe(field->shape)), "required",
                 json_boolean(&arena, field->flags & FIELD_REQUIRED));
    return json;
}

int main(void)
{
    struct json *all = json_new(&arena, JSON_OBJECT);
    json_add(all, "file", describe(&policy_file_shape));
    json_add(all, "profile", describe(&profile_shape));
    json_add(all, "agent", describe(&agent_shape));
    json_add(all, "maxAlerts", json_unsigned(&arena, MAX_ALERTS));
    json_add(all, "maxCredentials", json_unsigned(&arena, MAX_CREDENTIALS));

    json_add(all, "commonFields", words(EVENT_COMMON_FIELDS));
    struct json *events = json_add(all, "events", json_new(&arena, JSON_OBJECT));
    for (const struct event_kind *kind = event_kinds; kind->name; kind++) {
        struct json *event = json_add(events, kind->name, json_new(&arena, JSON_OBJECT));
        json_add(event, "matchable", words(kind->matchable_fields ? kind->matchable_fields : ""));
        json_add(event, "other", words(kind->other_fields));
    }
    return puts(json_format(&arena, all, JSON_INDENTED).bytes) < 0;
}
