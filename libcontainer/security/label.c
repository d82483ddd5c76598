#include "libcontainer/security/label.h"

#include <errno.h>
#include <linux/magic.h>
#include <selinux/selinux.h>
#include <sys/apparmor.h>
#include <sys/vfs.h>

#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/library.h"

static struct {
    LIBRARY_FUNCTION(aa_change_onexec);
    LIBRARY_FUNCTION(setexeccon_raw);
    LIBRARY_FUNCTION(setkeycreatecon_raw);
    LIBRARY_FUNCTION(fsetfilecon_raw);
} api;

bool label_apparmor_is_enabled(void)
{
    auto_arena struct arena arena = {0};
    const char *state = file_read_or_null(&arena, "/sys/module/apparmor/parameters/enabled", 16);
    return state && state[0] == 'Y';
}

/* Each loaded profile has a directory NAME.NUMBER there. */
bool label_apparmor_is_loaded(const char *profile)
{
    auto_closedir DIR *listing = fd_list(AT_FDCWD, "/sys/kernel/security/apparmor/policy/profiles");
    for (struct dirent *entry; listing && (entry = fd_list_next(listing));) {
        const char *rest = text_after(entry->d_name, profile);
        if (rest && rest[0] == '.' && !rest[1 + strspn(rest + 1, "0123456789")])
            return true;
    }
    return false;
}

bool label_selinux_is_enabled(void)
{
    struct statfs system;
    return statfs("/sys/fs/selinux", &system) == 0 && (uint32_t)system.f_type == SELINUX_MAGIC;
}

static bool wants_apparmor(const struct oci_process *process)
{
    /* Engines send "unconfined" to hosts without AppArmor too. */
    return !text_is_empty(process->apparmor_profile) &&
           (!text_is(process->apparmor_profile, "unconfined") || api.aa_change_onexec);
}

bool label_is_wanted(const struct oci_process *process)
{
    return wants_apparmor(process) || !text_is_empty(process->selinux_label);
}

int label_plan(const struct oci_process *process, const char *mount_label, struct error *err)
{
    static const struct library_symbol apparmor[] = {LIBRARY_SYMBOL(api, aa_change_onexec)};
    static const struct library_symbol selinux[] = {LIBRARY_SYMBOL(api, setexeccon_raw),
                                                    LIBRARY_SYMBOL(api, setkeycreatecon_raw),
                                                    LIBRARY_SYMBOL(api, fsetfilecon_raw)};
    if (!text_is_empty(process->apparmor_profile) && label_apparmor_is_enabled()) {
        if (library_load("libapparmor.so.1", apparmor, array_length(apparmor), err) < 0)
            return error_context(err, "process.apparmorProfile");
    } else if (wants_apparmor(process)) {
        return error_set(
            err,
            "process.apparmorProfile: this host does not have AppArmor enabled; enable it, or remove the profile");
    }

    if (text_is_empty(process->selinux_label) && !mount_label)
        return 0;
    const char *member = mount_label ? "linux.mountLabel" : "process.selinuxLabel";
    if (!label_selinux_is_enabled())
        return error_set(err, "%s: this host does not have SELinux enabled; enable it, or remove the label",
                         member);
    if (library_load("libselinux.so.1", selinux, array_length(selinux), err) < 0)
        return error_context(err, "%s", member);
    return 0;
}

int label_set_for_keyring(const struct oci_process *process, struct error *err)
{
    if (!text_is_empty(process->selinux_label) && api.setkeycreatecon_raw(process->selinux_label) < 0)
        return error_errno(err, "process.selinuxLabel: use \"%.200s\" for the keyring",
                           process->selinux_label);
    return 0;
}

int label_set_for_program(const struct oci_process *process, struct error *err)
{
    if (wants_apparmor(process) && api.aa_change_onexec(process->apparmor_profile) < 0)
        return errno == ENOENT
                   ? error_set(
                         err,
                         "process.apparmorProfile: \"%.200s\" is not loaded; load it with apparmor_parser",
                         process->apparmor_profile)
                   : error_errno(err, "process.apparmorProfile: change to \"%.200s\"",
                                 process->apparmor_profile);
    if (!text_is_empty(process->selinux_label) && api.setexeccon_raw(process->selinux_label) < 0)
        return error_errno(err, "process.selinuxLabel: change to \"%.200s\"", process->selinux_label);
    return 0;
}

int label_set_on_folder(int folder, const char *label, struct error *err)
{
    auto_close int fd = openat(folder, ".", O_RDONLY | O_CLOEXEC);
    return fd < 0 || api.fsetfilecon_raw(fd, label) < 0 ? error_errno(err, "linux.mountLabel") : 0;
}
