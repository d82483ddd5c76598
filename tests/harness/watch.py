"""What `watch` has logged, and floods of it."""
import os
import signal
from pathlib import Path

import pytest

from . import procfs
from .audit import events, supervisors
from .wait import wait_for

FOR_PROGRAMS = ("CONFIG_DEBUG_INFO_BTF", "only cgroup v1", "eBPF programs for tracepoints")
FOR_FILES = (*FOR_PROGRAMS, "no tracepoint fsnotify", "no fanotify")


def has_file_tracepoint():
    """Without it, files are watched at security hooks."""
    return b"\0btf_trace_fsnotify\0" in Path("/sys/kernel/btf/vmlinux").read_bytes()


def skip_if_the_host_lacks(refusal, needs):
    if any(need in refusal for need in needs):
        pytest.skip(refusal)


def changes(agentrt, container_id):
    return [(line.get("change"), line.get("path")) for line in events(agentrt, container_id, "file.changed")]


def programs(agentrt, container_id):
    return [line.get("program") for line in events(agentrt, container_id, "program.run")]


class Flooder:
    """A container that runs a script while its supervisor is stopped, so that the kernel's buffer fills."""

    def __init__(self, agentrt, bundle, script):
        self.container = agentrt.launch(bundle, f"trap '{script}; echo done' USR1; echo up; sleep 1000 & "
                                                "while :; do wait; done")
        self.container.wait_for_output("up")
        self.supervisor = supervisors(bundle.id)["supervisor"]

    def flood(self):
        before = self.container.output.count("done")
        os.kill(self.supervisor, signal.SIGSTOP)
        try:
            self.container.kill("USR1").ok()
            wait_for(lambda: self.container.output.count("done") > before, "the flood's end", 120)
        finally:
            os.kill(self.supervisor, signal.SIGCONT)
        wait_for(lambda: not procfs.is_alive(self.supervisor) or procfs.is_asleep(self.supervisor),
                 "the supervisor to catch up")
