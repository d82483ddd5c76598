#include "runtime/proxy/tls_hello.h"

#include "specs/base/cursor.h"

#define HELLO_BYTES 16384 /* one with post-quantum keys takes 2 KiB */
#define CLIENT_HELLO 1
#define VERSION_AND_RANDOM (2 + 32)
#define EXTENSION_SERVER_NAME 0
#define NAME_TYPE_HOST 0

/* Accept exactly one server name. Given two, the server might use the one that we did not check. */
static bool read_server_name(struct cursor extension, struct host_name *name)
{
    struct cursor list = cursor_take_counted(&extension, 2);
    uint32_t type = cursor_number(&list, 1);
    struct cursor text = cursor_take_counted(&list, 2);
    return !*name->text && type == NAME_TYPE_HOST && !list.left && !extension.left &&
           host_name_parse(text.next, text.left, name);
}

static bool read_body(struct cursor body, struct host_name *name)
{
    cursor_take(&body, VERSION_AND_RANDOM);
    cursor_take_counted(&body, 1); /* session */
    cursor_take_counted(&body, 2); /* cipher suites */
    cursor_take_counted(&body, 1); /* compression methods */
    struct cursor extensions = body.left ? cursor_take_counted(&body, 2) : body;
    while (extensions.left) {
        uint32_t type = cursor_number(&extensions, 2);
        struct cursor extension = cursor_take_counted(&extensions, 2);
        if (type == EXTENSION_SERVER_NAME && !read_server_name(extension, name))
            return false;
    }
    return !extensions.is_overrun && !body.left;
}

enum hello_status tls_read_hello(const void *bytes, size_t length, struct host_name *name)
{
    uint8_t joined[HELLO_BYTES];
    size_t filled = 0;
    *name = (struct host_name){0};
    for (struct cursor records = cursor_over(bytes, length); records.left;) {
        if (cursor_number(&records, 1) != TLS_HANDSHAKE)
            return HELLO_MALFORMED;
        cursor_take(&records, 2); /* version */
        struct cursor fragment = cursor_take_counted(&records, 2);
        size_t size = fragment.left;
        if (records.is_overrun)
            break;
        if (size == 0 || size > sizeof joined - filled)
            return HELLO_MALFORMED;
        cursor_copy(&fragment, joined + filled, size);
        filled += size;

        struct cursor message = cursor_over(joined, filled);
        if (cursor_number(&message, 1) != CLIENT_HELLO)
            return HELLO_MALFORMED;
        struct cursor body = cursor_take_counted(&message, 3);
        if (!message.is_overrun)
            return !message.left && read_body(body, name) ? HELLO_READ : HELLO_MALFORMED;
    }
    return HELLO_INCOMPLETE;
}
