#include "fuzz.h"
#include "runtime/proxy/inspection.h"

/* How much is cleared if the bytes come `step` at a time, or -1. */
static ssize_t inspect(const uint8_t *bytes, size_t length, size_t step, uint16_t port)
{
    struct inspection inspection;
    inspection_start(&inspection, "example.com", port);
    size_t cleared = 0;
    for (size_t sent = 0; sent < length;) {
        sent = length - sent > step ? sent + step : length;
        ssize_t more = inspection_clear(&inspection, bytes + cleared, sent - cleared);
        if (more < 0)
            return -1;
        cleared += (size_t)more;
        require(cleared <= sent);
    }
    return (ssize_t)cleared;
}

/* The verdict does not depend on where the input is split. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    const uint16_t ports[] = {HTTP_PORT, 5000};
    array_each (port, ports) {
        ssize_t whole = inspect(bytes, length, length, *port);
        require(inspect(bytes, length, 1, *port) == whole && inspect(bytes, length, 7, *port) == whole);
    }
    return 0;
}
