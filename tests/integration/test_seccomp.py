"""The config's own seccomp profile."""
import errno
import signal

import pytest

from harness import procfs
from harness.bundle import capture
from harness.seccomp import probe


def with_rules(bundle, *rules):
    return bundle.set("linux.seccomp", {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": list(rules)})


def deny(name, **fields):
    return {"names": [name], "action": "SCMP_ACT_ERRNO", **fields}


def test_no_profile_no_filter(bare, bundle):
    assert procfs.status_of(bare.launch(bundle).pid)["Seccomp"] == "0"


@pytest.mark.parametrize("fields, expected", [({}, "EPERM"), ({"errnoRet": errno.EDOM}, "EDOM")])
def test_errno_in_run_and_exec(runtime, bundle, fields, expected):
    with_rules(bundle, deny("getpgid", **fields))
    script = f"{probe('getpgid')}; {probe('getsid')}"
    assert runtime.sh(bundle, script).split() == [expected, "ok"]
    assert runtime.launch(bundle).sh(script).split() == [expected, "ok"]


@pytest.mark.parametrize("action, code", [
    ("KILL", 128 + signal.SIGSYS), ("KILL_PROCESS", 128 + signal.SIGSYS), ("TRAP", 128 + signal.SIGSYS),
    ("LOG", 0),
])
def test_actions(runtime, bundle, action, code):
    with_rules(bundle, {"names": ["getpgid"], "action": "SCMP_ACT_" + action})
    assert runtime.sh(bundle, f"ulimit -c 0; {probe('getpgid')} >/dev/null; echo $?") == str(code)


@pytest.mark.parametrize("operator, matching", [
    ("EQ", [500]), ("NE", [499, 501]), ("LT", [499]), ("LE", [499, 500]), ("GT", [501]), ("GE", [500, 501]),
])
def test_comparisons(runtime, bundle, operator, matching):
    with_rules(bundle, deny("getpgid", args=[{"index": 0, "value": 500, "op": "SCMP_CMP_" + operator}]))
    values = [499, 500, 501]
    seen = runtime.sh(bundle, ";".join(probe("getpgid", value) for value in values)).split()
    assert seen == ["EPERM" if value in matching else "ESRCH" for value in values]


def test_masked_comparison(runtime, bundle):
    condition = {"index": 0, "value": 0xF00, "valueTwo": 0x200, "op": "SCMP_CMP_MASKED_EQ"}
    with_rules(bundle, deny("getpgid", args=[condition]))
    assert runtime.sh(bundle, f"{probe('getpgid', 0x1234)}; {probe('getpgid', 0x1334)}").split() == [
        "EPERM", "ESRCH"]


def test_unknown_call_names_are_passed_over(runtime, bundle):
    with_rules(bundle, {"names": ["from_the_future", "getpgid"], "action": "SCMP_ACT_ERRNO"})
    assert runtime.sh(bundle, probe("getpgid")) == "EPERM"


def test_changed_profile_is_not_served_from_the_cache(runtime, bundle):
    for number in (errno.EDOM, errno.EIDRM, errno.EDOM):
        with_rules(bundle, deny("getpgid", errnoRet=number))
        assert runtime.sh(bundle, probe("getpgid")) == errno.errorcode[number]


def test_filter_need_not_allow_the_set_up(runtime, bundle):
    with_rules(bundle, *map(deny, ["mount", "pivot_root", "setresuid", "setuid", "capset", "sethostname"]))
    bundle.set("process.noNewPrivileges", True).set("process.user.uid", 2000)
    assert runtime.sh(bundle, "id -u") == "2000"


def test_filter_without_no_new_privs_or_capabilities(bare, bundle):
    with_rules(bundle, deny("getpgid")).set("process.user.uid", 2000).set("process.capabilities", {})
    assert bare.sh(bundle, f"{probe('getpgid')}; grep NoNewPrivs /proc/self/status").split() == [
        "EPERM", "NoNewPrivs:", "0"]


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_engine_profile(runtime, bundle, engine):
    bundle.set("linux.seccomp", capture(f"{engine}-default")["linux"]["seccomp"])
    seen = runtime.sh(bundle, f"{probe('getpgid')}; {probe('userfaultfd', -1)}; probe syscall 1000")
    assert seen.split() == ["ok", "EPERM", "ENOSYS"]


@pytest.mark.parametrize("profile", [
    {"defaultAction": "SCMP_ACT_NOPE"},
    {"syscalls": [deny("getpgid")]},
    {"defaultAction": "SCMP_ACT_ALLOW", "architectures": ["SCMP_ARCH_NOPE"]},
    {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [deny("read", args=[{"index": 0, "value": 0, "op": "?"}])]},
    {"defaultAction": "SCMP_ACT_ALLOW",
     "syscalls": [deny("read", args=[{"index": 6, "value": 0, "op": "SCMP_CMP_EQ"}])]},
], ids=["action", "no-default", "architecture", "operator", "index"])
def test_bad_profile(runtime, bundle, profile):
    runtime.try_create(bundle.set("linux.seccomp", profile)).error("seccomp")
