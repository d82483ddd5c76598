/*
 * Which files the host has changed too. When the command has ended, each file that it replaced or deleted
 * gets an entry in the base file, "FINGERPRINT PATH" and a NUL. A change is clean while the host's file
 * matches.
 */
#include <errno.h>
#include <stdlib.h>

#include "runtime/workspace/review.h"
#include "specs/base/file.h"

#define BASE_FILE "base"
#define MAX_BASE_BYTES (1024 * 1024 * 1024)

struct entries LIST_OF(struct string_entry);

/* Leaves out the ctime, because `apply` itself changes that when it removes one of a file's hard links. */
static const char *fingerprint(struct arena *arena, const struct stat *status)
{
    if (S_ISDIR(status->st_mode))
        return arena_format(arena, "%o", status->st_mode);
    return arena_format(arena, "%o:%ju:%jd:%jd.%ld", status->st_mode, (uintmax_t)status->st_ino,
                        (intmax_t)status->st_size, (intmax_t)status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
}

static int write_base(const struct review *review, struct text *base, struct error *err)
{
    *base = text_new(review->arena);
    list_each (change, review->changes) {
        const struct timespec *changed = &change->before.st_ctim;
        if (change->kind == CHANGE_ADDED)
            continue;
        bool changed_during_run =
            (uint64_t)changed->tv_sec * 1000000000 + (uint64_t)changed->tv_nsec > review->record.began;
        text_add_format(base, "%s %s", changed_during_run ? "-" : fingerprint(review->arena, &change->before),
                        change->path);
        text_add_bytes(base, "", 1);
    }
    return file_replace(review->folder, BASE_FILE, base->bytes, base->length, 0600, err);
}

static int by_path(const void *left, const void *right)
{
    return strcmp(((const struct string_entry *)left)->key, ((const struct string_entry *)right)->key);
}

static int read_base(const struct review *review, struct entries *entries, struct error *err)
{
    struct text base;
    if (file_read(review->arena, review->folder, BASE_FILE, MAX_BASE_BYTES, &base, err) < 0 &&
        (err->code != ENOENT || write_base(review, &base, err) < 0))
        return -1;
    for (char *entry = base.bytes, *space; entry < base.bytes + base.length;
         entry = strchr(space + 1, 0) + 1) {
        if (!(space = strchr(entry, ' ')))
            return error_set(err, "%s/" BASE_FILE " is damaged; run the command again", review->path);
        *space = '\0';
        *list_add(review->arena, entries) = (struct string_entry){space + 1, entry};
    }
    if (entries->count)
        qsort(entries->items, entries->count, sizeof *entries->items, by_path);
    return 0;
}

static bool is_conflict(const struct review *review, const struct file_change *change,
                        const struct string_entry *known)
{
    if (change->kind != CHANGE_ADDED)
        return !known || !text_is(known->value, fingerprint(review->arena, &change->before));
    /*
     * An added file that is in the base was deleted on the host. But where a directory is involved, an
     * earlier `apply` may have deleted it.
     */
    return known && strchr(known->value, ':') && !S_ISDIR(change->after.st_mode);
}

int review_find_conflicts(struct review *review, struct error *err)
{
    struct entries entries = {0};
    if (read_base(review, &entries, err) < 0)
        return -1;
    list_each (change, review->changes) {
        struct string_entry wanted = {.key = change->path};
        change->is_conflict = is_conflict(
            review, change,
            entries.count ? bsearch(&wanted, entries.items, entries.count, sizeof wanted, by_path) : NULL);
    }
    return 0;
}
