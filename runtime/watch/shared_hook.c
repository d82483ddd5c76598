/* The bpf call is made directly, so that `delete` need not load libbpf. */
#include "runtime/watch/shared_hook.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "specs/base/fd.h"
#include "specs/base/list.h"
#include "specs/base/text.h"

#define QUOTED(name) #name
#define NAME_OF(macro) QUOTED(macro)

const struct hook_names hook_names[WATCH_EVENTS] = {
    [WATCH_PROGRAM] = {"sched_process_exec",
                       {NAME_OF(WATCH_REPORT_EXEC), NAME_OF(WATCH_COUNT_EXEC)},
                       {"exec_losses", NULL, "exec_rings"}},
    [WATCH_FILE] = {"fsnotify",
                    {NAME_OF(WATCH_REPORT_FILE), NAME_OF(WATCH_COUNT_FILE)},
                    {"file_losses", "file_binds", "file_rings"}},
};
/* The ring is last, since the programs take a container to be watched once they find that. */
const char *const hook_entry_names[HOOK_TABLES] = {"losses", "binds", "ring"};

/* The kernel wants all unused bytes to be zero, which an initializer does not promise for a union. */
static const union bpf_attr no_arguments;

static int call(enum bpf_cmd command, union bpf_attr *arguments)
{
    return (int)syscall(SYS_bpf, command, arguments, sizeof *arguments);
}

/* Opens a link, a program or a map, and fills `info`. */
static int open_by_id(enum bpf_cmd command, uint32_t id, void *info, uint32_t size)
{
    union bpf_attr which = no_arguments, question = no_arguments;
    which.start_id = id;
    auto_close int fd = call(command, &which);
    question.info.bpf_fd = (uint32_t)fd;
    question.info.info = (uintptr_t)info;
    question.info.info_len = size;
    return fd < 0 || call(BPF_OBJ_GET_INFO_BY_FD, &question) < 0 ? -1 : fd_take(&fd);
}

/* Opens the first link after `*id` to a program of that name, and gives the ids of the program's maps. */
static int open_next_link(uint32_t *id, const char *name, uint32_t maps[HOOK_TABLES])
{
    union bpf_attr step = no_arguments;
    for (step.start_id = *id; call(BPF_LINK_GET_NEXT_ID, &step) == 0; step.start_id = step.next_id) {
        struct bpf_link_info about_link = {0};
        auto_close int link = open_by_id(BPF_LINK_GET_FD_BY_ID, step.next_id, &about_link, sizeof about_link);
        if (link < 0 || about_link.type != BPF_LINK_TYPE_RAW_TRACEPOINT)
            continue;
        memset(maps, 0, HOOK_TABLES * sizeof *maps);
        struct bpf_prog_info about = {.nr_map_ids = HOOK_TABLES, .map_ids = (uintptr_t)maps};
        auto_close int program = open_by_id(BPF_PROG_GET_FD_BY_ID, about_link.prog_id, &about, sizeof about);
        if (program >= 0 && text_is(about.name, name)) {
            *id = step.next_id;
            return fd_take(&link);
        }
    }
    return -1;
}

static bool open_tables(const struct hook_names *names, const uint32_t ids[HOOK_TABLES],
                        struct shared_hook *hook)
{
    for (size_t i = 0; i < HOOK_TABLES; i++) {
        struct bpf_map_info about = {0};
        auto_close int map = open_by_id(BPF_MAP_GET_FD_BY_ID, ids[i], &about, sizeof about);
        for (size_t table = 0; map >= 0 && table < HOOK_TABLES; table++)
            if (text_is(names->tables[table], about.name) && hook->tables[table] < 0)
                hook->tables[table] = fd_take(&map);
    }
    for (size_t table = 0; table < HOOK_TABLES; table++)
        if (names->tables[table] && hook->tables[table] < 0)
            return false;
    return true;
}

/* The second program of a hook is the one that uses the first one's maps. */
static int open_second_link(uint32_t after, const char *name, const uint32_t firsts_maps[HOOK_TABLES])
{
    for (;;) {
        uint32_t maps[HOOK_TABLES];
        auto_close int link = open_next_link(&after, name, maps);
        if (link < 0)
            return -1;
        for (size_t i = 0; i < HOOK_TABLES; i++)
            if (maps[0] == firsts_maps[i])
                return fd_take(&link);
    }
}

static bool open_next(const struct hook_names *names, uint32_t *id, struct shared_hook *hook)
{
    uint32_t maps[HOOK_TABLES];
    *hook = NO_HOOK;
    while ((hook->links[0] = open_next_link(id, names->programs[0], maps)) >= 0) {
        hook->links[1] = open_second_link(*id, names->programs[1], maps);
        if (hook->links[1] >= 0 && open_tables(names, maps, hook))
            return true;
        shared_hook_close(hook); /* it is being attached, or removed */
    }
    return false;
}

bool shared_hook_find(enum watch_event event, struct shared_hook *hook)
{
    return open_next(&hook_names[event], &(uint32_t){0}, hook);
}

void shared_hook_close(struct shared_hook *hook)
{
    array_each (link, hook->links)
        fd_close(link);
    array_each (table, hook->tables)
        fd_close(table);
}

/* A `map` of NULL deletes the entry. */
static int set_entry(int table, uint64_t cgroup_id, const int *map)
{
    union bpf_attr entry = no_arguments;
    entry.map_fd = (uint32_t)table;
    entry.key = (uintptr_t)&cgroup_id;
    entry.value = (uintptr_t)map;
    return call(map ? BPF_MAP_UPDATE_ELEM : BPF_MAP_DELETE_ELEM, &entry);
}

int shared_hook_add(const struct shared_hook *hook, uint64_t cgroup_id, const int maps[HOOK_TABLES],
                    struct error *err)
{
    for (size_t i = 0; i < HOOK_TABLES; i++) {
        if (hook->tables[i] < 0 || set_entry(hook->tables[i], cgroup_id, &maps[i]) == 0)
            continue;
        if (errno == E2BIG)
            return error_set(err, "%d containers are watched already; delete some", WATCH_MAX_CONTAINERS);
        return error_errno(err, "add the container to the eBPF maps");
    }
    return 0;
}

void shared_hooks_remove(uint64_t cgroup_id)
{
    struct shared_hook hook;
    array_each (names, hook_names)
        for (uint32_t id = 0; open_next(names, &id, &hook); shared_hook_close(&hook))
            array_each (table, hook.tables)
                if (*table >= 0)
                    set_entry(*table, cgroup_id, NULL);
}
