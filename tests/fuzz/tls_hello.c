#include "runtime/proxy/tls_hello.h"
#include "fuzz.h"

#include <string.h>

/* Once there is a verdict on a part, more bytes never change it. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct host_name whole, part;
    enum hello_status verdict = tls_read_hello(bytes, length, &whole);
    for (size_t cut = 0; cut < length; cut++) {
        enum hello_status early = tls_read_hello(bytes, cut, &part);
        require(early == HELLO_INCOMPLETE || (early == verdict && strcmp(part.text, whole.text) == 0));
    }
    return 0;
}
