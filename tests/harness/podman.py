"""Podman with its storage in the lane, for root or for a user who exists only there."""
import json
import os
import resource
import subprocess
from pathlib import Path

from . import command, lane
from .engine import IMAGE, cni_plugins, installed, pack_rootfs

USER, UID = "agentrt-test", 61000

# No setting chooses the parent cgroup, and the default one is outside the lane's.
WRAPPER = """#!/bin/bash
for ((i = 1; i <= $#; i++)); do
    [[ ${{!i}} == run || ${{!i}} == create ]] || continue
    [[ $EUID != 0 || " $* " == *" --pod"* ]] || set -- "${{@:1:i}}" --cgroup-parent={cgroup} "${{@:i+1}}"
    break
done
exec {podman} "$@"
"""


def configure():
    files, processes = (resource.getrlimit(kind)[1] for kind in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC))
    # Podman's own limits may be above what a confined test host can grant.
    Path("/etc/containers/containers.conf").write_text(f"""
[containers]
default_ulimits = ["nofile=1024:{files}", "nproc={processes}:{processes}"]
log_driver = "k8s-file"
[network]
cni_plugin_dirs = ["{cni_plugins()}"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
infra_image = "{IMAGE}"
""")
    wrapper = Path("/usr/local/bin/podman")
    wrapper.write_text(WRAPPER.format(cgroup=lane.CGROUP, podman=installed("podman")))
    wrapper.chmod(0o755)


def add_user(home):
    """Returns the options that run a command as that user."""
    lines = {"passwd": f"{USER}:x:{UID}:{UID}::{home}:/bin/sh", "group": f"{USER}:x:{UID}:",
             "subuid": f"{USER}:3000000:65536", "subgid": f"{USER}:3000000:65536"}
    for name, line in lines.items():
        with open(f"/etc/{name}", "a") as file:
            file.write(line + "\n")
    runtime_folder = Path(f"/run/user/{UID}")
    for folder in (home, runtime_folder):
        folder.mkdir(parents=True)
        folder.chmod(0o700)
    # A user's network needs /dev/net/tun, which a test host may keep for root.
    config = home / ".config/containers/containers.conf"
    config.parent.mkdir(parents=True)
    config.write_text('[containers]\nnetns = "none"\n')
    subprocess.check_call(["chown", "-R", f"{UID}:{UID}", home, runtime_folder])
    # A user may mount /proc only where one is in full view, and the lane has covered parts of its own.
    Path("/run/whole-proc").mkdir()
    subprocess.check_call(["mount", "-t", "proc", "proc", "/run/whole-proc"])
    return {"user": UID, "group": UID, "extra_groups": [], "cwd": home,
            "env": {"PATH": os.environ["PATH"], "HOME": str(home), "XDG_RUNTIME_DIR": str(runtime_folder)}}


class Podman:
    def __init__(self, folder, is_rootless):
        self.folder = folder
        self.is_rootless = is_rootless
        # conmon leaves a file in the working directory when memory runs out.
        self.options = add_user(folder / "home") if is_rootless else {"cwd": folder}
        self.state = Path(f"/run/user/{UID}/agentrt" if is_rootless else "/run/agentrt")

    def __call__(self, *args, **options):
        return command.run(["/usr/local/bin/podman", *args], **self.options, **options)

    def start(self, rootfs):
        self("import", pack_rootfs(rootfs, self.folder / "image.tar"), IMAGE).ok()
        self("tag", IMAGE, "docker.io/library/busybox:latest").ok()

    def run(self, *args, flags=(), runtime="agentrt", **options):
        return self("run", "--rm", f"--runtime={runtime}", *flags, IMAGE, *args, **options)

    def launch(self, script="exec sleep 1000", *flags):
        """Returns the id of a running container."""
        return self("run", "--detach", "--runtime=agentrt", *flags, IMAGE, "sh", "-c", script).ok()

    def inspect(self, container):
        return json.loads(self("inspect", container).ok())[0]

    def remove_containers(self):
        self("pod", "rm", "--all", "--force", "--time=0").ok()
        self("rm", "--all", "--force", "--time=0", "--volumes").ok()
