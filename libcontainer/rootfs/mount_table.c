#include "libcontainer/rootfs/mount_table.h"

#include "specs/base/file.h"
#include "specs/base/number.h"

/* The kernel writes separators inside a field as \ooo. */
static const char *unescape(struct arena *arena, const char *field)
{
    char *plain = arena_string(arena, field), *out = plain;
    while (*field) {
        if (field[0] == '\\' && strspn(field + 1, "01234567") >= 3) {
            *out++ = (char)((field[1] - '0') << 6 | (field[2] - '0') << 3 | (field[3] - '0'));
            field += 4;
        } else {
            *out++ = *field++;
        }
    }
    *out = '\0';
    return plain;
}

int mount_table_read(struct arena *arena, struct mount_table *table, struct error *err)
{
    return mount_table_read_at(arena, "/proc/self/mountinfo", table, err);
}

int mount_table_read_at(struct arena *arena, const char *path, struct mount_table *table, struct error *err)
{
    struct text content;
    if (file_read(arena, AT_FDCWD, path, 256 * 1024 * 1024, &content, err) < 0)
        return -1;
    split_each (line, arena, content.bytes, '\n') {
        const char *separator = strstr(line, " - ");
        struct strings head = strings_split(arena, line, ' ');
        struct strings tail = strings_split(arena, separator ? separator + 3 : "", ' ');
        struct mount_entry *entry = list_add(arena, table);
        if (head.count < 5 || tail.count < 2 || !number_parse(head.items[0], UINT64_MAX, &entry->id))
            return error_set(err, "%s: cannot read the line \"%.200s\"", path, line);
        entry->device = head.items[2];
        entry->root = unescape(arena, head.items[3]);
        entry->point = unescape(arena, head.items[4]);
        entry->type = tail.items[0];
        entry->options = strings_split(arena, tail.items[tail.count - 1], ',');
        list_each (option, entry->options)
            *option = unescape(arena, *option);
    }
    return 0;
}

int mount_table_find(struct arena *arena, uint64_t id, struct mount_entry *entry, struct error *err)
{
    struct mount_table table = {0};
    if (mount_table_read(arena, &table, err) < 0)
        return -1;
    list_each (candidate, table) {
        if (candidate->id == id) {
            *entry = *candidate;
            return 0;
        }
    }
    return error_set(err, "/proc/self/mountinfo does not list the mount");
}
