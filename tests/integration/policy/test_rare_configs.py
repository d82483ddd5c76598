"""Decisions on what engines seldom send, and on updates that give half of a pair."""
import json
import os

import pytest

from harness import cgroups, procfs
from harness.policy import use_profile

unprivileged = pytest.mark.unprivileged


def only_refusal(agentrt, bundle):
    (refusal,) = agentrt.explain(bundle)["refusals"]
    return refusal["message"]


def test_mount_namespace_of_another_container(agentrt, bundle, config_only):
    config_only.namespace("mount", procfs.namespace_path(agentrt.launch(bundle).pid, "mount"))
    assert "joins a mount namespace" in only_refusal(agentrt, config_only)


@pytest.mark.parametrize("name", ["hostname", "domainname"])
def test_name_for_the_hosts_uts_namespace(agentrt, config_only, name):
    del config_only.config["hostname"]
    config_only.namespace("uts", procfs.namespace_path(1, "uts")).set(name, "box")
    assert "would rename the host" in only_refusal(agentrt, config_only)


@unprivileged
def test_host_interface(agentrt, config_only):
    assert "interface test0" in only_refusal(agentrt, config_only.set("linux.netDevices", {"test0": {}}))


@unprivileged
def test_program_folder_must_be_read_only(agentrt, config_only):
    assert agentrt.refusals(config_only.bind("/usr/bin", "/x", "ro")) == set()
    assert "the programs in /usr" in only_refusal(agentrt, config_only.bind("/usr/bin", "/y"))


@pytest.mark.parametrize("use", ["bind", "root"])
def test_kernel_interface_under_another_name(agentrt, config_only, host_mount, shared, use):
    host_mount("-t", "devpts", "-o", "newinstance", "devpts", shared)
    if use == "bind":
        config_only.bind(shared, "/x", "ro")
    else:
        config_only.set("root.path", str(shared))
    assert "kernel interfaces" in only_refusal(agentrt, config_only)


@unprivileged
def test_overlay_layer_by_a_relative_path(agentrt, config_only, shared):
    config_only.mount("/x", "overlay", "redirect_dir=on", "index=off", f"lowerdir={shared}:layer")
    assert "names layer, which cannot be checked" in only_refusal(agentrt, config_only)


@unprivileged
def test_source_longer_than_any_path(agentrt, config_only):
    assert agentrt.refusals(config_only.bind("/etc" + "/missing" * 600, "/x", "ro")) == {"host-path"}


@unprivileged
@pytest.mark.parametrize("part, rules", [("image", {"host-path"}), ("notes", set())])
def test_engine_data_in_a_moved_folder(agentrt, config_only, tmp, part, rules):
    config_only.set("root.path", f"{tmp}/data/overlay2/layer/merged").bind(tmp / "data" / part, "/x", "ro")
    assert agentrt.refusals(config_only) == rules


def test_volume_is_judged_by_what_is_mounted_on_it(agentrt, config_only, host_mount, tmp):
    volume, keys = tmp / "volumes/named/_data", tmp / "home/.ssh"
    volume.mkdir(parents=True)
    keys.mkdir(parents=True)
    config_only.set("root.path", f"{tmp}/overlay2/layer/merged")
    assert agentrt.refusals(config_only.bind(volume, "/x", "ro")) == set()
    host_mount("--bind", keys, volume)
    assert agentrt.refusals(config_only) == {"host-path"}


@unprivileged
def test_bound_sys_of_a_rootless_config_becomes_a_mount(agentrt, config_only):
    config_only.without_mounts("/sys").bind("/sys", "/sys", "ro").user_namespace((0, 100000, 65536))
    report = agentrt.explain(config_only)
    assert report["refusals"] == []
    assert [mount["type"] for mount in report["config"]["mounts"] if mount["destination"] == "/sys"] == ["sysfs"]


@unprivileged
def test_home_that_would_break_a_line_of_passwd(agentrt, config_only):
    config_only.process["env"].append("HOME=/home/a:b")
    assert "/home/a:b" not in json.dumps(agentrt.explain(config_only)["config"])


@unprivileged
def test_unified_swap_cannot_lift_the_memory_limit(agentrt, config_only):
    config_only.set("linux.resources.unified", {"memory.swap.max": "max", "memory.high": "1000000"})
    assert agentrt.explain(config_only)["config"]["linux"]["resources"]["unified"] == {"memory.high": "1000000"}


def test_half_an_update_is_judged_with_the_other_half(agentrt, bundle, tmp):
    container = use_profile(agentrt, tmp, extends="strict").launch(bundle.set("linux.resources.cpu.period", 20000))

    def update(**resources):
        return agentrt("update", "--resources", "-", container.id, input=json.dumps(resources))
    update(cpu={"period": 10000}).refused("limit-ceiling")
    update(cpu={"quota": 20000}).refused("limit-ceiling")
    update(cpu={"quota": 5000}).ok()
    assert cgroups.cpu_limit(bundle.cgroup) == 0.25
    update(memory={"swap": 1 << 30}).ok()
    name, no_swap = ("memory.swap.max", 0) if cgroups.UNIFIED else ("memory.memsw.limit_in_bytes", 384 << 20)
    assert int(cgroups.read(bundle.cgroup, name)) == no_swap


@pytest.mark.parametrize("keys, is_exempt", [
    ({}, True), ({"extends": "dev"}, True), ({"extends": "dev", "user": "non-root"}, False),
    ({"user": "as-asked"}, False)])
def test_dockers_resolver_is_exempt_only_if_the_workload_cannot_pose_as_it(agentrt, bundle, tmp, keys, is_exempt):
    resolv_conf = tmp / "containers/id/resolv.conf"
    resolv_conf.parent.mkdir(parents=True)
    resolv_conf.write_text("nameserver 203.0.113.53\n")
    use_profile(agentrt, tmp, **keys).create(bundle.bind(resolv_conf, "/etc/resolv.conf"))
    terms = json.loads((agentrt.root / bundle.id / "policy.json").read_text())
    assert terms.get("letsRootResolve", False) == is_exempt


def test_home_with_a_large_file_is_not_copied(agentrt, bundle):
    bundle.process["env"].append("HOME=/home/user")
    file = bundle.add_file("/home/user/large")

    def options():
        mounts = agentrt.explain(bundle)["config"]["mounts"]
        return next(mount["options"] for mount in mounts if mount["destination"] == "/home/user")
    assert "x-agentrt.own-copy" in options()
    os.truncate(file, 1 << 30)
    assert "x-agentrt.overlay" in options()
