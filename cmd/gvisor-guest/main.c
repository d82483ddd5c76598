/*
 * The start of every process under gVisor's kernel: it does what runsc leaves out, and becomes the program.
 * It is static, so nothing in the image or the environment runs before the seccomp filters are loaded.
 */
#include <errno.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/isolation/gvisor/protocol.h"
#include "specs/oci_process.h"

#define MAX_FILTERS 2 /* the baseline, and the config's own */

/* All are read first, because one may forbid reading. */
static int load_filters(void)
{
    static struct sock_filter code[MAX_FILTERS][BPF_MAXINSNS];
    struct sock_fprog programs[MAX_FILTERS];
    size_t count = 0;
    FILE *file = fopen(GVISOR_FILTERS_INSIDE, "re");
    if (!file)
        return -1;
    bool is_whole = true;
    for (uint32_t length; is_whole && fread(&length, sizeof length, 1, file) == 1; count++) {
        is_whole = count < MAX_FILTERS && length <= BPF_MAXINSNS &&
                   fread(code[count], sizeof **code, length, file) == length;
        if (is_whole)
            programs[count] = (struct sock_fprog){(unsigned short)length, code[count]};
    }
    is_whole = is_whole && count && feof(file);
    fclose(file);
    errno = EIO;
    if (!is_whole || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &programs[i]) < 0)
            return -1;
    return 0;
}

/* Unlike execvp, it hands no file to a shell. Returns the error. */
static int execute(char **args)
{
    if (strchr(args[0], '/')) {
        execv(args[0], args);
        return errno;
    }
    const char *search = getenv("PATH");
    for (const char *rest = search ? search : USUAL_PATH; *rest; rest += strspn(rest, ":")) {
        char path[PATH_MAX];
        int length = (int)strcspn(rest, ":");
        if (length && snprintf(path, sizeof path, "%.*s/%s", length, rest, args[0]) < PATH_MAX &&
            execv(path, args) < 0 && errno != ENOENT && errno != ENOTDIR && errno != EACCES)
            return errno;
        rest += length;
    }
    return ENOENT;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: " GVISOR_GUEST " UMASK PROGRAM [ARGUMENT...]\n", stderr);
        return 2;
    }
    umask((mode_t)strtoul(argv[1], NULL, 8));
    if (load_filters() < 0) {
        perror("agentrt: load the seccomp filters under gVisor");
        return 125;
    }
    int code = execute(argv + 2);
    fprintf(stderr, "agentrt: exec: \"%s\": %s\n", argv[2], strerror(code));
    return code == ENOENT ? 127 : 126;
}
