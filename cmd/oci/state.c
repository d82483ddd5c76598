/* state and list, which describe containers in the same way. */
#include <errno.h>
#include <pwd.h>
#include <sys/stat.h>

#include "cmd/oci/verbs.h"
#include "runtime/state/container.h"
#include "specs/base/log.h"

static const char *owner_of(struct arena *arena, const struct container *container)
{
    struct stat status = {0};
    const struct passwd *user = fstat(container->folder, &status) == 0 ? getpwuid(status.st_uid) : NULL;
    return user ? arena_string(arena, user->pw_name) : arena_format(arena, "#%u", status.st_uid);
}

static int describe(const struct runtime *runtime, const char *id, bool with_owner, struct json **description,
                    struct error *err)
{
    struct arena *arena = runtime->arena;
    auto_container struct container container = NO_CONTAINER;
    if (container_open(runtime, id, CONTAINER_READ, &container, err) < 0)
        return -1;
    struct oci_state state = container_state(&container, container_status(&container));
    state.oci_version = container.record.oci_version;
    struct json *json = *description = shape_encode(arena, &oci_state_shape, &state);
    if (!state.pid)
        json_add(json, "pid", json_unsigned(arena, 0));
    json_add(json, "rootfs", json_string(arena, container.record.rootfs));
    json_add(json, "created", json_string(arena, container.record.created));
    json_add(json, "owner", json_string(arena, with_owner ? owner_of(arena, &container) : ""));
    return 0;
}

static int state(struct invocation *invocation, struct error *err)
{
    struct strings operands;
    struct json *description;
    if (verb_parse(invocation, (const struct option_spec[]){IMPLIED_JSON, {0}}, &operands, err) < 0 ||
        describe(&invocation->runtime, operands.items[0], false, &description, err) < 0)
        return -1;
    print_json(invocation->runtime.arena, description, JSON_INDENTED);
    return 0;
}

static void print_table(const struct json *rows)
{
    struct {
        const char *key, *title;
        int width;
    } columns[] = {{"id", "ID", 9},
                   {"pid", "PID", 9},
                   {"status", "STATUS", 9},
                   {"bundle", "BUNDLE", 9},
                   {"created", "CREATED", 9}};
    array_each (column, columns) {
        for (const struct json *row = rows->first; row; row = row->next) {
            int length = (int)strlen(json_member(row, column->key)->text);
            column->width = length > column->width ? length : column->width;
        }
        printf("%-*s   ", column->width, column->title);
    }
    puts("OWNER");
    for (const struct json *row = rows->first; row; row = row->next) {
        array_each (column, columns)
            printf("%-*s   ", column->width, json_member(row, column->key)->text);
        puts(json_member(row, "owner")->text);
    }
}

static int list(struct invocation *invocation, struct error *err)
{
    struct arena *arena = invocation->runtime.arena;
    const char *format = "table";
    bool quiet = false, as_json = false;
    const struct option_spec options[] = {
        {"format", 'f', OPTION_STRING, &format, "FORMAT", "print a table or json (default: table)"},
        {"json", 0, OPTION_FLAG, &as_json, NULL, "print JSON, and an empty list as []"},
        {"quiet", 'q', OPTION_FLAG, &quiet, NULL, "print only the ids"},
        {0},
    };
    struct strings operands, ids = {0};
    if (verb_parse(invocation, options, &operands, err) < 0 ||
        container_ids(&invocation->runtime, &ids, err) < 0)
        return -1;
    if (!text_is_one_of(format, "table json"))
        return error_set(err, "--format: expected table or json");

    struct json *rows = json_new(arena, JSON_ARRAY), *row;
    list_each (id, ids) {
        if (describe(&invocation->runtime, *id, !quiet, &row, err) == 0)
            json_add(rows, NULL, row);
        else if (err->code != ENOENT)
            log_warning("%s", err->message);
    }
    if (quiet)
        for (row = rows->first; row; row = row->next)
            puts(json_member_string(row, "id"));
    else if (as_json)
        print_json(arena, rows, JSON_ONE_LINE);
    else if (text_is(format, "json"))
        print_json(arena, rows->first ? rows : json_new(arena, JSON_NULL), JSON_ONE_LINE); /* null, as runc */
    else
        print_table(rows);
    return 0;
}

const struct verb state_verb = {"state", "ID", "Print a container's state as JSON", 1, 1, .run = state};
const struct verb list_verb = {"list", "", "List the containers whose state is in --root", 0, 0, .run = list};
