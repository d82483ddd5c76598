/*
 * SPDX-License-Identifier: Apache-2.0 OR MIT
 *
 * The kernel's side of `watch`. These eBPF programs report, and never deny.
 *
 * Programs and files are each seen at a tracepoint, for all containers at once (shared_hook.h). On a kernel
 * without the one for files, those are seen at security hooks of the container's own cgroup.
 */
#include <linux/fanotify.h>
#include <linux/magic.h>

#include "kernel.bpf.h"

const char licence[] SEC("license") = WATCH_LICENCE;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, WATCH_RING_BYTES);
} ring SEC(".maps");

/* libbpf makes one of these to tell the kernel what a table will hold, for which the size does not matter. */
struct sample_ring {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 16);
};

struct losses_map {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct watch_losses));
} losses SEC(".maps");

/*
 * By the address of the dentry at the bind's top, which is the same by whatever path a file is reached. For
 * the same directory in an overlay's upper layer, UPPER is added.
 */
#define UPPER 1
struct binds_map {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 4096);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(struct watch_bind));
} binds SEC(".maps");

/* Each container's maps, by its cgroup's id. */
#define BY_CGROUP(name, inner)                                                                               \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);                                                             \
        __uint(max_entries, WATCH_MAX_CONTAINERS);                                                           \
        __type(key, __u64);                                                                                  \
        __array(values, inner);                                                                              \
    } name SEC(".maps")
BY_CGROUP(exec_rings, struct sample_ring);
BY_CGROUP(exec_losses, struct losses_map);
BY_CGROUP(file_rings, struct sample_ring);
BY_CGROUP(file_losses, struct losses_map);
BY_CGROUP(file_binds, struct binds_map);

struct container {
    __u64 id;
    void *ring, *binds;
    struct watch_losses *lost;
};

static __always_inline struct watch_losses *losses_in(void *map)
{
    __u32 only = 0;
    return map ? bpf_map_lookup_elem(map, &only) : 0;
}

struct cgroup_search {
    void *rings;
    __u64 found;
};

/* From the top of the hierarchy down to the caller's cgroup, which may lie below its container's. */
static long try_cgroup(__u32 level, struct cgroup_search *search)
{
    __u64 id = bpf_get_current_ancestor_cgroup_id((int)level);
    if (!id)
        return STOP;
    if (bpf_map_lookup_elem(search->rings, &id))
        search->found = id;
    return GO_ON;
}

/* Finds the ring and the counters of the caller's container. Returns 0 if that is not watched. */
static __always_inline int find_container(void *rings, void *all_losses, struct container *container)
{
    struct cgroup_search search = {rings, 0};
    bpf_loop(MAX_DEPTH, try_cgroup, &search, 0);
    container->id = search.found;
    container->ring = bpf_map_lookup_elem(rings, &container->id);
    if (!container->ring)
        return 0;
    container->lost = losses_in(bpf_map_lookup_elem(all_losses, &container->id));
    return container->lost != 0;
}

/*
 * The kernel skips a tracepoint's program on a CPU where it is under way already, and newer kernels can
 * preempt it there. So after each one that reports, a much shorter one does this.
 */
static __always_inline void count(const struct container *container, enum watch_event event)
{
    struct watch_losses *lost = container->lost;
    __sync_fetch_and_add(&lost->counted[event], 1);
    __u64 nothing = 0;
    if (lost->counted[event] > lost->reported[event])
        bpf_ringbuf_output(container->ring, &nothing, sizeof nothing, 0); /* wakes the supervisor */
}

/*
 * The program is loaded and has not begun. Its arguments are in its new memory, which no other thread shares,
 * so they are the ones that it gets.
 */
SEC("raw_tp/sched_process_exec") int WATCH_REPORT_EXEC(struct bpf_raw_tracepoint_args *call)
{
    struct container own;
    if (!find_container(&exec_rings, &exec_losses, &own))
        return 0;
    __sync_fetch_and_add(&own.lost->reported[WATCH_PROGRAM], 1);
    struct watch_program *record = bpf_ringbuf_reserve(own.ring, sizeof *record, 0);
    if (!record) {
        __sync_fetch_and_add(&own.lost->counts[WATCH_PROGRAM], 1);
        return 0;
    }

    struct task_struct *task = (void *)call->args[0], *parent = READ(task->real_parent);
    struct linux_binprm *program = (void *)call->args[2];
    struct mm_struct *memory = READ(task->mm), *parents_memory = READ(parent->mm);
    record->event = WATCH_PROGRAM;
    record->pid = (__u32)READ(task->tgid);
    record->parent_pid = (__u32)READ(parent->tgid);
    bpf_probe_read_kernel_str(record->program, sizeof record->program, READ(program->filename));
    write_path_of(READ(program->file), &record->executable);
    write_path_of(READ(parents_memory->exe_file), &record->parent);

    __u64 start = READ(memory->arg_start), length = READ(memory->arg_end) - start;
    if (length > sizeof record->arguments)
        length = sizeof record->arguments;
    long failure = bpf_probe_read_user(record->arguments, (__u32)length, (void *)start);
    record->arguments_length = failure ? 0 : (__u32)length;
    record->argument_count = (__u32)READ(program->argc);
    bpf_ringbuf_submit(record, 0);
    return 0;
}

SEC("raw_tp/sched_process_exec") int WATCH_COUNT_EXEC(void *call __attribute__((unused)))
{
    struct container own;
    if (find_container(&exec_rings, &exec_losses, &own))
        count(&own, WATCH_PROGRAM);
    return 0;
}

static __always_inline struct dentry *dentry_of(long fd)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    struct files_struct *files = READ(task->files);
    struct fdtable *table = READ(files->fdt);
    struct file **open_files = READ(table->fd), *file = READ(open_files[fd]);
    return READ(file->f_path.dentry);
}

static __always_inline unsigned add_top(struct dentry *top, __u64 layer, const void *users_bind)
{
    struct watch_bind bind;
    __u64 key = (__u64)top + layer;
    struct super_block *file_system = READ(top->d_sb);
    if (!top || bpf_probe_read_user(&bind, sizeof bind, users_bind) < 0 ||
        bpf_map_update_elem(&binds, &key, &bind, BPF_ANY) < 0)
        return 0;
    return READ(file_system->s_dev);
}

/*
 * These two are no hooks. The runtime calls them with a descriptor of its own and the address of a struct
 * watch_bind. They return the device number of the file system, or 0 if they fail.
 */
SEC("raw_tp") unsigned add_bind(void **arguments)
{
    return add_top(dentry_of((long)arguments[0]), 0, arguments[1]);
}

/* Only for a mount of an overlay. */
SEC("raw_tp") unsigned add_upper(void **arguments)
{
    if (!bpf_core_type_exists(struct ovl_inode))
        return 0;
    struct dentry *top = dentry_of((long)arguments[0]);
    struct ovl_inode *inode = OUTER(READ(top->d_inode), struct ovl_inode, vfs_inode);
    return add_top(READ(inode->__upperdentry), UPPER, arguments[1]);
}

struct change {
    enum watch_change kind;
    struct dentry *at; /* the file, or with a `name` its directory */
    const unsigned char *name;
    __u64 layer; /* 0 or UPPER */
};

struct bind_search {
    void *binds;
    struct dentry *at; /* in the end the top of a bind, or 0 if the file is in none */
    __u64 layer;
};

static long try_directory(__u32 step __attribute__((unused)), struct bind_search *search)
{
    struct dentry *here = search->at, *above = READ(here->d_parent);
    __u64 key = (__u64)here + search->layer;
    if (bpf_map_lookup_elem(search->binds, &key))
        return STOP;
    search->at = above == here ? 0 : above;
    return search->at ? GO_ON : STOP;
}

/* Returns 0 if the file is in no bind. */
static __always_inline int report(const struct container *container, const struct change *change)
{
    struct bind_search search = {container->binds, change->at, change->layer};
    bpf_loop(MAX_DEPTH, try_directory, &search, 0);
    if (!search.at)
        return 0;

    /* A quarter of the ring is kept for programs, so that a flood of changes cannot hide one. */
    int has_room = bpf_ringbuf_query(container->ring, BPF_RB_AVAIL_DATA) < (__u64)WATCH_RING_BYTES / 4 * 3;
    struct watch_file *record = has_room ? bpf_ringbuf_reserve(container->ring, sizeof *record, 0) : 0;
    if (!record) {
        __sync_fetch_and_add(&container->lost->counts[WATCH_FILE], 1);
        return 1;
    }
    record->event = WATCH_FILE;
    record->pid = (__u32)(bpf_get_current_pid_tgid() >> 32);
    record->change = change->kind;
    /* A file that lies too deep to tell may be in a bind, so it is reported with none. */
    __u64 key = (__u64)search.at + change->layer;
    struct watch_bind *bind = bpf_map_lookup_elem(container->binds, &key);
    record->bind.destination[0] = 0;
    if (bind)
        bpf_probe_read_kernel_str(&record->bind, sizeof *bind, bind);
    write_path((struct walk){.at = change->at, .top = search.at, .path = &record->path}, change->name);
    bpf_ringbuf_submit(record, 0);
    return 1;
}

/* The arguments of the tracepoint fsnotify. The mask has the bits that fanotify has. */
struct notice {
    __u64 mask;
    void *data;
    __u64 data_type;
    struct inode *directory;
    struct qstr *name;
};

#define ENTRY_EVENTS (FAN_CREATE | FAN_DELETE | FAN_MOVED_FROM | FAN_MOVED_TO)
#define HAS_DATA(notice, type) ((notice)->data_type == bpf_core_enum_value(enum fsnotify_data_type, type))

/* Most notices are of reads, of single writes, or of the link count that goes with a new or removed name. */
static __always_inline int is_change(const struct notice *notice)
{
    if (notice->mask & ENTRY_EVENTS)
        return 1;
    /* Every way to write, a shared mapping too, needs a descriptor that was opened for it. */
    if (notice->mask & FAN_OPEN && HAS_DATA(notice, FSNOTIFY_EVENT_PATH))
        return READ(OUTER(notice->data, struct file, f_path)->f_mode) & FMODE_WRITE;
    return notice->mask & (FAN_MODIFY | FAN_ATTRIB) && HAS_DATA(notice, FSNOTIFY_EVENT_DENTRY);
}

static __always_inline struct change change_of(const struct notice *notice)
{
    __u64 mask = notice->mask;
    if (mask & FAN_OPEN)
        return (struct change){CHANGE_WRITE, .at = READ(((struct path *)notice->data)->dentry)};
    if (!(mask & ENTRY_EVENTS))
        return (struct change){mask & FAN_MODIFY ? CHANGE_WRITE : CHANGE_ATTRIBUTES, .at = notice->data};

    enum watch_change kind = mask & FAN_CREATE       ? CHANGE_CREATE
                             : mask & FAN_DELETE     ? CHANGE_DELETE
                             : mask & FAN_MOVED_FROM ? CHANGE_RENAME_FROM
                                                     : CHANGE_RENAME_TO;
    /* A directory has only one dentry. */
    struct inode *directory = notice->directory;
    struct qstr *name = notice->name;
    return (struct change){kind, OUTER(READ(directory->i_dentry.first), struct dentry, d_alias),
                           READ(name->name), 0};
}

SEC("raw_tp/fsnotify") int WATCH_REPORT_FILE(const struct notice *call)
{
    struct notice notice = *call;
    struct container own;
    if (!is_change(&notice) || !find_container(&file_rings, &file_losses, &own))
        return 0;
    own.binds = bpf_map_lookup_elem(&file_binds, &own.id);
    if (!own.binds)
        return 0;
    __sync_fetch_and_add(&own.lost->reported[WATCH_FILE], 1);

    /*
     * An overlay tells of a file's attributes only if the workload itself watches that file (marks.h). So
     * those are taken from its upper layer, which has the same names.
     */
    struct change change = change_of(&notice);
    int is_of_attributes = change.kind == CHANGE_ATTRIBUTES && !(notice.mask & FAN_ONDIR);
    struct super_block *file_system = READ(change.at->d_sb);
    if (is_of_attributes && READ(file_system->s_magic) == OVERLAYFS_SUPER_MAGIC)
        return 0;
    if (!report(&own, &change) && is_of_attributes) {
        change.layer = UPPER;
        report(&own, &change);
    }
    return 0;
}

SEC("raw_tp/fsnotify") int WATCH_COUNT_FILE(const struct notice *call)
{
    struct notice notice = *call;
    struct container own;
    if (is_change(&notice) && find_container(&file_rings, &file_losses, &own))
        count(&own, WATCH_FILE);
    return 0;
}

/* The rest is for kernels without that tracepoint. The kernel runs it only for the container's processes. */
#define ALLOW 1

static __always_inline int allow_and_report(struct dentry *file, enum watch_change kind)
{
    struct container own = {.ring = &ring, .binds = &binds, .lost = losses_in(&losses)};
    if (own.lost)
        report(&own, &(struct change){kind, .at = file});
    return ALLOW;
}

SEC("lsm_cgroup/file_open") int file_open(struct file **arguments)
{
    struct file *file = arguments[0];
    struct dentry *name = READ(file->f_path.dentry);
    /* An overlay goes on to open the file in its layer, and older kernels give that the same name. */
    int is_in_layer = READ(file->f_inode) != READ(name->d_inode);
    return file->f_mode & FMODE_WRITE && !is_in_layer ? allow_and_report(name, CHANGE_WRITE) : ALLOW;
}

static __always_inline int is_dentry(struct dentry *candidate)
{
    struct super_block *file_system = READ(candidate->d_sb);
    struct dentry *root = READ(file_system->s_root);
    return file_system && READ(root->d_sb) == file_system;
}

SEC("lsm_cgroup/inode_setattr") int file_setattr(void **hook_arguments)
{
    /* Newer kernels pass an id map before the dentry and the attributes. */
    void *arguments[3];
    bpf_probe_read_kernel(arguments, sizeof arguments, hook_arguments);
    int has_id_map = !is_dentry(arguments[0]);
    struct dentry *file = has_id_map ? arguments[1] : arguments[0];
    struct iattr *attributes = has_id_map ? arguments[2] : arguments[1];
    return allow_and_report(file, READ(attributes->ia_valid) & ATTR_SIZE ? CHANGE_WRITE : CHANGE_ATTRIBUTES);
}

SEC("lsm_cgroup/inode_rename") int file_rename(struct dentry **arguments)
{
    allow_and_report(arguments[1], CHANGE_RENAME_FROM);
    return allow_and_report(arguments[3], CHANGE_RENAME_TO);
}

#define FILE_HOOK(hook, argument, change)                                                                    \
    SEC("lsm_cgroup/" #hook) int file_##hook(struct dentry **arguments)                                      \
    {                                                                                                        \
        return allow_and_report(arguments[argument], change);                                                \
    }
FILE_HOOK(path_mknod, 1, CHANGE_CREATE) /* regular files too */
FILE_HOOK(inode_mkdir, 1, CHANGE_CREATE)
FILE_HOOK(inode_symlink, 1, CHANGE_CREATE)
FILE_HOOK(inode_link, 2, CHANGE_CREATE)
FILE_HOOK(inode_unlink, 1, CHANGE_DELETE)
FILE_HOOK(inode_rmdir, 1, CHANGE_DELETE)
