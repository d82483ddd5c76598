import fcntl
import os


def inheriting(*fds):
    """Options for a runtime call that make `fds` its descriptors 3, 4, ..."""
    def arrange():
        # Out of the way first, in case one of them already has a wanted number.
        copies = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 200) for fd in fds]
        for number, copy in enumerate(copies, start=3):
            os.dup2(copy, number)

    return {"preexec_fn": arrange, "close_fds": False}
