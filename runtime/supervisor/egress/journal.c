#include <stdio.h>

#include "runtime/supervisor/egress/egress.h"

#include "specs/base/clock.h"

/* Beyond this many in a second, connections to one host and port share a line. */
#define LINES_EACH_PERIOD 100
#define PERIOD 1000

struct total {
    struct json *fields;
    const char *key;
    uint64_t count, sent, received;
};
struct totals LIST_OF(struct total);

static struct {
    struct arena arena;
    struct totals totals;
    uint64_t period_end;
    unsigned lines;
} journal;

void journal_denied(struct egress *egress, const struct json *fields)
{
    members_each (member, egress)
        tally_add(&member->tally, "net.denied", fields);
}

static void write_totals(struct egress *egress)
{
    list_each (total, journal.totals) {
        json_add(total->fields, "sent", json_unsigned(&journal.arena, total->sent));
        json_add(total->fields, "received", json_unsigned(&journal.arena, total->received));
        json_add(total->fields, "count", json_unsigned(&journal.arena, total->count));
        members_each (member, egress)
            audit_write(&member->audit, "net.allowed", total->fields);
    }
    arena_free(&journal.arena);
    journal.totals = (struct totals){0};
}

static struct total *find_total(struct destination destination, const char *rule, const char *failure)
{
    char key[HOST_NAME_BYTES + 32];
    snprintf(key, sizeof key, "%s %u %s",
             destination.name ? destination.name : address_format(destination.address).text, destination.port,
             failure ? failure : "");
    list_each (total, journal.totals)
        if (text_is(total->key, key))
            return total;
    struct arena *arena = &journal.arena;
    destination.name = destination.name ? arena_string(arena, destination.name) : NULL;
    struct total *total = list_add(arena, &journal.totals);
    total->key = arena_string(arena, key);
    total->fields = destination_fields(arena, destination, arena_string(arena, rule));
    if (failure)
        json_add(total->fields, "failure", json_string(arena, failure));
    return total;
}

void journal_allowed(struct egress *egress, struct destination destination, const char *rule,
                     const char *failure, uint64_t sent, uint64_t received)
{
    if (clock_milliseconds() >= journal.period_end) {
        write_totals(egress);
        journal.period_end = clock_milliseconds() + PERIOD;
        journal.lines = 0;
    }
    struct total *total = find_total(destination, rule, failure);
    total->count++;
    total->sent += sent;
    total->received += received;
    if (journal.lines++ < LINES_EACH_PERIOD || journal.totals.count == LINES_EACH_PERIOD)
        write_totals(egress);
}

int journal_tick(struct egress *egress, bool is_last)
{
    uint64_t now = clock_milliseconds();
    if (is_last || now >= journal.period_end)
        write_totals(egress);
    int wait = journal.totals.count ? (int)(journal.period_end - now) : -1;
    members_each (member, egress)
        wait = egress_sooner(wait, tally_tick(&member->tally));
    return wait;
}
