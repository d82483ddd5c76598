"""Reads the lane's own cgroups."""
import os
from pathlib import Path

from . import lane

ROOT = Path("/sys/fs/cgroup")
UNIFIED = (ROOT / "cgroup.controllers").exists()


def hierarchies():
    return [ROOT] if UNIFIED else [entry for entry in ROOT.iterdir() if not entry.is_symlink()]


def folders(cgroup=lane.CGROUP):
    """Every folder at or below a cgroup, in all hierarchies."""
    return {folder for top in hierarchies() for folder, _, _ in os.walk(f"{top}{cgroup}")}


def v2_folder(cgroup):
    """A hybrid host has one too."""
    return Path(f"{ROOT if UNIFIED else ROOT / 'unified'}{cgroup}")


def control_file(cgroup, name):
    top = ROOT if UNIFIED else ROOT / name.split(".")[0]
    return Path(f"{top}{cgroup}/{name}")


def read(cgroup, name):
    return control_file(cgroup, name).read_text().strip()


def memory_limit(cgroup):
    return int(read(cgroup, "memory.max" if UNIFIED else "memory.limit_in_bytes"))


def cpu_limit(cgroup):
    """In CPUs."""
    if UNIFIED:
        quota, period = read(cgroup, "cpu.max").split()
    else:
        quota, period = read(cgroup, "cpu.cfs_quota_us"), read(cgroup, "cpu.cfs_period_us")
    return int(quota) / int(period)


def membership(pid):
    """The set of cgroup paths that a process is in, over all hierarchies."""
    return {line.split(":", 2)[2] for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines()}
