#include <errno.h>
#include <time.h>

#include "specs/base/clock.h"
#include "specs/base/list.h"
#include "specs/base/number.h"
#include "specs/base/path.h"
#include "specs/json.h"
#include "unit.h"

TEST(a_bad_number_is_never_read_as_one)
{
    const char *const bad[] = {
        "", "1x", "-1", "+1", " 1", "0x1", "1.0", "4294967295", "18446744073709551616"};
    uint64_t value = 7;
    array_each (text, bad)
        assert_false(number_parse(*text, UINT32_MAX - 1, &value));
    assert_int_equal(value, 7);
    assert_true(number_parse("18446744073709551615", UINT64_MAX, &value));
    assert_true(value == UINT64_MAX);

    int64_t lowest = 0;
    assert_true(number_parse_signed("-9223372036854775808", INT64_MIN, 0, &lowest));
    assert_true(lowest == INT64_MIN);
    assert_false(number_parse_signed("9223372036854775808", INT64_MIN, INT64_MAX, &lowest));
}

TEST(number_sets_take_ranges)
{
    unsigned long mask[1];
    assert_true(number_parse_set("0-2,5", mask, 1));
    assert_int_equal(mask[0], 0x27);
    const char *const bad[] = {"", "3-1", "1,", "64", "1-", "a"};
    array_each (text, bad)
        assert_false(number_parse_set(*text, mask, 1));
}

TEST(paths_are_compared_by_component)
{
    assert_string_equal(path_clean(arena, "a/../../b//./c/"), "/b/c");
    assert_string_equal(path_clean(arena, "/.."), "/");
    assert_string_equal(path_below("/etc/ssh", "/etc"), "ssh");
    assert_string_equal(path_below("/etc", "/"), "etc");
    assert_string_equal(path_below("/etc", "/etc"), "");
    assert_null(path_below("/etcetera", "/etc"));
    assert_string_equal(path_parent(arena, "/a"), "/");
}

TEST(a_long_error_keeps_its_cause)
{
    char *name = memset(arena_alloc(arena, 5000, 1), 'x', 4999);
    error_code(err, ENOENT, "open %s", name);
    error_context(err, "mounts[1]");
    assert_non_null(text_after(err->message, "mounts[1]: open xxx"));
    assert_true(text_ends_with(err->message, ": no such file or directory"));
}

TEST(lists_keep_order_through_growth_and_removal)
{
    struct strings words = strings_split(arena, "a,b,,c,d,e", ',');
    *list_insert(arena, &words, 1) = "x";
    list_remove(&words, 3);
    assert_string_equal(strings_join(arena, &words, " "), "a x b d e");
}

TEST(printable_text_cannot_steer_a_terminal)
{
    assert_string_equal(text_printable(arena, "\x1b[2J\n\xc2\x9b\xff\xc3\xa9"),
                        "\\x1b[2J\\x0a\\xc2\\x9b\\xff\xc3\xa9");
    assert_string_equal(text_printable(arena, "\xe2\x80\xa8\xe2\x80\xae\xe2\x80\xac€"),
                        "\\xe2\\x80\\xa8\\xe2\\x80\\xae\\xe2\\x80\\xac€");
}

TEST(timestamps_agree_with_the_c_library)
{
    struct tm parsed = {0};
    time_t before = time(NULL);
    assert_non_null(strptime(clock_timestamp(arena), "%Y-%m-%dT%H:%M:%S", &parsed));
    assert_between(timegm(&parsed), before, time(NULL) + 1);
}

TEST(invisible_characters_are_escaped_in_text_and_json)
{
    /* DEL, U+009B, U+00AD, U+200B, U+202E, U+202C, U+FEFF and the tag U+E0041; then three that have a shape.
     */
    const char *hidden =
        "\x7f\xc2\x9b\xc2\xad\xe2\x80\x8b\xe2\x80\xae\xe2\x80\xac\xef\xbb\xbf\xf3\xa0\x81\x81";
    const char *shown = "\xc2\xa0\xe2\x82\xac\xf0\x9f\x98\x80";
    const char *both = arena_format(arena, "%s%s", hidden, shown);
    assert_int_equal(strlen(text_printable(arena, hidden)), 4 * strlen(hidden));
    assert_string_equal(text_printable(arena, shown), shown);

    struct text json = json_format(arena, json_string(arena, both), JSON_ONE_LINE);
    assert_string_equal(
        json.bytes,
        arena_format(arena, "\"\\u007f\\u009b\\u00ad\\u200b\\u202e\\u202c\\ufeff\\udb40\\udc41%s\"", shown));
    struct json *again;
    assert_ok(json_parse(arena, &json, JSON_STANDARD, &again, err));
    assert_string_equal(again->text, both);
}
