#include "runtime/guard/network.h"

#include <errno.h>
#include <sched.h>

#include "libcontainer/base/fd.h"
#include "libcontainer/net/visit.h"
#include "runtime/guard/judge.h"
#include "runtime/network/gate.h"

static int open_firewall(void *fd, struct error *err)
{
    *(int *)fd = firewall_open(err);
    return *(int *)fd < 0 ? -1 : 0;
}

/* Containers that share a namespace cannot be told apart by their packets, so they share its rules. */
static int check_same(struct verdict *verdict, const char *found, const char *wanted, struct error *err)
{
    if (!text_is(found, wanted))
        verdict_refuse(
            verdict, "profile", "linux.namespaces",
            "the network namespace that it joins has other rules (%.80s) than the profile %s (%s); give every container of a pod the same \"network\"",
            found, verdict->terms.profile_name, wanted);
    return verdict_check(verdict, err);
}

int network_attach(struct creation *creation, struct error *err)
{
    struct arena *arena = creation->runtime->arena;
    struct verdict *verdict = &creation->admission->verdict;
    struct network_rules rules;
    auto_close int firewall = -1;
    if (network_rules_read(arena, &verdict->terms.profile.network, &rules, err) < 0 ||
        net_visit(creation->launch.network_namespace, open_firewall, &firewall, err) < 0)
        return -1;
    struct firewall_table table = gate_table(arena, &rules, (struct gate_options){0});

    /* Looks first, because the kernel takes long to undo a batch. Looks again if another was quicker. */
    const char *found = NULL;
    bool is_joined = !(creation->launch.namespaces.new_flags & CLONE_NEWNET);
    if (is_joined && firewall_find(arena, firewall, GATE_TABLE, &found, err) < 0)
        return -1;
    if (!found && firewall_install(firewall, &table, false, err) == 0)
        return 0;
    if (!found &&
        (err->code != EEXIST || firewall_find(arena, firewall, GATE_TABLE, &found, err) < 0 || !found))
        return error_context(err, "the kernel needs nftables with inet, ct, nat, redir and reject");
    return check_same(verdict, found, table.comment, err);
}
