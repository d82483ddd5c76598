"""A private containerd and dockerd, with agentrt registered as a runtime."""
import json
import shutil
import subprocess
import tarfile

from . import command, lane
from .wait import settles

IMAGE = "localhost/busybox:test"


def _installed(name):
    # The distribution's client matches the distribution's daemon.
    path = shutil.which(name, path="/usr/sbin:/usr/bin") or shutil.which(name)
    assert path, f"{name} is needed: contrib/install-packages docker"
    return path


class Docker:
    def __init__(self, folder):
        self.folder = folder
        self.client = [_installed("docker"), "--host", f"unix://{folder}/docker.sock"]
        self._daemons = []

    def __call__(self, *args, **options):
        return command.run([*self.client, *args], **options)

    def spawn(self, *args, **options):
        return subprocess.Popen([*self.client, *args], **options)

    def run(self, *args, flags=(), **options):
        return self("run", "--rm", "--runtime=agentrt", *flags, IMAGE, *args, **options)

    def sh(self, script, *flags):
        return self.run("sh", "-c", script, flags=flags).ok()

    def launch(self, script="exec sleep 1000", *flags):
        """Returns the id of a running container."""
        return self("run", "--detach", "--runtime=agentrt", *flags, IMAGE, "sh", "-c", script).ok()

    def inspect(self, container):
        return json.loads(self("inspect", container).ok())[0]

    def remove_containers(self):
        if containers := self("ps", "--all", "--quiet").ok().split():
            self("rm", "--force", "--volumes", *containers)

    def _start_daemon(self, name, arguments, is_ready):
        log = self.folder / f"{name}.log"
        with open(log, "w") as file:
            daemon = subprocess.Popen([_installed(name), *arguments], stdin=subprocess.DEVNULL, stdout=file,
                                      stderr=file)
        self._daemons.append(daemon)
        settles(lambda: daemon.poll() is not None or is_ready(), timeout=3 * lane.TIMEOUT)
        assert is_ready(), f"{name} did not start:\n{log.read_text()[-3000:]}"

    def start(self, rootfs):
        socket = self.folder / "containerd.sock"
        (self.folder / "containerd.toml").write_text(
            'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n')
        self._start_daemon("containerd", ["--config", self.folder / "containerd.toml", "--address", socket],
                           socket.exists)

        settings = {"hosts": [self.client[2]], "containerd": str(socket), "cgroup-parent": lane.CGROUP,
                    "exec-opts": ["native.cgroupdriver=cgroupfs"],
                    "runtimes": {"agentrt": {"path": str(lane.BUILD / "agentrt")},
                                 "agentrt-dev": {"path": str(lane.BUILD / "agentrt"),
                                                 "runtimeArgs": ["--profile", "dev"]}}}
        # Old daemons lower their OOM score by default, which a confined test host may not.
        if "--oom-score-adjust" in command.run([_installed("dockerd"), "--help"]).out:
            settings["oom-score-adjust"] = 0
        (self.folder / "daemon.json").write_text(json.dumps(settings))
        self._start_daemon("dockerd", ["--config-file", self.folder / "daemon.json"],
                           lambda: self("version").code == 0)

        with tarfile.open(self.folder / "image.tar", "w") as archive:
            archive.add(rootfs, ".")
        self("import", self.folder / "image.tar", IMAGE).ok()

    def stop(self):
        for daemon in reversed(self._daemons):
            daemon.terminate()
            if not settles(lambda: daemon.poll() is not None):
                daemon.kill()
