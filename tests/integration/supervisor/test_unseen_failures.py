"""What would fail under the stricter profiles without a word: each is reported, and names workbench."""
import json

import pytest

from harness import audit
from harness.policy import write_policy


@pytest.fixture
def docker_like(bundle, tmp):
    """The bundle, with its root and its /etc/hostname where Docker has them."""
    root, files = tmp / "docker/vfs/dir/layer", tmp / "docker/containers/id"
    for folder in (root.parent, files):
        folder.mkdir(parents=True)
    (files / "hostname").write_text("box\n")
    bundle.rootfs = bundle.rootfs.rename(root)
    return bundle.set("root.path", str(root)).bind(files / "hostname", "/etc/hostname")


@pytest.fixture
def policy(agentrt, tmp):
    profiles = {"default": {"network": {"allow": ["example.com"]}, "limits": {"memory": "100MiB"}}}
    agentrt.flags = ["--policy", write_policy(tmp, {"audit": {"path": f"{tmp}/audit.jsonl"}, "profiles": profiles})]


pytestmark = pytest.mark.usefixtures("policy")


def hidden(agentrt, container):
    return [(event["rule"], event["path"]) for event in audit.events(agentrt, container.id, "file.hidden")]


def test_a_copy_beneath_a_scratch_directory_is_reported_once(agentrt, docker_like, tmp):
    docker_like.add_file("/tmp/early", "early")
    (tmp / "work").mkdir()
    container = agentrt.launch(docker_like.bind(tmp / "work", "/tmp/work"))
    for path in ("/tmp/deep/late", "/opt/seen", "/tmp/work/hidden-under-runc-too"):
        docker_like.add_file(path, "late")
    script = "cat /tmp/early /opt/seen && ! cat /tmp/deep/late && cat /run/agentrt/denials.jsonl"
    assert "workbench" in container.sh(script)
    container.sh("true")
    assert hidden(agentrt, container) == [("scratch", "/tmp/deep/late")]


@pytest.mark.parametrize("noticed_by", ["explain", "delete"])
def test_a_copy_is_reported_without_an_exec(agentrt, docker_like, noticed_by):
    container = agentrt.launch(docker_like)
    docker_like.add_file("/tmp/late")
    if noticed_by == "delete":
        container.kill("KILL").ok()
        container.wait_until_stopped()
        container.delete().ok()
    denials = json.loads(agentrt("explain", "--json", container.id).ok())["denials"]
    assert [denial["path"] for denial in denials] == ["/tmp/late"] and "workbench" in denials[0]["explanation"]


def test_an_archive_takes_few_lines(agentrt, docker_like):
    container = agentrt.launch(docker_like)
    for number in range(50):
        docker_like.add_file(f"/tmp/{number}\n\udcff")
    container.sh("true")
    assert len(hidden(agentrt, container)) == 8


def test_devs_root_is_reported_only_where_it_is_stale(agentrt, docker_like):
    agentrt.flags += ["--profile", "dev"]
    docker_like.add_file("/opt/edited", "one")
    container = agentrt.launch(docker_like)
    container.sh("echo own >/opt/edited; echo own >/opt/made")
    docker_like.add_file("/srv/new", "two")
    (docker_like.rootfs / "opt/edited").unlink()
    docker_like.add_file("/opt/edited", "two")
    assert container.sh("cat /opt/edited /srv/new").split() == ["own", "two"]
    assert hidden(agentrt, container) == [("root", "/opt/edited")]


@pytest.mark.parametrize("profile, args, programs", [
    ("default", ["/bin/sudo", "true"], ["sudo"]),
    ("default", ["sh", "-ec", "cd /; true && doas true"], ["doas"]),
    ("default", ["sh", "-c", "command -v sudo; echo sudo"], []),
    ("dev", ["sudo", "true"], []),
])
def test_sudo_in_a_command(agentrt, make_bundle, profile, args, programs):
    agentrt.flags += ["--profile", profile]
    first, second = make_bundle(), make_bundle()
    for bundle in (first, second):
        for name in ("sudo", "doas"):
            bundle.add_file(f"/bin/{name}", "#!/bin/sh\n", 0o755)
    agentrt.run(first.command(*args)).ok()
    agentrt.launch(second).exec(*args).ok()
    for bundle in (first, second):
        assert [event["program"] for event in audit.events(agentrt, bundle.id, "sudo.denied")] == programs


def test_the_suggestion_extends_workbench_and_opens_nothing_else(agentrt, docker_like, make_bundle, tmp):
    container = agentrt.launch(docker_like)
    docker_like.add_file("/tmp/late")
    suggested = json.loads(agentrt("policy", "suggest", container.id).ok())
    assert suggested["profiles"]["suggested"]["extends"] == "workbench"

    agentrt.flags = ["--policy", write_policy(tmp, suggested), "--profile", "suggested"]
    profile = json.loads(agentrt("policy", "show").ok())
    assert (profile["network"]["allow"], profile["limits"]["memory"]) == (["example.com"], "100MiB")
    assert profile["seccomp"]["allowGroups"] == [] and profile["limits"].get("disk") != "none"
    assert agentrt.sh(make_bundle(), "touch /etc/new && id -u") == "0"


@pytest.mark.parametrize("profile, words", [("default", "Read-only file system"), ("dev", "thrown away")])
def test_what_no_log_can_show_is_said_all_the_same(agentrt, bundle, profile, words):
    agentrt.flags += ["--profile", profile]
    container = agentrt.launch(bundle)
    texts = [agentrt("explain", container.id).ok()]
    container.delete("--force").ok()
    texts += [agentrt("explain", container.id).ok(), agentrt("policy", "suggest", container.id).err]
    assert all(words in text and "workbench" in text for text in texts), texts


def test_dev_cannot_keep_its_root(agentrt, bundle, tmp):
    agentrt.flags = ["--policy", write_policy(tmp, {"profiles": {"dev": {"root": "as-asked"}}})]
    assert "profiles.dev.root" in agentrt("policy", "check").out
    assert agentrt.sh(bundle, "echo ran") == "ran"
    agentrt.flags += ["--profile", "dev"]
    result = agentrt.run(bundle)
    result.refused("profile")
    assert "extend workbench" in result.err
    assert agentrt.refusals(bundle.user_namespace((0, 100000, 65536))) == set()
