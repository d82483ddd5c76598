/* An audit log that anyone may have edited, as `audit --verify`, `--summary` and `policy suggest` read it. */
#include <sys/mman.h>

#include "fuzz.h"
#include "runtime/history/narrowing.h"
#include "runtime/history/summary.h"
#include "runtime/history/verification.h"
#include "specs/base/fd.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    auto_arena struct arena arena = {0};
    auto_close int file = memfd_create("log", MFD_CLOEXEC);
    require(file >= 0 && fd_write_all(file, bytes, length) == 0);
    const char *path = arena_format(&arena, "/proc/self/fd/%d", file);

    struct verification verification;
    struct summary summary;
    struct error err;
    const struct runtime runtime = {.arena = &arena, .root = "/nonexistent"};
    require(verification_make(&runtime, path, NULL, NULL, &verification, &err) == 0);
    require(verification.chained + verification.unchained <= verification.lines);
    ignore_result(verification_make(&runtime, path, "box", path, &verification, &err));
    require(summary_make(&arena, path, "box", &summary, &err) == 0);
    require(json_format(&arena, summary_describe(&arena, &summary), JSON_ONE_LINE).length);

    struct seen_requests seen = requests_from_log(&arena, path, "box");
    struct request_rules rules = {0};
    list_add(&arena, &rules)->hosts = strings_split(&arena, "a.example *.a.example", ' ');
    narrow_request_rules(&arena, &seen, &rules);
    list_each (rule, rules)
        require(request_rule_is_valid(&arena, rule));
    return 0;
}
