"""Handles to the host within the container's reach: CVE-2016-9962, CVE-2019-5736, CVE-2024-21626."""
import contextlib
import json
import os
import re
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from harness import lane, procfs
from harness.command import Result
from harness.descriptors import inheriting

# Beyond the highest descriptor that the runtime holds with these bundles.
NUMBERS = range(32)


@pytest.fixture
def leaked(outside):
    """A descriptor of the outside folder, as a careless engine would leave open."""
    fd = os.open(outside.path, os.O_RDONLY)
    yield fd
    os.close(fd)


@pytest.fixture(params=["run", "exec"])
def attempt(request, runtime, bundle, leaked):
    """Runs a program from a working folder, with the leaked descriptor as the runtime's 3 and 4."""
    if request.param == "run":
        return lambda cwd, *args, flags=(): runtime.run(
            bundle.set("process.cwd", cwd).command(*args), *flags, **inheriting(leaked, leaked))
    container = runtime.launch(bundle)
    return lambda cwd, *args, flags=(): container.exec(
        *args, flags=["--cwd", cwd, *flags], **inheriting(leaked, leaked))


def assert_leads_nowhere(result, number):
    """Either the runtime has closed that descriptor by now, or it does not follow it."""
    message = result.error(f"/proc/self/fd/{number}")
    assert "leads outside the container's root" in message or "no such file or directory" in message
    assert result.out == ""


def test_workload_has_only_stdio(attempt):
    assert attempt("/", "probe", "descriptors", 20000).ok().split() == ["0", "1", "2"]


def test_working_folder_through_any_descriptor(attempt):
    for number in NUMBERS:
        assert_leads_nowhere(attempt(f"/proc/self/fd/{number}", "/bin/cat", "canary"), number)


def test_program_through_any_descriptor(attempt, bundle):
    """From any host folder, enough dots lead to the host's root, and from there to this program."""
    program = bundle.path / "echo"
    shutil.copy(bundle.rootfs / "bin/busybox", program)
    for number in NUMBERS:
        assert_leads_nowhere(attempt("/", f"/proc/self/fd/{number}/{'../' * 12}{program}", "ran"), number)


def test_interpreter_through_any_descriptor(attempt, bundle):
    program = bundle.path / "echo"
    shutil.copy(bundle.rootfs / "bin/busybox", program)
    for number in NUMBERS:
        bundle.add_file("/script", f"#!/proc/self/fd/{number}/{'../' * 12}{program}\n", 0o755)
        result = attempt("/", "/script")
        assert result.code > 0 and re.search("exec /script: (no such file or directory|not a directory)", result.err)
        assert result.out == ""


def test_folder_cannot_be_preserved(agentrt, bundle, leaked):
    flags = ["--preserve-fds", 1]
    agentrt.run(bundle, *flags, **inheriting(leaked)).error("director")
    agentrt.launch(bundle).exec("true", flags=flags, **inheriting(leaked)).error("director")


def test_folder_cannot_be_stdin(agentrt, bundle, leaked):
    process = agentrt.spawn("run", "-b", bundle.command("cat", "/proc/self/fd/0/canary").save(), bundle.id,
                            stdin=leaked, stderr=subprocess.PIPE)
    out, err = process.communicate()
    Result(process.returncode, out, err).error("director")
    assert out == ""


def test_waiting_init_holds_no_host_folder(runtime, bundle, leaked):
    process = Path(f"/proc/{runtime.create(bundle, **inheriting(leaked)).pid}")
    assert [os.readlink(fd) for fd in (process / "fd").iterdir() if stat.S_ISDIR(fd.stat().st_mode)] == []
    assert (process / "cwd").samefile(bundle.rootfs) and (process / "root").samefile(bundle.rootfs)


def test_waiting_init_is_closed_to_its_neighbours(runtime, make_bundle):
    """Same user and pid namespace: only being non-dumpable keeps the neighbour out."""
    def member():
        return make_bundle().set("process.user", {"uid": 2000, "gid": 2000}).set("process.capabilities", {})

    neighbour = runtime.launch(member())
    waiting = runtime.create(member().namespace("pid", procfs.namespace_path(neighbour.pid, "pid")))
    pid = procfs.status_of(waiting.pid)["NSpid"].split()[-1]
    seen = neighbour.sh(f"for name in exe fd/1 environ root; do probe open /proc/{pid}/$name r; done")
    assert seen.split() == ["EACCES"] * 4


@pytest.fixture
def copied(runtime, make_runtime, tmp):
    """A copy of the runtime, so that a failure cannot damage the build."""
    (tmp / "bin").mkdir()
    for program in lane.BUILD.iterdir():
        if program.is_file() and os.access(program, os.X_OK):
            shutil.copy(program, tmp / "bin")
    return make_runtime(tmp / "bin" / runtime.program.name)


def try_to_append(handle):
    with contextlib.suppress(OSError), open(f"/proc/self/fd/{handle}", "ab", buffering=0) as binary:
        binary.write(b"changed")
    os.close(handle)


def test_binary_cannot_be_written_through_proc_exe(copied, bundle):
    """Even for root, and after the process has gone, when "text file busy" no longer protects it."""
    before = copied.program.read_bytes()
    container = copied.create(bundle)
    handle = os.open(f"/proc/{container.pid}/exe", os.O_PATH)
    container.delete("--force").ok()
    try_to_append(handle)
    assert copied.program.read_bytes() == before


@pytest.mark.skipif(not shutil.which("strace"), reason="install strace")
@pytest.mark.parametrize("fault", [[], ["--inject=mremap:error=ENOMEM:when=1"]], ids=["in place", "half way"])
def test_both_ways_of_sealing_reach_the_same_state(copied, bundle, tmp, fault):
    """If the switch in place fails, the runtime is executed again."""
    trace = ["strace", "-o", tmp / "trace", "--trace=mremap,prctl,execveat", *fault]
    with open(os.devnull, "r+") as null:
        subprocess.run([*trace, *copied.argv("create", "--bundle", bundle.save(), bundle.id)], check=True,
                       stdin=null, stdout=null, stderr=null, env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    calls, pid = (tmp / "trace").read_text(), json.loads(copied("state", bundle.id).ok())["pid"]
    flags, maps = os.statvfs(f"/proc/{pid}/exe").f_flag, Path(f"/proc/{pid}/maps").read_text()
    copied("delete", "--force", bundle.id).ok()

    was_in_place = bool(re.search(r"PR_SET_MM_MAP.* = 0", calls))
    assert was_in_place != ("execveat(" in calls) and not (fault and was_in_place)
    assert flags & os.ST_RDONLY and str(copied.program) not in maps and " rwx" not in maps


def test_binary_cannot_be_written_through_an_exec(copied, bundle):
    """The runtime of a foreground exec stays alive, and its child had the same executable."""
    before = copied.program.read_bytes()
    container = copied.launch(bundle)
    process = copied.spawn("exec", container.id, "sh", "-c", "echo ready; read line")
    assert process.stdout.readline() == "ready\n"
    handle = os.open(f"/proc/{process.pid}/exe", os.O_PATH)
    process.communicate("\n")
    container.delete("--force").ok()
    try_to_append(handle)
    assert copied.program.read_bytes() == before


def test_nothing_is_loaded_from_the_image(runtime, bundle):
    """A name lookup after the pivot would open these, and hang on them."""
    for path in ("etc/nsswitch.conf", "etc/ld.so.cache", "etc/ld.so.preload", "etc/localtime"):
        os.mkfifo(bundle.rootfs / path)
    assert runtime.sh(bundle, "echo ran") == "ran"
    assert runtime.launch(bundle).sh("echo ran") == "ran"
