#include "runtime/sandbox/host_root.h"

#include <glob.h>
#include <unistd.h>

#include "runtime/isolation/host_programs.h"
#include "runtime/plan/survey.h"
#include "runtime/sandbox/leftovers.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"

/* The floor judges each like any other bind. */
#define SHOWN_SETTINGS                                                                                       \
    "/etc/alternatives /etc/ld.so.cache /etc/ssl/certs /etc/ca-certificates /etc/pki/ca-trust "              \
    "/etc/pki/tls/certs /etc/fonts /etc/crypto-policies /etc/java /etc/java-*-openjdk"
/* Below Debian's /etc/java-VERSION-openjdk, and Fedora's /etc/java/NAME/VERSION/conf. */
#define JAVA_PASSWORDS "/management/jmxremote.password"
#define LINKED_SETTINGS "/etc/localtime /etc/os-release"
/* Tables, and defaults as packages install them. A copy costs less than a mount. */
#define COPIED_SETTINGS                                                                                        \
    "/etc/services /etc/protocols /etc/mime.types /etc/shells /etc/inputrc /etc/timezone /etc/debian_version " \
    "/etc/lsb-release /etc/redhat-release /etc/ssl/openssl.cnf /etc/pki/tls/openssl.cnf /etc/manpath.config "  \
    "/etc/man_db.conf /etc/maven/m2.conf /etc/maven/logging/simplelogger.properties"
#define MAX_SETTING_BYTES (1 << 20)
/* In memory if possible. Not in the state root, which the floor lets no container see a part of. */
#define TEMPORARY_PLACES "/dev/shm /tmp"

/* The host's own files of these names would tell the workload about its users and its network. */
static const struct planned_file skeleton[] = {
    {FILE_DIRECTORY, .name = "root"},
    {FILE_DIRECTORY, .name = "root/root"},
    {FILE_DIRECTORY, .name = "root/tmp"},
    {FILE_DIRECTORY, .name = "root/var"},
    {FILE_DIRECTORY, .name = "root/var/tmp"},
    {FILE_DIRECTORY, .name = "root/etc"},
    {FILE_REGULAR, "root/etc/group", .content = "root:x:0:\nagent:x:1000:\nnogroup:x:65534:\n"},
    {FILE_REGULAR, "root/etc/hosts", .content = SANDBOX_HOSTS},
    {FILE_REGULAR, "root/etc/hostname", .content = "sandbox\n"},
    {FILE_REGULAR, "root/etc/nsswitch.conf", .content = "passwd: files\ngroup: files\nhosts: files dns\n"},
    {FILE_SYMLINK, "root/etc/mtab", .content = "../proc/self/mounts"},
};

/* `patterns` and the result are separated by spaces. */
static const char *expand(struct arena *arena, const char *patterns)
{
    struct strings paths = {0};
    split_each (pattern, arena, patterns, ' ') {
        glob_t found = {0};
        glob(pattern, GLOB_NOMAGIC, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++)
            if (!strchr(found.gl_pathv[i], ' '))
                strings_add(arena, &paths, arena_string(arena, found.gl_pathv[i]));
        globfree(&found);
    }
    return strings_join(arena, &paths, " ");
}

/* /etc is listed only once, as that takes longer than a mount. */
static void show_settings(struct arena *arena, struct oci_config *config)
{
    const char *shown = expand(arena, SHOWN_SETTINGS);
    struct strings secrets = {0};
    strings_add(arena, &secrets, "/etc/java/*/*/conf" JAVA_PASSWORDS);
    host_programs_list(arena, shown, NULL, &config->mounts, NULL);
    split_each (path, arena, shown, ' ')
        if (text_after(path, "/etc/java-"))
            strings_add_format(arena, &secrets, "%s" JAVA_PASSWORDS, path);
    split_each (path, arena, expand(arena, strings_join(arena, &secrets, " ")), ' ')
        strings_add(arena, &config->linux.masked_paths, path);
}

static void add_folder(struct arena *arena, struct planned_files *files, const char *name)
{
    list_each (file, *files)
        if (text_is(file->name, name))
            return;
    add_folder(arena, files, path_parent(arena, name));
    files_add(arena, files, FILE_DIRECTORY, name, NULL);
}

/* A file that the host's own users may not all read is left out. */
static void copy_settings(struct arena *arena, struct planned_files *files)
{
    split_each (path, arena, COPIED_SETTINGS, ' ') {
        struct stat status;
        bool is_public = stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_mode & S_IROTH;
        const char *content = is_public ? file_read_or_null(arena, path, MAX_SETTING_BYTES) : NULL;
        const char *name = arena_format(arena, "root%s", path);
        if (!content)
            continue;
        add_folder(arena, files, path_parent(arena, name));
        files_add(arena, files, FILE_REGULAR, name, content);
    }
}

/* Codex runs a model's commands in the user's login shell, and models write for bash. */
static const char *made_up_passwd(struct arena *arena)
{
    const char *shell = access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
    return arena_format(arena,
                        "root:x:0:0::/root:%s\nagent:x:1000:1000::/home/agent:%s\n"
                        "nobody:x:65534:65534::/nonexistent:/bin/false\n",
                        shell, shell);
}

static const char *folder_in(struct arena *arena, const char *place, const char *id)
{
    return arena_format(arena, "%s/agentrt-%s", place, id);
}

int host_root_make(struct arena *arena, const char *id, struct oci_config *config, struct error *err)
{
    const char *folder = NULL;
    split_each (place, arena, TEMPORARY_PLACES, ' ')
        if (!folder && mkdir(folder_in(arena, place, id), 0700) == 0)
            folder = folder_in(arena, place, id);
    if (!folder)
        return error_errno(err, "create a folder in /dev/shm or /tmp");
    config->root.path = path_from(arena, folder, "root");

    struct planned_files files = {0};
    array_each (file, skeleton)
        *list_add(arena, &files) = *file;
    files_add(arena, &files, FILE_REGULAR, "root/etc/passwd", made_up_passwd(arena));
    files_add(arena, &files, FILE_REGULAR, "root" RESOLV_CONF,
              arena_format(arena, SANDBOX_RESOLVER "%s", survey_search_list(arena)));
    copy_settings(arena, &files);
    host_programs_list(arena, PROGRAM_FOLDERS " " LINKED_SETTINGS, "root", &config->mounts, &files);
    show_settings(arena, config);
    auto_close int directory = folder_ensure(folder, 0700, err);
    if (directory < 0 || files_write(directory, &files, err) < 0)
        return -1;
    if (fchmodat(directory, "root/tmp", 01777, 0) < 0 || fchmodat(directory, "root/var/tmp", 01777, 0) < 0)
        return error_errno(err, "fill %s", folder);
    return 0;
}

int host_root_remove(const char *id, struct error *err)
{
    auto_arena struct arena arena = {0};
    split_each (place, &arena, TEMPORARY_PLACES, ' ') {
        const char *folder = folder_in(&arena, place, id);
        struct stat status;
        /* Anyone can make a directory of that name in the place that we did not use. */
        if (lstat(folder, &status) == 0 && status.st_uid == geteuid() && leftovers_erase(folder, err) < 0)
            return -1;
    }
    return 0;
}
