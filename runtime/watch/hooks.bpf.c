/*
 * SPDX-License-Identifier: Apache-2.0 OR MIT
 *
 * The kernel's side of `watch`. These eBPF programs report, and never deny.
 *
 * Programs are seen at a tracepoint, for all containers at once (exec_hook.h). Files are seen at security
 * hooks of one cgroup, which the kernel runs for that container's processes and for no others.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "records.h"

const char licence[] SEC("license") = WATCH_LICENCE;

/* The members that we read. When libbpf loads us, it finds where the running kernel has them. */
#ifdef __bpf__
#define KERNEL __attribute__((preserve_access_index))
#else
#define KERNEL /* for the linter */
#endif
/* clang-format off */
struct KERNEL qstr { const unsigned char *name; };
struct KERNEL super_block { struct dentry *s_root; };
struct KERNEL dentry { struct dentry *d_parent; struct qstr d_name; struct super_block *d_sb; };
struct KERNEL vfsmount { struct dentry *mnt_root; };
struct KERNEL mount { struct mount *mnt_parent; struct dentry *mnt_mountpoint; struct vfsmount mnt; };
struct KERNEL path { struct vfsmount *mnt; struct dentry *dentry; };
struct KERNEL file { struct path f_path; unsigned f_mode; };
struct KERNEL iattr { unsigned ia_valid; };
struct KERNEL fdtable { struct file **fd; };
struct KERNEL files_struct { struct fdtable *fdt; };
struct KERNEL mm_struct { struct file *exe_file; unsigned long arg_start, arg_end; };
struct KERNEL task_struct { int tgid; struct task_struct *real_parent; struct mm_struct *mm; struct files_struct *files; };
struct KERNEL linux_binprm { struct file *file; const char *filename; int argc; };
/* clang-format on */

#define FMODE_WRITE 0x2
#define ATTR_SIZE 0x8

#define ALLOW 1
#define MAX_DEPTH 4096
/* What bpf_loop's callbacks return. */
#define GO_ON 0
#define STOP 1

/* Reads kernel memory. An address that is not valid gives 0. */
#define READ(place)                                                                                          \
    ({                                                                                                       \
        __typeof__(place) value;                                                                             \
        bpf_probe_read_kernel(&value, sizeof(__typeof__(place)), &(place));                                  \
        value;                                                                                               \
    })

struct ring_map {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, WATCH_RING_BYTES);
} ring SEC(".maps");

struct losses_map {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct watch_losses));
} losses SEC(".maps");

/* Each container's `ring` and `losses`, by its cgroup's id. */
#define BY_CGROUP(name, inner)                                                                               \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);                                                             \
        __uint(max_entries, WATCH_MAX_CONTAINERS);                                                           \
        __type(key, __u64);                                                                                  \
        __array(values, struct inner);                                                                       \
    } name SEC(".maps")
BY_CGROUP(all_rings, ring_map);
BY_CGROUP(all_losses, losses_map);

/* By the address of the dentry at the bind's top, which is the same by whatever path a file is reached. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 4096);
    __type(key, __u64);
    __type(value, struct watch_bind);
} binds SEC(".maps");

/* Not a hook: the runtime calls it with a descriptor of its own, and the address of a struct watch_bind. */
SEC("raw_tp") int add_bind(void **arguments)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    struct files_struct *files = READ(task->files);
    struct fdtable *table = READ(files->fdt);
    struct file **open_files = READ(table->fd), *file = READ(open_files[(long)arguments[0]]);
    struct dentry *top = READ(file->f_path.dentry);
    struct watch_bind bind;
    return !top || bpf_probe_read_user(&bind, sizeof bind, arguments[1]) < 0 ||
           bpf_map_update_elem(&binds, &top, &bind, BPF_ANY) < 0;
}

static __always_inline struct watch_losses *losses_in(void *map)
{
    __u32 only = 0;
    return map ? bpf_map_lookup_elem(map, &only) : 0;
}

/* A walk from a file upwards: to `top`, or if there is a `mount`, across mounts to the root. */
struct walk {
    struct dentry *at, *top;
    struct mount *mount;
    struct watch_path *path;
};

static long add_name(__u32 step __attribute__((unused)), struct walk *walk)
{
    struct watch_path *path = walk->path;
    struct dentry *at = walk->at, *above = READ(at->d_parent);
    struct mount *mount = walk->mount, *outer = READ(mount->mnt_parent);
    int is_mount_root = at == READ(mount->mnt.mnt_root);
    if (at == walk->top || (is_mount_root && outer == mount)) {
        path->is_whole = 1;
        return STOP;
    }
    if (is_mount_root) {
        walk->at = READ(mount->mnt_mountpoint);
        walk->mount = outer;
        return GO_ON;
    }

    __u64 length = path->length;
    if (length > WATCH_PATH_BYTES - WATCH_NAME_BYTES)
        return STOP;
    long added = bpf_probe_read_kernel_str(path->names + length, WATCH_NAME_BYTES, READ(at->d_name.name));
    if (added <= 0)
        return STOP;
    path->length = (__u32)(length + (__u64)added);
    walk->at = above;
    return above == at ? STOP : GO_ON; /* a file in no directory, such as a memfd */
}

static __always_inline void write_path(struct walk walk)
{
    walk.path->length = walk.path->is_whole = 0;
    bpf_loop(MAX_DEPTH, add_name, &walk, 0);
}

static __always_inline void write_path_of(struct file *file, struct watch_path *path)
{
    char *inner = (char *)READ(file->f_path.mnt);
    struct mount *mount = (void *)(inner - (long)&((struct mount *)0)->mnt);
    write_path((struct walk){.at = READ(file->f_path.dentry), .mount = mount, .path = path});
}

/* From the top of the hierarchy down to the caller's cgroup, which may lie below its container's. */
static long find_container(__u32 level, __u64 *container)
{
    __u64 id = bpf_get_current_ancestor_cgroup_id((int)level);
    if (!id)
        return STOP;
    if (bpf_map_lookup_elem(&all_rings, &id))
        *container = id;
    return GO_ON;
}

/* Finds the ring and the counters of the caller's container. Returns 0 if that is not watched. */
static __always_inline struct watch_losses *find_maps(void **own_ring)
{
    __u64 container = 0;
    bpf_loop(MAX_DEPTH, find_container, &container, 0);
    *own_ring = bpf_map_lookup_elem(&all_rings, &container);
    return *own_ring ? losses_in(bpf_map_lookup_elem(&all_losses, &container)) : 0;
}

/*
 * The program is loaded and has not begun. Its arguments are in its new memory, which no other thread shares,
 * so they are the ones that it gets.
 */
SEC("raw_tp/sched_process_exec") int WATCH_REPORT_EXEC(struct bpf_raw_tracepoint_args *call)
{
    void *own_ring;
    struct watch_losses *lost = find_maps(&own_ring);
    if (!lost)
        return 0;
    __sync_fetch_and_add(&lost->reported_execs, 1);
    struct watch_program *record = bpf_ringbuf_reserve(own_ring, sizeof *record, 0);
    if (!record) {
        __sync_fetch_and_add(&lost->counts[WATCH_PROGRAM], 1);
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

/*
 * Runs after the program above. The kernel skips a tracepoint's program on a CPU where it is under way
 * already, and newer kernels can preempt it there. So this much shorter one counts too.
 */
SEC("raw_tp/sched_process_exec") int WATCH_COUNT_EXEC(void *call __attribute__((unused)))
{
    void *own_ring;
    struct watch_losses *lost = find_maps(&own_ring);
    if (!lost)
        return 0;
    __sync_fetch_and_add(&lost->counted_execs, 1);
    __u64 nothing = 0;
    if (lost->counted_execs > lost->reported_execs)
        bpf_ringbuf_output(own_ring, &nothing, sizeof nothing, 0); /* wakes the supervisor */
    return 0;
}

/* Leaves `at` on the top of a bind, or at 0 if the file is in none. */
static long find_bind(__u32 step __attribute__((unused)), struct dentry **at)
{
    struct dentry *here = *at, *above = READ(here->d_parent);
    if (bpf_map_lookup_elem(&binds, at))
        return STOP;
    *at = above == here ? 0 : above;
    return *at ? GO_ON : STOP;
}

static __always_inline int report(struct dentry *file, enum watch_change change)
{
    struct dentry *top = file;
    bpf_loop(MAX_DEPTH, find_bind, &top, 0);
    if (!top)
        return ALLOW;

    /* A quarter of the ring is kept for programs, so that a flood of changes cannot hide one. */
    int has_room = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) < (__u64)WATCH_RING_BYTES / 4 * 3;
    struct watch_file *record = has_room ? bpf_ringbuf_reserve(&ring, sizeof *record, 0) : 0;
    if (!record) {
        struct watch_losses *lost = losses_in(&losses);
        if (lost)
            __sync_fetch_and_add(&lost->counts[WATCH_FILE], 1);
        return ALLOW;
    }
    record->event = WATCH_FILE;
    record->pid = (__u32)(bpf_get_current_pid_tgid() >> 32);
    record->change = change;
    /* A file that lies too deep to tell may be in a bind, so it is reported with none. */
    struct watch_bind *bind = bpf_map_lookup_elem(&binds, &top);
    record->bind.destination[0] = 0;
    if (bind)
        bpf_probe_read_kernel_str(&record->bind, sizeof *bind, bind);
    write_path((struct walk){.at = file, .top = top, .path = &record->path});
    bpf_ringbuf_submit(record, 0);
    return ALLOW;
}

/* Every way to write, a shared mapping too, needs a descriptor that was opened for it. */
SEC("lsm_cgroup/file_open") int file_open(struct file **arguments)
{
    struct file *file = arguments[0];
    return file->f_mode & FMODE_WRITE ? report(READ(file->f_path.dentry), CHANGE_WRITE) : ALLOW;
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
    return report(file, READ(attributes->ia_valid) & ATTR_SIZE ? CHANGE_WRITE : CHANGE_ATTRIBUTES);
}

SEC("lsm_cgroup/inode_rename") int file_rename(struct dentry **arguments)
{
    report(arguments[1], CHANGE_RENAME_FROM);
    return report(arguments[3], CHANGE_RENAME_TO);
}

#define FILE_HOOK(hook, argument, change)                                                                    \
    SEC("lsm_cgroup/" #hook) int file_##hook(struct dentry **arguments)                                      \
    {                                                                                                        \
        return report(arguments[argument], change);                                                          \
    }
FILE_HOOK(path_mknod, 1, CHANGE_CREATE) /* regular files too */
FILE_HOOK(inode_mkdir, 1, CHANGE_CREATE)
FILE_HOOK(inode_symlink, 1, CHANGE_CREATE)
FILE_HOOK(inode_link, 2, CHANGE_CREATE)
FILE_HOOK(inode_unlink, 1, CHANGE_DELETE)
FILE_HOOK(inode_rmdir, 1, CHANGE_DELETE)
