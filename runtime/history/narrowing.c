#include "runtime/history/narrowing.h"

#include "runtime/network/rules.h"

#define READING "GET HEAD"

bool request_rule_is_valid(struct arena *arena, const struct request_rule *rule)
{
    return shape_decode(arena, &request_rule_shape, shape_encode(arena, &request_rule_shape, rule), NULL,
                        &(struct request_rule){0}, UNREAD_ERROR) == 0;
}

static struct strings *words_of(struct arena *arena, const char *text)
{
    struct strings *words = arena_new(arena, struct strings);
    *words = strings_split(arena, text, ' ');
    return words;
}

static struct request_rule *rule_for(struct arena *arena, struct request_rules *rules,
                                     const struct strings *hosts, const char *method)
{
    list_each (rule, *rules)
        if (strings_contain(rule->methods, method))
            return rule;
    bool is_reading = text_is_one_of(method, READING);
    struct request_rule *rule = list_add(arena, rules);
    *rule = (struct request_rule){*hosts, words_of(arena, is_reading ? READING : method),
                                  is_reading ? NULL : arena_new(arena, struct strings)};
    return rule;
}

/* Where a list cannot hold them all, the method gets every path. */
static void add_paths(struct arena *arena, struct request_rule *rule, const struct strings *paths)
{
    bool has_escape = false; /* a rule with paths refuses some, such as the %2f in a name of npm's */
    list_each (path, *paths) {
        strings_add_once(arena, rule->paths, *path);
        has_escape = has_escape || strchr(*path, '%');
    }
    if (has_escape || rule->paths->count > MAX_SEEN_PATHS || !request_rule_is_valid(arena, rule))
        rule->paths = NULL;
}

/* For one entry of `hosts`, which stays as it is written, with its ports or its wildcard. */
static struct request_rules rules_for(struct arena *arena, const struct seen_requests *seen,
                                      const char *entry)
{
    struct request_rule open = {.hosts = *words_of(arena, entry)};
    struct request_rules rules = {0};
    list_each (kind, seen->kinds) {
        if (!request_rule_covers(&open, (struct destination){kind->host, NULL, kind->port}))
            continue;
        struct request_rule *rule = rule_for(arena, &rules, &open.hosts, kind->method);
        if (rule->paths)
            add_paths(arena, rule, &kind->paths);
        if (!request_rule_is_valid(arena, rule)) /* no rule can name that method */
            return (struct request_rules){0};
    }
    return rules;
}

struct strings narrow_request_rules(struct arena *arena, const struct seen_requests *seen,
                                    struct request_rules *rules)
{
    struct request_rules result = {0};
    struct strings narrowed = {0};
    list_each (rule, *rules) {
        struct request_rule rest = {.methods = rule->methods, .paths = rule->paths};
        list_each (entry, rule->hosts) {
            struct request_rules own =
                rule->methods || rule->paths ? (struct request_rules){0} : rules_for(arena, seen, *entry);
            list_append(arena, &result, own);
            strings_add(arena, own.count ? &narrowed : &rest.hosts, *entry);
        }
        if (rest.hosts.count || !rule->hosts.count)
            *list_add(arena, &result) = rest;
    }
    *rules = result;
    return narrowed;
}
