"""The engine's own view of a container's files, and the habits of platforms that need only busybox."""
import io
import json
import shutil
import subprocess
import tarfile

import pytest

from harness import command, lane
from harness.docker import IMAGE
from harness.hosts import ALLOWED, TRY_HOSTS
from harness.wait import wait_for

CHANGES = """mkdir -p /srv/app; cd /srv/app; echo 1 >by-root; echo 2 >given; chown 2000:1000 given
    cp /bin/probe setuid; chmod 4755 setuid; cp /bin/probe setgid; chgrp 2000 setgid; chmod 2755 setgid
    su app -c 'echo 3 >/home/app/by-user; echo 4 >/tmp/by-user' 2>/dev/null; rm /bin/zcat; mv /home/other /home/moved"""


def listing(docker, *args):
    """The members of the archive that a docker command prints."""
    packed = subprocess.run([*docker.client, *args], capture_output=True, check=True, timeout=lane.TIMEOUT).stdout
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        return {member.name: (member.uid, member.gid, oct(member.mode & 0o7777), member.size) for member in archive}


def test_diff_export_commit_and_restart(beside_runc, docker):
    def scenario(platform):
        box = platform.start()
        platform.sh(box, CHANGES)
        seen = {"diff": sorted(docker("diff", box).ok().splitlines()), "export": listing(docker, "export", box)}
        docker("restart", box).ok()
        seen["restarted"] = platform.sh(box, "stat -c '%n %u:%g %a' /srv/app/* /tmp/*; echo 5 >>/srv/app/given")
        copy = docker("create", docker("commit", box).ok(), "true").ok()
        return {**seen, "committed": listing(docker, "cp", f"{copy}:/srv", "-")}
    seen = beside_runc(scenario)
    assert {"A /srv/app/given", "D /bin/zcat"} < set(seen["diff"])
    assert seen["export"]["srv/app/setgid"][:3] == (0, 2000, "0o2755")
    assert seen["committed"]["srv/app/given"] == (2000, 1000, "0o644", 4)
    assert "/tmp/by-user 1000:1000" in seen["restarted"]


def test_an_evaluation_copies_a_patch_in_and_a_report_out(beside_runc, docker, tmp):
    def scenario(platform):
        box, seen = platform.start(), []
        for version in ("first", "second"):
            (tmp / "patch").write_text(version)
            docker("cp", tmp / "patch", f"{box}:/tmp/patch").ok()
            seen.append(platform.sh(box, "cat /tmp/patch; stat -c ' %u' /tmp/patch; cp /tmp/patch /report"))
        platform.sh(box, "echo done >/tmp/log", "--user=other")
        return seen, listing(docker, "cp", f"{box}:/report", "-"), listing(docker, "cp", f"{box}:/tmp/log", "-")
    assert beside_runc(scenario) == (["first 0", "second 0"], {"report": (0, 0, "0o644", 6)},
                                     {"log": (2000, 2000, "0o644", 5)})


def test_a_classic_build(beside_runc, docker):
    def scenario(platform):
        image = platform.build(f"FROM {IMAGE}\nRUN mkdir /built && chown app /built && cat /proc/self/uid_map >/ids\n"
                               "USER app\nRUN echo 1 >/built/file\n")
        ids = docker("run", "--rm", "--runtime=runc", image, "cat", "/ids").ok()
        assert ids.endswith("4294967295") == (platform.runtime == "runc"), "the other runtime ran the step"
        return listing(docker, "cp", docker("create", image, "true").ok() + ":/built", "-")
    assert beside_runc(scenario, host_ids=False)["built/file"] == (1000, 1000, "0o644", 2)


def test_an_entrypoint_takes_its_volume_and_workspace_then_drops_root(beside_runc, docker):
    script = "chown -R app:root /data /workspace && exec su app -c 'touch /data/db /workspace/out; exec sleep 1000'"

    def scenario(platform):
        workspace = platform.folder(2000)
        box = platform.start("--volume=/data", f"--volume={workspace}:/workspace", command=["sh", "-c", script])
        wait_for((workspace / "out").exists, "the entrypoint")
        return [(path.stat().st_uid, path.stat().st_gid) for path in (workspace, workspace / "out")], \
            listing(docker, "cp", f"{box}:/data/db", "-")
    assert beside_runc(scenario) == ([(1000, 0), (1000, 1000)], {"db": (1000, 1000, "0o644", 0)})


def test_an_engines_volume_takes_setuid_bits_only_without_a_host_bind(workbench, docker):
    script = "touch /data/file; chmod 4755 /data/file 2>&1; stat -c %a /data/file"
    assert workbench.sh(workbench.start("--volume=/data"), script) == "4755"
    box = workbench.start("--volume=/data", f"--volume={workbench.folder()}:/workspace")
    docker("exec", box, "sh", "-ec", script).failed("Operation not permitted")


def test_the_gate_holds_for_root(hosts, workbench):
    assert workbench.sh(workbench.start(), TRY_HOSTS) == ALLOWED
    assert set(hosts.lookups) == {"web.example.com"}


def test_compose(beside_runc, docker):
    if not (program := shutil.which("docker-compose")):
        pytest.skip("needs docker-compose")

    def scenario(platform):
        folder = platform.folder()
        (folder / "compose.json").write_text(json.dumps({"services": {"main": {
            "image": IMAGE, "runtime": platform.runtime, "command": "sleep 1000", "init": True, "network_mode": "none",
            "volumes": [f"{folder}:/task"]}}}))

        def compose(*args, **options):
            return command.run([program, "--host", docker.client[2], "--file", folder / "compose.json", *args],
                               **options).ok()
        compose("up", "--detach")
        output = compose("exec", "-T", "main", "sh", "-c", "tee /answer /task/answer; su other -c 'id -u'", input="42 ")
        return output, (folder / "answer").stat().st_uid
    assert beside_runc(scenario, host_ids=False) == ("42 2000", 0)
