import json
import subprocess

import pytest

from harness import lane, seccomp
from harness.bundle import Bundle
from harness.leaks import LeakCheck
from harness.network import Pod
from harness.outside import Outside
from harness.runtime import Runtime
from harness.wait import settles


@pytest.fixture
def host_mount(teardown):
    """Mounts in the lane's namespace, which plays the host, until the test ends."""
    def mount(*arguments):
        subprocess.check_call(["mount", *arguments])
        teardown.mounts.append(arguments[-1])
    return mount


@pytest.fixture
def make_runtime(tmp, teardown):
    def make(program):
        teardown.runtimes.append(Runtime(program, tmp))
        return teardown.runtimes[-1]
    return make


class Teardown:
    def __init__(self):
        self.runtimes = []
        self.mounts = []


@pytest.fixture(autouse=True)
def teardown(tmp):
    """Undoes what the test made on purpose, then fails it if anything else is left."""
    made = Teardown()
    check = LeakCheck() if lane.ISOLATED else None
    yield made
    leaks = []
    for runtime in made.runtimes:
        runtime.close()
        leaks += runtime.leftovers()
    for target in reversed(made.mounts):
        # A helper that is ending may still have it open.
        assert settles(lambda: subprocess.call(["umount", target]) == 0), f"{target} stays busy"
    leaks += check.finish() if check else []
    assert not leaks, "left behind:\n" + "\n".join(leaks)


@pytest.fixture
def agentrt(make_runtime):
    return make_runtime(lane.BUILD / "agentrt")


@pytest.fixture
def bare(make_runtime):
    return make_runtime(lane.BUILD / "bare-runtime")


@pytest.fixture(params=["agentrt", "bare-runtime"])
def runtime(request, make_runtime):
    """For behaviour that policy must not change: the test runs once with each program."""
    return make_runtime(lane.BUILD / request.param)


@pytest.fixture
def make_bundle(tmp, rootfs_template):
    return lambda: Bundle(tmp, rootfs_template)


@pytest.fixture
def bundle(make_bundle):
    return make_bundle()


@pytest.fixture
def config_only(tmp):
    """A bundle with no root file system, which therefore can only be explained."""
    return Bundle(tmp)


@pytest.fixture
def failing(rootfs_template):
    """A launcher under which a system call fails with this errno, as under an outer container's filter."""
    return lambda call, code: [rootfs_template / "bin/probe", "fail", seccomp.number(call), code]


@pytest.fixture
def outside(tmp):
    """The test fails if anything in this folder changes."""
    folder = Outside(tmp / "outside")
    yield folder
    folder.assert_untouched()


@pytest.fixture
def pod(hosts):
    namespace = Pod()
    yield namespace
    namespace.close()


@pytest.fixture
def logged(tmp):
    """Waits for a line of the audit log with these fields, and returns it."""
    def find(event, **fields):
        def matching():
            lines = map(json.loads, (tmp / "audit.jsonl").read_text().splitlines())
            return [line for line in lines if {"event": event, **fields}.items() <= line.items()]
        assert settles(matching), (tmp / "audit.jsonl").read_text()
        return matching()[0]
    return find
