"""Both ends of a container's terminal: the console socket, and a pty for the foreground."""
import fcntl
import os
import select
import socket
import struct
import termios

from . import lane


class Terminal:
    """The master side of a pty."""

    def __init__(self, fd):
        self.fd = fd
        self._unread = ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.fd)

    def type(self, text):
        os.write(self.fd, text.encode())

    def expect(self, text):
        """Reads up to and including `text`, and returns that much."""
        while text not in self._unread:
            assert select.select([self.fd], [], [], lane.TIMEOUT)[0], f"no {text!r} in {self._unread!r}"
            try:
                chunk = os.read(self.fd, 65536)
            except OSError:
                chunk = b""
            assert chunk, f"closed with no {text!r} in {self._unread!r}"
            self._unread += chunk.decode(errors="replace")
        before, _, self._unread = self._unread.partition(text)
        return before + text

    def resize(self, rows, columns):
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))


def listen(path, by_full_path=False):
    """A listening Unix socket. Unless bound by its full path, the path may be of any length."""
    path.parent.mkdir(parents=True, exist_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    folder = os.open(path.parent, os.O_PATH)
    listener.bind(str(path) if by_full_path else f"/proc/self/fd/{folder}/{path.name}")
    os.close(folder)
    listener.listen()
    listener.settimeout(lane.TIMEOUT)
    return listener


def receive_terminal(listener):
    connection, _ = listener.accept()
    with connection:
        connection.settimeout(lane.TIMEOUT)
        _, fds, _, _ = socket.recv_fds(connection, 4096, 4)
    assert len(fds) == 1
    return Terminal(fds[0])


def spawn_on_terminal(runtime, *args, rows=24, columns=80):
    """Starts the runtime as a shell would, on a controlling terminal. Returns (process, terminal)."""
    master, peer = os.openpty()
    terminal = Terminal(master)
    terminal.resize(rows, columns)
    process = runtime.spawn(*args, stdin=peer, stdout=peer, stderr=peer, start_new_session=True,
                            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
    os.close(peer)
    return process, terminal
