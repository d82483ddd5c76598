"""`sandbox --image` with layouts and archives. The engines' lanes have the images of Docker and Podman."""
import itertools
import json
import os
import shutil
import signal
import struct
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import command, procfs
from harness.layouts import ARCHITECTURE, Layout, compress, entry, folder, hard_link, layer, symlink
from harness.mcp import Client
from harness.terminal import spawn_on_terminal
from harness.wait import wait_for

as_root = pytest.mark.parametrize("sandbox", ["root"], indirect=True)
pytestmark = pytest.mark.usefixtures("session")  # which empties root's cache afterwards
TOOLS = "sh cat ls find sort stat rm touch mkdir id".split()


@pytest.fixture(scope="session")
def base(rootfs_template):
    program = entry("bin/busybox", (rootfs_template / "bin/busybox").read_bytes(), mode=0o755)
    return layer(program, *(symlink(f"bin/{tool}", "busybox") for tool in TOOLS), folder("etc"))


@pytest.fixture
def layout(home):
    return Layout(home / "an image")


@pytest.fixture
def image_of(layout, base):
    """The flags for an image of these layers, over one with a shell."""
    return lambda *layers, **options: ["--image", layout.index(one=layout.image(base, *layers, **options))]


def note(text):
    return layer(entry("note", text.encode()))


def cached_root(sandbox):
    [root] = sandbox.store().glob(".images/files/*/root")
    return root


def assert_nothing_is_left(sandbox):
    assert list(sandbox.store().glob(".images/*/*")) == []


def test_it_gives_the_files_the_environment_and_the_directory(sandbox, image_of, workspace):
    image = image_of(layer(entry("app/file", b"text")), Env=["PATH=/opt:/bin", "A=1", "B=2", "LANG=de", "UNSET"],
                     WorkingDir="/app", Entrypoint=["/missing"], User="0")
    look = 'echo $(pwd) $PATH $A $B $LANG ${UNSET-none} $(id -u) $(cat /app/file); touch /app/new || echo read-only'
    for flags in [], ["--session", "s", "--keep"], ["--session", "s"]:
        found = sandbox.sh(look, *image, "--env", "B=mine", *flags).ok().split()
        assert found == ["/app", "/opt:/bin", "1", "mine", "de", "none", "1000", "text", "read-only"]
    assert sandbox.sh("pwd", *image, "--workspace", workspace).ok() == "/workspace"


@pytest.mark.parametrize("compression", [None, "gzip", "zstd"])
def test_later_layers_change_earlier_ones(sandbox, image_of, compression):
    first = layer(entry("d/gone"), entry("d/tree/a/b"), entry("d/opaque/old"), entry("d/opaque/both/old"),
                  entry("d/to-file/in"), entry("d/to-folder"), entry("d/real/a"), symlink("d/link", "real"),
                  entry("d/one", b"1"), hard_link("d/two", "d/one"), entry("d/again", b"old"),
                  symlink("d/loop", "loop"))
    second = layer(entry("d/.wh.gone"), entry("./d/.wh.tree"), entry("d/.wh.never-there"),
                   entry("d/opaque/early"), entry("d/opaque/both/new"), entry("d/opaque/.wh..wh..opq"),
                   entry("d/opaque/late"), entry("d/to-file"), folder("d/to-folder"), entry("d/to-folder/in"),
                   entry("d/link/b"), entry("d/one", b"2"), entry("d/again", b"new"), entry("d/.wh.again"),
                   entry("d/loop/in"))
    image = image_of(first, layer(), b"", second, compression=compression)
    assert sandbox.sh("cd /d; find . ! -type d | sort; cat one two again", *image).ok().split() == [
        "./again", "./link", "./loop/in", "./one", "./opaque/both/new", "./opaque/early", "./opaque/late",
        "./real/a", "./real/b", "./to-file", "./to-folder/in", "./two", "21new"]


def test_owners_modes_and_names_are_kept(sandbox, image_of):
    names = ["caf\u00e9", "cafe\u0301", "new\nline", os.fsdecode(b"\xff"), "x" * 255]
    capability = struct.pack("<5I", 0x02000001, 1 << 5, 0, 0, 0).decode()
    attributes = {"SCHILY.xattr.security.capability": capability, "SCHILY.xattr.user.overlay.redirect": "/etc",
                  "SCHILY.xattr.trusted.overlay.opaque": "y"}
    files = layer(folder("./", mode=0o500), folder("d/closed", mode=0), entry("d/closed/in", mode=0),
                  entry("d/suid", mode=0o4755, uid=7, gid=8, mtime=1234), entry("d/able", pax_headers=attributes),
                  entry("d/disk", kind=tarfile.BLKTYPE, devmajor=240), entry("d/pipe", kind=tarfile.FIFOTYPE),
                  *(entry(f"names/{name}") for name in names))
    sandbox.sh("true", *image_of(files, layer(entry("d/closed/more"))), umask=0o077).ok()

    root, is_root = cached_root(sandbox), not sandbox.runtime.launcher
    assert sorted(os.listdir(root / "names")) == sorted(names)
    assert sorted(os.listdir(root / "d")) == ["able", "closed", "pipe", "suid"]
    modes = [(root / path).stat().st_mode & 0o7777 for path in (".", "d", "d/closed", "d/closed/more", "d/suid")]
    assert modes == [0o755, 0o755, 0, 0o644, 0o4755 if is_root else 0o755]
    owners = [(status.st_uid, status.st_gid) for status in ((root / "d").stat(), (root / "d/suid").stat())]
    assert owners == ([(0, 0), (7, 8)] if is_root else [(54321, 54321)] * 2)
    assert (root / "d/suid").stat().st_mtime == 1234
    assert os.listxattr(root / "d/able") == (["security.capability"] if is_root else [])


def test_no_name_or_link_in_a_layer_leads_outside(sandbox, image_of, workspace):
    canary = workspace / "canary"
    canary.write_text("outside")
    shutil.chown(canary, workspace.stat().st_uid)
    before, up = canary.stat(), "../" * 20
    links = layer(folder(str(workspace)), entry(f"{workspace}/canary", b"inside"), symlink("absolute", workspace),
                  symlink("relative", f"{up}{workspace}"), symlink("to-file", canary))
    writes = layer(hard_link("hard", f"{up}{canary}"), entry(f"{up}{workspace}/a"), entry("absolute/b"),
                   entry("relative/c"), entry("to-file", b"replaced", mode=0o777), entry("relative/.wh.canary"),
                   entry("absolute/canary", b"again"), entry("absolute/.wh..wh..opq"))
    assert sandbox.sh("cat /hard /to-file", *image_of(links, writes)).ok() == "insidereplaced"
    assert list(workspace.iterdir()) == [canary] and canary.stat() == before


def test_a_symlink_in_it_does_not_lead_the_workspaces_host_path_into_the_workspace(sandbox, image_of, workspace):
    """That path is made in the container, as a symlink to /workspace, before anything is protected."""
    (workspace / ".vscode").mkdir()
    shutil.chown(workspace / ".vscode", workspace.stat().st_uid)
    image = image_of(layer(symlink(workspace.parts[1], "/workspace/.vscode")))
    assert sandbox.sh("pwd", *image, "--workspace", workspace).ok() == "/workspace"
    assert list(workspace.glob("**/*")) == [workspace / ".vscode"]


@pytest.mark.parametrize("target", ["/workspace/.vscode/new", "/made/../workspace/.vscode/new", "/workspace/.vscode"])
def test_a_symlink_in_it_does_not_lead_a_mount_into_the_workspace(sandbox, image_of, workspace, home, target):
    (workspace / ".vscode").mkdir()
    shutil.chown(workspace / ".vscode", workspace.stat().st_uid)
    (home / "data").mkdir()
    flags = [*image_of(layer(symlink("data", target))), "--workspace", workspace]
    sandbox.sh("true", *flags, "--ro", f"{home}/data:/data").error("/data", "into a directory of the host")
    assert list(workspace.glob("**/*")) == [workspace / ".vscode"]
    sandbox.sh("ls /workspace/data", *flags, "--ro", f"{home}/data:/workspace/data").ok()


@pytest.mark.parametrize("directory", ["/data/new", "/link/new"])
@pytest.mark.parametrize("flags", [[], ["--session", "s"]], ids=["alone", "session"])
def test_its_working_directory_is_not_made_on_the_host(sandbox, image_of, workspace, directory, flags):
    flags = [*flags, *image_of(layer(symlink("link", "data")), WorkingDir=directory), "--rw", f"{workspace}:/data"]
    sandbox.sh("true", *flags).error(directory, "no such file")
    assert list(workspace.iterdir()) == []
    (workspace / "new").mkdir()
    assert sandbox.sh("pwd -P", *flags).ok() == "/data/new"


@as_root
def test_the_parsers_have_no_privilege_and_none_of_the_callers_files(sandbox, tmp, base):
    """A stand-in for Docker stalls in the middle of its archive, so that they can be looked at."""
    (tmp / "half").write_bytes(base[:1 << 19])
    (tmp / "docker").write_text(f'#!/bin/sh\n[ $1 = save ] || exec echo {"a" * 64}\ncat {tmp}/half; exec sleep 1000\n')
    (tmp / "docker").chmod(0o755)
    environment = {"PATH": f"{tmp}:/usr/bin:/bin", "KEY": "secret"}
    process = sandbox.runtime.spawn("sandbox", "--image", "docker-daemon:any", "--", "true", env=environment,
                                    stderr=subprocess.PIPE)
    wait_for(lambda: list(sandbox.store().glob(".images/files/.draft-*/root/bin")), "the unpacking to begin")
    pids = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    children = [Path("/proc", pid) for pid in pids]
    assert len(children) == 3
    for parser in children[1:]:
        status = procfs.parse_status((parser / "status").read_text())
        assert "0" not in status["Uid"].split() and status["Seccomp"] == "2"
        assert "/.images/files/.draft-" in os.readlink(parser / "root")
        assert b"secret" not in (parser / "environ").read_bytes()
        allowed = ("pipe:", "socket:", os.readlink(parser / "root"))
        assert all(os.readlink(fd).startswith(allowed) for fd in (parser / "fd").iterdir())

    os.kill(int(children[0].name), signal.SIGKILL)
    assert "docker failed with exit status 137" in process.communicate()[1]
    assert_nothing_is_left(sandbox)


def huge_file():
    return entry("huge", size=1 << 40)[0].tobuf()


BAD_LAYERS = {
    "names no file": layer(entry("d/.wh...")),
    "more than 64 GiB": huge_file(),
    "read it as a tar archive": b"not a tar archive" * 100,
    "longer than 4095 bytes": layer(entry("d/" * 3000)),
    "an owner that no file can have": layer(entry("file", uid=1 << 32)),
    "/\\x1b[2J: Hard-link target": layer(hard_link("\033[2J", "missing")),
}


@as_root
@pytest.mark.parametrize("reason", BAD_LAYERS)
def test_a_bad_layer_is_named(sandbox, image_of, reason):
    sandbox.sh("true", *image_of(BAD_LAYERS[reason])).error("--image", "layer 2 of 2", reason)
    assert_nothing_is_left(sandbox)


@as_root
def test_a_layout_cannot_pass_for_another_image(sandbox, layout, base, tmp):
    descriptor = layout.image(base, note("real"), compression="gzip")
    image, manifest = ["--image", layout.index(descriptor)], layout.read(descriptor)
    last, config = layout.file_of(manifest["layers"][1]), layout.file_of(manifest["config"])
    real = last.read_bytes()
    for content, reason in (compress(note("fake"), "gzip"), "not what the image's config"), (real[:40], "decompress"):
        last.write_bytes(content)
        sandbox.sh("true", *image).error("layer 2 of 2", reason)

    last.unlink()
    (tmp / "outside").write_bytes(real)
    last.symlink_to(tmp / "outside")
    sandbox.sh("true", *image).error("no such file")
    last.unlink()
    os.mkfifo(last)
    sandbox.sh("true", *image).error("not a regular file")
    config.write_text(config.read_text().replace("PATH=", "PATH=/fake:"))
    sandbox.sh("true", *image).error("does not have the digest")
    sandbox.sh("true", "--image", layout.index({"digest": "sha256:../../oci-layout"})).error("64 hexadecimal digits")
    assert_nothing_is_left(sandbox)


@as_root
def test_it_stops_before_the_disk_is_full(sandbox, image_of):
    image = image_of(layer(entry("zeros", bytes(20 << 20))), compression="gzip")
    sandbox.store().mkdir(parents=True, exist_ok=True)
    small_disk = command.after_mounting(f"mount -t tmpfs -o size=16m,mode=700 tmpfs {sandbox.store()}")
    command.run([*small_disk, *sandbox.runtime.argv("sandbox", *image, "--", "true")]).error("the disk is nearly full")


@as_root
def test_the_image_for_this_machine_is_chosen(sandbox, layout, base):
    def built_for(architecture, variant=None):
        descriptor = layout.image(base, note(f"{architecture}/{variant}"), architecture=architecture)
        return {**descriptor, "platform": {"os": "linux", "architecture": architecture, "variant": variant}}
    other = built_for("mips")
    every = layout.nested_index(built_for("unknown"), other, built_for(ARCHITECTURE, "v9"), built_for(ARCHITECTURE))
    path = layout.index(every=every, foreign=layout.nested_index(other), bare=layout.image(architecture="mips"))
    for name in f"{path}:every", f"oci:{path}:every":
        assert sandbox.sh("cat /note", "--image", name).ok() == f"{ARCHITECTURE}/None"
    for name in "foreign", "bare":
        sandbox.sh("true", "--image", f"{path}:{name}").error("for linux/mips", f"machine is linux/{ARCHITECTURE}")
    sandbox.sh("true", "--image", path).error("several images, with every, foreign, bare")
    sandbox.sh("true", "--image", f"{path}:missing").error("no image named missing")
    sandbox.sh("true", "--image", layout.index(layout.image(), layout.image(base))).error("nothing to tell them apart")


@pytest.mark.parametrize("target, options", [
    ("oci:{}/copy:one", ["--dest-compress-format", "zstd"]), ("oci-archive:{}/copy.tar", []),
    ("docker-archive:{}/copy.tar:example.com/one:1", []), ("dir:{}/copy", [])],
    ids=["layout", "oci-archive", "docker-archive", "dir"])
def test_what_skopeo_writes(sandbox, image_of, home, target, options):
    source, target = image_of(note("one"), layer(), layer(), WorkingDir="/etc")[1], target.format(home)
    command.run(["skopeo", "--insecure-policy", "copy", *options, f"oci:{source}", target]).ok()
    command.run(["chmod", "-R", "a+rX", home]).ok()
    assert sandbox.sh("cat /note; pwd", "--image", target).ok() == "one/etc"
    if "archive" in target:
        command.run(["gzip", home / "copy.tar"]).ok()
        assert sandbox.sh("cat /note", "--image", "copy.tar.gz", cwd=home).ok() == "one"
        assert len(sandbox.images()) == 1


@as_root
@pytest.mark.parametrize("compression", [None, "gzip"], ids=["classic-store", "containerd-store"])
def test_what_docker_saves_from_version_25_on(sandbox, layout, base, home, compression):
    """A layout with a manifest.json too. Its index may name platforms whose blobs Docker never pulled."""
    descriptor = layout.image(base, note("one"), note("one"), compression=compression)
    manifest = layout.read(descriptor)
    config, *layers = [str(layout.file_of(blob).relative_to(layout.path))
                       for blob in (manifest["config"], *manifest["layers"])]
    layout.index(layout.nested_index({**descriptor, "digest": "sha256:" + "0" * 64}, descriptor))
    for tags, name in (None, ""), (["app:latest", "app:1"], ":app:1"):
        saved = {"Config": config, "RepoTags": tags, "Layers": layers,
                 "LayerSources": {blob["digest"]: blob for blob in manifest["layers"]}}
        (layout.path / "manifest.json").write_text(json.dumps([saved]))
        archive = shutil.make_archive(home / "saved", "tar", layout.path)
        assert sandbox.sh("cat /note", "--image", archive + name).ok() == "one"


@as_root
def test_it_is_unpacked_once_however_many_ask(sandbox, image_of, home):
    image = image_of(note("one"))
    runs = [sandbox.runtime.spawn("sandbox", *image, "--", "cat", "/note") for _ in range(4)]
    assert [run.communicate()[0] for run in runs] == ["one"] * 4
    archive = shutil.make_archive(home / "packed", "tar", image[1])
    max(image[1].glob("blobs/*/*"), key=lambda path: path.stat().st_size).unlink()
    assert sandbox.sh("cat /note", *image).ok() == sandbox.sh("cat /note", "--image", archive).ok() == "one"
    [cached] = sandbox.images()
    assert cached["name"] == str(image[1]) and cached["bytes"] > 500_000 and cached["id"][:12] in sandbox("list").ok()

    shutil.make_archive(home / "packed", "tar", image_of(note("two"))[1])
    assert sandbox.sh("cat /note", "--image", archive).ok() == "two"


@pytest.mark.parametrize("profile", ["dev", "workbench"])
def test_a_session_keeps_what_it_installs_and_the_image_below_that(sandbox, session, image_of, profile):
    image = image_of(note("one"))
    sandbox.sh("echo tool >/bin/tool; rm /bin/ls", *session, *image, "--profile", profile).ok()
    sandbox("snapshot", "s", "ready").ok()
    assert sandbox.sh("ls /bin/ls; test ! -e /bin/tool", *image).ok() == "/bin/ls"

    image_of(note("two"))
    sandbox("prune").ok()
    for flags in session, [*session, *image], ["--from", "ready"], ["--from", "ready", "--session", "t"]:
        assert sandbox.sh("cat /bin/tool /note; test ! -e /bin/ls", *flags).ok().split() == ["tool", "one"]
    for flags in session, ["--from", "ready"]:
        sandbox.sh("true", *flags, "--image", f"{image[1]}:one").error("its --image cannot change")
    sandbox.sh("true", "--session", "new", *image, "--profile", profile).ok()
    sandbox("rollback", "new", "ready").error("another image")


@as_root
def test_a_session_with_a_read_only_root_follows_the_name_when_that_is_given(sandbox, session, image_of):
    sandbox.sh("true", *session, *image_of(note("one"))).ok()
    image = image_of(note("two"))
    assert [sandbox.sh("cat /note", *session, *flags).ok() for flags in ([], image, [])] == ["one", "two", "two"]


def test_prune_leaves_what_is_in_use(sandbox, session, image_of):
    def prune():
        return len(json.loads(sandbox("prune", "--json").ok()))
    image = image_of(note("one"))
    running = sandbox.start("cat /note", *image)
    assert prune() == 0 and running.communicate("\n")[0] == "one"
    sandbox.sh("true", *session, *image).ok()
    assert prune() == 0
    sandbox("snapshot", "s", "one").ok()
    sandbox("remove", "s").ok()
    assert prune() == 0
    sandbox("remove", "--snapshot", "one").ok()
    assert prune() == 1
    assert_nothing_is_left(sandbox)


@as_root
def test_a_kill_leaves_no_half_of_an_image(sandbox, image_of):
    words = sandbox.runtime.argv("sandbox", *image_of(note("one")), "--", "cat", "/note")
    for call, count in [*itertools.product(["sendto", "wait4"], [1, 3]), ("syncfs", 1), ("fsync", 1)]:
        kill = ["strace", "-qo", "/dev/null", "-e", f"inject={call}:signal=KILL:when={count}"]
        assert command.run([*kill, *words]).code == -signal.SIGKILL
        assert len(sandbox.images()) == (call == "fsync")
    assert command.run(words).ok() == "one" and len(list(sandbox.store().glob(".images/files/*"))) == 1


@as_root
def test_progress_is_shown_only_on_a_terminal(sandbox, image_of):
    process, terminal = spawn_on_terminal(sandbox.runtime, "sandbox", *image_of(note("one")), "--", "cat", "/note")
    with terminal:
        terminal.expect("unpacking layer 2 of 2: 100%")
        terminal.expect("one")
        assert process.wait() == 0
    assert sandbox.sh("true", *image_of(note("two"))).err == ""


@as_root
def test_mistakes_are_named(sandbox, image_of, workspace):
    image = image_of()
    no_engine = {"env": {"PATH": str(workspace)}, "cwd": image[1].parent}
    sandbox.sh("true", "--image", "python:3", **no_engine).error("docker is not installed", "pull it first")
    sandbox.sh("true", "--image", image[1].name, **no_engine).error("put ./ before it")
    sandbox.sh("true", "--image", "docker://python:3").error("does not pull")
    sandbox.sh("true", "--image", workspace / "missing.tar").error("missing.tar: no such file")
    sandbox.sh("true", "--image", workspace).error("it is no image", "--rootfs")
    sandbox.sh("true", *image, "--rootfs", workspace).error("use one of them")

    sandbox.sh("true", *image).ok()
    for flag in "--rw", "--rootfs":
        sandbox.sh("true", flag, cached_root(sandbox)).refused("host-path")


@as_root
def test_an_engine_that_a_sandbox_could_have_planted_is_not_run(sandbox, workspace):
    (workspace / "docker").write_text(f"#!/bin/sh\necho >{workspace}/ran\n")
    (workspace / "docker").chmod(0o755)
    options = {"env": {"PATH": f".:{workspace}"}, "cwd": workspace}
    sandbox.sh("true", "--image", "any", "--workspace", workspace, **options).error("docker is not installed")
    assert not (workspace / "ran").exists()


def test_the_tools_of_mcp_work_in_it(sandbox, image_of):
    image = image_of(layer(entry("app/file", b"text")), Env=["A=1"], WorkingDir="/app")
    for mode in [], ["--fresh"]:
        with Client(sandbox.runtime, *image, *mode) as client:
            assert (client.sh("echo $A $0; pwd"), client.ok("read_file", path="file")) == ("1 sh\n/app", "text")
    with Client(sandbox.runtime, *image, "--profile", "dev") as client:
        client.ok("write_file", path="file", content="installed")
        client.ok("snapshot")
        client.sh("rm file")
        client.ok("rollback", name="1")
        assert client.ok("read_file", path="file") == "installed"


@as_root
def test_the_mcp_server_keeps_its_image_and_its_snapshot(sandbox, session, image_of):
    with Client(sandbox.runtime, *session, *image_of(note("one")), "--profile", "dev") as client:
        client.sh("echo tool >/bin/tool")
        client.ok("snapshot")
        client.ok("rollback", name="1")
        assert client.sh("cat /note /bin/tool") == "onetool"
    image_of(note("two"))
    assert sandbox.sh("cat /note", *session).ok() == "one"

    with Client(sandbox.runtime, "--fresh", "--from", "s+1") as client:
        client.sh("rm /bin/tool")
        for words in ["remove", "s"], ["remove", "--snapshot", "s+1"], ["prune"]:
            sandbox(*words).ok()
        assert [client.sh("cat /note /bin/tool") for _ in range(3)] == ["onetool"] * 3
