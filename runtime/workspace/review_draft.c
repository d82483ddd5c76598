/* The new version of a file, with its mode, owner and attributes, before it gets its name. */
#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "runtime/workspace/review_replace.h"

#define ACCESS_ACL "system.posix_acl_access"

/*
 * Whether it is a file that the workspace's owner may be unable to read. A command can still rename it. If
 * `apply` then gave it to the workspace's owner, the next command could read it.
 */
static bool is_anothers_secret(const struct replacer *replacer, const struct file_state *file)
{
    mode_t open_to_all = S_ISDIR(file->mode) ? S_IROTH | S_IXOTH : S_IROTH;
    return file->uid != replacer->top.uid && (file->mode & open_to_all) != open_to_all;
}

/* If we are root, gives the draft to the owner of the file that it replaces, or else of its directory. */
static int give_away(const struct replacer *replacer, const struct file_change *change, int draft)
{
    const struct file_state *owner = change->before.mode ? &change->before : &replacer->parent_state;
    if (is_anothers_secret(replacer, &change->after))
        owner = &change->after;
    /* The command can remove another's file and make its own there. That must not pass for the other's. */
    if (owner->uid != change->after.uid)
        owner = &replacer->top;
    return geteuid() != 0 ? 0 : fchownat(draft, "", owner->uid, owner->gid, AT_EMPTY_PATH);
}

/* From the host's file and never from the layer's, so that the command cannot grant anyone access. */
static int copy_attributes(int old, int draft)
{
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    /* The draft may have inherited an ACL from its directory. */
    if (fgetxattr(draft, ACCESS_ACL, NULL, 0) > 0 && fremovexattr(draft, ACCESS_ACL) < 0)
        return -1;
    ssize_t length = flistxattr(old, NULL, 0) > 0 ? flistxattr(old, names, sizeof names) : 0;
    for (const char *name = names; name < names + length; name = strchr(name, 0) + 1) {
        if (!text_is(name, ACCESS_ACL) && !text_after(name, "user."))
            continue;
        ssize_t size = fgetxattr(old, name, value, sizeof value);
        if (size >= 0 && fsetxattr(draft, name, value, (size_t)size, 0) < 0)
            return -1;
    }
    return 0;
}

static int write_content(const struct replacer *replacer, const struct file_change *change, int draft)
{
    /* A merged file will hold the only copy of the host's bytes, so it must be on disk before they go. */
    if (change->content.bytes)
        return fd_write_all(draft, change->content.bytes, change->content.length) < 0 ? -1
               : change->is_merged                                                    ? fsync(draft)
                                                                                      : 0;
    auto_close int from = review_open_below(replacer->layer_parent, path_last(change->path), O_RDONLY);
    return from < 0 ? -1 : fd_copy_sparse(from, draft);
}

static int make_file(const struct replacer *replacer, const struct file_change *change, int old)
{
    auto_close int draft =
        openat(replacer->parent, replacer->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (draft < 0 || write_content(replacer, change, draft) < 0 ||
        (old >= 0 && copy_attributes(old, draft) < 0) || give_away(replacer, change, draft) < 0 ||
        fchmod(draft, review_safe_mode(change->after.mode)) < 0)
        return -1;
    /* A network file system reports a failed write only now. */
    return close(fd_take(&draft));
}

static int make_link(const struct replacer *replacer, const struct file_change *change)
{
    auto_arena struct arena arena = {0};
    const char *target = fd_read_link(&arena, replacer->layer_parent, path_last(change->path));
    return target ? symlinkat(target, replacer->parent, replacer->draft) : -1;
}

int draft_make(const struct replacer *replacer, const struct file_change *change, int old)
{
    mode_t mode = change->after.mode;
    if (S_ISREG(mode))
        return make_file(replacer, change, old);
    if ((S_ISDIR(mode) ? mkdirat(replacer->parent, replacer->draft, review_safe_mode(mode))
                       : make_link(replacer, change)) < 0)
        return -1;

    struct stat status;
    auto_close int made = review_open_below(replacer->parent, replacer->draft, O_PATH);
    if (made < 0 || fstat(made, &status) < 0)
        return -1;
    /* The directory's owner could have put a hard link to another's file in its place. */
    errno = EMLINK;
    return !S_ISDIR(status.st_mode) && status.st_nlink != 1 ? -1 : give_away(replacer, change, made);
}
