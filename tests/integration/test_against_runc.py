"""The same bundles under bare-runtime and the distribution's runc: the workload must see the same.

The intended differences are listed below, and explained in docs/reference/conformance.md.
"""
import re
import shutil
from pathlib import Path

import pytest

from harness import cgroups, procfs
from harness.bundle import capability_sets, capture

RUNC = shutil.which("runc", path="/usr/sbin:/usr/bin")
pytestmark = pytest.mark.skipif(not RUNC, reason="needs runc")

STATUS_FIELDS = "Umask|Uid|Gid|Groups|SigBlk|SigIgn|Cap...|NoNewPrivs|Seccomp|Cpus_allowed|Mems_allowed"
VIEWS = {
    "mounts": "cat /proc/self/mountinfo",
    "devices": "stat -c '%N %F %t:%T %a %u:%g' /dev /dev/* /dev/pts/*",
    "status": f"grep -E '^({STATUS_FIELDS}):' /proc/self/status; cat /proc/self/[ug]id_map /proc/self/cgroup",
    "limits": """cat /proc/self/limits /proc/self/oom_score_adj; cd /sys/fs/cgroup
        grep -s . pids.max memory.max cpu.max */pids.max */memory.limit_in_bytes */cpu.cfs_* */cpu.shares \
            */devices.list; cd - >/dev/null""",
    "environment": "tr '\\0' '\\n' </proc/$$/environ; pwd; hostname; probe descriptors 100; ls /sys/class/net",
}
SCRIPT = "\n".join(f"echo '== {name}'; {commands}" for name, commands in VIEWS.items())

# Patterns for the facts that only one of the two may show. Not every version of runc shows each.
MASKS = "/proc/(acpi|asound|interrupts|kcore|keys|latency_stats|sched_debug|scsi|timer_list|timer_stats)|" \
        "/sys/(dev/block|firmware|fs/selinux|devices/virtual/powercap|devices/system/cpu/cpu.*/thermal_throttle)"
INTENDED = {
    "masks are read-only, and made of the host's null device or one small tmpfs": {
        "ours": f"mounts: ({MASKS}) (ro|relatime|master|nosuid|devtmpfs|super .*)",
        "runc": f"mounts: ({MASKS}) (rw|relatime|nosuid|noexec|tmpfs|super .*)"},
    "the tmpfs that holds the v1 hierarchies is read-only too": {
        "ours": "mounts: /sys/fs/cgroup ro", "runc": "mounts: /sys/fs/cgroup rw"},
    "a hybrid host's cgroup2 hierarchy is shown": {"ours": "mounts: /sys/fs/cgroup/unified .*"},
    "v1 hierarchies are binds, also in a cgroup namespace": {"ours": "mounts: /sys/fs/cgroup/[^ ]+ master"},
    "mounts from the root's own file system still follow the host, as in runc 1.1.5": {
        "ours": "mounts: /(etc/file|follows)? master"},
    "no rule for making any node, or for the tun device": {
        "runc": r"limits: devices/devices.list:([bc] \*:\* m|c 10:200 rwm)"},
    "exec gets the config's umask too": {"ours": "exec status: Umask: 0027", "runc": "exec status: Umask: 0022"},
    "no link to /proc/kcore": {"runc": "devices: '/dev/core' -> .*"},
    "in a new user namespace, the sticky /dev/mqueue has no owner": {
        "ours": "devices: /dev/mqueue directory 0:0 1777 65534:65534",
        "runc": "devices: /dev/mqueue directory 0:0 1777 0:(0|65534)"},
}


def from_engine(name):
    def apply(bundle, _):
        config = capture(name)
        bundle.config["mounts"] = [mount for mount in config["mounts"] if mount["type"] != "bind"]
        bundle.config["process"] = {**config["process"], "oomScoreAdj": 100, "terminal": False, "rlimits": []}
        bundle.process.pop("apparmorProfile", None)
        for key in ("maskedPaths", "readonlyPaths", "seccomp", "sysctl", "resources"):
            if key in config["linux"]:
                bundle.linux[key] = config["linux"][key]
    return apply


def restricted(bundle, _):
    bundle.process.update(
        user={"uid": 2000, "gid": 2000, "additionalGids": [30, 31], "umask": 0o27}, cwd="/tmp", noNewPrivileges=True,
        capabilities={**capability_sets(["CAP_KILL"]), "inheritable": ["CAP_KILL"], "ambient": ["CAP_KILL"]},
        rlimits=[{"type": "RLIMIT_NOFILE", "soft": 300, "hard": 300}, {"type": "RLIMIT_LOCKS", "soft": 5, "hard": 9}],
        env=["PATH=/bin", "EMPTY=", "TWICE=1", "TWICE=2", "SIGNS=a=b c"])
    bundle.linux["resources"].update(memory={"limit": 1 << 27}, pids={"limit": 50},
                                     cpu={"quota": 50000, "period": 100000, "shares": 512})
    bundle.set("root.readonly", True).namespace("cgroup")


def mounts_and_devices(bundle, shared):
    (shared / "file").touch()
    bundle.bind(shared, "/folder", "rprivate").bind(shared / "file", "/etc/file", "ro", "nosuid")
    bundle.bind(shared, "/follows", "rslave").mount("/tmp", "tmpfs", "noexec", "noatime", "size=1m")
    bundle.mount("/etc/new", "tmpfs", "ro", "mode=700")
    bundle.linux["devices"] = [
        {"path": "/dev/own", "type": "c", "major": 1, "minor": 5, "fileMode": 0o640, "uid": 2000, "gid": 30},
        {"path": "/dev/pipe", "type": "p", "fileMode": 0o600}]


def user_namespace(bundle, _):
    bundle.user_namespace((0, 300000, 65536)).give_to(300000)


BUNDLES = {"docker": from_engine("docker-default"), "podman": from_engine("podman-default"),
           "kubernetes": from_engine("k8s-container"), "restricted": restricted,
           "mounts-and-devices": mounts_and_devices, "user-namespace": user_namespace}


def describe(mount):
    tags = {tag.partition(":")[0] for tag in mount.tags}
    return {mount.kind, *mount.options, *tags, *("super " + option for option in mount.super_options)}


def observe(output):
    """Maps each view to a set of facts."""
    names_and_texts = re.split(r"^== (\w+)\n", output, flags=re.MULTILINE)[1:]
    views = dict(zip(names_and_texts[::2], names_and_texts[1::2]))
    facts = {name: {" ".join(line.split()) for line in text.splitlines()} for name, text in views.items()}
    facts["mounts"] = {f"{path} {word}" for path, mount in procfs.parse_mounts(views["mounts"]).items()
                       for word in describe(mount)}
    assert facts.keys() == VIEWS.keys() and all(facts.values())
    return facts


def observe_run_and_exec(runtime, bundle):
    container = runtime.launch(bundle, SCRIPT + "\necho end; exec sleep 1000")
    container.wait_for_output("\nend\n")
    seen = {"run": observe(container.output), "exec": observe(container.sh(SCRIPT))}
    container.delete("--force").ok()
    container.output_file.unlink()
    return {f"{how} {view}: {fact}" for how, views in seen.items() for view, facts in views.items() for fact in facts}


def unintended(side, facts):
    patterns = [f"(run |exec )?{sides[side]}" for sides in INTENDED.values() if side in sides]
    return [f"only {side}: {fact}" for fact in facts if not any(re.fullmatch(pattern, fact) for pattern in patterns)]


@pytest.mark.parametrize("name", BUNDLES)
def test_workload_sees_the_same(bare, make_runtime, bundle, shared, name):
    BUNDLES[name](bundle, shared)
    # Without these, runc passes on the limit that Go raised, and shows the host's whole v2 tree.
    if not bundle.process.get("rlimits"):
        bundle.process["rlimits"] = [{"type": "RLIMIT_NOFILE", "soft": 1024, "hard": 1024}]
    if cgroups.UNIFIED:
        bundle.namespace("cgroup")
    ours, theirs = (observe_run_and_exec(runtime, bundle) for runtime in (bare, make_runtime(Path(RUNC))))
    differences = unintended("ours", ours - theirs) + unintended("runc", theirs - ours)
    assert not differences, "\n".join(sorted(differences))
