"""What the engine lanes share: daemons, images, and an agentrt installed in the lane's own system."""
import hashlib
import io
import json
import os
import platform
import shutil
import subprocess
import tarfile
from pathlib import Path

from . import broken, command, lane, procfs
from .wait import settles

IMAGE = "localhost/busybox:test"
POLITE = "trap 'exit 5' TERM; echo ready; sleep 1000 & wait"


def installed(name):
    # The distribution's client matches the distribution's daemon.
    path = shutil.which(name, path="/usr/sbin:/usr/bin") or shutil.which(name)
    assert path, f"{name} is needed: see contrib/install-packages"
    return path


def install_build():
    assert lane.OWN_SYSTEM, "this would change the host: run the lane through tests/run"
    command.run(["cmake", "--install", lane.BUILD, "--prefix", "/usr/local"]).ok()
    program = Path("/usr/local/bin/agentrt")
    if lane.BROKEN:
        broken.put_at(program)
    return program


def agentrt_processes():
    """The runtime and its helper programs, whatever namespace they are in and whoever they run as."""
    found = []
    for pid in procfs.live_pids():
        try:
            name = Path(f"/proc/{pid}/comm").read_text().strip()
        except OSError:
            continue
        if name.startswith("agentrt"):
            found.append(f"{name} ({pid})")
    return found


def assert_hardened(status_text, uid=1000):
    status = procfs.parse_status(status_text)
    assert (status["Uid"].split(), status["NoNewPrivs"], status["Seccomp"]) == ([str(uid)] * 4, "1", "2")
    assert set(procfs.capabilities(status).values()) == {0}


def pack_rootfs(rootfs, path):
    with tarfile.open(path, "w") as archive:
        archive.add(rootfs, ".")
    return path


def pack_image(layer, path, names, **config):
    """Wraps a packed root as `docker save` would."""
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    digest = "sha256:" + hashlib.sha256(layer.read_bytes()).hexdigest()
    documents = {
        "config.json": {"architecture": architecture, "os": "linux", "config": {"Env": ["PATH=/bin"], **config},
                        "rootfs": {"type": "layers", "diff_ids": [digest]}},
        "manifest.json": [{"Config": "config.json", "RepoTags": names, "Layers": ["layer.tar"]}],
    }
    with tarfile.open(path, "w") as archive:
        archive.add(layer, "layer.tar")
        for name, document in documents.items():
            content, entry = json.dumps(document).encode(), tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


def cni_plugins():
    folders = [folder for folder in ("/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin")
               if os.path.exists(f"{folder}/bridge")]
    assert folders, "the CNI plugins are needed: see contrib/install-packages"
    return folders[0]


class Daemons:
    def __init__(self, folder):
        self.folder = folder
        self.running = {}

    def start(self, name, arguments, is_ready=lambda: True):
        with open(self.folder / f"{name}.log", "a") as log:
            self.running[name] = subprocess.Popen([installed(name), *arguments], stdin=subprocess.DEVNULL,
                                                  stdout=log, stderr=log)
        self.wait_for(name, is_ready)

    def wait_for(self, name, is_ready):
        settles(lambda: self.running[name].poll() is not None or is_ready(), timeout=6 * lane.TIMEOUT)
        assert is_ready(), f"{name} did not start:\n{(self.folder / f'{name}.log').read_text()[-3000:]}"

    def stop(self, *names):
        for name in names or reversed(list(self.running)):
            daemon = self.running.pop(name)
            daemon.terminate()
            if not settles(lambda: daemon.poll() is not None, timeout=lane.TIMEOUT / 4):
                daemon.kill()
