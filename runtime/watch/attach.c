#include "runtime/watch/attach.h"

#ifdef WATCH_OBJECT
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "libcontainer/rootfs/mount_api.h"
#include "runtime/watch/shared_hook.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/library.h"
#include "specs/base/log.h"
#include "specs/base/path.h"

#define KERNEL_TYPES "/sys/kernel/btf/vmlinux"

/* hooks.bpf.c, compiled. */
__asm__(".pushsection .rodata.watch_object, \"a\"\n"
        ".balign 8\n"
        "watch_object: .incbin \"" WATCH_OBJECT "\"\n"
        "watch_object_end:\n"
        ".popsection");
extern const char watch_object[] __attribute__((visibility("hidden")));
extern const char watch_object_end[] __attribute__((visibility("hidden")));

/* clang-format off */
#define FUNCTIONS(X) \
    X(libbpf_set_print) X(bpf_object__open_mem) X(bpf_object__load) X(bpf_object__close) \
    X(bpf_object__next_program) X(bpf_object__find_program_by_name) X(bpf_object__find_map_fd_by_name) \
    X(bpf_program__name) X(bpf_program__set_autoload) X(bpf_program__fd) X(bpf_link_create) \
    X(bpf_prog_test_run_opts) X(bpf_prog_load) X(libbpf_find_vmlinux_btf_id) \
    X(bpf_program__type) X(bpf_raw_tracepoint_open) X(libbpf_probe_bpf_helper) \
    X(bpf_object__find_map_by_name) X(bpf_map__set_autocreate)
/* clang-format on */
#define SYMBOL(name) LIBRARY_SYMBOL(api, name),
static struct {
    FUNCTIONS(LIBRARY_MEMBER)
} api;

/* A kernel that has the module but has not turned it on takes our programs, and never runs them. */
static int check_security_module(struct error *err)
{
    auto_arena struct arena arena = {0};
    struct text names;
    /* Never attached, since not every host has it mounted. */
    auto_close int securityfs = mount_new("securityfs", "securityfs", &(struct strings){0}, MOUNT_INERT, err);
    if (securityfs < 0 || file_read(&arena, securityfs, "lsm", 4096, &names, err) < 0)
        return error_context(err, "the kernel's security modules cannot be listed");
    struct strings modules = strings_split(&arena, names.bytes, ',');
    if (!strings_contain(&modules, "bpf"))
        return error_set(err, "its security module bpf is off; boot with lsm=%s,bpf", names.bytes);
    return 0;
}

printf_like(2, 0) static int log_warnings(enum libbpf_print_level level, const char *format, va_list values)
{
    auto_arena struct arena arena = {0};
    char *message;
    if (level == LIBBPF_WARN && vasprintf(&message, format, values) >= 0) {
        split_each (line, &arena, message, '\n')
            log_debug("%s", line);
        free(message);
    }
    return 0;
}

static const struct bpf_insn empty_program[] = {{.code = BPF_ALU64 | BPF_MOV, .imm = 1},
                                                {.code = BPF_JMP | BPF_EXIT}};

/* A kernel can have all that is needed, and still forbid such programs. This one is never attached. */
static int try_empty_program(struct error *err)
{
    int hook = api.libbpf_find_vmlinux_btf_id("file_open", BPF_LSM_CGROUP);
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_LSM_CGROUP,
                .attach_btf_id = (uint32_t)hook);
    auto_close int program = api.bpf_prog_load(BPF_PROG_TYPE_LSM, NULL, WATCH_LICENCE, empty_program,
                                               array_length(empty_program), &options);
    if (program < 0)
        return error_set(
            err,
            "it %s eBPF programs for a cgroup's security hooks; use a kernel that takes them, as Debian 12's does",
            errno == EPERM ? "forbids" : "does not have");
    return 0;
}

int watch_check_host(struct error *err)
{
    static const struct library_symbol symbols[] = {FUNCTIONS(SYMBOL)};
    if (access(KERNEL_TYPES, F_OK) < 0)
        return error_set(err, KERNEL_TYPES " is missing; use a kernel that has CONFIG_DEBUG_INFO_BTF");
    if (library_load("libbpf.so.1", symbols, array_length(symbols), err) < 0)
        return -1;
    api.libbpf_set_print(log_warnings);
    /* bpf_loop is the newest thing that our programs use. */
    if (api.libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_FUNC_loop, NULL) <= 0)
        return error_set(err,
                         "this kernel does not take our eBPF programs for tracepoints; use Linux 5.17 or "
                         "later with CONFIG_BPF_EVENTS");
    return 0;
}

/* Asks by attaching a program that does nothing, unless we have one there already. */
static bool try_file_tracepoint(void)
{
    __attribute__((cleanup(shared_hook_close))) struct shared_hook hook = NO_HOOK;
    if (shared_hook_find(WATCH_FILE, &hook))
        return true;
    auto_close int program = api.bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, WATCH_LICENCE,
                                               empty_program, array_length(empty_program), NULL);
    auto_close int link = api.bpf_raw_tracepoint_open(hook_names[WATCH_FILE].tracepoint, program);
    return link >= 0;
}

static bool has_file_tracepoint;

int watch_check_files(struct error *err)
{
    has_file_tracepoint = try_file_tracepoint();
    if (has_file_tracepoint)
        return marks_check_host(err);
    if (check_security_module(err) < 0 || try_empty_program(err) < 0)
        return error_context(err, "this kernel has no tracepoint fsnotify");
    return 0;
}

struct attachment {
    struct arena *arena;
    struct bpf_object *object;
    struct watch_request *request;
    struct watch_descriptors *descriptors;
    bool uses_hook[WATCH_EVENTS], uses_security_hooks;
    struct shared_hook hooks[WATCH_EVENTS];
};

static struct bpf_program *program_named(const struct attachment *attachment, const char *name)
{
    return api.bpf_object__find_program_by_name(attachment->object, name);
}

/* Loads only what this container needs and no other has loaded. */
static int load(struct attachment *attachment, struct error *err)
{
    struct bpf_object *object = attachment->object;
    for (struct bpf_program *program = NULL; (program = api.bpf_object__next_program(object, program));)
        api.bpf_program__set_autoload(program, attachment->uses_security_hooks &&
                                                   api.bpf_program__type(program) == BPF_PROG_TYPE_LSM);
    list_each (mount, attachment->request->mounts) {
        api.bpf_program__set_autoload(program_named(attachment, "add_bind"), true);
        if (mount->is_overlay && attachment->uses_hook[WATCH_FILE])
            api.bpf_program__set_autoload(program_named(attachment, "add_upper"), true);
    }
    for (enum watch_event event = 0; event < WATCH_EVENTS; event++) {
        bool is_needed = attachment->uses_hook[event] && !shared_hook_find(event, &attachment->hooks[event]);
        array_each (name, hook_names[event].programs)
            api.bpf_program__set_autoload(program_named(attachment, *name), is_needed);
        array_each (name, hook_names[event].tables)
            if (*name)
                api.bpf_map__set_autocreate(api.bpf_object__find_map_by_name(object, *name), is_needed);
    }
    if (api.bpf_object__load(object) < 0)
        return error_set(err, "the kernel did not take the eBPF programs (%s); --debug shows why",
                         strerror(errno));
    return 0;
}

/* Returns the device number, in the kernel's own form, or 0. */
static uint32_t call_adder(const struct attachment *attachment, const char *name,
                           const struct watched_mount *mount)
{
    struct watch_bind bind = {0};
    snprintf(bind.destination, sizeof bind.destination, "%s", mount->point);
    uint64_t arguments[] = {(uint64_t)mount->fd, (uintptr_t)&bind};
    LIBBPF_OPTS(bpf_test_run_opts, call, .ctx_in = arguments, .ctx_size_in = sizeof arguments);
    return api.bpf_prog_test_run_opts(api.bpf_program__fd(program_named(attachment, name)), &call) < 0
               ? 0
               : call.retval;
}

/* Whether an earlier mount shows all that this one does. */
static bool is_shown_before(const struct watched_mounts *mounts, const struct watched_mount *mount)
{
    for (const struct watched_mount *other = mounts->items; other < mount; other++)
        if (text_is(other->device, mount->device) && path_below(mount->root, other->root))
            return true;
    return false;
}

static int add_bind(const struct attachment *attachment, const struct watched_mount *mount, struct error *err)
{
    if (strlen(mount->point) >= WATCH_NAME_BYTES)
        return error_set(err, "the mount point %.100s... is longer than %d bytes; shorten it", mount->point,
                         WATCH_NAME_BYTES - 1);
    uint32_t device = call_adder(attachment, "add_bind", mount);
    if (!device)
        return error_set(err, "the kernel did not take the mount at %s; use fewer mounts", mount->point);
    if (attachment->uses_security_hooks)
        return 0;

    if (mount->is_overlay)
        device = call_adder(attachment, "add_upper", mount);
    if (is_shown_before(&attachment->request->mounts, mount))
        return 0;
    if (!device)
        return error_set(
            err,
            "watch.files cannot see into %s, a part of an overlay that is not in its upper layer; "
            "touch it on the host first, or bind it read-only",
            mount->point);
    return marks_add(&attachment->request->marks, mount, device, err);
}

static int keep(struct attachment *attachment, enum watch_part part, int fd)
{
    if (fd >= 0)
        *list_add(attachment->arena, attachment->descriptors) = (struct watch_descriptor){part, fd};
    return fd;
}

static int copy_map(const struct bpf_object *object, const char *name)
{
    return fcntl(api.bpf_object__find_map_fd_by_name(object, name), F_DUPFD_CLOEXEC, 0);
}

static int make_hook(struct attachment *attachment, enum watch_event event, struct error *err)
{
    const struct hook_names *names = &hook_names[event];
    struct shared_hook *hook = &attachment->hooks[event];
    for (size_t i = 0; i < HOOK_TABLES; i++)
        if (names->tables[i] && (hook->tables[i] = copy_map(attachment->object, names->tables[i])) < 0)
            return error_errno(err, "keep the eBPF maps");
    for (size_t i = 0; i < HOOK_PROGRAMS; i++) {
        int program = api.bpf_program__fd(program_named(attachment, names->programs[i]));
        hook->links[i] = api.bpf_raw_tracepoint_open(names->tracepoint, program);
        if (hook->links[i] < 0)
            return error_errno(err, "attach the eBPF program %s", names->programs[i]);
    }
    return 0;
}

static int join_hook(struct attachment *attachment, enum watch_event event, struct error *err)
{
    struct shared_hook *hook = &attachment->hooks[event];
    if (hook->links[0] < 0 && make_hook(attachment, event, err) < 0)
        return -1;
    int maps[HOOK_TABLES];
    for (size_t i = 0; i < HOOK_TABLES; i++)
        maps[i] = api.bpf_object__find_map_fd_by_name(attachment->object, hook_entry_names[i]);
    return shared_hook_add(hook, attachment->request->cgroup_id, maps, err);
}

/*
 * The supervisor gets only the links. With a hook's tables it could reach other containers' reports. It
 * closes them in this order, the newest first: the kernel waits for an RCU grace period if a tracepoint's
 * first program is removed before its second.
 */
static void keep_links(struct attachment *attachment)
{
    for (size_t i = HOOK_PROGRAMS; i-- > 0;)
        array_each (hook, attachment->hooks)
            keep(attachment, WATCH_HOOK, fd_take(&hook->links[i]));
}

static int attach_security_hooks(struct attachment *attachment, struct error *err)
{
    for (struct bpf_program *program = NULL;
         (program = api.bpf_object__next_program(attachment->object, program));) {
        if (api.bpf_program__type(program) != BPF_PROG_TYPE_LSM)
            continue;
        int link = api.bpf_link_create(api.bpf_program__fd(program), attachment->request->cgroup,
                                       BPF_LSM_CGROUP, NULL);
        if (keep(attachment, WATCH_HOOK, link) >= 0)
            continue;
        if (errno == E2BIG)
            return error_set(err, "another program uses some of the kernel's ten security hooks for cgroups; "
                                  "stop it, or watch only programs");
        return error_errno(err, "attach the eBPF program %s", api.bpf_program__name(program));
    }
    return 0;
}

static int attach(struct attachment *attachment, struct error *err)
{
    struct watch_request *request = attachment->request;
    if (load(attachment, err) < 0)
        return -1;
    if (keep(attachment, WATCH_LOSSES, copy_map(attachment->object, "losses")) < 0 ||
        keep(attachment, WATCH_RING, copy_map(attachment->object, "ring")) < 0)
        return error_errno(err, "keep the eBPF maps");

    if (attachment->uses_hook[WATCH_FILE] && marks_open(&request->marks, err) < 0)
        return -1;
    list_each (mount, request->mounts)
        if (add_bind(attachment, mount, err) < 0)
            return -1;
    for (unsigned group = 0; group < MARK_GROUPS; group++)
        keep(attachment, WATCH_MARKS + group, fd_take(&request->marks.groups[group]));

    for (enum watch_event event = 0; event < WATCH_EVENTS; event++)
        if (attachment->uses_hook[event] && join_hook(attachment, event, err) < 0)
            return -1;
    keep_links(attachment);
    return attachment->uses_security_hooks ? attach_security_hooks(attachment, err) : 0;
}

int watch_attach(struct arena *arena, struct watch_request *request, struct watch_descriptors *descriptors,
                 struct error *err)
{
    struct bpf_object *object =
        api.bpf_object__open_mem(watch_object, (uintptr_t)watch_object_end - (uintptr_t)watch_object, NULL);
    if (!object)
        return error_errno(err, "read the eBPF programs");
    bool has_files = request->mounts.count > 0;
    struct attachment attachment = {
        arena,
        object,
        request,
        descriptors,
        .uses_hook = {[WATCH_PROGRAM] = request->programs, [WATCH_FILE] = has_files && has_file_tracepoint},
        .uses_security_hooks = has_files && !has_file_tracepoint,
        .hooks = {NO_HOOK, NO_HOOK}};
    int result = attach(&attachment, err);
    array_each (hook, attachment.hooks)
        shared_hook_close(hook);
    api.bpf_object__close(object);
    return result;
}

#else

int watch_check_host(struct error *err)
{
    return error_set(err, "this agentrt was built without Clang or libbpf 1.0; build it with them");
}

int watch_check_files(struct error *err)
{
    return watch_check_host(err);
}

int watch_attach(struct arena *arena, struct watch_request *request, struct watch_descriptors *descriptors,
                 struct error *err)
{
    (void)arena, (void)request, (void)descriptors;
    return watch_check_host(err);
}

#endif
