"""The runtimes under comparison, each with a bundle that gives the same container."""
import copy
import os
import shutil
import sys
from pathlib import Path

from harness import cgroups, command, lane
from harness.bundle import Bundle, capture
from harness.rootfs import make_rootfs
from harness.runtime import Runtime


class Contender:
    def __init__(self, name, program, folder, template):
        self.name = name
        # On a tmpfs, as on a real host.
        Path("/run", f"bench-{name}").mkdir(exist_ok=True)
        self.runtime = Runtime(Path(program), Path("/run", f"bench-{name}"))
        self.version = command.run([program, "--version"]).ok().splitlines()[0].split()[-1]
        self.bundle = Bundle(folder, template)

    def use(self, config):
        self.bundle.config = config
        self.bundle.set("linux.cgroupsPath", self.bundle.cgroup).save()

    def variant(self):
        """Another bundle with the same root, and a config to change."""
        bundle = Bundle(self.bundle.path.parent)
        bundle.config = copy.deepcopy(self.bundle.config)
        return bundle.set("root.path", str(self.bundle.rootfs)).set("linux.cgroupsPath", bundle.cgroup)


def docker_config():
    """What Docker sends, seccomp profile included, less the parts that need its daemon."""
    config = capture("docker-default")
    del config["hooks"]
    config["root"]["path"] = "rootfs"
    config["process"]["args"] = ["/bin/true"]
    config["mounts"] = [mount for mount in config["mounts"] if mount["type"] != "bind"]
    return config


def find_contenders(folder):
    template = make_rootfs(folder / "rootfs")
    ours = Contender("agentrt", lane.BUILD / "agentrt", folder, template)
    ours.use(docker_config())
    contenders = [ours]
    programs = {"runc": os.environ.get("RUNC"), "crun": os.environ.get("CRUN")}
    if "DEBIAN_CRUN" in os.environ:
        programs["Debian's crun"] = os.environ["DEBIAN_CRUN"]
    for name, program in programs.items():
        if not program:
            print(f"{name} was not found, and is left out", file=sys.stderr)
            continue
        peer = Contender(name, program, folder, template)
        # agentrt hardens the config while it is timed; the peers are handed the result.
        config = ours.runtime.explain(ours.bundle)["config"]
        # The sources of our own mounts exist only once agentrt creates the container.
        config["mounts"] = [mount for mount in config["mounts"] if "x-agentrt.own" not in mount.get("options", ())]
        if name == "crun" and cgroups.UNIFIED:
            del config["linux"]["resources"]["devices"]  # conda-forge's build cannot load them
        peer.use(config)
        contenders.append(peer)
    ours.peers = contenders[1:]
    if (program := lane.BUILD / "released/programs/agentrt").exists():
        contenders.append(Contender("released", program, folder, template))
        contenders[-1].use(docker_config())
    if program := shutil.which("bwrap"):
        contenders.append(Contender("bubblewrap", program, folder, template))
    return contenders
