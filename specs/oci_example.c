#include "specs/oci_example.h"

static const struct {
    const char *destination, *type, *source, *options;
} mounts[] = {
    {"/proc", "proc", "proc", "nosuid noexec nodev"},
    {"/dev", "tmpfs", "tmpfs", "nosuid strictatime mode=755 size=65536k"},
    {"/dev/pts", "devpts", "devpts", "nosuid noexec newinstance ptmxmode=0666 mode=0620 gid=5"},
    {"/dev/shm", "tmpfs", "shm", "nosuid noexec nodev mode=1777 size=65536k"},
    {"/dev/mqueue", "mqueue", "mqueue", "nosuid noexec nodev"},
    {"/sys", "sysfs", "sysfs", "nosuid noexec nodev ro"},
    {"/sys/fs/cgroup", "cgroup", "cgroup", "nosuid noexec nodev relatime ro"},
};

struct oci_config oci_example(struct arena *arena)
{
    struct oci_config config = {
        .oci_version = OCI_VERSION,
        .root = {"rootfs", .readonly = true},
        .hostname = "agentrt",
        .process = {.terminal = true, .cwd = "/", .no_new_privileges = true},
        .linux.masked_paths = strings_split(arena, USUAL_MASKED_PATHS, ' '),
        .linux.readonly_paths = strings_split(arena, USUAL_READONLY_PATHS, ' '),
    };
    struct oci_process *process = &config.process;
    strings_add(arena, &process->args, "sh");
    oci_env_set(arena, process, "PATH", USUAL_PATH);
    oci_env_set(arena, process, "TERM", "xterm");
    *list_add(arena, &process->rlimits) = (struct oci_rlimit){"RLIMIT_NOFILE", 1024, 1024};
    process->capabilities = arena_new(arena, struct oci_capabilities);
    process->capabilities->bounding = strings_split(arena, EXAMPLE_CAPABILITIES, ' ');
    process->capabilities->effective = strings_split(arena, EXAMPLE_CAPABILITIES, ' ');
    process->capabilities->permitted = strings_split(arena, EXAMPLE_CAPABILITIES, ' ');

    array_each (mount, mounts)
        *list_add(arena, &config.mounts) =
            oci_mount_new(arena, mount->destination, mount->type, mount->source, mount->options);
    split_each (type, arena, "pid network ipc uts mount cgroup", ' ')
        list_add(arena, &config.linux.namespaces)->type = type;
    list_add(arena, &config.linux.resources.devices)->access = "rwm";
    return config;
}

void oci_example_make_rootless(struct arena *arena, struct oci_config *config, uint32_t uid, uint32_t gid)
{
    list_add(arena, &config->linux.namespaces)->type = "user";
    *list_add(arena, &config->linux.uid_mappings) = (struct oci_id_mapping){0, uid, 1};
    *list_add(arena, &config->linux.gid_mappings) = (struct oci_id_mapping){0, gid, 1};
    config->linux.resources = (struct oci_resources){0};
    oci_mount_find(config, "/dev/pts")->options.count--; /* gid=5 has no id in that namespace */
}
