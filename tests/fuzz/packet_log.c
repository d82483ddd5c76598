#include "runtime/proxy/packet_log.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct cursor messages = cursor_over(bytes, length);
    for (struct refused_packet packet; packet_log_next(&messages, &packet);)
        require(packet_log_rule(&packet));
    return 0;
}
