"""A private containerd and dockerd, with agentrt registered as a runtime."""
import json
import subprocess

from . import command, lane
from .containerd import WITHOUT_KUBERNETES
from .engine import IMAGE, Daemons, installed, pack_rootfs
from .hosts import ALLOWING_POLICY
from .policy import write_policy


class Docker:
    def __init__(self, folder, config=None):
        self.folder = folder
        self.client = [installed("docker"), "--host", f"unix://{folder}/docker.sock"]
        self.config = config or folder / "daemon.json"
        self.custom = folder / "custom"
        self.daemons = Daemons(folder)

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

    def start(self, rootfs, settings=None):
        """`settings` for daemon.json replace those that register the build tree's agentrt."""
        socket = self.folder / "containerd.sock"
        (self.folder / "containerd.toml").write_text(WITHOUT_KUBERNETES)
        self.daemons.start("containerd", ["--config", self.folder / "containerd.toml", "--address", socket],
                           socket.exists)

        if settings is None:
            path = str(lane.BUILD / "agentrt")
            brief = write_policy(self.folder, {"profiles": {"default": {"limits": {"timeout": "3s"}}}})
            (self.folder / "network").mkdir()
            allowing = write_policy(self.folder / "network", ALLOWING_POLICY)
            # For a test to overwrite.
            self.custom.mkdir()
            custom = write_policy(self.custom, {})
            settings = {"runtimes": {"agentrt-allowing": {"path": path, "runtimeArgs": ["--policy", str(allowing)]},
                                     "agentrt-allowing-root": {
                                         "path": path, "runtimeArgs": ["--policy", str(allowing), "--profile", "root"]},
                                     "agentrt-custom": {"path": path, "runtimeArgs": ["--policy", str(custom)]},
                                     "agentrt": {"path": path},
                                     "agentrt-dev": {"path": path, "runtimeArgs": ["--profile", "dev"]},
                                     "agentrt-brief": {"path": path, "runtimeArgs": ["--policy", str(brief)]}}}
        settings = {"hosts": [self.client[2]], "containerd": str(socket), "cgroup-parent": lane.CGROUP,
                    "exec-opts": ["native.cgroupdriver=cgroupfs"], **settings}
        # Old daemons lower their OOM score by default, which a confined test host may not.
        if "--oom-score-adjust" in command.run([installed("dockerd"), "--help"]).out:
            settings["oom-score-adjust"] = 0
        self.config.write_text(json.dumps(settings))
        self.daemons.start("dockerd", ["--config-file", self.config], lambda: self("version").code == 0)
        self("import", pack_rootfs(rootfs, self.folder / "image.tar"), IMAGE).ok()

    def stop(self):
        self.daemons.stop()
