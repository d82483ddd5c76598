/* The pure parts of agentrt-broker. */
#include <stdlib.h>

#include "runtime/proxy/broker/frames.h"
#include "runtime/proxy/broker/sigv4.h"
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
}

static bool is_allowed(struct arena *arena, const char *path, const char *target)
{
    const char *normal = target_normalise(arena, target);
    return normal && target_is_within(normal, &(struct strings){&path, 1, 0});
}

TEST(paths_are_compared_as_servers_read_them)
{
    static const struct string_entry within[] = {{"/a/", "/a"},
                                                 {"/a", "/a?b"},
                                                 {"/", "/b"},
                                                 {"/", "/"},
                                                 {"/@acme", "/@acme%2fname"},
                                                 {"/@acme/", "/%40acme%2Fname"},
                                                 {"/@acme/name", "/@acme%2fname"},
                                                 {"/@acme%2fname", "/@acme/name/-/name.tgz"},
                                                 {"/p/group%2fapp", "/p/group%2Fapp/issues"},
                                                 {"/caf\u00e9", "/caf%c3%A9/menu"},
                                                 {"/%7Eme", "/~me"},
                                                 {"/a%20b", "/a%20b/c"},
                                                 {"/m:run", "/m%3Arun"},
                                                 {"/a", "/a/caf%E9"},
                                                 {"/a", "/a/1%EF%BC%8E2"},
                                                 {"/a", "/a/100%25usable"}};
    static const struct string_entry outside[] = {{"/a", "/a2"},
                                                  {"/a", "/"},
                                                  {"/a", "/a%3Fb"},
                                                  {"/a", "/a%00"},
                                                  {"/a", "/a;b"},
                                                  {"/a", "/a%5Cb"},
                                                  {"/a", "/a%252Fb"},
                                                  {"/a/b", "/a%2Fb"},
                                                  {"/p/12", "/p/12%2Fapp"},
                                                  {"/a%2Fb", "/a/b"},
                                                  {"/a%3Bb", "/a;b"},
                                                  {"/@acme", "/@acme2%2fname"},
                                                  {"/@acme/name", "/@acme%2fname2"}};
    array_each (entry, within)
        if (!is_allowed(arena, entry->key, entry->value))
            fail_msg("%s does not cover %s", entry->key, entry->value);
    array_each (entry, outside)
        if (is_allowed(arena, entry->key, entry->value))
            fail_msg("%s covers %s", entry->key, entry->value);
}

TEST(no_spelling_of_dot_dot_leads_out_of_a_path)
{
    const char *slashes = "/ %2f %2F %252f %5c \\ %2f%2f";
    const char *dots = ".. %2e%2e .%2E %252e%252e %%32%65. ..; ..%20 .%09. .%0a. .%00. %c0%ae%c0%ae "
                       "%e0%80%ae. %f0%80%80%ae. %u002e%u002e %ef%bc%8e. %e2%80%a4%ef%b9%92 %e2%80%a5";
    split_each (before, arena, slashes, ' ')
        split_each (climb, arena, dots, ' ')
            split_each (after, arena, slashes, ' ') {
                const char *target = arena_format(arena, "/@acme%s%s%sother", before, climb, after);
                if (is_allowed(arena, "/@acme", target))
                    fail_msg("%s is allowed", target);
            }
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

TEST(a_value_of_any_length_is_scrubbed_at_any_offset)
{
    const char *longest = "ghp_0123456789abcdefghijklmnopqrstuvwxyz";
    for (size_t length = 5; length <= strlen(longest); length++)
        for (int offset = 0; offset < 40; offset++) {
            const char *values[] = {"an-earlier-value-of-32-characters", arena_copy(arena, longest, length),
                                    "a-later-one-that-is-just-as-long"};
            struct scrubber scrubber = scrubber_new(arena);
            array_each (value, values)
                scrubber_add(&scrubber, *value, "P");
            array_each (value, values) {
                struct text out = text_new(arena);
                const char *text = arena_format(arena, "%*s%s", offset, "", *value);
                scrubber_pass(&scrubber, text, strlen(text), true, &out);
                assert_string_equal(out.bytes, arena_format(arena, "%*sP", offset, ""));
            }
        }
}

/* The leftmost value, and of those that start there the longest, with no sieve and nothing held back. */
static const char *scrub_naively(struct arena *arena, const struct scrubber *scrubber, const char *text)
{
    struct text out = text_new(arena);
    while (*text) {
        const struct swap *found = NULL;
        list_each (swap, scrubber->swaps)
            if (text_after(text, swap->real) && (!found || strlen(swap->real) >= strlen(found->real)))
                found = swap;
        text_add_bytes(&out, found ? found->shown : text, found ? strlen(found->shown) : 1);
        text += found ? strlen(found->real) : 1;
    }
    return out.bytes;
}

static size_t below(unsigned *seed, size_t limit)
{
    return (size_t)rand_r(seed) % limit;
}

/* The values are cut from one text, so they overlap and hold each other, as "user" and "user:password" do. */
TEST(the_scrubber_agrees_with_a_naive_search_however_the_text_is_split)
{
    (void)arena;
    const char *source = "0123456789abababababababab-klmnopqrstuvwxyz!ABCDEFGHIJ";
    for (unsigned round = 0; round < 3000; round++) {
        auto_arena struct arena scratch = {0};
        struct scrubber scrubber = scrubber_new(&scratch);
        struct text text = text_new(&scratch), out = text_new(&scratch);
        unsigned seed = round;
        for (size_t left = 1 + below(&seed, 3); left; left--) {
            const char *start = source + below(&seed, 12);
            const char *real = arena_copy(&scratch, start, 4 + below(&seed, 38));
            scrubber_add(&scrubber, real, arena_format(&scratch, "<%zu>", left));
        }
        for (int parts = 0; parts < 4; parts++) {
            text_add_format(&text, "%*s", (int)below(&seed, 20), "");
            text_add_bytes(&text, source + below(&seed, 4), below(&seed, 50));
        }

        for (size_t at = 0, step; at < text.length; at += step) {
            step = 1 + below(&seed, 1 + below(&seed, text.length - at));
            scrubber_pass(&scrubber, text.bytes + at, step, false, &out);
        }
        scrubber_pass(&scrubber, "", 0, true, &out);
        assert_string_equal(out.bytes, scrub_naively(&scratch, &scrubber, text.bytes));
    }
}

TEST(what_is_held_back_does_not_confirm_a_guess)
{
    const char *guesses[] = {"a sec", "a sea"};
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

static void assert_signs(struct arena *arena, const char *header, struct sigv4_request request,
                         const char *secret)
{
    struct sigv4_authorization authorization;
    request.payload = sigv4_hash(arena, "", 0);
    assert_true(sigv4_parse(arena, header, &authorization));
    assert_string_equal(sigv4_sign(arena, &authorization, &request, secret), authorization.signature);
}

/* The values are those that AWS publishes: in its test suite for Signature Version 4, and in S3's reference.
 */
TEST(signatures_are_those_of_the_published_examples)
{
    static const struct string_entry suite[] = {
        {"/", "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"},
        {"/example1/example2/../..", "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"},
        {"//example//", "9a624bd73a37c9a373b5312afbebe7a714a789de108f0bdfe846570885f57e84"},
        {"/example space/", "652487583200325589f1fba4c7e578f72c47cb61beeca81406b39ddec1366741"},
        {"/?Param2=value2&Param1=value1",
         "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500"}};
    struct string_entry headers[] = {{"Host", "example.amazonaws.com"}, {"X-Amz-Date", "20150830T123600Z"}};
    array_each (example, suite)
        assert_signs(
            arena,
            arena_format(arena,
                         "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, "
                         "SignedHeaders=host;x-amz-date, Signature=%s",
                         example->value),
            (struct sigv4_request){"GET", example->key, .headers = {headers, array_length(headers), 0}},
            "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY");

    struct string_entry for_s3[] = {{"Host", "examplebucket.s3.amazonaws.com"},
                                    {"Range", "bytes=0-9"},
                                    {SIGV4_PAYLOAD_HEADER, sigv4_hash(arena, "", 0)},
                                    {"x-amz-date", "20130524T000000Z"}};
    assert_signs(arena,
                 "AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request,"
                 "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date,"
                 "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41",
                 (struct sigv4_request){
                     "GET", "/test.txt", {for_s3, array_length(for_s3), 0}, .is_path_literal = true},
                 "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY");
}
