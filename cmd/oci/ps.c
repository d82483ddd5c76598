#include "cmd/oci/verbs.h"
#include "libcontainer/process/command.h"
#include "runtime/state/container.h"
#include "specs/base/number.h"

static bool is_listed(const struct pids *pids, const char *word)
{
    uint64_t number;
    if (!number_parse(word, INT32_MAX, &number))
        return false;
    list_each (pid, *pids)
        if (*pid == (pid_t)number)
            return true;
    return false;
}

/* The host's ps, with the lines of other processes left out. */
static int print_table(struct arena *arena, struct strings args, const struct pids *pids, struct error *err)
{
    struct text output = text_new(arena);
    if (args.count == 1)
        strings_add(arena, &args, "-ef");
    args.items[0] = "ps";
    if (command_run(&(struct command){.program = "ps", .args = args, .output = &output}, err) < 0)
        return -1;

    struct strings lines = strings_split(arena, output.bytes, '\n');
    struct strings titles = strings_split(arena, lines.count ? lines.items[0] : "", ' ');
    size_t column = 0;
    while (column < titles.count && !text_is(titles.items[column], "PID"))
        column++;
    if (column == titles.count)
        return error_set(err, "the output of ps has no PID column; choose flags that print one");
    list_each (line, lines) {
        struct strings words = strings_split(arena, *line, ' ');
        if (line == lines.items || (column < words.count && is_listed(pids, words.items[column])))
            puts(text_printable(arena, *line));
    }
    return 0;
}

static int ps(struct invocation *invocation, struct error *err)
{
    struct arena *arena = invocation->runtime.arena;
    const char *format = "table";
    bool as_json = false;
    const struct option_spec options[] = {
        {"format", 'f', OPTION_STRING, &format, "FORMAT", "print a table or json (default: table)"},
        {"json", 0, OPTION_FLAG, &as_json, NULL, "the same as --format json"},
        {0},
    };
    struct strings operands;
    struct pids pids = {0};
    auto_container struct container container = NO_CONTAINER;
    if (verb_parse(invocation, options, &operands, err) < 0 ||
        container_open(&invocation->runtime, operands.items[0], CONTAINER_READ, &container, err) < 0)
        return -1;
    if (!text_is_one_of(format, "table json"))
        return error_set(err, "--format: expected table or json");
    if (container.record.cgroup.folders.count == 0)
        return error_set(err, "container %s has no cgroup to list processes from; delegate one to this user",
                         container.id);
    if (cgroup_list(arena, &container.record.cgroup, &pids, err) < 0)
        return -1;
    if (!as_json && text_is(format, "table"))
        return print_table(arena, operands, &pids, err);

    struct json *list = json_new(arena, JSON_ARRAY);
    list_each (pid, pids)
        json_add(list, NULL, json_signed(arena, *pid));
    print_json(arena, list, JSON_ONE_LINE);
    return 0;
}

const struct verb ps_verb = {
    "ps", "ID [PS FLAGS]", "List a container's processes", 1, SIZE_MAX, VERB_TAKES_COMMAND, .run = ps};
