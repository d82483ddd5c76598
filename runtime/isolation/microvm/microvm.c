#include "runtime/isolation/microvm/microvm.h"

#include <inttypes.h>
#include <sched.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "runtime/isolation/microvm/host/launcher.h"
#include "runtime/plan/baseline.h"
#include "runtime/state/helper_path.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

#define USUAL_BOOT_FILES "/var/lib/agentrt-microvm"
#define MIB (INT64_C(1) << 20)
#define MIN_MEMORY_MIB 320
#define ENGINE_MEMORY_MIB 160 /* of the limit, left to QEMU and virtiofsd */
#define UNLIMITED_MEMORY_MIB 2048
#define MIN_PIDS 32
#define MAX_CPUS 16

static const char *boot_files(const struct profile *profile)
{
    return profile->microvm.boot_files ? profile->microvm.boot_files : USUAL_BOOT_FILES;
}

void microvm_add_boot_files(struct arena *arena, const struct json *profile, struct strings *paths)
{
    const struct json *settings = json_member(profile, "microvm");
    const char *folder = settings ? json_member_string(settings, "bootFiles") : NULL;
    if (!folder)
        return;
    strings_add(arena, paths, path_from(arena, folder, KERNEL_FILE));
    strings_add(arena, paths, path_from(arena, folder, INITRAMFS_FILE));
}

static bool is_emulated(const struct profile *profile)
{
    return profile->microvm.accelerator == ACCELERATOR_EMULATION;
}

static int check_boot_file(struct arena *arena, const char *folder, const char *name, struct error *err)
{
    struct stat status;
    const char *path = path_from(arena, folder, name);
    if (stat(path, &status) < 0)
        return error_set(err, "%s is missing; run \"agentrt-prepare-microvm %s\"", path, folder);
    /* It is read as the workload's user, and decides what every guest runs. */
    if (!S_ISREG(status.st_mode) || (status.st_mode & (S_IROTH | S_IWGRP | S_IWOTH)) != S_IROTH)
        return error_set(
            err,
            "%s must be a file that all can read and only its owner can write; run \"agentrt-prepare-microvm %s\"",
            path, folder);
    return 0;
}

static int check(struct arena *arena, const struct profile *profile, const char *engine, const char **detail,
                 struct error *err)
{
#ifndef __x86_64__
    return error_set(err, "it works only on x86-64; choose another tier");
#endif
    const char *folder = boot_files(profile), *files[] = {KERNEL_FILE, INITRAMFS_FILE};
    if (geteuid() != 0 || landlock_version() == 0)
        return error_set(err, "confining its engines takes root, and Landlock of Linux 5.19 or later");
    /* Debian 13 leaves a link here to the separate one, which only root can ask to enter a chroot. */
    struct stat share;
    if (lstat(VIRTIOFSD, &share) < 0 || !S_ISREG(share.st_mode))
        return error_set(err, "it needs QEMU 7's own " VIRTIOFSD ", and the separate virtiofsd will not do; "
                              "install qemu-system-common of Debian 12, or choose another tier");
    array_each (file, files)
        if (check_boot_file(arena, folder, *file, err) < 0)
            return -1;
    if (!helper_find(arena, GUEST_INIT, err))
        return -1;
    /* Its reason goes in without errno's words, which engines take for those of the program. */
    struct error reason;
    if (!is_emulated(profile) && kvm_probe(&reason) < 0)
        return error_set(err,
                         "KVM does not work here (%.*s); enable it, or set \"microvm\": {\"accelerator\": "
                         "\"emulation\"} in the profile, which is slow and a weaker boundary",
                         (int)strcspn(reason.message, ":"), reason.message);
    *detail = arena_format(arena, "%s with %s", engine, is_emulated(profile) ? "software emulation" : "KVM");
    return 0;
}

#define refuse(path, ...) plan_refuse(plan, "profile", path, "the tier microvm " __VA_ARGS__)

static void judge_mounts(struct plan *plan, const struct oci_config *config)
{
    list_each (mount, config->mounts) {
        const char *place = oci_mount_place(plan->arena, mount), *path = mount->destination;
        struct stat source;
        if (oci_mount_is_bind(mount) && stat(mount->source, &source) == 0 && !S_ISDIR(source.st_mode) &&
            !S_ISREG(source.st_mode))
            refuse(place, "can share only files and folders, which %s is not; remove it", mount->source);
        /* Only in those places are the host's hidden from the guest. */
        if (mount_is_of_the_kernel(mount) &&
            !text_is_one_of(path, "/proc /sys /sys/fs/cgroup /dev/pts /dev/mqueue"))
            refuse(place, "cannot mount %s at %s; remove it", mount->type, path);
    }
}

static void judge(struct plan *plan, const struct oci_config *config)
{
    const struct oci_linux *linux = &config->linux;
    int64_t memory = linux->resources.memory.limit.value, pids = linux->resources.pids.limit.value;
    if (memory > 0 && memory < MIN_MEMORY_MIB * MIB)
        refuse("linux.resources.memory.limit", "needs %d MiB of memory or more; raise the limit",
               MIN_MEMORY_MIB);
    if (pids > 0 && pids < MIN_PIDS)
        refuse("linux.resources.pids.limit", "needs a limit of %d pids or more; raise it", MIN_PIDS);
    if (!oci_namespace_is_new(config, "pid"))
        refuse("linux.namespaces",
               "cannot share processes with another container; give it its own pid namespace");
    list_each (device, linux->devices)
        if (!text_is(device->type, "c") || !rootfs_is_default_device(device->major, device->minor))
            refuse("linux.devices", "cannot pass %s into the guest; remove it", device->path);
    if (linux->net_devices.count)
        refuse("linux.netDevices", "cannot pass interfaces into the guest; remove them");
    if (linux->seccomp && !text_is_empty(linux->seccomp->listener_path))
        refuse("linux.seccomp.listenerPath", "cannot reach a seccomp agent; remove it");
    judge_mounts(plan, config);
    if (plan->saved.profile.mounts.allow_sockets.count)
        refuse("mounts", "cannot reach the host's sockets; remove mounts.allowSockets from the profile");
    plan_note(plan, "in a microVM, denied system calls are not recorded, and no connection comes in");
}

static int64_t guest_memory(const struct oci_resources *resources)
{
    int64_t limit = resources->memory.limit.value / MIB;
    return limit > 0 ? limit - ENGINE_MEMORY_MIB - limit / 64 : UNLIMITED_MEMORY_MIB;
}

static int64_t guest_cpus(const struct oci_cpu *cpu)
{
    cpu_set_t own;
    int64_t count = sched_getaffinity(0, sizeof own, &own) == 0 ? CPU_COUNT(&own) : MAX_CPUS;
    int64_t period = cpu->period.value ? (int64_t)cpu->period.value : 100000;
    if (cpu->quota.value > 0 && period > 0 && (cpu->quota.value - 1) / period < count)
        count = (cpu->quota.value - 1) / period + 1;
    return count < MAX_CPUS ? count : MAX_CPUS;
}

/* For virtiofsd: what it needs to enter its chroot, and then no more power over files than the workload. */
static void grant_capabilities(struct carriage *carriage)
{
    struct arena *arena = carriage->arena;
    struct strings names = strings_split(arena, "CAP_SYS_CHROOT CAP_SETPCAP", ' ');
    struct strings usable = strings_split(arena, SHARE_CAPABILITIES, ' ');
    const struct oci_capabilities *held = carriage->process->capabilities;
    list_each (name, usable)
        for (size_t i = 0; held && carriage->process->user.uid == 0 && i < held->permitted.count; i++)
            if (capability_number(held->permitted.items[i]) == capability_number(*name))
                strings_add(arena, &names, held->permitted.items[i]);
    *carriage->carrier->process.capabilities = (struct oci_capabilities){names, names, names, names, names};
}

/* A profile's groups are for the guest. virtiofsd needs chroot, and its threads their own cwd. */
static void plan_baseline(struct carriage *carriage)
{
    struct arena *arena = carriage->arena;
    struct saved_plan saved = {.forbids_setuid_bits = carriage->saved->forbids_setuid_bits};
    struct seccomp_baseline *baseline = baseline_for(arena, &saved);
    baseline->wants_listener = true;
    list_each (rule, baseline->allowlist.syscalls)
        if (strings_contain(&rule->names, "chroot"))
            *rule = (struct oci_seccomp_rule){rule->names, .action = "SCMP_ACT_ALLOW"};
    struct oci_seccomp_rule *others = list_add(arena, &baseline->exceptions.syscalls);
    *others = (struct oci_seccomp_rule){strings_split(arena, "unshare", ' '), .action = "SCMP_ACT_ERRNO"};
    *list_add(arena, &others->args) = (struct oci_seccomp_argument){0, CLONE_FS, 0, "SCMP_CMP_NE"};
    carriage->confining->baseline = baseline;
}

static int show_kvm(struct carriage *carriage, struct error *err)
{
    struct stat node;
    if (stat("/dev/kvm", &node) < 0)
        return error_errno(err, "stat /dev/kvm");
    struct oci_linux *linux = &carriage->carrier->linux;
    int64_t major = major(node.st_rdev), minor = minor(node.st_rdev);
    *list_add(carriage->arena, &linux->devices) = (struct oci_device){"c", "/dev/kvm", major, .minor = minor};
    *list_add(carriage->arena, &linux->resources.devices) =
        (struct oci_device_rule){true, "c", {true, major}, {true, minor}, "rwm"};
    return 0;
}

static int carry(struct carriage *carriage, const char *verb, struct error *err)
{
    struct oci_process *launcher = &carriage->carrier->process;
    if (carriage->inherited_fds > STDERR_FILENO + 1)
        return error_set(
            err, "the tier microvm cannot pass descriptors on; do without --preserve-fds and LISTEN_FDS");
    if (carriage_run_helper(carriage, LAUNCHER, err) < 0)
        return -1;
    strings_add(carriage->arena, &launcher->args, verb);
    strings_add(carriage->arena, &launcher->args, launcher->terminal ? "yes" : "no");
    /* The limits are for the guest to set. virtiofsd would stop at groups that it may not drop. */
    launcher->rlimits.count = launcher->user.additional_gids.count = 0;
    return job_hand_over(carriage, err);
}

static int carry_init(struct carriage *carriage, struct error *err)
{
    struct arena *arena = carriage->arena;
    const struct profile *profile = &carriage->saved->profile;
    const struct oci_resources *resources = &carriage->config->linux.resources;
    const char *init = helper_find(arena, GUEST_INIT, err);
    if (!init || carry(carriage, "boot", err) < 0 || (!is_emulated(profile) && show_kvm(carriage, err) < 0))
        return -1;
    const char *arguments[] = {carriage->engine, is_emulated(profile) ? "emulation" : "kvm",
                               arena_format(arena, "%" PRId64, guest_memory(resources)),
                               arena_format(arena, "%" PRId64, guest_cpus(&resources->cpu))};
    array_each (argument, arguments)
        strings_add(arena, &carriage->carrier->process.args, *argument);

    carriage_show(carriage, init, "/" GUEST_INIT);
    carriage_show(carriage, path_from(arena, boot_files(profile), KERNEL_FILE), BOOT_FOLDER "/" KERNEL_FILE);
    carriage_show(carriage, path_from(arena, boot_files(profile), INITRAMFS_FILE),
                  BOOT_FOLDER "/" INITRAMFS_FILE);
    /* Through the host's /proc, a guest's kernel could write to virtiofsd's own memory. */
    const char *hidden[] = {"/proc", "/sys", "/dev/mqueue"};
    array_each (path, hidden)
        if (oci_mount_find(carriage->config, *path)) /* or it could be a link of the image's */
            strings_add(arena, &carriage->carrier->linux.masked_paths,
                        arena_format(arena, WORKLOAD_ROOT "%s", *path));
    grant_capabilities(carriage);
    plan_baseline(carriage);
    return 0;
}

static int carry_exec(struct carriage *carriage, struct error *err)
{
    return carry(carriage, "exec", err);
}

const struct backend microvm_backend = {
    .name = "microvm",
    .engines = "qemu-system-x86_64",
    .remedy = "install qemu-system-x86",
    .check = check,
    .judge = judge,
    .carry_init = carry_init,
    .carry_exec = carry_exec,
};
