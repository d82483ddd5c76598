#include "runtime/network/packet_log.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    auto_arena struct arena arena = {0};
    struct cursor messages = cursor_over(bytes, length);
    for (struct refused_packet packet; packet_log_next(&messages, &packet);)
        require(json_member_string(packet_log_denial(&arena, &packet), "host"));
    return 0;
}
