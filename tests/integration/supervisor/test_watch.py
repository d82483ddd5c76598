"""`watch.programs`: the programs that a container runs. Also the hosts and profiles for which `watch` is refused."""
import json
import os
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from harness import bpf, cgroups, procfs
from harness.audit import events, parse, supervisors
from harness.wait import wait_for
from harness.watch import Flooder, programs

BOTH = {"programs": True, "files": True}
ON_NC = {"on": "program.run", "match": {"program": "*/nc"}, "action": "kill"}


def test_a_program_has_its_arguments_and_its_parent(agentrt, bundle, watch):
    bundle.add_file("/opt/script", "#!/bin/sh\n", 0o755)
    bundle.process["env"].append("TOKEN=only-in-the-environment")
    agentrt.sh(bundle, r"""/bin/probe allocate 1; /bin/true 'a b' '' "$(printf '\033\n.')"; cd /opt; ./script x; :""")
    lines = {line["program"]: line for line in events(agentrt, bundle.id, "program.run")}
    probe, shell = lines["/bin/probe"], lines["/bin/sh"]
    assert (probe["executable"], probe["args"]) == ("/bin/probe", ["/bin/probe", "allocate", "1"])
    assert (probe["parent"], probe["parentPid"]) == ("/bin/busybox", shell["pid"])
    assert lines["/bin/true"]["args"][1:] == ["a b", "", r"\x1b\x0a."]
    script = lines["./script"]
    assert (script["executable"], script["args"]) == ("/bin/busybox", ["/bin/sh", "./script", "x"])
    assert "only-in-the-environment" not in agentrt("audit", "--json", bundle.id).ok()
    assert "ran /bin/probe from /bin/busybox: /bin/probe allocate 1" in agentrt("audit", bundle.id).ok()
    assert {"name": "/bin/probe", "count": 1} in json.loads(agentrt("audit", "--summary", "--json", bundle.id).ok())[
        "programs"]


def test_arguments_that_are_too_long_are_marked_and_a_failed_execve_is_not_logged(agentrt, bundle, watch):
    agentrt.sh(bundle, "/bin/true $(seq 5000); /bin/missing; :")
    last = events(agentrt, bundle.id, "program.run")[-1]
    assert last["args"][:3] == ["/bin/true", "1", "2"] and last["truncated"]


def test_it_sees_an_exec_but_neither_the_host_nor_another_container(agentrt, bundle, make_bundle, watch):
    first, second = agentrt.launch(bundle), agentrt.launch(make_bundle())
    watch(programs=False)
    unwatched = agentrt.launch(make_bundle())
    commands = {first: "/bin/uname", second: "/bin/id", unwatched: "/bin/date"}
    subprocess.check_call("/bin/true")
    for container, command in commands.items():
        container.exec(command).ok()
    for container, command in commands.items():
        container.delete("--force").ok()
        assert [program for program in programs(agentrt, container.id) if program in (*commands.values(), "/bin/true")
                ] == ([] if container is unwatched else [command])


def test_it_follows_a_process_into_a_cgroup_below(agentrt, bundle, watch):
    flooder = Flooder(agentrt, bundle, "/bin/uname")
    below = cgroups.v2_folder(bundle.cgroup) / "one/two"
    below.mkdir(parents=True)
    (below / "cgroup.procs").write_text(str(flooder.container.pid))
    flooder.flood()
    flooder.container.delete("--force").ok()
    assert programs(agentrt, bundle.id)[-1] == "/bin/uname"


def test_containers_share_one_hook_and_leave_nothing_in_it(agentrt, bundle, make_bundle, watch):
    first, second = agentrt.launch(bundle), agentrt.launch(make_bundle())
    pids = [supervisors(container.id)["supervisor"] for container in (first, second)]
    links, others = ([link["link_id"] for link in bpf.links_of(pid)] for pid in pids)
    assert len(links) == 2 and links == others
    maps = bpf.maps_of(pids[0])
    assert set(maps) == {bpf.ARRAY, bpf.RING}, "it must not hold the maps that lead to other containers"

    first.delete("--force").ok()
    wait_for(lambda: not any(map(bpf.map_exists, maps.values())), "the first one's maps to go")
    second.exec("/bin/uname").ok()
    second.delete("--force").ok()
    assert "/bin/uname" in programs(agentrt, second.id) and not supervisors()


def test_deleting_a_container_spares_the_one_that_has_taken_its_cgroup(agentrt, bundle, make_bundle, watch):
    first = agentrt.launch(bundle)
    first.kill("KILL").ok()
    wait_for(lambda: first.status == "stopped", "its end")
    second = agentrt.launch(make_bundle().set("linux.cgroupsPath", bundle.cgroup))
    first.delete().ok()
    second.exec("/bin/uname").ok()
    second.delete("--force").ok()
    assert "/bin/uname" in programs(agentrt, second.id)


def test_off_attaches_nothing(agentrt, bundle):
    agentrt.launch(bundle)
    pid = supervisors(bundle.id)["supervisor"]
    assert not bpf.links_of(pid) and not bpf.maps_of(pid)


def test_the_supervisor_gains_no_privilege(agentrt, bundle, make_bundle, watch):
    watched = agentrt.launch(bundle)
    watch(programs=False)
    plain = agentrt.launch(make_bundle())
    one, other = (procfs.status_of(supervisors(container.id)["supervisor"]) for container in (watched, plain))
    assert all(one[key] == other[key] for key in ("Uid", "CapPrm", "CapBnd", "NoNewPrivs", "Seccomp_filters"))


def test_an_alert_acts_on_a_program(agentrt, bundle, watch):
    watch(alerts=[{"on": "program.run", "match": {"program": "*/sleep"}, "action": "kill"}])
    assert agentrt.run(bundle.shell("/bin/true; /bin/sleep 1000")).code == 128 + signal.SIGKILL
    assert programs(agentrt, bundle.id)[-2:] == ["/bin/true", "/bin/sleep"]
    assert [line["action"] for line in events(agentrt, bundle.id, "alert")] == ["kill"]


def test_a_flood_is_counted_and_hides_no_program_from_an_alert(agentrt, bundle, watch):
    """The first two alerts can match no program of this container, whatever its name."""
    watch(alerts=[{"on": "*", "match": {"host": "*"}, "action": "kill"},
                  {"on": "program.run", "match": {"program": "*/nc", "pod": "*"}, "action": "kill"}, ON_NC])
    flooder = Flooder(agentrt, bundle, "for i in $(seq 1300); do /bin/true; done; /bin/nc --help")
    flooder.flood()
    wait_for(lambda: flooder.container.status == "stopped", "the kill")
    flooder.container.delete().ok()
    lines = events(agentrt, bundle.id, "program.run")
    assert sum(line["count"] for line in lines if line.get("program") in ("/bin/true", None)) == 1301
    assert "/bin/nc" not in programs(agentrt, bundle.id)
    assert [(line["rule"], line["action"]) for line in events(agentrt, bundle.id, "alert")] == [("alerts[2]", "kill")]


def test_a_report_that_the_kernel_has_skipped_is_an_overflow(agentrt, bundle, watch):
    """No test can make the kernel skip one, so this sets the counters as that would leave them."""
    watch(alerts=[ON_NC])
    container = agentrt.launch(bundle, "/bin/true; echo up; while :; do :; done")
    container.wait_for_output("up")
    counters = bpf.maps_of(supervisors(bundle.id)["supervisor"])[bpf.ARRAY]
    bpf.set_first_value(counters, struct.pack("6Q", 0, 0, 7, 0, 8, 0))
    container.exec("/bin/true")
    wait_for(lambda: container.status == "stopped", "the kill")
    container.delete().ok()
    assert [line["count"] for line in events(agentrt, bundle.id, "program.run") if "rule" in line] == [1]


@pytest.mark.parametrize("event, key", [("program.run", "programs"), ("file.changed", "files")])
def test_an_alert_on_what_cannot_be_logged_is_an_error(agentrt, bundle, configure, event, key):
    configure(alerts=[{"on": event, "action": "kill"}])
    agentrt.run(bundle).error(f"set watch.{key} to true")


def test_without_its_supervisor_it_takes_no_exec(agentrt, bundle, watch):
    container = agentrt.launch(bundle)
    pid = supervisors(bundle.id)["supervisor"]
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not procfs.is_alive(pid), "its end")
    container.exec("true").error("policy needs it")


@pytest.mark.parametrize("base", ["default", "dev"])
def test_a_sandboxs_programs(agentrt, watch, log, base):
    watch(extends=base)
    agentrt("sandbox", "--", "sh", "-c", "uname -s; :").ok()
    assert ["uname", "-s"] in [line["args"] for line in parse(log.read_text()) if line["event"] == "program.run"]


@pytest.mark.parametrize("profile, reason", [
    ({"isolation": "gvisor"}, "does not see the programs and files of this tier"),
    ({"checkpoint": True}, "cannot follow a container through a checkpoint")])
def test_a_profile_that_cannot_be_watched_is_refused(agentrt, bundle, configure, profile, reason):
    configure(watch=BOTH, **profile)
    assert [reason in refusal["message"] for refusal in agentrt.explain(bundle)["refusals"]
            if refusal["rule"] == "watch"] == [True]


@pytest.mark.parametrize("hidden, reason", [("/sys/kernel/btf", "CONFIG_DEBUG_INFO_BTF"),
                                            ("/sys/fs/cgroup/unified", "only cgroup v1")])
def test_a_host_that_cannot_watch_refuses(agentrt, bundle, configure, hidden, reason):
    configure(watch=BOTH)
    if not Path(hidden).exists():
        pytest.skip(f"needs {hidden}, to hide it")
    agentrt.launcher = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs tmpfs {hidden} && exec "$@"', "sh"]
    assert reason in agentrt.run(bundle).error("refused by policy [watch]")
