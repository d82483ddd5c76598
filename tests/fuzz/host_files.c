#include "fuzz.h"
#include "libcontainer/rootfs/accounts.h"
#include "runtime/network/resolv_conf.h"
#include "runtime/proxy/hosts_file.h"
#include "runtime/setup/toml.h"

/* The files of lines: passwd and group, resolv.conf, hosts, and an engine's TOML. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    auto_arena struct arena arena = {0};
    const char *text = fuzz_text(&arena, bytes, length).bytes;
    struct account account;
    struct text rest = text_new(&arena);
    struct error err;
    if (accounts_find(&arena, text, 1000, &account))
        require(!strpbrk(account.name, ":\n") && (!account.home || !strpbrk(account.home, ":\n")));
    accounts_have_name(text, "agent");
    struct resolv_conf conf = resolv_conf_parse(&arena, text);
    struct host_entries hosts = hosts_file_parse(&arena, text);
    require(resolv_conf_stem(&conf, "a.example.com") <= strlen("a.example.com"));
    list_each (entry, hosts)
        require(*entry->name);
    if (toml_remove_block(text, &rest, &err) == 0)
        toml_find(&arena, rest.bytes, "*.version");
    return 0;
}
