"""Finds the processes, cgroups and mounts that appeared in the lane since a given moment."""
import contextlib
import os
import signal
from pathlib import Path

from . import cgroups, lane, procfs
from .wait import settles


def _mounts():
    return set(procfs.parse_mounts(Path("/proc/self/mountinfo").read_text()))


def _describe(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ")[:200]
    except OSError:
        return "(gone)"


class LeakCheck:
    """Only for use in the lane's own pid namespace, where every new process is the test's."""

    def __init__(self):
        self._pids = procfs.live_pids()
        self._cgroups = cgroups.folders()
        self._mounts = _mounts()

    def find(self):
        return ([f"process {pid}: {_describe(pid)}" for pid in procfs.live_pids() - self._pids]
                + [f"cgroup {folder}" for folder in sorted(cgroups.folders() - self._cgroups)]
                + [f"mount {path}" for path in sorted(_mounts() - self._mounts)])

    def finish(self):
        """Returns the leaks, and ends leaked processes so that they cannot disturb later tests."""
        if settles(lambda: not self.find(), timeout=lane.TIMEOUT / 4):
            return []
        leaks = self.find()
        for pid in procfs.live_pids() - self._pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return leaks
