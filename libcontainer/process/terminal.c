#include "libcontainer/process/terminal.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "libcontainer/rootfs/resolve.h"
#include "specs/base/fd.h"

void terminal_close(struct terminal *terminal)
{
    fd_close(&terminal->master);
    fd_close(&terminal->peer);
}

int terminal_open(int root, const struct oci_console_size *size, uint32_t owner, struct terminal *terminal,
                  struct error *err)
{
    struct statfs system;
    auto_close int devpts = root_open_real(root, "/dev/pts");
    if (devpts < 0 || fstatfs(devpts, &system) < 0 || system.f_type != DEVPTS_SUPER_MAGIC)
        return error_set(err, "process.terminal: needs a devpts mount at /dev/pts");

    /*
     * Get the peer from the master's descriptor. A name in /dev/pts could have been replaced with something
     * else (CVE-2025-52565).
     */
    const int unlocked = 0;
    terminal->master = fd_open(devpts, "ptmx", O_RDWR | O_NOCTTY, RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS);
    if (terminal->master < 0 || ioctl(terminal->master, TIOCSPTLCK, &unlocked) < 0 ||
        (terminal->peer = ioctl(terminal->master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0)
        return error_errno(err, "open a pseudo-terminal");

    struct winsize window = {.ws_row = (unsigned short)size->height, .ws_col = (unsigned short)size->width};
    if (ioctl(terminal->master, TIOCSWINSZ, &window) < 0 || fchown(terminal->peer, owner, (gid_t)-1) < 0)
        return error_errno(err, "prepare the pseudo-terminal");
    return 0;
}

int terminal_adopt(const struct terminal *terminal, struct error *err)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (dup2(terminal->peer, fd) < 0)
            return error_errno(err, "dup2");
    return ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0 ? error_errno(err, "take the terminal") : 0;
}

int terminal_send(const char *socket_path, int master, struct error *err)
{
    static const char name[] = "/dev/ptmx"; /* receivers expect a name beside the descriptor */
    auto_close int connection = fd_connect(socket_path, SOCK_STREAM, err);
    if (connection < 0)
        return error_context(err, "--console-socket");
    return fd_send(connection, name, sizeof name - 1, master) < 0 ? error_errno(err, "--console-socket: send")
                                                                  : 0;
}
