#include "runtime/policy/verdict.h"

/* It inherits nothing any more, so a member that is missing would count as its mildest value. */
static int decode_profile(struct arena *arena, const struct json *json, void *value, struct error *err)
{
    const struct profile *profile = value;
    if (shape_decode(arena, &profile_shape, json, NULL, value, err) < 0)
        return -1;
    if (!profile->user || !profile->root || !profile->mounts.map_owner || !profile->network.mode ||
        !profile->isolation)
        return error_set(err, "it is incomplete");
    return 0;
}

static struct json *encode_profile(struct arena *arena, const void *value)
{
    return shape_encode(arena, &profile_shape, value);
}

static const struct shape whole_profile = {SHAPE_CUSTOM, sizeof(struct profile), .decode = decode_profile,
                                           .encode = encode_profile};

/* clang-format off */
#define T struct terms
const struct shape terms_shape = OBJECT_SHAPE(T,
    FIELD(T, version, "version", INTEGER(uint32_t, 1, POLICY_VERSION), FIELD_REQUIRED),
    FIELD(T, profile_name, "name", &string_shape, FIELD_REQUIRED),
    FIELD(T, profile, "profile", &whole_profile, FIELD_REQUIRED),
    FIELD(T, audit, "audit", &policy_audit_shape, 0),
    FIELD(T, has_agent_folder, "hasAgentFolder", &bool_shape, 0),
    FIELD(T, policy_path, "policyPath", &string_shape, 0),
    FIELD(T, resolv_conf, "resolvConf", &string_shape, 0),
    FIELD(T, lets_root_resolve, "letsRootResolve", &bool_shape, 0),
    FIELD(T, engine, "engine", &string_shape, 0),
    FIELD(T, placeholders, "placeholders", &string_map_shape, 0),
    FIELD(T, has_no_engine, "hasNoEngine", &bool_shape, 0),
    FIELD(T, also_allowed, "alsoAllowed", &strings_shape, 0),
    FIELD(T, forbids_setuid_bits, "forbidsSetuidBits", &bool_shape, 0));
/* clang-format on */

void verdict_change(struct verdict *verdict, const char *rule, const char *path, struct json *from,
                    struct json *to)
{
    struct arena *arena = verdict->arena;
    *list_add(arena, &verdict->changes) = (struct change){
        rule, path, from ? from : json_new(arena, JSON_NULL), to ? to : json_new(arena, JSON_NULL)};
}

void verdict_refuse(struct verdict *verdict, const char *rule, const char *path, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    *list_add(verdict->arena, &verdict->refusals) =
        (struct refusal){rule, path, arena_vformat(verdict->arena, format, arguments)};
    va_end(arguments);
}

void verdict_note(struct verdict *verdict, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    strings_add(verdict->arena, &verdict->notes, arena_vformat(verdict->arena, format, arguments));
    va_end(arguments);
}

const char *refusal_text(struct arena *arena, const struct refusal *refusal)
{
    return arena_format(arena, "refused by policy [%s]: %s", refusal->rule, refusal->message);
}

int verdict_check(const struct verdict *verdict, struct error *err)
{
    if (verdict->refusals.count == 0)
        return 0;
    return error_set(err, "%s", refusal_text(verdict->arena, &verdict->refusals.items[0]));
}
