/* What gVisor's kernel has denied, as its launcher reports it. We trust none of that. */
#include <seccomp.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/isolation/gvisor/protocol.h"
#include "runtime/isolation/tier.h"
#include "runtime/network/address_class.h"
#include "runtime/network/gate.h"
#include "runtime/plan/baseline.h"
#include "runtime/supervisor/supervisor.h"
#include "specs/base/file.h"

#define AT_A_TIME 4096 /* more than the FIFO holds */

int gvisor_denials_open(struct supervisor *supervisor, struct error *err)
{
    const struct saved_plan *plan = &supervisor->plan;
    if (plan->profile.isolation != ISOLATION_GVISOR || plan->is_pause)
        return 0;
    supervisor->refused_calls = baseline_refused_calls(supervisor->runtime.arena, plan);
    /* For writing too, so that it never ends. */
    supervisor->gvisor_denials = openat(supervisor->container.folder, OUTER_ROOT GVISOR_DENIALS,
                                        O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    return supervisor->gvisor_denials < 0 ? error_errno(err, "open " OUTER_ROOT GVISOR_DENIALS) : 0;
}

/* gVisor also reports the calls that get ENOSYS, and those of the config's filter. No tier logs those. */
static void record_call(struct supervisor *supervisor, struct arena *arena, int32_t call)
{
    char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, call);
    if (name && strings_contain(&supervisor->refused_calls, name)) {
        struct json *fields = json_new(arena, JSON_OBJECT);
        json_add(fields, "syscall", json_string(arena, name));
        json_add(fields, "rule", json_string(arena, baseline_rule(name)));
        tally_add(&supervisor->tally, "syscall.denied", fields, 1);
    }
    free(name);
}

/* Every connect is reported. All but those to loopback have failed, and nothing there resolves names. */
static void record_connection(struct supervisor *supervisor, struct arena *arena,
                              const struct gvisor_denial *denial)
{
    enum address_class class = address_classify(&denial->address, &(struct addresses){0});
    bool is_lookup = denial->port == DNS_PORT;
    if (address_is_loopback(&denial->address) && !is_lookup)
        return;
    struct destination destination = {.address = &denial->address, .port = (uint16_t)denial->port};
    const char *rule = is_lookup                   ? RULE_UNSEEN_LOOKUP
                       : class == ADDRESS_METADATA ? RULE_METADATA
                                                   : RULE_NETWORK;
    tally_add(&supervisor->tally, "net.denied", destination_fields(arena, destination, rule), 1);
}

void gvisor_denials_read(struct supervisor *supervisor, int *fifo)
{
    struct gvisor_denial denial;
    for (int i = 0; *fifo >= 0 && i < AT_A_TIME && read(*fifo, &denial, sizeof denial) == sizeof denial;
         i++) {
        auto_arena struct arena arena = {0};
        if (denial.call == GVISOR_CONNECTION)
            record_connection(supervisor, &arena, &denial);
        else
            record_call(supervisor, &arena, denial.call);
    }
}
