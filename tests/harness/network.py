"""A small internet of the test's own, in namespaces that lead nowhere else, at documentation addresses.

    container ---- lane (the host; routes) ---- world (every test host)
"""
import contextlib
import ctypes
import itertools
import os
import socket
import struct
import subprocess
from pathlib import Path

CLONE_NEWNET = 0x40000000

WEB, WEB6 = "203.0.113.10", "2001:db8:1::10"
OTHER, OTHER6 = "203.0.113.20", "2001:db8:1::20"
RESOLVER = "203.0.113.53"
PRIVATE, LINK_LOCAL = "10.99.0.10", "169.254.77.10"
HOST, HOST6 = "203.0.113.1", "2001:db8:1::1"

_serial = itertools.count(1)


def ip(script, namespace=None):
    subprocess.run(["ip", *(["-n", namespace] if namespace else []), "-batch", "-"], input=script, text=True,
                   check=True)


def dns_query(name, kind=1):
    labels = name.encode().split(b".") if isinstance(name, str) else name
    return (struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + b"".join(bytes([len(label)]) + label for label in labels)
            + struct.pack("!BHH", 0, kind, 1))


def dns_records(answer):
    """The data of an answer's records, whose names must be pointers. None if it reports an error."""
    at, found = answer.index(0, 12) + 5, []
    for _ in range(answer[7]):
        length = int.from_bytes(answer[at + 10:at + 12], "big")
        found.append(answer[at + 12:at + 12 + length])
        at += 12 + length
    return None if answer[3] & 15 else found


def _setns(path):
    with open(path) as file:
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), f"setns {path}")


@contextlib.contextmanager
def entered(path):
    """Sockets made meanwhile, by this thread, belong to that network namespace."""
    with open("/proc/thread-self/ns/net") as home:
        _setns(path)
        try:
            yield
        finally:
            _setns(f"/proc/self/fd/{home.fileno()}")


class Namespace:
    def __init__(self, name, pid=None):
        """A new one, or that of a process."""
        self.name = name
        self.path = f"/run/netns/{name}"
        ip(f"netns attach {name} {pid}" if pid else f"netns add {name}")
        # Addresses are usable at once.
        with entered(self.path):
            Path("/proc/sys/net/ipv6/conf/default/accept_dad").write_text("0")
        ip("link set lo up", name)

    def socket(self, address, kind=socket.SOCK_STREAM, protocol=0):
        with entered(self.path):
            return socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind, protocol)

    def close(self):
        ip(f"netns delete {self.name}")


class World(Namespace):
    def __init__(self):
        assert os.environ.get("TEST_SCRATCH"), "only inside tests/support/isolate"
        super().__init__("world")
        with entered(self.path):
            Path("/proc/sys/net/ipv4/icmp_ratemask").write_text("0")  # a closed UDP port says so every time
        self._settings = {}
        for name, value in (("ipv4/ip_forward", "1"), ("ipv6/conf/all/forwarding", "1"),
                            ("ipv6/conf/default/accept_dad", "0")):
            setting = Path("/proc/sys/net") / name
            self._settings[setting] = setting.read_text()
            setting.write_text(value)
        ip(f"""link add world type veth peer name eth0 netns world
               address add {HOST}/24 dev world
               address add {HOST6}/64 dev world
               link set world up
               route add {PRIVATE} dev world
               route add {LINK_LOCAL} dev world""")
        ip("".join(f"address add {address} dev eth0\n" for address in (
            f"{WEB}/24", f"{OTHER}/24", f"{RESOLVER}/24", PRIVATE, LINK_LOCAL, f"{WEB6}/64", f"{OTHER6}/64"))
            + f"link set eth0 up\nroute add default via {HOST}\nroute add default via {HOST6}", self.name)

    def close(self):
        ip("link delete world")
        super().close()
        for setting, value in self._settings.items():
            setting.write_text(value)


class Pod(Namespace):
    """A namespace with a way to the world, as an engine prepares one."""

    def __init__(self, pid=None):
        number = next(_serial) % 60
        super().__init__(f"pod{number}", pid)
        gateway, self.address = (f"198.51.100.{4 * number + offset}" for offset in (1, 2))
        gateway6, self.address6 = (f"2001:db8:2:{number}::{offset}" for offset in (1, 2))
        ip(f"""link add {self.name} type veth peer name eth0 netns {self.name}
               address add {gateway}/30 dev {self.name}
               address add {gateway6}/64 dev {self.name}
               link set {self.name} up""")
        ip(f"""address add {self.address}/30 dev eth0
               address add {self.address6}/64 dev eth0
               link set eth0 up
               route add default via {gateway}
               route add default via {gateway6}""", self.name)

    def ask(self, name, kind=1):
        """As a workload in it would, by UDP. Returns the answer."""
        with self.socket(RESOLVER, socket.SOCK_DGRAM) as asker:
            asker.connect((RESOLVER, 53))  # like libc, it takes no answer from elsewhere
            asker.send(dns_query(name, kind))
            return asker.recv(4096)

    def resolve(self, name):
        """The first address, "" if it has none, or None for no such name."""
        for kind, family in ((1, socket.AF_INET), (28, socket.AF_INET6)):
            if (found := dns_records(self.ask(name, kind))) != []:
                return found and socket.inet_ntop(family, found[0])
        return ""

    def connect(self, host, port):
        address = host if ":" in host or host[0].isdigit() else self.resolve(host)
        if not address:
            raise socket.gaierror(f"{host} has no address")
        connection = self.socket(address)
        try:
            connection.connect((address, port))
        except OSError:
            connection.close()
            raise
        return connection

    def exchange(self, host, port, data=b""):
        """All that comes back before the connection ends, in whatever way."""
        received = b""
        with contextlib.suppress(OSError), self.connect(host, port) as connection:
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            while part := connection.recv(1 << 16):
                received += part
        return received

    def close(self):
        ip(f"link delete {self.name}")
        super().close()
