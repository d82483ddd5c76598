#include "libcontainer/rootfs/mount_options.h"

#include "specs/base/path.h"
#include "specs/base/text.h"

const struct named_value mount_propagations[] = {
    {"private", MS_PRIVATE},
    {"rprivate", MS_PRIVATE | MS_REC},
    {"slave", MS_SLAVE},
    {"rslave", MS_SLAVE | MS_REC},
    {"shared", MS_SHARED},
    {"rshared", MS_SHARED | MS_REC},
    {"unbindable", MS_UNBINDABLE},
    {"runbindable", MS_UNBINDABLE | MS_REC},
    {0},
};

/* Each also exists with an "r" in front, for the whole tree. */
static const struct attribute {
    const char *name;
    uint64_t set, clear;
} attributes[] = {
    {"ro", MOUNT_ATTR_RDONLY, 0},
    {"rw", 0, MOUNT_ATTR_RDONLY},
    {"nosuid", MOUNT_ATTR_NOSUID, 0},
    {"suid", 0, MOUNT_ATTR_NOSUID},
    {"nodev", MOUNT_ATTR_NODEV, 0},
    {"dev", 0, MOUNT_ATTR_NODEV},
    {"noexec", MOUNT_ATTR_NOEXEC, 0},
    {"exec", 0, MOUNT_ATTR_NOEXEC},
    {"nosymfollow", MOUNT_ATTR_NOSYMFOLLOW, 0},
    {"symfollow", 0, MOUNT_ATTR_NOSYMFOLLOW},
    {"nodiratime", MOUNT_ATTR_NODIRATIME, 0},
    {"diratime", 0, MOUNT_ATTR_NODIRATIME},
    /* The access-time modes are one field, whose default is relatime. */
    {"noatime", MOUNT_ATTR_NOATIME, MOUNT_ATTR__ATIME},
    {"strictatime", MOUNT_ATTR_STRICTATIME, MOUNT_ATTR__ATIME},
    {"relatime", MOUNT_ATTR_RELATIME, MOUNT_ATTR__ATIME},
    {"atime", MOUNT_ATTR_RELATIME, MOUNT_ATTR__ATIME},
    {"nostrictatime", MOUNT_ATTR_RELATIME, MOUNT_ATTR__ATIME},
    {"norelatime", MOUNT_ATTR_RELATIME, MOUNT_ATTR__ATIME},
};

static const struct named_value behaviours[] = {
    {"bind", 0},
    {"rbind", MOUNT_RECURSIVE},
    {"remount", MOUNT_REMOUNT},
    {"tmpcopyup", MOUNT_COPY_UP},
    {"idmap", MOUNT_IDMAP},
    {"ridmap", MOUNT_IDMAP | MOUNT_IDMAP_RECURSIVE},
    {"x-agentrt.try-idmap", MOUNT_IDMAP | MOUNT_IDMAP_IF_POSSIBLE},
    {"x-agentrt.own-copy", MOUNT_COPY_UP | MOUNT_COPY_AS_OWNER},
    {"x-agentrt.overlay", MOUNT_OVERLAY},
    /* These mean nothing to the descriptor-based calls. */
    {OWN_MOUNT, 0},
    {"defaults", 0},
    {"silent", 0},
    {"loud", 0},
    {"iversion", 0},
    {"noiversion", 0},
    {0},
};

static bool apply_attribute(struct mount_options *parsed, const char *option)
{
    array_each (attribute, attributes) {
        bool recursive = option[0] == 'r' && text_is(option + 1, attribute->name);
        if (!recursive && !text_is(option, attribute->name))
            continue;
        struct mount_attr *change = recursive ? &parsed->tree : &parsed->own;
        change->attr_set = (change->attr_set & ~attribute->clear) | attribute->set;
        change->attr_clr = (change->attr_clr & ~attribute->set) | attribute->clear;
        return true;
    }
    return false;
}

static void apply_option(struct arena *arena, struct mount_options *parsed, const char *option)
{
    const struct named_value *known = names_find(mount_propagations, option);
    if (known && known->value & MS_REC) {
        parsed->tree.propagation = known->value & ~(uint64_t)MS_REC;
        parsed->own.propagation = 0;
    } else if (known) {
        parsed->own.propagation = known->value;
    } else if ((known = names_find(behaviours, option))) {
        parsed->behaviour |= (unsigned)known->value;
    } else if (!apply_attribute(parsed, option)) {
        strings_add(arena, &parsed->data, option);
    }
}

struct mount_options mount_options_parse(struct arena *arena, const struct strings *options)
{
    struct mount_options parsed = {0};
    list_each (option, *options) {
        /* Engines pass "size=1m,mode=755" as one option. Quotes protect the commas of an SELinux label. */
        struct text word = text_new(arena);
        bool quoted = false;
        for (const char *c = *option;; c++) {
            if (*c == '"') {
                quoted = !quoted;
            } else if (*c && (*c != ',' || quoted)) {
                text_add_bytes(&word, c, 1);
            } else {
                if (word.length)
                    apply_option(arena, &parsed, word.bytes);
                if (!*c)
                    break;
                word = text_new(arena);
            }
        }
    }
    return parsed;
}

bool mount_options_are_readonly(const struct mount_options *options)
{
    /* The tree's attributes are applied last. */
    return (options->tree.attr_set | (options->own.attr_set & ~options->tree.attr_clr)) & MOUNT_ATTR_RDONLY;
}

bool mount_is_readonly(struct arena *arena, const struct oci_mount *mount)
{
    struct mount_options options = mount_options_parse(arena, &mount->options);
    return mount_options_are_readonly(&options);
}

struct strings mount_option_names(struct arena *arena)
{
    struct strings names = strings_split(arena, "async sync dirsync lazytime nolazytime mand nomand", ' ');
    array_each (attribute, attributes) {
        strings_add(arena, &names, attribute->name);
        strings_add(arena, &names, arena_format(arena, "r%s", attribute->name));
    }
    for (const struct named_value *entry = mount_propagations; entry->name; entry++)
        strings_add(arena, &names, entry->name);
    for (const struct named_value *entry = behaviours; entry->name; entry++)
        if (!text_after(entry->name, "x-"))
            strings_add(arena, &names, entry->name);
    return names;
}

struct strings mount_host_paths(struct arena *arena, const struct oci_mount *mount)
{
    struct strings paths = {0};
    if (oci_mount_is_bind(mount)) {
        strings_add(arena, &paths, mount->source);
    } else if (text_is(mount->type, "overlay")) {
        struct mount_options options = mount_options_parse(arena, &mount->options);
        list_each (option, options.data) {
            const char *layers = strstr(*option, "dir=") ? strstr(*option, "dir=") : strstr(*option, "dir+=");
            if (!layers || text_after(*option, "redirect_dir="))
                continue;
            /* In the other options, the kernel takes a colon for a part of the name. */
            char separator = text_after(*option, "lowerdir=") ? ':' : '\0';
            split_each (layer, arena, strchr(layers, '=') + 1, separator)
                strings_add(arena, &paths, layer);
        }
    }
    return paths;
}

const char *mount_source_in_root(struct arena *arena, const struct oci_config *config,
                                 const struct oci_mount *mount)
{
    const char *root = path_clean(arena, config->root.path);
    /* With the host's root as the container's, every source would lie in it. */
    if (!oci_mount_is_bind(mount) || text_is(root, "/"))
        return NULL;
    const char *rest = path_below(path_clean(arena, mount->source), root);
    const char *path = rest ? path_clean(arena, rest) : NULL;
    for (const struct oci_mount *earlier = config->mounts.items; path && earlier < mount; earlier++)
        if (path_below(path, earlier->destination))
            return path;
    return NULL;
}
