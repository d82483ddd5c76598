#include "runtime/proxy/hosts_file.h"

#include <string.h>

#include "specs/host_name.h"

#define SPACE " \t\r\v\f"

struct host_entries hosts_file_parse(struct arena *arena, const char *text)
{
    struct host_entries entries = {0};
    auto_arena struct arena scratch = {0};
    split_each (line, &scratch, text, '\n') {
        char *rest, *word = strtok_r(arena_copy(&scratch, line, strcspn(line, "#")), SPACE, &rest);
        struct address address;
        struct host_name name;
        if (!word || !address_parse(word, &address))
            continue;
        while ((word = strtok_r(NULL, SPACE, &rest)))
            if (host_name_parse(word, strlen(word), &name))
                *list_add(arena, &entries) = (struct host_entry){address, arena_string(arena, name.text)};
    }
    return entries;
}
