/*
 * What each change was made to. The overlay's lower layer is the live workspace, so when a run ends we note
 * the state of each host file that the layer covers, and keep its bytes for a later merge.
 *
 * BASES_FILE has a record for each path: a kind, NUMBERS numbers in hexadecimal and the path, with spaces
 * between and a NUL at the end. ORIGINALS_FILE has the bytes, one file after another.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/workspace/review_parts.h"

#define BASES_FILE "bases"
#define ORIGINALS_FILE "originals"
#define VERSION_1_FILE "base"
#define MAX_BASES_BYTES (1024 * 1024 * 1024)
#define NUMBERS 10
/*
 * The bytes of a deleted file only show that a host that rewrote it changed nothing. That is not worth a copy
 * of every large tree that a command removes.
 */
#define MAX_DELETED_BYTES (32 * 1024 * 1024)

static bool parse_record(char *record, struct base *base)
{
    uint64_t n[NUMBERS];
    char *rest = record + 1;
    if (*record != BASE_KNOWN && *record != BASE_UNKNOWN && *record != BASE_SETTLED)
        return false;
    array_each (number, n) {
        if (*rest != ' ')
            return false;
        *number = strtoull(rest, &rest, 16);
    }
    *base = (struct base){rest + 1,
                          (enum base_kind) * record,
                          {.mode = (uint32_t)n[0], .links = (uint32_t)n[1], n[2], n[3], n[4], n[5]},
                          n[6],
                          n[7],
                          .offset = n[8],
                          .length = n[9]};
    return *rest == ' ';
}

/* "FINGERPRINT PATH", where that is "-", a directory's "MODE", or "MODE:INODE:SIZE:SECONDS.NANOSECONDS". */
static bool parse_version_1(char *record, struct base *base)
{
    char *rest = record + (*record == '-');
    struct file_state *state = &base->state;
    base->kind = *record == '-' ? BASE_UNKNOWN : BASE_KNOWN;
    if (base->kind == BASE_KNOWN)
        state->mode = (uint32_t)strtoul(rest, &rest, 8);
    if (*rest == ':')
        state->inode = strtoull(rest + 1, &rest, 10);
    if (*rest == ':')
        state->size = strtoull(rest + 1, &rest, 10);
    if (*rest == ':')
        state->modified = strtoull(rest + 1, &rest, 10) * 1000000000;
    if (*rest == '.')
        state->modified += strtoull(rest + 1, &rest, 10);
    base->path = rest + 1;
    return *rest == ' ';
}

static int by_path(const void *left, const void *right)
{
    return strcmp(((const struct base *)left)->path, ((const struct base *)right)->path);
}

static int load_file(struct review *review, const char *name, bool (*parse)(char *, struct base *),
                     struct error *err)
{
    struct text records;
    __typeof__(review->bases->stored) *stored = &review->bases->stored;
    if (file_refuse_pipe(review->folder, name, err) < 0 ||
        file_read(review->arena, review->folder, name, MAX_BASES_BYTES, &records, err) < 0)
        return error_context(err, "%s", review->path);
    /* Both lists get their full size at once. Growing them would touch three times the memory. */
    for (size_t i = 0; i < records.length; i++)
        stored->capacity += !records.bytes[i];
    stored->items = arena_alloc(review->arena, stored->capacity, sizeof *stored->items);
    review->changes.capacity = stored->capacity;
    review->changes.items = arena_alloc(review->arena, stored->capacity, sizeof *review->changes.items);
    for (char *record = records.bytes; record < records.bytes + records.length;
         record = strchr(record, 0) + 1) {
        struct base *base = list_add(review->arena, stored);
        base->began = review->record.began;
        if (!parse(record, base))
            return error_set(err, "%s/%s is damaged; the changed files are in %s/upper", review->path, name,
                             review->path);
    }
    if (stored->count)
        qsort(stored->items, stored->count, sizeof *stored->items, by_path);
    return 0;
}

int bases_load(struct review *review, struct error *err)
{
    struct bases *bases = review->bases = arena_new(review->arena, struct bases);
    struct stat status;
    bases->originals = openat(review->folder, ORIGINALS_FILE, O_RDWR | O_CLOEXEC);
    if (bases->originals >= 0 && fstat(bases->originals, &status) == 0)
        bases->originals_size = (uint64_t)status.st_size;

    struct file_state file;
    if (file_state_read(review->folder, BASES_FILE, &file) == 0)
        bases->stored_at = file.modified;
    if (load_file(review, BASES_FILE, parse_record, err) == 0 ||
        (err->code == ENOENT && load_file(review, VERSION_1_FILE, parse_version_1, err) == 0))
        return 0;
    return err->code == ENOENT ? 0 : -1;
}

int bases_save(struct review *review, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct bases *bases = review->bases;
    struct text records = text_new(&arena);
    if (review->is_in_use || (!bases->is_dirty && bases->found.count == bases->stored.count))
        return 0;
    list_each (found, bases->found) {
        const struct base *base = *found;
        const struct file_state *state = &base->state;
        char numbers[2 + NUMBERS * 17 + 1];
        snprintf(numbers, sizeof numbers,
                 "%c %x %x %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %x %" PRIx64
                 " %" PRIx64 " ",
                 base->kind, state->mode, state->links, state->inode, state->size, state->modified,
                 state->changed, base->began, base->has_bytes, base->offset, base->length);
        text_add(&records, numbers);
        text_add_bytes(&records, base->path, strlen(base->path) + 1);
    }
    if (file_replace(review->folder, BASES_FILE, records.bytes, records.length, 0600, err) < 0)
        return error_context(err, "%s", review->path);
    bases->is_dirty = false;
    return 0;
}

struct base *bases_find(const struct review *review, const char *path)
{
    const struct bases *bases = review->bases;
    struct base wanted = {.path = path};
    return bases->stored.count
               ? bsearch(&wanted, bases->stored.items, bases->stored.count, sizeof wanted, by_path)
               : NULL;
}

/* Without the bytes, as on a full disk, a change by the host is a conflict instead of a merge. */
static void append(struct review *review, int file, uint64_t length, struct base *base)
{
    auto_arena struct arena arena = {0};
    struct bases *bases = review->bases;
    if (bases->originals < 0)
        bases->originals = openat(review->folder, ORIGINALS_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    char *bytes = arena_alloc(&arena, length + 1, 1);
    if (read(file, bytes, length + 1) != (ssize_t)length ||
        pwrite(bases->originals, bytes, length, (off_t)bases->originals_size) != (ssize_t)length)
        return;
    base->has_bytes = bases->is_dirty = true;
    base->offset = bases->originals_size;
    base->length = length;
    bases->originals_size += length;
}

void base_keep_bytes(struct review *review, struct base *base, int directory)
{
    bool is_of_git = text_after(base->path, ".git/") || strstr(base->path, "/.git/");
    if (review->is_in_use || base->state.size > (is_of_git ? MAX_GIT_FILE_BYTES : MAX_TEXT_BYTES) ||
        (is_of_git && strstr(base->path, "/objects/")))
        return;
    if (!S_ISREG(base->layer.mode) && !is_of_git &&
        (review->bases->deleted_bytes += base->state.size + 4096) > MAX_DELETED_BYTES)
        return;

    struct file_state afterwards;
    auto_close int file = review_open_below(directory, path_last(base->path), O_RDONLY);
    append(review, file, base->state.size, base);
    /* If the host's newer bytes passed for the base, an apply would overwrite them. */
    if (file_state_read(file, "", &afterwards) < 0 || !file_state_is_same(&afterwards, &base->state))
        base->has_bytes = false;
}

void base_keep_start_index(struct review *review, struct base *base)
{
    struct base *index = &review->bases->start_index;
    if (!index->path && !review->is_in_use) {
        struct stat status;
        auto_close int file = review_open_below(review->folder, START_INDEX_FILE, O_RDONLY);
        index->path = START_INDEX_FILE;
        if (file >= 0 && fstat(file, &status) == 0)
            append(review, file, (uint64_t)status.st_size, index);
    }
    base->has_bytes = index->has_bytes;
    base->offset = index->offset;
    base->length = index->length;
}

bool base_read_bytes(struct arena *arena, const struct review *review, const struct base *base,
                     struct text *content)
{
    if (!base || !base->has_bytes || base->length > MAX_GIT_FILE_BYTES)
        return false;
    char *bytes = arena_alloc(arena, base->length + 1, 1);
    if (pread(review->bases->originals, bytes, base->length, (off_t)base->offset) != (ssize_t)base->length)
        return false;
    *content = (struct text){arena, bytes, base->length, base->length + 1};
    return true;
}

void base_settle(const struct review *review, struct base *base)
{
    if (!base || !base->layer.mode)
        return;
    /* What lies in a directory is compared in any case, so it only gets a new base. */
    base->kind = S_ISDIR(base->layer.mode) ? BASE_KNOWN : BASE_SETTLED;
    base->state = base->layer;
    base->has_bytes = false;
    review->bases->is_dirty = true;
}

int bases_forget_spent(struct review *review, struct error *err)
{
    struct bases *bases = review->bases;
    size_t kept = 0;
    bool has_bytes = false;
    list_each (base, bases->found)
        if (!(*base)->is_spent) {
            has_bytes = has_bytes || (*base)->has_bytes;
            bases->found.items[kept++] = *base;
        }
    bases->is_dirty = bases->is_dirty || kept < bases->found.count;
    bases->found.count = kept;
    if (bases_save(review, err) < 0)
        return -1;
    if (!has_bytes)
        unlinkat(review->folder, ORIGINALS_FILE, 0);
    return 0;
}
