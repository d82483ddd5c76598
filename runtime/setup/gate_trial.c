#include "runtime/setup/gate_trial.h"

#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include "libcontainer/net/loopback.h"
#include "libcontainer/process/pidfd.h"
#include "runtime/network/gate.h"

#define PATIENCE_MILLISECONDS 5000

/* Nothing else listens in this namespace, so only the gate can bring the connection to the proxy's port. */
static bool is_diverted(void)
{
    int listeners[2];
    if (loopback_listen(SOCK_STREAM, PROXY_PORT, listeners, UNREAD_ERROR) < 0)
        return false;
    struct sockaddr_in stand_in = {AF_INET, .sin_port = htons(HTTPS_PORT)};
    memcpy(&stand_in.sin_addr, gate_stand_ins.first.bytes + IPV4_AT, sizeof stand_in.sin_addr);
    int client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (client < 0 ||
        (connect(client, (struct sockaddr *)&stand_in, sizeof stand_in) < 0 && errno != EINPROGRESS))
        return false;
    return poll(&(struct pollfd){listeners[0], POLLIN, 0}, 1, PATIENCE_MILLISECONDS) == 1;
}

/* In a child, whose end closes the descriptors and removes the namespace. */
static enum gate_trial try_gate(void)
{
    auto_arena struct arena arena = {0};
    const char *found;
    int firewall = firewall_open(UNREAD_ERROR);
    if (firewall < 0 || firewall_find(&arena, firewall, GATE_TABLE, &found, UNREAD_ERROR) < 0)
        return GATE_LACKS_NFTABLES;

    struct network_rules rules = {.mode = NETWORK_ALLOWLIST};
    if (allow_entry_parse("doctor.example.com", list_add(&arena, &rules.allow), UNREAD_ERROR) < 0)
        return GATE_RULES_REFUSED;
    struct firewall_table gate = gate_table(&arena, &rules, (struct gate_options){.logs = true});
    if (firewall_install(firewall, -1, &gate, false, UNREAD_ERROR) < 0)
        return GATE_RULES_REFUSED;
    if (!is_diverted())
        return GATE_MISDIRECTS;

    list_each (rule, gate.rules)
        rule->is_optional = false;
    return firewall_install(firewall, -1, &gate, true, UNREAD_ERROR) < 0 ? GATE_WORKS_WITHOUT_ZONES
                                                                         : GATE_WORKS;
}

enum gate_trial gate_trial_run(bool is_rootless)
{
    pid_t child = process_clone(CLONE_NEWNET | (is_rootless ? CLONE_NEWUSER : 0), -1, NULL);
    if (child == 0)
        _exit((int)try_gate());
    int code = child < 0 ? -1 : process_reap(child);
    return code < 0 || code > GATE_MISDIRECTS ? GATE_LACKS_NFTABLES : (enum gate_trial)code;
}
