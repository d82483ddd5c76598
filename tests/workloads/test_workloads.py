"""docs/reference/profiles.md says which jobs work under which profile. This runs that table."""
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import lane
from harness.bundle import Bundle, capture
from harness.jobs import JOBS
from harness.leaks import LeakCheck
from harness.runtime import Runtime

ROOT = Path(os.environ.get("WORKLOADS_ROOT", "/nonexistent"))
PROFILES = ["default", "dev", "browser"]

# What a job prints to stderr where the table says "no", as a regular expression.
OBSTACLES = {
    "apt": "Could not open lock file /var/lib/dpkg/",
    "npm-global": "mkdir '/usr/local/lib/node_modules'",
    "write-to-workdir": "'/app/file': Read-only file system",
    "switch-user": "ownership of '/tmp/data': Operation not permitted",
    "gdb": "ptrace: Operation not permitted",
    "strace": "PTRACE_TRACEME.*: Operation not permitted",
    "no-aslr": "failed to set personality.*: Operation not permitted",
    "address-sanitizer": "LeakSanitizer has encountered a fatal error",
    "orphans-reaped": r"State:\s+Z",
    # Under dev it stops before it needs a namespace, because it is root.
    "chromium": "Failed to move to new namespace|Running as root without --no-sandbox",
    "git-in-roots-folder": "/workspace-of-root/.git: Permission denied",
}


def documented():
    rows = re.findall(r"^\| (`.*`) \| (yes|no) \| (yes|no) \| (yes|no) \|",
                      (lane.TESTS.parent / "docs/reference/profiles.md").read_text(), re.MULTILINE)
    return {(job, profile): answer == "yes" for jobs, *answers in rows for job in re.findall("`(.*?)`", jobs)
            for profile, answer in zip(PROFILES, answers)}


def cases():
    """browser differs from default in its limits, init and system calls, so it runs the jobs that those touch."""
    table = documented()
    for (job, profile), works in table.items():
        if profile != "browser" or works != table[job, "default"] or job in ("gdb", "apt"):
            yield pytest.param(job, profile, works, id=f"{profile}-{job}")


@pytest.fixture
def run_job(tmp):
    runtime = Runtime(lane.BUILD / "agentrt", tmp)
    bundle = Bundle(tmp)
    for folder in ("rootfs", "upper", "work", "workspace", "workspace-of-root"):
        (bundle.path / folder).mkdir()
    os.chown(bundle.path / "workspace", 4321, 4321)
    # As under an engine, the root is an overlay, and the cached one stays as it is.
    layers = f"lowerdir={ROOT},upperdir={bundle.path}/upper,workdir={bundle.path}/work"
    subprocess.check_call(["mount", "-t", "overlay", "-o", layers, "overlay", bundle.rootfs])
    check = LeakCheck()
    bundle.set("linux.seccomp", capture("docker-default")["linux"]["seccomp"]).set("process.cwd", "/workspace")
    bundle.set("process.env", ["PATH=/usr/local/bin:/usr/sbin:/usr/bin"])
    bundle.bind(bundle.path / "workspace", "/workspace").bind(bundle.path / "workspace-of-root", "/workspace-of-root")

    def run(job, *flags, in_sandbox=False):
        if job.startswith("chromium") and not (ROOT / "usr/bin/chromium").exists():
            pytest.skip("this distribution has no Chromium package")
        runtime.flags = list(flags)
        # Pid 1 is no shell, so that only a reaping init reaps.
        waiter = "import subprocess, sys; sys.exit(subprocess.call(['sh', '-ec', sys.argv[1]]))"
        argv = ["python3", "-c", waiter, "mkdir job; cd job\n" + JOBS[job]]
        if in_sandbox:
            return runtime("sandbox", "--rootfs", ROOT, "--workspace", bundle.path / "workspace", "--", *argv)
        return runtime.run(bundle.command(*argv))

    yield run
    leaks = check.finish() + runtime.leftovers()
    subprocess.check_call(["umount", bundle.rootfs])
    assert not leaks


@pytest.mark.no_runtime("it compares the manual's table with the list of jobs")
def test_the_table_lists_every_job():
    assert {job for job, _ in documented()} == set(JOBS)
    assert {job for (job, _), works in documented().items() if not works} == set(OBSTACLES)


@pytest.mark.parametrize("job, profile, works", cases())
def test_job(run_job, job, profile, works):
    result = run_job(job, "--profile", profile)
    assert "agentrt:" not in result.err
    assert (result.code == 0) == works, result
    assert works or re.search(OBSTACLES[job], result.err), result


@pytest.mark.parametrize("job", [job for job in JOBS if documented().get((job, "default"))])
def test_what_works_under_default_works_in_a_sandbox(run_job, job):
    run_job(job, in_sandbox=True).ok()


@pytest.mark.parametrize("profile", ["default", "dev"])
def test_mapping_every_owner_opens_a_folder_of_roots(run_job, tmp, profile):
    policy = tmp / "policy.json"
    policy.write_text(json.dumps({"version": 1, "profiles": {profile: {"mounts": {"mapOwner": "always"}}}}))
    run_job("git-in-roots-folder", "--policy", policy, "--profile", profile).ok()
