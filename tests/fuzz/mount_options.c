#include "libcontainer/rootfs/mount_options.h"

#include "fuzz.h"
#include "runtime/plan/harden.h"

/* Whatever the options are, policy can make the mount read-only. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    auto_arena struct arena arena = {0};
    struct oci_mount mount = {"/mnt", "overlay", "overlay",
                              .options = strings_split(&arena, fuzz_text(&arena, bytes, length).bytes, ',')};
    mount_host_paths(&arena, &mount);
    require_options(&(struct plan){.arena = &arena}, "rule", &mount, "ro");
    struct mount_options options = mount_options_parse(&arena, &mount.options);
    require(mount_options_are_readonly(&options));
    return 0;
}
