/* The workload of the tier tests, for Linux and WASI: job [STEP ARGUMENT]... Each step prints one line. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifndef __wasi__
#include <signal.h>
#endif

static void say(const char *text)
{
    puts(text);
}

static void complain(const char *text)
{
    fprintf(stderr, "%s\n", text);
}

static void print_variable(const char *name)
{
    const char *value = getenv(name);
    puts(value ? value : "unset");
}

/* The first line; of stdin for "-". */
static void read_file(const char *path)
{
    char line[256];
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "r");
    if (file && fgets(line, sizeof line, file))
        printf("%.*s\n", (int)strcspn(line, "\n"), line);
    else
        puts("unreadable");
    if (file && file != stdin)
        fclose(file);
}

static void write_file(const char *path)
{
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    puts(file >= 0 && write(file, "data", 4) == 4 && close(file) == 0 ? "written" : "unwritable");
}

/* As `write`, but to a file that exists, and without truncating it. */
static void change_file(const char *path)
{
    int file = open(path, O_RDWR);
    puts(file >= 0 && write(file, "data", 4) == 4 && close(file) == 0 ? "written" : "unwritable");
}

static void allocate(const char *mebibytes)
{
    static volatile char *block;
    for (long left = strtol(mebibytes, NULL, 10); left > 0; left--) {
        if (!(block = malloc(1 << 20)))
            exit(ENOMEM);
        for (int at = 0; at < 1 << 20; at += 4096)
            block[at] = 1;
    }
    puts("allocated");
}

static void end(const char *code)
{
    exit((int)strtol(code, NULL, 10));
}

static void crash(const char *text)
{
    puts(text);
    __builtin_trap();
}

/* Where a signal can be caught, SIGTERM makes the exit code 15. */
static void wait_for_signal(const char *text)
{
#ifndef __wasi__
    signal(SIGTERM, _exit);
#endif
    puts(text);
    for (;;)
        sleep(1000);
}

static const struct {
    const char *name;
    void (*run)(const char *argument);
} steps[] = {
    {"say", say},        {"change", change_file},   {"complain", complain}, {"env", print_variable},
    {"read", read_file}, {"write", write_file},     {"allocate", allocate}, {"exit", end},
    {"crash", crash},    {"wait", wait_for_signal},
};

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int at = 1; at + 1 < argc; at += 2)
        for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
            if (strcmp(argv[at], steps[i].name) == 0)
                steps[i].run(argv[at + 1]);
    return 0;
}
