/* How each of the two virtiofsds is started: QEMU's own in C, and the one in Rust that replaced it. */
#include <sys/prctl.h>
#include <unistd.h>

#include "libcontainer/launch/launch.h"
#include "runtime/isolation/microvm/launcher/launcher.h"

static bool is_qemus_own(const struct machine *machine)
{
    return text_is(machine->virtiofsd, QEMUS_VIRTIOFSD);
}

/* Once in its chroot, virtiofsd keeps those of its usual capabilities that the workload has too. */
static const char *unheld_capabilities(struct arena *arena)
{
    struct strings usual = strings_split(arena, SHARE_CAPABILITIES " mknod setfcap", ' '), unheld = {0};
    list_each (name, usual)
        if (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, capability_number(*name), 0, 0) != 1)
            strings_add_format(arena, &unheld, "-%s", *name);
    return strings_join(arena, &unheld, ":");
}

struct strings virtiofsd_command(struct arena *arena, const struct machine *machine, int listener)
{
    const char *options = is_qemus_own(machine) ? "-o source=" WORKLOAD_ROOT
                                                  ",sandbox=chroot,announce_submounts,log_level=err,modcaps"
                                                : "--shared-dir=" WORKLOAD_ROOT
                                                  " --sandbox=chroot --announce-submounts "
                                                  "--inode-file-handles=never --log-level=error --modcaps";
    return strings_split(arena,
                         arena_format(arena, "%s --fd=%d --rlimit-nofile=0 %s=%s", machine->virtiofsd,
                                      listener, options, unheld_capabilities(arena)),
                         ' ');
}

/*
 * The Rust virtiofsd enters its chroot and drops its capabilities only if it takes itself for root, though
 * CAP_SYS_CHROOT is all that it needs. So a filter answers 0 for geteuid, and for its returns to uid 0 and
 * its changes of groups, without making those calls. It stays the workload's user and gains nothing. Being
 * root of a user namespace would also satisfy it, but then the baseline would have to let QEMU make one too.
 */
int virtiofsd_prepare_process(const struct machine *machine, struct error *err)
{
    if (is_qemus_own(machine) || geteuid() == 0)
        return 0;
    auto_arena struct arena arena = {0};
    struct oci_seccomp pretence = {.default_action = "SCMP_ACT_ALLOW"};
    split_each (call, &arena, "geteuid setgroups setresuid", ' ') {
        struct oci_seccomp_rule *rule = list_add(&arena, &pretence.syscalls);
        *rule = (struct oci_seccomp_rule){strings_split(&arena, call, ' '), "SCMP_ACT_ERRNO",
                                          .errno_ret = {true, 0}};
        if (text_is(call, "setresuid"))
            *list_add(&arena, &rule->args) = (struct oci_seccomp_argument){1, 0, 0, "SCMP_CMP_EQ"};
    }
    return seccomp_load_profile(&arena, &pretence, err);
}
