#include "runtime/audit/tally.h"

#include "specs/base/clock.h"

#define MILLISECOND UINT64_C(1000000)
#define FIRST_INTERVAL (1000 * MILLISECOND)
#define LONGEST_INTERVAL (60000 * MILLISECOND)
#define LIFETIME (600000 * MILLISECOND) /* after which new kinds are told apart again */
#define DETAILED_KINDS 128
#define NAMED_KINDS 256

struct tally_kind {
    const char *event;
    struct text fields;
    uint64_t held_back;
};

static void log_kind(const struct tally *tally, struct tally_kind *kind)
{
    auto_arena struct arena arena = {0};
    struct json *fields;
    struct error ignored;
    if (!kind->held_back || json_parse(&arena, &kind->fields, JSON_STANDARD, &fields, &ignored) < 0)
        return;
    json_add(fields, "count", json_unsigned(&arena, kind->held_back));
    audit_write(tally->audit, kind->event, fields);
    kind->held_back = 0;
}

static void log_counts(struct tally *tally)
{
    list_each (kind, tally->kinds)
        log_kind(tally, kind);
    tally->due = 0;
}

/* False if the kind is new and its event has `room` kinds already. */
static bool count(struct tally *tally, const char *event, const struct json *fields, uint64_t times,
                  size_t room)
{
    auto_arena struct arena arena = {0};
    struct text text = json_format(&arena, fields, JSON_ONE_LINE);
    size_t taken = 0; /* by this event alone, or a flood of lookups would hide which calls were denied */
    list_each (kind, tally->kinds) {
        if (!text_is(kind->event, event))
            continue;
        taken++;
        if (text_is(kind->fields.bytes, text.bytes)) {
            kind->held_back += times;
            if (!tally->due) {
                uint64_t now = clock_now(), interval = FIRST_INTERVAL + now - tally->began;
                tally->due = now + (interval < LONGEST_INTERVAL ? interval : LONGEST_INTERVAL);
            }
            return true;
        }
    }
    if (taken >= room)
        return false;
    struct tally_kind *kind = list_add(&tally->arena, &tally->kinds);
    *kind = (struct tally_kind){event, text_new(&tally->arena), times};
    text_add(&kind->fields, text.bytes);
    log_kind(tally, kind);
    return true;
}

void tally_add(struct tally *tally, const char *event, const struct json *fields)
{
    tally_add_many(tally, event, fields, 1);
}

void tally_add_many(struct tally *tally, const char *event, const struct json *fields, uint64_t times)
{
    uint64_t now = clock_now();
    if (!tally->kinds.count || now - tally->began > LIFETIME) {
        tally_flush(tally);
        tally->began = now;
    }
    if (count(tally, event, fields, times, DETAILED_KINDS))
        return;
    struct json fewer = {.type = JSON_OBJECT}, first, rule;
    if (fields->first) {
        first = *fields->first;
        json_add(&fewer, first.key, &first);
    }
    /* Without it, what can be allowed would look like what cannot. */
    if (json_member_string(fields, "rule") && !json_member(&fewer, "rule")) {
        rule = *json_member(fields, "rule");
        json_add(&fewer, "rule", &rule);
    }
    if (!count(tally, event, &fewer, times, NAMED_KINDS))
        count(tally, event, &(struct json){.type = JSON_OBJECT}, times, SIZE_MAX);
}

int tally_tick(struct tally *tally)
{
    uint64_t now = clock_now();
    if (tally->due && now >= tally->due)
        log_counts(tally);
    return tally->due ? (int)((tally->due - now) / MILLISECOND) + 1 : -1;
}

void tally_flush(struct tally *tally)
{
    log_counts(tally);
    arena_free(&tally->arena);
    *tally = (struct tally){.audit = tally->audit};
}
