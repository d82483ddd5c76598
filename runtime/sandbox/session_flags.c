#include "runtime/sandbox/session_flags.h"

#include <stdlib.h>
#include <unistd.h>

#include "runtime/sandbox/request_paths.h"
#include "specs/base/log.h"
#include "specs/base/path.h"

/* Stored entries keep their places, so that giving the same flags again changes nothing. */
static struct strings merge_lists(struct arena *arena, const struct sandbox_flag *flag,
                                  const struct strings *stored, const struct strings *given)
{
    struct strings merged = {0};
    list_append(arena, &merged, *stored);
    list_each (entry, *given) {
        const char **same = NULL;
        list_each (old, *stored)
            if (flag->key_of && text_is(flag->key_of(arena, *old), flag->key_of(arena, *entry)))
                same = &merged.items[list_index(*stored, old)];
        if (same)
            *same = *entry;
        else
            strings_add_once(arena, &merged, *entry);
    }
    return merged;
}

static struct strings without_places(struct arena *arena, const struct strings *entries,
                                     const struct strings *others)
{
    struct strings rest = {0};
    list_append(arena, &rest, *entries);
    list_each (other, *others)
        list_remove_if(
            entry, &rest,
            text_is(request_split_path(arena, *entry).place, request_split_path(arena, *other).place));
    return rest;
}

static const char *inside_port_of(const char *entry)
{
    const char *colon = strrchr(entry, ':');
    return colon ? colon + 1 : entry;
}

/* Whether one of the `given` entries is not stored yet, and is for the same port inside as `entry`. */
static bool takes_port(const struct strings *given, const struct strings *stored, const char *entry)
{
    list_each (other, *given)
        if (!strings_contain(stored, *other) && text_is(inside_port_of(*other), inside_port_of(entry)))
            return true;
    return false;
}

/* Otherwise a stored port that is in use on the host could not be moved to another. */
static void drop_moved_ports(struct arena *arena, struct sandbox_request *stored,
                             const struct sandbox_request *request)
{
    struct strings published = {0}, host_ports = {0};
    list_each (entry, stored->published)
        if (strings_contain(&request->published, *entry) ||
            !(takes_port(&request->published, &stored->published, *entry) ||
              takes_port(&request->host_ports, &stored->host_ports, *entry)))
            strings_add(arena, &published, *entry);
    list_each (entry, stored->host_ports)
        if (!takes_port(&request->published, &stored->published, *entry))
            strings_add(arena, &host_ports, *entry);
    stored->published = published;
    stored->host_ports = host_ports;
}

static void merge(struct arena *arena, struct sandbox_request stored, struct sandbox_request *request)
{
    stored.is_here = stored.is_here && !request->workspace;
    if (request->ends_review)
        stored.review = NULL;
    if (request_has_image(request))
        stored.rootfs = stored.image = NULL;
    stored.read_only = without_places(arena, &stored.read_only, &request->writable);
    stored.writable = without_places(arena, &stored.writable, &request->read_only);
    drop_moved_ports(arena, &stored, request);
    for (const struct sandbox_flag *flag = sandbox_flags; flag->name; flag++) {
        void *old = request_member(&stored, flag), *given = request_member(request, flag);
        if (flag->kind == FLAG_SWITCH)
            *(bool *)given |= *(bool *)old;
        else if (flag->kind == FLAG_LIST)
            *(struct strings *)given = merge_lists(arena, flag, old, given);
        else if (!*(const char **)given)
            *(const char **)given = *(const char **)old;
    }
}

static const char *text_of(struct arena *arena, const struct json *flags, const char *name)
{
    const struct json *value = json_member(flags, name);
    return value ? json_format(arena, value, JSON_ONE_LINE).bytes : "";
}

static int check_joinable(const struct session *session, const struct sandbox_request *request,
                          struct error *err)
{
    struct arena *arena = session->runtime->arena;
    const struct json *running = session_describe_flags(arena, &session->record.flags),
                      *wanted = session_describe_flags(arena, request);
    if (request->recording.record || request->recording.replay)
        return error_set(
            err, "session %s is running, and --%s must start it; first run \"agentrt sandbox stop %s\"",
            session->name, request->recording.record ? "record" : "replay", session->name);
    list_each (entry, request->allow)
        if (!strings_contain(&session->record.flags.allow, *entry))
            return error_set(
                err, "session %s is running, so its --allow cannot change; first run \"agentrt allow %s %s\"",
                session->name, session->name, *entry);
    for (const struct sandbox_flag *flag = sandbox_flags; flag->name; flag++)
        if (flag->storage == FLAG_PER_RUN &&
            !text_is(text_of(arena, running, flag->name), text_of(arena, wanted, flag->name)))
            return error_set(
                err,
                "session %s is running, so its --%s cannot change; leave that as it was, or first run \"agentrt sandbox stop %s\"",
                session->name, flag->name, session->name);
    return 0;
}

/* Changes that were made over one image would be nonsense over another. */
static int check_same_image(const struct session *session, const struct sandbox_request *request,
                            struct error *err)
{
    const char *before = session->record.flags.rootfs;
    const char *layer = path_from(session->runtime->arena, session->files, SESSION_ROOT);
    if (session->is_new || before == request->rootfs || text_is(before, request->rootfs) ||
        access(layer, F_OK) < 0)
        return 0;
    return error_set(err,
                     "session %s keeps changes to %s, so its --rootfs cannot change; use another session",
                     session->name,
                     before                        ? before
                     : session->record.flags.image ? session->record.flags.image
                                                   : "the host's system folders");
}

static int check_startable(const struct session *session, const struct sandbox_request *request,
                           struct error *err)
{
    if (request_check_stored_paths(session, request, err) < 0)
        return -1;
    return check_same_image(session, request, err);
}

static void warn_of_unset_secrets(const struct session *session, const struct sandbox_request *request)
{
    struct arena *arena = session->runtime->arena;
    list_each (entry, request->secrets) {
        const char *name = arena_copy(arena, *entry, strcspn(*entry, "@"));
        if (text_is_empty(getenv(name)) && !request->recording.replay)
            log_warning("%s is not set, so session %s starts without that secret", name, session->name);
    }
}

int session_adopt(const struct runtime *runtime, struct sandbox_request *request, struct session *session,
                  struct error *err)
{
    if (session_open(runtime, request->session, SESSION_ENSURE, session, err) < 0 ||
        session_find_container(session, true, err) < 0)
        return -1;
    request->given_secrets = request->secrets;
    if (session->container.folder < 0)
        request_note_links(session, request);
    if (!request->reset)
        merge(runtime->arena, session->record.flags, request);
    if (session->container.folder >= 0)
        return check_joinable(session, request, err);
    if (check_startable(session, request, err) < 0)
        return -1;
    warn_of_unset_secrets(session, request);
    return 0;
}

int session_adopt_again(const struct runtime *runtime, struct sandbox_request *request,
                        struct session *session, struct error *err)
{
    if (session_open(runtime, request->session, SESSION_CHANGE, session, err) < 0 ||
        session_find_container(session, true, err) < 0)
        return -1;
    struct sandbox_request *flags = request;
    if (request->without_preset) {
        *(flags = arena_new(runtime->arena, struct sandbox_request)) = *request->without_preset;
        request->without_preset = flags;
    }
    /* Someone else may have replaced a secret since, or used `agentrt allow`. */
    request->given_secrets.count = 0;
    list_each (entry, session->record.flags.allow) {
        strings_add_once(runtime->arena, &flags->allow, *entry);
        strings_add_once(runtime->arena, &request->allow, *entry);
    }
    return (session->container.folder >= 0 ? check_joinable : check_startable)(session, flags, err);
}
