#include "specs/base/names.h"

#include "specs/base/text.h"

const struct named_value *names_find(const struct named_value *table, const char *name)
{
    for (; table->name; table++)
        if (text_is(table->name, name))
            return table;
    return NULL;
}

int names_lookup(const struct named_value *table, const char *name, const char *what, uint64_t *value,
                 struct error *err)
{
    const struct named_value *found = names_find(table, name);
    if (found) {
        *value = found->value;
        return 0;
    }
    auto_arena struct arena arena = {0};
    struct text known = text_new(&arena);
    for (const struct named_value *entry = table; entry->name; entry++)
        text_add_format(&known, "%s%s", entry == table ? "" : ", ", entry->name);
    return error_set(err, "%s: unknown value \"%.80s\"; use one of %s", what, name ? name : "", known.bytes);
}

int names_add_flags(const struct named_value *table, const struct strings *names, const char *what,
                    uint64_t *flags, struct error *err)
{
    list_each (name, *names) {
        uint64_t flag;
        if (names_lookup(table, *name, what, &flag, err) < 0)
            return -1;
        *flags |= flag;
    }
    return 0;
}
