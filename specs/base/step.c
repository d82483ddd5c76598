#include "specs/base/step.h"

#include "specs/base/clock.h"
#include "specs/base/log.h"

uint64_t step_begin(void)
{
    return log_is_debug() ? clock_now() : 0;
}

int step_end(const char *label, int result, uint64_t began, struct error *err)
{
    if (result < 0)
        return error_context(err, "%s", label);
    if (log_is_debug())
        log_debug("%6.3f ms  %s", (double)(clock_now() - began) / 1e6, label);
    return 0;
}
