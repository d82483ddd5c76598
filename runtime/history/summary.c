#include "runtime/history/summary.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "runtime/audit/alerts.h"
#include "runtime/audit/events.h"
#include "runtime/audit/reader.h"

#define UNNAMED "(unnamed, in a flood)"
#define FURTHER_NAMES "(all others)"

const char *const summary_section_names[SUMMARY_SECTIONS] = {"commands",    "programs", "files", "hosts",
                                                             "credentials", "denials",  "alerts"};

struct tally {
    struct arena *arena;
    struct summary *summary;
    void *trees[SUMMARY_SECTIONS]; /* of tsearch, by name */
    uint64_t lost_events;
    bool has_lost_supervisor;
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct summary_row *)a)->name, ((const struct summary_row *)b)->name);
}

static struct summary_row *row_of(struct tally *tally, enum summary_section section, const char *name)
{
    struct summary_rows *rows = &tally->summary->sections[section];
    struct summary_row wanted = {.name = name ? name : UNNAMED};
    struct summary_row **found = tfind(&wanted, &tally->trees[section], compare_names);
    if (found)
        return *found;
    if (rows->count >= MAX_SUMMARY_ROWS && !text_is(name, FURTHER_NAMES))
        return row_of(tally, section, FURTHER_NAMES);

    struct summary_row *row = arena_new(tally->arena, struct summary_row);
    row->name = arena_string(tally->arena, wanted.name);
    if (!tsearch(row, &tally->trees[section], compare_names))
        out_of_memory();
    return *list_add(tally->arena, rows) = row;
}

static void keep_row(void *row)
{
    (void)row; /* it is in the arena */
}

static void free_trees(struct tally *tally)
{
    array_each (tree, tally->trees)
        tdestroy(*tree, keep_row);
}

/* A visited line lasts only for the call. */
static const struct json *keep_line(struct arena *arena, const char *text)
{
    struct json *line;
    struct text copy = {.bytes = arena_string(arena, text), .length = strlen(text)};
    return json_parse(arena, &copy, JSON_STANDARD, &line, UNREAD_ERROR) < 0 ? NULL : line;
}

static void add_traffic(struct summary_row *host, const struct json *line, uint64_t count)
{
    host->count += count;
    host->sent += event_number(line, "sent", 0);
    host->received += event_number(line, "received", 0);
}

/* Temporary files and Git's objects would otherwise push the edited files off the screen. */
static void add_change(struct tally *tally, const struct json *line, uint64_t count)
{
    const char *path = json_member_string(line, "path"), *change = json_member_string(line, "change");
    struct summary_row *file = row_of(tally, SUMMARY_FILES, path);
    if (!file->count)
        file->is_new = text_is(change, "create");
    file->count += count;
    bool was_temporary = file->is_new && (text_is(change, "delete") || text_is(change, "rename-from"));
    file->is_minor = text_is(path, file->name) && (was_temporary || strstr(file->name, "/.git/objects/"));
}

static void add_event(struct tally *tally, struct arena *arena, const struct json *line)
{
    const char *event = json_member_string(line, "event"), *host = json_member_string(line, "host");
    const char *rule = json_member_string(line, "rule"), *what = event_describe_briefly(arena, line);
    uint64_t count = event_number(line, "count", 1);
    if (text_is(event, ALERT_EVENT))
        row_of(tally, SUMMARY_ALERTS, what)->count += count;
    else if (text_is(event, "supervisor.lost"))
        tally->has_lost_supervisor = true;
    else if (event_is_denial(line))
        row_of(tally, SUMMARY_DENIALS, rule ? arena_format(arena, "%s [%s]", what, rule) : what)->count +=
            count;
    else if (text_is_one_of(event, "exec call"))
        row_of(tally, SUMMARY_COMMANDS, what)->count += count;
    else if (text_is(event, "program.run"))
        row_of(tally, SUMMARY_PROGRAMS, json_member_string(line, "program"))->count += count;
    else if (text_is(event, "file.changed"))
        add_change(tally, line, count);
    else if (text_is(event, "net.allowed"))
        add_traffic(row_of(tally, SUMMARY_HOSTS, host), line, count);
    else if (text_is(event, "request"))
        row_of(tally, SUMMARY_HOSTS, host)->requests += count;
    else if (text_is(event, "credential.used"))
        row_of(tally, SUMMARY_CREDENTIALS, what)->count += count;
    else if (text_is(event, "audit.lost") && text_is(json_member_string(line, "sink"), "file"))
        tally->lost_events += count;
}

static int add_line(struct audit_reading *reading, struct arena *arena, const struct json *line,
                    struct error *err)
{
    (void)err;
    struct tally *tally = reading->context;
    struct summary *summary = tally->summary;
    if (!text_is(json_member_string(line, "id"), summary->id))
        return 0;
    /* An id can be used again, and then its sequence starts again. */
    if (event_number(line, "seq", 0) == 1) {
        free_trees(tally);
        *summary = (struct summary){.id = summary->id};
        *tally = (struct tally){.arena = tally->arena, .summary = summary};
    }
    if (text_is(json_member_string(line, "event"), "create"))
        summary->create = keep_line(tally->arena, reading->text);
    else if (text_is(json_member_string(line, "event"), "exit"))
        summary->exit = keep_line(tally->arena, reading->text);
    else
        add_event(tally, arena, line);
    return 0;
}

static int compare_weights(const void *a, const void *b)
{
    const struct summary_row *first = *(struct summary_row *const *)a,
                             *second = *(struct summary_row *const *)b;
    if (first->is_minor != second->is_minor)
        return first->is_minor ? 1 : -1;
    if (first->sent != second->sent)
        return first->sent > second->sent ? -1 : 1;
    if (first->count != second->count)
        return first->count > second->count ? -1 : 1;
    return compare_names(first, second);
}

static void note_gaps(const struct tally *tally)
{
    struct arena *arena = tally->arena;
    struct summary *summary = tally->summary;
    if (!summary->create)
        strings_add(arena, &summary->notes,
                    "The log has no start: it was refused, or its first lines are gone.");
    else if (!summary->exit)
        strings_add(arena, &summary->notes,
                    "It has not ended: open connections and the latest repeats are not counted yet.");
    if (tally->lost_events)
        strings_add_format(arena, &summary->notes, "The log did not take %" PRIu64 " of its events.",
                           tally->lost_events);
    if (tally->has_lost_supervisor)
        strings_add(arena, &summary->notes,
                    "Its supervisor was killed, and what it did after that is missing.");
}

int summary_make(struct arena *arena, const char *path, const char *id, struct summary *summary,
                 struct error *err)
{
    struct tally tally = {.arena = arena, .summary = summary};
    *summary = (struct summary){.id = id};
    int result = audit_read(&(struct audit_reading){path, id, false, add_line, .context = &tally}, err);
    free_trees(&tally);
    array_each (rows, summary->sections)
        if (rows->count)
            qsort(rows->items, rows->count, sizeof(struct summary_row *), compare_weights);
    note_gaps(&tally);
    return result;
}

/* A node can be in one tree only, so each member is copied. */
static void copy_members(struct arena *arena, struct json *to, const struct json *from, const char *keys)
{
    split_each (key, arena, keys, ' ') {
        const struct json *member = json_member(from, key);
        struct json *copy = json_new(arena, JSON_NULL);
        if (!member)
            continue;
        *copy = *member;
        copy->next = NULL;
        json_add(to, key, copy);
    }
}

static struct json *describe_row(struct arena *arena, const struct summary_row *row, bool is_host)
{
    struct json *object = json_new(arena, JSON_OBJECT);
    json_add(object, "name", json_string(arena, row->name));
    json_add(object, "count", json_unsigned(arena, row->count));
    if (is_host) {
        json_add(object, "requests", json_unsigned(arena, row->requests));
        json_add(object, "sent", json_unsigned(arena, row->sent));
        json_add(object, "received", json_unsigned(arena, row->received));
    }
    return object;
}

struct json *summary_describe(struct arena *arena, const struct summary *summary)
{
    struct json *all = json_new(arena, JSON_OBJECT);
    json_add(all, "id", json_string(arena, summary->id));
    copy_members(arena, all, summary->create, "time namespace pod container image profile tier args");
    for (int section = 0; section < SUMMARY_SECTIONS; section++) {
        struct json *rows = json_add(all, summary_section_names[section], json_new(arena, JSON_ARRAY));
        list_each (row, summary->sections[section])
            json_add(rows, NULL, describe_row(arena, *row, section == SUMMARY_HOSTS));
    }
    copy_members(arena, json_add(all, "resources", json_new(arena, JSON_OBJECT)), summary->exit,
                 "wallMs cpuMs peakMemoryBytes");
    struct json *notes = json_add(all, "notes", json_new(arena, JSON_ARRAY));
    list_each (note, summary->notes)
        json_add(notes, NULL, json_string(arena, *note));
    return all;
}
