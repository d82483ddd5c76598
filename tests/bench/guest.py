"""Measures for the emulated guest. Its clock says little, but it is quiet, so the whole machine can be counted."""
import contextlib
import os
import re
import time
from pathlib import Path

from harness import command

from .measures import measure, milliseconds, run

SETTLE_SECONDS = 0.2  # for the kernel to free what a run leaves to it
LOADED_LATE = ("libnftnl.so.11", "libsystemd.so.0")
READ_BY_LIBC = ("/etc/ld.so.cache", "/etc/localtime", "/etc/nsswitch.conf", "/etc/passwd", "/etc/resolv.conf")


def copy_up(path):
    """A new time stamp moves a file to the root's upper layer. This does so for each symlink on the way too."""
    for part in (*reversed(path.parents), path):
        if os.path.lexists(part):
            os.utime(part, follow_symlinks=False)
        if part.is_symlink():
            copy_up(part.parent.resolve() / part.readlink() / path.relative_to(part))
            return


def load_into_memory(contenders):
    """Each open of one of the host's files is a round trip to QEMU, which a real host does not have."""
    files = {file for name in LOADED_LATE for file in Path("/lib").glob(f"*-linux-gnu/{name}")}
    for contender in contenders:
        program = contender.runtime.program
        files |= {program, *(program.with_name(f"agentrt-{helper}") for helper in ("init", "proxy", "supervisor"))}
    libraries = re.findall(r"\s(/\S+) \(", command.run(["ldd", *filter(Path.exists, files)]).out)
    for file in {*files, *libraries, *READ_BY_LIBC}:
        copy_up(Path(file))


@contextlib.contextmanager
def systemd_driver(contender):
    contender.scoped = contender.variant()
    contender.scoped.set("linux.cgroupsPath", f"bench.slice:bench:{contender.scoped.id}").save()
    yield


# conda-forge's crun is built without systemd.
@measure("systemd", "run with --systemd-cgroup", "ms", peers=("released", "runc", "Debian's crun"),
         setting=systemd_driver)
def systemd(contender):
    return milliseconds(contender, "--systemd-cgroup", "run", "--bundle", contender.scoped.path, contender.scoped.id)


def counter(name, title, unit, file, pattern, scale=1):
    """A measure of how far one run advances one of the kernel's counters."""
    def read():
        time.sleep(SETTLE_SECONDS)
        return int(re.search(pattern, Path(file).read_text(), re.MULTILINE)[1])

    @measure(name, title, unit, share=0.3)
    def take(contender):
        before = read()
        run(contender)
        return (read() - before) / scale


counter("instructions", "instructions of the whole machine in a run, under TEST_GUEST_ICOUNT", "millions",
        "/proc/schedstat", r"^cpu0(?: \d+){6} (\d+)", scale=1e6)
counter("faults", "page faults in a run", "count", "/proc/vmstat", r"^pgfault (\d+)")


def traced_calls(contender):
    argv = contender.runtime.argv("run", "--bundle", contender.bundle.path, contender.bundle.id)
    trace = contender.bundle.path / "trace"
    command.run(["strace", "--follow-forks", "--raw=all", "--output", trace, *argv]).ok()
    return re.findall(r"^\d+ +(\w+)\(", trace.read_text(), re.MULTILINE)


@measure("syscalls", "system calls of a run and of all that it starts", "count", share=0.1)
def syscalls(contender):
    return len(traced_calls(contender))


@measure("execs", "of them, execve and execveat", "count", share=0.1)
def execs(contender):
    return sum(name.startswith("execve") for name in traced_calls(contender))


NAMES = ("systemd", "instructions", "faults", "syscalls", "execs")
