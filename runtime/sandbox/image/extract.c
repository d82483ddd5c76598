#include "runtime/sandbox/image/extract.h"

#include <archive.h>
#include <archive_entry.h>
#include <linux/capability.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libcontainer/ns/user.h"
#include "runtime/control/helper.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/library.h"
#include "specs/base/path.h"

#define BLOCK_BYTES (256 * 1024)
#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
#define CAPABILITIES_ATTRIBUTE "security.capability"

#define READING_CALLS "fstat newfstatat statx lseek mremap madvise futex"
#define WRITING_CALLS                                                                                              \
    " open openat openat2 stat lstat getdents64 fcntl getcwd chdir fchdir umask geteuid ftruncate pwrite64 mkdir " \
    "mkdirat mknod mknodat link linkat symlink symlinkat rmdir unlink unlinkat renameat2 chmod fchmod fchmodat "   \
    "fchmodat2 chown lchown fchown fchownat utimensat fsetxattr lsetxattr"
#define BIT(capability) (UINT64_C(1) << (capability))
#define WRITING_CAPABILITIES                                                                                 \
    (BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER) | BIT(CAP_FSETID) | BIT(CAP_SETFCAP))

/* clang-format off */
#define ARCHIVE_FUNCTIONS(X) \
    X(archive_error_string) X(archive_errno) X(archive_read_new) X(archive_read_open_fd) \
    X(archive_read_next_header) X(archive_read_data) X(archive_read_extract2) \
    X(archive_read_support_filter_gzip) X(archive_read_support_filter_zstd) X(archive_read_support_filter_xz) \
    X(archive_read_support_filter_bzip2) X(archive_read_support_format_raw) X(archive_read_support_format_tar) \
    X(archive_read_support_format_empty) X(archive_write_disk_new) X(archive_write_disk_set_options) \
    X(archive_write_close) X(archive_entry_pathname) X(archive_entry_copy_pathname) X(archive_entry_hardlink) \
    X(archive_entry_copy_hardlink) X(archive_entry_filetype) X(archive_entry_perm) X(archive_entry_set_perm) \
    X(archive_entry_size) X(archive_entry_uid) X(archive_entry_gid) X(archive_entry_xattr_reset) \
    X(archive_entry_xattr_next) X(archive_entry_xattr_clear) X(archive_entry_xattr_add_entry) \
    X(archive_entry_acl_clear)
/* clang-format on */

static struct {
    ARCHIVE_FUNCTIONS(LIBRARY_MEMBER)
} library;

/* The library is loaded first. Afterwards nothing can be mapped as code, or the image could supply a part of
 * it. */
static int confine(const struct extraction *extraction, const char *calls, uint64_t capabilities,
                   struct error *err)
{
    static const struct argument_rule by_argument[] = {{true, "mmap", 2, PROT_EXEC, 0}};
#define SYMBOL(name) LIBRARY_SYMBOL(library, name),
    const struct library_symbol symbols[] = {ARCHIVE_FUNCTIONS(SYMBOL)};
    if (library_load("libarchive.so.13", symbols, array_length(symbols), err) < 0 ||
        helper_limit_resources(err) < 0)
        return -1;
    /* The caller's keys, which would otherwise be there to copy into the image. */
    for (char **variable = environ; variable && *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));

    if (geteuid() != 0 && !user_namespace_enter_own())
        return error_errno(err, "make a user namespace; see \"agentrt doctor\"");
    if (fchdir(extraction->top) < 0 || chroot(".") < 0)
        return error_errno(err, "enter the image's directory");
    const int kept[] = {extraction->input, extraction->output};
    if (fd_close_from(0, kept, array_length(kept), err) < 0 ||
        helper_confine(&(struct confinement){calls, by_argument, array_length(by_argument), .cache = -1,
                                             .capabilities = capabilities},
                       err) < 0)
        return -1;
    return 0;
}

static int failure(struct archive *archive, const char *what, struct error *err)
{
    const char *reason = library.archive_error_string(archive);
    int code = library.archive_errno(archive);
    if (code == ENOSPC || code == EDQUOT)
        return error_code(err, code, "%.200s", what);
    return error_set(err, "%.200s: %.400s", what, reason ? reason : "it is damaged");
}

int extract_decompress(const void *context, struct error *err)
{
    static char block[BLOCK_BYTES];
    const struct extraction *extraction = context;
    if (confine(extraction, READING_CALLS, 0, err) < 0)
        return -1;
    struct archive *archive = library.archive_read_new();
    struct archive_entry *entry;
    library.archive_read_support_filter_gzip(archive);
    library.archive_read_support_filter_zstd(archive);
    library.archive_read_support_filter_xz(archive);
    library.archive_read_support_filter_bzip2(archive);
    library.archive_read_support_format_raw(archive);
    library.archive_read_support_format_empty(archive);
    int result = library.archive_read_open_fd(archive, extraction->input, sizeof block);
    if (result == ARCHIVE_OK && (result = library.archive_read_next_header(archive, &entry)) == ARCHIVE_EOF)
        return 0;

    ssize_t length = -1;
    while (result == ARCHIVE_OK && (length = library.archive_read_data(archive, block, sizeof block)) > 0)
        if (fd_write_all(extraction->output, block, (size_t)length) < 0)
            return error_errno(err, "decompress");
    return length < 0 ? failure(archive, "decompress", err) : 0;
}

struct unpacking {
    struct archive *tar, *disk;
    bool is_layer, keeps_owners;
    void *own_paths; /* a search tree of all that this archive has written, and the directories above that */
    uint64_t bytes;
};

static int compare_paths(const void *a, const void *b)
{
    return strcmp(a, b);
}

static bool is_own(const struct unpacking *unpacking, const char *path)
{
    return tfind(path, &unpacking->own_paths, compare_paths) != NULL;
}

static int note_own(struct unpacking *unpacking, const char *path, struct error *err)
{
    char *copy = is_own(unpacking, path) ? NULL : strdup(path);
    if (copy && !tsearch(copy, &unpacking->own_paths, compare_paths))
        free(copy);
    return is_own(unpacking, path) ? 0 : error_set(err, "it has more files than fit in memory");
}

static int remove_path(const char *path, struct error *err)
{
    auto_arena struct arena arena = {0};
    auto_close int parent = open(path_parent(&arena, path), O_PATH | O_DIRECTORY | O_CLOEXEC);
    return parent < 0 ? 0 : folder_remove(parent, path_last(path), err);
}

/* An archive need not list them. The library would make them ours, and not root's. */
static int make_parents(struct unpacking *unpacking, const char *path, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct stat status;
    const char *parent = path_parent(&arena, path);
    bool exists = stat(parent, &status) == 0 && S_ISDIR(status.st_mode);
    if (text_is(parent, "/") || (exists && is_own(unpacking, parent)))
        return 0;
    if (make_parents(unpacking, parent, err) < 0 || (!exists && remove_path(parent, err) < 0))
        return -1;
    if (!exists && (mkdir(parent, 0755) < 0 || (unpacking->keeps_owners && lchown(parent, 0, 0) < 0)))
        return error_errno(err, "create %.200s", parent);
    return note_own(unpacking, parent, err);
}

/* A whiteout hides only what earlier layers have, wherever it stands in its own. */
static int hide(const struct unpacking *unpacking, const char *path, bool keeps_top, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct strings inner = {0};
    if (!keeps_top && !is_own(unpacking, path))
        return remove_path(path, err);
    /* The slash leads through a symlink that the layer has for a directory, as its other entries do. */
    DIR *listing = fd_list(AT_FDCWD, keeps_top ? arena_format(&arena, "%s/", path) : path);
    for (struct dirent *entry; listing && (entry = fd_list_next(listing));)
        strings_add(&arena, &inner, path_clean(&arena, path_from(&arena, path, entry->d_name)));
    fd_close_listing(&listing);
    list_each (below, inner)
        if (hide(unpacking, *below, false, err) < 0)
            return -1;
    return 0;
}

static int apply_whiteout(struct unpacking *unpacking, const char *path, struct error *err)
{
    auto_arena struct arena arena = {0};
    const char *parent = path_parent(&arena, path), *name = text_after(path_last(path), WHITEOUT);
    if (text_is(path_last(path), OPAQUE))
        return make_parents(unpacking, path, err) < 0 ? -1 : hide(unpacking, parent, true, err);
    if (!*name || text_is_one_of(name, ". .."))
        return error_set(err, "the whiteout %.200s names no file", path);
    return hide(unpacking, path_clean(&arena, path_from(&arena, parent, name)), false, err);
}

/* Of the attributes, only a program's capabilities matter to a root. Others could steer our overlay. */
static void keep_safe_attributes(const struct unpacking *unpacking, struct archive_entry *entry)
{
    auto_arena struct arena arena = {0};
    struct text capabilities = text_new(&arena);
    const char *name;
    const void *value;
    size_t size;
    library.archive_entry_xattr_reset(entry);
    while (library.archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
        if (text_is(name, CAPABILITIES_ATTRIBUTE) && !capabilities.length)
            text_add_bytes(&capabilities, value, size);
    library.archive_entry_xattr_clear(entry);
    library.archive_entry_acl_clear(entry);
    if (unpacking->keeps_owners && capabilities.length)
        library.archive_entry_xattr_add_entry(entry, CAPABILITIES_ATTRIBUTE, capabilities.bytes,
                                              capabilities.length);

    /* A setuid program of another owner's would become one of ours. */
    if (!unpacking->keeps_owners)
        library.archive_entry_set_perm(entry, unpacking->is_layer ? library.archive_entry_perm(entry) & 01777
                                                                  : 0755);
}

static int check_entry(struct unpacking *unpacking, struct archive_entry *entry, const char *path,
                       struct error *err)
{
    /* Holes count, since a copy of the file may have none. */
    uint64_t size = (uint64_t)library.archive_entry_size(entry);
    if (size > MAX_IMAGE_BYTES || (unpacking->bytes += size) > MAX_IMAGE_BYTES)
        return error_set(err, "with %.200s, it has more than %d GiB", path, MAX_IMAGE_GIB);
    if (unpacking->keeps_owners && ((uint64_t)library.archive_entry_uid(entry) >= UINT32_MAX ||
                                    (uint64_t)library.archive_entry_gid(entry) >= UINT32_MAX))
        return error_set(err, "%.200s has an owner that no file can have", path);
    return 0;
}

static int write_entry(struct unpacking *unpacking, struct archive_entry *entry, const char *path,
                       struct error *err)
{
    auto_arena struct arena arena = {0};
    const char *original = library.archive_entry_hardlink(entry);
    mode_t type = library.archive_entry_filetype(entry);
    struct stat old;
    if (original && text_is(original = path_clean(&arena, original), path))
        return note_own(unpacking, path, err);
    if (check_entry(unpacking, entry, path, err) < 0 || make_parents(unpacking, path, err) < 0)
        return -1;
    /* Only two directories merge. Anything else is replaced, and never written through. */
    if (lstat(path, &old) == 0 && !(S_ISDIR(old.st_mode) && S_ISDIR(type) && !original) &&
        remove_path(path, err) < 0)
        return -1;
    if (S_ISCHR(type) || S_ISBLK(type)) /* a sandbox has its own /dev */
        return 0;

    library.archive_entry_copy_pathname(entry, path);
    if (original)
        library.archive_entry_copy_hardlink(entry, original);
    keep_safe_attributes(unpacking, entry);
    if (library.archive_read_extract2(unpacking->tar, entry, unpacking->disk) != ARCHIVE_OK)
        return failure(unpacking->tar, path, err);
    return note_own(unpacking, path, err);
}

static int apply_entry(struct unpacking *unpacking, struct archive_entry *entry, struct error *err)
{
    auto_arena struct arena arena = {0};
    const char *name = library.archive_entry_pathname(entry);
    if (!name || strlen(name) >= PATH_MAX)
        return error_set(err, "it has a file whose name is missing, or longer than %d bytes", PATH_MAX - 1);
    const char *path = path_clean(&arena, name);
    /* The top directory keeps our mode. Names with ".wh..wh." are the bookkeeping of Docker's old AUFS
     * driver. */
    if (text_is(path, "/") || (text_after(path, "/" WHITEOUT WHITEOUT) && !text_is(path, "/" OPAQUE)))
        return 0;
    if (unpacking->is_layer && text_after(path_last(path), WHITEOUT))
        return apply_whiteout(unpacking, path, err);
    return write_entry(unpacking, entry, path, err);
}

int extract_files(const void *context, struct error *err)
{
    static char rest[BLOCK_BYTES];
    const struct extraction *extraction = context;
    bool is_host_root = geteuid() == 0 && user_namespace_is_initial();
    if (confine(extraction, READING_CALLS WRITING_CALLS, WRITING_CAPABILITIES, err) < 0)
        return -1;
    struct unpacking unpacking = {library.archive_read_new(), library.archive_write_disk_new(),
                                  extraction->is_layer, .keeps_owners = extraction->is_layer && is_host_root};
    umask(022);
    library.archive_read_support_format_tar(unpacking.tar);
    library.archive_read_support_format_empty(unpacking.tar);
    library.archive_write_disk_set_options(
        unpacking.disk, ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME |
                            (unpacking.keeps_owners ? ARCHIVE_EXTRACT_OWNER | ARCHIVE_EXTRACT_XATTR : 0));

    struct archive_entry *entry;
    int result = library.archive_read_open_fd(unpacking.tar, extraction->input, BLOCK_BYTES);
    /* A name that is not ASCII brings a warning, and keeps its bytes. */
    while (result == ARCHIVE_OK || result == ARCHIVE_WARN) {
        result = library.archive_read_next_header(unpacking.tar, &entry);
        if ((result == ARCHIVE_OK || result == ARCHIVE_WARN) && apply_entry(&unpacking, entry, err) < 0)
            return -1;
    }
    if (result != ARCHIVE_EOF)
        return failure(unpacking.tar, "read it as a tar archive", err);
    if (library.archive_write_close(unpacking.disk) < ARCHIVE_WARN)
        return failure(unpacking.disk, "finish its directories", err);
    /* The padding after the last entry is a part of the digest. */
    while (read(extraction->input, rest, sizeof rest) > 0)
        continue;
    return 0;
}
