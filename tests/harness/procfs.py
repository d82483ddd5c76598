"""Parsers for what /proc shows, inside a container or outside."""
import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

CAPABILITY_SETS = ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")
NAMESPACE_FILES = {"mount": "mnt", "network": "net", "uts": "uts", "pid": "pid", "ipc": "ipc",
                   "cgroup": "cgroup"}


@dataclass
class Mount:
    path: str
    kind: str
    options: set
    super_options: set
    tags: list


def parse_status(text):
    pairs = (line.partition(":") for line in text.splitlines())
    return {name: " ".join(value.split()) for name, _, value in pairs}


def capabilities(status):
    return {name: int(status[name], 16) for name in CAPABILITY_SETS}


def parse_mounts(text):
    """Maps each path in a mountinfo file to its topmost mount."""
    mounts = {}
    for line in text.splitlines():
        left, right = (half.split(" ") for half in line.split(" - ", 1))
        path = re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), left[4])
        mounts[path] = Mount(path, right[0], set(left[5].split(",")), set(right[2].split(",")), left[6:])
    return mounts


def status_of(pid):
    return parse_status(Path(f"/proc/{pid}/status").read_text())


def namespace_path(pid, kind):
    return f"/proc/{pid}/ns/{NAMESPACE_FILES.get(kind, kind)}"


def namespace_of(pid, kind):
    return os.readlink(namespace_path(pid, kind))


def is_alive(pid):
    try:
        return status_of(pid)["State"][0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def is_asleep(pid):
    """`State` turns to S just before the process leaves the CPU; the `syscall` file waits until it has."""
    return status_of(pid)["State"][0] == "S" and Path(f"/proc/{pid}/syscall").read_text() != "running\n"


def live_pids():
    return {int(name) for name in os.listdir("/proc") if name.isdigit() and is_alive(name)}


def open_files(pid):
    return {os.path.realpath(link) for link in Path(f"/proc/{pid}/fd").iterdir()}


def pids_named(name):
    """Of the live processes."""
    found = []
    for pid in sorted(live_pids()):
        with contextlib.suppress(OSError):
            if status_of(pid)["Name"] == name[:15]:
                found.append(pid)
    return found


def writable_memory(pid):
    """Yields the content of each writable mapping of a process."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, permissions = line.split()[:2]
            start, end = (int(address, 16) for address in span.split("-"))
            # A sanitizer's shadow takes terabytes.
            if permissions.startswith("rw") and end - start < 1 << 28:
                with contextlib.suppress(OSError):
                    yield os.pread(memory.fileno(), end - start, start)


def memory_holds(pid, data):
    return any(data in area for area in writable_memory(pid))
