#include <stdlib.h>

#include "unit.h"

static struct CMUnitTest tests[1024];
static unit_test_body *bodies[array_length(tests)];
static size_t test_count;
static struct arena test_arena; /* not on the stack, which a failing assertion jumps out of */

static void run_one(void **state)
{
    struct error err = {0};
    arena_free(&test_arena);
    (*(unit_test_body **)*state)(&test_arena, &err);
}

void unit_register(const char *name, unit_test_body *body)
{
    if (test_count == array_length(tests))
        abort();
    bodies[test_count] = body;
    tests[test_count] =
        (struct CMUnitTest){.name = name, .test_func = run_one, .initial_state = &bodies[test_count]};
    test_count++;
}

void unit_check_ok(int result, const struct error *err, const char *file, int line)
{
    if (result < 0)
        fail_msg("%s:%d: failed with: %s", file, line, err->message);
}

void unit_check_fails(int result, const struct error *err, const char *part, const char *file, int line)
{
    if (result >= 0 || !strstr(err->message, part))
        fail_msg("%s:%d: expected a failure with \"%s\", got: %s", file, line, part,
                 result < 0 ? err->message : "success");
}

struct text *unit_json(struct arena *arena, const char *json)
{
    struct text *text = arena_new(arena, struct text);
    *text = text_new(arena);
    for (; *json; json++)
        text_add_bytes(text, *json == '\'' ? "\"" : json, 1);
    return text;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return _cmocka_run_group_tests("unit", tests, test_count, NULL, NULL) != 0;
}
