#include "cmd/cli/options.h"

#include "specs/base/number.h"
#include "specs/base/text.h"
#include "specs/spelling.h"

const struct option_spec *options_find(const struct option_spec *table, const char *name)
{
    for (; table && table->name; table++)
        if (text_is(table->name, name) || (table->letter && name[0] == table->letter && !name[1]))
            return table;
    return NULL;
}

static int store(struct arena *arena, const struct option_spec *option, const char *value, struct error *err)
{
    uint64_t count;
    switch (option->kind) {
    case OPTION_FLAG:
        if (value && !text_is_one_of(value, "true false 1 0"))
            return error_set(err, "--%s: expected true or false, got \"%.80s\"", option->name, value);
        *(bool *)option->target = !text_is_one_of(value, "false 0");
        return 0;
    case OPTION_STRING:
        *(const char **)option->target = *value ? value : NULL;
        return 0;
    case OPTION_MAYBE:
    case OPTION_CHOICE:
        *(const char **)option->target = value;
        return *value ? 0
                      : error_set(err, "--%s: is empty; give a value, or leave the flag out", option->name);
    case OPTION_LIST:
        strings_add(arena, option->target, value);
        return 0;
    default:
        if (!number_parse(value, UINT32_MAX, &count))
            return error_set(err, "--%s: expected a whole number, got \"%.80s\"", option->name, value);
        *(uint32_t *)option->target = (uint32_t)count;
        return 0;
    }
}

static int refuse_unknown(struct arena *arena, const struct option_spec *table, const char *word,
                          const char *name, struct error *err)
{
    struct strings names = {0};
    for (; table && table->name; table++)
        if (table->help)
            strings_add(arena, &names, table->name);
    const char *meant = spelling_likely(name, &names);
    return meant ? error_set(err, "unknown flag %.80s; did you mean --%s?", word, meant)
                 : error_set(err, "unknown flag %.80s; --help lists the flags", word);
}

int options_parse(struct arena *arena, const struct option_spec *table, const struct strings *words,
                  bool stop_at_operand, struct parsed_line *line, struct error *err)
{
    *line = (struct parsed_line){0};
    bool only_operands = false;
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        if (only_operands || word[0] != '-' || !word[1]) {
            strings_add(arena, &line->operands, word);
            only_operands = only_operands || stop_at_operand;
            continue;
        }
        if (text_is(word, "--")) {
            only_operands = true;
            continue;
        }

        const char *start = word + (word[1] == '-' ? 2 : 1), *value = strchr(start, '=');
        const char *name = value ? arena_copy(arena, start, (size_t)(value++ - start)) : start;
        const struct option_spec *option = options_find(table, name);
        if (!option && text_is_one_of(name, "help h")) {
            line->wants_help = true;
            continue;
        }
        if (!option) {
            line->unknown = name;
            return refuse_unknown(arena, table, word, name, err);
        }
        if (!value && option->kind == OPTION_MAYBE &&
            (i + 1 == words->count || text_after(words->items[i + 1], "--"))) {
            *(const char **)option->target = "";
            continue;
        }
        if (!value && option->kind != OPTION_FLAG) {
            if (++i == words->count)
                return error_set(err, "--%s: needs a value", option->name);
            value = words->items[i];
        }
        if (!option->target &&
            (option->kind == OPTION_FLAG ? !text_is_one_of(value, "false 0") : *value != '\0'))
            line->unsupported = option;
        if (option->target && store(arena, option, value, err) < 0)
            return -1;
    }
    return 0;
}

void options_print(const char *title, const struct option_spec *table)
{
    for (; table && table->name; table++) {
        if (!table->help)
            continue;
        if (title)
            printf("\n%s:\n", title);
        title = NULL;
        char left[64];
        snprintf(left, sizeof left, "%c%c%c --%s %s", table->letter ? '-' : ' ',
                 table->letter ? table->letter : ' ', table->letter ? ',' : ' ', table->name,
                 table->value_name ? table->value_name : "");
        printf("  %-32s %s\n", left, table->help);
    }
}
