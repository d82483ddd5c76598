"""The audit log, and the processes that supervise a container."""
import json
from pathlib import Path

from . import procfs


def parse(text):
    return [json.loads(line) for line in text.splitlines()]


def events(runtime, container_id, *kinds):
    """Through `agentrt audit`; all of them if no kind is named."""
    lines = parse(runtime("audit", "--json", container_id).ok())
    return [line for line in lines if not kinds or line["event"] in kinds]


def supervisors(container_id=None):
    """Maps the names of the live supervising processes, of one container or of any, to their pids."""
    found = {}
    for pid in procfs.live_pids():
        try:
            words = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")
            name = procfs.status_of(pid)["Name"]
        except OSError:
            continue
        if words[0].endswith("/agentrt-supervisor") and container_id in (None, words[2]):
            found["timer" if name == "agentrt-timer" else "supervisor"] = pid
    return found
