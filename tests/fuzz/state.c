#include "fuzz.h"
#include "runtime/audit/events.h"
#include "runtime/plan/plan.h"
#include "runtime/state/container.h"

/* What we store: a record, the saved policy, and a line of the audit log. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    auto_arena struct arena arena = {0};
    struct text source = fuzz_text(&arena, bytes, length);
    struct json *line;
    struct error err;
    fuzz_parse(&record_shape, &source, &(struct record){0});
    fuzz_parse(&saved_plan_shape, &source, &(struct saved_plan){0});
    if (json_parse(&arena, &source, JSON_STANDARD, &line, &err) == 0)
        require(!strchr(text_printable(&arena, event_describe(&arena, line)), '\033'));
    return 0;
}
