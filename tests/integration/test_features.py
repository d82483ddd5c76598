"""What `features` lists, the runtime takes."""
import json

import pytest

from harness import procfs
from harness.bundle import capability_sets


@pytest.fixture
def features(bare):
    return json.loads(bare("features").ok())


@pytest.mark.unprivileged
def test_programs_differ_only_in_the_annotations_that_policy_reads(agentrt, features):
    own = json.loads(agentrt("features").ok())
    assert {"io.agentrt.profile", "io.agentrt.timeout"} <= set(own.pop("potentiallyUnsafeConfigAnnotations"))
    assert own == features
    assert f"spec: {features['ociVersionMax']}\n" in agentrt("--version").out


def test_hooks(bare, bundle, shared, features):
    for stage in features["hooks"]:
        bundle.hook(stage, f"touch {shared}/{stage}")
    bare.run(bundle.bind(shared, shared)).ok()
    assert sorted(file.name for file in shared.iterdir()) == sorted(features["hooks"])


def test_namespaces_and_capabilities(bare, bundle, features):
    linux = features["linux"]
    for kind in linux["namespaces"]:
        bundle.namespace(kind)
    bundle.user_namespace((0, 300000, 65536)).give_to(300000)
    bundle.set("process.capabilities", capability_sets(linux["capabilities"]))
    status = procfs.parse_status(bare.sh(bundle, "cat /proc/self/status"))
    assert procfs.capabilities(status)["CapEff"] == (1 << len(linux["capabilities"])) - 1


def test_mount_options(bare, bundle, shared, features):
    options = set(features["mountOptions"]) - {"idmap", "ridmap"}  # in test_user_namespaces.py
    for option in options:
        if option == "remount":
            bundle.mount("/mnt/remount", "tmpfs")
        bundle.mount(f"/mnt/{option}", "tmpfs", option, source=shared)
    mounts = procfs.parse_mounts(bare.sh(bundle, "cat /proc/self/mountinfo"))
    assert {f"/mnt/{option}" for option in options} <= set(mounts)


def test_seccomp(bare, bundle, features):
    seccomp = features["linux"]["seccomp"]
    assert set(seccomp["supportedFlags"]) <= set(seccomp["knownFlags"])
    rules = [{"names": ["getpgid"], "action": action, "args": [{"index": 0, "value": value, "op": "SCMP_CMP_EQ"}]}
             for value, action in enumerate(seccomp["actions"], 1000) if action != "SCMP_ACT_NOTIFY"]
    rules += [{"names": ["acct"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 0, "value": 1, "op": operator}]}
              for operator in seccomp["operators"]]
    bundle.set("linux.seccomp", {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules,
                                 "flags": seccomp["supportedFlags"], "architectures": seccomp["archs"]})
    assert bare.sh(bundle, "grep Seccomp: /proc/self/status").split() == ["Seccomp:", "2"]
