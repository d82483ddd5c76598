/* Against the kernel, in a network namespace that ends with the test's child. */
#include "libcontainer/net/firewall.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "libcontainer/process/pidfd.h"
#include "libcontainer/security/cache.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/list.h"
#include "unit.h"

/*
 * 0 if a table loads that has a rule which the kernel does not support, or else the error's code. A redirect
 * outside a NAT chain gets the same answer as a conntrack zone does from a kernel that has none.
 */
static int load_with_unsupported_rule(struct arena *arena, bool is_optional, struct error *err)
{
    struct firewall_table table = {.name = "trial", .comment = "loaded"};
    *list_add(arena, &table.rules) = (struct firewall_rule){FIREWALL_FILTER, .action = DO_DROP};
    *list_add(arena, &table.rules) =
        (struct firewall_rule){FIREWALL_LEAVE, DO_REDIRECT, .argument = 80, .is_optional = is_optional};

    pid_t child = process_clone(CLONE_NEWNET | (geteuid() == 0 ? 0 : CLONE_NEWUSER), -1, NULL);
    if (child != 0)
        return child < 0 ? EPERM : process_reap(child);
    const char *comment;
    int firewall = firewall_open(err);
    if (firewall < 0 || firewall_install(firewall, -1, &table, false, err) < 0 ||
        firewall_find(arena, firewall, table.name, &comment, err) < 0)
        _exit(err->code ? err->code : EINVAL);
    _exit(text_is(comment, table.comment) ? 0 : ENOENT);
}

TEST(only_an_optional_rule_is_left_out_where_the_kernel_lacks_it)
{
    int code = load_with_unsupported_rule(arena, false, err);
    if (code != EOPNOTSUPP && geteuid() != 0)
        skip(); /* this user may have no network namespace, or cannot have the modules loaded */
    assert_int_equal(code, EOPNOTSUPP);
    assert_int_equal(load_with_unsupported_rule(arena, true, err), 0);
}

static size_t entries_after_install(int cache, struct firewall_rule rule)
{
    struct firewall_table table = {"trial", .rules = {&rule, 1, 0}};
    size_t entries = 0;
    /* With no socket, the table is compiled and cached, and only sending it fails. */
    assert_int_equal(firewall_install(-1, cache, &table, false, UNREAD_ERROR), -1);
    auto_closedir DIR *listing = fd_list(cache, ".");
    while (fd_list_next(listing))
        entries++;
    return entries;
}

TEST(tables_that_differ_in_anything_do_not_share_a_cache_entry)
{
    static const struct address_range wide = {.bits = 8}, narrow = {.bits = 16}, other = {{{10}}, 8};
    const struct firewall_rule rules[] = {
        {0},
        {.stage = FIREWALL_LEAVE},
        {.action = DO_DROP},
        {.argument = 1},
        {.conditions = IF_REPLY},
        {.mark = 1},
        {.to = &wide},
        {.to = &narrow},
        {.to = &other},
        {.from = &wide},
        {.protocol = 6},
        {.first = 1},
        {.last = 1},
        {.is_optional = true},
    };
    char path[] = "/tmp/agentrt-cache-XXXXXX";
    assert_non_null(mkdtemp(path));
    auto_close int cache = folder_ensure(path, 0700, err);
    array_each (rule, rules) {
        array_each (second, rules) {
            assert_int_equal(entries_after_install(cache, *rule), 1);
            assert_int_equal(entries_after_install(cache, *second), second == rule ? 1 : 2);
            auto_closedir DIR *listing = fd_list(cache, ".");
            for (struct dirent *entry; (entry = fd_list_next(listing));)
                unlinkat(cache, entry->d_name, 0);
        }
    }
    assert_int_equal(rmdir(path), 0);
}

TEST(a_cache_entry_does_not_pass_for_a_key_that_its_own_ends_with)
{
    struct cache_key whole = {"trial", text_new(arena)}, end = {"trial", text_new(arena)};
    struct text content;
    text_add(&whole.source, "start and end");
    text_add(&end.source, "end");
    char path[] = "/tmp/agentrt-cache-XXXXXX";
    assert_non_null(mkdtemp(path));
    auto_close int cache = folder_ensure(path, 0700, err);
    cache_store(cache, &whole, "content", 7);

    /* In every slot, as if the two keys had the same one. */
    auto_closedir DIR *listing = fd_list(cache, ".");
    const char *stored = fd_list_next(listing)->d_name;
    for (unsigned slot = 0; slot < 256; slot++)
        ignore_result(linkat(cache, stored, cache, arena_format(arena, "trial-%02x", slot), 0));
    bool loads_whole = cache_load(cache, &whole, &content), loads_end = cache_load(cache, &end, &content);
    assert_ok(folder_remove(AT_FDCWD, path, err));
    assert_true(loads_whole);
    assert_false(loads_end);
}
