/* The spec's features document, from the same tables that the runtime acts on. */
#include "cmd/oci/verbs.h"
#include "libcontainer/ns/namespaces.h"
#include "libcontainer/process/attributes.h"
#include "libcontainer/rootfs/mount_options.h"
#include "libcontainer/security/identity.h"
#include "libcontainer/security/seccomp.h"

static void add_strings(struct arena *arena, struct json *parent, const char *key, struct strings strings)
{
    json_add(parent, key, shape_encode(arena, &strings_shape, &strings));
}

static void add_names(struct arena *arena, struct json *parent, const char *key,
                      const struct named_value *table)
{
    struct json *names = json_add(parent, key, json_new(arena, JSON_ARRAY));
    for (; table->name; table++)
        json_add(names, NULL, json_string(arena, table->name));
}

/* An object whose members, named by `switches`, are all true. */
static struct json *add_section(struct arena *arena, struct json *parent, const char *key,
                                const char *switches)
{
    struct json *section = json_add(parent, key, json_new(arena, JSON_OBJECT));
    split_each (name, arena, switches, ' ')
        json_add(section, name, json_boolean(arena, true));
    return section;
}

static void add_linux(struct arena *arena, struct json *linux)
{
    struct strings namespaces = {0};
    array_each (kind, namespace_kinds)
        strings_add(arena, &namespaces, kind->type);
    add_strings(arena, linux, "namespaces", namespaces);
    add_strings(arena, linux, "capabilities", capability_names(arena));
    add_section(arena, linux, "cgroup", "v1 v2 systemd systemdUser rdma");

    struct json *seccomp = add_section(arena, linux, "seccomp", "enabled");
    add_names(arena, seccomp, "actions", seccomp_actions);
    add_names(arena, seccomp, "operators", seccomp_operators);
    add_names(arena, seccomp, "archs", seccomp_architectures);
    add_names(arena, seccomp, "knownFlags", seccomp_flags);
    add_names(arena, seccomp, "supportedFlags", seccomp_flags);

    add_section(arena, linux, "apparmor", "enabled");
    add_section(arena, linux, "selinux", "enabled");
    add_section(arena, linux, "intelRdt", "enabled schemata monitoring");
    add_section(arena, linux, "netDevices", "enabled");
    add_section(arena, add_section(arena, linux, "mountExtensions", ""), "idmap", "enabled");
    struct json *memory_policy = add_section(arena, linux, "memoryPolicy", "");
    add_names(arena, memory_policy, "modes", memory_policy_modes);
    add_names(arena, memory_policy, "flags", memory_policy_flags);
}

static int features(struct invocation *invocation, struct error *err)
{
    struct arena *arena = invocation->runtime.arena;
    struct strings operands;
    if (verb_parse(invocation, (const struct option_spec[]){IMPLIED_JSON, {0}}, &operands, err) < 0)
        return -1;
    struct json *document = json_new(arena, JSON_OBJECT);
    json_add(document, "ociVersionMin", json_string(arena, "1.0.0"));
    json_add(document, "ociVersionMax", json_string(arena, OCI_VERSION));
    add_strings(arena, document, "hooks",
                strings_split(
                    arena, "prestart createRuntime createContainer startContainer poststart poststop", ' '));
    add_strings(arena, document, "mountOptions", mount_option_names(arena));
    add_linux(arena, add_section(arena, document, "linux", ""));

    struct json *annotations = add_section(arena, document, "annotations", "");
    json_add(annotations, "io.agentrt.version", json_string(arena, AGENTRT_VERSION));
    json_add(annotations, "io.github.seccomp.libseccomp.version",
             json_string(arena, seccomp_library_version(arena)));
    if (!invocation->runtime.is_bare)
        add_strings(arena, document, "potentiallyUnsafeConfigAnnotations",
                    strings_split(arena, "io.agentrt.profile io.agentrt.timeout", ' '));
    print_json(arena, document, JSON_INDENTED);
    return 0;
}

const struct verb features_verb = {"features", "", "Print what this build supports, as JSON",
                                   0,          0,  .run = features};
