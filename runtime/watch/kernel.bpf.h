/*
 * SPDX-License-Identifier: Apache-2.0 OR MIT
 *
 * How hooks.bpf.c reads the kernel's own structures, and finds a path in them.
 */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "records.h"

/* The members that we read. When libbpf loads us, it finds where the running kernel has them. */
#ifdef __bpf__
#include <bpf/bpf_core_read.h>
#define KERNEL __attribute__((preserve_access_index))
#else /* for the linter */
#define KERNEL
#define bpf_core_type_exists(type) 1
#define bpf_core_enum_value(type, name) (name)
#endif
/* clang-format off */
struct KERNEL qstr { const unsigned char *name; };
struct KERNEL hlist_node { struct hlist_node *next; };
struct KERNEL hlist_head { struct hlist_node *first; };
struct KERNEL super_block { struct dentry *s_root; unsigned long s_magic; unsigned s_dev; };
struct KERNEL inode { struct hlist_head i_dentry; };
struct KERNEL ovl_inode { struct inode vfs_inode; struct dentry *__upperdentry; }; /* NOLINT: the kernel's name */
struct KERNEL dentry { struct dentry *d_parent; struct qstr d_name; struct super_block *d_sb; struct inode *d_inode; struct hlist_node d_alias; };
struct KERNEL vfsmount { struct dentry *mnt_root; };
struct KERNEL mount { struct mount *mnt_parent; struct dentry *mnt_mountpoint; struct vfsmount mnt; };
struct KERNEL path { struct vfsmount *mnt; struct dentry *dentry; };
struct KERNEL file { struct path f_path; unsigned f_mode; struct inode *f_inode; };
struct KERNEL iattr { unsigned ia_valid; };
struct KERNEL fdtable { struct file **fd; };
struct KERNEL files_struct { struct fdtable *fdt; };
struct KERNEL mm_struct { struct file *exe_file; unsigned long arg_start, arg_end; };
struct KERNEL task_struct { int tgid; struct task_struct *real_parent; struct mm_struct *mm; struct files_struct *files; };
struct KERNEL linux_binprm { struct file *file; const char *filename; int argc; };
enum fsnotify_data_type { FSNOTIFY_EVENT_PATH, FSNOTIFY_EVENT_DENTRY };
/* clang-format on */

#define FMODE_WRITE 0x2
#define ATTR_SIZE 0x8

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

/* The structure that has `inner` as that member. */
#define OUTER(inner, type, member) ((type *)((char *)(inner) - (long)&((type *)0)->member))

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

/* With a `name`, the walk starts at the directory that has or had it. */
static __always_inline void write_path(struct walk walk, const unsigned char *name)
{
    long length = name ? bpf_probe_read_kernel_str(walk.path->names, WATCH_NAME_BYTES, name) : 0;
    walk.path->length = length > 0 ? (__u32)length : 0;
    walk.path->is_whole = 0;
    bpf_loop(MAX_DEPTH, add_name, &walk, 0);
}

static __always_inline void write_path_of(struct file *file, struct watch_path *path)
{
    struct mount *mount = OUTER(READ(file->f_path.mnt), struct mount, mnt);
    write_path((struct walk){.at = READ(file->f_path.dentry), .mount = mount, .path = path}, 0);
}
