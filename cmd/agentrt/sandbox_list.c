/* `sandbox list` and `prune`: what sandboxes keep on disk, and how much room it takes. */
#include <sys/param.h>

#include "cmd/agentrt/sandbox_sessions.h"
#include "runtime/sandbox/image/cache.h"
#include "runtime/sandbox/leftovers.h"
#include "runtime/sandbox/snapshot.h"
#include "runtime/sandbox/snapshot_store.h"
#include "specs/base/log.h"
#include "specs/base/number.h"
#include "specs/quantity.h"

#define DATE_LENGTH 10
#define SHORT_ID_LENGTH 12

/* NULL if it was removed meanwhile, or never ran. */
static struct json *describe_session(const struct runtime *runtime, const char *name)
{
    struct arena *arena = runtime->arena;
    auto_session struct session session = NO_SESSION;
    struct error err;
    bool is_usable = session_open(runtime, name, SESSION_PEEK, &session, &err) == 0 &&
                     session_find_container(&session, false, &err) == 0;
    if (is_usable ? session.is_empty : err.code == ENOENT)
        return NULL;
    if (!is_usable)
        log_warning("%s", err.message);

    bool runs = session.container.folder >= 0;
    const char *status = !is_usable ? "unusable"
                         : runs     ? container_status_name(container_status(&session.container))
                                    : "stopped";
    struct json *json = json_new(arena, JSON_OBJECT);
    json_add(json, "name", json_string(arena, name));
    json_add(json, "status", json_string(arena, status));
    json_add(json, "container", json_string(arena, runs ? session.container.id : NULL));
    json_add(json, "created", json_string(arena, session.record.created));
    json_add(json, "workspace", json_string(arena, session.record.flags.workspace));
    json_add(json, "path", json_string(arena, session.path));
    json_add(json, "flags", session_describe_flags(arena, &session.record.flags));
    json_add(json, "bytes", json_unsigned(arena, store_measure(session.path)));
    return json;
}

static int list_sessions(const struct runtime *runtime, struct json *rows, struct error *err)
{
    struct strings names = {0};
    if (session_names(runtime, &names, err) < 0)
        return -1;
    list_each (name, names) {
        struct json *session = describe_session(runtime, *name);
        if (session)
            json_add(rows, NULL, session);
    }
    return 0;
}

static int list_snapshots(const struct runtime *runtime, struct json *rows, struct error *err)
{
    struct arena *arena = runtime->arena;
    struct snapshot_summaries snapshots = {0};
    if (snapshot_list(runtime, &snapshots, err) < 0)
        return -1;
    list_each (snapshot, snapshots) {
        struct json *json = json_add(rows, NULL, json_new(arena, JSON_OBJECT));
        json_add(json, "name", json_string(arena, snapshot->name));
        json_add(json, "session", json_string(arena, snapshot->session));
        json_add(json, "created", json_string(arena, snapshot->created));
        json_add(json, "bytes",
                 snapshot->problem ? json_new(arena, JSON_NULL) : json_unsigned(arena, snapshot->bytes));
        if (snapshot->problem)
            log_warning("%s", snapshot->problem);
    }
    return 0;
}

static int list_images(const struct runtime *runtime, struct json *rows, struct error *err)
{
    struct arena *arena = runtime->arena;
    struct strings ids = {0};
    if (image_ids(runtime, &ids, err) < 0)
        return -1;
    list_each (id, ids) {
        auto_image struct image image = NO_IMAGE;
        bool is_usable = image_open(runtime, *id, &image, err) == 0;
        if (!is_usable && err->code == ENOENT)
            continue;
        if (!is_usable)
            log_warning("%s", err->message);
        struct json *json = json_add(rows, NULL, json_new(arena, JSON_OBJECT));
        json_add(json, "id", json_string(arena, *id));
        json_add(json, "name", json_string(arena, image.record.name));
        json_add(json, "created", json_string(arena, image.record.created));
        json_add(json, "bytes",
                 is_usable ? json_unsigned(arena, image.record.bytes) : json_new(arena, JSON_NULL));
    }
    return 0;
}

enum {
    SESSIONS,
    SNAPSHOTS,
    IMAGES,
    TABLES
};

static const struct table {
    int (*list)(const struct runtime *runtime, struct json *rows, struct error *err);
    const char *headings, *keys; /* separated by spaces */
} tables[TABLES] = {
    [SESSIONS] = {list_sessions, "NAME STATUS CONTAINER CREATED SIZE WORKSPACE",
                  "name status container created bytes workspace"},
    [SNAPSHOTS] = {list_snapshots, "SNAPSHOT SESSION CREATED SIZE", "name session created bytes"},
    [IMAGES] = {list_images, "IMAGE UNPACKED SIZE FROM", "id created bytes name"},
};

static const char *cell(struct arena *arena, const struct json *row, const char *key)
{
    const struct json *value = json_member(row, key);
    uint64_t bytes;
    if (value->type == JSON_NULL)
        return "-";
    if (value->type == JSON_NUMBER && number_parse(value->text, UINT64_MAX, &bytes))
        return quantity_format_rough_size(arena, bytes);
    const char *text = text_printable(arena, value->text);
    int length = text_is(key, "created") ? DATE_LENGTH : text_is(key, "id") ? SHORT_ID_LENGTH : -1;
    return arena_format(arena, "%.*s", length, text);
}

static void print_table(struct arena *arena, const struct table *table, const struct json *rows)
{
    struct strings cells = strings_split(arena, table->headings, ' ');
    size_t columns = cells.count;
    for (const struct json *row = rows->first; row; row = row->next)
        split_each (key, arena, table->keys, ' ')
            strings_add(arena, &cells, cell(arena, row, key));

    int *widths = arena_alloc(arena, columns, sizeof *widths);
    for (size_t i = 0; i < cells.count; i++)
        widths[i % columns] = MAX(widths[i % columns], (int)strlen(cells.items[i]));
    for (size_t i = 0; i < cells.count; i++)
        if ((i + 1) % columns)
            printf("%-*s  ", widths[i % columns], cells.items[i]);
        else
            puts(cells.items[i]);
}

/* In this order, since a sandbox or session can be the last user of a snapshot, and a snapshot of an image.
 */
static int tidy(const struct runtime *runtime, bool prunes_images, struct error *err)
{
    leftovers_clear(runtime);
    if (session_finish_removals(runtime, err) < 0 || snapshot_collect(runtime, err) < 0)
        return -1;
    return image_collect(runtime, prunes_images, err);
}

static int list(struct invocation *invocation, struct error *err)
{
    const struct runtime *runtime = &invocation->runtime;
    bool as_json = false, is_quiet = false, is_chosen[TABLES] = {0};
    const struct option_spec options[] = {
        {"snapshots", 0, OPTION_FLAG, &is_chosen[SNAPSHOTS], NULL, "list only the snapshots"},
        {"images", 0, OPTION_FLAG, &is_chosen[IMAGES], NULL, "list only the images in the cache"},
        {"json", 0, OPTION_FLAG, &as_json, NULL, "print the sessions, or what was chosen, as JSON"},
        {"quiet", 'q', OPTION_FLAG, &is_quiet, NULL, "print only their names, or the images' ids"},
        {0},
    };
    if (verb_parse(invocation, options, &(struct strings){0}, err) < 0)
        return -1;
    if (is_chosen[SNAPSHOTS] && is_chosen[IMAGES])
        return error_set(err, "sandbox list: give one of --snapshots and --images, or neither to see all");
    if (tidy(runtime, false, err) < 0)
        log_warning("%s", err->message);

    const struct table *first = &tables[is_chosen[SNAPSHOTS] ? SNAPSHOTS
                                        : is_chosen[IMAGES]  ? IMAGES
                                                             : SESSIONS];
    const struct table *end = as_json || is_quiet || first != tables ? first + 1 : tables + TABLES;
    for (const struct table *table = first; table < end; table++) {
        struct json *rows = json_new(runtime->arena, JSON_ARRAY);
        if (table->list(runtime, rows, err) < 0)
            return -1;
        if (table != first && rows->first)
            putchar('\n');
        if (is_quiet)
            for (const struct json *row = rows->first; row; row = row->next)
                puts(text_printable(runtime->arena, row->first->text));
        else if (as_json)
            print_json(runtime->arena, rows, JSON_ONE_LINE);
        else if (table == first || rows->first)
            print_table(runtime->arena, table, rows);
    }
    return 0;
}

static int prune(struct invocation *invocation, struct error *err)
{
    const struct runtime *runtime = &invocation->runtime;
    struct arena *arena = runtime->arena;
    bool as_json = false;
    const struct option_spec options[] = {
        {"json", 0, OPTION_FLAG, &as_json, NULL, "print the images that were removed as JSON"},
        {0},
    };
    struct json *before = json_new(arena, JSON_ARRAY), *removed = json_new(arena, JSON_ARRAY);
    struct strings left = {0};
    if (verb_parse(invocation, options, &(struct strings){0}, err) < 0 ||
        list_images(runtime, before, err) < 0 || tidy(runtime, true, err) < 0 ||
        image_ids(runtime, &left, err) < 0)
        return -1;
    for (struct json *image = before->first, *next; image; image = next) {
        next = image->next;
        image->next = NULL;
        if (strings_contain(&left, json_member_string(image, "id")))
            continue;
        json_add(removed, NULL, image);
        if (!as_json)
            printf("Removed %s, %s, from %s\n", cell(arena, image, "id"), cell(arena, image, "bytes"),
                   cell(arena, image, "name"));
    }
    if (as_json)
        print_json(arena, removed, JSON_ONE_LINE);
    else if (left.count)
        printf("Images that a sandbox, a session or a snapshot still uses: %zu.\n", left.count);
    return 0;
}

const struct verb sandbox_list_verb = {
    "sandbox list", "", "List the sessions, snapshots and images, with their sizes", 0, 0, .run = list};
const struct verb sandbox_prune_verb = {
    "sandbox prune", "", "Remove the unpacked images that nothing uses", 0, 0, .run = prune};
