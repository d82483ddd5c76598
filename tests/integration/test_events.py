"""events: statistics and out-of-memory kills, as runc prints them."""
import json

from harness import lane

MIB = 1 << 20


def test_stats(runtime, bundle):
    bundle.linux["resources"].update(memory={"limit": 64 * MIB}, pids={"limit": 50})
    runtime.launch(bundle, "echo up; exec sleep 1000").wait_for_output("up")
    event = json.loads(runtime("events", "--stats", bundle.id).ok())
    assert (event["type"], event["id"]) == ("stats", bundle.id)
    data = event["data"]
    assert data["pids"] == {"current": 1, "limit": 50}
    assert 0 < data["memory"]["usage"]["usage"] < data["memory"]["usage"]["limit"] == 64 * MIB
    assert data["cpu"]["usage"]["total"] > 0
    assert "pgfault" in data["memory"]["raw"]


def test_stream_reports_an_oom_kill_and_ends_with_the_container(bare, bundle):
    container = bare.launch(bundle.set("linux.resources.memory", {"limit": 32 * MIB, "swap": 32 * MIB}))
    events = bare.spawn("events", "--interval", "50ms", bundle.id)
    assert [json.loads(events.stdout.readline())["type"] for _ in range(2)] == ["stats", "stats"]
    assert container.exec("probe", "allocate", 64).code == 137
    container.kill("KILL").ok()
    rest = [json.loads(line) for line in events.stdout]
    assert [event for event in rest if event["type"] != "stats"] == [{"type": "oom", "id": bundle.id}]
    assert events.wait(lane.TIMEOUT) == 0


def test_bad_input(bare, bundle):
    container = bare.launch(bundle)
    for interval in ("0s", "5", "-1s", "1y"):
        bare("events", "--interval", interval, bundle.id).error("--interval")
    container.kill("KILL").ok()
    container.wait_until_stopped()
    bare("events", "--stats", bundle.id).error("container not running")
