#include "runtime/audit/alerts.h"

#include <fnmatch.h>

#include "runtime/audit/event_kinds.h"
#include "runtime/audit/events.h"
#include "specs/rule_names.h"
#include "specs/spelling.h"

#define SUBJECT_BYTES 1000

/* The key of `watch` that the profile lacks for such events to be logged, or NULL. */
static const char *missing_watch(const char *event, struct profile_watch watch)
{
    if (text_is(event, "program.run") && !watch.programs)
        return "programs";
    return text_is(event, "file.changed") && !watch.files ? "files" : NULL;
}

/* Names are logged in ASCII, without spaces or a final dot. Other fields can hold anything. */
static bool can_match(const char *key, const char *pattern)
{
    if (!text_is_one_of(key, "host address port rule syscall method env"))
        return true;
    for (const unsigned char *at = (const unsigned char *)pattern; *at; at++)
        if (*at <= ' ' || *at > '~')
            return false;
    return *pattern && !text_ends_with(pattern, ".");
}

static int check_alert(const struct profile_alert *alert, struct profile_watch watch, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct strings events = {0}, fields = {0};
    const char *unlogged = NULL;
    for (const struct event_kind *kind = event_kinds; kind->name; kind++) {
        if (!kind->matchable_fields)
            continue;
        strings_add(&arena, &events, kind->name);
        if (fnmatch(alert->on, kind->name, 0) != 0)
            continue;
        if (missing_watch(kind->name, watch)) {
            unlogged = kind->name;
            continue;
        }
        split_each (field, &arena, arena_format(&arena, "%s " EVENT_COMMON_FIELDS, kind->matchable_fields),
                    ' ')
            strings_add_once(&arena, &fields, field);
    }
    if (!fields.count && unlogged)
        return error_set(err, "this profile logs no %s; set watch.%s to true", unlogged,
                         missing_watch(unlogged, watch));
    if (!fields.count)
        return error_set(err, "no event that can raise an alert is called \"%.80s\"; did you mean \"%s\"?",
                         text_printable(&arena, alert->on), spelling_nearest(alert->on, &events));
    list_each (condition, alert->match) {
        if (!strings_contain(&fields, condition->key))
            return error_set(err, "%.80s has no field \"%.80s\" to match; use one of: %s", alert->on,
                             text_printable(&arena, condition->key), strings_join(&arena, &fields, ", "));
        if (!can_match(condition->key, condition->value))
            return error_set(
                err,
                "match.%s: \"%.80s\" would never match; write a name or pattern in ASCII, without spaces or a final dot",
                condition->key, text_printable(&arena, condition->value));
    }
    return 0;
}

int alerts_check(const struct profile *profile, struct error *err)
{
    if (profile->alerts.count > MAX_ALERTS)
        return error_set(err, "alerts: a profile may have at most %d", MAX_ALERTS);
    list_each (alert, profile->alerts)
        if (check_alert(alert, profile->watch, err) < 0)
            return error_context(err, "alerts[%zu]", list_index(profile->alerts, alert));
    return 0;
}

/* A list, such as "args", matches by any one item, or by all of them with spaces between. */
static bool field_matches(const char *pattern, const struct json *field)
{
    int flags = text_is(field->key, "host") ? FNM_CASEFOLD : 0;
    if (field->type != JSON_ARRAY)
        return field->text && fnmatch(pattern, field->text, flags) == 0;
    auto_arena struct arena arena = {0};
    struct strings items = {0};
    for (const struct json *item = field->first; item; item = item->next) {
        if (field_matches(pattern, item))
            return true;
        strings_add(&arena, &items, item->text ? item->text : "");
    }
    return fnmatch(pattern, strings_join(&arena, &items, " "), flags) == 0;
}

/* Such a field could have had any value. So it matches, or a workload could hide behind a flood of its own.
 */
static bool is_field_lost(const struct json *line, const char *key)
{
    if (!text_is(json_member_string(line, "rule"), RULE_OVERFLOW))
        return false;
    auto_arena struct arena arena = {0};
    for (const struct event_kind *kind = event_kinds; kind->name; kind++)
        if (kind->matchable_fields && text_is(kind->name, json_member_string(line, "event"))) {
            struct strings fields = strings_split(&arena, kind->matchable_fields, ' ');
            return strings_contain(&fields, key);
        }
    return false;
}

static bool alert_matches(const struct profile_alert *alert, const struct json *line)
{
    const char *event = json_member_string(line, "event");
    if (text_is(event, ALERT_EVENT) || fnmatch(alert->on, event, 0) != 0)
        return false;
    list_each (condition, alert->match) {
        const struct json *field = json_member(line, condition->key);
        if (field ? !field_matches(condition->value, field) : !is_field_lost(line, condition->key))
            return false;
    }
    return true;
}

void alerts_match(struct alerts *alerts, const struct json *line, uint64_t count)
{
    const struct profile_alert *chosen = NULL;
    list_each (alert, alerts->rules)
        if ((!chosen || alert->action > chosen->action) && alert_matches(alert, line))
            chosen = alert;
    if (!chosen)
        return;
    auto_arena struct arena arena = {0};
    const char *subject = event_describe_briefly(&arena, line);
    *list_add(&alerts->arena, &alerts->raised) =
        (struct raised_alert){chosen->action, list_index(alerts->rules, chosen),
                              arena_string(&alerts->arena, json_member_string(line, "event")),
                              arena_copy(&alerts->arena, subject, strnlen(subject, SUBJECT_BYTES)), count};
}

void alerts_clear(struct alerts *alerts)
{
    arena_free(&alerts->arena);
    *alerts = (struct alerts){.rules = alerts->rules};
}

/* The action comes first, since that and the rule are what a tally keeps in a flood. */
struct json *alert_describe(struct arena *arena, const struct raised_alert *alert)
{
    struct json *fields = json_new(arena, JSON_OBJECT);
    json_add(fields, "action", shape_encode(arena, ENUM_OF(ALERT_ACTIONS), &alert->action));
    json_add(fields, "rule", json_string(arena, arena_format(arena, "alerts[%zu]", alert->index)));
    json_add(fields, "on", json_string(arena, alert->event));
    json_add(fields, "subject", json_string(arena, alert->subject));
    return fields;
}
