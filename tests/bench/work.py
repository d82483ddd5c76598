"""What a container costs its workload: jobs that are timed from inside, under each profile and under runc.

$BENCH_JOBS can name some of them. Each ratio is the median of the rounds' ratios.
"""
import contextlib
import io
import json
import os
import random
import statistics
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import lane
from harness.bundle import Bundle
from harness.hosts import Hosts
from harness.network import Pod
from harness.policy import write_policy
from harness.runtime import Runtime

from .contenders import docker_config

PROFILES = ("default", "dev", "workbench")
REGISTRY = "web.example.com"
OWNER = 1000
PACKAGES, INSTALLED_PACKAGES = 200, 20


@dataclass
class Job:
    title: str
    script: str
    share: float  # of the rounds
    prepare: str = ":"  # before each sample, and not timed
    is_cold: bool = False  # each sample gets a new container on a new overlay. The page cache stays warm.
    has_plain_root: bool = False
    needs_registry: bool = False
    is_dockers: bool = False  # where `dev` has to leave the engine's overlay beneath its own


WALK = "grep -r absent {} || (($? == 1))"
IN_COPY = "cd $(mktemp -d -p .); cp ../{}/* ."
JOBS = {
    "walk": Job("open 10,000 files in an overlay root", WALK.format("/app/node_modules"), 0.12),
    "walk-first": Job("the same, first in a new container", WALK.format("/app/node_modules"), 0.03, is_cold=True),
    "walk-docker": Job("the same in Docker's overlay", WALK.format("/app/node_modules"), 0.05, is_dockers=True),
    "walk-plain": Job("the same in a plain root", WALK.format("/app/node_modules"), 0.07, has_plain_root=True),
    "walk-bind": Job("the same in a bound directory", WALK.format("/workspace/checkout/packages"), 0.1),
    # An index records the owners that Git sees, so each container has its own.
    "git": Job("git status of 10,000 files", "git -C checkout status --short", 0.12,
               "export GIT_INDEX_FILE=/tmp/index; [ -e /tmp/index ] || cp checkout/.git/index /tmp"),
    "python": Job("import pandas in a new container", "python3 -c 'import pandas'", 0.04, is_cold=True),
    "compile": Job("make -j2 of 8 C files", "make --silent --jobs 2 $(seq -f %g.o 8)", 0.04,
                   IN_COPY.format("program")),
    "npm": Job("npm install of 1,000 files", "npm install --silent", 0.02,
               IN_COPY.format("project"), is_cold=True, needs_registry=True),
}


def package_files(number):
    return {f"lib/part{part}/inner/file{file}.js": f"exports.name = '{number} {part} {file}';\n" * 20
            for part in range(5) for file in range(10)}


def write_files(top, files):
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)


def write_packages(top):
    for number in range(PACKAGES):
        write_files(top / f"package{number}", package_files(number))


def publish(top):
    """Makes a registry of static files. Returns the dependencies of a project that wants them all."""
    top.mkdir()
    for number in range(INSTALLED_PACKAGES):
        name = f"package{number}"
        package = {"name": name, "version": "1.0.0"}
        with tarfile.open(top / f"{name}.tgz", "w:gz") as archive:
            for path, text in {"package.json": json.dumps(package), **package_files(number)}.items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        package["dist"] = {"tarball": f"https://{REGISTRY}/npm/{name}.tgz"}
        (top / name).write_text(json.dumps({"name": name, "dist-tags": {"latest": "1.0.0"},
                                            "versions": {"1.0.0": package}}))
    return {f"package{number}": "1.0.0" for number in range(INSTALLED_PACKAGES)}


def make_workspace(top, dependencies):
    write_packages(top / "checkout/packages")
    subprocess.run("git init -q && git add . && git -c gc.auto=0 -c user.name=a -c user.email=a@example.com "
                   "commit -qm first", shell=True, cwd=top / "checkout", check=True)
    headers = "".join(f"#include <{name}.h>\n" for name in "stdio stdlib unistd pthread signal netdb math".split())
    write_files(top, {f"program/{n}.c": f'{headers}int f{n}(void) {{ return puts("{n}"); }}\n' for n in range(1, 9)})
    write_files(top, {"project/package.json": json.dumps({"dependencies": dependencies})})
    subprocess.run(["chown", "-R", f"{OWNER}:{OWNER}", top], check=True)


def make_layer(top, tools, hosts):
    """The image's top layer. With the tools' /usr bound into it, it is also a whole root."""
    write_packages(top / "app/node_modules")
    write_files(top, {
        "etc/gitconfig": "[safe]\ndirectory = *\n",
        "registry.pem": hosts.certificate.read_text(),
        "npmrc": f"registry=https://{REGISTRY}/npm/\ncafile=/registry.pem\naudit=false\nupdate-notifier=false\n"})
    for link in tools.iterdir():
        if link.is_symlink():
            (top / link.name).symlink_to(os.readlink(link))


@contextlib.contextmanager
def mounted(place, *words):
    place.mkdir(exist_ok=True)
    subprocess.run(["mount", *words, place], check=True)
    try:
        yield place
    finally:
        subprocess.run(["umount", place], check=True)


class Scene:
    """What all sides share. It is on an ext4 in memory, so that no time goes to waiting for a disk."""

    def __init__(self, cleanup, tools):
        self.tools = tools
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=lane.SCRATCH)))
        image = cleanup.enter_context(tempfile.NamedTemporaryFile(dir="/dev/shm")).name
        subprocess.run(["mkfs.ext4", "-q", "-N", "100000", image, "1G"], stdout=subprocess.DEVNULL, check=True)
        self.disk = cleanup.enter_context(mounted(self.folder / "disk", "-o", "loop", image))
        self.hosts = cleanup.enter_context(contextlib.closing(Hosts(self.folder)))
        self.hosts.ttl = 60
        self.layer, self.workspace = self.disk / "layer", self.disk / "workspace"
        make_layer(self.layer, tools, self.hosts)
        make_workspace(self.workspace, publish(self.hosts.files / "npm"))
        self.policy = write_policy(self.folder, {"profiles": {name: {"network": {"allow": [REGISTRY]}}
                                                              for name in PROFILES}})
        self.disk.chmod(0o700)

    def bundle(self):
        bundle = Bundle(self.disk)
        bundle.config = docker_config()
        bundle.set("linux.cgroupsPath", bundle.cgroup).set("process.cwd", "/workspace").command("sleep", "9999")
        bundle.set("process.env", ["PATH=/usr/bin", "NPM_CONFIG_USERCONFIG=/npmrc"])
        return bundle.bind(self.workspace, "/workspace").bind(self.hosts.resolv_conf, "/etc/resolv.conf", "ro")


class Side:
    """A runtime with its settings, which has at most one container at a time."""

    def __init__(self, scene, runtime, resources=None):
        self.scene, self.runtime, self.resources = scene, runtime, resources
        self.cleanup = contextlib.ExitStack()
        self.container = None

    def restart(self, job):
        self.cleanup.close()
        scene, bundle = self.scene, self.scene.bundle()
        if self.resources:
            bundle.linux["resources"] |= self.resources
        if job.is_dockers:
            write_files(Path("/var/lib/docker/containers", bundle.id), {"hosts": ""})
            bundle.bind(f"/var/lib/docker/containers/{bundle.id}/hosts", "/etc/hosts")
        if job.has_plain_root:
            bundle.set("root.path", str(scene.layer)).bind(scene.tools / "usr", "/usr", "ro")
        else:
            for name in ("upper", "work"):
                (bundle.path / name).mkdir()
            layers = f"lowerdir={scene.layer}:{scene.tools},upperdir={bundle.path}/upper,workdir={bundle.path}/work"
            self.cleanup.enter_context(mounted(bundle.rootfs, "-t", "overlay", "-o", layers, "overlay"))
        if job.needs_registry:
            bundle.namespace("network", self.cleanup.enter_context(contextlib.closing(Pod())).path)
        self.container = self.runtime.create(bundle)
        self.cleanup.callback(self.container.delete, "--force")
        self.container.start().ok()

    def milliseconds(self, job):
        if job.is_cold:
            self.restart(job)
        script = f"{job.prepare}; from=$EPOCHREALTIME; {job.script}; echo $from $EPOCHREALTIME"
        started, ended = map(float, self.container.exec("bash", "-ec", script).ok().split())
        return (ended - started) * 1000


def pair_up(scene, ours, runc):
    """For each profile, its side and runc's with the same limits."""
    pairs, peers = {}, {}
    for profile in PROFILES:
        runtime = Runtime(ours.program, ours.root.parent)
        runtime.flags = ["--policy", scene.policy, "--profile", profile]
        planned = runtime.explain(scene.bundle().set("root.path", str(scene.layer)))["config"]["linux"]["resources"]
        limits = {kind: planned[kind] for kind in ("memory", "cpu", "pids")}
        pairs[profile] = Side(scene, runtime), peers.setdefault(str(limits), Side(scene, runc, limits))
    return pairs


def compare(job, pairs, rounds):
    sides = list({side for pair in pairs.values() for side in pair})
    with contextlib.ExitStack() as cleanup:
        for side in sides:
            cleanup.push(side.cleanup)
            if not job.is_cold:
                side.restart(job)
        # To fill the caches. Cold jobs share the page cache, and no other.
        for side in sides[:1] if job.is_cold else sides:
            side.milliseconds(job)
        samples = [{side: side.milliseconds(job) for side in random.sample(sides, len(sides))}
                   for _ in range(max(2, round(rounds * job.share)))]
    return {"ms under runc": statistics.median(sample[pairs["dev"][1]] for sample in samples)} | {
        f"{profile} to runc": statistics.median(sample[ours] / sample[peer] for sample in samples)
        for profile, (ours, peer) in pairs.items()}


def take(contender, rounds):
    runc = next((peer.runtime for peer in contender.peers if peer.name == "runc"), None)
    if not runc or not os.environ.get("WORKLOADS_ROOT"):
        print("the jobs need runc and $WORKLOADS_ROOT, and are left out", file=sys.stderr)
        return {}
    with contextlib.ExitStack() as cleanup:
        pairs = pair_up(Scene(cleanup, Path(os.environ["WORKLOADS_ROOT"])), contender.runtime, runc)
        return {JOBS[name].title: compare(JOBS[name], pairs, rounds)
                for name in os.environ.get("BENCH_JOBS", " ".join(JOBS)).split()}
