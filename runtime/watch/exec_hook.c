/* The bpf call is made directly, so that `delete` need not load libbpf. */
#include "runtime/watch/exec_hook.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/watch/records.h"
#include "specs/base/fd.h"
#include "specs/base/list.h"
#include "specs/base/text.h"

#define QUOTED(name) #name
#define NAME_OF(macro) QUOTED(macro)
#define MAPS 2

const char *const exec_hook_programs[EXEC_HOOK_PROGRAMS] = {NAME_OF(WATCH_REPORT_EXEC),
                                                            NAME_OF(WATCH_COUNT_EXEC)};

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
static int open_next_link(uint32_t *id, const char *name, uint32_t maps[MAPS])
{
    union bpf_attr step = no_arguments;
    for (step.start_id = *id; call(BPF_LINK_GET_NEXT_ID, &step) == 0; step.start_id = step.next_id) {
        struct bpf_link_info about_link = {0};
        auto_close int link = open_by_id(BPF_LINK_GET_FD_BY_ID, step.next_id, &about_link, sizeof about_link);
        if (link < 0 || about_link.type != BPF_LINK_TYPE_RAW_TRACEPOINT)
            continue;
        struct bpf_prog_info about = {.nr_map_ids = MAPS, .map_ids = (uintptr_t)maps};
        auto_close int program = open_by_id(BPF_PROG_GET_FD_BY_ID, about_link.prog_id, &about, sizeof about);
        if (program >= 0 && text_is(about.name, name) && about.nr_map_ids == MAPS) {
            *id = step.next_id;
            return fd_take(&link);
        }
    }
    return -1;
}

static bool open_maps(struct exec_hook *hook, const uint32_t ids[MAPS])
{
    for (size_t i = 0; i < MAPS; i++) {
        struct bpf_map_info about = {0};
        int map = open_by_id(BPF_MAP_GET_FD_BY_ID, ids[i], &about, sizeof about);
        if (map < 0)
            return false;
        *(text_is(about.name, "all_rings") ? &hook->rings : &hook->losses) = map;
    }
    return true;
}

/* The second program of a hook is the one that has the same maps as the first. */
static int open_second_link(uint32_t after, const uint32_t firsts_maps[MAPS])
{
    for (;;) {
        uint32_t maps[MAPS] = {0};
        auto_close int link = open_next_link(&after, exec_hook_programs[1], maps);
        if (link < 0 || maps[0] == firsts_maps[0] || maps[0] == firsts_maps[1])
            return fd_take(&link);
    }
}

static bool open_next(uint32_t *id, struct exec_hook *hook)
{
    uint32_t maps[MAPS] = {0};
    *hook = NO_EXEC_HOOK;
    while ((hook->links[0] = open_next_link(id, exec_hook_programs[0], maps)) >= 0) {
        hook->links[1] = open_second_link(*id, maps);
        if (hook->links[1] >= 0 && open_maps(hook, maps))
            return true;
        exec_hook_close(hook); /* it is being attached, or removed */
    }
    return false;
}

bool exec_hook_find(struct exec_hook *hook)
{
    return open_next(&(uint32_t){0}, hook);
}

void exec_hook_close(struct exec_hook *hook)
{
    array_each (link, hook->links)
        fd_close(link);
    fd_close(&hook->rings);
    fd_close(&hook->losses);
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

int exec_hook_add(const struct exec_hook *hook, uint64_t cgroup_id, int ring, int losses, struct error *err)
{
    if (set_entry(hook->losses, cgroup_id, &losses) == 0 && set_entry(hook->rings, cgroup_id, &ring) == 0)
        return 0;
    if (errno == E2BIG)
        return error_set(err, "the programs of %d containers are watched already; delete some",
                         WATCH_MAX_CONTAINERS);
    return error_errno(err, "add the container to the eBPF maps");
}

void exec_hook_remove(uint64_t cgroup_id)
{
    struct exec_hook hook;
    for (uint32_t id = 0; open_next(&id, &hook); exec_hook_close(&hook)) {
        set_entry(hook.rings, cgroup_id, NULL);
        set_entry(hook.losses, cgroup_id, NULL);
    }
}
