#include "runtime/audit/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/audit/events.h"
#include "runtime/audit/writer.h"
#include "specs/base/file.h"

#define FOLLOW_MICROSECONDS 100000

static int visit_part(struct audit_reading *reading, const char *start, size_t length, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct json *line;
    while (length && strchr(" \r\n", start[length - 1]))
        length--;
    struct text text = {.bytes = arena_copy(&arena, start, length), .length = length};
    if (!length)
        return 0;
    if (json_parse(&arena, &text, JSON_STANDARD, &line, UNREAD_ERROR) < 0 ||
        !json_member_string(line, "id") || !json_member_string(line, "event")) {
        reading->damaged_lines++;
        return 0;
    }
    reading->text = text.bytes;
    return text_after(json_member_string(line, "id"), reading->id_prefix)
               ? reading->visit(reading, &arena, line, err)
               : 0;
}

/* After a full disk, a line can follow a part of another. In a string the start's quote would be escaped. */
static int visit_text(struct audit_reading *reading, const char *text, struct error *err)
{
    if (!strstr(text, reading->id_prefix))
        return 0;
    for (const char *next; (next = strstr(text + 1, AUDIT_LINE_START)); text = next)
        if (visit_part(reading, text, (size_t)(next - text), err) < 0)
            return -1;
    return visit_part(reading, text, strlen(text), err);
}

const char *audit_reading_describe_place(struct arena *arena, const struct audit_reading *reading)
{
    return arena_format(arena, "line %" PRIu64 " of %s%s", reading->source->lines, reading->path,
                        reading->source == &reading->older ? ".1" : "");
}

/* Up to the last whole line. */
static int read_new_lines(struct audit_reading *reading, struct audit_source *source, struct error *err)
{
    FILE *file = source->file;
    char start[sizeof source->start] = {0};
    if (!file)
        return 0;
    if (pread(fileno(file), start, sizeof start, 0) >= 0 && memcmp(start, source->start, sizeof start) != 0) {
        fflush(file); /* drops what is buffered */
        rewind(file);
        source->lines = 0;
        memcpy(source->start, start, sizeof start);
    }
    clearerr(file);
    char *text = NULL;
    size_t capacity = 0;
    ssize_t length;
    int result = 0;
    while (result == 0 && (length = getline(&text, &capacity, file)) > 0) {
        if (text[length - 1] != '\n') {
            fseeko(file, -length, SEEK_CUR);
            break;
        }
        memcpy(reading->place.start, source->start, sizeof start);
        reading->place.offset = ftello(file);
        reading->source = source;
        source->lines++;
        result = *text ? visit_text(reading, text, err) : 0;
    }
    free(text);
    return result == 0 && ferror(file) ? error_errno(err, "read %s", reading->path) : result;
}

static bool is_current(FILE *file, const char *path)
{
    struct stat held, named;
    return stat(path, &named) < 0 ? errno == ENOENT
                                  : file && fstat(fileno(file), &held) == 0 && file_is_same(&held, &named);
}

static void close_source(struct audit_source *source)
{
    if (source->file)
        fclose(source->file);
    source->file = NULL;
}

/* Moves past what an earlier reading has visited. False if that did not end in this file. */
static bool resume(struct audit_source *source, const struct audit_place *place)
{
    return source->file && place->offset > 0 &&
           pread(fileno(source->file), source->start, sizeof source->start, 0) > 0 &&
           memcmp(source->start, place->start, sizeof place->start) == 0 &&
           fseeko(source->file, place->offset, SEEK_SET) == 0;
}

int audit_read_more(struct audit_reading *reading, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct audit_source *older = &reading->older, *newer = &reading->newer;
    bool is_first = !older->file && !newer->file;
    /* A line may have gone to the renamed file just before its writer noticed. */
    if (is_first)
        older->file = fopen(arena_format(&arena, "%s.1", reading->path), "re");
    if (!is_current(newer->file, reading->path)) {
        if (newer->file) {
            close_source(older);
            *older = *newer;
        }
        *newer = (struct audit_source){.file = fopen(reading->path, "re")};
        if (!newer->file)
            return error_errno(err, "open the audit log %s", reading->path);
    }
    if (is_first && !resume(older, &reading->place) && resume(newer, &reading->place))
        close_source(older);
    return read_new_lines(reading, older, err) < 0 ? -1 : read_new_lines(reading, newer, err);
}

void audit_read_end(struct audit_reading *reading)
{
    close_source(&reading->older);
    close_source(&reading->newer);
}

int audit_read(struct audit_reading *reading, struct error *err)
{
    int result;
    while ((result = audit_read_more(reading, err)) == 0 && reading->follow)
        usleep(FOLLOW_MICROSECONDS);
    audit_read_end(reading);
    return result;
}

struct search {
    struct arena *arena;
    const char *found, *other;
    bool is_exact;
};

static int note_id(struct audit_reading *reading, struct arena *arena, const struct json *line,
                   struct error *err)
{
    (void)arena, (void)err;
    struct search *search = reading->context;
    const char *id = json_member_string(line, "id");
    search->is_exact = search->is_exact || text_is(id, reading->id_prefix);
    if (!search->found)
        search->found = arena_string(search->arena, id);
    else if (!search->other && !text_is(id, search->found))
        search->other = arena_string(search->arena, id);
    return 0;
}

int audit_find_id(struct arena *arena, const char *path, const char *prefix, const char **id,
                  struct error *err)
{
    struct search search = {.arena = arena};
    if (*prefix &&
        audit_read(&(struct audit_reading){path, prefix, false, note_id, .context = &search}, err) < 0)
        return -1;
    if (!search.found) {
        error_set(
            err,
            "container %.200s does not exist in the audit log %s; give an id or its start, or the name of a "
            "container that Docker still has, and the --policy that the engine uses",
            prefix, path);
        err->code = ENOENT;
        return -1;
    }
    if (search.other && !search.is_exact)
        return error_set(err, "both %.200s and %.200s start with \"%.200s\"; give more of the id",
                         search.found, search.other, prefix);
    *id = search.is_exact ? prefix : search.found;
    return 0;
}

static int note_creation(struct audit_reading *reading, struct arena *arena, const struct json *line,
                         struct error *err)
{
    (void)arena, (void)err;
    struct search *search = reading->context;
    if (text_is(json_member_string(line, "event"), "create"))
        search->found = arena_string(search->arena, json_member_string(line, "id"));
    return 0;
}

int audit_find_newest(struct arena *arena, const char *path, const char **id, struct error *err)
{
    struct search search = {.arena = arena};
    if (audit_read(&(struct audit_reading){path, "", false, note_creation, .context = &search}, err) < 0)
        return -1;
    *id = search.found;
    return *id ? 0 : error_set(err, "the audit log %s has no container's start; give an id", path);
}

struct history_builder {
    struct arena *arena;
    struct history *history;
    struct denials denials;
};

static void read_allowed(struct arena *arena, const struct json *line, struct history *history)
{
    const struct json *allow = json_member(line, "allow"), *args = json_member(line, "args");
    history->also_allowed = (struct strings){0};
    /* With no room for an argument, the last entry may be cut short, and so name another host. */
    history->lacks_allowed = allow && !(args && args->first);
    for (const struct json *entry = allow ? allow->first : NULL; entry; entry = entry->next)
        if (entry->type == JSON_STRING && (entry->next || !history->lacks_allowed))
            strings_add(arena, &history->also_allowed, arena_string(arena, entry->text));
}

static int add_to_history(struct audit_reading *reading, struct arena *arena, const struct json *line,
                          struct error *err)
{
    (void)arena, (void)err;
    struct history_builder *builder = reading->context;
    struct history *history = builder->history;
    const char *profile = json_member_string(line, "profile"), *root = json_member_string(line, "root");
    if (!text_is(json_member_string(line, "id"), history->id))
        return 0;
    /* An id can be used again, and then its sequence starts again. */
    if (event_number(line, "seq", 0) == 1) {
        builder->denials.kinds.count = builder->denials.omitted = 0;
        history->lacks_start = !profile;
        history->profile = profile ? arena_string(builder->arena, profile) : NULL;
        history->root = root ? arena_string(builder->arena, root) : NULL;
        read_allowed(builder->arena, line, history);
    }
    denials_add(&builder->denials, line);
    return 0;
}

void history_set_denials(struct arena *arena, struct history *history, const struct json *described)
{
    uint64_t omitted = event_number(described, "omitted", 0);
    history->denials = json_member(described, "denials");
    if (omitted)
        history->omission =
            arena_format(arena,
                         "Only the first %d kinds of denial are taken, which leaves out %" PRIu64
                         " more; \"agentrt audit %s\" lists them all.",
                         MAX_DENIAL_KINDS, omitted, history->id);
}

int audit_history(struct arena *arena, const char *path, const char *id, struct history *history,
                  struct error *err)
{
    struct history_builder builder = {.arena = arena, .history = history};
    *history = (struct history){.id = id, .lacks_start = true};
    int result =
        audit_read(&(struct audit_reading){path, id, false, add_to_history, .context = &builder}, err);
    history_set_denials(arena, history, denials_describe(arena, &builder.denials));
    arena_free(&builder.denials.arena);
    return result;
}
