#include <sys/param.h>

#include "libcontainer/base/fd.h"
#include "libcontainer/base/file.h"
#include "runtime/sandbox/review.h"

#define MAX_TEXT_BYTES (4 * 1024 * 1024)
#define MAX_TABLE_CELLS (16 * 1024 * 1024) /* beyond it, the middle of the file is shown as replaced */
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
    struct error ignored;
    if (!S_ISREG(mode))
        return true;
    auto_close int fd = review_open_below(top, path, O_RDONLY);
    if (fd < 0 || file_read_fd(arena, fd, MAX_TEXT_BYTES, &content, &ignored) < 0 ||
        strlen(content.bytes) != content.length)
        return false;
    for (const char *line = content.bytes, *end; *line; line = end) {
        end = strchrnul(line, '\n');
        end += *end == '\n';
        strings_add(arena, lines, arena_copy(arena, line, (size_t)(end - line)));
    }
    return true;
}

/* For each pair of places, the length of the longest common subsequence from there. NULL if too large. */
static const uint16_t *common_lengths(struct arena *arena, const char **old, size_t rows, const char **new,
                                      size_t columns)
{
    if (!rows || !columns || rows >= MAX_TABLE_CELLS / columns)
        return NULL;
    uint16_t *table = arena_alloc(arena, (rows + 1) * (columns + 1), sizeof *table);
    for (size_t i = rows; i-- > 0;)
        for (size_t j = columns; j-- > 0;) {
            uint16_t *cell = &table[i * (columns + 1) + j];
            *cell =
                text_is(old[i], new[j]) ? (uint16_t)(cell[columns + 2] + 1) : MAX(cell[1], cell[columns + 1]);
        }
    return table;
}

static struct edits find_edits(struct arena *arena, const struct strings *old, const struct strings *new)
{
    size_t start = 0, old_end = old->count, new_end = new->count;
    while (start < MIN(old_end, new_end) && text_is(old->items[start], new->items[start]))
        start++;
    while (start < MIN(old_end, new_end) && text_is(old->items[old_end - 1], new->items[new_end - 1]))
        old_end--, new_end--;
    size_t columns = new_end - start;
    const uint16_t *table =
        old->count && new->count
            ? common_lengths(arena, old->items + start, old_end - start, new->items + start, columns)
            : NULL;

    struct edits edits = {0};
    for (size_t i = 0, j = 0; i < old->count || j < new->count;) {
        char sign = i < start || (i >= old_end && j >= new_end) ? ' ' : i < old_end ? '-' : '+';
        if (sign == '-' && j < new_end && table) {
            const uint16_t *cell = &table[(i - start) * (columns + 1) + j - start];
            sign = text_is(old->items[i], new->items[j]) ? ' ' : cell[columns + 1] >= cell[1] ? '-' : '+';
        }
        *list_add(arena, &edits) = (struct edit){sign, sign == '+' ? new->items[j] : old->items[i], i, j};
        i += sign != '+';
        j += sign != '-';
    }
    return edits;
}

/* Tabs stay. Any other control character could hide a line from its reader. */
static void add_line(struct text *patch, const struct edit *edit)
{
    text_add_bytes(patch, &edit->sign, 1);
    for (const char *rest = edit->line; *rest;) {
        size_t length = strcspn(rest, "\t\n");
        text_add(patch, text_printable(patch->arena, arena_copy(patch->arena, rest, length)));
        rest += length;
        if (*rest)
            text_add_bytes(patch, rest++, 1);
    }
    if (!text_ends_with(edit->line, "\n"))
        text_add(patch, "\n\\ No newline at end of file\n");
}

static void add_hunk(struct text *patch, const struct edit *first, const struct edit *last)
{
    size_t old_lines = last->old_number + (last->sign != '+') - first->old_number;
    size_t new_lines = last->new_number + (last->sign != '-') - first->new_number;
    text_add_format(patch, "@@ -%zu,%zu +%zu,%zu @@\n", first->old_number + (old_lines > 0), old_lines,
                    first->new_number + (new_lines > 0), new_lines);
    for (; first <= last; first++)
        add_line(patch, first);
}

const char *review_patch(struct arena *arena, const struct review *review, const struct file_change *change)
{
    struct strings old = {0}, new = {0};
    const char *name = text_printable(arena, change->path);
    if (!read_lines(arena, review->workspace, change->path, change->before.st_mode, &old) ||
        !read_lines(arena, review->layer, change->path, change->after.st_mode, &new))
        return arena_format(arena, "Not shown, as binary or large: %s\n", name);

    struct edits edits = find_edits(arena, &old, &new);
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
                 &edits.items[MIN(last + CONTEXT_LINES, edits.count - 1)]);
        first = last;
    }
    return patch.bytes;
}
