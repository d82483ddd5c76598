/*
 * Makes the raw system calls that a shell cannot, from inside a test container. Linked statically. Each
 * command prints "ok" or the name of the error.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int report(long result)
{
    puts(result < 0 ? strerrorname_np(errno) : "ok");
    return 0;
}

static unsigned long number(const char *text)
{
    return strtoul(text, NULL, 0);
}

/* syscall NUMBER [ARGUMENT...]: an argument that starts with a slash or a dot is passed as a path. */
static int make_syscall(char **words)
{
    unsigned long values[7] = {0};

    for (size_t i = 0; i < 7 && words[i]; i++)
        values[i] = strspn(words[i], "/.") ? (unsigned long)words[i] : number(words[i]);
    return report(syscall((long)values[0], values[1], values[2], values[3], values[4], values[5], values[6]));
}

/* landlocked NUMBER [ARGUMENT...]: the same, after giving up the right to make or write any file. */
static int make_syscall_under_landlock(char **words)
{
    struct landlock_ruleset_attr rules = {.handled_access_fs =
                                              LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG};
    long ruleset = syscall(SYS_landlock_create_ruleset, &rules, sizeof rules, 0);

    if (ruleset < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
        return report(-1);
    return make_syscall(words);
}

/* result NUMBER ARGUMENT: prints what the call returns. */
static int show_result(char **words)
{
    printf("%ld\n", syscall((long)number(words[0]), words[1] ? number(words[1]) : 0, 0, 0, 0, 0));
    return 0;
}

/* repeat COUNT NUMBER [ARGUMENT]: first prints how many of the calls ended as the last one did. */
static int repeat_syscall(char **words)
{
    unsigned long alike = 0, argument = words[1] && words[2] ? number(words[2]) : 0;
    int last_error = 0;

    for (unsigned long left = words[1] ? number(words[0]) : 0; left > 0; left--) {
        int error = syscall((long)number(words[1]), argument, 0, 0) < 0 ? errno : 0;

        alike = error == last_error ? alike + 1 : 1;
        last_error = error;
    }
    printf("%lu ", alike);
    errno = last_error;
    return report(last_error ? -1 : 0);
}

/* open PATH r|w: neither creates nor truncates. */
static int open_path(char **words)
{
    int access = words[1] && words[1][0] == 'w' ? O_WRONLY : O_RDONLY;

    return report(open(words[0], access | O_NONBLOCK | O_NOCTTY));
}

/* show PATH: as cat would, but busybox gives up a setuid bit's privilege. */
static int show_file(char **words)
{
    FILE *file = fopen(words[0], "r");

    for (int byte; file && (byte = getc(file)) != EOF;)
        putchar(byte);
    return file ? fclose(file) : report(-1);
}

/* setcap PATH: gives the file CAP_SETUID. */
static int set_file_capability(char **words)
{
    const unsigned char value[20] = {1, 0, 0, 2, 1 << 7};

    return report(syscall(SYS_setxattr, words[0], "security.capability", value, sizeof value, 0));
}

/* descriptors LIMIT: lists those open below LIMIT, without opening another as ls would. */
static int list_descriptors(char **words)
{
    int limit = (int)number(words[0]);

    for (int fd = 0; fd < limit; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            printf("%d\n", fd);
    return 0;
}

/* allocate MEBIBYTES */
static int touch_memory(char **words)
{
    size_t size = number(words[0]) << 20;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        return report(-1);
    memset(memory, 1, size);
    return report(0);
}

/* fork COUNT: the children last until the container ends. */
static int fork_children(char **words)
{
    for (unsigned long left = number(words[0]); left > 0; left--) {
        pid_t child = fork();

        if (child < 0)
            return report(-1);
        if (child == 0) {
            pause();
            _exit(0);
        }
    }
    return report(0);
}

/* fail NUMBER ERRNO PROGRAM [ARGUMENT...]: becomes the program, for which that call then fails. Needs root.
 */
static int fail_syscall(char **words)
{
    if (!words[1] || !words[2])
        return 2;
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)number(words[0]), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)number(words[1])),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof(code) / sizeof(code[0]), code};

    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0)
        execvp(words[2], words + 2);
    perror("probe fail");
    return 2;
}

/* count SIGNAL LAST: prints "ready", then how often SIGNAL came before the signal LAST. */
static int count_signals(char **words)
{
    sigset_t both;
    int count = 0, last = words[1] ? (int)number(words[1]) : SIGTERM;

    sigemptyset(&both);
    sigaddset(&both, (int)number(words[0]));
    sigaddset(&both, last);
    sigprocmask(SIG_BLOCK, &both, NULL);
    puts("ready");
    fflush(stdout);
    for (int caught; (caught = sigwaitinfo(&both, NULL)) != last;)
        count += caught > 0;
    printf("%d\n", count);
    return 0;
}

static const struct {
    const char *name;
    int (*run)(char **words);
} commands[] = {
    {"syscall", make_syscall},  {"open", open_path},      {"descriptors", list_descriptors},
    {"allocate", touch_memory}, {"fork", fork_children},  {"repeat", repeat_syscall},
    {"fail", fail_syscall},     {"show", show_file},      {"setcap", set_file_capability},
    {"result", show_result},    {"count", count_signals}, {"landlocked", make_syscall_under_landlock},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 2 && i < sizeof(commands) / sizeof(commands[0]); i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run(argv + 2);
    fputs(
        "usage: probe syscall|repeat|open|descriptors|allocate|fork|fail|show|setcap|result|count|landlocked ARGUMENT...\n",
        stderr);
    return 2;
}
