"""A containerd at its usual paths, which the lane has to itself, and its client."""
import itertools
from pathlib import Path

from . import command, lane
from .engine import IMAGE, installed, pack_image, pack_rootfs

CONFIG = Path("/etc/containerd/config.toml")
SOCKET = Path("/run/containerd/containerd.sock")
WITHOUT_KUBERNETES = 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n'
# The short name is the one that the manual uses.
IMAGE_NAMES = [IMAGE, "docker.io/library/busybox:latest"]


class Containerd:
    # ctr puts a container in the cgroup /NAMESPACE/ID.
    def __init__(self, daemons, namespace=lane.CGROUP.lstrip("/")):
        self.daemons = daemons
        self.namespace = namespace
        self._ids = (f"c{number}" for number in itertools.count())

    def __call__(self, *args, **options):
        return command.run([installed("ctr"), "--namespace", self.namespace, *args], **options)

    def start(self):
        self.daemons.start("containerd", [], lambda: SOCKET.exists() and self("version").code == 0)

    def import_image(self, rootfs, names=IMAGE_NAMES, **config):
        folder = self.daemons.folder
        layer = pack_rootfs(rootfs, folder / "layer.tar")
        self("images", "import", pack_image(layer, folder / "image.tar", names, **config)).ok()

    def run(self, *args, flags=(), runtime="/usr/local/bin/agentrt", **options):
        return self("run", "--rm", "--runc-binary", runtime, *flags, IMAGE, next(self._ids), *args, **options)

    def launch(self, script="exec sleep 1000", *flags):
        """Returns the id of a running container."""
        container = next(self._ids)
        self("run", "--detach", "--null-io", "--runc-binary", "/usr/local/bin/agentrt", *flags, IMAGE, container,
             "sh", "-c", script).ok()
        return container

    def exec(self, container, *args, flags=(), **options):
        return self("tasks", "exec", "--exec-id", next(self._ids), *flags, container, *args, **options)

    def status(self, container):
        rows = (line.split() for line in self("tasks", "list").ok().splitlines())
        return next(row[2] for row in rows if row[0] == container)

    def remove_containers(self):
        for task in self("tasks", "list", "--quiet").ok().split():
            self("tasks", "delete", "--force", task)
        if containers := self("containers", "list", "--quiet").ok().split():
            self("containers", "delete", *containers).ok()
