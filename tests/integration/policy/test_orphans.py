"""Under a pids limit the orphans of an exec are reaped, while the workload stays pid 1."""
import os
import shutil
import signal

import pytest

from harness import cgroups, procfs
from harness.policy import use_profile
from harness.terminal import spawn_on_terminal
from harness.wait import wait_for


@pytest.fixture
def container(agentrt, bundle):
    return agentrt.launch(bundle)


def wait_until_alone(container):
    wait_for(lambda: int(cgroups.read(container.bundle.cgroup, "pids.current")) == 1, "pid 1 to be alone")


@pytest.mark.parametrize("profile", ["default", "strict", "compat"])
def test_steps_leave_no_zombies(agentrt, bundle, profile):
    agentrt.flags = ["--profile", profile]
    container = agentrt.launch(bundle.set("linux.resources.pids.limit", 32))
    assert container.sh("for _ in $(seq 64); do (true &); usleep 2000; done; echo done") == "done"
    wait_until_alone(container)


@pytest.mark.parametrize("profile", ["dev", "workbench"])
@pytest.mark.parametrize("is_bound, pid", [(True, "1"), (False, "2")])
def test_dockers_init_stays_pid_1(agentrt, bundle, tmp, profile, is_bound, pid):
    """As any other process it would print a warning into the workload's output. The image's own does not count."""
    agentrt.flags = ["--profile", profile]
    bundle.add_file("/sbin/docker-init", "#!/bin/sh\necho $$\n")
    (bundle.rootfs / "sbin/docker-init").chmod(0o755)
    if is_bound:
        bundle.bind(shutil.copy(bundle.rootfs / "sbin/docker-init", tmp), "/sbin/docker-init", "ro")
    assert agentrt.run(bundle.set("process.args", ["/sbin/docker-init"])).ok().strip() == pid


def test_a_daemon_outlives_its_step_and_is_reaped_later(container):
    daemon = container.sh("setsid sleep 999 </dev/null >/dev/null 2>&1 & echo $!")
    container.sh(f"kill {daemon}")
    wait_until_alone(container)


def test_first_process_is_pid_1_and_ignores_what_it_does_not_handle(container):
    container.kill("TERM").ok()
    assert container.sh("kill 1; kill -KILL 1; killall -KILL sleep; cat /proc/1/comm") == "sleep"
    assert container.status == "running"


def test_the_step_leads_its_session_and_has_only_its_own_descriptors(container):
    assert container.sh("test $(cut -d' ' -f6 /proc/$$/stat) = $$ && probe descriptors 64").split() == ["0", "1", "2"]


def test_a_search_for_the_steps_arguments_finds_only_the_step(container):
    container.exec_detached("sh", "-c", "echo ready; exec sleep 999")
    container.wait_for_output("ready")
    assert container.sh("grep -l '99[9]' /proc/[0-9]*/cmdline | wc -l") == "1"


def test_kill_of_the_pid_that_the_engine_knows_ends_the_step(container):
    pid = container.exec_detached("sh", "-c", "echo ready; exec sleep 999")
    container.wait_for_output("ready")
    os.kill(pid, signal.SIGKILL)
    wait_until_alone(container)


def test_kill_all_reaches_the_step_once(agentrt, container):
    """Real-time signals queue, so each one that is sent is counted."""
    pid = container.exec_detached("probe", "count", signal.SIGRTMIN + 1, signal.SIGRTMIN + 2)
    container.wait_for_output("ready")
    agentrt("kill", "--all", container.id, "RTMIN+1").ok()
    os.kill(pid, signal.SIGRTMIN + 2)
    wait_for(lambda: not procfs.is_alive(pid), "the step to end")
    assert container.output.split() == ["ready", "1"]


def test_job_control_and_ctrl_c(agentrt, container):
    process, terminal = spawn_on_terminal(agentrt, "exec", "--tty", container.id, "sh", "-i")
    with terminal:
        terminal.type("sh -c 'echo $((6 * 7)); exec sleep 999'\n")
        terminal.expect("42")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.type("kill -KILL %1; wait; sh -c 'echo $((7 * 7)); exec sleep 999'; exit\n")
        terminal.expect("49")
        terminal.type("\x03")
        terminal.expect("^C")
        terminal.type("exit 130\n")
        assert process.wait() == 130


@pytest.mark.parametrize("limit", [3, 4])
def test_a_step_still_runs_with_few_pids_to_spare(agentrt, bundle, tmp, limit):
    use_profile(agentrt, tmp, limits={"pids": limit})
    assert agentrt.launch(bundle).exec("sh", "-c", "exit 5").code == 5


def test_no_reaper_without_a_pids_limit(agentrt, bundle):
    agentrt.flags = ["--profile", "compat"]
    assert agentrt.launch(bundle).sh("echo $PPID") == "0"
