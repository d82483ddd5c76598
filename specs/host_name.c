#include "specs/host_name.h"

#include "specs/base/text.h"

static bool is_number(const char *label)
{
    const char *hexadecimal = text_after(label, "0x");
    return hexadecimal ? !hexadecimal[strspn(hexadecimal, "0123456789abcdef")]
                       : !label[strspn(label, "0123456789")];
}

bool host_name_parse(const void *bytes, size_t length, struct host_name *name)
{
    const char *text = bytes;
    if (length > 0 && text[length - 1] == '.')
        length--;
    if (length > HOST_NAME_BYTES)
        return false;

    struct host_name parsed = {0};
    size_t label = 0;
    for (size_t i = 0; i < length; i++) {
        char c = parsed.text[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
        bool is_plain = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '_';
        if (c == '.' && i > label)
            label = i + 1;
        else if (!is_plain || i - label == HOST_LABEL_BYTES)
            return false;
    }
    /* An empty last label counts as a number too. */
    if (is_number(parsed.text + label))
        return false;
    *name = parsed;
    return true;
}

bool host_name_is_below(const char *name, const char *domain)
{
    size_t length = strlen(name), tail = strlen(domain);
    return length > tail + 1 && name[length - tail - 1] == '.' && text_ends_with(name, domain);
}

bool host_name_is_service(const char *name)
{
    return !strpbrk(name, ".:") || text_ends_with(name, ".svc") || text_ends_with(name, ".svc.cluster.local");
}
