#include <sys/param.h>

#include "runtime/workspace/review.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

#define MAX_TEXT_BYTES (4 * 1024 * 1024)
/* Beyond either, the middle of the file is shown as replaced. */
#define MAX_EDITS 4096
#define MAX_MATCHES (32 * 1024 * 1024)
#define CONTEXT_LINES 3

struct edit {
    char sign;
    const char *line;
    size_t old_number, new_number; /* of the lines before it */
};
struct edits LIST_OF(struct edit);

/* Each line with its newline. False if the file is no text of a size to show. */
static bool read_lines(struct arena *arena, int top, const char *path, mode_t mode, struct strings *lines)
{
    struct text content;
    if (!S_ISREG(mode))
        return true;
    auto_close int fd = review_open_below(top, path, O_RDONLY);
    if (fd < 0 || file_read_fd(arena, fd, MAX_TEXT_BYTES, &content, UNREAD_ERROR) < 0 ||
        strlen(content.bytes) != content.length)
        return false;
    for (const char *line = content.bytes, *end; *line; line = end) {
        end = strchrnul(line, '\n');
        end += *end == '\n';
        strings_add(arena, lines, arena_copy(arena, line, (size_t)(end - line)));
    }
    return true;
}

/* Some lines of one version, and for each whether the other version has it too. */
struct side {
    const char **lines;
    bool *is_kept;
    size_t count;
};

/*
 * Myers's algorithm. reach[edits][removed] is how many old lines can be passed with so many edits, of which
 * so many are removals.
 */
static bool ends_in_removal(uint32_t *const *reach, size_t edits, size_t removed)
{
    return removed && (removed == edits || reach[edits - 1][removed - 1] >= reach[edits - 1][removed]);
}

static size_t after_last_edit(uint32_t *const *reach, size_t edits, size_t removed)
{
    if (!edits)
        return 0;
    return ends_in_removal(reach, edits, removed) ? reach[edits - 1][removed - 1] + 1
                                                  : reach[edits - 1][removed];
}

static void keep_path(uint32_t *const *reach, size_t edits, size_t removed, struct side old, struct side new)
{
    do {
        for (size_t i = after_last_edit(reach, edits, removed); i < reach[edits][removed]; i++)
            old.is_kept[i] = new.is_kept[i + edits - 2 * removed] = true;
        removed -= ends_in_removal(reach, edits, removed);
    } while (edits-- > 0);
}

/* Marks as many lines as can be kept, or none if finding them costs too much. */
static void keep_common(struct side old, struct side new)
{
    auto_arena struct arena arena = {0};
    uint32_t **reach = arena_alloc(&arena, MAX_EDITS + 1, sizeof *reach);
    size_t matches = 0;
    for (size_t edits = 0; edits <= MAX_EDITS; edits++) {
        reach[edits] = arena_alloc(&arena, edits + 1, sizeof **reach);
        for (size_t removed = 0; removed <= edits; removed++) {
            size_t i = after_last_edit(reach, edits, removed), j = i + edits - 2 * removed;
            while (i < old.count && (j < new.count) && text_is(old.lines[i], new.lines[j]))
                i++, j++, matches++;
            reach[edits][removed] = (uint32_t)i;
            if (i >= old.count && j >= new.count) {
                keep_path(reach, edits, removed, old, new);
                return;
            }
            if (matches > MAX_MATCHES)
                return;
        }
    }
}

static struct edits find_edits(struct arena *arena, const struct strings *old, const struct strings *new)
{
    bool *old_kept = arena_alloc(arena, old->count + 1, sizeof(bool)),
         *new_kept = arena_alloc(arena, new->count + 1, sizeof(bool));
    size_t start = 0, old_end = old->count, new_end = new->count;
    for (; start < MIN(old_end, new_end) && text_is(old->items[start], new->items[start]); start++)
        old_kept[start] = new_kept[start] = true;
    while (start < MIN(old_end, new_end) && text_is(old->items[old_end - 1], new->items[new_end - 1]))
        old_kept[--old_end] = new_kept[--new_end] = true;
    if (start < MIN(old_end, new_end))
        keep_common((struct side){old->items + start, old_kept + start, old_end - start},
                    (struct side){new->items + start, new_kept + start, new_end - start});

    struct edits edits = {0};
    for (size_t i = 0, j = 0; i < old->count || j < new->count;) {
        char sign = i >= old->count ? '+' : j >= new->count || !old_kept[i] ? '-' : new_kept[j] ? ' ' : '+';
        *list_add(arena, &edits) = (struct edit){sign, sign == '+' ? new->items[j] : old->items[i], i, j};
        i += sign != '+';
        j += sign != '-';
    }
    return edits;
}

static bool has_only_crlf(const struct strings *lines)
{
    list_each (line, *lines) {
        const char *end = strpbrk(*line, "\r\n");
        if (end && !text_is(end, "\r\n"))
            return false;
    }
    return true;
}

/* Those in `plain` stay. Any other control character could hide a line from its reader. */
static void add_line(struct text *patch, const struct edit *edit, const char *plain)
{
    text_add_bytes(patch, &edit->sign, 1);
    for (const char *rest = edit->line; *rest;) {
        size_t length = strcspn(rest, plain);
        text_add(patch, text_printable(patch->arena, arena_copy(patch->arena, rest, length)));
        rest += length;
        if (*rest)
            text_add_bytes(patch, rest++, 1);
    }
    if (!text_ends_with(edit->line, "\n"))
        text_add(patch, "\n\\ No newline at end of file\n");
}

static void add_hunk(struct text *patch, const struct edit *first, const struct edit *last, const char *plain)
{
    size_t old_lines = last->old_number + (last->sign != '+') - first->old_number;
    size_t new_lines = last->new_number + (last->sign != '-') - first->new_number;
    text_add_format(patch, "@@ -%zu,%zu +%zu,%zu @@\n", first->old_number + (old_lines > 0), old_lines,
                    first->new_number + (new_lines > 0), new_lines);
    for (; first <= last; first++)
        add_line(patch, first, plain);
}

const char *review_patch(struct arena *arena, const struct review *review, const struct file_change *change)
{
    struct strings old = {0}, new = {0};
    const char *name = text_printable(arena, change->path);
    if (!read_lines(arena, review->workspace, change->path, change->before.st_mode, &old) ||
        !read_lines(arena, review->layer, change->path, change->after.st_mode, &new))
        return arena_format(arena, "Not shown, as binary or large: %s\n", name);

    struct edits edits = find_edits(arena, &old, &new);
    /* Where every line of both versions has one, a carriage return is no part of the change. */
    bool is_crlf = has_only_crlf(&old) && has_only_crlf(&new);
    struct text patch = text_new(arena);
    for (size_t first = 0; first < edits.count; first++) {
        if (edits.items[first].sign == ' ')
            continue;
        size_t last = first;
        for (size_t i = first; i < edits.count && i <= last + 2 * CONTEXT_LINES + 1; i++)
            last = edits.items[i].sign == ' ' ? last : i;
        if (!patch.length)
            text_add_format(&patch, "--- %s\n+++ %s\n",
                            change->kind == CHANGE_ADDED ? "/dev/null" : arena_format(arena, "a/%s", name),
                            change->kind == CHANGE_DELETED ? "/dev/null" : arena_format(arena, "b/%s", name));
        add_hunk(&patch, &edits.items[first - MIN(first, CONTEXT_LINES)],
                 &edits.items[MIN(last + CONTEXT_LINES, edits.count - 1)], is_crlf ? "\t\r\n" : "\t\n");
        first = last;
    }
    return strchr(patch.bytes, '\r') ? arena_format(arena, "With CRLF line ends: %s\n%s", name, patch.bytes)
                                     : patch.bytes;
}
