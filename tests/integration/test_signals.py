"""kill, forwarding by a foreground runtime, and the signal state that a program starts with."""
import signal

import pytest

from harness import procfs
from harness.wait import wait_for


def trapping(name):
    return f"trap 'echo got {name}; exit 9' {name}; echo ready; sleep 1000 >/dev/null & wait"


@pytest.mark.parametrize("argument, name", [
    ([], "TERM"), (["USR1"], "USR1"), (["SIGHUP"], "HUP"), (["usr2"], "USR2"), (["15"], "TERM"), (["37"], "37"),
    (["SIGRTMIN+3"], str(signal.SIGRTMIN + 3)),
])
def test_kill_delivers(runtime, bundle, argument, name):
    container = runtime.launch(bundle, trapping(name))
    container.wait_for_output("ready")
    container.kill(*argument).ok()
    container.wait_for_output(f"got {name}")


@pytest.mark.parametrize("name", ["NOPE", "9x", "1000", "", "RTMIN+99"])
def test_unknown_signal(runtime, bundle, name):
    container = runtime.launch(bundle)
    container.kill(name).error("signal")
    assert container.status == "running"


def test_kill_before_start(runtime, bundle):
    container = runtime.create(bundle.command("echo", "ran"))
    container.kill("KILL").ok()
    container.wait_until_stopped()
    assert container.output == ""


def test_kill_after_the_end(runtime, bundle):
    container = runtime.launch(bundle, "true")
    container.wait_until_stopped()
    container.kill("KILL").error("container not running")
    # containerd's shim does this after every exit.
    runtime("kill", "--all", bundle.id, "9").ok()


def test_kill_all_reaches_every_process(runtime, bundle):
    container = runtime.launch(bundle)
    second = container.exec_detached("sleep", 1000)
    container.kill("TERM").ok()
    assert procfs.is_alive(second)
    runtime("kill", "--all", bundle.id, "TERM").ok()
    wait_for(lambda: not procfs.is_alive(second), "the second process to end")


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT", "USR1"])
def test_run_forwards(runtime, bundle, name):
    process = runtime.spawn("run", "--bundle", bundle.shell(trapping(name)).save(), bundle.id)
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.Signals["SIG" + name])
    assert (process.wait(), process.stdout.readline()) == (9, f"got {name}\n")


def test_exec_forwards(runtime, bundle):
    runtime.launch(bundle)
    process = runtime.spawn("exec", bundle.id, "sh", "-c", trapping("TERM"))
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert (process.wait(), process.stdout.readline()) == (9, "got TERM\n")


def test_run_reports_death_by_signal(runtime, bundle):
    process = runtime.spawn("run", "--bundle", bundle.shell("echo ready; exec sleep 1000").save(), bundle.id)
    assert process.stdout.readline() == "ready\n"
    runtime("kill", bundle.id, "KILL").ok()
    assert process.wait() == 128 + signal.SIGKILL


def test_callers_signal_state_is_not_inherited(runtime, bundle):
    def spoil():
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGTERM})
        for number in (signal.SIGPIPE, signal.SIGHUP, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)

    show = ("cat", "/proc/self/status")
    ran = runtime.run(bundle.command(*show), preexec_fn=spoil)
    for result in (ran, runtime.launch(bundle).exec(*show, preexec_fn=spoil)):
        status = procfs.parse_status(result.ok())
        assert (int(status["SigBlk"], 16), int(status["SigIgn"], 16)) == (0, 0)


def test_kill_ends_what_init_left_in_a_shared_pid_namespace(runtime, bundle, make_bundle):
    pod = runtime.launch(bundle)
    member = runtime.launch(make_bundle().namespace("pid", f"/proc/{pod.pid}/ns/pid"), "sleep 1000 &")
    member.wait_until_stopped()
    [survivor] = member.pids()
    member.kill("KILL").ok()
    wait_for(lambda: not procfs.is_alive(survivor), "init's child to end")
    member.kill("KILL").error("container not running")
