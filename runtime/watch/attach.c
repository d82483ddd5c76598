#include "runtime/watch/attach.h"

#ifdef WATCH_OBJECT
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "libcontainer/rootfs/mount_api.h"
#include "runtime/watch/exec_hook.h"
#include "runtime/watch/records.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/library.h"
#include "specs/base/log.h"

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
    X(bpf_program__type) X(bpf_raw_tracepoint_open) X(libbpf_probe_bpf_helper)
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
        return error_set(err, "the kernel's security module bpf is off; boot with lsm=%s,bpf", names.bytes);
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

/* A kernel can have all that is needed, and still forbid such programs. This one is never attached. */
static int try_empty_program(struct error *err)
{
    const struct bpf_insn allow[] = {{.code = BPF_ALU64 | BPF_MOV, .imm = 1}, {.code = BPF_JMP | BPF_EXIT}};
    int hook = api.libbpf_find_vmlinux_btf_id("file_open", BPF_LSM_CGROUP);
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_LSM_CGROUP,
                .attach_btf_id = (uint32_t)hook);
    auto_close int program =
        api.bpf_prog_load(BPF_PROG_TYPE_LSM, NULL, WATCH_LICENCE, allow, array_length(allow), &options);
    if (program < 0)
        return error_set(
            err,
            "this kernel %s eBPF programs for a cgroup's security hooks; use a kernel that takes them, as Debian 12's does",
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

int watch_check_files(struct error *err)
{
    return check_security_module(err) < 0 ? -1 : try_empty_program(err);
}

static int load(struct bpf_object *object, bool for_programs, bool for_files, struct error *err)
{
    for (struct bpf_program *program = NULL; (program = api.bpf_object__next_program(object, program));)
        api.bpf_program__set_autoload(program, for_files);
    array_each (name, exec_hook_programs)
        api.bpf_program__set_autoload(api.bpf_object__find_program_by_name(object, *name), for_programs);
    if (api.bpf_object__load(object) < 0)
        return error_set(err, "the kernel did not take the eBPF programs (%s); --debug shows why",
                         strerror(errno));
    return 0;
}

static int add_bind(const struct bpf_program *adder, const struct watched_mount *mount, struct error *err)
{
    struct watch_bind bind = {0};
    if (snprintf(bind.destination, sizeof bind.destination, "%s", mount->point) >= WATCH_NAME_BYTES)
        return error_set(err, "the mount point %.100s... is longer than %d bytes; shorten it", mount->point,
                         WATCH_NAME_BYTES - 1);
    uint64_t arguments[] = {(uint64_t)mount->fd, (uintptr_t)&bind};
    LIBBPF_OPTS(bpf_test_run_opts, call, .ctx_in = arguments, .ctx_size_in = sizeof arguments);
    if (api.bpf_prog_test_run_opts(api.bpf_program__fd(adder), &call) < 0 || call.retval != 0)
        return error_set(err, "the kernel did not take the mount at %s; use fewer mounts", mount->point);
    return 0;
}

static int keep(struct arena *arena, struct watch_descriptors *descriptors, enum watch_part part, int fd)
{
    if (fd >= 0)
        *list_add(arena, descriptors) = (struct watch_descriptor){part, fd};
    return fd;
}

static int copy_map(const struct bpf_object *object, const char *name)
{
    return fcntl(api.bpf_object__find_map_fd_by_name(object, name), F_DUPFD_CLOEXEC, 0);
}

static int make_exec_hook(const struct bpf_object *object, struct exec_hook *hook, struct error *err)
{
    if ((hook->rings = copy_map(object, "all_rings")) < 0 ||
        (hook->losses = copy_map(object, "all_losses")) < 0)
        return error_errno(err, "keep the eBPF maps");
    for (size_t i = 0; i < EXEC_HOOK_PROGRAMS; i++) {
        int program =
            api.bpf_program__fd(api.bpf_object__find_program_by_name(object, exec_hook_programs[i]));
        hook->links[i] = api.bpf_raw_tracepoint_open("sched_process_exec", program);
        if (hook->links[i] < 0)
            return error_errno(err, "attach the eBPF program %s", exec_hook_programs[i]);
    }
    return 0;
}

/* The supervisor gets only the links. With the hook's maps it could reach other containers' reports. */
static int watch_programs(struct arena *arena, const struct bpf_object *object, uint64_t cgroup_id,
                          struct exec_hook *hook, struct watch_descriptors *descriptors, struct error *err)
{
    if (hook->rings < 0 && make_exec_hook(object, hook, err) < 0)
        return -1;
    array_each (link, hook->links)
        keep(arena, descriptors, WATCH_HOOK, fd_take(link));
    return exec_hook_add(hook, cgroup_id, api.bpf_object__find_map_fd_by_name(object, "ring"),
                         api.bpf_object__find_map_fd_by_name(object, "losses"), err);
}

static int watch_files(struct arena *arena, const struct bpf_object *object,
                       const struct watch_request *request, struct watch_descriptors *descriptors,
                       struct error *err)
{
    const struct bpf_program *adder = api.bpf_object__find_program_by_name(object, "add_bind");
    list_each (mount, request->mounts)
        if (add_bind(adder, mount, err) < 0)
            return -1;

    for (struct bpf_program *program = NULL; (program = api.bpf_object__next_program(object, program));) {
        if (api.bpf_program__type(program) != BPF_PROG_TYPE_LSM)
            continue;
        int link = api.bpf_link_create(api.bpf_program__fd(program), request->cgroup, BPF_LSM_CGROUP, NULL);
        if (keep(arena, descriptors, WATCH_HOOK, link) >= 0)
            continue;
        if (errno == E2BIG)
            return error_set(err, "another program uses some of the kernel's ten security hooks for cgroups; "
                                  "stop it, or watch only programs");
        return error_errno(err, "attach the eBPF program %s", api.bpf_program__name(program));
    }
    return 0;
}

static int attach(struct arena *arena, struct bpf_object *object, const struct watch_request *request,
                  struct watch_descriptors *descriptors, struct error *err)
{
    __attribute__((cleanup(exec_hook_close))) struct exec_hook hook = NO_EXEC_HOOK;
    bool needs_hook = request->programs && !exec_hook_find(&hook), has_files = request->mounts.count > 0;
    if (load(object, needs_hook, has_files, err) < 0)
        return -1;
    if (keep(arena, descriptors, WATCH_LOSSES, copy_map(object, "losses")) < 0 ||
        keep(arena, descriptors, WATCH_RING, copy_map(object, "ring")) < 0)
        return error_errno(err, "keep the eBPF maps");

    if (request->programs && watch_programs(arena, object, request->cgroup_id, &hook, descriptors, err) < 0)
        return -1;
    return has_files ? watch_files(arena, object, request, descriptors, err) : 0;
}

int watch_attach(struct arena *arena, const struct watch_request *request,
                 struct watch_descriptors *descriptors, struct error *err)
{
    struct bpf_object *object =
        api.bpf_object__open_mem(watch_object, (uintptr_t)watch_object_end - (uintptr_t)watch_object, NULL);
    if (!object)
        return error_errno(err, "read the eBPF programs");
    int result = attach(arena, object, request, descriptors, err);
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

int watch_attach(struct arena *arena, const struct watch_request *request,
                 struct watch_descriptors *descriptors, struct error *err)
{
    (void)arena, (void)request, (void)descriptors;
    return watch_check_host(err);
}

#endif
