#include "specs/oci_process.h"

#define F(member, key, shape) FIELD(T, member, key, shape, 0)
#define REQUIRED(member, key, shape) FIELD(T, member, key, shape, FIELD_REQUIRED)

const struct shape oci_id_shape = {SHAPE_INTEGER, sizeof(uint32_t), .max = OCI_MAX_ID};

/* clang-format off */
#define T struct oci_user
const struct shape oci_user_shape = OBJECT_SHAPE(T,
    FIELD(T, uid, "uid", &oci_id_shape, FIELD_ALWAYS),
    FIELD(T, gid, "gid", &oci_id_shape, FIELD_ALWAYS),
    F(umask, "umask", OPTIONAL_INTEGER(0, 0777)),
    F(additional_gids, "additionalGids", ARRAY_OF(&oci_id_shape)));
#undef T

#define T struct oci_capabilities
const struct shape oci_capabilities_shape = OBJECT_SHAPE(T,
    F(bounding, "bounding", &strings_shape),
    F(effective, "effective", &strings_shape),
    F(permitted, "permitted", &strings_shape),
    F(inheritable, "inheritable", &strings_shape),
    F(ambient, "ambient", &strings_shape));
#undef T

#define T struct oci_rlimit
static const struct shape rlimit = OBJECT_SHAPE(T,
    REQUIRED(type, "type", &string_shape),
    REQUIRED(hard, "hard", &uint64_shape),
    REQUIRED(soft, "soft", &uint64_shape));
#undef T

#define T struct oci_console_size
static const struct shape console_size = OBJECT_SHAPE(T,
    F(height, "height", INTEGER(uint32_t, 0, UINT16_MAX)),
    F(width, "width", INTEGER(uint32_t, 0, UINT16_MAX)));
#undef T

#define T struct oci_scheduler
static const struct shape scheduler = OBJECT_SHAPE(T,
    REQUIRED(policy, "policy", &string_shape),
    F(nice, "nice", INTEGER(int32_t, -20, 19)),
    F(priority, "priority", INTEGER(int32_t, 0, 99)),
    F(flags, "flags", &strings_shape),
    F(runtime, "runtime", &uint64_shape),
    F(deadline, "deadline", &uint64_shape),
    F(period, "period", &uint64_shape));
#undef T

#define T struct oci_io_priority
static const struct shape io_priority = OBJECT_SHAPE(T,
    REQUIRED(class, "class", &string_shape),
    FIELD(T, priority, "priority", INTEGER(int32_t, 0, 7), FIELD_ALWAYS));
#undef T

#define T struct oci_cpu_affinity
static const struct shape cpu_affinity = OBJECT_SHAPE(T,
    F(initial, "initial", &string_shape),
    F(final, "final", &string_shape));
#undef T

#define T struct oci_process
const struct shape oci_process_shape = OBJECT_SHAPE(T,
    F(terminal, "terminal", &bool_shape),
    F(console_size, "consoleSize", &console_size),
    F(user, "user", &oci_user_shape),
    F(args, "args", &strings_shape),
    F(env, "env", &strings_shape),
    REQUIRED(cwd, "cwd", &string_shape),
    F(capabilities, "capabilities", POINTER_TO(&oci_capabilities_shape)),
    F(rlimits, "rlimits", ARRAY_OF(&rlimit)),
    F(no_new_privileges, "noNewPrivileges", &bool_shape),
    F(apparmor_profile, "apparmorProfile", &string_shape),
    F(selinux_label, "selinuxLabel", &string_shape),
    F(oom_score_adj, "oomScoreAdj", OPTIONAL_INTEGER(-1000, 1000)),
    F(scheduler, "scheduler", POINTER_TO(&scheduler)),
    F(io_priority, "ioPriority", POINTER_TO(&io_priority)),
    F(exec_cpu_affinity, "execCPUAffinity", &cpu_affinity));
#undef T
/* clang-format on */

static const char **find_variable(const struct oci_process *process, const char *name)
{
    for (size_t i = process->env.count; i-- > 0;) {
        const char *rest = text_after(process->env.items[i], name);
        if (rest && *rest == '=')
            return &process->env.items[i];
    }
    return NULL;
}

const char *oci_env_get(const struct oci_process *process, const char *name)
{
    const char **entry = find_variable(process, name);
    return entry ? *entry + strlen(name) + 1 : NULL;
}

void oci_env_set(struct arena *arena, struct oci_process *process, const char *name, const char *value)
{
    const char **entry = find_variable(process, name);
    *(entry ? entry : list_add(arena, &process->env)) = arena_format(arena, "%s=%s", name, value);
}

int oci_process_validate(const struct oci_process *process, struct error *err)
{
    if (process->args.count == 0 || text_is_empty(process->args.items[0]))
        return error_set(err, "process.args: must not be empty; name the program to run");
    if (process->cwd[0] != '/')
        return error_set(err, "process.cwd: must be an absolute path, got \"%.200s\"", process->cwd);
    list_each (entry, process->env)
        if (!strchr(*entry, '=') || **entry == '=')
            return error_set(err, "process.env[%zu]: expected NAME=VALUE", list_index(process->env, entry));
    list_each (limit, process->rlimits) {
        size_t index = list_index(process->rlimits, limit);
        if (limit->soft > limit->hard)
            return error_set(err, "process.rlimits[%zu]: the soft limit is above the hard limit", index);
        for (size_t i = 0; i < index; i++)
            if (text_is(process->rlimits.items[i].type, limit->type))
                return error_set(err, "process.rlimits[%zu]: %.80s is given twice", index, limit->type);
    }
    return 0;
}
