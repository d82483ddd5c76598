"""pause and resume."""
import time

from harness import cgroups
from harness.wait import wait_for

TICKER = "while :; do echo tick; usleep 5000; done"


def test_nothing_runs_between_pause_and_resume(runtime, bundle):
    container = runtime.launch(bundle, TICKER)
    container.wait_for_output("tick")
    runtime("pause", bundle.id).ok()
    assert container.status == "paused"
    seen = container.output
    time.sleep(0.1)
    assert container.output == seen
    runtime("resume", bundle.id).ok()
    assert container.status == "running"
    wait_for(lambda: container.output != seen, "the next tick")


def test_each_verb_needs_its_state(bare, bundle):
    container = bare.launch(bundle)
    bare("resume", bundle.id).error("container not paused")
    bare("pause", bundle.id).ok()
    bare("pause", bundle.id).error("paused")
    container.exec("true").error("paused")
    container.kill("KILL").ok()
    container.wait_until_stopped()
    bare("pause", bundle.id).error("container not running")
    bare("pause", "absent").error("does not exist")


def test_paused_container_can_be_deleted(bare, bundle):
    container = bare.launch(bundle)
    bare("pause", bundle.id).ok()
    container.delete("--force").ok()
    assert not cgroups.folders(bundle.cgroup)


def test_signal_to_all_leaves_it_paused(bare, bundle):
    container = bare.launch(bundle)
    bare("pause", bundle.id).ok()
    bare("kill", "--all", bundle.id, "USR1").ok()
    assert container.status == "paused"
