/* The pure parts of agentrt-broker. */
#include "runtime/proxy/broker/frames.h"
#include "runtime/proxy/broker/target.h"
#include "specs/shape.h"
#include "unit.h"

TEST(a_target_is_normalised_or_refused)
{
    static const struct string_entry cases[] = {{"/a/./b/../c?x=/../", "/a/c?x=/../"},
                                                {"//a///b/", "/a/b/"},
                                                {"/%61/%2e%2E/b", "/b"},
                                                {"/a/group%2Fproject", "/a/group%2Fproject"},
                                                {"/a/v1..v2/x...y", "/a/v1..v2/x...y"},
                                                {"/a/..%2Fb", NULL},
                                                {"/a/..;/b", NULL},
                                                {"/a/..\\b", NULL},
                                                {"/a/%252e%252e/b", NULL},
                                                {"/a/..%00/b", NULL},
                                                {"/b#/../a", NULL},
                                                {"/a/%252525252e", NULL}};
    array_each (entry, cases) {
        const char *normal = target_normalise(arena, entry->key);
        assert_string_equal(normal ? normal : "refused", entry->value ? entry->value : "refused");
    }
    assert_true(target_is_within("/a", "/a/") && target_is_within("/a?b", "/a") &&
                target_is_within("/b", "/"));
    assert_false(target_is_within("/a2", "/a") || target_is_within("/", "/a"));
}

TEST(a_real_value_is_scrubbed_wherever_it_is_split)
{
    const char *text = "x secret-1secret-1 secret-\n";
    for (size_t split = 0; split <= strlen(text); split++) {
        struct scrubber scrubber = scrubber_new(arena);
        struct text out = text_new(arena);
        scrubber_add(&scrubber, "secret-1", "P");
        scrubber_pass(&scrubber, text, split, false, &out);
        scrubber_pass(&scrubber, text + split, strlen(text) - split, false, &out);
        assert_string_equal(out.bytes, "x PP secret-\n");
    }
}

TEST(what_is_held_back_does_not_confirm_a_guess)
{
    const char *guesses[] = {"a sec", "a sex"};
    array_each (guess, guesses) {
        struct scrubber scrubber = scrubber_new(arena);
        struct text out = text_new(arena);
        scrubber_add(&scrubber, "secret-1", "P");
        scrubber_pass(&scrubber, *guess, strlen(*guess), false, &out);
        assert_string_equal(out.bytes, "a ");
    }
}

TEST(a_frame_keeps_its_length)
{
    const char *stream = "\x81\x09:secret-1\x81\x02hi";
    struct scrubber scrubber = scrubber_new(arena);
    struct frames frames = {0};
    struct text out = text_new(arena);
    scrubber_add(&scrubber, "secret-1", "P");
    for (; *stream; stream++)
        frames_pass(&frames, &scrubber, stream, 1, &out);
    assert_string_equal(out.bytes, "\x81\x09:P*******\x81\x02hi");
}
