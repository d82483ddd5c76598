"""What a release has stored opens in every later one. Never change a fixture: add a folder for a new release."""
import json
import os
import shutil
import stat

import pytest

from harness import lane, procfs
from harness.policy import write_policy


@pytest.fixture(params=sorted((lane.TESTS / "fixtures").glob("released-*")), ids=lambda path: path.name)
def release(request):
    return request.param


def test_a_running_container_can_be_managed(agentrt, bundle, release):
    container = agentrt.launch(bundle)
    pid, folder = container.pid, agentrt.root / container.id
    live = json.loads((folder / "state.json").read_text())
    # The release's files, but for the values that name this host's resources.
    folders = [{"controllers": entry["controllers"], "path": entry["path"], "mountName": entry["mountName"]}
               for entry in live["cgroup"]["folders"]]
    own = {"cgroup": {"folders": folders}, **{key: live[key] for key in ("pid", "startTime", "bootId")}}
    for file in (release / "state").iterdir():
        stored = json.loads(file.read_text())
        if file.name == "supervisor.json":
            now = json.loads((folder / file.name).read_text())
            stored.update(pid=now["pid"], startTime=now["startTime"])
        else:
            stored.update({key: value for key, value in own.items() if key in stored})
        (folder / file.name).write_text(json.dumps(stored))

    assert (container.status, container.state()["bundle"]) == ("running", "/run/bundle")
    assert container.sh("id -u; unshare -U true 2>/dev/null || echo denied").split() == ["1000", "denied"]
    assert json.loads(agentrt("explain", "--json", container.id).ok())["profile"] == "default"
    agentrt("update", "--pids-limit", "50", container.id).ok()
    agentrt("pause", container.id).ok()
    assert container.status == "paused"
    container.delete("--force").ok()
    assert not procfs.is_alive(pid)


def is_within(written, shown):
    if isinstance(written, dict):
        return all(key in ("extends", "allow") or is_within(value, shown[key]) for key, value in written.items())
    return written == shown


def test_a_policy_file_means_the_same(agentrt, tmp, release):
    text = (release / "policy.json").read_text()
    agentrt.flags = ["--policy", write_policy(tmp, text)]
    document = json.loads("".join(line for line in text.splitlines() if not line.strip().startswith("//")))
    shown = {name: json.loads(agentrt("policy", "show", name).ok()) for name in document["profiles"]}
    assert is_within(document["profiles"], shown), shown
    assert shown["agent"]["network"]["allow"] == ["packages.example.com", "*.cdn.example.com", "192.0.2.0/24:5432"]


def test_an_audit_log_is_read_whole(agentrt, tmp, release):
    log = shutil.copy(release / "audit.jsonl", tmp)
    agentrt.flags = ["--policy", write_policy(tmp, {"audit": {"path": log}})]
    stored = [json.loads(line) for line in (release / "audit.jsonl").read_text().splitlines()]
    assert [json.loads(line) for line in agentrt("audit", "--json").ok().splitlines()] == stored
    assert "unshare denied to busybox [seccomp-nested]" in agentrt("audit", "old").ok()
    assert "nested" in agentrt("policy", "suggest", "old").ok()


def test_a_review_folder_applies(agentrt, tmp, release):
    review = shutil.copytree(release / "review", tmp / "review")
    (workspace := tmp / "workspace").mkdir()
    base = ""
    for name in ("deleted", "edited"):
        (workspace / name).write_text("old\n")
        os.utime(workspace / name, ns=(0, 1798194088246313420))
        status = (workspace / name).stat()
        base += f"{status.st_mode:o}:{status.st_ino}:4:1798194088.246313420 {name}\0"
    (review / "base").write_text(base)
    os.mknod(review / "upper/deleted", stat.S_IFCHR, 0)
    record = (review / "review.json").read_text()
    (review / "review.json").write_text(
        record.replace("{workspace}", str(workspace)).replace("{inode}", str(workspace.stat().st_ino)))
    agentrt("sandbox", "apply", review).ok()
    assert {file.name: file.read_text() for file in workspace.iterdir()} == {"added": "y\n", "edited": "new\n"}
