"""Data read as structure: CVE-2021-43784. Awkward strings arrive whole or are refused."""
import pytest

from harness import cgroups, lane, procfs

AWKWARD = {"comma": "a,ro,b", "colon": "a:b:c", "newline": "a\nb", "space": "a b", "quotes": "a\"b'c\\d",
           "format": "%s%n%s", "unicode": "é\U0001f600"}
awkward = pytest.mark.parametrize("text", AWKWARD.values(), ids=AWKWARD)


@pytest.mark.parametrize("text", [*AWKWARD.values(), "x" * 65535, "x" * 65536, "x" * 65537],
                         ids=[*AWKWARD, "64k-1", "64k", "64k+1"])
def test_argument_environment_and_annotation(runtime, bundle, text):
    bundle.process["env"].append(f"VALUE={text}")
    bundle.set("annotations", {"key": text})
    args = ["sh", "-c", 'printf "%s|%s" "$1" "$VALUE"', "sh", text]
    assert runtime.run(bundle.command(*args)).ok() == f"{text}|{text}"

    container = runtime.launch(bundle)
    assert container.exec(*args).ok() == f"{text}|{text}"
    assert container.state()["annotations"]["key"] == text


@awkward
def test_bind_source_and_destination(runtime, bundle, tmp, text):
    (tmp / text).mkdir()
    (tmp / text / "file").write_text("data\n")
    bundle.bind(tmp / text, f"/{text}").command("cat", f"/{text}/file", "/proc/self/mountinfo")
    data, mountinfo = runtime.run(bundle).ok().split("\n", 1)
    assert data == "data"
    assert "rw" in procfs.parse_mounts(mountinfo)[f"/{text}"].options


@awkward
def test_bundle_path(runtime, bundle, tmp, text):
    bundle.path = bundle.path.rename(tmp / text)
    container = runtime.launch(bundle)
    assert container.state()["bundle"] == str(tmp / text)
    assert container.sh("echo ran") == "ran"


@pytest.mark.parametrize("path, value", [
    ("process.args", ["echo", "a\0b"]),
    ("process.env", ["A=a\0B=b"]),
    ("process.cwd", "/tmp\0/x"),
    ("root.path", "rootfs\0/x"),
    ("hostname", "a\0b"),
    ("mounts.6.destination", "/a\0b"),
    ("mounts.6.source", "a\0b"),
    ("mounts.6.options", ["ro\0x"]),
    ("annotations", {"a\0b": "c"}),
    ("linux.sysctl", {"net.ipv4.ip_default_ttl\0x": "99"}),
], ids=lambda value: value if isinstance(value, str) and "\0" not in value else "")
def test_nul(runtime, bundle, path, value):
    runtime.try_create(bundle.set(path, value)).error("config.json", "NUL")


def test_nul_does_not_end_a_key(runtime, bundle):
    result = runtime.run(bundle.set("hostname\0x", "smuggled").command("hostname"))
    assert result.out == "box\n" or result.error("config.json")


@pytest.mark.parametrize("path, phrases", [
    ("process.cwd", ["process.cwd", "file name too long"]),
    ("root.path", ["root.path", "file name too long"]),
    ("hostname", ["hostname", "invalid argument"]),
    ("mounts.6.destination", ["mounts[6]", "file name too long"]),
    ("mounts.6.type", ["mounts[6]", "file system", "type"]),
    ("linux.namespaces.1.path", ["linux.namespaces[1].path", "file name too long"]),
], ids=lambda value: value if isinstance(value, str) else "")
def test_64_kib_name_is_refused_not_cut(runtime, bundle, path, phrases):
    runtime.try_create(bundle.set(path, "/" + "x" * 65536)).error(*phrases)


def test_newline_cannot_forge_a_second_error_line(runtime, bundle):
    runtime.try_create(bundle.command("missing\nagentrt: forged")).error("missing")


def test_dots_in_the_cgroup_path(runtime, bundle):
    """The path would still end below the lane's cgroup if the dots were followed."""
    result = runtime.try_create(bundle.set("linux.cgroupsPath", f"{lane.CGROUP}/a/../{bundle.id}"))
    assert result.code == 0 or result.error("cgroupsPath")
    assert not cgroups.folders(f"{lane.CGROUP}/a")


@pytest.mark.parametrize("path, value", [
    ("linux.resources.unified", {"../lane/pids.max": "1000000"}),
    ("linux.resources.hugepageLimits", [{"pageSize": "/../../lane/hugetlb.2MB", "limit": 1 << 30}]),
    ("linux.resources.devices", [{"allow": True, "type": "c", "major": 1, "minor": 3, "access": "r\na"}]),
    ("linux.resources.devices", [{"allow": True, "type": "c 1:3 r\na", "access": "r"}]),
], ids=["unified", "page-size", "device-access", "device-type"])
def test_cgroup_key_or_rule_with_structure_in_it(bare, bundle, path, value):
    bare.try_create(bundle.set(path, value)).error(path.rpartition(".")[2])
