"""A profile's flags, and the agent at its listenerPath."""
import errno
import fcntl
import json
import os
import select
import socket
import struct

import pytest

from harness import lane, procfs
from harness.seccomp import filter_flags_of, number, probe
from harness.terminal import listen

RECEIVE, SEND = 0xC0502100, 0xC0182101  # SECCOMP_IOCTL_NOTIF_*


@pytest.fixture
def notifying(bundle, tmp):
    return bundle.set("linux.seccomp", {
        "defaultAction": "SCMP_ACT_ALLOW", "listenerPath": str(tmp / "agent"), "listenerMetadata": "words",
        "syscalls": [{"names": ["getpgid", "unshare"], "action": "SCMP_ACT_NOTIFY"}]})


@pytest.fixture
def agent(tmp):
    with listen(tmp / "agent") as listener:
        yield listener


def answer_one_call(agent):
    """Fails the next container's first getpgid with EDOM; returns what the runtime sent with the listener."""
    with agent.accept()[0] as connection:
        text, (listener,), _, _ = socket.recv_fds(connection, 65536, 1)
    assert select.select([listener], [], [], lane.TIMEOUT)[0]
    cookie, _, _, call = struct.unpack_from("QIIi", fcntl.ioctl(listener, RECEIVE, bytes(80)))
    fcntl.ioctl(listener, SEND, struct.pack("QqiI", cookie, 0, -errno.EDOM, 0))
    os.close(listener)
    assert call == number("getpgid")
    return json.loads(text)


@pytest.mark.parametrize("flags", [[], ["SECCOMP_FILTER_FLAG_TSYNC", "SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV"]])
@pytest.mark.parametrize("no_new_privileges", [False, True])
def test_agent_answers_in_run_and_exec(runtime, notifying, agent, flags, no_new_privileges):
    notifying.set("linux.seccomp.flags", flags).set("process.noNewPrivileges", no_new_privileges)
    container = runtime.launch(notifying, f"{probe('getpgid')}; exec sleep 1000")
    message = answer_one_call(agent)
    container.wait_for_output("EDOM")
    assert (message["fds"], message["metadata"], message["pid"]) == (["seccompFd"], "words", container.pid)
    assert (message["state"]["id"], message["state"]["status"]) == (container.id, "creating")

    process = runtime.spawn("exec", container.id, *probe("getpgid").split())
    message = answer_one_call(agent)
    assert process.stdout.read() == "EDOM\n"
    assert message["pid"] != message["state"]["pid"] == container.pid


def test_agent_is_not_asked_about_what_the_baseline_denies(agentrt, notifying, agent):
    assert agentrt.sh(notifying, probe("unshare", 0)) == "EPERM"


def test_workload_does_not_keep_the_listener(runtime, notifying, agent):
    assert runtime.run(notifying.command("probe", "descriptors", 100)).ok().split() == ["0", "1", "2"]


def test_absent_agent(runtime, notifying):
    runtime.try_create(notifying).error("listenerPath")


def test_path_is_unused_without_a_notifying_rule(runtime, notifying):
    assert runtime.sh(notifying.set("linux.seccomp.syscalls", []), probe("getpgid")) == "ok"


@pytest.mark.parametrize("field, value, phrase", [
    ("listenerPath", "", "listenerPath"),
    ("syscalls.0.names", ["sendmsg"], "sendmsg"),
    ("defaultAction", "SCMP_ACT_NOTIFY", "SCMP_ACT_NOTIFY"),
    ("flags", ["NOPE"], "flags"),
])
def test_bad_profile(runtime, notifying, agent, field, value, phrase):
    runtime.try_create(notifying.set("linux.seccomp." + field, value)).error("linux.seccomp", phrase)


@pytest.mark.parametrize("flag, bits", [("LOG", 2), ("TSYNC", 0)])
def test_log_flag_reaches_the_kernel(runtime, bundle, flag, bits):
    bundle.set("linux.seccomp", {"defaultAction": "SCMP_ACT_ALLOW", "flags": ["SECCOMP_FILTER_FLAG_" + flag]})
    flags = filter_flags_of(runtime.launch(bundle).pid)
    if flags is None:
        pytest.skip("the kernel does not show a process's filters here")
    assert flags == bits


def test_speculation_flag_is_accepted(runtime, bundle):
    bundle.set("linux.seccomp", {"defaultAction": "SCMP_ACT_ALLOW", "flags": ["SECCOMP_FILTER_FLAG_SPEC_ALLOW"]})
    status = procfs.status_of(runtime.launch(bundle).pid)
    assert status["Seccomp"] == "2"
    assert status["Speculation_Store_Bypass"] == procfs.status_of("self")["Speculation_Store_Bypass"]
