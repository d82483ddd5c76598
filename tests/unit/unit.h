/* A test is written `TEST(name) { ... }` in any file of this folder, and gets a fresh `arena` and `err`. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "specs/base/error.h"
#include "specs/base/text.h"

typedef void unit_test_body(struct arena *arena, struct error *err);
void unit_register(const char *name, unit_test_body *body);

#define TEST(name)                                                                                           \
    static unit_test_body test_##name;                                                                       \
    __attribute__((constructor)) static void register_##name(void)                                           \
    {                                                                                                        \
        unit_register(#name, test_##name);                                                                   \
    }                                                                                                        \
    static void test_##name(__attribute__((unused)) struct arena *arena,                                     \
                            __attribute__((unused)) struct error *err)

/* cmocka's own has another name from version 2 on. */
#define assert_between(value, low, high) assert_true((value) >= (low) && (value) <= (high))
#define assert_ok(call) unit_check_ok((call), err, __FILE__, __LINE__)
/* The call fails, and its message contains `part`. */
#define assert_fails(call, part) unit_check_fails((call), err, part, __FILE__, __LINE__)

void unit_check_ok(int result, const struct error *err, const char *file, int line);
void unit_check_fails(int result, const struct error *err, const char *part, const char *file, int line);

/* JSON written with ' for ", to keep tests readable. */
struct text *unit_json(struct arena *arena, const char *json);
