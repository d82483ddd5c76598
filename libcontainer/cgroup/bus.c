#include "libcontainer/cgroup/bus.h"

#include <errno.h>
#include <stdlib.h>
#include <systemd/sd-bus.h>

#include "specs/base/clock.h"
#include "specs/base/library.h"
#include "specs/base/text.h"

#define MANAGER "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"
#define PRIVATE_SOCKET "unix:path=/run/systemd/private"
#define JOB_SECONDS 30

/* clang-format off */
#define BUS_FUNCTIONS(X) \
    X(sd_bus_open_system) X(sd_bus_open_user) X(sd_bus_flush_close_unref) X(sd_bus_get_property_string) \
    X(sd_bus_match_signal_async) X(sd_bus_call) X(sd_bus_process) X(sd_bus_wait) X(sd_bus_error_free) \
    X(sd_bus_message_new_method_call) X(sd_bus_message_append) X(sd_bus_message_append_array) \
    X(sd_bus_message_open_container) X(sd_bus_message_close_container) X(sd_bus_message_read) \
    X(sd_bus_message_unref) X(sd_bus_new) X(sd_bus_set_address) X(sd_bus_start)
/* clang-format on */

static struct {
    BUS_FUNCTIONS(LIBRARY_MEMBER)
} api;

/* One method call, and the job that it may start. */
struct call {
    struct arena arena;
    sd_bus *bus;
    sd_bus_message *request, *reply;
    sd_bus_error refusal;
    const char *job, *job_result;
};

#define auto_hang_up __attribute__((cleanup(hang_up)))

static void hang_up(struct call *call)
{
    if (call->bus) {
        api.sd_bus_error_free(&call->refusal);
        api.sd_bus_message_unref(call->request);
        api.sd_bus_message_unref(call->reply);
        api.sd_bus_flush_close_unref(call->bus);
    }
    arena_free(&call->arena);
}

/*
 * For a host with no bus daemon, systemd answers root on a socket of its own. That is the slower way: systemd
 * sends such a client every change of every unit, which costs more than the bus daemon does.
 */
static bool dial_directly(struct call *call)
{
    if (api.sd_bus_new(&call->bus) >= 0 && api.sd_bus_set_address(call->bus, PRIVATE_SOCKET) >= 0 &&
        api.sd_bus_start(call->bus) >= 0)
        return true;
    call->bus = api.sd_bus_flush_close_unref(call->bus);
    return false;
}

static int dial(struct call *call, bool is_user, struct error *err)
{
#define SYMBOL(name) LIBRARY_SYMBOL(api, name),
    static const struct library_symbol symbols[] = {BUS_FUNCTIONS(SYMBOL)};
    if (library_load("libsystemd.so.0", symbols, array_length(symbols), err) < 0)
        return -1;
    int status = is_user ? api.sd_bus_open_user(&call->bus) : api.sd_bus_open_system(&call->bus);
    /* A caller that names a bus may mean another systemd than the one whose /run we see. */
    if (status < 0 && !is_user && !secure_getenv("DBUS_SYSTEM_BUS_ADDRESS") && dial_directly(call))
        return 0;
    /*
     * Show the errno's name and not its text: engines take "no such file or directory" to mean that the
     * container's program is missing.
     */
    if (status < 0)
        return error_set(err, "cannot reach the %s bus (%s); %s, or leave out --systemd-cgroup",
                         is_user ? "user" : "system", strerrorname_np(-status),
                         is_user ? "log in with a systemd session that sets XDG_RUNTIME_DIR" : "start D-Bus");
    return 0;
}

static int fail(const struct call *call, int status, struct error *err)
{
    if (text_is(call->refusal.name, "org.freedesktop.systemd1.UnitExists"))
        return error_code(err, EEXIST, "systemd");
    if (call->refusal.message)
        return error_set(err, "systemd: %s", call->refusal.message);
    return error_code(err, -status, "call systemd");
}

/* From here to the entry points, a failure is a negative errno, as in sd-bus. */

static int read_manager(struct call *call, struct arena *arena, const char *name, const char **value)
{
    char *text = NULL;
    int status = api.sd_bus_get_property_string(call->bus, MANAGER, name, &call->refusal, &text);
    *value = arena_string(arena, text ? text : "");
    free(text);
    return status;
}

static int append_array(sd_bus_message *message, const struct property *property)
{
    bool is_mask = property->type == PROPERTY_MASK;
    int status = api.sd_bus_message_open_container(message, 'r', "sv");
    if (status >= 0)
        status = api.sd_bus_message_append(message, "s", property->name);
    if (status >= 0)
        status = api.sd_bus_message_open_container(message, 'v', is_mask ? "ay" : "a(ss)");
    if (status >= 0 && is_mask)
        status = api.sd_bus_message_append_array(message, 'y', property->mask.items, property->mask.count);
    if (status >= 0 && !is_mask)
        status = api.sd_bus_message_open_container(message, 'a', "(ss)");
    for (size_t i = 0; status >= 0 && i + 1 < property->pairs.count; i += 2)
        status = api.sd_bus_message_append(message, "(ss)", property->pairs.items[i],
                                           property->pairs.items[i + 1]);
    for (int depth = is_mask ? 2 : 3; status >= 0 && depth > 0; depth--)
        status = api.sd_bus_message_close_container(message);
    return status;
}

static int append_property(sd_bus_message *message, const struct property *property)
{
    switch (property->type) {
    case PROPERTY_BOOLEAN:
        return api.sd_bus_message_append(message, "(sv)", property->name, "b", (int)property->number);
    case PROPERTY_NUMBER:
        return api.sd_bus_message_append(message, "(sv)", property->name, "t", property->number);
    case PROPERTY_PID:
        return api.sd_bus_message_append(message, "(sv)", property->name, "au", 1,
                                         (uint32_t)property->number);
    case PROPERTY_STRING:
        return api.sd_bus_message_append(message, "(sv)", property->name, "s", property->string);
    default:
        return append_array(message, property);
    }
}

static int append_properties(struct call *call, const struct properties *properties)
{
    const char *version = NULL;
    int status = api.sd_bus_message_open_container(call->request, 'a', "(sv)");
    list_each (property, *properties) {
        if (status >= 0 && property->since && !version)
            status = read_manager(call, &call->arena, "Version", &version);
        if (status < 0)
            return status;
        /* Distributions decorate it: "252.39-1~deb12u2", "v255-stable". */
        if (!property->since ||
            strtoul(version + strcspn(version, "0123456789"), NULL, 10) >= property->since)
            status = append_property(call->request, property);
    }
    return status < 0 ? status : api.sd_bus_message_close_container(call->request);
}

static int on_job_removed(sd_bus_message *signal, void *context, sd_bus_error *unused)
{
    (void)unused;
    struct call *call = context;
    const char *job, *result;
    if (api.sd_bus_message_read(signal, "uoss", NULL, &job, NULL, &result) >= 0 && text_is(job, call->job))
        call->job_result = arena_string(&call->arena, result);
    return 0;
}

/* Sends the request, and waits for the end of the job that the reply names. */
static int run_job(struct call *call)
{
    /*
     * Subscribe before making the call. Otherwise a quick job could end first, and we would miss its signal.
     */
    int status =
        api.sd_bus_match_signal_async(call->bus, NULL, MANAGER, "JobRemoved", on_job_removed, NULL, call);
    if (status >= 0)
        status = api.sd_bus_call(call->bus, call->request, 0, &call->refusal, &call->reply);
    if (status >= 0)
        status = api.sd_bus_message_read(call->reply, "o", &call->job);

    uint64_t deadline = clock_now() + JOB_SECONDS * UINT64_C(1000000000);
    while (status >= 0 && !call->job_result) {
        uint64_t now = clock_now();
        status = now < deadline ? api.sd_bus_process(call->bus, NULL) : -ETIMEDOUT;
        if (status == 0)
            status = api.sd_bus_wait(call->bus, (deadline - now) / 1000);
        if (status == -EINTR)
            status = 0;
    }
    return status;
}

int bus_start_unit(bool is_user, const char *unit, const struct properties *properties, struct error *err)
{
    auto_hang_up struct call call = {0};
    if (dial(&call, is_user, err) < 0)
        return -1;
    int status = api.sd_bus_message_new_method_call(call.bus, &call.request, MANAGER, "StartTransientUnit");
    if (status >= 0)
        status = api.sd_bus_message_append(call.request, "ss", unit, "fail");
    if (status >= 0)
        status = append_properties(&call, properties);
    if (status >= 0)
        status = api.sd_bus_message_append(call.request, "a(sa(sv))", 0);
    if (status >= 0)
        status = run_job(&call);
    if (status < 0)
        return fail(&call, status, err);
    if (!text_is(call.job_result, "done"))
        return error_set(err, "systemd's job ended as \"%s\"; see its journal", call.job_result);
    return 0;
}

int bus_set_properties(bool is_user, const char *unit, const struct properties *properties, struct error *err)
{
    auto_hang_up struct call call = {0};
    if (dial(&call, is_user, err) < 0)
        return -1;
    const int until_reboot = true;
    int status = api.sd_bus_message_new_method_call(call.bus, &call.request, MANAGER, "SetUnitProperties");
    if (status >= 0)
        status = api.sd_bus_message_append(call.request, "sb", unit, until_reboot);
    if (status >= 0)
        status = append_properties(&call, properties);
    if (status >= 0)
        status = api.sd_bus_call(call.bus, call.request, 0, &call.refusal, &call.reply);
    return status < 0 ? fail(&call, status, err) : 0;
}

int bus_stop_unit(bool is_user, const char *unit, struct error *err)
{
    auto_hang_up struct call call = {0};
    if (dial(&call, is_user, err) < 0)
        return -1;
    int status = api.sd_bus_message_new_method_call(call.bus, &call.request, MANAGER, "StopUnit");
    if (status >= 0)
        status = api.sd_bus_message_append(call.request, "ss", unit, "replace");
    if (status >= 0)
        status = run_job(&call);
    if (status < 0 && !text_is(call.refusal.name, "org.freedesktop.systemd1.NoSuchUnit"))
        return fail(&call, status, err);
    return 0;
}

int bus_manager_cgroup(struct arena *arena, bool is_user, const char **path, struct error *err)
{
    auto_hang_up struct call call = {0};
    if (dial(&call, is_user, err) < 0)
        return -1;
    int status = read_manager(&call, arena, "ControlGroup", path);
    return status < 0 ? fail(&call, status, err) : 0;
}
